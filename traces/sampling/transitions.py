"""Batches of independent transitions, for value-based and goal-conditioned learners."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypedDict, cast

import numpy as np
from gymnasium.vector import VectorEnv

from o2arc_gym.envs.state import EnvState
from o2arc_gym.envs.vector import O2ARCVectorEnv, split_batch
from o2arc_gym.evaluation.evaluation_envs import Wrappers
from o2arc_gym.grids import EMPTY, BoolArray, FloatArray, IntArray, Observation, validate_int
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.wrappers.base import Transform, VectorWrapper
from traces.recipes import create_padded_source
from traces.sampling.state_cache import StateCache

if TYPE_CHECKING:
    from traces.dataset import Dataset

_DEFAULT_HINDSIGHT = 2


class TransitionBatch[ObservationT = Observation](NamedTuple):
    """N independent transitions, each of which spans up to ``n_step`` steps.

    Attributes:
        observations: The observations before the first step. Without wrappers, a dict with the
            env's keys and a boolean ``mask`` of the canvas; otherwise the wrappers' output.
        actions: (N,) int64, the first action of each transition.
        rewards: (N,) float32, the discounted sum of the transition's rewards.
        next_observations: The observations after the last step.
        terminated: (N,) bool, whether the episode terminated or the goal was reached.
        truncated: (N,) bool, whether the episode ended without terminating.
        discounts: (N,) float32, the weight of the next state's value: 0 at a termination, and
            otherwise ``discount`` to the power of the step count.
    """

    observations: ObservationT
    actions: IntArray
    rewards: FloatArray
    next_observations: ObservationT
    terminated: BoolArray
    truncated: BoolArray
    discounts: FloatArray


class TransitionOptions(TypedDict, total=False):
    """The keyword arguments of ``Transitions``."""

    n_step: int
    discount: float
    hindsight: float | None
    seed: int


class _Workspace(NamedTuple):
    """The scratch buffers for one batch: a vector env's state, and its wrappers innermost first."""

    state: EnvState
    transforms: list[Transform]


class Transitions[ObservationT = Observation]:
    """The transitions of a dataset. ``sample`` draws a batch; indexing serves a ``DataLoader``.

    Several threads may sample concurrently.

    Args:
        data: The episodes.
        wrappers: This package's observation wrappers, innermost first. Observations equal those
            of an env in these wrappers.
        n_step: The maximum number of steps in a transition.
        discount: The discount factor, from 0 to 1.
        hindsight: If set, each transition's ``desired_goal`` is a later grid of its episode, on
            average this many grid changes ahead. Reaching the goal then gives the reward and
            terminates, as in ``O2ARC-Draw-v0``. Steps with no later change are excluded. The
            default for Draw episodes is 2.
        seed: The seed of the goals of indexed transitions. ``sample`` does not use it.

    Raises:
        ValueError: If an argument is out of range, if a wrapper is not supported, if ``data``
            mixes Draw episodes with others and ``hindsight`` is None, or if no step has a goal.
    """

    def __init__(
        self,
        data: Dataset,
        wrappers: Wrappers = (),
        *,
        n_step: int = 1,
        discount: float = 0.99,
        hindsight: float | None = None,
        seed: int = 0,
    ) -> None:
        if not 0 <= discount <= 1:
            raise ValueError(f"discount is {discount!r}; expected a number from 0 to 1")
        self._n_step = validate_int(n_step, "n_step")
        self._discount = float(discount)
        if hindsight is None and data.is_draw.any() and not data.is_draw.all():
            raise ValueError(
                f"{data.is_draw.sum()} of the {len(data)} episodes are from Draw and need goals, "
                "but the others have rewards; sample data[data.is_draw] and data[~data.is_draw] "
                "separately"
            )
        self._source: PuzzleList = create_padded_source(data, bool(wrappers))
        if hindsight is None and self._source.shows_target:
            hindsight = _DEFAULT_HINDSIGHT
        if hindsight is not None and not hindsight >= 1:
            raise ValueError(f"hindsight is {hindsight!r}; expected 1 or more changes of the grid")
        self._hindsight = hindsight
        self._wrappers = wrappers
        self._seed = validate_int(seed, "seed", 0)
        self._source.shows_target = hindsight is not None
        self._idle_workspaces: deque[_Workspace] = deque()
        self._goal_rng = np.random.default_rng(self._seed)
        self._worker_seed: int | None = None

        self._cache = StateCache(data, self._source.frame)
        self._steps = np.arange(data.lengths.sum())
        if hindsight is not None:
            self._index_grid_changes(data)
        if not len(self._steps):
            raise ValueError("no step of the dataset changes a grid, so hindsight finds no goal")
        self._task_indices = np.zeros(len(data), np.int64)
        transforms = self._create_workspace(1).transforms
        if any(transform.name == "Demonstrations" for transform in transforms):
            puzzles = (data.get_puzzle(index) for index in range(len(data)))
            self._task_indices[:] = [self._source.find_task_index(puzzle) for puzzle in puzzles]

    def _index_grid_changes(self, data: Dataset) -> None:
        """Index the steps that change the grid, and drop the steps that have no goal."""
        changes_grid = self._cache.changes_grid
        change_counts = np.cumsum(changes_grid)
        self._changing_steps = np.flatnonzero(changes_grid)
        # Both index `_changing_steps`: the first for each step, the second for each episode.
        self._next_change = change_counts - changes_grid
        self._last_change = change_counts[data.first_steps + data.lengths - 1] - 1
        has_goal = self._next_change <= self._last_change[self._cache.episode_indices]
        self._steps = np.flatnonzero(has_goal)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_idle_workspaces": deque()}

    def __len__(self) -> int:
        return len(self._steps)

    def sample(self, batch_size: int, rng: np.random.Generator) -> TransitionBatch[ObservationT]:
        """Sample transitions uniformly, with replacement.

        Args:
            batch_size: The number of transitions.
            rng: The generator of indices and goals, which is advanced.

        Returns:
            The batch.

        Raises:
            ValueError: If ``batch_size`` is not a positive integer.
        """
        indices = rng.integers(len(self), size=validate_int(batch_size, "batch_size"))
        return self._build_batch(indices, rng)

    def __getitem__(self, index: int | Sequence[int] | IntArray) -> TransitionBatch[ObservationT]:
        """Return the transitions at ``index``, with new hindsight goals on every call.

        The sequence of goals depends on ``seed`` and, in a ``DataLoader`` worker, on the seed that
        PyTorch gives the worker.

        Args:
            index: A transition's index, or a sequence of them.

        Returns:
            A batch, which has no batch dimension if ``index`` is an integer.

        Raises:
            IndexError: If an index is out of range.
        """
        indices = np.asarray(index)
        if not indices.ndim:
            return self.__getitems__(indices[None])[0]
        return self._build_batch(indices, self._get_goal_rng())

    def __getitems__(
        self, indices: Sequence[int] | IntArray
    ) -> list[TransitionBatch[ObservationT]]:
        """Return one unbatched transition for each of ``indices``, as ``DataLoader`` expects."""
        fields = (split_batch(cast("Observation | np.ndarray", field)) for field in self[indices])
        return [TransitionBatch(*row) for row in zip(*fields, strict=True)]

    def _get_goal_rng(self) -> np.random.Generator:
        """Return the generator of indexed goals, reseeded on its first use in a worker.

        Each epoch's workers start from a copy of the parent's generator, which does not advance.
        Their seeds differ between workers and between epochs.
        """
        worker_seed = _get_worker_seed()
        if worker_seed is not None and worker_seed != self._worker_seed:
            self._goal_rng = np.random.default_rng([self._seed, worker_seed])
            self._worker_seed = worker_seed
        return self._goal_rng

    def _build_batch(
        self, indices: IntArray, rng: np.random.Generator
    ) -> TransitionBatch[ObservationT]:
        with self._acquire_workspace(len(indices)) as workspace:
            batch = self._replay_steps(self._steps[indices], rng, workspace)
        return cast("TransitionBatch[ObservationT]", batch)

    def _replay_steps(
        self, steps: IntArray, rng: np.random.Generator, workspace: _Workspace
    ) -> TransitionBatch[Observation | np.ndarray]:
        state = workspace.state
        episodes = self._cache.episode_indices[steps]
        goals = None
        if self._hindsight is not None:
            change_indices = self._next_change[steps]
            change_indices += rng.geometric(1 / self._hindsight, len(steps)) - 1
            change_indices = np.minimum(change_indices, self._last_change[episodes])
            goals = state.targets
            self._cache.load_next_grids(self._changing_steps[change_indices], state.editors, goals)
        if workspace.transforms:
            state.inputs[:] = self._cache.inputs[episodes]
            state.task_index[:] = self._task_indices[episodes]
        self._cache.load_states(steps, state.editors)
        observations = _build_observations(workspace)
        outcomes = self._cache.advance_states(
            steps, state.editors, goals=goals, n_step=self._n_step, discount=self._discount
        )
        return TransitionBatch(
            observations=observations,
            actions=self._cache.actions[steps].astype(np.int64),
            rewards=outcomes.rewards,
            next_observations=_build_observations(workspace),
            terminated=outcomes.terminated,
            truncated=outcomes.truncated,
            discounts=outcomes.discounts,
        )

    @contextmanager
    def _acquire_workspace(self, batch_size: int) -> Iterator[_Workspace]:
        """Yield a workspace that no other thread is using. ``deque.pop`` is atomic."""
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = None
        if workspace is None or len(workspace.state.editors) != batch_size:
            workspace = self._create_workspace(batch_size)
        yield workspace
        self._idle_workspaces.append(workspace)

    def _create_workspace(self, batch_size: int) -> _Workspace:
        base_envs = O2ARCVectorEnv(batch_size, source=self._source)
        transforms: list[Transform] = []
        inner_envs: VectorEnv = base_envs
        for wrapper in self._wrappers:
            outer_envs = wrapper(inner_envs)
            transforms += _list_transforms(outer_envs, inner_envs)
            inner_envs = outer_envs
        return _Workspace(base_envs.state, transforms)


def _list_transforms(outer_envs: VectorEnv, inner_envs: VectorEnv) -> list[Transform]:
    """Return the transforms of the wrappers between the two envs, innermost first."""
    transforms = []
    layer = outer_envs
    while layer is not inner_envs:
        if not isinstance(layer, VectorWrapper) or not layer.changes_observations:
            raise ValueError(
                f"wrappers contains {layer}; expected only this package's observation wrappers"
            )
        transforms.append(layer.transform)
        layer = layer.env
    return transforms[::-1]


def _get_worker_seed() -> int | None:
    """Return the seed of this ``DataLoader`` worker, or None in any other process."""
    torch_data = sys.modules.get("torch.utils.data")  # traces does not depend on PyTorch
    worker_info = torch_data.get_worker_info() if torch_data else None
    return worker_info.seed if worker_info else None


def _build_observations(workspace: _Workspace) -> Observation | np.ndarray:
    observations = workspace.state.observe()
    if not workspace.transforms:
        observations["mask"] = observations["grid"] != EMPTY
    for transform in workspace.transforms:  # only the last one may return an array
        observations = cast("Observation", transform.observation(observations))
    return observations
