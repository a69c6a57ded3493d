"""Partitions of a grid into segments, and the attributes of each segment."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from agents.search.features import IntegerArray
from agents.search.grid_ops import (
    DIRECTIONS,
    ORTHOGONAL_DIRECTIONS,
    build_coordinates,
    count_colors_by_label,
    factorize_keys,
    find_dominant_color,
    shift_grid,
)
from o2arc_gym.grids import MAX_SIDE, NUM_COLORS, BoolArray, Grid, IntArray
from o2arc_gym.objects.components import label_components
from o2arc_gym.symmetry import SWAP_AXES, Symmetry, transform_cell

POSITION_HASHES = np.random.default_rng(0).integers(2**36, size=(MAX_SIDE, MAX_SIDE))
"""A random integer for each (row, col). The sum over a set of cells is a hash of that set."""


class Segmentation:
    """A grid's segments and their attributes. Arrays of shape (L,) are indexed by label.

    Args:
        grid: The (H, W) colours.
        labels: Each cell's segment, numbered from 1; 0 for a cell that is in no segment.

    Attributes:
        label_count: L, the highest label plus 1.
        color_counts: (L, 10) colour histograms.
        size: (L,) cell counts.
        is_valid: (L,) False for label 0 and for unused labels.
        top: (L,) the first row of each bounding box.
        left: (L,) the first column of each bounding box.
        height: (L,) the height of each bounding box.
        width: (L,) the width of each bounding box.
        local_coordinates: Two (H, W) arrays: each cell's row and column in its bounding box.
        box_shapes: Two (H, W) arrays: the height and width of each cell's bounding box.
        has_neighbor: By direction name, an (H, W) mask of the cells whose neighbour in that
            direction has the same label.
        adjacent_color_counts: (L, 10) histograms of the cells adjacent to each segment. An
            orthogonal contact counts twice, and a diagonal contact once.
        shape_hashes: (8, L) translation-invariant hashes of each segment's mask, by ``Symmetry``.
        pattern_hashes: (8, L) hashes that also depend on the colours.
    """

    def __init__(self, grid: Grid, labels: IntArray) -> None:
        self.grid = grid
        self.labels = labels
        self.label_count = int(labels.max()) + 1
        self.color_counts = count_colors_by_label(labels, grid)
        self.size: IntArray = self.color_counts.sum(1)
        self.is_valid: BoolArray = (self.size > 0) & (np.arange(self.label_count) > 0)

        rows, cols = build_coordinates(grid.shape)
        self.top = self._compute_minimum(rows)
        self.left = self._compute_minimum(cols)
        self.height = 1 - self._compute_minimum(-rows) - self.top
        self.width = 1 - self._compute_minimum(-cols) - self.left
        self.local_coordinates = (rows - self.top[labels], cols - self.left[labels])
        self.box_shapes = (self.height[labels], self.width[labels])

        self.has_neighbor: dict[str, BoolArray] = {
            name: shift_grid(labels, *direction) == labels for name, direction in DIRECTIONS.items()
        }
        self.adjacent_color_counts = self._count_adjacent_colors()

        cell_hashes = [self._hash_cells(symmetry) for symmetry in range(len(Symmetry))]
        self.shape_hashes = np.stack([self.sum_by_label(hashes) for hashes in cell_hashes])
        self.pattern_hashes = np.stack(
            [self.sum_by_label(hashes * (grid + 1)) for hashes in cell_hashes]
        )

    @cached_property
    def measurements(self) -> dict[str, IntArray]:
        """(L,) integer attributes, by name. Features of the earlier ones cost less."""
        foreground_counts = self.color_counts[:, 1:]
        return {
            "size": self.size,
            "height": self.height,
            "width": self.width,
            "area": self.height * self.width,
            "number of holes": self._count_holes(),
            "number of colours": (foreground_counts > 0).sum(1),
            "number of coloured cells": foreground_counts.sum(1),
            "number of odd cells": foreground_counts.sum(1) - foreground_counts.max(1),
            "number of copies": self._count_equal_keys(self.pattern_hashes[0]),
            "number of like shapes": self._count_equal_keys(self.shape_hashes.min(0)),
            "number of like colour": self._count_equal_keys(find_dominant_color(self.color_counts)),
            "number of colours touched": (self.adjacent_color_counts[:, 1:] > 0).sum(1),
        }

    def sum_by_label(self, values: IntegerArray | BoolArray) -> IntArray:
        """Sum (H, W) ``values`` over each segment, and return the (L,) int64 sums."""
        return np.bincount(self.labels.ravel(), values.ravel(), self.label_count).astype(np.int64)

    def propagate_bits[T: np.integer](self, bits: NDArray[T]) -> NDArray[T]:
        """Compute the bitwise OR of ``bits`` over each cell's segment.

        Args:
            bits: (H, W) bit fields.

        Returns:
            An (H, W) array of the same dtype, with 0 at cells that are in no segment.
        """
        unions = np.zeros(self.label_count, bits.dtype)
        np.bitwise_or.at(unions, self.labels.ravel(), bits.ravel())
        unions[~self.is_valid] = 0
        return unions[self.labels]

    def fill_bounding_boxes(self, values: IntegerArray | BoolArray) -> Grid:
        """Fill each segment's bounding box with its value.

        Args:
            values: (L,) colours or flags.

        Returns:
            A new (H, W) grid. Non-rectangular segments are drawn last, in order of decreasing area.
        """
        filled = np.where(self.is_valid, values, 0).astype(np.uint8)[self.labels]
        areas = self.height * self.width
        non_rectangular = np.flatnonzero(self.is_valid & (areas > self.size)).tolist()
        for label in sorted(non_rectangular, key=lambda label: -areas[label]):
            filled[self.get_bounding_box(label)] = values[label]
        return filled

    def get_bounding_box(self, label: int) -> tuple[slice, slice]:
        """Return the row and column slices of the bounding box of segment ``label``."""
        top = self.top[label]
        left = self.left[label]
        return slice(top, top + self.height[label]), slice(left, left + self.width[label])

    def find_max_label(self, values: IntegerArray) -> int:
        """Return the first valid label that maximizes (L,) ``values``; 0 if none is valid."""
        return int(np.where(self.is_valid, values, -np.inf).argmax())

    def _compute_minimum(self, values: IntArray) -> IntArray:
        minima = np.full(self.label_count, MAX_SIDE)
        np.minimum.at(minima, self.labels.ravel(), values.ravel())
        return minima

    def _count_adjacent_colors(self) -> IntArray:
        counts = np.zeros((self.label_count, NUM_COLORS), np.int64)
        for name, direction in DIRECTIONS.items():
            boundary_labels = np.where(self.has_neighbor[name], 0, self.labels)
            neighbor_colors = shift_grid(self.grid, *direction)
            weight = 2 if name in ORTHOGONAL_DIRECTIONS else 1
            counts += weight * count_colors_by_label(
                boundary_labels, neighbor_colors, self.label_count
            )
        return counts

    def _hash_cells(self, symmetry: int) -> IntArray:
        """Hash each cell's position in its bounding box, after applying ``symmetry`` to the box."""
        height, width = self.box_shapes[::-1] if symmetry & SWAP_AXES else self.box_shapes
        rows, cols = self.local_coordinates
        return POSITION_HASHES[transform_cell(symmetry, rows, cols, height, width)]

    def _count_holes(self) -> IntArray:
        """Count holes by the Euler characteristic: 1 - holes = vertices - edges + faces."""
        has_neighbor = self.has_neighbor
        has_right = has_neighbor["right"]
        has_below = has_neighbor["below"]
        edge_counts = self.sum_by_label(has_right) + self.sum_by_label(has_below)
        for side in ("left", "right"):
            is_only_diagonal = has_neighbor[f"down-{side}"] & ~has_neighbor[side] & ~has_below
            edge_counts += self.sum_by_label(is_only_diagonal)
        face_counts = self.sum_by_label(has_right & has_below & has_neighbor["down-right"])
        return (1 - self.size + edge_counts - face_counts).clip(0)

    def _count_equal_keys(self, keys: IntArray) -> IntArray:
        """Count, for each label, the valid segments that have the same key."""
        classes = factorize_keys(keys)
        return np.bincount(classes, self.is_valid).astype(int)[classes]


def find_dividers(grid: Grid) -> tuple[BoolArray, BoolArray]:
    """Find the single-colour rows and columns that divide a grid into panels.

    All dividers have one colour. A foreground colour is preferred to the background, and then the
    colour that gives the most panels.

    Args:
        grid: The (H, W) colours.

    Returns:
        An (H,) mask of rows and a (W,) mask of columns. Both are all False if no colour gives at
        least two panels.
    """
    dividers = np.zeros(grid.shape[0], bool), np.zeros(grid.shape[1], bool)
    best_rank = (False, 1)
    for color in range(NUM_COLORS):
        has_color = grid == color
        rows = has_color.all(1)
        cols = has_color.all(0)
        panel_count = _count_runs(~rows) * _count_runs(~cols)
        rank = (color > 0, panel_count)
        if panel_count > 1 and rank > best_rank:
            dividers = rows, cols
            best_rank = rank
    return dividers


def _count_runs(flags: BoolArray) -> int:
    """Count the maximal runs of True in a 1-D array."""
    return int((flags & ~np.append(False, flags[:-1])).sum())


def _label_panels(grid: Grid) -> IntArray:
    """Label the regions between dividers; without dividers, the squares along the longer side."""
    rows, cols = find_dividers(grid)
    if rows.any() or cols.any():
        return label_components((~rows[:, None] & ~cols).astype(np.uint8))
    return (np.indices(grid.shape) // min(grid.shape)).sum(0) + 1


def build_segmentations(grid: Grid) -> dict[str, Segmentation]:
    """Segment a grid in each way that the features use.

    Args:
        grid: The (H, W) colours, with background 0.

    Returns:
        Segmentations by the name of their segments. An "object" is a 4-connected component of one
        colour, and a "shape" is one of any foreground colours; their "loose" variants are
        8-connected. A "gap" is a component of the background. Features of the earlier
        segmentations cost less.
    """
    rows, cols = build_coordinates(grid.shape)
    labels_by_name = {
        "object": label_components(grid),
        "loose object": label_components(grid, include_diagonals=True),
        "shape": label_components(grid, any_color=True),
        "loose shape": label_components(grid, include_diagonals=True, any_color=True),
        "gap": label_components((grid == 0).astype(np.uint8)),
        "panel": _label_panels(grid),
        "colour": grid.astype(int),
        "row": rows + 1,
        "column": cols + 1,
    }
    return {name: Segmentation(grid, labels) for name, labels in labels_by_name.items()}
