"""Per-cell predicates, and the integer attributes that ``tables`` compares with constants."""

from itertools import chain

import numpy as np
from scipy import ndimage

from agents.search.features import Feature, Features
from agents.search.grid_ops import (
    DIRECTION_GROUPS,
    DIRECTIONS,
    build_coordinates,
    compute_edge_distances,
    shift_grid,
)
from agents.search.relations import generate_relation_predicates
from agents.search.scene import Scene
from agents.search.segmentation import Segmentation
from o2arc_gym.grids import Grid
from o2arc_gym.symmetry import Symmetry

UNDEFINED = -1
"""The value of a segment attribute at a cell that is in no segment."""
_AXIS_NAMES = ("row", "column")


def generate_predicates(scene: Scene) -> Features:
    """Yield every mask of ``scene``, except those derived from sources or integer attributes."""
    yield from generate_relation_predicates(scene)
    yield from _generate_segment_predicates(scene)
    yield from _generate_square_predicates(scene.grid)
    yield from _generate_position_predicates(scene.grid.shape)


def generate_attributes(scene: Scene) -> Features:
    """Yield the (H, W) integer attributes of ``scene``.

    Args:
        scene: The grid to describe.

    Yields:
        Counts, coordinates, distances and shape hashes. A value is ``UNDEFINED`` where the
        attribute does not apply.
    """
    grid = scene.grid
    neighbors = {name: shift_grid(grid, *direction) for name, direction in DIRECTIONS.items()}
    for group in ("sides", "corners", "eight ways"):
        colors = np.stack([neighbors[name] for name in DIRECTION_GROUPS[group]])
        is_equal = colors == grid
        masks = {"coloured": colors > 0, "like": is_equal, "unlike": (colors > 0) & ~is_equal}
        for kind, mask in masks.items():
            yield Feature(f"the number of {kind} cells in its {group}", 6, mask.sum(0))
    for kind_rank, (kind, segments) in enumerate(scene.segmentations.items()):
        attributes = segments.measurements | {
            "form": segments.shape_hashes[0],
            "form when turned": segments.shape_hashes.min(0),
        }
        for rank, (name, values) in enumerate(attributes.items()):
            cell_values = np.where(segments.is_valid, values, UNDEFINED)[segments.labels]
            yield Feature(f"its {kind}'s {name}", 5 + min(kind_rank, 2) + min(rank, 2), cell_values)
    for axis, position, side in zip(_AXIS_NAMES, np.indices(grid.shape), grid.shape, strict=True):
        yield Feature(f"its {axis}", 6.5, position)
        yield Feature(f"its {axis} from the end", 6.5, side - 1 - position)
        yield Feature(f"its {axis} modulo 3", 8, position % 3)
    for metric in ("chessboard", "taxicab"):
        for name, mask in (("a colour", grid == 0), ("the background", grid > 0)):
            distances = ndimage.distance_transform_cdt(mask, metric)
            yield Feature(f"its {metric} distance to {name}", 7.5, distances)


def _generate_segment_predicates(scene: Scene) -> Features:
    for rank, (kind, segments) in enumerate(scene.segmentations.items()):
        base_cost = 6 + min(rank, 2)
        label_features = chain(
            _generate_extremum_flags(kind, base_cost, segments),
            _generate_geometry_flags(kind, base_cost, segments),
        )
        for name, cost, flags in label_features:
            yield Feature(name, cost, np.logical_and(flags, segments.is_valid)[segments.labels])
        if kind not in _AXIS_NAMES:
            yield from _generate_local_position_predicates(kind, base_cost, segments)


def _generate_extremum_flags(kind: str, base_cost: float, segments: Segmentation) -> Features:
    """Yield (label_count,) flags for the rank and parity of each measurement."""
    measurements = segments.measurements | {"row": segments.top, "column": segments.left}
    has_segments = segments.is_valid.any()
    prefix = f"its {kind} has"
    for rank, (name, values) in enumerate(measurements.items()):
        distinct = np.unique(values[segments.is_valid]) if has_segments else np.array([UNDEFINED])
        cost = base_cost + min(rank, 2)
        yield Feature(f"{prefix} the highest {name}", cost, values == distinct[-1])
        yield Feature(f"{prefix} the lowest {name}", cost, values == distinct[0])
        if rank < 2:
            second_highest = distinct[max(len(distinct) - 2, 0)]
            yield Feature(f"{prefix} the second highest {name}", cost + 2, values == second_highest)
        if rank < 3:
            yield Feature(f"{prefix} an odd {name}", cost + 1.5, values % 2 == 1)


def _generate_geometry_flags(kind: str, base_cost: float, segments: Segmentation) -> Features:
    """Yield (label_count,) flags for each segment's shape, position and symmetry."""
    labels = segments.labels
    first_label = labels.flat[(labels > 0).argmax()]
    is_symmetric = segments.pattern_hashes == segments.pattern_hashes[Symmetry.IDENTITY]
    flags_by_name = {
        "is a rectangle": segments.size == segments.measurements["area"],
        "reaches the edge": segments.sum_by_label(compute_edge_distances(labels.shape) == 0) > 0,
        "is as high as wide": segments.height == segments.width,
        "is higher than wide": segments.height > segments.width,
        "is the first": np.arange(segments.label_count) == first_label,
        "is one colour": (segments.color_counts > 0).sum(1) == 1,
        "is its own reflecty": is_symmetric[Symmetry.REFLECTY],
        "is its own reflectx": is_symmetric[Symmetry.REFLECTX],
        "is its own transpose": is_symmetric[Symmetry.TRANSPOSE],
    }
    for rank, (name, flags) in enumerate(flags_by_name.items()):
        yield Feature(f"its {kind} {name}", base_cost + min(rank // 2, 2), flags)


def _generate_local_position_predicates(
    kind: str, base_cost: float, segments: Segmentation
) -> Features:
    """Yield masks for a cell's position relative to its segment's bounding box."""
    is_in_segment = segments.labels > 0
    is_in_box = segments.fill_bounding_boxes(segments.is_valid) > 0
    is_interior = is_in_segment & np.all(list(segments.has_neighbor.values()), 0)
    yield Feature(f"it is within some {kind}'s bounds", base_cost + 1, is_in_box)
    yield Feature(f"it is inside its {kind}", base_cost + 1, is_interior)
    is_center = is_in_segment
    axes = zip(_AXIS_NAMES, segments.local_coordinates, segments.box_shapes, strict=True)
    for axis, position, side in axes:
        masks = {
            "first": position == 0,
            "last": position == side - 1,
            "middle": abs(2 * position - side + 1) <= 1,
            "earlier": 2 * position < side - 1,
            "later": 2 * position >= side,
            "odd": position % 2 > 0,
        }
        is_center = is_center & masks["middle"]
        for position_name, mask in masks.items():
            name = f"it is in the {position_name} {axis} of its {kind}"
            yield Feature(name, base_cost + 3, mask & is_in_segment)
    is_aligned = is_center.any(0, keepdims=True) | is_center.any(1, keepdims=True)
    yield Feature(f"it is the centre of its {kind}", base_cost + 2, is_center)
    yield Feature(f"it is in line with some {kind}'s centre", base_cost + 3, is_aligned)


def _generate_square_predicates(grid: Grid) -> Features:
    for side in (2, 3):
        for name, mask in (("coloured", grid > 0), ("background", grid == 0)):
            is_in_square = ndimage.binary_opening(mask, np.ones((side, side), bool))
            yield Feature(f"it is in a {name} {side}x{side} square", 6 + side, is_in_square)


def _generate_position_predicates(shape: tuple[int, ...]) -> Features:
    """Yield the masks that depend only on a cell's coordinates in a grid of ``shape``."""
    rows, cols = build_coordinates(shape)
    for axis, position, side in zip(_AXIS_NAMES, (rows, cols), shape, strict=True):
        yield Feature(f"its {axis} is before the middle", 7, 2 * position < side - 1)
        yield Feature(f"its {axis} is after the middle", 7, 2 * position > side - 1)
        yield Feature(f"its {axis} is the middle one", 8, position == (side - 1) // 2)
        yield Feature(f"its {axis} is odd", 8, position % 2 == 1)
        yield Feature(f"its {axis} is odd, from the end", 9, (side - position) % 2 == 1)
    edge_distances = compute_edge_distances(shape)
    reversed_cols = cols[:, ::-1]
    yield Feature("it is on the edge", 6, edge_distances == 0)
    yield Feature("it is in the middle", 7, edge_distances == edge_distances.max())
    yield Feature("it is on an odd ring", 8, edge_distances % 2 == 1)
    yield Feature("it is on the diagonal", 8, rows == cols)
    yield Feature("it is on the other diagonal", 8, rows == reversed_cols)
    yield Feature("it is on either diagonal", 9, (rows == cols) | (rows == reversed_cols))
    yield Feature("it is above the diagonal", 8, rows < cols)
    yield Feature("it is above the other diagonal", 8, rows < reversed_cols)
    yield Feature("it is on an odd square", 8, (rows + cols) % 2 == 1)
