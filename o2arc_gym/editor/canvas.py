"""Measure the canvas, and change its shape in a resizable editor."""

from o2arc_gym.actions import Action
from o2arc_gym.editor.drawing import draw_planes
from o2arc_gym.editor.piece import drop_piece, lift_rectangle, transform_piece
from o2arc_gym.editor.state import (
    BOX_HEIGHT,
    BOX_WIDTH,
    COL,
    FRAME_WIDTH,
    GRID,
    HEIGHT,
    LEFT,
    MAX_SIDE,
    PEN,
    ROW,
    TOP,
    UNDER,
    WIDTH,
    get_plane,
)
from o2arc_gym.grids import EMPTY
from o2arc_gym.jit import compiled, inlined
from o2arc_gym.jit.pointers import Pointer, offset_pointer, set_bytes, to_int64
from o2arc_gym.jit.simd import mask_first_lanes, set_lanes


@inlined
def measure_canvas(grid: Pointer, frame_height: int, frame_width: int) -> tuple[int, int]:
    """Return the unpadded (height, width) of a ``frame_height`` x ``frame_width`` ``grid``."""
    height = width = 0
    while height < frame_height and grid[height * frame_width] != EMPTY:
        height += 1
    while width < frame_width and grid[width] != EMPTY:
        width += 1
    return height, width


@inlined
def is_resize_allowed(state: Pointer, down: int, right: int) -> bool:
    """Return whether adding ``down`` rows and ``right`` columns leaves a valid canvas shape."""
    return bool(
        0 < state[HEIGHT] + down <= state[MAX_SIDE] and 0 < state[WIDTH] + right <= state[MAX_SIDE]
    )


@compiled
def resize_canvas(state: Pointer, height: int, width: int) -> None:
    """Resize the canvas to ``height`` x ``width``, as a sequence of moves in resize mode would.

    New cells get the pen's color, and removed cells become ``EMPTY``.
    """
    old_height = to_int64(state[HEIGHT])
    old_width = to_int64(state[WIDTH])
    # Multiplying by a comparison avoids a branch. With equal widths, common rows are skipped.
    first_row = min(height, old_height) * (width == old_width)
    for row in range(first_row, max(height, old_height)):
        old_mask = mask_first_lanes(old_width * (row < old_height))
        new_mask = mask_first_lanes(width * (row < height))
        for plane_index in (UNDER, GRID):
            cells = offset_pointer(get_plane(state, plane_index), row * state[FRAME_WIDTH])
            set_lanes(cells, state[PEN], new_mask & ~old_mask)
            set_lanes(cells, EMPTY, old_mask & ~new_mask)
    _set_canvas_shape(state, height, width)


@compiled
def crop_or_rotate_canvas(state: Pointer, action: int) -> None:
    """Rotate the canvas if ``action`` is ``ROTATE``; otherwise crop it to the dragged rectangle."""
    lift_rectangle(state, whole_canvas=action == Action.ROTATE)
    if action == Action.ROTATE:
        transform_piece(state, action)
    else:
        state[ROW] = state[COL] = 0
    # The piece becomes the new canvas.
    state[TOP] = state[LEFT] = 0
    cell_count = max(state[HEIGHT], state[BOX_HEIGHT]) * state[FRAME_WIDTH]
    _set_canvas_shape(state, state[BOX_HEIGHT], state[BOX_WIDTH])
    set_bytes(get_plane(state, UNDER), EMPTY, cell_count)
    draw_planes(state, cell_count)
    drop_piece(state, cell_count)


@inlined
def _set_canvas_shape(state: Pointer, height: int, width: int) -> None:
    """Store ``height`` and ``width`` in the header, and clamp the cursor to them."""
    state[HEIGHT] = height
    state[WIDTH] = width
    state[ROW] = min(state[ROW], height - 1)
    state[COL] = min(state[COL], width - 1)
