"""The memory layout of one editor: a flat int8 *state row*, with a header and five planes.

The planes ``grid``, ``input``, ``under`` and ``selection`` have the shape of the *frame*; ``piece``
is a square on the frame's longer side. The *canvas* is the top left of the frame, and fills it
unless the env pads its puzzles or is resizable. Every action updates the planes, so an observation
is only a copy. A plane's rows below the canvas, the input or the piece are blank, and are rarely
accessed. The state row ends in ``LANES`` spare bytes, so that a SIMD access that starts in a plane
stays inside the state row.

In compiled functions, ``state`` is a pointer to one state row.
"""

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Mode
from o2arc_gym.grids import Grid, Shape
from o2arc_gym.jit import Pointer, get_row_pointer, inlined, offset_pointer, to_int64
from o2arc_gym.jit.pointers import prefetch_cache_line
from o2arc_gym.jit.simd import LANES, mask_first_lanes

States = NDArray[np.int8]
"""One state row, or an (N, state size) array of them."""

# Byte offsets of the header's fields.
FRAME_HEIGHT = 0
FRAME_WIDTH = 1
HEIGHT = 2  # of the canvas
WIDTH = 3
MODE = 4
PEN = 5  # the pen's color
ROW = 6  # of the cursor
COL = 7
TOP = 8  # of the piece's bounding box, which may lie outside the canvas
LEFT = 9
BOX_HEIGHT = 10
BOX_WIDTH = 11
ANCHOR_ROW = 12  # the cell at which the drag started
ANCHOR_COL = 13
PEN_POSITION = 14  # the pen's index in the palette
MAX_SIDE = 15  # the maximum side of a resizable canvas; 0 in a fixed editor
PALETTE = 16  # ten colors, and one spare byte for `write_palette`
INPUT_HEIGHT = 27
HEADER_SIZE = 28

# Plane indices, for `get_plane`.
GRID, INPUT, UNDER, SELECTION, PIECE = range(5)
PLANE_KEYS = ("grid", "input", "under", "selection", "piece")
_FRAME_PLANE_COUNT = 4  # every plane except PIECE

# The values of the MODE field, as plain ints for compiled code.
POINT, DRAG, HOLD, HOLD_ALL, RESIZE = (int(mode) for mode in Mode)

_PREFETCH_THRESHOLD = 1000  # bytes; smaller state rows are not prefetched
_PREFETCH_DISTANCE = 2  # state rows
_PREFETCH_LINE_COUNT = 7  # cache lines per plane
_CACHE_LINE_SIZE = 64

# Indexed by the frame's width: the mask of the lanes at which a row starts, and the number of
# whole rows in one SIMD vector.
_ROW_START_MASKS = np.array(
    [sum(1 << lane for lane in range(0, LANES, max(width, 1))) for width in range(LANES)]
)
_ROWS_PER_VECTOR = LANES // np.arange(LANES).clip(1)


def compute_state_size(frame: Shape) -> int:
    """Return the size in bytes of a state row whose ``frame`` is (height, width)."""
    height, width = frame
    return HEADER_SIZE + _FRAME_PLANE_COUNT * height * width + max(frame) ** 2 + LANES


def allocate_states(count: int, frame: Shape, resizable: bool = False) -> States:
    """Allocate state rows, which must be reset to an input before use.

    Args:
        count: The number of editors.
        frame: The (height, width) of their planes. It must be square if ``resizable``.
        resizable: Whether the canvas may change shape.

    Returns:
        An int8 array of shape (``count``, state size).
    """
    states = np.zeros((count, compute_state_size(frame)), np.int8)
    states[:, FRAME_HEIGHT], states[:, FRAME_WIDTH] = frame
    states[:, MAX_SIDE] = frame[0] if resizable else 0
    return states


def get_plane_views(state_row: States) -> tuple[Grid, Grid]:
    """Return writable uint8 views of the planes of ``state_row``.

    Returns:
        The planes ``GRID`` to ``SELECTION``, shape (4, H, W), and the square ``PIECE`` plane.
    """
    height, width = state_row[: FRAME_WIDTH + 1].tolist()
    cells = state_row[HEADER_SIZE:].view(np.uint8)
    piece_side = max(height, width)
    piece_start = _FRAME_PLANE_COUNT * height * width
    planes = cells[:piece_start].reshape(_FRAME_PLANE_COUNT, height, width)
    piece = cells[piece_start:-LANES].reshape(piece_side, piece_side)
    return planes, piece


@inlined
def get_frame_area(state: Pointer) -> int:
    """Return the number of cells in the frame of ``state``."""
    return state[FRAME_HEIGHT] * state[FRAME_WIDTH]


@inlined
def get_used_area(state: Pointer) -> int:
    """Return the canvas height times the frame width: the prefix of a plane that is in use."""
    return state[HEIGHT] * state[FRAME_WIDTH]


@inlined
def get_piece_side(state: Pointer) -> int:
    """Return the side length, and so the row stride, of the ``PIECE`` plane of ``state``."""
    return to_int64(max(state[FRAME_HEIGHT], state[FRAME_WIDTH]))


@inlined
def get_plane(state: Pointer, plane_index: int) -> Pointer:
    """Return a pointer to the first cell of plane ``plane_index``, from ``GRID`` to ``PIECE``."""
    return offset_pointer(state, HEADER_SIZE + plane_index * get_frame_area(state))


@inlined
def get_row_with_prefetch(states: States, index: int) -> Pointer:
    """Return a pointer to ``states[index]``, for a loop that visits the rows in order.

    If state rows are large, also prefetch the start of each plane of a later row, and the header
    of a still later one.
    """
    state = get_row_pointer(states, index)
    state_size = states.strides[0]
    if state_size > _PREFETCH_THRESHOLD:
        prefetch_cache_line(offset_pointer(state, 2 * _PREFETCH_DISTANCE * state_size))
        for plane_index in range(PIECE + 1):
            for line in range(_PREFETCH_LINE_COUNT):
                offset = _PREFETCH_DISTANCE * state_size + _CACHE_LINE_SIZE * line
                prefetch_cache_line(offset_pointer(get_plane(state, plane_index), offset))
    return state


@inlined
def get_band_height(state: Pointer) -> int:
    """Return the number of rows in a *band*: the rows that one SIMD operation edits.

    That is as many as fit in ``LANES`` bytes if all planes have the same stride, and 1 otherwise.
    """
    width = np.uint8(state[FRAME_WIDTH])
    return int(_ROWS_PER_VECTOR[width]) if width >= state[FRAME_HEIGHT] else 1


@inlined
def get_band_mask(state: Pointer, height: int, width: int) -> int:
    """Return the lane mask of the first band of a ``height`` x ``width`` rectangle at lane 0."""
    stride = to_int64(np.uint8(state[FRAME_WIDTH]))
    band_lanes = mask_first_lanes(min(height, get_band_height(state)) * stride)
    row_starts = _ROW_START_MASKS[stride] & band_lanes
    return int(row_starts * mask_first_lanes(width))
