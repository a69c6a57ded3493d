"""A wrapped vector env with one env per puzzle."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, override

import gymnasium as gym
import numpy as np

from o2arc_gym.editor import Editor
from o2arc_gym.editor.snapshots import Snapshot
from o2arc_gym.envs.base import Info, ResetOptions
from o2arc_gym.envs.single import O2ARCEnv
from o2arc_gym.envs.vector import O2ARCVectorEnv
from o2arc_gym.grids import BoolArray, Grid, Observation
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.wrappers.base import Env, SingleEnv, VectorEnv, find_layer, iterate_layers

type WrapperFactory = Callable[[Any], Any]
"""A function or class that wraps an env. It may support single envs, vector envs, or both."""
type Wrappers = Sequence[WrapperFactory]
"""Wrappers to apply in order, innermost first."""


class EvaluationEnvs:
    """N wrapped envs, reset so that env i has puzzle i.

    Args:
        source: The N puzzles.
        wrappers: The wrappers to apply.
        step_limit: The envs' step limit; -1 for none. The default is the source's.
        starts: One editor snapshot per puzzle to start from; by default each starts on its input.

    Attributes:
        envs: The wrapped native vector env; or a ``SyncVectorEnv``, if a wrapper supports only
            single envs, as most of Gymnasium's do.
        initial_observations: The observations that ``reset`` returned.
    """

    def __init__(
        self,
        source: PuzzleList,
        wrappers: Wrappers,
        step_limit: int | None = None,
        starts: Sequence[Snapshot] | None = None,
    ) -> None:
        env_count = len(source.puzzles)
        native_envs = O2ARCVectorEnv(env_count, source=source, step_limit=step_limit)
        self.envs: VectorEnv
        self._wrapped_envs: Sequence[Env]
        try:
            self.envs = apply_wrappers(native_envs, wrappers)
            self._wrapped_envs = [self.envs]
            self._states = [native_envs.state]
        except AssertionError, TypeError:  # A gym.Wrapper raises one of these for a vector env.
            single_envs = [_FixedPuzzleEnv(source, index, step_limit) for index in range(env_count)]
            self.envs = gym.vector.SyncVectorEnv(
                [partial(apply_wrappers, env, wrappers) for env in single_envs]
            )
            self._wrapped_envs = self.envs.envs
            self._states = [env.state for env in single_envs]
        options = {"puzzle": np.arange(env_count), "start": starts}
        self.initial_observations, _ = self.envs.reset(seed=0, options=options)
        self._editors = [editor for state in self._states for editor in state.editors]

    def get_grid(self, row: int) -> Grid:
        """Return the current, unpadded grid of env ``row``, bypassing the wrappers."""
        return Editor.from_state_row(self._editors[row]).grid

    def compute_action_masks(self) -> BoolArray:
        """Return (N, 14) masks, from the outermost ``action_masks`` method or else the editor."""
        masks = []
        for env, state in zip(self._wrapped_envs, self._states, strict=True):
            layer: Any = find_layer(env, "action_masks")
            masks.append(state.compute_action_masks() if layer is None else layer.action_masks())
        return np.vstack(masks)

    def require_frozen_statistics(self) -> None:
        """Raise ``ValueError`` if a wrapper estimates observation statistics from these envs."""
        for layer in iterate_layers(self._wrapped_envs[0]):
            if hasattr(layer, "obs_rms") and getattr(layer, "update_running_mean", False):
                raise ValueError(
                    f"wrappers has a {type(layer).__name__} with update_running_mean=True, so it "
                    "would not normalize as in training; replace it with a function that wraps "
                    "its env, sets the wrapper's obs_rms to the training wrapper's obs_rms and "
                    "its update_running_mean to False, and returns the wrapper"
                )


class _FixedPuzzleEnv(O2ARCEnv):
    """An env with one puzzle, since ``SyncVectorEnv`` passes the same options to all envs."""

    def __init__(self, source: PuzzleList, puzzle_index: int, step_limit: int | None) -> None:
        super().__init__(source=source, step_limit=step_limit)
        self._puzzle_index = puzzle_index

    @override
    def reset(
        self, *, seed: int | None = None, options: ResetOptions | None = None
    ) -> tuple[Observation, Info]:
        """Restart this env's puzzle, from its entry of ``options["start"]`` if that is given."""
        starts = (options or {}).get("start")
        start = None if starts is None else starts[self._puzzle_index]
        return super().reset(seed=seed, options={"puzzle": self._puzzle_index, "start": start})


def apply_wrappers[EnvT: (SingleEnv, VectorEnv)](env: EnvT, wrappers: Wrappers) -> EnvT:
    """Apply ``wrappers`` to ``env`` in order, and return the outermost wrapper."""
    for wrapper in wrappers:
        env = wrapper(env)
    return env
