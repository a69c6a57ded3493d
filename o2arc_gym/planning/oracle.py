"""An oracle policy for imitation learning. Like ``plan`` it reads the target, but it is consistent.

``plan`` minimizes length, so two puzzles that differ in one cell may get unrelated solutions. The
oracle uses one ``Strategy`` for all puzzles of a task. Each later action is a function of the state
and the target, and that function reaches the target from any state, including after an error.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor
from o2arc_gym.editor import state as layout
from o2arc_gym.editor.canvas import measure_canvas
from o2arc_gym.editor.state import HOLD, POINT, RESIZE, States, get_frame_area, get_plane
from o2arc_gym.editor.tools import apply_and_log, decode_action_log, move_cursor
from o2arc_gym.grids import EMPTY, MAX_CELLS, NUM_COLORS, Grid, IntArray, Shape, pad_or_crop
from o2arc_gym.jit import (
    Pointer,
    allocate_scratch,
    are_bytes_equal,
    compiled,
    get_row_pointer,
    kernel,
    offset_pointer,
    to_int64,
)
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.symmetry import SWAP_AXES, Symmetry

NO_CROP, CROP_CORNER, CROP_BEST = range(3)
_CELL_VALUE_COUNT = EMPTY + 1
_SAMPLE_SIZE = 48  # the number of puzzles on which strategies are compared
_MAX_STEP_RATIO = 0.9  # a more complex strategy must save 10% of the steps, to rule out noise
_LOG_CAPACITY = 48 * MAX_CELLS  # a cell may be filled as an object, then visited and filled again


class Strategy(NamedTuple):
    """The oracle's optional phases. It always resizes, and paints the remaining cells by color.

    Attributes:
        symmetry: The symmetry that it first applies to the canvas.
        crop: How it crops a canvas that is larger than the target: ``NO_CROP``, ``CROP_CORNER``
            at the top left, or ``CROP_BEST`` at the window with the fewest wrong cells.
        recolors_objects: Whether it visits the objects, and fills those that change color.
    """

    symmetry: Symmetry = Symmetry.IDENTITY
    crop: int = NO_CROP
    recolors_objects: bool = False


def choose_strategy(puzzles: Sequence[Puzzle], frame: int = 0) -> Strategy:
    """Choose the strategy that takes the fewest steps, with a preference for simpler ones.

    Args:
        puzzles: Puzzles of one task, with known targets. Only the first 48 are used.
        frame: The maximum canvas side of a resizable editor, or 0 for a fixed one.
    """
    sample = puzzles[:_SAMPLE_SIZE]
    changes_shape = any(puzzle.input.shape != puzzle.target.shape for puzzle in sample)
    crop_modes = [NO_CROP, CROP_CORNER, CROP_BEST] if changes_shape else [NO_CROP]
    can_swap_axes = frame or all(len(puzzle.input) == puzzle.input.shape[1] for puzzle in sample)
    symmetries = [symmetry for symmetry in Symmetry if can_swap_axes or not symmetry & SWAP_AXES]
    symmetries.sort(key=lambda symmetry: len(symmetry.actions))
    best_strategy = Strategy()
    best_step_count = np.inf
    for symmetry, recolors_objects, crop_mode in product(symmetries, (False, True), crop_modes):
        strategy = Strategy(symmetry, crop_mode, recolors_objects)
        step_count = sum(len(generate_oracle_actions(puzzle, strategy, frame)) for puzzle in sample)
        if step_count < _MAX_STEP_RATIO * best_step_count:
            best_strategy = strategy
            best_step_count = step_count
    return best_strategy


def generate_oracle_actions(puzzle: Puzzle, strategy: Strategy, frame: int = 0) -> IntArray:
    """Solve a puzzle with the oracle.

    Args:
        puzzle: A puzzle with a known target.
        strategy: The optional phases to run.
        frame: The maximum canvas side of a resizable editor, or 0 for a fixed one.

    Returns:
        The actions, shape (T,), ending in ``END``.
    """
    editor = Editor(puzzle.input, resizable=frame > 0, frame=frame)
    target = pad_or_crop(puzzle.target, (frame, frame) if frame else editor.shape, EMPTY)
    prefix = np.array(strategy.symmetry.actions, np.int64)
    log = np.empty(_LOG_CAPACITY, np.int64)
    _run_oracle(editor.state, target, prefix, strategy.crop, strategy.recolors_objects, log)
    return decode_action_log(log)


@kernel
def _run_oracle(
    state_row: States,
    padded_target: Grid,
    prefix: IntArray,
    crop_mode: int,
    recolors_objects: bool,
    log_array: IntArray,
) -> None:
    """Apply ``prefix`` and then the oracle's actions up to ``END``, logging to ``log_array``."""
    state = offset_pointer(state_row, 0)
    target = offset_pointer(padded_target, 0)
    log = offset_pointer(log_array, 0)
    grid = get_plane(state, layout.GRID)
    log[0] = 0
    for action in prefix:
        apply_and_log(state, log, action)
    height, width = measure_canvas(target, padded_target.shape[0], padded_target.shape[1])
    if crop_mode != NO_CROP and (height < state[layout.HEIGHT] or width < state[layout.WIDTH]):
        crop_height = min(height, state[layout.HEIGHT])
        crop_width = min(width, state[layout.WIDTH])
        _crop_canvas(state, log, target, crop_height, crop_width, crop_mode)
    is_recoloring_pending = recolors_objects
    action = -1
    while action != Action.END:
        has_target_shape = (height, width) == (state[layout.HEIGHT], state[layout.WIDTH])
        if is_recoloring_pending and has_target_shape and state[layout.MODE] == POINT:
            _recolor_objects(state, log, target)
            is_recoloring_pending = False
        cursor = to_int64(state[layout.ROW]), to_int64(state[layout.COL])
        pen = to_int64(state[layout.PEN])
        mode = to_int64(state[layout.MODE])
        action = _select_action(grid, target, padded_target.shape, cursor, pen, mode)
        apply_and_log(state, log, action)


@compiled
def _crop_canvas(
    state: Pointer, log: Pointer, target: Pointer, height: int, width: int, crop_mode: int
) -> None:
    """Crop the canvas to the ``height`` x ``width`` window that ``crop_mode`` selects."""
    grid = get_plane(state, layout.GRID)
    stride = to_int64(state[layout.FRAME_WIDTH])
    max_top = state[layout.HEIGHT] - height if crop_mode == CROP_BEST else 0
    max_left = state[layout.WIDTH] - width if crop_mode == CROP_BEST else 0
    min_wrong_count = MAX_CELLS + 1
    best_top = best_left = 0
    for top in range(max_top + 1):
        for left in range(max_left + 1):
            wrong_count = 0
            for row in range(height):
                for col in range(width):
                    color = grid[(top + row) * stride + left + col]
                    wrong_count += color != target[row * stride + col]
            if wrong_count < min_wrong_count:
                min_wrong_count = wrong_count
                best_top = top
                best_left = left
    move_cursor(state, log, best_top, best_left, release=True)
    apply_and_log(state, log, Action.SELECT.value)
    move_cursor(state, log, best_top + height - 1, best_left + width - 1, release=False)
    apply_and_log(state, log, Action.NEXT_OBJECT.value)


@compiled
def _recolor_objects(state: Pointer, log: Pointer, target: Pointer) -> None:
    """Fill each object with the most frequent color of its cells in ``target``."""
    grid = get_plane(state, layout.GRID)
    selection = get_plane(state, layout.SELECTION)
    while not are_bytes_equal(grid, target, get_frame_area(state)):
        apply_and_log(state, log, Action.NEXT_OBJECT.value)
        if state[layout.MODE] == POINT:
            return
        if state[layout.MODE] == HOLD:
            color = _find_most_frequent_color(target, selection, get_frame_area(state))
            if color != grid[state[layout.ROW] * state[layout.FRAME_WIDTH] + state[layout.COL]]:
                while state[layout.PEN] != color:
                    apply_and_log(state, log, Action.NEXT_COLOR.value)
                apply_and_log(state, log, Action.FILL.value)


@compiled
def _find_most_frequent_color(grid: Pointer, mask: Pointer | None, cell_count: int) -> int:
    """Return the most frequent color where ``mask`` is 1, or in all cells if ``mask`` is None."""
    counts = allocate_scratch(np.int64, _CELL_VALUE_COUNT)
    for color in range(_CELL_VALUE_COUNT):
        counts[color] = 0
    for cell in range(cell_count):
        counts[grid[cell]] += 1 if mask is None else mask[cell]
    best_color = 0
    for color in range(NUM_COLORS):
        if counts[color] > counts[best_color]:
            best_color = color
    return best_color


@compiled
def _select_action(
    grid: Pointer, target: Pointer, frame: Shape, cursor: tuple[int, int], pen: int, mode: int
) -> int:
    """Return the oracle's next action.

    It resizes first. Then it paints the cells that need the pen's color, starting with those in
    the cursor's row, and advances the pen when none remains.
    """
    row, col = cursor
    frame_height, stride = frame
    cell_count = frame_height * stride
    height, width = measure_canvas(grid, frame_height, stride)
    target_height, target_width = measure_canvas(target, frame_height, stride)
    down = target_height - height
    right = target_width - width
    if down or right:
        if max(down, right) > 0 and pen != _find_most_frequent_color(target, None, cell_count):
            return Action.NEXT_COLOR.value
        if mode != RESIZE:
            return Action.COPY.value if mode == POINT else Action.SELECT.value
        if down:
            return Action.DOWN.value if down > 0 else Action.UP.value
        return Action.RIGHT.value if right > 0 else Action.LEFT.value
    if are_bytes_equal(grid, target, cell_count):
        return Action.END.value
    if mode != POINT:
        return Action.COPY.value if mode == RESIZE else Action.SELECT.value
    row_start = row * stride
    cursor_cell = row_start + col
    first_pending = first_pending_in_row = -1
    for cell in range(height * stride - 1, -1, -1):
        if target[cell] == pen and grid[cell] != pen:
            if cell == cursor_cell:
                return Action.FILL.value
            first_pending = cell
            if 0 <= cell - row_start < stride:
                first_pending_in_row = cell
    if first_pending_in_row >= 0:
        return Action.LEFT.value if first_pending_in_row < cursor_cell else Action.RIGHT.value
    if first_pending >= 0:
        return Action.UP.value if first_pending < row_start else Action.DOWN.value
    return Action.NEXT_COLOR.value


@kernel
def select_oracle_actions(
    grids: Grid, targets: Grid, cursors: IntArray, pens: IntArray, modes: IntArray
) -> IntArray:
    """Return the oracle's next action for each of N validated observations.

    Args:
        grids: Shape (N, H, W), uint8, padded with ``EMPTY``.
        targets: Shape (N, H, W), uint8, padded likewise.
        cursors: Shape (N, 2), int64.
        pens: Shape (N,), int64.
        modes: Shape (N,), int64.

    Returns:
        Shape (N,), int64.
    """
    actions = np.empty(len(grids), np.int64)
    frame = grids.shape[1], grids.shape[2]
    for index in range(len(grids)):
        grid = get_row_pointer(grids, index)
        target = get_row_pointer(targets, index)
        cursor = cursors[index, 0], cursors[index, 1]
        actions[index] = _select_action(grid, target, frame, cursor, pens[index], modes[index])
    return actions
