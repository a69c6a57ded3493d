"""Push-and-Pull (PnP) object maps as an observation."""

from typing import override

import numpy as np
from gymnasium import spaces

from o2arc_gym.grids import Grid, IntArray, Observation, find_most_frequent_color
from o2arc_gym.objects.push_pull import pnp, swap_background, update_maps
from o2arc_gym.wrappers.base import Env, SingleEnv, Transform, VectorEnv, apply_transform


def PnPObservation[EnvT: (SingleEnv, VectorEnv)](
    env: EnvT, background: int | str | None = None
) -> EnvT:
    """Add the PnP map of ``grid`` to observations.

    Args:
        env: A single or a vector env whose observations have ``grid``.
        background: The background color, or "commonest" for the most frequent color of ``input``.
            The default is black.

    Returns:
        The wrapped env. Its observations also have ``objects``, (H, W) int16, in which the
        background is 0 and objects are numbered from 1.

    Raises:
        ValueError: If ``background`` is invalid, or observations are already flat or one-hot.

    Examples:
        >>> import gymnasium as gym
        >>> env = PnPObservation(gym.make("O2ARC-Tetris-v0"))
        >>> env.reset(seed=0)[0]["objects"].shape
        (5, 5)
    """
    return apply_transform(env, _PnPObservation, background=background)


class _PnPObservation(Transform):
    """Caches the last grids and their maps, since most actions do not change the grid."""

    def __init__(self, env: Env, background: int | str = 0) -> None:
        super().__init__(env)
        subspaces = self.get_subspaces("grid")
        shape = subspaces["grid"].shape or ()
        subspaces["objects"] = spaces.Box(0, shape[-2] * shape[-1], shape, np.int16)
        self.observation_space = spaces.Dict(subspaces)
        self._cached_grids = np.zeros((*self.batch_shape, *shape), np.uint8)
        self._cached_maps = np.zeros(self._cached_grids.shape, np.int16)
        self._background = background
        swap_background(np.zeros((1, 1), np.uint8), background)  # validates background

    def _normalize_background(self, observation: Observation) -> Grid:
        """Return the grids with the background color and black swapped."""
        if self._background == "commonest":
            colors = find_most_frequent_color(observation["input"])
            return swap_background(observation["grid"], colors)
        return swap_background(observation["grid"], self._background)

    @override
    def observation(self, observation: Observation) -> Observation:
        """Add ``objects`` to ``observation``, recomputing the maps of changed grids only."""
        grids = self._normalize_background(observation)
        if grids.shape != self._cached_grids.shape or grids.dtype != np.uint8:
            return self.convert_final_observation(observation, rows=np.empty(0, np.int64))
        update_maps(np.ascontiguousarray(grids), self._cached_grids, self._cached_maps)
        return {**observation, "objects": self._cached_maps.copy()}

    @override
    def convert_final_observation(self, observation: Observation, rows: IntArray) -> Observation:
        """Add ``objects`` to ``observation``, without using or updating the cache."""
        shape = observation["grid"].shape
        maps = pnp(self._normalize_background(observation).reshape(-1, *shape[-2:]))
        return {**observation, "objects": maps.reshape(shape)}
