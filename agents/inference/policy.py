"""A trained network with Stable-Baselines3's ``predict`` interface, and its checkpoint file."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from agents.algorithms import ALGORITHMS, get_algorithm
from agents.algorithms.base import ActionRequest, Decision, PolicyState
from agents.config import AgentConfig
from agents.inference.validation import (
    OBSERVATION_KEYS,
    validate_demonstrations,
    validate_observation,
)
from agents.networks import checkpoints
from agents.networks.base import AgentNetwork
from agents.networks.devices import resolve_device
from agents.shipped import list_shipped_agents
from o2arc_gym.grids import (
    EMPTY,
    BoolArray,
    GridLike,
    IntArray,
    Observation,
    Shape,
    compute_bounding_shape,
    measure_extents,
    pad_or_crop,
)
from o2arc_gym.io.files import PathLike
from o2arc_gym.puzzles import Puzzle, compute_fingerprints, validate_puzzle
from o2arc_gym.sources.demonstrations import DemonstrationPool
from o2arc_gym.wrappers import Demonstrations

_KIND = "an agent"
_RESIZABLE_SHAPE_MULTIPLE = 4
_MAX_TOKEN_PAIRS = 1 << 18  # Per forward pass, so that attention scores fit the CPU cache.
_CONV_COST_PER_TOKEN = 32  # In token pairs.


class _RowGroup(NamedTuple):
    """The rows of a batch that share a forward pass, and the shape that they are cropped to."""

    rows: IntArray
    shape: Shape


class Policy:
    """An agent from ``train`` or ``load``. It computes its own PnP maps.

    Attributes:
        network: The ``nn.Module``, in eval mode.
        config: The algorithm's frozen settings.
        trained_on: The dataset's name, env id, split, seed, recipes, episode count and shapes.
        seen: The sorted int64 fingerprints of the puzzles that it was trained on or prompted with,
            which ``evaluate`` excludes. None for a file of format version 1.
        wrappers: The wrappers that ``evaluate`` applies for it.
        batched: True: ``predict`` accepts batches.
    """

    batched = True

    def __init__(
        self, network: AgentNetwork[Any], trained_on: checkpoints.Metadata, seen: IntArray | None
    ) -> None:
        self.network = network.eval()
        self.config: AgentConfig = network.config
        self.trained_on = trained_on
        self.seen = seen
        self.set_random_seed(self.config.seed)
        pair_count = self.config.demonstrations
        self.wrappers = [partial(Demonstrations, count=pair_count)] if pair_count else []
        self._fixed_demonstrations: Observation = {}

    def __repr__(self) -> str:
        suffix = "+PnP" if self.config.pnp else ""
        name = f"{self.config.agent.upper()}{suffix}"
        return f"<{name} agent trained on {self.trained_on['dataset']}>"

    def prompted_with(self, pairs: Sequence[Puzzle | Sequence[GridLike]]) -> Policy:
        """Create a copy that always reads the same demonstrations.

        Args:
            pairs: One or more (input, target) pairs. They are added to the copy's ``seen``.

        Returns:
            A policy that shares this one's network, and needs no wrappers.

        Raises:
            ValueError: If the agent reads no demonstrations, or ``pairs`` is empty or invalid.
        """
        if not self.config.demonstrations or not len(pairs):
            raise ValueError(
                f"the agent has demonstrations={self.config.demonstrations} and pairs has length "
                f"{len(pairs)}; prompted_with needs both to be at least 1"
            )
        puzzles = [
            validate_puzzle(pair, f"demonstration {index}") for index, pair in enumerate(pairs)
        ]
        frame = compute_bounding_shape(grid.shape for puzzle in puzzles for grid in puzzle)
        pool = DemonstrationPool([puzzles], frame)
        policy = copy.copy(self)
        policy.wrappers = []
        policy._fixed_demonstrations = pool.observe(np.arange(len(puzzles)))
        if self.seen is not None:
            fingerprints = np.concatenate([compute_fingerprints(puzzle) for puzzle in puzzles])
            policy.seen = np.union1d(self.seen, fingerprints)
        return policy

    def seeded(self, seed: int) -> Policy:
        """Return a copy that shares the network, and samples actions from a new ``seed``."""
        policy = copy.copy(self)
        policy.set_random_seed(seed)
        return policy

    def set_random_seed(self, seed: int) -> None:
        """Reseed the generator that samples actions when ``deterministic`` is false."""
        self._rng = np.random.default_rng(seed)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Atomically write the safetensors file that ``agents.load`` reads.

        Args:
            path: The output file.
            overwrite: Whether to replace an existing file.

        Raises:
            FileExistsError: If ``path`` exists and ``overwrite`` is false.
        """
        metadata = {"config": dataclasses.asdict(self.config), "trained_on": self.trained_on}
        tensors = self.network.state_dict()
        if self.seen is not None:
            tensors["seen"] = torch.tensor(self.seen, dtype=torch.int64)
        checkpoints.write_checkpoint(path, _KIND, tensors, metadata, overwrite)

    def predict(
        self,
        observation: Observation,
        state: PolicyState | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[IntArray, PolicyState]:
        """Select actions.

        Args:
            observation: One observation, or a batch of N.
            state: The history that the previous call returned. None starts all episodes.
            episode_start: A bool, or N of them, true where an episode starts.
            deterministic: Whether to select the most probable action instead of sampling.

        Returns:
            The int64 actions, of shape () or (N,), and the ``state`` for the next call.

        Raises:
            ValueError: If ``observation`` is invalid, or ``state`` has another batch size.
        """
        decision = self.decide(observation, state, episode_start, deterministic)
        is_single = np.ndim(observation["grid"]) == 2
        actions = decision.actions.reshape(()) if is_single else decision.actions
        return actions, decision.state

    @staticmethod
    def keep_rows(state: PolicyState | None, rows: IntArray | BoolArray) -> PolicyState | None:
        """Select ``rows`` of a batch's ``state``, so that finished episodes can be dropped."""
        return None if state is None else tuple(array[rows] for array in state)

    @torch.no_grad()
    def decide(
        self,
        observation: Observation,
        state: PolicyState | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
        *,
        imagine: bool = False,
    ) -> Decision:
        """Select actions as ``predict`` does, and also return the logits.

        Args:
            observation: As in ``predict``.
            state: As in ``predict``.
            episode_start: As in ``predict``.
            deterministic: As in ``predict``.
            imagine: Whether to predict the next observations. It is ignored by a resizable agent,
                and if a canvas was resized.

        Returns:
            The decision, which always has a batch axis.

        Raises:
            ValueError: If ``observation`` is invalid, or ``state`` has another batch size.
        """
        batch = validate_observation(observation, self.config.goals)
        batch_size, height, width = batch["grid"].shape
        if self.config.demonstrations:
            batch |= validate_demonstrations(self._fixed_demonstrations or observation, batch_size)
        is_start = np.full(batch_size, state is None)
        if episode_start is not None:
            is_start |= np.asarray(episode_start, bool).reshape(-1)
        if is_start.all():
            state = None
        if state is not None and len(state[0]) != batch_size:
            raise ValueError(f"state has {len(state[0])} episodes, but the batch has {batch_size}")
        imagine = imagine and not self.config.resizable and not _has_resized_canvas(batch)

        algorithm = ALGORITHMS[self.config.agent]
        groups = list(self._group_rows(batch))
        decisions = []
        for group in groups:
            request = ActionRequest(
                observations=_crop_batch(batch, group),
                state=self.keep_rows(state, group.rows),
                episode_start=is_start[group.rows],
                rng=None if deterministic else self._rng,
                imagine=imagine,
            )
            decisions.append(algorithm.select_actions(self.network, request))
        if len({decision.state[0].shape[1:] for decision in decisions}) > 1:
            raise ValueError(
                f"the batch has grids of several sizes, but arch={self.config.arch!r} needs one "
                "size per batch"
            )
        return _merge_decisions(decisions, groups, (height, width))

    def _group_rows(self, batch: Observation) -> Iterator[_RowGroup]:
        """Split a batch into small groups of one canvas shape, rounded up if resizable."""
        config = self.config
        multiple = _RESIZABLE_SHAPE_MULTIPLE if config.resizable else 1
        shapes = (measure_extents(batch) + multiple - 1) // multiple * multiple
        for height, width in sorted(set(map(tuple, shapes.tolist()))):
            rows = np.flatnonzero((shapes == (height, width)).all(axis=1))
            token_count = height * width * (config.context if config.arch == "paper" else 1)
            cost_per_token = _CONV_COST_PER_TOKEN if config.arch == "conv" else token_count
            group_size = max(_MAX_TOKEN_PAIRS // (token_count * cost_per_token), 1)
            for start in range(0, len(rows), group_size):
                yield _RowGroup(rows[start : start + group_size], (height, width))


def _has_resized_canvas(batch: Observation) -> bool:
    return not np.array_equal(batch["grid"] == EMPTY, batch["input"] == EMPTY)


def _crop_batch(batch: Observation, group: _RowGroup) -> Observation:
    height, width = group.shape
    return {
        key: values[group.rows, :height, :width] if values.ndim == 3 else values[group.rows]
        for key, values in batch.items()
    }


def _merge_decisions(decisions: list[Decision], groups: list[_RowGroup], frame: Shape) -> Decision:
    """Concatenate the groups' decisions in the batch's order, with grids padded to ``frame``."""
    order = np.argsort(np.concatenate([group.rows for group in groups]))

    def merge_arrays(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(list(arrays))[order]

    predictions = [
        _pad_observations(decision.imagined, frame) for decision in decisions if decision.imagined
    ]
    imagined = None
    if predictions:
        imagined = {
            key: merge_arrays(prediction[key] for prediction in predictions)
            for key in OBSERVATION_KEYS
        }
    state_arrays = zip(*(decision.state for decision in decisions), strict=True)
    return Decision(
        actions=merge_arrays(decision.actions for decision in decisions),
        state=tuple(map(merge_arrays, state_arrays)),
        logits=merge_arrays(decision.logits for decision in decisions),
        imagined=imagined,
    )


def _pad_observations(observations: Observation, frame: Shape) -> Observation:
    padded = dict(observations)
    for key, values in observations.items():
        if values.ndim == 3:
            padded[key] = pad_or_crop(values, frame, 0 if key == "selection" else EMPTY)
    return padded


def load(name_or_path: PathLike, device: str = "cpu") -> Policy:
    """Load an agent.

    Args:
        name_or_path: A file from ``Policy.save``, or the name or env id of a shipped agent.
        device: A PyTorch device.

    Returns:
        The policy.

    Raises:
        FileNotFoundError: If there is no such file or shipped agent.
        ValueError: If the file is corrupt, its algorithm is not registered, or ``device`` is
            unusable.
    """
    path = _resolve_agent_path(name_or_path)
    tensors, metadata = checkpoints.read_checkpoint(path, _KIND)
    fingerprints = None
    if "seen" in tensors:
        expected_seen = torch.empty(tensors["seen"].numel(), dtype=torch.int64)
        checkpoints.check_tensors(path, tensors, {"seen": expected_seen})
        fingerprints = tensors.pop("seen").numpy()
    try:
        algorithm = get_algorithm(metadata["config"]["agent"])
        config_type = algorithm.config_type
        options = checkpoints.drop_unused_options(metadata["config"], config_type.list_options())
        config = config_type.from_options(options)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} has a config that no registered algorithm accepts ({error})"
        ) from None
    network = algorithm.build_seeded_network(config)
    checkpoints.load_weights(path, tensors, network)
    return Policy(network.to(resolve_device(device)), metadata["trained_on"], fingerprints)


def _resolve_agent_path(name_or_path: PathLike) -> Path:
    path = Path(name_or_path).expanduser()
    if path.is_file():
        return path
    shipped_paths = {name.lower(): file for name, file in list_shipped_agents().items()}
    name = os.fspath(name_or_path).lower().removeprefix("o2arc-").removesuffix("-v0")
    if name not in shipped_paths:
        raise FileNotFoundError(
            f"there is no file {path}, and no shipped agent of that name; the shipped agents are "
            f"{', '.join(list_shipped_agents())}, and `o2arc train` creates others"
        )
    return shipped_paths[name]
