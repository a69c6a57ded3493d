"""Mapping an episode to a rotated, reflected or recoloured puzzle, with matching actions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from o2arc_gym.actions import SHIFTS, Action, Mode
from o2arc_gym.arc.catalog import match_published_puzzle
from o2arc_gym.editor import Editor, Hand
from o2arc_gym.grids import NUM_COLORS, Grid
from o2arc_gym.planning import plan_from_editor
from o2arc_gym.symmetry import SWAP_AXES, Symmetry
from o2arc_gym.tasks.task import ANY_SYMMETRY
from traces.episode import Episode

SYMMETRIES = {name: Symmetry[name.upper()] for name in ANY_SYMMETRY}
"""The symmetries that ``transform`` accepts, by name."""


def transform(episode: Episode, symmetry: str) -> Episode:
    """Apply a symmetry to an episode's puzzle and actions.

    >>> flip = Episode([[1, 2], [0, 0]], [[2, 1], [0, 0]], [Action.REFLECTY, Action.END])
    >>> Action(transform(flip, "transpose").actions[0]).name
    'REFLECTX'

    Args:
        episode: An episode that starts at its input.
        symmetry: A key of ``SYMMETRIES``.

    Returns:
        A new episode with the source "augmented". Its ``repairs`` includes the actions that the
        planner inserted where an action had no counterpart.

    Raises:
        ValueError: If ``symmetry`` is unknown, or ``episode`` is a fragment.
    """
    if symmetry not in SYMMETRIES:
        raise ValueError(f"symmetry is {symmetry!r}; expected one of {', '.join(SYMMETRIES)}")
    return _EpisodeTransformer(episode, SYMMETRIES[symmetry], range(NUM_COLORS)).build_episode()


def recolor(episode: Episode, colors: Sequence[int]) -> Episode:
    """Permute the colours of an episode's puzzle, and adapt its actions.

    Args:
        episode: An episode that starts at its input.
        colors: The new colour of each colour: a permutation of 0-9 that starts with 0.

    Returns:
        A new episode with the source "augmented".

    Raises:
        ValueError: If ``colors`` is not such a permutation, or ``episode`` is a fragment.
    """
    if sorted(colors) != list(range(NUM_COLORS)) or colors[0]:
        raise ValueError(f"colors is {list(colors)}; expected 0, then 1 to 9 in any order")
    return _EpisodeTransformer(episode, Symmetry.IDENTITY, colors).build_episode()


class _EpisodeTransformer:
    """Replays an episode in one editor, and records its transformed counterpart in a second.

    The initial cursor and the order of objects and colours are not symmetric. For actions that
    depend on them, the second editor navigates to the image of the first editor's state.
    """

    def __init__(self, episode: Episode, symmetry: Symmetry, colors: Sequence[int]) -> None:
        if len(episode.start):
            raise ValueError(
                "episode is a fragment, which cannot be transformed or recoloured; "
                "use an episode that starts at its input"
            )
        self._episode = episode
        self._symmetry = symmetry
        self._colors = np.array(colors, np.uint8)
        is_resizable = episode.frame > 0
        self._original_editor = Editor(episode.input, is_resizable, episode.frame)
        self._hand = Hand(self._transform_grid(episode.input), is_resizable, episode.frame)

    def build_episode(self) -> Episode:
        """Replay all actions, and return the transformed episode. Call this only once."""
        original = self._episode
        repair_count = original.repairs
        for action, run in groupby(map(Action, original.actions)):
            run_length = len(list(run))
            if action in (Action.SELECT, Action.FILL):
                for _ in range(run_length):
                    self._map_action(action, 1)
            else:
                self._map_action(action, run_length)
            repair_count += self._repair_grid()
        actions = self._hand.actions or [Action.START]
        puzzle = original.puzzle
        if not puzzle.split and puzzle.target is not None:
            puzzle = match_published_puzzle(puzzle)  # labels the image of a published test pair
        target = None if original.target is None else self._transform_grid(original.target)
        puzzle = replace(puzzle, input=self._hand.input, target=target)
        repair_count = min(repair_count, len(actions))
        return Episode.from_puzzle(puzzle, actions, "augmented", repair_count, frame=original.frame)

    def _transform_grid(self, grid: Grid) -> Grid:
        return self._colors[self._symmetry.apply_to_grid(grid)]

    def _repair_grid(self) -> int:
        """Plan to the image of the original grid if necessary, and return the action count."""
        expected_grid = self._transform_grid(self._original_editor.grid)
        if np.array_equal(self._hand.grid, expected_grid):
            return 0
        actions = plan_from_editor(self._hand, expected_grid)
        self._hand.press(*actions)
        return len(actions)

    def _map_action(self, action: Action, count: int) -> None:
        """Apply ``action`` ``count`` times to the first editor, and its image to the second."""
        editor = self._original_editor
        hand = self._hand
        symmetry = self._symmetry
        previous_mode = editor.mode
        previous_shape = editor.shape
        for _ in range(count):
            editor.step(action)
        is_resize = Mode.RESIZE in (previous_mode, editor.mode) and action in (*SHIFTS, Action.COPY)
        is_crop = editor.shape != previous_shape and action == Action.NEXT_OBJECT
        if is_resize or is_crop:
            return  # a canvas grows only at its bottom and right, so `_repair_grid` handles these
        was_pointing = previous_mode in (Mode.POINT, Mode.RESIZE)
        if editor.frame and was_pointing:
            hand.release()
        if was_pointing and action in (*SHIFTS, Action.SELECT, Action.FILL):
            cursor_mask = np.zeros(editor.shape, np.uint8)
            cursor_mask[editor.cursor] = 1
            hand.go_to(tuple(np.argwhere(symmetry.apply_to_grid(cursor_mask))[0]))
        is_reflection = symmetry.bit_count() % 2 == 1
        if action in SHIFTS:
            row_offset, col_offset = symmetry.apply_to_shift(*SHIFTS[action])
            distance = 0 if was_pointing else count
            hand.shift(row_offset * distance, col_offset * distance)
        elif action == Action.NEXT_COLOR:
            hand.pick(int(self._colors[editor.pen]))
        elif action == Action.NEXT_OBJECT:
            self._select_matching_object()
        elif action == Action.ROTATE and is_reflection:  # it reverses the direction of rotation
            hand.repeat(action, -count % 4 or 4)
        elif action in (Action.REFLECTY, Action.REFLECTX) and symmetry & SWAP_AXES:
            hand.repeat(Action.REFLECTX if action == Action.REFLECTY else Action.REFLECTY, count)
        else:
            hand.repeat(action, count)

    def _select_matching_object(self) -> None:
        """Repeat ``next_object`` until the selection is the image of the first editor's."""
        hand = self._hand
        expected_mode = self._original_editor.mode
        expected_selection = self._symmetry.apply_to_grid(self._original_editor.selection)
        if hand.frame and hand.mode == Mode.DRAG:  # `next_object` would crop the canvas
            hand.release()
        for _ in range(2 * expected_selection.size + 4):  # two cycles through all objects
            hand.press(Action.NEXT_OBJECT)
            if hand.mode == expected_mode and np.array_equal(hand.selection, expected_selection):
                return
