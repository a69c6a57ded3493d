"""Snapshots: the compact form in which a dataset stores an editor's state, without its input.

A snapshot is a flat int8 array. Its header has the canvas's height and width; the mode and the pen;
the cursor's and the anchor's row and column; and the piece's top, left, height and width. The cells
of ``under`` and of the piece follow in row-major order. An empty snapshot denotes the reset state.
"""

import reprlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from o2arc_gym.editor import state as layout
from o2arc_gym.editor.drawing import render_state
from o2arc_gym.editor.state import (
    DRAG,
    HOLD,
    HOLD_ALL,
    RESIZE,
    States,
    get_frame_area,
    get_piece_side,
    get_plane,
    get_plane_views,
)
from o2arc_gym.grids import EMPTY, NUM_COLORS, IntArray, Shape
from o2arc_gym.jit import Pointer, compiled, copy_bytes, kernel, offset_pointer, to_int64
from o2arc_gym.jit.pointers import set_bytes

Snapshot = NDArray[np.int8]

# The state row's offset for each field of a snapshot's header. Datasets store this order.
_STATE_OFFSETS = (
    layout.HEIGHT,
    layout.WIDTH,
    layout.MODE,
    layout.PEN,
    layout.ROW,
    layout.COL,
    layout.ANCHOR_ROW,
    layout.ANCHOR_COL,
    layout.TOP,
    layout.LEFT,
    layout.BOX_HEIGHT,
    layout.BOX_WIDTH,
)
_HEADER_SIZE = len(_STATE_OFFSETS)
# Indices into a snapshot's header. A row field is followed by its column field.
_HEIGHT = _STATE_OFFSETS.index(layout.HEIGHT)
_WIDTH = _STATE_OFFSETS.index(layout.WIDTH)
_MODE = _STATE_OFFSETS.index(layout.MODE)
_PEN = _STATE_OFFSETS.index(layout.PEN)
_ROW = _STATE_OFFSETS.index(layout.ROW)
_ANCHOR_ROW = _STATE_OFFSETS.index(layout.ANCHOR_ROW)
_TOP = _STATE_OFFSETS.index(layout.TOP)
_BOX_HEIGHT = _STATE_OFFSETS.index(layout.BOX_HEIGHT)
_BOX_WIDTH = _STATE_OFFSETS.index(layout.BOX_WIDTH)


def take_snapshot(state_row: States) -> Snapshot:
    """Return the snapshot of ``state_row``, as a new array."""
    header = state_row[list(_STATE_OFFSETS)]
    planes, piece_plane = get_plane_views(state_row)
    under = planes[layout.UNDER][: header[_HEIGHT], : header[_WIDTH]]
    piece = piece_plane[: header[_BOX_HEIGHT], : header[_BOX_WIDTH]]
    return np.concatenate([header, under, piece], axis=None, dtype=np.int8)


def validate_snapshot(value: ArrayLike | None, shape: Shape, frame: int = 0) -> Snapshot:
    """Check a snapshot, and return an int8 copy of it.

    Args:
        value: The snapshot. None gives the empty snapshot.
        shape: The (height, width) that a fixed editor's canvas must have.
        frame: If nonzero, the editor is resizable, and any canvas up to this side is valid.

    Raises:
        ValueError: If ``value`` is not a valid snapshot of such an editor.
    """
    values = np.ravel([] if value is None else value)
    snapshot = values.astype(np.int8)
    if not len(snapshot):
        return snapshot
    if not np.array_equal(snapshot, values) or not are_snapshots_valid(
        snapshot, np.array([len(snapshot)]), np.array([shape]), np.array([frame])
    ):
        raise ValueError(
            f"start is not a snapshot of an editor on a {shape[0]}x{shape[1]} canvas: "
            f"got {reprlib.repr(values.tolist())}; expected the result of take_snapshot, or None"
        )
    return snapshot


@kernel
def are_snapshots_valid(
    snapshots: Snapshot, sizes: IntArray, shapes: IntArray, frames: IntArray
) -> bool:
    """Return whether N snapshots are all valid.

    Args:
        snapshots: The snapshots, concatenated.
        sizes: Shape (N,): the size of each in bytes. An empty snapshot is valid.
        shapes: Shape (N, 2): the canvas shape that each must have if its editor is fixed.
        frames: Shape (N,): the maximum canvas side of a resizable editor, or 0 for a fixed one.
    """
    offset = 0
    for index in range(len(sizes)):
        snapshot = snapshots[offset : offset + sizes[index]]
        height = shapes[index, 0]
        width = shapes[index, 1]
        if sizes[index] and not _is_snapshot_valid(snapshot, height, width, frames[index]):
            return False
        offset += sizes[index]
    return True


@compiled
def _is_snapshot_valid(snapshot: Snapshot, height: int, width: int, frame: int) -> bool:
    if len(snapshot) < _HEADER_SIZE:
        return False
    if frame:
        height = min(max(snapshot[_HEIGHT], 1), frame)
        width = min(max(snapshot[_WIDTH], 1), frame)
    mode = snapshot[_MODE]
    is_valid = snapshot[_HEIGHT] == height and snapshot[_WIDTH] == width
    is_valid &= 0 <= snapshot[_PEN] < NUM_COLORS
    is_valid &= 0 <= mode <= (RESIZE if frame else HOLD_ALL)
    # The box must be zero unless a piece is held, and the anchor unless the mode is DRAG.
    is_holding = HOLD <= mode <= HOLD_ALL
    min_box_side = 1 if is_holding else 0
    max_box_side = max(height, width) if is_holding else 0
    for axis, length in enumerate((height, width)):
        max_anchor = length - 1 if mode == DRAG else 0
        is_valid &= 0 <= snapshot[_ROW + axis] < length
        is_valid &= 0 <= snapshot[_ANCHOR_ROW + axis] <= max_anchor
        is_valid &= -max_box_side <= snapshot[_TOP + axis] <= 2 * max_box_side
        is_valid &= min_box_side <= snapshot[_BOX_HEIGHT + axis] <= max_box_side
    piece_start = _HEADER_SIZE + height * width
    for index in range(_HEADER_SIZE, len(snapshot)):
        is_valid &= 0 <= snapshot[index] <= (EMPTY if index >= piece_start else NUM_COLORS - 1)
    expected_size = piece_start + snapshot[_BOX_HEIGHT] * snapshot[_BOX_WIDTH]
    return bool(is_valid and len(snapshot) == expected_size)


@compiled
def restore_snapshot(state: Pointer, snapshot: Pointer) -> None:
    """Set ``state``, which has just been reset to its input, to a valid, non-empty ``snapshot``."""
    for index, state_offset in enumerate(_STATE_OFFSETS):
        state[state_offset] = snapshot[index]
    while state[layout.PALETTE + state[layout.PEN_POSITION]] != state[layout.PEN]:
        state[layout.PEN_POSITION] += 1
    set_bytes(get_plane(state, layout.UNDER), EMPTY, get_frame_area(state))
    under_shape = to_int64(snapshot[_HEIGHT]), to_int64(snapshot[_WIDTH])
    piece_shape = to_int64(snapshot[_BOX_HEIGHT]), to_int64(snapshot[_BOX_WIDTH])
    cells = offset_pointer(snapshot, _HEADER_SIZE)
    for plane_index, (height, width), stride in (
        (layout.UNDER, under_shape, to_int64(state[layout.FRAME_WIDTH])),
        (layout.PIECE, piece_shape, get_piece_side(state)),
    ):
        for row in range(height):
            destination = offset_pointer(get_plane(state, plane_index), row * stride)
            copy_bytes(destination, offset_pointer(cells, row * width), width)
        cells = offset_pointer(cells, height * width)
    render_state(state)


@kernel
def restore_row(state_row: States, snapshot: Snapshot) -> None:
    """Set ``state_row``, which has just been reset, to a valid ``snapshot``, which may be empty."""
    if len(snapshot):
        restore_snapshot(offset_pointer(state_row, 0), offset_pointer(snapshot, 0))
