"""Sources: the per-cell colour features that a clause of a decision list can copy."""

from itertools import product

import numpy as np
from scipy import ndimage

from agents.search.completion import generate_completion_sources
from agents.search.features import Feature, Features
from agents.search.grid_ops import (
    AXES,
    AXIS_FLIPS,
    DIAGONAL_DIRECTIONS,
    DIRECTION_GROUPS,
    DIRECTIONS,
    SYMMETRIES,
    build_coordinates,
    find_bounding_box,
    find_dominant_color,
    overlay_grids,
    shift_grid,
)
from agents.search.pooling import generate_pooled_sources
from agents.search.scene import Scene
from agents.search.segmentation import Segmentation
from agents.search.sliding import generate_sliding_sources
from o2arc_gym.grids import NUM_COLORS, Grid, IntArray, get_grid_shape, pad_or_crop
from o2arc_gym.symmetry import SWAP_AXES, Symmetry, transform_cell


def generate_sources(scene: Scene) -> Features:
    """Yield every source of ``scene``, starting with its grid and then the background colour."""
    yield Feature("itself", 0, scene.grid)
    yield from _generate_constant_sources(scene)
    yield from _generate_lookup_sources(scene)
    yield from _generate_symmetry_sources(scene)
    yield from _generate_translation_sources(scene)
    yield from _generate_bounding_box_sources(scene)
    yield from _generate_ray_sources(scene)
    yield from _generate_permutation_sources(scene.grid)
    yield from generate_pooled_sources(scene)
    yield from generate_sliding_sources(scene)
    yield from generate_completion_sources(scene)


def _generate_constant_sources(scene: Scene) -> Features:
    """Yield the sources that have one colour for the whole grid."""
    grid = scene.grid
    height, width = grid.shape
    yield Feature("the background", 1, 0)
    for color in range(NUM_COLORS):
        yield Feature(f"colour {color}", 4, scene.color_map[color])
    for rank, (name, color) in enumerate(scene.color_roles.items()):
        yield Feature(name, min(4 + rank // 2, 6), color)
    yield Feature("the middle's colour", 5, grid[height // 2, width // 2])
    for row, col in ((0, 0), (0, -1), (-1, 0), (-1, -1)):
        yield Feature(f"the colour at ({row}, {col})", 7, grid[row, col])


def _generate_lookup_sources(scene: Scene) -> Features:
    """Yield the colours of fixed rows and columns, and of the nearest edge or foreground cell."""
    grid = scene.grid
    height, width = grid.shape
    positions = {"first": (0, 0), "middle": (height // 2, width // 2), "last": (-1, -1)}
    for name, (row, col) in positions.items():
        yield Feature(f"the {name} row", 6, grid[row])
        yield Feature(f"the {name} column", 6, grid[:, [col]])
    rows, cols = build_coordinates(grid.shape)
    edge_rows = np.where(2 * rows >= height, height - 1, 0)
    edge_cols = np.where(2 * cols >= width, width - 1, 0)
    yield Feature("the nearest corner", 7, grid[edge_rows, edge_cols])
    yield Feature("the nearer end of its row", 7, grid[rows, edge_cols])
    yield Feature("the nearer end of its column", 7, grid[edge_rows, cols])
    is_minority = (grid > 0) & (grid != find_dominant_color(scene.color_counts))
    for name, mask in (("colour", grid > 0), ("odd colour", is_minority)):
        nearest = (0, 0)
        if mask.any():
            nearest = ndimage.distance_transform_edt(
                ~mask, return_distances=False, return_indices=True
            )
        yield Feature(f"the nearest {name}", 7, grid[tuple(nearest)])


def _generate_symmetry_sources(scene: Scene) -> Features:
    """Yield rotations and reflections of the grid, of its foreground, and of each segment."""
    grid = scene.grid
    foreground_box = find_bounding_box(grid > 0)
    images = {}
    for name, symmetry in SYMMETRIES.items():
        image = _transform_and_crop(grid, symmetry)
        images[name] = image
        yield Feature(name, 4, image)
        yield Feature(f"itself over {name}", 6, overlay_grids(grid, image))
        yield Feature(f"{name} over itself", 7, overlay_grids(image, grid))
        boxed_image = np.zeros_like(grid)
        boxed_image[foreground_box] = _transform_and_crop(grid[foreground_box], symmetry)
        yield Feature(f"{name} within its bounds", 7, boxed_image)
        for kind in ("loose shape", "panel"):
            segment_images = _transform_segments(scene.segmentations[kind], symmetry)
            yield Feature(f"{name} of each {kind}", 8, segment_images)
    flips = [images[name] for name in AXIS_FLIPS]
    rotations = [images[name] for name in ("rotate", "rotate 180", "rotate back")]
    yield Feature("both mirrors", 6, overlay_grids(grid, *flips))
    yield Feature("all quarter turns", 6, overlay_grids(grid, *rotations))
    yield Feature("all turns", 7, overlay_grids(grid, *images.values()))


def _transform_and_crop(grid: Grid, symmetry: Symmetry) -> Grid:
    """Apply ``symmetry``, and pad or crop the image to the shape of ``grid``."""
    return pad_or_crop(symmetry.apply_to_grid(grid), get_grid_shape(grid))


def _transform_segments(segments: Segmentation, symmetry: Symmetry) -> Grid:
    """Apply ``symmetry`` to each segment, keeping the top left corner of its bounding box."""
    heights, widths = segments.box_shapes[::-1] if symmetry & SWAP_AXES else segments.box_shapes
    rows, cols = transform_cell(symmetry, *segments.local_coordinates, heights, widths)
    labels = segments.labels
    return _scatter_segments(segments, rows + segments.top[labels], cols + segments.left[labels])


def _scatter_segments(segments: Segmentation, rows: IntArray, cols: IntArray) -> Grid:
    """Write each segment's cells to (H, W) ``rows`` and ``cols`` of a blank grid, if in bounds."""
    height, width = segments.grid.shape
    is_written = (segments.labels > 0) & (rows >= 0) & (rows < height)
    is_written &= (cols >= 0) & (cols < width)
    image = np.zeros_like(segments.grid)
    image[rows[is_written], cols[is_written]] = segments.grid[is_written]
    return image


def _generate_translation_sources(scene: Scene) -> Features:
    """Yield translations by a fixed offset, to an edge, and by each shape's own extent."""
    grid = scene.grid
    for row_offset, col_offset in product(range(-4, 5), repeat=2):
        distance = abs(row_offset) + abs(col_offset)
        if distance == 0:
            continue
        name = f"the cell at ({row_offset}, {col_offset})"
        cost = 5 + min(distance, 4) + (0.5 if row_offset and col_offset else 0)
        yield Feature(name, cost, shift_grid(grid, row_offset, col_offset))
        if max(abs(row_offset), abs(col_offset)) <= 2:
            wrapped = np.roll(grid, (-row_offset, -col_offset), (0, 1))
            yield Feature(f"{name}, wrapping", cost + 1, wrapped)

    row_span, col_span = find_bounding_box(grid > 0)
    top = row_span.start
    bottom = row_span.stop - grid.shape[0]
    left = col_span.start
    right = col_span.stop - grid.shape[1]
    row_offsets = {"top": top, "middle": (top + bottom) // 2, "bottom": bottom, "same row": 0}
    col_offsets = {"left": left, "middle": (left + right) // 2, "right": right, "same column": 0}
    for row_name, row_offset in row_offsets.items():
        for col_name, col_offset in col_offsets.items():
            shifted = shift_grid(grid, row_offset, col_offset)
            yield Feature(f"moved to the {row_name}, {col_name}", 7, shifted)

    shapes = scene.segmentations["loose shape"]
    rows, cols = build_coordinates(grid.shape)
    heights, widths = shapes.box_shapes
    for name, (row_step, col_step) in DIRECTIONS.items():
        shifted = _scatter_segments(shapes, rows + row_step * heights, cols + col_step * widths)
        yield Feature(f"each shape, its own length {name}", 9, shifted)


def _generate_bounding_box_sources(scene: Scene) -> Features:
    for kind in ("loose object", "loose shape", "colour"):
        segments = scene.segmentations[kind]
        filled = segments.fill_bounding_boxes(find_dominant_color(segments.color_counts))
        yield Feature(f"each {kind}'s bounds, filled", 7, filled)


def _generate_ray_sources(scene: Scene) -> Features:
    """Yield the nearest foreground colours along rows, columns and diagonals."""
    grid = scene.grid
    ray_colors = scene.ray_colors
    for name in DIRECTIONS:
        cost = 7 if name in DIAGONAL_DIRECTIONS else 6
        yield Feature(f"the next colour {name}", cost, ray_colors[name])
    for group, names in DIRECTION_GROUPS.items():
        cost = 7 if "diagonal" in group else 6
        rays = [ray_colors[name] for name in names]
        yield Feature(f"the next colour in its {group}", cost, overlay_grids(grid, *rays))
        neighbors = [shift_grid(grid, *DIRECTIONS[name]) for name in names]
        yield Feature(f"a neighbour in its {group}", cost, overlay_grids(*neighbors))
    row, column, *diagonals = (
        np.where(ray_colors[first] == ray_colors[second], ray_colors[first], 0)
        for first, second in AXES.values()
    )
    endpoint_colors = {
        "row": [row],
        "column": [column],
        "column or row": [column, row],
        "row or column": [row, column],
        "diagonals": diagonals,
        "any line": [column, row, *diagonals],
    }
    for name, grids in endpoint_colors.items():
        yield Feature(f"the colour at both ends of its {name}", 7, overlay_grids(*grids))


def _generate_permutation_sources(grid: Grid) -> Features:
    """Yield gravity, row sorting and rearranged halves, towards each of the four edges."""
    for rotation_count, edge in enumerate(("bottom", "left", "top", "right")):
        rotated = np.rot90(grid, rotation_count)
        is_foreground = rotated > 0
        half_height = len(rotated) // 2
        upper, middle, lower = np.split(rotated, [half_height, len(rotated) - half_height])
        images = {
            "cells fallen": np.take_along_axis(rotated, is_foreground.argsort(0, kind="stable"), 0),
            "lines fallen": rotated[is_foreground.any(1).argsort(kind="stable")],
            "lines sorted by length": rotated[is_foreground.sum(1).argsort(kind="stable")],
            "halves exchanged": np.vstack([lower, middle, upper]),
            "the far half mirrored": np.vstack([upper, middle, upper[::-1]]),
        }
        for name, image in images.items():
            cost = 6 if name == "cells fallen" else 7
            yield Feature(f"{name} to the {edge}", cost, np.rot90(image, -rotation_count))
