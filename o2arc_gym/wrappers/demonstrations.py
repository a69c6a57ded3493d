"""The task's demonstration pairs as an observation, for agents that must infer the rule."""

from functools import lru_cache
from typing import override

import numpy as np
from gymnasium import spaces

from o2arc_gym.grids import (
    EMPTY,
    Grid,
    IntArray,
    Observation,
    Shape,
    compute_bounding_shape,
    validate_int,
)
from o2arc_gym.jit import kernel
from o2arc_gym.sources.demonstrations import MAX_DEMONSTRATIONS, DemonstrationPool
from o2arc_gym.sources.source import Source
from o2arc_gym.wrappers.base import Env, SingleEnv, Transform, VectorEnv, apply_transform


def Demonstrations[EnvT: (SingleEnv, VectorEnv)](env: EnvT, count: int = 3) -> EnvT:
    """Add (input, target) pairs of the current task to observations, excluding the current puzzle.

    The pairs of a generated task come from its train split.

    Args:
        env: A single env or a native vector env.
        count: The maximum number of pairs, from 1 to 16.

    Returns:
        The wrapped env. Its observations also have ``demo_inputs`` and ``demo_targets``,
        (count, H, W) uint8 padded with 10, and ``demo_mask``, (count,) uint8, which is 0 for a
        missing pair.

    Raises:
        ValueError: If ``count`` is invalid, or observations are already flat or one-hot.

    Examples:
        >>> import gymnasium as gym
        >>> env = Demonstrations(gym.make("O2ARC-Tetris-v0"), count=2)
        >>> env.reset(seed=0)[0]["demo_mask"].tolist()
        [1, 1]
    """
    return apply_transform(env, _Demonstrations, count=count)


class _Demonstrations(Transform):
    """Selects consecutive pairs of each env's task, from the offset of ``_write_start_offsets``."""

    def __init__(self, env: Env, count: int) -> None:
        super().__init__(env)
        self._count = validate_int(count, "count")
        self._state = self.get_base_env().state
        if count > MAX_DEMONSTRATIONS:
            raise ValueError(f"count is {count}; the limit is {MAX_DEMONSTRATIONS}")
        source = self._state.source
        shape = compute_bounding_shape([source.frame, source.demonstration_shape])
        self._pool = _build_pool(source, shape)
        self._pair_indices = np.full((len(self._state.inputs), count), -1)
        grids_space = spaces.Box(0, EMPTY, (count, *shape), np.uint8)
        subspaces = self.get_subspaces("grid")
        subspaces["demo_inputs"] = grids_space
        subspaces["demo_targets"] = grids_space
        subspaces["demo_mask"] = spaces.Box(0, 1, (count,), np.uint8)
        self.observation_space = spaces.Dict(subspaces)

    @override
    def observation(self, observation: Observation) -> Observation:
        """Select the pairs for the current puzzles, and add them to ``observation``."""
        inputs = self._state.inputs
        task_index = self._state.task_index
        offsets = self._pool.sizes[task_index]
        _write_start_offsets(inputs.reshape(len(inputs), -1), offsets)
        pair_indices = self._pool.select_pairs(inputs, task_index, offsets, self._count)
        self._pair_indices = pair_indices
        pairs = self._pool.observe(pair_indices if self.is_batched else pair_indices[0])
        return {**observation, **pairs}

    @override
    def convert_final_observation(self, observation: Observation, rows: IntArray) -> Observation:
        """Add the pairs that ``rows`` had on the previous step to ``observation``."""
        return {**observation, **self._pool.observe(self._pair_indices[rows])}


@lru_cache(maxsize=2)  # Single envs with the same source share a pool.
def _build_pool(source: Source, shape: Shape) -> DemonstrationPool:
    return DemonstrationPool(source.get_demonstrations(source.frame), shape)


@kernel
def _write_start_offsets(inputs: Grid, pair_counts: IntArray) -> None:
    """Overwrite each of ``pair_counts`` with the offset of the first pair to select.

    The offset is 0 for a task with at most ``MAX_DEMONSTRATIONS`` pairs, and otherwise a hash of
    the row's flattened input.
    """
    for row in range(len(inputs)):
        offset = 0
        if pair_counts[row] > MAX_DEMONSTRATIONS:
            for cell in range(inputs.shape[1]):
                offset = (offset * 31 + inputs[row, cell]) & 0xFFFFFFFF
        pair_counts[row] = offset
