"""Push and Pull (PnP): a compiled implementation of the paper's object maps (section 3.2).

Each colored cell is displaced by its neighbors, and the displaced points are clustered as by DBSCAN
with ``eps=5, min_samples=1``. A set of cells is a bit mask, with one word per block of 32 cells.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from o2arc_gym.grids import (
    EMPTY,
    MAX_SIDE,
    Grid,
    GridLike,
    find_most_frequent_color,
    validate_grid,
)
from o2arc_gym.jit import compiled, inlined, kernel
from o2arc_gym.jit.pointers import (
    Pointer,
    allocate_scratch,
    are_bytes_equal,
    copy_bytes,
    find_lowest_bit,
    offset_pointer,
    set_bytes,
    to_int64,
)

ObjectMap = NDArray[np.int16]
"""An object label for each cell: 0 for the background, and from 1 for objects."""

_CELL_SPACING = np.float32(3)
_DIAGONAL_COMPONENT = np.float32(math.sqrt(0.5))
# The displacement toward a neighbor of the same color, and of a different color.
_SIDE_FORCES = (1.0, -0.5)
_CORNER_FORCES = (0.5, -1.0)
# DBSCAN's eps is 5, inclusive. Displacements are sums of a few fixed lengths, so no squared
# distance lies between 25 and 25.0006; the float32 error is under 0.0002 on a 30x30 grid.
_EPS_SQUARED = np.float32(25.0003)
# A cell moves less than 3.63 along an axis, so cells 5 rows apart are never within eps.
_MAX_ROW_DISTANCE = 4
_BLOCK_SIZE = 32  # cells compared at once, one bit each
_SCRATCH_SIZE = (MAX_SIDE + 5) * (MAX_SIDE + 2)


def pnp(grid: GridLike, background: ArrayLike = 0) -> ObjectMap:
    """Compute the PnP object map of a grid, or of a batch of grids.

    Args:
        grid: Shape (H, W) or (N, H, W), optionally padded with ``EMPTY``.
        background: A color, N colors, or "commonest" for each grid's most frequent color.

    Returns:
        An int16 array in the shape of ``grid``. The background and padding are 0, and objects are
        numbered from 1 in row-major order.

    Raises:
        ValueError: If ``grid`` or ``background`` is invalid.

    >>> pnp([[1, 1, 0, 0], [0, 0, 0, 2]]).tolist()
    [[1, 1, 0, 0], [0, 0, 0, 2]]
    """
    grids = swap_background(validate_grid(grid, batch=True, max_value=EMPTY), background)
    object_maps = np.empty(grids.shape, np.int16)
    _label_grids(grids, object_maps)
    return object_maps


def swap_background(grids: Grid, background: ArrayLike) -> Grid:
    """Exchange black and the background color.

    Args:
        grids: Validated grids, shape (H, W) or (N, H, W). They are not modified.
        background: A color, N colors, or "commonest" for each grid's most frequent color.

    Returns:
        A contiguous array in the same shape; ``grids`` itself if ``background`` is the int 0.

    Raises:
        ValueError: If ``background`` is invalid.
    """
    if type(background) is int and background == 0:
        return grids
    if isinstance(background, str) and background == "commonest":
        colors = find_most_frequent_color(grids)
    else:
        colors = np.asarray(background)
    has_valid_colors = colors.dtype.kind in "iu" and ((colors >= 0) & (colors < EMPTY)).all()
    if not has_valid_colors or colors.shape not in ((), grids.shape[:-2]):
        raise ValueError(
            f"background is {background!r}; expected a colour from 0 to 9, one colour per grid, "
            "or 'commonest'"
        )
    colors = colors.astype(np.uint8)[..., None, None]
    is_swapped = (grids == 0) | (grids == colors)
    # XOR with a color exchanges it with 0; the mask makes the operand 0 for all other cells.
    return np.ascontiguousarray(grids ^ colors * is_swapped)


@kernel
def _label_grids(grids: Grid, object_maps: ObjectMap) -> None:
    height, width = grids.shape[-2], grids.shape[-1]
    for offset in range(0, grids.size, height * width):
        grid = offset_pointer(grids, offset)
        _label_grid(grid, height, width, offset_pointer(object_maps, offset))


@kernel
def update_maps(grids: Grid, cached_grids: Grid, object_maps: ObjectMap) -> None:
    """Recompute the object maps of only those grids that have changed.

    Args:
        grids: The current grids, shape (H, W) or (N, H, W), with a black background.
        cached_grids: The grids that ``object_maps`` describes. Overwritten with ``grids``.
        object_maps: int16, in the same shape. Updated in place.
    """
    height, width = grids.shape[-2], grids.shape[-1]
    cell_count = height * width
    for offset in range(0, grids.size, cell_count):
        grid = offset_pointer(grids, offset)
        cached_grid = offset_pointer(cached_grids, offset)
        if not are_bytes_equal(grid, cached_grid, cell_count):
            copy_bytes(cached_grid, grid, cell_count)
            _label_grid(grid, height, width, offset_pointer(object_maps, offset))


@compiled
def _label_grid(grid: Pointer, height: int, width: int, object_map: Pointer) -> None:
    # The rows are concatenated with one black cell between them and a black block at each end, so
    # the loops over cells need no bounds checks, and LLVM vectorizes them.
    stride = width + 1
    block_count = (height * stride + _BLOCK_SIZE - 1) // _BLOCK_SIZE
    padded_colors = allocate_scratch(np.uint8, _SCRATCH_SIZE)
    point_rows = allocate_scratch(np.float32, _SCRATCH_SIZE)
    point_cols = allocate_scratch(np.float32, _SCRATCH_SIZE)
    labels = allocate_scratch(np.int16, _SCRATCH_SIZE)
    unvisited = allocate_scratch(np.int64, _BLOCK_SIZE)
    frontier = allocate_scratch(np.int64, _BLOCK_SIZE)
    set_bytes(padded_colors, 0, (block_count + 2) * _BLOCK_SIZE)
    colors = offset_pointer(padded_colors, _BLOCK_SIZE)
    for row in range(height):
        copy_bytes(offset_pointer(colors, row * stride), offset_pointer(grid, row * width), width)
    for block in range(block_count):
        block_start = block * _BLOCK_SIZE
        unvisited[block] = _displace_cells(colors, block_start, stride, point_rows, point_cols)
        frontier[block] = 0
        for lane in range(_BLOCK_SIZE):
            labels[block_start + lane] = 0

    if block_count <= 2:
        colored_mask = unvisited[0] | (unvisited[1] << _BLOCK_SIZE if block_count == 2 else 0)
        _label_clusters_in_word(point_rows, point_cols, colored_mask, labels)
    else:
        max_offset = _MAX_ROW_DISTANCE * (stride + 1)
        _label_clusters(
            point_rows, point_cols, unvisited, frontier, block_count, max_offset, labels
        )
    for row in range(height):
        destination = offset_pointer(object_map, row * width)
        copy_bytes(destination, offset_pointer(labels, row * stride), 2 * width)  # int16


@inlined
def _label_clusters_in_word(
    point_rows: Pointer, point_cols: Pointer, unvisited: int, labels: Pointer
) -> None:
    """Do the work of ``_label_clusters`` faster, for a grid of at most 64 padded cells (7x8)."""
    label = 0
    frontier = 0
    has_two_blocks = unvisited >> _BLOCK_SIZE != 0
    while unvisited:
        # Branchless: if the frontier is empty, the lowest unvisited bit starts the next cluster.
        is_new_cluster = frontier == 0
        label += is_new_cluster
        frontier |= unvisited & -unvisited & -to_int64(is_new_cluster)
        unvisited &= ~frontier
        cell = find_lowest_bit(frontier)
        labels[cell] = label
        neighbors = _find_neighbors(point_rows, point_cols, cell, 0)
        if has_two_blocks:
            neighbors |= _find_neighbors(point_rows, point_cols, cell, _BLOCK_SIZE) << _BLOCK_SIZE
        frontier = (frontier & (frontier - 1)) | (neighbors & unvisited)
        unvisited &= ~neighbors
    while frontier:
        labels[find_lowest_bit(frontier)] = label
        frontier &= frontier - 1


@inlined
def _label_clusters(
    point_rows: Pointer,
    point_cols: Pointer,
    unvisited: Pointer,
    frontier: Pointer,
    block_count: int,
    max_offset: int,
    labels: Pointer,
) -> None:
    """Write the cluster numbers to ``labels``, in row-major order of their first cells.

    ``unvisited`` and ``frontier`` have one mask per block. ``max_offset`` bounds the difference
    between the flat indices of two cells within eps.
    """
    label = 0
    for first_block in range(block_count):
        while unvisited[first_block]:  # its lowest bit starts the next cluster
            label += 1
            frontier[first_block] = unvisited[first_block] & -unvisited[first_block]
            unvisited[first_block] ^= frontier[first_block]
            pending_blocks = 1 << first_block  # one bit per block with a non-empty frontier
            while pending_blocks:
                block = find_lowest_bit(pending_blocks)
                cell = block * _BLOCK_SIZE + find_lowest_bit(frontier[block])
                frontier[block] &= frontier[block] - 1
                pending_blocks ^= (frontier[block] == 0) << block
                labels[cell] = label
                stop_block = min((cell + max_offset) // _BLOCK_SIZE + 1, block_count)
                start_block = max((cell - max_offset) // _BLOCK_SIZE, first_block)
                for other_block in range(start_block, stop_block):
                    block_start = other_block * _BLOCK_SIZE
                    neighbors = _find_neighbors(point_rows, point_cols, cell, block_start)
                    neighbors &= unvisited[other_block]
                    unvisited[other_block] ^= neighbors
                    frontier[other_block] |= neighbors
                    pending_blocks |= (neighbors != 0) << other_block


@inlined
def _compute_force(color: int, neighbor_color: int, forces: tuple[float, float]) -> np.float32:
    """Return the displacement of a cell toward a neighbor; a negative value is away from it."""
    same_color_force, different_color_force = forces
    force = (
        np.float32(same_color_force)
        if color == neighbor_color
        else np.float32(different_color_force)
    )
    return force if (neighbor_color != 0) & (neighbor_color != EMPTY) else np.float32(0)


@inlined
def _displace_cells(
    colors: Pointer, block_start: int, stride: int, point_rows: Pointer, point_cols: Pointer
) -> int:
    """Write the displaced coordinates of one block's cells; return the mask of the colored ones."""
    colored_mask = np.uint32(0)
    inverse_stride = np.float32(1) / np.float32(stride)
    for lane in range(_BLOCK_SIZE):
        cell = block_start + lane
        color = colors[cell]
        north = _compute_force(color, colors[cell - stride], _SIDE_FORCES)
        south = _compute_force(color, colors[cell + stride], _SIDE_FORCES)
        west = _compute_force(color, colors[cell - 1], _SIDE_FORCES)
        east = _compute_force(color, colors[cell + 1], _SIDE_FORCES)
        # The net forces along the two diagonals.
        southeast = _compute_force(color, colors[cell + stride + 1], _CORNER_FORCES)
        southeast -= _compute_force(color, colors[cell - stride - 1], _CORNER_FORCES)
        northeast = _compute_force(color, colors[cell - stride + 1], _CORNER_FORCES)
        northeast -= _compute_force(color, colors[cell + stride - 1], _CORNER_FORCES)
        float_index = np.float32(np.int32(cell))
        row = np.floor((float_index + np.float32(0.5)) * inverse_stride)
        col = float_index - row * np.float32(stride)
        diagonal_down = _DIAGONAL_COMPONENT * (southeast - northeast)
        point_rows[cell] = _CELL_SPACING * row + (south - north) + diagonal_down
        diagonal_right = _DIAGONAL_COMPONENT * (southeast + northeast)
        point_cols[cell] = _CELL_SPACING * col + (east - west) + diagonal_right
        is_colored = (color != 0) & (color != EMPTY)
        colored_mask = np.uint32(colored_mask | np.uint32(is_colored) << np.uint32(lane))
    return to_int64(colored_mask)


@inlined
def _find_neighbors(point_rows: Pointer, point_cols: Pointer, cell: int, block_start: int) -> int:
    """Return the mask of the points in one block that are within eps of the point of ``cell``."""
    row = point_rows[cell]
    col = point_cols[cell]
    neighbor_mask = np.uint32(0)
    for lane in range(_BLOCK_SIZE):
        down = point_rows[block_start + lane] - row
        right = point_cols[block_start + lane] - col
        is_neighbor = down * down + right * right <= _EPS_SQUARED
        neighbor_mask = np.uint32(neighbor_mask | np.uint32(is_neighbor) << np.uint32(lane))
    return to_int64(neighbor_mask)
