"""Directions and array operations that the features share. Colour 0 is the background."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from agents.search.features import IntegerArray
from o2arc_gym.grids import NUM_COLORS, BoolArray, IntArray
from o2arc_gym.symmetry import Symmetry

# The keys of these tables are parts of feature names. Directions are (row, col) offsets.
ORTHOGONAL_DIRECTIONS = {"above": (-1, 0), "below": (1, 0), "left": (0, -1), "right": (0, 1)}
DIAGONAL_DIRECTIONS = {
    "up-left": (-1, -1),
    "up-right": (-1, 1),
    "down-left": (1, -1),
    "down-right": (1, 1),
}
DIRECTIONS = ORTHOGONAL_DIRECTIONS | DIAGONAL_DIRECTIONS
AXES = {
    "row": ("left", "right"),
    "column": ("above", "below"),
    "diagonal": ("up-left", "down-right"),
    "other diagonal": ("up-right", "down-left"),
}
DIRECTION_GROUPS = AXES | {
    "sides": tuple(ORTHOGONAL_DIRECTIONS),
    "corners": tuple(DIAGONAL_DIRECTIONS),
    "eight ways": tuple(DIRECTIONS),
}
# The order matters: of two sources with equal costs and values, the search keeps the first.
AXIS_FLIPS = {
    "reflecty": Symmetry.REFLECTY,
    "reflectx": Symmetry.REFLECTX,
    "rotate 180": Symmetry.ROTATE_180,
}
SYMMETRIES = AXIS_FLIPS | {
    "rotate": Symmetry.ROTATE,
    "rotate back": Symmetry.ROTATE_BACK,
    "transpose": Symmetry.TRANSPOSE,
    "anti-transpose": Symmetry.ANTI_TRANSPOSE,
}
"""The seven rotations and reflections other than the identity."""

_HASH_MULTIPLIER = 1_000_003


def shift_grid[T: np.generic](
    grid: NDArray[T], row_offset: int, col_offset: int, shape: tuple[int, ...] | None = None
) -> NDArray[T]:
    """Read a grid at an offset, with zero padding.

    Args:
        grid: A 2-D array.
        row_offset: Added to each output row to get the row that is read.
        col_offset: Added to each output column to get the column that is read.
        shape: The output's (height, width); by default ``grid.shape``.

    Returns:
        A new array whose cell (row, col) is ``grid[row + row_offset, col + col_offset]``, or 0
        where that is out of bounds.
    """
    shifted = np.zeros(grid.shape if shape is None else shape, grid.dtype)
    destination = shifted[max(-row_offset, 0) :, max(-col_offset, 0) :]
    source = grid[max(row_offset, 0) :, max(col_offset, 0) :]
    height = min(destination.shape[0], source.shape[0])
    width = min(destination.shape[1], source.shape[1])
    destination[:height, :width] = source[:height, :width]
    return shifted


def overlay_grids[T: np.integer](*grids: NDArray[T]) -> NDArray[T]:
    """Return each cell's first nonzero value in ``grids``, which have equal shapes."""
    return reduce(lambda upper, lower: np.where(upper > 0, upper, lower), grids)


def cast_ray[T: np.integer](
    grid: NDArray[T],
    direction: tuple[int, int],
    combine: Callable[[NDArray[T], NDArray[T]], NDArray[T]] = overlay_grids,
) -> NDArray[T]:
    """Reduce, for each cell, the cells that lie in one direction from it.

    Args:
        grid: An (H, W) array.
        direction: The (row, col) step of the ray, which excludes the cell itself.
        combine: An associative function of the nearer and the farther values, with 0 as its
            identity. The default selects the nearest nonzero value.

    Returns:
        An (H, W) array with the dtype of ``grid``.
    """
    row_step, col_step = direction
    reduced = shift_grid(grid, row_step, col_step)
    ray_length = 1
    while ray_length < max(grid.shape):
        farther = shift_grid(reduced, row_step * ray_length, col_step * ray_length)
        reduced = combine(reduced, farther)
        ray_length *= 2
    return reduced


def find_bounding_box(mask: BoolArray) -> tuple[slice, slice]:
    """Return the row and column slices that bound ``mask``; the whole grid if it is empty."""
    return _find_span(mask.any(1)), _find_span(mask.any(0))


def _find_span(flags: BoolArray | np.bool_) -> slice:
    flags = np.asarray(flags)
    return slice(flags.argmax(), len(flags) - flags[::-1].argmax())


def build_coordinates(shape: tuple[int, ...]) -> tuple[IntArray, IntArray]:
    """Return each cell's row index and column index, as two arrays of ``shape``."""
    coordinates = np.indices(shape)
    return coordinates[0], coordinates[1]


def compute_edge_distances(shape: tuple[int, ...]) -> IntArray:
    """Return each cell's distance to the nearest edge of a grid of ``shape``; 0 on the edge."""
    rows, cols = build_coordinates(shape)
    return np.minimum(np.minimum(rows, rows[::-1]), np.minimum(cols, cols[:, ::-1]))


def factorize_keys(*keys: IntegerArray | BoolArray) -> IntArray:
    """Assign consecutive labels from 0 to the distinct combinations of ``keys``.

    Args:
        *keys: Arrays of equal shape, which are combined by a polynomial hash.

    Returns:
        Labels of that shape. For a single key, they are the ranks of its distinct values.
    """
    hashes = keys[0]
    for key in keys[1:]:
        hashes = hashes * _HASH_MULTIPLIER + key
    return np.unique(hashes, return_inverse=True)[1].reshape(hashes.shape)


def count_colors_by_label(
    labels: IntegerArray, grid: IntegerArray, min_label_count: int = 0
) -> IntArray:
    """Compute a colour histogram for each label.

    Args:
        labels: Non-negative labels, with the shape of ``grid``.
        grid: Colours from 0 to 9.
        min_label_count: The minimum number of rows in the result.

    Returns:
        Cell counts with shape (label_count, 10).
    """
    bin_count = NUM_COLORS * max(min_label_count, int(labels.max()) + 1)
    bins = labels * NUM_COLORS + grid
    return np.bincount(bins.ravel(), minlength=bin_count).reshape(-1, NUM_COLORS)


def find_dominant_color(histograms: IntegerArray) -> IntArray:
    """Find the most frequent foreground colour in each histogram.

    Args:
        histograms: Colour counts with shape (..., 10).

    Returns:
        Colours with shape (...): the lowest in a tie, and 0 if no foreground colour occurs.
    """
    foreground = histograms[..., 1:]
    # Multiplying by the mask is faster than np.where, and this runs hundreds of times per scene.
    return (foreground.argmax(-1) + 1) * foreground.any(-1)


def find_rarest_color(histograms: IntegerArray) -> IntArray:
    """Find the least frequent foreground colour that occurs in each histogram.

    Args:
        histograms: Colour counts with shape (..., 10).

    Returns:
        Colours with shape (...): the lowest in a tie, and 0 if no foreground colour occurs.
    """
    return find_dominant_color(np.where(histograms > 0, histograms.max() + 1 - histograms, 0))
