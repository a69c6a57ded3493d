"""Features that give a canvas access to its input, and to other canvases of the same shape."""

from collections.abc import Mapping, Sequence

import numpy as np

from agents.search.canvases import Canvas
from agents.search.features import Feature, Features, IntegerArray
from agents.search.grid_ops import build_coordinates
from agents.search.scene import Scene
from agents.search.segmentation import POSITION_HASHES
from agents.search.tables import (
    FeatureMatrix,
    FeatureTable,
    build_comparison_predicates,
    build_source_predicates,
    merge_features,
    stack_features,
)
from o2arc_gym.grids import Grid, Shape, get_grid_shape
from o2arc_gym.symmetry import Symmetry

_CANVAS_SOURCE_COST = 3
_MAX_COLOR_TESTED_CANVASES = 4


def add_input_features(
    table: FeatureTable, canvas: Canvas, alternatives: Sequence[Canvas], scenes: Sequence[Scene]
) -> FeatureTable:
    """Extend a canvas's table with features that its own grids do not determine.

    Args:
        table: The features of ``canvas.grids``. Not modified.
        canvas: The canvas to recolour.
        alternatives: At least one canvas of the same shapes, the best first. Each becomes a source,
            and the first few also get a predicate for each colour.
        scenes: The scene of each input.

    Returns:
        A new table, which also has the negation of every predicate.
    """
    shapes = [get_grid_shape(grid) for grid in canvas.grids]
    min_cost = min(canvas.cost, *(alternative.cost for alternative in alternatives))
    canvas_sources = FeatureMatrix(
        [alternative.name for alternative in alternatives],
        np.array([other.cost - min_cost + _CANVAS_SOURCE_COST for other in alternatives]),
        np.stack([np.concatenate(alternative.grids, None) for alternative in alternatives]),
    )
    input_sources = stack_features(map(_generate_input_sources, scenes), shapes, np.uint8)
    sources = merge_features(canvas_sources, input_sources)

    tested_canvases = alternatives[:_MAX_COLOR_TESTED_CANVASES]
    masks_by_input = []
    attributes_by_input = []
    for index, (scene, shape) in enumerate(zip(scenes, shapes, strict=True)):
        grids_by_name = {other.name: other.grids[index] for other in tested_canvases}
        tile_shape = canvas.tile_shapes[index]
        masks_by_input.append(_generate_input_predicates(scene, shape, grids_by_name))
        attributes_by_input.append(_generate_input_attributes(scene, shape, tile_shape))
    predicates = [
        *build_source_predicates(sources, table.sources.values[0]),
        stack_features(masks_by_input, shapes, np.bool_),
        build_comparison_predicates(stack_features(attributes_by_input, shapes, np.int64), shapes),
    ]
    return table.add_features(sources, predicates)


def _generate_input_sources(scene: Scene) -> Features:
    for name, color in scene.color_roles.items():
        yield Feature(f"{name} of the input", 7, color)


def _generate_input_predicates(
    scene: Scene, shape: Shape, grids_by_name: Mapping[str, Grid]
) -> Features:
    """Yield the input's counts in unary, its global flags, and other canvases' colours."""
    height, width = shape
    rows, cols = build_coordinates(shape)
    scan_orders = {
        "from the top": rows * width + cols,
        "from the bottom": rows[::-1] * width + cols,
        "down the left": cols * height + rows,
    }
    for rank, (name, count) in enumerate(scene.counts.items()):
        for order_name, positions in scan_orders.items():
            yield Feature(f"it counts the {name} {order_name}", 8 + min(rank, 3), positions < count)
    for symmetry in (Symmetry.REFLECTY, Symmetry.REFLECTX, Symmetry.TRANSPOSE):
        is_symmetric = np.array_equal(scene.grid, symmetry.apply_to_grid(scene.grid))
        yield Feature(f"the input is its own {symmetry.name.lower()}", 8, is_symmetric)
    for color, mapped_color in enumerate(scene.color_map):
        yield Feature(f"the input has colour {color}", 9, scene.color_counts[mapped_color] > 0)
    for name, grid in grids_by_name.items():
        for color, mapped_color in enumerate(scene.color_map):
            yield Feature(f"{name} is colour {color}", 9, grid == mapped_color)
        for role in ("the commonest colour", "the rarest colour"):
            yield Feature(f"{name} is {role}", 8, grid == scene.color_roles[role])


def _generate_input_attributes(scene: Scene, shape: Shape, tile_shape: IntegerArray) -> Features:
    """Yield each cell's tile index, the input's counts, and a hash of the input's foreground."""
    rows, cols = build_coordinates(shape)
    tile_height, tile_width = tile_shape
    tile_rows = rows // tile_height
    tile_cols = cols // tile_width
    tiles_per_row = tile_cols.max() + 1
    yield Feature("its tile's row", 5, tile_rows)
    yield Feature("its tile's column", 5, tile_cols)
    yield Feature("its tile", 5, tile_rows * tiles_per_row + tile_cols)
    for name, count in scene.counts.items():
        yield Feature(f"the number of {name}", 7, count)
    yield Feature("the input's form", 6, POSITION_HASHES[np.nonzero(scene.grid)].sum())
