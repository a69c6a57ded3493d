"""Hand-engineered per-cell features: candidate colours, group labels and cell counts.

A cell's *candidate colours* are the input's colours at rotated, reflected, shifted, tiled and
scaled positions, the first foreground colour along each of eight rays, and the most and least
frequent colours. Stored weights depend on their order.
"""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from o2arc_gym.grids import (
    EMPTY,
    MAX_CELLS,
    NUM_COLORS,
    BoolArray,
    FloatArray,
    Grid,
    IntArray,
    Shape,
    get_grid_shape,
)
from o2arc_gym.jit import kernel
from o2arc_gym.symmetry import Symmetry

_SHIFTS = [offset for offset in product(range(-2, 3), repeat=2) if any(offset)]
_SHIFTS += [offset for step in (-4, -3, 3, 4) for offset in ((step, 0), (0, step))]
_CYCLIC_SHIFTS = [offset for step in (-2, -1, 1, 2) for offset in ((step, 0), (0, step))]
_RAY_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=2) if any(step)])
_FREQUENCY_RANKS = (0, 1, -1)
# The 6 are a mirrored tiling, a scaling, and four alignments of the input with the output.
_POSITIONAL_COUNT = len(Symmetry) + len(_SHIFTS) + len(_CYCLIC_SHIFTS) + 6
# The 4 are three positions relative to the foreground's bounding box, and the background colour.
_CONTENT_COUNT = len(_RAY_DIRECTIONS) + len(_FREQUENCY_RANKS) + 4

CANDIDATE_COUNT = _POSITIONAL_COUNT + _CONTENT_COUNT
GROUPING_COUNT = 3
"""Cells are grouped by colour, by single-colour object, and by multi-colour shape."""
COUNT_FEATURE_COUNT = 6 * (GROUPING_COUNT + 2)
"""Six encodings of the size of each of a cell's groups, its row and its column."""


def write_candidate_colors(input: Grid, background: np.uint8, candidates: Grid) -> None:
    """Compute the candidate colours of each cell of a grid, from one input.

    Args:
        input: The unpadded input grid.
        background: Its background colour, which is used for positions outside the input.
        candidates: The (H, W, ``CANDIDATE_COUNT``) uint8 array to overwrite. (H, W) is the shape
            of the input or of the output.
    """
    height, width, _ = candidates.shape
    indices = _build_positional_indices(get_grid_shape(input), (height, width))
    candidates[..., :_POSITIONAL_COUNT] = np.append(input, background)[indices]
    _write_content_candidates(np.array(input), background, candidates[..., _POSITIONAL_COUNT:])


def label_groups(inputs: Grid, is_foreground: BoolArray) -> IntArray:
    """Label each cell's colour, 4-connected object and 8-connected foreground shape.

    Args:
        inputs: (N, H, W) grids, padded with ``EMPTY``.
        is_foreground: (N, H, W) True at cells that are neither background nor padding.

    Returns:
        (``GROUPING_COUNT``, N, H, W) labels. No two grids share a label, and 0 means no group.
    """
    grid_offsets = np.arange(len(inputs))[:, None, None] * NUM_COLORS
    color_labels = np.where(inputs != EMPTY, grid_offsets + inputs + 1, 0)
    # The structuring elements connect cells only within one grid, and one colour plane.
    four_connected = np.zeros((3, 3, 3, 3))
    four_connected[1, 1, 1, :] = 1
    four_connected[1, 1, :, 1] = 1
    color_planes = inputs[:, None] == np.arange(NUM_COLORS)[:, None, None]
    object_labels = ndimage.label(color_planes, four_connected)[0].sum(1)
    eight_connected = np.zeros((3, 3, 3))
    eight_connected[1] = 1
    shape_labels = ndimage.label(is_foreground, eight_connected)[0]
    return np.stack([color_labels, object_labels, shape_labels])


def compute_count_features(group_labels: IntArray, is_foreground: BoolArray) -> FloatArray:
    """Encode the size of each cell's groups, and the foreground counts of its row and column.

    Args:
        group_labels: The result of ``label_groups``.
        is_foreground: (N, H, W) True at cells that are neither background nor padding.

    Returns:
        (N, H, W, ``COUNT_FEATURE_COUNT``) features: each count's logarithm, its ratio to the grid's
        maximum, and whether it is the maximum, the minimum, 1, or odd.
    """
    count_planes = [
        np.where(labels > 0, np.bincount(labels.ravel())[labels], 0) for labels in group_labels
    ]
    for axis in (2, 1):
        line_counts = is_foreground.sum(axis, keepdims=True)
        count_planes.append(np.broadcast_to(line_counts, is_foreground.shape))
    counts = np.stack(count_planes, -1)
    mask = is_foreground[..., None]
    maximum = counts.max((1, 2), keepdims=True, initial=1, where=mask)
    minimum = counts.min((1, 2), keepdims=True, initial=MAX_CELLS, where=mask)
    cell_counts = (group_labels[0] > 0).sum((1, 2))[:, None, None, None]
    minimum = np.minimum(minimum, cell_counts)
    encodings = [
        np.log1p(counts) / 2,
        (counts / maximum).clip(max=1),
        counts == maximum,
        counts == minimum,
        counts == 1,
        counts % 2,
    ]
    return np.concatenate(encodings, -1, dtype=np.float32)


@lru_cache(maxsize=2048)
def _build_positional_indices(input_shape: Shape, output_shape: Shape) -> NDArray[np.int16]:
    """Return (*output_shape, ``_POSITIONAL_COUNT``) flat input indices; -1 is out of bounds."""
    height, width = input_shape
    rows, cols = np.indices(output_shape)
    indices = np.arange(height * width, dtype=np.int16).reshape(input_shape)
    tiles = [symmetry.apply_to_grid(indices) for symmetry in Symmetry]
    tiles.append(np.block([[indices, indices[:, ::-1]], [indices[::-1], indices[::-1, ::-1]]]))
    tiles += [np.roll(indices, offset, (0, 1)) for offset in _CYCLIC_SHIFTS]
    planes = [tile[rows % tile.shape[0], cols % tile.shape[1]] for tile in tiles]
    planes.append(indices[rows * height // output_shape[0], cols * width // output_shape[1]])
    extra_height = height - output_shape[0]
    extra_width = width - output_shape[1]
    alignments = [
        (extra_height, 0),
        (0, extra_width),
        (extra_height, extra_width),
        (extra_height // 2, extra_width // 2),
    ]
    for row_offset, col_offset in [*_SHIFTS, *alignments]:
        input_rows = rows + row_offset
        input_cols = cols + col_offset
        is_inside = (input_rows >= 0) & (input_rows < height)
        is_inside &= (input_cols >= 0) & (input_cols < width)
        planes.append(np.where(is_inside, input_rows * width + input_cols, -1))
    return np.stack(planes, -1).astype(np.int16)


@kernel
def _write_content_candidates(grid: Grid, background: np.uint8, candidates: Grid) -> None:
    """Write the (H, W, ``_CONTENT_COUNT``) candidates that depend on the foreground of ``grid``."""
    color_counts = np.bincount(grid.ravel(), minlength=NUM_COLORS)
    color_counts[background] = 0
    ranked_colors = np.argsort(-color_counts, kind="mergesort")[: np.count_nonzero(color_counts)]
    candidates[:] = background
    if not len(ranked_colors):
        return
    height, width = grid.shape
    foreground_rows, foreground_cols = np.nonzero(grid != background)
    top = foreground_rows.min()
    bottom = foreground_rows.max()
    left = foreground_cols.min()
    right = foreground_cols.max()
    first_rank_index = len(_RAY_DIRECTIONS)
    first_box_index = first_rank_index + len(_FREQUENCY_RANKS)
    for row, col in np.ndindex(candidates.shape[:2]):
        for index, (row_step, col_step) in enumerate(_RAY_DIRECTIONS):
            ray_row = row + row_step
            ray_col = col + col_step
            while 0 <= ray_row < height and 0 <= ray_col < width:
                if grid[ray_row, ray_col] != background:
                    candidates[row, col, index] = grid[ray_row, ray_col]
                    break
                ray_row += row_step
                ray_col += col_step
        for index, rank in enumerate(_FREQUENCY_RANKS):
            color = ranked_colors[rank % len(ranked_colors)]
            candidates[row, col, first_rank_index + index] = color
        # The crop to the bounding box, and the two reflections about the centre of the box.
        positions = (top + row, left + col), (top + bottom - row, col), (row, left + right - col)
        for index, (input_row, input_col) in enumerate(positions):
            if 0 <= input_row < height and 0 <= input_col < width:
                candidates[row, col, first_box_index + index] = grid[input_row, input_col]
