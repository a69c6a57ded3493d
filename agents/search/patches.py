"""Patches: the sub-grids and summaries of an input from which a canvas can be built."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from agents.search.completion import INPAINTED_SOURCE_NAME
from agents.search.features import Feature, Features, IntegerArray
from agents.search.grid_ops import (
    count_colors_by_label,
    factorize_keys,
    find_bounding_box,
    find_dominant_color,
)
from agents.search.scene import Scene
from agents.search.segmentation import Segmentation, find_dividers
from agents.search.tables import (
    NEGATION_COST,
    FeatureMatrix,
    FeatureTable,
    merge_features,
    split_cells,
    unpack_bits,
)
from o2arc_gym.grids import MAX_SIDE, NUM_COLORS, BoolArray, Grid, IntArray, get_grid_shape

INPUT_NAME = "the input"


class PatchVariant(NamedTuple):
    """One way to fill the cells of a patch.

    Attributes:
        suffix: Appended to the patch's name.
        extra_cost: Bits added to the patch's cost.
        grids: One grid per input.
    """

    suffix: str
    extra_cost: float
    grids: list[Grid]


class Patch(NamedTuple):
    """A grid that is extracted from each input in the same way.

    Attributes:
        name: The text that represents it in a rule's description.
        cost: Its description length in bits.
        shapes: (input_count, 2) its height and width in each input.
        generate_variants: Returns its variants. It is lazy, because the shapes alone rule out most
            crops.
    """

    name: str
    cost: float
    shapes: IntArray
    generate_variants: Callable[[], Iterable[PatchVariant]]


class _Inset(NamedTuple):
    """The ``size`` in cells by which a crop shrinks on each side; negative to grow it."""

    suffix: str
    size: int
    extra_cost: float


_INSETS = (
    _Inset("", size=0, extra_cost=0),
    _Inset(", less its rim", size=1, extra_cost=3),
    _Inset(", with a margin", size=-1, extra_cost=4),
)


def build_summary_patches(scenes: Sequence[Scene]) -> list[Patch]:
    """Build the patches that depend on a whole input.

    Args:
        scenes: One scene per input.

    Returns:
        The input itself, then the bounding box of its foreground, then the other summaries.
    """
    patches = []
    for summaries in zip(*map(_generate_summaries, scenes), strict=True):
        grids = [np.array(summary.values, np.uint8) for summary in summaries]
        shapes = np.array([grid.shape for grid in grids])
        variants = [PatchVariant("", 0, grids)]
        patches.append(Patch(summaries[0].name, summaries[0].cost, shapes, variants.copy))
    return patches


def build_crop_patches(scenes: Sequence[Scene], table: FeatureTable) -> list[Patch]:
    """Build a crop to the bounding box of each predicate that is true somewhere in every input.

    Args:
        scenes: One scene per input.
        table: The features of ``scenes``.

    Returns:
        The cheapest patch for each distinct set of boxes, sorted by cost. A crop that keeps every
        input whole is omitted.
    """
    shapes = [get_grid_shape(scene.grid) for scene in scenes]
    predicates = _build_crop_predicates(table)
    masks = split_cells(predicates.values, shapes)
    starts, stops = _find_bounding_boxes(masks)
    is_nonempty = np.all([mask.any((1, 2)) for mask in masks], 0)
    source_names = table.sources.names
    # The inpainted source is absent if it was deduplicated; row 0 is the input itself.
    inpainted_index = 0
    if INPAINTED_SOURCE_NAME in source_names:
        inpainted_index = source_names.index(INPAINTED_SOURCE_NAME)
    inpainted_grids = split_cells(table.sources.values[inpainted_index], shapes)

    def generate_variants(index: int, start: IntArray, stop: IntArray) -> Iterator[PatchVariant]:
        grids = [scene.grid for scene in scenes]
        masked_grids = [
            np.where(mask[index], grid, 0) for grid, mask in zip(grids, masks, strict=True)
        ]
        yield PatchVariant("", 0, _crop_grids(grids, start, stop))
        yield PatchVariant(", alone", 2, _crop_grids(masked_grids, start, stop))
        yield PatchVariant(", restored", 3, _crop_grids(inpainted_grids, start, stop))

    patches_by_box: dict[bytes, Patch] = {}
    for inset in _INSETS:
        inset_starts = starts + inset.size
        inset_stops = stops - inset.size
        crop_shapes = inset_stops - inset_starts
        is_in_bounds = ((inset_starts >= 0) & (crop_shapes > 0) & (inset_stops <= shapes)).all(
            (1, 2)
        )
        is_smaller = (crop_shapes != shapes).any((1, 2))
        for index in np.flatnonzero(is_nonempty & is_in_bounds & is_smaller).tolist():
            key = inset_starts[index].tobytes() + inset_stops[index].tobytes()
            cost = predicates.costs[index] + inset.extra_cost
            if key not in patches_by_box or cost < patches_by_box[key].cost:
                name = f"the crop where {predicates.names[index]}{inset.suffix}"
                variants = partial(
                    generate_variants, index, inset_starts[index], inset_stops[index]
                )
                patches_by_box[key] = Patch(name, cost, crop_shapes[index], variants)
    return sorted(patches_by_box.values(), key=attrgetter("cost"))


def _build_crop_predicates(table: FeatureTable) -> FeatureMatrix[np.bool_]:
    """Unpack the table's predicates, and add "differs from SOURCE" for each source comparison."""
    names, costs, bitsets = table.predicates
    predicates = FeatureMatrix(names, costs, unpack_bits(bitsets, table.sources.values.shape[1]))
    equalities = predicates.select_rows(
        [index for index, name in enumerate(names) if name.endswith("is its colour")]
    )
    inequalities = equalities.derive_features("not ({})", NEGATION_COST, ~equalities.values)
    return merge_features(predicates, inequalities)


def _find_bounding_boxes(masks: Sequence[BoolArray]) -> tuple[IntArray, IntArray]:
    """Return the (F, input_count, 2) starts and exclusive stops of each input's (F, H, W) masks."""
    starts = np.empty((len(masks[0]), len(masks), 2), np.int64)
    stops = np.empty_like(starts)
    for input_index, mask in enumerate(masks):
        for axis, reduced_axis in enumerate((2, 1)):
            is_occupied = np.logical_or.reduce(mask, reduced_axis)
            starts[:, input_index, axis] = is_occupied.argmax(1)
            stops[:, input_index, axis] = is_occupied.shape[1] - is_occupied[:, ::-1].argmax(1)
    return starts, stops


def _crop_grids(grids: Sequence[Grid], starts: IntArray, stops: IntArray) -> list[Grid]:
    return [
        grid[top:bottom, left:right]
        for grid, (top, left), (bottom, right) in zip(grids, starts, stops, strict=True)
    ]


def _generate_summaries(scene: Scene) -> Features:
    """Yield the summaries of one input. Unlike other features, each has its own 2-D shape."""
    grid = scene.grid
    foreground = grid[find_bounding_box(grid > 0)]
    without_empty_lines = grid[grid.any(1)][:, grid.any(0)] if grid.any() else grid
    divider_rows, divider_cols = find_dividers(grid)
    yield Feature(INPUT_NAME, 0, grid)
    yield Feature("the drawing", 3, foreground)
    yield Feature("the input without repeats", 6, _remove_repeated_lines(grid))
    yield Feature("the drawing without repeats", 6, _remove_repeated_lines(foreground))
    yield Feature("the input without empty lines", 6, without_empty_lines)
    yield Feature("the unit that repeats", 6, grid[: _find_period(grid), : _find_period(grid.T)])
    yield Feature("the input without dividers", 6, grid[~divider_rows][:, ~divider_cols])
    yield from _generate_panel_summaries(scene.segmentations["panel"])
    yield from _generate_color_summaries(scene)


def _generate_panel_summaries(panels: Segmentation) -> Features:
    """Yield grids with one cell per panel, and the overlay of all panels."""
    panel_rows = factorize_keys(panels.top[1:])
    panel_cols = factorize_keys(panels.left[1:])
    colors_by_name: dict[str, IntegerArray] = {
        "main colour": find_dominant_color(panels.color_counts),
        "majority": panels.color_counts.argmax(1),
        "count of coloured cells": panels.color_counts[:, 1:].sum(1).clip(max=NUM_COLORS - 1),
    }
    for name, colors in colors_by_name.items():
        summary = np.zeros((panel_rows.max() + 1, panel_cols.max() + 1), np.uint8)
        summary[panel_rows, panel_cols] = colors[1:]
        yield Feature(f"each panel's {name}", 6, summary)
    is_in_panel = panels.labels > 0
    height = int(panels.height[1:].max())
    width = int(panels.width[1:].max())
    local_rows, local_cols = panels.local_coordinates
    positions = local_rows * width + local_cols
    counts = count_colors_by_label(positions[is_in_panel], panels.grid[is_in_panel], height * width)
    overlay = find_dominant_color(counts).reshape(height, width)
    yield Feature("the panels, laid on each other", 6, overlay)


def _generate_color_summaries(scene: Scene) -> Features:
    """Yield sorted columns of colours, a bar chart, and a 1x1 grid for each colour role."""
    color_count = max(scene.counts["colours"], 1)
    colors = np.argsort(-scene.color_counts[1:], kind="stable")[:color_count] + 1
    minority_colors = colors[1:] if color_count > 1 else colors
    yield Feature("the colours, by count", 7, colors[:, None])
    yield Feature("the colours but the commonest, by count", 8, minority_colors[:, None])
    bar_heights = scene.color_counts[colors].clip(1, MAX_SIDE)
    is_in_bar = np.arange(bar_heights.max())[:, None] < bar_heights
    yield Feature("a bar for each colour", 8, np.where(is_in_bar, colors, 0))

    objects = scene.segmentations["loose object"]
    object_colors = find_dominant_color(objects.color_counts)
    labels = np.flatnonzero(objects.is_valid)[:MAX_SIDE] if scene.grid.any() else np.zeros(1, int)
    sort_keys = {"the top": objects.top, "the left": objects.left, "the largest": -objects.size}
    for name, keys in sort_keys.items():
        sorted_labels = labels[np.argsort(keys[labels], kind="stable")]
        yield Feature(f"the objects' colours, from {name}", 8, object_colors[sorted_labels, None])
    for name, color in scene.color_roles.items():
        yield Feature(name, 6, np.full((1, 1), color))


def _remove_repeated_lines(grid: Grid) -> Grid:
    """Remove each row, and then each column, that equals the previous one."""
    rows = grid[np.append(True, (grid[1:] != grid[:-1]).any(1))]
    return rows[:, np.append(True, (rows[:, 1:] != rows[:, :-1]).any(0))]


def _find_period(grid: Grid) -> int:
    """Return the smallest vertical period of ``grid``; its height if it does not repeat."""
    height = len(grid)
    return next(
        period
        for period in range(1, height + 1)
        if (grid[period:] == grid[: height - period]).all()
    )
