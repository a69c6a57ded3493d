"""The single Gymnasium env."""

from typing import Unpack

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import NUM_ACTIONS, validate_action
from o2arc_gym.editor import Editor
from o2arc_gym.envs.base import BaseEnv, EnvArguments, Info, ResetOptions
from o2arc_gym.envs.state import ALREADY_ENDED, FAILED, RUNNING, SOLVED, TRUNCATED
from o2arc_gym.grids import Observation, validate_int

type ActionLike = int | np.integer | NDArray[np.integer]
"""One action: an ``Action``, an integer, or an integer array with no dimensions."""
type RenderedFrame = str | NDArray[np.uint8] | None

_ROWS = np.zeros(1, np.int64)
# The 128-bit increment of a PCG64 stores the puzzle stream: _STREAM_TAG from bit 65, the stream in
# bits 1 to 64, and 1 in bit 0, since an increment must be odd.
_STREAM_TAG = 0x5EED_0A2C
_STREAM_TAG_SHIFT = 65
_STREAM_MASK = 2**64 - 1


class O2ARCEnv(BaseEnv, gym.Env[Observation, ActionLike]):
    """Edit a puzzle's input grid into its target, and submit it with ``END``.

    Observation:
        The editor's full state, as a dict of new arrays. For a frame of (H, W), with S = max(H, W):
        ``grid``, ``input``, ``under`` and ``selection`` are (H, W) uint8; ``cursor`` is (2,) int16;
        ``pen`` and ``mode`` are integers; ``piece`` is (S, S) uint8; ``box`` is (4,) int16.
        The target is not observable, except in ``O2ARC-Draw-v0``, which adds ``achieved_goal`` and
        ``desired_goal``, both (H, W) uint8.

    Action:
        ``Discrete(14)``: a member of ``o2arc_gym.Action``.

    Reward:
        1 for ``END`` if the grid equals the target, and otherwise 0. In ``O2ARC-Draw-v0``, 1 for
        any step after which they are equal.

    Ending:
        ``END`` terminates the episode, and in ``O2ARC-Draw-v0`` so does reaching the goal. An
        episode that has not terminated after ``step_limit`` steps is truncated.
        ``info["is_success"]`` is true if the step's reward is 1.

    Version history:
        v0: The initial version of every id.
        v1: ``O2ARC-ARC-v1`` has a resizable canvas; v0 cropped the input.

    Args:
        **kwargs: See ``EnvArguments``.

    Attributes:
        editor: A view of the env's editor, whose state can be read, copied and set.

    Raises:
        ValueError: If an argument is invalid.
    """

    metadata = {"render_modes": ["ansi", "rgb_array", "human"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, **kwargs: Unpack[EnvArguments]) -> None:
        super().__init__(1, **kwargs)
        self.action_space = gym.spaces.Discrete(NUM_ACTIONS)
        self.observation_space = self._build_single_observation_space()
        self.editor = Editor.from_state_row(self.state.editors[0])
        self._is_generator_exposed = False
        self._has_default_keys = not (self.keys or self.state.has_goals)

    def __setstate__(self, attributes: dict[str, object]) -> None:
        vars(self).update(attributes)
        self.editor = Editor.from_state_row(
            self.state.editors[0]
        )  # An unpickled editor is not a view.

    @property
    def np_random(self) -> np.random.Generator:
        """Gymnasium's generator. Saving and restoring it also restores the sequence of puzzles.

        Puzzles are sampled from a 64-bit stream, as in the vector env. Once a caller has accessed
        the generator, the stream is stored in the generator's increment between resets.
        """
        if self.has_reset and not self._is_generator_exposed:
            self._store_stream()
        self._is_generator_exposed = True
        return super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._is_generator_exposed = True
        gym.Env.np_random.__set__(self, generator)  # type: ignore[attr-defined]

    def _store_stream(self) -> None:
        bit_generator = super().np_random.bit_generator
        generator_state = bit_generator.state
        if "inc" in generator_state["state"]:
            stream = self.state.streams.item()
            generator_state["state"]["inc"] = (_STREAM_TAG << _STREAM_TAG_SHIFT) | (stream << 1) | 1
            bit_generator.state = generator_state

    def _load_stream(self) -> None:
        bit_generator = super().np_random.bit_generator
        increment = bit_generator.state["state"].get("inc", 0)
        if increment >> _STREAM_TAG_SHIFT == _STREAM_TAG:
            self.state.streams[0] = (increment >> 1) & _STREAM_MASK
        else:
            self.state.streams[0] = bit_generator.random_raw()

    def reset(
        self, *, seed: int | None = None, options: ResetOptions | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode.

        Args:
            seed: A non-negative seed that restarts the sequence of puzzles.
            options: Selects the puzzle, which is otherwise sampled. Either "input", a grid, with
                an optional "target" and "task_id"; or "puzzle", an index into ``source.puzzles``.
                With either, "start" is an editor snapshot to start from.

        Returns:
            The observation, and ``{"is_success": False}``.

        Raises:
            ValueError: If ``seed`` or ``options`` is invalid, or the puzzle does not fit the frame.
        """
        if seed is not None:
            super().reset(seed=validate_int(seed, "seed", 0))
            self.state.seed_streams(_ROWS, [seed])
        elif self._is_generator_exposed or not self.has_reset:
            self._load_stream()
        self.state.reset(_ROWS, options)
        if self._is_generator_exposed:
            self._store_stream()
        self.has_reset = True
        if self.render_mode == "human":
            self.render()
        return self._build_observation(), {"is_success": False}

    def step(self, action: ActionLike) -> tuple[Observation, float, bool, bool, Info]:
        """Apply an action to the editor.

        Args:
            action: An integer from 0 to 13.

        Returns:
            The observation, the reward, ``terminated``, ``truncated`` and ``info``.

        Raises:
            ValueError: If ``action`` is invalid.
            ResetNeeded: If no episode is running.
        """
        if type(action) is not int or not 0 <= action < NUM_ACTIONS:
            action = validate_action(action)
        outcome = self.state.step_first_row(action)
        if outcome == RUNNING and self._has_default_keys and not self.render_mode:
            return self.editor.observe(), 0.0, False, False, {"is_success": False}
        if outcome == ALREADY_ENDED:
            self.require_reset("step")
            raise gym.error.ResetNeeded("step() was called after the episode ended; call reset()")
        if self.render_mode == "human":
            self.render()
        is_success = outcome == SOLVED
        terminated = outcome >= FAILED
        truncated = outcome == TRUNCATED
        info = {"is_success": is_success}
        return self._build_observation(), float(is_success), terminated, truncated, info

    def _build_observation(self) -> Observation:
        observation = self.editor.observe()
        if self._has_default_keys:
            return observation
        return self.filter_observation(self.state.add_goals(observation, 0))

    def render(self) -> RenderedFrame:
        """Render the editor in ``render_mode``.

        Returns:
            Text for "ansi", an (height, width, 3) uint8 image for "rgb_array", and otherwise None.
            "human" draws in a window, or prints the text.

        Raises:
            ResetNeeded: If ``reset`` has not been called.
        """
        self.require_reset("render")
        return self.renderer.render(self.state.add_goals(self.editor.observe(), 0))

    def close(self) -> None:
        """Close the render window, if one is open."""
        self.renderer.close()
