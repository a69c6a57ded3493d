"""Sources that reduce the colour histogram of a region, such as a cell's row, to one colour."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from agents.search.features import Feature, Features, IntegerArray
from agents.search.grid_ops import (
    build_coordinates,
    compute_edge_distances,
    count_colors_by_label,
    factorize_keys,
    find_dominant_color,
    find_rarest_color,
)
from agents.search.scene import Scene
from o2arc_gym.grids import NUM_COLORS

type _Span = tuple[IntegerArray | int, IntegerArray | int]
"""The start and stop index of a range of rows or columns."""


class _Region(NamedTuple):
    """A region for each cell, as (H, W, 10) colour ``histograms``, with its name and cost."""

    name: str
    cost: float
    histograms: IntegerArray


def generate_pooled_sources(scene: Scene) -> Features:
    """Yield, as (H, W) grids, the most and least frequent colours of each cell's regions."""
    is_other_color = scene.grid[..., None] != np.arange(NUM_COLORS)
    for name, cost, histograms in (*_generate_partitions(scene), *_generate_neighborhoods(scene)):
        other_color = find_dominant_color(histograms * is_other_color)
        yield Feature(f"the main colour of {name}", cost, find_dominant_color(histograms))
        yield Feature(f"the other colour of {name}", cost + 0.5, other_color)
        yield Feature(f"the rarest colour of {name}", cost + 1, find_rarest_color(histograms))
        yield Feature(f"the majority of {name}", cost + 1, histograms.argmax(-1))
    other_color = find_dominant_color(scene.color_counts * is_other_color)
    yield Feature("the other colour, if it has one", 4, np.where(scene.grid > 0, other_color, 0))


def _generate_partitions(scene: Scene) -> Iterator[_Region]:
    """Yield the regions that are equivalence classes of cells."""
    grid = scene.grid
    rows, cols = build_coordinates(grid.shape)
    objects = scene.segmentations["loose object"]
    shapes = scene.segmentations["loose shape"]
    panels = scene.segmentations["panel"]
    size_classes = factorize_keys(np.where(objects.is_valid, objects.size, 0))
    shape_classes = factorize_keys(objects.shape_hashes[0])
    congruence_classes = factorize_keys(objects.shape_hashes.min(0))
    labels_by_cost: dict[int, dict[str, IntegerArray]] = {
        4: {"the grid": np.zeros_like(rows)},
        6: {
            "its row": rows,
            "its column": cols,
            "its shape": scene.segmentations["shape"].labels,
            "its loose shape": shapes.labels,
            "its panel": panels.labels,
        },
        7: {
            "its diagonal": rows + cols[:, ::-1],
            "its other diagonal": rows + cols,
            "its ring": compute_edge_distances(grid.shape),
            "objects of its size": size_classes[objects.labels],
            "objects of its shape": shape_classes[objects.labels],
            "objects of its shape, turned": congruence_classes[objects.labels],
            "its place in like shapes": factorize_keys(
                shapes.shape_hashes[0][shapes.labels], *shapes.local_coordinates
            ),
            "its place in each panel": factorize_keys(panels.labels > 0, *panels.local_coordinates),
            "its shape's row": factorize_keys(shapes.labels, rows),
            "its shape's column": factorize_keys(shapes.labels, cols),
        },
    }
    for cost, labels_by_name in labels_by_cost.items():
        for name, labels in labels_by_name.items():
            yield _Region(name, cost, count_colors_by_label(labels, grid)[labels])


def _generate_neighborhoods(scene: Scene) -> Iterator[_Region]:
    """Yield the regions that overlap: segment boundaries, bounding boxes and square windows."""
    for kind in ("object", "gap"):
        segments = scene.segmentations[kind]
        adjacent_counts = np.where(segments.is_valid[:, None], segments.adjacent_color_counts, 0)
        yield _Region(f"what its {kind} touches", 7, adjacent_counts[segments.labels])

    objects = scene.segmentations["loose object"]
    one_hot = (scene.grid[..., None] == np.arange(NUM_COLORS)).astype(np.int8)
    summed_area = np.pad(one_hot.cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0)))
    row_span = objects.top[objects.labels], (objects.top + objects.height)[objects.labels]
    col_span = objects.left[objects.labels], (objects.left + objects.width)[objects.labels]
    full_span = (0, -1)
    rectangles: dict[str, tuple[_Span, _Span]] = {
        "bounds": (row_span, col_span),
        "rows": (row_span, full_span),
        "columns": (full_span, col_span),
    }
    for name, ((top, bottom), (left, right)) in rectangles.items():
        histograms = summed_area[bottom, right] - summed_area[top, right]
        histograms += summed_area[top, left] - summed_area[bottom, left]
        yield _Region(f"its object's {name}", 7, histograms)

    for side in (3, 5):
        histograms = ndimage.correlate1d(one_hot, np.ones(side), axis=0, mode="constant")
        histograms = ndimage.correlate1d(histograms, np.ones(side), axis=1, mode="constant")
        yield _Region(f"the {side}x{side} around it", 5.5 + side / 2, histograms)
