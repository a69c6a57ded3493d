"""One attempt at one puzzle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from o2arc_gym.actions import Action, validate_actions
from o2arc_gym.editor import replay_episode
from o2arc_gym.editor.snapshots import validate_snapshot
from o2arc_gym.grids import (
    MAX_SIDE,
    FloatArray,
    Grid,
    GridLike,
    IntArray,
    Observation,
    get_grid_shape,
    unpad,
    validate_frame,
    validate_grid,
    validate_int,
)
from o2arc_gym.puzzles import Puzzle

SOURCES = ("scripted", "human", "augmented", "planned", "policy")
"""The valid values of ``Episode.source``."""


@dataclass(frozen=True, eq=False, init=False)
class Episode:
    """A puzzle and T actions.

    Observations and rewards are computed by replay, so they are always consistent with the
    actions. The constructor validates its arguments, and stores read-only copies of the arrays.

    Attributes:
        input: (H, W) uint8, the input grid.
        target: The uint8 target grid, or None if it is withheld.
        actions: (T,) int64, with T >= 1. Only the last action may be ``Action.END``.
        source: What produced the actions: one of ``SOURCES``.
        repairs: The number of actions that ``plan`` added where no action matched a log's tool.
        task_id: The id of the puzzle's task; empty if it is unknown.
        split: The puzzle's split; empty if it is unknown.
        pair: The puzzle's index in that split of a real task; -1 for any other puzzle.
        start: For a fragment, the int8 snapshot of the editor's initial state. It is empty for
            an episode that starts at the input; pass None for that.
        frame: The side of a resizable editor's frame, or 0 for a fixed editor. If the shapes of
            ``input`` and ``target`` differ, 0 is replaced by 30.

    Raises:
        ValueError: If an argument is invalid, or a grid does not fit ``frame``.
    """

    input: Grid
    target: Grid | None
    actions: IntArray
    source: str
    repairs: int
    task_id: str
    split: str
    pair: int
    start: NDArray[np.int8]
    frame: int

    def __init__(
        self,
        input: GridLike,
        target: GridLike | None,
        actions: ArrayLike,
        source: str = "scripted",
        repairs: int = 0,
        task_id: str = "",
        split: str = "",
        pair: int = -1,
        start: ArrayLike | None = None,
        frame: int = 0,
    ) -> None:
        input_grid = validate_grid(input, "input").copy()
        target_grid = None if target is None else validate_grid(target, "target").copy()
        grids = [input_grid] if target_grid is None else [input_grid, target_grid]
        if not frame and input_grid.shape != grids[-1].shape:
            frame = MAX_SIDE
        frame = validate_frame(frame, *grids) if frame else 0
        action_array = _validate_episode_actions(actions)
        if source not in SOURCES:
            raise ValueError(f"source is {source!r}; expected one of {SOURCES}")
        snapshot = validate_snapshot(start, get_grid_shape(input_grid), frame)
        arrays: list[np.ndarray] = [*grids, action_array, snapshot]
        for array in arrays:
            array.flags.writeable = False
        vars(self).update(  # a frozen dataclass rejects attribute assignment
            input=input_grid,
            target=target_grid,
            actions=action_array,
            source=source,
            repairs=validate_int(repairs, "repairs", 0),
            task_id=task_id,
            split=split,
            pair=validate_int(pair, "pair", -1),
            start=snapshot,
            frame=frame,
        )

    @classmethod
    def from_puzzle(
        cls,
        puzzle: Puzzle,
        actions: ArrayLike,
        source: str,
        repairs: int = 0,
        start: ArrayLike | None = None,
        frame: int = 0,
    ) -> Self:
        """Create an episode with the grids, ``task_id``, ``split`` and ``pair`` of a puzzle.

        Args:
            puzzle: The puzzle that was attempted.
            actions: The T actions.
            source: One of ``SOURCES``.
            repairs: The number of actions that ``plan`` added.
            start: A fragment's initial snapshot, or None.
            frame: The side of the frame. If ``puzzle`` is resizable, 0 is replaced by 30.

        Returns:
            The episode.

        Raises:
            ValueError: If the constructor rejects an argument.
        """
        if not frame and puzzle.resizable:
            frame = MAX_SIDE
        return cls(
            puzzle.input,
            puzzle.target,
            actions,
            source=source,
            repairs=repairs,
            task_id=puzzle.task_id,
            split=puzzle.split,
            pair=puzzle.pair,
            start=start,
            frame=frame,
        )

    @property
    def puzzle(self) -> Puzzle:
        """The episode's puzzle, which is resizable if ``frame`` is nonzero."""
        return Puzzle(
            self.input,
            self.target,
            task_id=self.task_id,
            split=self.split,
            pair=self.pair,
            resizable=self.frame > 0,
        )

    def __len__(self) -> int:
        return len(self.actions)

    def __repr__(self) -> str:
        outcome = "unfinished"
        if self.terminated:
            outcome = "solved" if self.success else "failed"
        return f"<Episode {self.task_id} {self.source}, {len(self)} steps, {outcome}>"

    @cached_property
    def observations(self) -> Observation:
        """The env's observation keys, each with T + 1 entries, padded to a nonzero ``frame``."""
        return replay_episode(self.input, self.actions, self.start, self.frame)

    @property
    def grid(self) -> Grid:
        """The visible grid after the last action, without padding."""
        return unpad(self.observations["grid"][-1])

    @property
    def terminated(self) -> bool:
        """Whether the last action is ``Action.END``."""
        return bool(self.actions[-1] == Action.END)

    @property
    def truncated(self) -> bool:
        """Whether the episode stops without ``Action.END``."""
        return not self.terminated

    @cached_property
    def success(self) -> bool:
        """Whether the episode terminates with ``grid`` equal to ``target``."""
        if not self.terminated or self.target is None:
            return False
        return np.array_equal(self.grid, self.target)

    @property
    def verdict(self) -> str:
        """The outcome: "solved", "failed", or "unscored" if the target is withheld."""
        if self.target is None:
            return "unscored"
        return "solved" if self.success else "failed"

    @property
    def rewards(self) -> FloatArray:
        """The (T,) float32 rewards: 1 for ``Action.END`` on the target, and otherwise 0."""
        rewards = np.zeros(len(self), np.float32)
        rewards[-1] = self.success
        return rewards

    def _repr_png_(self) -> bytes:
        from o2arc_gym.render.pictures import encode_png, filmstrip

        return encode_png(filmstrip(self.input, self.actions, start=self.start, frame=self.frame))


def _validate_episode_actions(actions: ArrayLike) -> IntArray:
    """Return an int64 copy of ``actions``, which must be nonempty and have no early ``END``."""
    action_array = validate_actions(actions).copy()
    if not len(action_array):
        raise ValueError("actions is empty; an episode needs at least one action")
    leading_actions = action_array[:-1].tolist()
    if Action.END in leading_actions:
        raise ValueError(
            f"action {leading_actions.index(Action.END)} is `end`, but more follow; "
            f"`end` is valid only as the last of the {len(action_array)} actions"
        )
    return action_array
