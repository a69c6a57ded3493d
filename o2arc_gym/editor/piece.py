"""Lift, fill, transform and drop the *piece*: the cells that the editor holds above the canvas."""

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor.drawing import get_drag_rectangle
from o2arc_gym.editor.state import (
    ANCHOR_COL,
    ANCHOR_ROW,
    BOX_HEIGHT,
    BOX_WIDTH,
    COL,
    FRAME_WIDTH,
    GRID,
    HEIGHT,
    HOLD,
    HOLD_ALL,
    LEFT,
    MODE,
    PIECE,
    POINT,
    ROW,
    SELECTION,
    TOP,
    UNDER,
    WIDTH,
    get_band_height,
    get_band_mask,
    get_piece_side,
    get_plane,
    get_used_area,
)
from o2arc_gym.grids import EMPTY, MAX_CELLS
from o2arc_gym.jit import compiled, inlined
from o2arc_gym.jit.pointers import (
    Pointer,
    allocate_scratch,
    copy_bytes,
    find_lowest_bit,
    offset_pointer,
    set_bytes,
    to_int64,
)
from o2arc_gym.jit.simd import LANES, copy_lanes, mask_first_lanes, mask_unequal_lanes, set_lanes
from o2arc_gym.objects.regions import extract_object
from o2arc_gym.symmetry import Symmetry, transform_cell

_SCRATCH_SIZE = MAX_CELLS + LANES
# Indexed by `action - Action.ROTATE`.
_ACTION_SYMMETRIES = (int(Symmetry.ROTATE), int(Symmetry.REFLECTY), int(Symmetry.REFLECTX))


@compiled
def lift_rectangle(state: Pointer, whole_canvas: bool) -> None:
    """Lift the dragged rectangle, or the canvas if ``whole_canvas``. ``GRID`` does not change."""
    top, left, height, width = get_drag_rectangle(state)
    if whole_canvas:
        top = left = 0
        height = to_int64(state[HEIGHT])
        width = to_int64(state[WIDTH])
    under = get_plane(state, UNDER)
    selection = get_plane(state, SELECTION)
    piece = get_plane(state, PIECE)
    stride = to_int64(state[FRAME_WIDTH])
    piece_side = get_piece_side(state)
    row = 0
    while row < height:
        cell = (top + row) * stride + left
        band_mask = get_band_mask(state, height - row, width)
        copy_lanes(offset_pointer(piece, row * piece_side), offset_pointer(under, cell), band_mask)
        set_lanes(offset_pointer(under, cell), 0, band_mask)
        set_lanes(offset_pointer(selection, cell), 1, band_mask)
        row += get_band_height(state)
    state[TOP] = top
    state[LEFT] = left
    state[BOX_HEIGHT] = height
    state[BOX_WIDTH] = width
    state[MODE] = HOLD_ALL if whole_canvas else HOLD
    state[ANCHOR_ROW] = state[ANCHOR_COL] = 0


@inlined
def drop_piece(state: Pointer, cell_count: int) -> None:
    """Copy ``cell_count`` cells of ``GRID`` to ``UNDER``, clear the piece, and enter point mode."""
    copy_bytes(get_plane(state, UNDER), get_plane(state, GRID), cell_count)
    set_bytes(get_plane(state, SELECTION), 0, cell_count)
    fill_piece(state, EMPTY)
    state[MODE] = POINT
    state[TOP] = state[LEFT] = state[BOX_HEIGHT] = state[BOX_WIDTH] = 0
    state[ANCHOR_ROW] = state[ANCHOR_COL] = 0


@inlined
def fill_piece(state: Pointer, color: int) -> None:
    """Set every non-``EMPTY`` cell of the piece to ``color``, without redrawing ``GRID``."""
    cell_count = state[BOX_HEIGHT] * get_piece_side(state)
    offset = 0
    while offset == 0 or offset < cell_count:
        colors = offset_pointer(get_plane(state, PIECE), offset)
        piece_mask = mask_unequal_lanes(colors, EMPTY) & mask_first_lanes(cell_count - offset)
        set_lanes(colors, color, piece_mask)
        offset += LANES


@inlined
def transform_piece(state: Pointer, action: int) -> None:
    """Rotate or reflect the piece about its center, without redrawing ``GRID``.

    Args:
        state: The state row to modify, which must hold a piece.
        action: ``ROTATE``, ``REFLECTY`` or ``REFLECTX``.
    """
    piece = get_plane(state, PIECE)
    piece_side = get_piece_side(state)
    height = to_int64(state[BOX_HEIGHT])
    width = to_int64(state[BOX_WIDTH])
    old_piece = allocate_scratch(np.int8, MAX_CELLS)
    # With at least LANES bytes, all small pieces take the same branch of `copy_bytes`.
    copy_bytes(old_piece, piece, max(height * piece_side, LANES))
    symmetry = _ACTION_SYMMETRIES[action - Action.ROTATE.value]
    if action == Action.ROTATE:
        fill_piece(state, EMPTY)
        shift = to_int64((height - width) / 2)  # rounded toward zero
        state[TOP] += shift
        state[LEFT] -= shift
        state[BOX_HEIGHT] = width
        state[BOX_WIDTH] = height
    new_height = to_int64(state[BOX_HEIGHT])
    new_width = to_int64(state[BOX_WIDTH])
    # The destination index is affine in (row, col): transform the origin and the unit steps.
    origin_row, origin_col = transform_cell(symmetry, 0, 0, new_height, new_width)
    down_step = transform_cell(symmetry, 1, 0, 1, 1)
    right_step = transform_cell(symmetry, 0, 1, 1, 1)
    origin = origin_row * piece_side + origin_col
    row_stride = down_step[0] * piece_side + down_step[1]
    col_stride = right_step[0] * piece_side + right_step[1]
    row = col = 0
    # One loop with branchless indices has only one exit branch to mispredict.
    for _ in range(height * width):
        piece[origin + row * row_stride + col * col_stride] = old_piece[row * piece_side + col]
        row += col + 1 == width
        col = (col + 1) * (col + 1 < width)


@compiled
def apply_next_object(state: Pointer, target_cell: int) -> int:
    """Apply ``NEXT_OBJECT`` once, or repeatedly until the object at ``target_cell`` is held.

    Args:
        state: The state row to modify.
        target_cell: -1 to apply the action once. Otherwise the flat index of a non-black cell,
            and the whole canvas must be held.

    Returns:
        The number of times that the action was applied.
    """
    if state[MODE] < HOLD:
        lift_rectangle(state, whole_canvas=True)
        return 1
    stride = to_int64(state[FRAME_WIDTH])
    cell_count = get_used_area(state)
    repeat_count = 0
    previous_start = -1 if state[MODE] == HOLD_ALL else state[ROW] * stride + state[COL]
    drop_piece(state, cell_count)
    unvisited = allocate_scratch(np.int8, _SCRATCH_SIZE)
    members = allocate_scratch(np.int16, _SCRATCH_SIZE)
    copy_bytes(unvisited, get_plane(state, UNDER), cell_count)
    row = 0
    while row < state[HEIGHT]:
        canvas_mask = get_band_mask(state, state[HEIGHT] - row, to_int64(state[WIDTH]))
        colored_mask = mask_unequal_lanes(offset_pointer(unvisited, row * stride), 0) & canvas_mask
        while colored_mask:
            start = row * stride + find_lowest_bit(colored_mask)
            member_count = extract_object(unvisited, cell_count, stride, start, members)
            repeat_count += start > previous_start
            if start > previous_start and (target_cell < 0 or not unvisited[target_cell]):
                _lift_object(state, members, member_count)
                return repeat_count
            colored_mask &= mask_unequal_lanes(offset_pointer(unvisited, row * stride), 0)
        row += get_band_height(state)
    return repeat_count + 1


@inlined
def _lift_object(state: Pointer, members: Pointer, member_count: int) -> None:
    """Lift the cells with flat indices ``members``; ``members[0]`` is first in row-major order."""
    under = get_plane(state, UNDER)
    selection = get_plane(state, SELECTION)
    piece = get_plane(state, PIECE)
    stride = to_int64(state[FRAME_WIDTH])
    piece_side = get_piece_side(state)
    top, left = _unravel_index(members[0], stride)
    state[MODE] = HOLD
    state[ROW] = top
    state[COL] = left
    bottom = top
    right = left
    for index in range(member_count):
        row, col = _unravel_index(members[index], stride)
        bottom = max(bottom, row)
        left = min(left, col)
        right = max(right, col)
    for index in range(member_count):
        cell = members[index]
        row, col = _unravel_index(cell, stride)
        piece[(row - top) * piece_side + col - left] = under[cell]
        under[cell] = 0
        selection[cell] = 1
    state[TOP] = top
    state[LEFT] = left
    state[BOX_HEIGHT] = bottom - top + 1
    state[BOX_WIDTH] = right - left + 1


@inlined
def _unravel_index(cell: int, stride: int) -> tuple[int, int]:
    """Return the (row, col) of the flat index ``cell``."""
    row = to_int64(np.uint32(cell) // np.uint32(stride))  # signed division is slower
    return row, cell - row * stride
