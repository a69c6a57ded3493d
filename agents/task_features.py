"""Hand-engineered features for the generated tasks. ``task_features=False`` zeroes them all.

They depend only on the observation, but each encodes part of some task's rule: Gravity's dots move
along a line of sight, and ``align_demonstrations`` finds a program's symmetry and shift by
exhaustive search.
"""

import numpy as np
import torch
from torch import Tensor

from o2arc_gym.grids import EMPTY, NUM_COLORS, FloatArray, Grid, IntArray, measure_canvas_shapes
from o2arc_gym.jit import inlined, kernel
from o2arc_gym.symmetry import Symmetry, transform_cell

CUE_COUNT = 12 + 6 + 5 + 4 + 3
"""Flags per cell: lines of sight, rows and columns, cursor directions, colour and object sizes."""
SELECTOR_COUNT = 2
MOVE_COUNT = 8
MIRRORS = (Symmetry.ROTATE_BACK, Symmetry.REFLECTY, Symmetry.REFLECTX, Symmetry.TRANSPOSE)
"""The symmetries that have an attention bias."""

_MAX_SHIFT = 2
_MOTION_SHAPE = (len(Symmetry), 2 * _MAX_SHIFT + 1, 2 * _MAX_SHIFT + 1)  # symmetry, row, column
_MOTION_PENALTY = 0.03  # Of the maximum score, for a symmetry and for each cell of a shift.

ALIGNMENT_SIZE = sum(_MOTION_SHAPE) + 1 + len(Symmetry)


def compute_cues(
    *, grid: Tensor, input: Tensor, objects: Tensor, cursor: Tensor, pen: Tensor
) -> Tensor:
    """Compute binary features of each cell's surroundings, which are independent of grid size.

    Args:
        grid: (N, H, W) palette indices.
        input: (N, H, W) palette indices.
        objects: (N, H, W) PnP object ids.
        cursor: (N,) row-major cell indices.
        pen: (N,) palette indices.

    Returns:
        (N, H * W, ``CUE_COUNT``) float32 zeros and ones.
    """
    flags = [
        *_compute_line_of_sight_flags(grid, pen),
        *_compute_line_flags(grid, input),
        *_compute_cursor_direction_flags(grid, cursor),
        *_compute_size_flags(grid)[:2],
        *_compute_size_flags(input)[:2],
        *_compute_size_flags(objects),
    ]
    return torch.stack([flag.flatten(1) for flag in flags], -1).float()


def _compute_line_of_sight_flags(grid: Tensor, pen: Tensor) -> list[Tensor]:
    """Flag whether the nearest colour in each direction is the cell's, another, or the pen's."""
    flags = []
    for axis, index_shape in ((1, (-1, 1)), (2, (-1,))):
        indices = torch.arange(grid.shape[axis], device=grid.device).view(index_shape)
        for is_reversed in (False, True):
            lines = grid.flip(axis) if is_reversed else grid
            # The cumulative maximum of (index, colour) keys is the last non-black cell so far.
            keys = (indices * NUM_COLORS + lines) * (lines > 0)
            last_colors = keys.cummax(axis).values % NUM_COLORS
            previous_colors = last_colors.roll(1, axis) * (indices > 0)
            nearest_colors = previous_colors.flip(axis) if is_reversed else previous_colors
            has_color = nearest_colors > 0
            is_same_color = nearest_colors == grid
            is_pen_color = nearest_colors == pen[:, None, None]
            flags += [
                has_color & is_same_color,
                has_color & ~is_same_color,
                has_color & is_pen_color,
            ]
    return flags


def _compute_line_flags(grid: Tensor, input: Tensor) -> list[Tensor]:
    """Flag whether the cell's column, and its row, is full, is empty, or is full in the input."""
    masks = (grid > 0, grid == 0, input > 0)
    return [mask.all(axis, keepdim=True).expand_as(grid) for axis in (1, 2) for mask in masks]


def _compute_cursor_direction_flags(grid: Tensor, cursor: Tensor) -> list[Tensor]:
    """Flag whether the cell is after the cursor in row-major order, below, above, right, left."""
    cells = torch.arange(grid[0].numel(), device=grid.device)
    cursor = cursor[:, None]
    width = grid.shape[2]
    row_offsets = cells // width - cursor // width
    col_offsets = cells % width - cursor % width
    return [cells > cursor, row_offsets > 0, row_offsets < 0, col_offsets > 0, col_offsets < 0]


def _compute_size_flags(labels: Tensor) -> list[Tensor]:
    """Flag whether the cell's nonzero label has the most cells, the fewest, or exactly one."""
    labels = labels.flatten(1)
    is_labelled = labels > 0
    counts = labels.new_zeros(len(labels), max(labels.shape[1] + 1, NUM_COLORS))
    sizes = counts.scatter_add_(1, labels, is_labelled.long()).gather(1, labels)
    minimum_sizes = sizes.masked_fill(~is_labelled, labels.shape[1]).amin(1, keepdim=True)
    is_largest = is_labelled & (sizes == sizes.amax(1, keepdim=True))
    return [is_largest, sizes == minimum_sizes, sizes == 1]


def compute_mirror_relations(row: Tensor, col: Tensor, height: int, width: int) -> Tensor:
    """Compute which cell is the image of which under each of ``MIRRORS``.

    Args:
        row: (cells,) row of each cell.
        col: (cells,) column of each cell.
        height: The grid's height.
        width: The grid's width.

    Returns:
        A (symmetries, cells, cells) bool tensor, true at [s, i, j] if s maps cell i to cell j.
    """
    relations = []
    for symmetry in MIRRORS:
        image_row, image_col = transform_cell(symmetry, row[:, None], col[:, None], height, width)
        relations.append((row == image_row) & (col == image_col))
    return torch.stack(relations)


def compute_selectors(grid: Tensor, input: Tensor) -> Tensor:
    """Flag the cells that have the input's first colour, and those that have its last.

    Args:
        grid: (N, H, W) palette indices.
        input: (N, H, W) palette indices.

    Returns:
        A (N, H * W, ``SELECTOR_COUNT``) bool tensor.
    """
    is_last_color = (grid == input.amax((1, 2), keepdim=True)) & (grid > 0)
    return torch.stack([grid == 1, is_last_color], -1).flatten(1, 2)


def compute_moves(before: Tensor, after: Tensor) -> Tensor:
    """Flag whether each cell's colour moved from, or to, each of its four neighbours.

    Args:
        before: (N, H, W) colours.
        after: (N, H, W) colours.

    Returns:
        A (N, H * W, ``MOVE_COUNT``) bool tensor.
    """
    flags = [
        (grid == other_grid.roll(shift, axis)) & (grid > 0)
        for axis in (1, 2)
        for shift in (-1, 1)
        for grid, other_grid in ((after, before), (before, after))
    ]
    return torch.stack(flags, -1).flatten(1, 2)


def align_demonstrations(inputs: Grid, targets: Grid) -> tuple[Grid, FloatArray]:
    """Find the symmetry and the shift that best map each task's inputs onto its targets.

    Args:
        inputs: (N, pairs, H, W) uint8 colours, padded with ``EMPTY``.
        targets: Likewise.

    Returns:
        The targets in the inputs' coordinates, and (N, ``ALIGNMENT_SIZE``) float32 features: the
        symmetry and the two shifts one-hot, their score, and each unshifted symmetry's score.
    """
    task_count = len(inputs)
    shapes = measure_canvas_shapes(targets)
    scores = np.zeros((task_count, *_MOTION_SHAPE), np.float32)
    # Colours have equal weight, so that one large moving object does not dominate the score.
    color_counts = (inputs[..., None] == np.arange(EMPTY + 1)).sum(axis=(2, 3))
    _score_motions(inputs, targets, shapes, color_counts, scores)
    maximum_scores = np.maximum((color_counts[..., 1:EMPTY] > 0).sum(axis=(1, 2)), 1)
    scores /= maximum_scores[:, None, None, None]

    symmetries, row_shifts, col_shifts = np.indices(_MOTION_SHAPE)
    distances = abs(row_shifts - _MAX_SHIFT) + abs(col_shifts - _MAX_SHIFT)
    penalties = _MOTION_PENALTY * (np.sign(symmetries) + distances)
    best_indices = (scores - penalties).reshape(task_count, -1).argmax(axis=1)
    best_motions = np.unravel_index(best_indices, _MOTION_SHAPE)

    aligned_targets = np.full_like(targets, EMPTY)
    _align_targets(targets, shapes, np.stack(best_motions, 1), aligned_targets)
    features = [
        np.eye(size)[indices] for size, indices in zip(_MOTION_SHAPE, best_motions, strict=True)
    ]
    features.append(scores[np.arange(task_count), *best_motions][:, None])
    features.append(scores[:, :, _MAX_SHIFT, _MAX_SHIFT])
    return aligned_targets, np.hstack(features, dtype=np.float32)


@inlined
def _get_mapped_color(
    grid: Grid, shape: IntArray, row: int, col: int, symmetry: int, row_shift: int, col_shift: int
) -> int:
    """Return the colour of the cell that a motion maps (row, col) to; ``EMPTY`` off the canvas."""
    row, col = transform_cell(symmetry, row, col, shape[0], shape[1])
    row = row + row_shift - _MAX_SHIFT
    col = col + col_shift - _MAX_SHIFT
    return grid[row, col] if 0 <= row < shape[0] and 0 <= col < shape[1] else EMPTY


@kernel
def _score_motions(
    inputs: Grid, targets: Grid, shapes: IntArray, color_counts: IntArray, scores: FloatArray
) -> None:
    """Add to ``scores`` how well each motion maps the non-black input cells onto the targets."""
    for task, pair, row, col in np.ndindex(inputs.shape):
        color = inputs[task, pair, row, col]
        if 0 < color < EMPTY:
            target = targets[task, pair]
            shape = shapes[task, pair]
            for symmetry, row_shift, col_shift in np.ndindex(_MOTION_SHAPE):
                mapped = _get_mapped_color(target, shape, row, col, symmetry, row_shift, col_shift)
                # Booleans as factors keep this loop, which runs 200 times per cell, branch-free.
                score = (
                    0.7 * (0 < mapped < EMPTY) + 0.3 * (mapped == color) + 0.3 * (mapped == EMPTY)
                )
                scores[task, symmetry, row_shift, col_shift] += (
                    score / color_counts[task, pair, color]
                )


@kernel
def _align_targets(targets: Grid, shapes: IntArray, motions: IntArray, out: Grid) -> None:
    """Write to ``out`` each target under the inverse of its task's motion."""
    for task, pair, row, col in np.ndindex(targets.shape):
        if targets[task, pair, row, col] != EMPTY:
            symmetry, row_shift, col_shift = motions[task]
            out[task, pair, row, col] = _get_mapped_color(
                targets[task, pair], shapes[task, pair], row, col, symmetry, row_shift, col_shift
            )
