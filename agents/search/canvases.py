"""Canvases: patches that are tiled, scaled, padded or reduced to a predicted output shape."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from agents.search.features import Feature, Features
from agents.search.grid_ops import (
    SYMMETRIES,
    build_coordinates,
    count_colors_by_label,
    find_dominant_color,
    overlay_grids,
    shift_grid,
)
from agents.search.output_shapes import (
    BASIC_RULE_COUNT,
    ShapePrediction,
    Shapes,
    predict_output_shapes,
)
from agents.search.patches import Patch
from agents.search.scene import Scene
from o2arc_gym.grids import NUM_COLORS, Grid, IntArray, Shape, get_grid_shape

_MAX_PREDICTIONS = 60
_MAX_EXTENDED_PREDICTIONS = 10  # these also get canvases from the input and its foreground
_MAX_BLOCKS = 5
_FALLBACK_SHAPE_COST = 100
_COLOR_CHANGE_COST = 4


class Canvas(NamedTuple):
    """The grids that a decision list recolours.

    Attributes:
        name: The text that represents it in a rule's description.
        cost: Its description length in bits, including that of the shape rule.
        grids: One grid per input, with the predicted output shape.
        tile_shapes: (input_count, 2) the shapes of the patch that it was built from.
    """

    name: str
    cost: float
    grids: list[Grid]
    tile_shapes: IntArray


def build_canvases(
    summaries: Sequence[Patch],
    crops: Sequence[Patch],
    scenes: Sequence[Scene],
    targets: Mapping[int, Grid],
) -> dict[Shapes, list[Canvas]]:
    """Build canvases from the cheapest patches that explain the shapes of ``targets``.

    Args:
        summaries: Summary patches, starting with the input and its foreground.
        crops: Crop patches. Only the basic shape rules are tried on them.
        scenes: One scene per input.
        targets: The known outputs, by input index.

    Returns:
        Canvases, grouped by their shapes. If no shape rule is consistent with ``targets``, the
        other outputs get the shape of the last target, at a high cost.
    """
    counts = np.array([list(scene.counts.values()) for scene in scenes]).T
    predictions = [
        *predict_output_shapes(summaries, counts, targets),
        *predict_output_shapes(crops, counts, targets, BASIC_RULE_COUNT),
    ]
    predictions.sort(key=lambda prediction: prediction.cost + prediction.patch.cost)
    if not predictions:
        last_target = targets[max(targets)]
        shapes = tuple(
            get_grid_shape(targets.get(index, last_target)) for index in range(len(scenes))
        )
        predictions.append(ShapePrediction(_FALLBACK_SHAPE_COST, summaries[0], shapes))

    selected: dict[tuple[str, Shapes], ShapePrediction] = {}
    for prediction in predictions:
        if len(selected) < _MAX_PREDICTIONS:
            selected.setdefault((prediction.patch.name, prediction.shapes), prediction)
    for cost, patch, shapes in list(selected.values())[:_MAX_EXTENDED_PREDICTIONS]:
        for summary in summaries[:2]:
            prediction = ShapePrediction(cost + patch.cost, summary, shapes)
            selected.setdefault((summary.name, shapes), prediction)

    canvases: dict[Shapes, list[Canvas]] = {}
    for prediction in selected.values():
        canvases.setdefault(prediction.shapes, []).extend(_generate_canvases(prediction))
    return canvases


def estimate_residual_bits(grids: Sequence[Grid], targets: Mapping[int, Grid]) -> float:
    """Estimate the code length of the targets, given a canvas.

    It is the conditional entropy of each target colour given the canvas colour, plus a cost for
    each kind of colour change. The colour model is either per grid or shared, whichever is shorter.

    Args:
        grids: The canvas of each input.
        targets: The known outputs, by input index. Each has the shape of its canvas.

    Returns:
        The code length in bits; 0 if every target equals its canvas.
    """
    confusion_matrices = np.stack(
        [count_colors_by_label(grids[index], grid, NUM_COLORS) for index, grid in targets.items()]
    )
    return min(
        _compute_code_length(confusion_matrices), _compute_code_length(confusion_matrices.sum(0))
    )


def _compute_code_length(counts: IntArray) -> float:
    """Return the bits for (..., 10, 10) counts of (canvas colour, target colour)."""
    probabilities = np.maximum(counts, 1) / np.maximum(counts.sum(-1, keepdims=True), 1)
    change_count = np.count_nonzero(counts * ~np.eye(NUM_COLORS, dtype=bool))
    return float(-(counts * np.log2(probabilities)).sum() + _COLOR_CHANGE_COST * change_count)


def _generate_canvases(prediction: ShapePrediction) -> Iterator[Canvas]:
    """Yield a canvas for each variant of the prediction's patch, and each layout."""
    patch = prediction.patch
    base_cost = prediction.cost + patch.cost
    has_other_size = (np.sort(patch.shapes) != np.sort(prediction.shapes)).any()
    is_resized = bool(has_other_size and patch.shapes.max() > 1)
    for variant in patch.generate_variants():
        layouts_by_input = [
            _generate_layouts(grid, shape, is_resized)
            for grid, shape in zip(variant.grids, prediction.shapes, strict=True)
        ]
        for layouts in zip(*layouts_by_input, strict=True):
            yield Canvas(
                name=patch.name + variant.suffix + layouts[0].name,
                cost=base_cost + variant.extra_cost + layouts[0].cost,
                grids=[np.array(layout.values, np.uint8) for layout in layouts],
                tile_shapes=patch.shapes,
            )


def _generate_layouts(grid: Grid, shape: Shape, is_resized: bool) -> Features:
    """Yield grids of ``shape`` that are made from ``grid``. Their names are suffixes."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    yield Feature("", 0, _read_tiled(grid, rows, cols))
    for name, symmetry in SYMMETRIES.items():
        yield Feature(f", {name}", 4, _read_tiled(symmetry.apply_to_grid(grid), rows, cols))
    if is_resized:
        yield from _generate_resized_layouts(grid, shape)
        yield from _generate_reduced_layouts(grid, shape)


def _read_tiled(grid: Grid, rows: IntArray, cols: IntArray) -> Grid:
    return grid[rows % grid.shape[0], cols % grid.shape[1]]


def _generate_resized_layouts(grid: Grid, shape: Shape) -> Features:
    """Yield nearest-neighbour scaling, aligned padding or cropping, and mirrored tilings."""
    height, width = grid.shape
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    yield Feature(", scaled", 1, grid[rows * height // shape[0], cols * width // shape[1]])

    extra_height = height - shape[0]
    extra_width = width - shape[1]
    row_offsets = {"first": 0, "middle": extra_height // 2, "last": extra_height}
    col_offsets = {"first": 0, "middle": extra_width // 2, "last": extra_width}
    for row_anchor, col_anchor in product(row_offsets, col_offsets):
        aligned = shift_grid(grid, row_offsets[row_anchor], col_offsets[col_anchor], shape)
        cost = 2 if row_anchor == col_anchor else 4
        yield Feature(f", at the {row_anchor} row and {col_anchor} column", cost, aligned)
    clamped_rows = (rows + row_offsets["middle"]).clip(0, height - 1)
    clamped_cols = (cols + col_offsets["middle"]).clip(0, width - 1)
    yield Feature(", with its edges drawn out", 4, grid[clamped_rows, clamped_cols])

    mirrored = np.block([[grid, grid[:, ::-1]], [grid[::-1], grid[::-1, ::-1]]])
    phases = {
        "": (0, 0),
        " right": (0, width),
        " down": (height, 0),
        " down and right": (height, width),
    }
    for name, (row_offset, col_offset) in phases.items():
        tiled = _read_tiled(mirrored, rows + row_offset, cols + col_offset)
        yield Feature(f", in mirrored tiles{name}", 4 if name else 3, tiled)


def _generate_reduced_layouts(grid: Grid, shape: Shape) -> Features:
    """Yield downsampling by majority, single blocks of ``grid``, and combinations of its blocks."""
    height, width = grid.shape
    rows, cols = build_coordinates(grid.shape)
    bins = rows * shape[0] // height * shape[1] + cols * shape[1] // width
    counts = count_colors_by_label(bins, grid, shape[0] * shape[1]).reshape(*shape, NUM_COLORS)
    yield Feature(", shrunk", 3, find_dominant_color(counts))
    yield Feature(", shrunk to its majorities", 3, counts.argmax(-1))

    origins = product(_find_block_starts(height, shape[0]), _find_block_starts(width, shape[1]))
    blocks = [shift_grid(grid, top, left, shape) for top, left in origins]
    for index in range(_MAX_BLOCKS):
        block = blocks[index] if index < len(blocks) else np.zeros_like(blocks[0])
        yield Feature(f", block {index + 1}", 3, block)
    overlay = overlay_grids(*blocks)
    foreground_counts = np.count_nonzero(blocks, 0)
    exclusive = np.where(foreground_counts == 1, overlay, 0)
    intersection = np.where(foreground_counts == len(blocks), blocks[0], 0)
    yield Feature(", its blocks over each other", 3, overlay)
    yield Feature(", its blocks under each other", 4, overlay_grids(*blocks[::-1]))
    yield Feature(", where one block alone is coloured", 4, exclusive)
    yield Feature(", where every block is coloured", 4, intersection)


def _find_block_starts(side: int, block_side: int) -> list[int]:
    """Return the offsets of evenly spaced blocks, with one-cell dividers if those fit exactly."""
    if (side + 1) % (block_side + 1) == 0:
        block_count = (side + 1) // (block_side + 1)
    else:
        block_count = max(side // block_side, 1)
    last_start = max(side - block_side, 0)
    return [last_start * index // max(block_count - 1, 1) for index in range(block_count)]
