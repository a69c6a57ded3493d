"""Random pictures, and random strokes that edit them through the 14 actions."""

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import state as layout
from o2arc_gym.editor.state import get_frame_area, get_plane
from o2arc_gym.editor.tools import apply_and_log, hold_object, move_cursor
from o2arc_gym.grids import MAX_SIDE, Grid
from o2arc_gym.jit import (
    Pointer,
    Stream,
    allocate_scratch,
    are_bytes_equal,
    compiled,
    copy_bytes,
    randint,
    to_int64,
)
from o2arc_gym.tasks.drawing import create_black_grid, paint_random_walk, sample_color_permutation

_PAINT_CELL, _PAINT_RECTANGLE, _PAINT_OBJECT, _MOVE_OBJECT, _TRANSFORM_CANVAS = range(5)
_PEN_COUNT = 5  # strokes use the palette's first colours: black, the picture's three, and one more
_ATTEMPTS_PER_KIND = 32
_MAX_STATE_SIZE = layout.compute_state_size((MAX_SIDE, MAX_SIDE))


@compiled
def generate_picture(rng: Stream, height: int, width: int) -> Grid:
    """Generate a grid of random walks in up to three colours; a larger grid has more walks.

    Args:
        rng: The random stream, which is advanced.
        height: The row count.
        width: The column count.

    Returns:
        uint8, shape (``height``, ``width``).
    """
    grid = create_black_grid(height, width)
    colors = sample_color_permutation(rng)
    mean_side = (height + width) // 2
    for _ in range(randint(rng, 2, max(4 * mean_side // 5, 2))):
        step_count = randint(rng, 1, 2 * mean_side)
        color = colors[randint(rng, 0, 2)]
        paint_random_walk(rng, grid, step_count, color)
    return grid


@compiled
def apply_random_stroke(rng: Stream, state: Pointer, log: Pointer, state_size: int) -> None:
    """Apply one random stroke that changes the grid. It starts and ends in point mode.

    A stroke paints a cell, a rectangle or an object, moves an object, or rotates or reflects the
    canvas.

    Args:
        rng: The random stream, which is advanced.
        state: An editor's state row, which is mutated.
        log: The action log of ``apply_and_log``. The stroke's actions are appended to it.
        state_size: The length of the state row.
    """
    saved_state = allocate_scratch(np.int8, _MAX_STATE_SIZE)
    saved_log_length = log[0]
    copy_bytes(saved_state, state, state_size)
    kind = _PAINT_CELL
    attempt_count = 0
    while are_bytes_equal(
        get_plane(state, layout.GRID), get_plane(saved_state, layout.GRID), get_frame_area(state)
    ):
        # Retrying a kind keeps the kinds equally likely, unless one rarely changes this grid.
        if attempt_count % _ATTEMPTS_PER_KIND == 0:
            kind = randint(rng, _PAINT_CELL, _TRANSFORM_CANVAS)
        copy_bytes(state, saved_state, state_size)
        log[0] = saved_log_length
        attempt_count += 1
        _attempt_stroke(rng, state, log, kind)


@compiled
def _attempt_stroke(rng: Stream, state: Pointer, log: Pointer, kind: int) -> None:
    """Apply a stroke of ``kind`` with random parameters. It may leave the grid unchanged."""
    height = state[layout.HEIGHT]
    width = state[layout.WIDTH]
    if kind == _TRANSFORM_CANVAS:  # `rotate` would lose cells of a canvas that is not square
        first_action = Action.ROTATE.value if height == width else Action.REFLECTY.value
        apply_and_log(state, log, randint(rng, first_action, Action.REFLECTX.value))
        return
    row = randint(rng, 0, height - 1)
    col = randint(rng, 0, width - 1)
    if kind >= _PAINT_OBJECT:
        if not get_plane(state, layout.GRID)[row * width + col]:
            return
        hold_object(state, log, row * width + col)
    else:
        move_cursor(state, log, row, col, True)
    if kind == _PAINT_RECTANGLE:
        apply_and_log(state, log, Action.SELECT.value)
        move_cursor(state, log, randint(rng, 0, height - 1), randint(rng, 0, width - 1), False)
    if kind == _MOVE_OBJECT:
        direction = randint(rng, Action.UP.value, Action.RIGHT.value)
        for _ in range(randint(rng, 1, 2)):
            apply_and_log(state, log, direction)
    else:
        pen_position = randint(rng, 0, _PEN_COUNT - 1)
        while state[layout.PEN_POSITION] != pen_position:
            apply_and_log(state, log, Action.NEXT_COLOR.value)
        apply_and_log(state, log, Action.FILL.value)
    move_cursor(state, log, to_int64(state[layout.ROW]), to_int64(state[layout.COL]), True)
