"""Compute the ``GRID`` and ``SELECTION`` planes from the rest of a state row."""

from o2arc_gym.editor.state import (
    ANCHOR_COL,
    ANCHOR_ROW,
    BOX_HEIGHT,
    BOX_WIDTH,
    COL,
    DRAG,
    FRAME_WIDTH,
    GRID,
    HEIGHT,
    HOLD,
    LEFT,
    MODE,
    PIECE,
    ROW,
    SELECTION,
    TOP,
    UNDER,
    WIDTH,
    get_band_height,
    get_band_mask,
    get_frame_area,
    get_piece_side,
    get_plane,
)
from o2arc_gym.grids import EMPTY
from o2arc_gym.jit import compiled, inlined
from o2arc_gym.jit.pointers import Pointer, copy_bytes, offset_pointer, set_bytes, to_int64
from o2arc_gym.jit.simd import copy_lanes, mask_unequal_lanes, set_lanes


@inlined
def render_state(state: Pointer) -> None:
    """Recompute the ``GRID`` and ``SELECTION`` planes of ``state`` over the whole frame."""
    draw_planes(state, get_frame_area(state))


@compiled
def draw_planes(state: Pointer, cell_count: int) -> None:
    """Recompute the first ``cell_count`` cells of the ``GRID`` and ``SELECTION`` planes.

    ``GRID`` becomes ``UNDER`` overlaid with the held piece, which is clipped to the canvas.
    """
    grid = get_plane(state, GRID)
    selection = get_plane(state, SELECTION)
    piece = get_plane(state, PIECE)
    copy_bytes(grid, get_plane(state, UNDER), cell_count)
    draw_selection(state, cell_count)
    if state[MODE] < HOLD:
        return
    stride = to_int64(state[FRAME_WIDTH])
    piece_side = get_piece_side(state)
    top = to_int64(state[TOP])
    left = to_int64(state[LEFT])
    row = max(top, 0)
    col = max(left, 0)
    end_row = min(top + state[BOX_HEIGHT], state[HEIGHT])
    visible_width = min(left + state[BOX_WIDTH], state[WIDTH]) - col
    while row < end_row and visible_width > 0:
        colors = offset_pointer(piece, (row - top) * piece_side + col - left)
        cell = row * stride + col
        band_mask = get_band_mask(state, end_row - row, visible_width)
        visible_mask = band_mask & mask_unequal_lanes(colors, EMPTY)
        copy_lanes(offset_pointer(grid, cell), colors, visible_mask)
        set_lanes(offset_pointer(selection, cell), 1, visible_mask)
        row += get_band_height(state)


@inlined
def draw_selection(state: Pointer, cell_count: int) -> None:
    """Clear the first ``cell_count`` cells of ``SELECTION``; in drag mode, mark the rectangle."""
    selection = get_plane(state, SELECTION)
    set_bytes(selection, 0, cell_count)
    if state[MODE] == DRAG:
        top, left, height, width = get_drag_rectangle(state)
        row = 0
        while row < height:
            cell = (top + row) * state[FRAME_WIDTH] + left
            set_lanes(offset_pointer(selection, cell), 1, get_band_mask(state, height - row, width))
            row += get_band_height(state)


@inlined
def get_drag_rectangle(state: Pointer) -> tuple[int, int, int, int]:
    """Return (top, left, height, width) of the rectangle between the anchor and the cursor."""
    top = to_int64(min(state[ROW], state[ANCHOR_ROW]))
    left = to_int64(min(state[COL], state[ANCHOR_COL]))
    height = abs(state[ROW] - state[ANCHOR_ROW]) + 1
    width = abs(state[COL] - state[ANCHOR_COL]) + 1
    return top, left, height, width
