"""Sources in which segments move as rigid bodies until they collide or reach the edge."""

import numpy as np
from numpy.typing import ArrayLike

from agents.search.features import Feature, Features
from agents.search.grid_ops import ORTHOGONAL_DIRECTIONS, find_bounding_box
from agents.search.scene import Scene
from agents.search.segmentation import Segmentation
from o2arc_gym.grids import NUM_COLORS, BoolArray, Grid, IntArray
from o2arc_gym.jit import kernel


def generate_sliding_sources(scene: Scene) -> Features:
    """Yield (H, W) grids in which the segments of ``scene`` slid to an edge or to a target."""
    objects = scene.segmentations["object"]
    loose_objects = scene.segmentations["loose object"]
    shapes = scene.segmentations["loose shape"]
    is_largest = np.arange(objects.label_count) == objects.find_max_label(objects.size)
    for name, direction in ORTHOGONAL_DIRECTIONS.items():
        yield Feature(f"objects slid {name}", 7, _slide_segments(objects, direction))
        yield Feature(f"shapes slid {name}", 8, _slide_segments(shapes, direction))
        directions = np.where(is_largest[:, None], 0, direction)
        moved_grid = _slide_segments(objects, directions)
        yield Feature(f"objects but the largest slid {name}", 8, moved_grid)
    moved_grid = _slide_to_target(objects, is_largest[objects.labels])
    yield Feature("objects slid to the largest", 7, moved_grid)
    for color in range(NUM_COLORS):
        target = (scene.grid == scene.color_map[color]) & (scene.grid > 0)
        moved_grid = _slide_to_target(loose_objects, target) if target.any() else scene.grid
        yield Feature(f"objects slid to colour {color}", 9, moved_grid)


def _slide_to_target(segments: Segmentation, target: BoolArray) -> Grid:
    """Slide each segment towards the bounding box of ``target``, unless it overlaps ``target``."""
    target_rows, target_cols = find_bounding_box(target)
    row_steps = _compute_steps(segments.top, segments.height, target_rows)
    col_steps = _compute_steps(segments.left, segments.width, target_cols)
    directions = np.stack([row_steps, col_steps], 1)
    directions[segments.sum_by_label(target) > 0] = 0
    return _slide_segments(segments, directions)


def _compute_steps(starts: IntArray, lengths: IntArray, target: slice) -> IntArray:
    """Return 1 for each interval before ``target``, -1 for each one after it, and otherwise 0."""
    is_before = starts + lengths <= target.start
    is_after = starts >= target.stop
    return is_before.astype(int) - is_after.astype(int)


def _slide_segments(segments: Segmentation, directions: ArrayLike) -> Grid:
    """Return a new grid after sliding. ``directions`` broadcasts to (label_count, 2)."""
    grid = np.array(segments.grid, order="C")
    labels = np.array(segments.labels, order="C")
    cell_order = np.argsort(labels.ravel(), kind="stable")
    rows, cols = np.divmod(cell_order, grid.shape[1])
    cells = np.stack([rows, cols, grid[rows, cols]], 1)
    starts = np.append(0, segments.size.cumsum())
    steps = np.empty((segments.label_count, 2), np.int64)
    steps[:] = directions
    _slide_in_place(grid, labels, cells, starts, steps)
    return grid


@kernel
def _slide_in_place(
    grid: Grid, labels: IntArray, cells: IntArray, starts: IntArray, steps: IntArray
) -> None:
    """Move each segment one step at a time, in label order, until none can move.

    Args:
        grid: The (H, W) colours. Modified.
        labels: The (H, W) labels. Modified.
        cells: (H * W, 3) the row, column and colour of each cell, sorted by label. Modified.
        starts: (L + 1,) the index in ``cells`` of each label's first cell.
        steps: (L, 2) each label's (row, col) step.
    """
    height, width = grid.shape
    has_moved = True
    while has_moved:
        has_moved = False
        for label in range(1, len(steps)):
            row_step = steps[label, 0]
            col_step = steps[label, 1]
            cell_indices = range(starts[label], starts[label + 1])
            can_move = (row_step != 0 or col_step != 0) and len(cell_indices) > 0
            for index in cell_indices:
                row = cells[index, 0] + row_step
                col = cells[index, 1] + col_step
                is_inside = 0 <= row < height and 0 <= col < width
                if not is_inside or (labels[row, col] != 0 and labels[row, col] != label):
                    can_move = False
                    break
            if not can_move:
                continue
            has_moved = True
            for index in cell_indices:
                grid[cells[index, 0], cells[index, 1]] = 0
                labels[cells[index, 0], cells[index, 1]] = 0
            for index in cell_indices:
                cells[index, 0] += row_step
                cells[index, 1] += col_step
                grid[cells[index, 0], cells[index, 1]] = cells[index, 2]
                labels[cells[index, 0], cells[index, 1]] = label
