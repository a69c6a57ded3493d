"""Filtered, flat and one-hot observations."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, cast, override

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from o2arc_gym.envs.base import select_subspaces
from o2arc_gym.envs.buffer_pool import MIN_POOLED_SIZE, BufferPool
from o2arc_gym.envs.goals import GoalMethod
from o2arc_gym.grids import Observation
from o2arc_gym.jit import kernel
from o2arc_gym.wrappers.base import Env, SingleEnv, Transform, VectorEnv, apply_transform

_CATEGORICAL_KEYS = {
    "grid",
    "input",
    "under",
    "piece",
    "cursor",
    "pen",
    "mode",
    "demo_inputs",
    "demo_targets",
    "achieved_goal",
    "desired_goal",
}
_MIN_KERNEL_SIZE = 100
"""For fewer values, a table lookup is faster than a kernel call."""


def FilterObservation[EnvT: (SingleEnv, VectorEnv)](env: EnvT, keys: Sequence[str]) -> EnvT:
    """Remove all other keys from observations.

    The env's own ``keys=`` argument is faster, since the env then does not write the other keys.

    Args:
        env: A single or a vector env with dict observations.
        keys: The keys to keep.

    Returns:
        The wrapped env.

    Raises:
        ValueError: If observations are not dicts, or ``keys`` is empty or has an unknown key.
    """
    return apply_transform(env, _FilterObservation, keys=keys)


def FlatObservation[EnvT: (SingleEnv, VectorEnv)](
    env: EnvT, keys: Sequence[str] | None = None
) -> EnvT:
    """Concatenate each observation into one unscaled float32 vector.

    For an MLP, apply ``OneHotObservation`` first.

    Args:
        env: A single or a vector env with dict observations.
        keys: The keys to concatenate, in order; by default all, in alphabetical order.

    Returns:
        The wrapped env.

    Raises:
        ValueError: If observations are not dicts, or ``keys`` is empty or has an unknown key.

    Examples:
        >>> import gymnasium as gym
        >>> env = FlatObservation(gym.make("O2ARC-Tetris-v0"), keys=["grid", "pen"])
        >>> env.observation_space.shape
        (26,)
    """
    return apply_transform(env, _FlatObservation, keys=keys)


def OneHotObservation[EnvT: (SingleEnv, VectorEnv)](
    env: EnvT, keys: Sequence[str] | None = None
) -> EnvT:
    """One-hot encode the categorical keys of observations, as uint8.

    Color grids, ``pen`` and ``mode`` get a last axis with one entry per class. ``cursor`` becomes
    an (H, W) plane. Other keys, such as ``selection`` and ``box``, are unchanged.

    Args:
        env: A single or a vector env whose observations have ``grid``.
        keys: The keys to keep; by default all.

    Returns:
        The wrapped env.

    Raises:
        ValueError: If observations are already flat or one-hot, or ``keys`` is invalid.

    Examples:
        >>> import gymnasium as gym
        >>> OneHotObservation(gym.make("O2ARC-Tetris-v0")).observation_space["grid"].shape
        (5, 5, 10)
    """
    return apply_transform(env, _OneHotObservation, keys=keys)


def _get_bounds(space: spaces.Space[Any]) -> tuple[ArrayLike, ArrayLike]:
    """Return the inclusive lower and upper bounds of a Box, Discrete or MultiDiscrete space."""
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiDiscrete):  # a stack of Discrete frames
        return space.start, space.start + space.nvec - 1
    discrete_space = cast("spaces.Discrete", space)
    return discrete_space.start, discrete_space.start + discrete_space.n - 1


class _FilterObservation(Transform):
    observation_space: spaces.Dict

    def __init__(self, env: Env, keys: Sequence[str]) -> None:
        super().__init__(env)
        self.observation_space = spaces.Dict(select_subspaces(self.get_subspaces(), keys))

    @override
    def observation(self, observation: Observation) -> Observation:
        """Return the selected keys of ``observation``."""
        return {key: observation[key] for key in self.observation_space.spaces}


class _FlatObservation(Transform):
    def __init__(self, env: Env, keys: Sequence[str] | None = None) -> None:
        super().__init__(env)
        subspaces = select_subspaces(self.get_subspaces(), keys)
        self._keys = list(subspaces)
        bounds = [_get_bounds(subspace) for subspace in subspaces.values()]
        low = np.concatenate([np.ravel(lower) for lower, _ in bounds]).astype(np.float32)
        high = np.concatenate([np.ravel(upper) for _, upper in bounds]).astype(np.float32)
        self.observation_space = spaces.Box(low, high, dtype=np.float32)

    @override
    def observation(self, observation: Observation) -> np.ndarray:
        """Concatenate the selected keys of ``observation`` into (features,) or (N, features)."""
        shape = (len(observation[self._keys[0]]), -1) if self.is_batched else -1
        values = [observation[key].reshape(shape) for key in self._keys]
        return np.concatenate(values, axis=-1, dtype=np.float32)


class _OneHotObservation(Transform):
    def __init__(self, env: Env, keys: Sequence[str] | None = None) -> None:
        super().__init__(env)
        all_subspaces = self.get_subspaces("grid")
        frame = (all_subspaces["grid"].shape or ())[-2:]
        subspaces = select_subspaces(all_subspaces, keys)
        self._frame_width = frame[1]
        self._keys = list(subspaces)
        self._lookup_tables: dict[str, NDArray[np.uint8]] = {}
        self._pools: dict[str, BufferPool] = {}
        for key, subspace in subspaces.items():
            if key not in _CATEGORICAL_KEYS and not isinstance(subspace, spaces.Discrete):
                continue
            value_shape = subspace.shape or ()
            if key == "cursor":
                value_shape = value_shape[:-1]
                class_shape = frame
            else:
                _, high = _get_bounds(subspace)
                class_shape = (int(np.asarray(high).max()) + 1,)
            identity = np.eye(math.prod(class_shape), dtype=np.uint8)
            self._lookup_tables[key] = identity.reshape(-1, *class_shape)
            subspaces[key] = spaces.Box(0, 1, (*value_shape, *class_shape), np.uint8)
            output_shape = (*self.batch_shape, *value_shape, *class_shape)
            if math.prod(output_shape) >= MIN_POOLED_SIZE:
                self._pools[key] = BufferPool(output_shape, np.uint8)
        self.observation_space = spaces.Dict(subspaces)

    @override
    def observation(self, observation: Observation) -> Observation:
        """Return the selected keys of ``observation``, with the categorical ones encoded."""
        encoded = {key: observation[key] for key in self._keys}
        if "cursor" in encoded:
            coordinates = encoded["cursor"].T  # (2, ...): rows, then columns
            encoded["cursor"] = (coordinates[0] * self._frame_width + coordinates[1]).T
        for key, lookup_table in self._lookup_tables.items():
            values = encoded[key]
            if values.size < _MIN_KERNEL_SIZE:
                encoded[key] = lookup_table.take(values, 0)
                continue
            shape = values.shape + lookup_table.shape[1:]
            pool = self._pools.get(key)
            if pool is not None and pool.shape == shape:  # Final observations have fewer rows.
                one_hot = pool.acquire_array()
                one_hot.fill(0)
            else:
                one_hot = np.zeros(shape, np.uint8)
            _scatter_ones(values.ravel(), one_hot.ravel())
            encoded[key] = one_hot
        return encoded

    @override
    def wrap_goal_method(self, name: str, method: GoalMethod) -> GoalMethod:
        """Make the goal ``method`` accept one-hot goals, if this transform encodes them."""
        if "desired_goal" in self._lookup_tables:
            return partial(_call_with_decoded_goals, method)
        return method


def _call_with_decoded_goals(
    method: GoalMethod, achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
) -> NDArray[np.generic]:
    return method(np.argmax(achieved_goal, axis=-1), np.argmax(desired_goal, axis=-1), info)


@kernel
def _scatter_ones(values: np.ndarray, one_hot: np.ndarray) -> None:
    """Set the entry of each of ``values`` in the flat, zeroed ``one_hot``, if it is in range."""
    class_count = len(one_hot) // len(values)
    for index in range(len(values)):
        if 0 <= values[index] < class_count:
            one_hot[index * class_count + values[index]] = 1
