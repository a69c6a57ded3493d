"""The native vector env, which steps and resets its envs in compiled code."""

from collections.abc import Sequence
from enum import Enum
from itertools import repeat
from typing import TYPE_CHECKING, Any, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from o2arc_gym.actions import NUM_ACTIONS, validate_actions
from o2arc_gym.editor.kernels import OBSERVATION_KEYS, observe_rows
from o2arc_gym.envs.base import BaseEnv, EnvArguments, Info, ResetOptions
from o2arc_gym.envs.buffer_pool import make_observation_allocator
from o2arc_gym.envs.thread_pool import ThreadPool
from o2arc_gym.grids import BoolArray, IntArray, Observation, validate_int

if TYPE_CHECKING or hasattr(gym.vector, "AutoresetMode"):
    from gymnasium.vector import AutoresetMode as AutoresetMode
else:  # d3rlpy pins Gymnasium 1.0.0, which has only next-step autoreset and lacks the enum.
    AutoresetMode = Enum(
        "AutoresetMode", {"NEXT_STEP": "NextStep", "SAME_STEP": "SameStep", "DISABLED": "Disabled"}
    )

type SeedsLike = int | Sequence[int | None] | NDArray[np.integer]
"""A seed for the first env, or one seed per env."""
type ObservationBatch = Observation | np.ndarray | tuple[str, ...]
"""The observations of a vector env with any wrappers: a dict of arrays, an array, or texts."""


class O2ARCVectorEnv(BaseEnv, gym.vector.VectorEnv[Observation, Any, Any]):
    """N copies of ``O2ARCEnv``, with the same results as ``SyncVectorEnv``.

    Observation:
        That of ``O2ARCEnv``, with a leading axis of length N on every key. Later calls do not
        modify the arrays.

    Action:
        (N,) integers from 0 to 13: one ``o2arc_gym.Action`` per env.

    Reward:
        (N,) float64: 1 where an episode terminates with the grid equal to its target, otherwise 0.

    Ending:
        Episodes terminate and truncate as in ``O2ARCEnv``. ``autoreset_mode`` determines when an
        env then resets. "NextStep": on the next step, which ignores its action. "SameStep": at
        once, with the last step's values in ``info["final_obs"]`` and ``info["final_info"]``.
        "Disabled": when the caller passes a "reset_mask" to ``reset``.

    Version history:
        The ids and versions are those of ``O2ARCEnv``. v0 is the initial version, and
        ``O2ARC-ARC-v1`` made the canvas resizable.

    Args:
        num_envs: N, the number of envs.
        autoreset_mode: An ``AutoresetMode`` or its value.
        threads: The number of threads that share each step. More than one is faster from a few
            thousand envs, if the cores are idle.
        **kwargs: See ``EnvArguments``.

    Attributes:
        final_match_fractions: In "SameStep" mode, ``state.compute_match_fractions`` of the
            episodes that ended most recently, before their envs were reset.

    Raises:
        ValueError: If an argument is invalid.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = "NextStep",
        threads: int = 1,
        **kwargs: Unpack[EnvArguments],
    ) -> None:
        self.num_envs = validate_int(num_envs, "num_envs")
        super().__init__(self.num_envs, **kwargs)
        mode_names = [mode.value for mode in AutoresetMode]
        if getattr(autoreset_mode, "value", autoreset_mode) not in mode_names:
            raise ValueError(f"autoreset_mode is {autoreset_mode!r}; expected one of {mode_names}")
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_action_space = gym.spaces.Discrete(NUM_ACTIONS)
        self.single_observation_space = self._build_single_observation_space()
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.final_match_fractions = np.empty(0)
        self._thread_pool = ThreadPool(validate_int(threads, "threads"), self.num_envs)
        written_keys = list(self.keys or OBSERVATION_KEYS)
        if "achieved_goal" in written_keys:
            written_keys.append("grid")  # achieved_goal is a copy of it
        self._allocate_observations = make_observation_allocator(
            self.num_envs, self.source.frame, written_keys
        )
        self._full_mask = np.ones(self.num_envs, bool)
        self._is_same_step = self.autoreset_mode == AutoresetMode.SAME_STEP
        self._is_autoreset_disabled = self.autoreset_mode == AutoresetMode.DISABLED

    def reset(
        self, *, seed: SeedsLike | None = None, options: ResetOptions | None = None
    ) -> tuple[Observation, Info]:
        """Start new episodes.

        Args:
            seed: An integer, from which env i gets ``seed + i``; or N seeds, where None leaves an
                env's random stream unchanged.
            options: Those of ``O2ARCEnv.reset``, each one value or one per env; and "reset_mask",
                N bools that select the envs to reset.

        Returns:
            The observations of all envs, and ``info``.

        Raises:
            ValueError: If ``seed`` or ``options`` is invalid.
            ResetNeeded: If "reset_mask" excludes an env from the first reset.
        """
        options = dict(options or {})
        mask = self._validate_reset_mask(options.pop("reset_mask", self._full_mask))
        rows = np.flatnonzero(mask)
        seeds: Any = [None] * self.num_envs if seed is None else seed
        if not isinstance(seeds, list | tuple | range) and not np.ndim(seeds):
            first_seed = validate_int(seed, "seed", 0)
            super().reset(seed=first_seed)
            seeds = range(first_seed, first_seed + self.num_envs)
        if len(seeds) != self.num_envs:
            raise ValueError(
                f"seed has {len(seeds)} entries; expected one integer, or {self.num_envs} entries"
            )
        self._thread_pool.wait_until_idle()
        if not self.has_reset:
            self.state.streams[:] = self.np_random.bit_generator.random_raw(self.num_envs)
        seeded_rows = [row for row in rows.tolist() if seeds[row] is not None]
        self.state.seed_streams(seeded_rows, [seeds[row] for row in seeded_rows])
        self.state.reset(rows, options)
        self.has_reset = True
        info = {"is_success": np.zeros_like(mask), "_is_success": mask}
        return self.filter_observation(self.state.observe()), info

    def _validate_reset_mask(self, value: object) -> BoolArray:
        mask = np.array(value)
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(
                f"reset_mask is {mask.dtype} of shape {mask.shape}; expected {self.num_envs} bools"
            )
        if not self.has_reset and not mask.all():
            raise ResetNeeded("the first reset() must reset every env; omit reset_mask")
        return mask

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observation, NDArray[np.float64], BoolArray, BoolArray, Info]:
        """Apply one action to each env.

        Args:
            actions: (N,) integers from 0 to 13.

        Returns:
            The observations; (N,) rewards, ``terminated`` and ``truncated``; and ``info``.

        Raises:
            ValueError: If ``actions`` is invalid. No env is stepped.
            ResetNeeded: If ``require_running`` raises it.
        """
        env_count = self.num_envs
        state = self.state
        valid_actions = validate_actions(actions, env_count)
        if self._is_autoreset_disabled or not self.has_reset:
            self.require_running()
        rewards = np.empty(env_count)
        terminated = np.empty(env_count, bool)
        truncated = np.empty(env_count, bool)
        successes = np.empty(env_count, bool)
        outputs = (rewards, terminated, truncated, successes)
        observations = self._allocate_observations()
        info: Info = {"is_success": successes, "_is_success": self._full_mask.copy()}

        def step_rows(start: int, stop: int) -> None:
            ended_rows = state.step(valid_actions, outputs, start, stop)
            if len(ended_rows):
                state.reset(ended_rows)

        def write_observations(start: int, stop: int) -> None:
            observe_rows(state.editors, start, stop, *observations.values())

        if self._is_same_step:
            self._thread_pool.run_jobs(step_rows)
            dones = terminated | truncated
            if dones.any():
                info |= self._reset_done_envs(dones, successes)
            self._thread_pool.run_jobs(write_observations)
        else:
            self._thread_pool.run_jobs(step_rows, write_observations)
        return (
            self.filter_observation(state.add_goals(observations)),
            rewards,
            terminated,
            truncated,
            info,
        )

    def _reset_done_envs(self, dones: BoolArray, successes: BoolArray) -> Info:
        """Reset the envs where ``dones`` is true, and return their final observations and infos."""
        rows = np.flatnonzero(dones)
        self.final_match_fractions = self.state.compute_match_fractions(rows)
        final_observations = self.filter_observation(self.state.observe(rows))
        self.state.reset(rows)
        return {
            "is_success": np.zeros_like(dones),
            "final_obs": scatter_final_observations(final_observations, rows, self.num_envs),
            "_final_obs": dones,
            "final_info": {"is_success": successes, "_is_success": dones.copy()},
            "_final_info": dones.copy(),
        }

    def require_running(self) -> None:
        """Wait for the threads of an interrupted step, and check that every env can be stepped.

        Raises:
            ResetNeeded: If ``reset`` has not been called, or an episode has ended and autoreset
                is disabled.
        """
        self.require_reset("step")
        self._thread_pool.wait_until_idle()
        if self._is_autoreset_disabled and not self.state.remaining_steps.all():
            raise ResetNeeded(
                f"step() was called after env {self.state.remaining_steps.argmin()} ended; "
                "call reset(options={'reset_mask': ...}) first"
            )

    def render(self) -> tuple[Any, ...]:
        """Render every env in ``render_mode``.

        Returns:
            One text or image per env, as from ``O2ARCEnv.render``.

        Raises:
            ResetNeeded: If ``reset`` has not been called.
        """
        self.require_reset("render")
        return tuple(map(self.renderer.render, split_batch(self.state.observe())))

    def close_extras(self, **kwargs: object) -> None:
        """Stop the worker threads, if there are any."""
        self._thread_pool.close()


def split_batch(batch: ObservationBatch) -> list[Any]:
    """Split a batch along its first axis.

    Args:
        batch: The observations of N envs.

    Returns:
        N single observations, whose arrays are views of ``batch``.
    """
    if not isinstance(batch, dict):
        return list(batch)
    # These iterators run in C, which is faster than a comprehension for thousands of envs.
    values_by_row = zip(*batch.values(), strict=True)
    items_by_row = map(zip, repeat(batch), values_by_row, strict=False)  # repeat is infinite
    return list(map(dict, items_by_row))


def scatter_final_observations(
    batch: ObservationBatch, rows: IntArray, env_count: int
) -> NDArray[np.object_]:
    """Convert final observations to the format of Gymnasium's ``info["final_obs"]``.

    Args:
        batch: One observation for each of ``rows``.
        rows: The indices of the envs whose episodes ended.
        env_count: The number of envs.

    Returns:
        An (env_count,) object array with the observations at ``rows``, and None elsewhere.
    """
    final_observations = np.full(env_count, None, object)
    final_observations[rows] = np.fromiter(split_batch(batch), object, len(rows))
    return final_observations
