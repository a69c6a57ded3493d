"""Predicates that relate a cell to a reference set of cells, such as a colour or an object.

Each reference set is one bit of a uint16 per cell, so one array operation evaluates a relation for
all of them. A relation's name is a template, with ``{}`` for the name of the reference set.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.search.features import Feature, Features
from agents.search.grid_ops import (
    AXES,
    DIAGONAL_DIRECTIONS,
    DIRECTION_GROUPS,
    DIRECTIONS,
    ORTHOGONAL_DIRECTIONS,
    cast_ray,
    shift_grid,
)
from agents.search.scene import Scene
from o2arc_gym.grids import NUM_COLORS, BoolArray

type _BitFields = NDArray[np.uint16]

_REFERENCE_ROLES = ("the commonest colour", "the rarest colour", "the second commonest colour")


class _ReferenceSet(NamedTuple):
    """An (H, W) ``mask`` of cells. Its ``cost`` is added to that of each relation."""

    name: str
    cost: float
    mask: BoolArray


class _Relation(NamedTuple):
    """A relation to every reference set, as ``bits`` that broadcast to (H, W)."""

    name_template: str
    cost: float
    bits: _BitFields


def generate_relation_predicates(scene: Scene) -> Features:
    """Yield a mask of ``scene`` for each combination of a relation and a reference set."""
    references = _build_reference_sets(scene)
    bit_values = (1 << np.arange(len(references), dtype=np.uint16))[:, None, None]
    bits = _unite_bits(bit_values * np.stack([reference.mask for reference in references]))
    for name_template, cost, relation_bits in _generate_relations(scene, bits):
        masks = (relation_bits & bit_values) > 0
        for reference, mask in zip(references, masks, strict=True):
            yield Feature(name_template.format(reference.name), cost + reference.cost, mask)


def _build_reference_sets(scene: Scene) -> list[_ReferenceSet]:
    grid = scene.grid
    objects = scene.segmentations["loose object"]
    is_foreground = grid > 0
    references = [
        _ReferenceSet(f"colour {color}", 0, grid == scene.color_map[color])
        for color in range(NUM_COLORS)
    ]
    for rank, role in enumerate(_REFERENCE_ROLES):
        has_role = grid == scene.color_roles[role]
        references.append(_ReferenceSet(role, rank / 2, is_foreground & has_role))
    is_singleton = objects.size[objects.labels] == 1
    is_largest = objects.labels == objects.find_max_label(objects.size)
    return [
        *references,
        _ReferenceSet("a lone cell", 1, is_foreground & is_singleton),
        _ReferenceSet("the largest object", 1, is_foreground & is_largest),
        _ReferenceSet("a coloured cell", -1.5, is_foreground),
    ]


def _generate_relations(scene: Scene, bits: _BitFields) -> Iterator[_Relation]:
    """Yield every relation. ``bits`` has each cell's membership of the reference sets."""
    neighbors = {name: shift_grid(bits, *direction) for name, direction in DIRECTIONS.items()}
    yield _Relation("it is {}", 4.5, bits)
    yield _Relation("the grid has {}", 9, np.bitwise_or.reduce(bits, None, keepdims=True))
    yield from _generate_ray_relations(scene, bits, neighbors)
    yield from _generate_projection_relations(bits)
    yield _Relation("it is enclosed by {}", 7.5, _find_enclosed_cells(bits))
    for kind in ("shape", "loose shape", "panel"):
        yield _Relation(f"its {kind} has {{}}", 9, scene.segmentations[kind].propagate_bits(bits))
    for kind in ("object", "loose object", "gap"):
        directions = DIRECTIONS if kind == "loose object" else ORTHOGONAL_DIRECTIONS
        adjacent = _unite_bits(neighbors[name] for name in directions)
        segment_bits = scene.segmentations[kind].propagate_bits(adjacent)
        yield _Relation(f"its {kind} touches {{}}", 9.5, segment_bits)


def _generate_ray_relations(
    scene: Scene, bits: _BitFields, neighbors: dict[str, _BitFields]
) -> Iterator[_Relation]:
    """Yield the relations to cells in the same row, column or diagonal, and to nearby cells."""
    rays: dict[str, _BitFields] = {
        name: cast_ray(bits, step, np.bitwise_or) for name, step in DIRECTIONS.items()
    }
    foreground_bits = np.where(scene.grid > 0, bits, 0)
    first_hits = {
        name: cast_ray(foreground_bits, step) for name, step in ORTHOGONAL_DIRECTIONS.items()
    }
    for name, (row_step, col_step) in DIRECTIONS.items():
        second_neighbor = shift_grid(bits, 2 * row_step, 2 * col_step)
        ray_cost = 10 if name in DIAGONAL_DIRECTIONS else 9
        yield _Relation(f"{{}} is just {name}", 10, neighbors[name])
        yield _Relation(f"{{}} is two steps {name}", 12, second_neighbor)
        yield _Relation(f"{{}} is straight {name}", ray_cost, rays[name])
        if name in ORTHOGONAL_DIRECTIONS:
            yield _Relation(f"the next colour {name} is {{}}", 10.5, first_hits[name])

    for group, names in DIRECTION_GROUPS.items():
        cost = 10 if "diagonal" in group else 9
        adjacent_cost = cost if group in AXES else cost - 1
        adjacent = _unite_bits(neighbors[name] for name in names)
        collinear = bits | _unite_bits(rays[name] for name in names)
        yield _Relation(f"{{}} is beside it in its {group}", adjacent_cost, adjacent)
        yield _Relation(f"{{}} is in line with its {group}", cost, collinear)

    dilated = bits | _unite_bits(neighbors.values())
    dilated_twice = _unite_bits(shift_grid(dilated, *step) for step in DIRECTIONS.values())
    yield _Relation("{} is within two steps", 10, dilated_twice)

    between: dict[str, _BitFields] = {
        axis: rays[first] & rays[second] for axis, (first, second) in AXES.items()
    }
    between["row or column"] = between["row"] | between["column"]
    between["row and column"] = between["row"] & between["column"]
    between["diagonals"] = between["diagonal"] | between["other diagonal"]
    for name, between_bits in between.items():
        yield _Relation(f"{{}} is on both sides in its {name}", 9.5, between_bits)
    yield _Relation("the next colour on some side is {}", 10, _unite_bits(first_hits.values()))


def _generate_projection_relations(bits: _BitFields) -> Iterator[_Relation]:
    """Yield the relations that depend only on which rows and columns contain a reference set."""
    row_bits: _BitFields = np.bitwise_or.reduce(bits, 1, keepdims=True)
    col_bits: _BitFields = np.bitwise_or.reduce(bits, 0, keepdims=True)
    yield _Relation("{} is in its row and its column", 10, row_bits & col_bits)
    open_half_planes = []
    closed_half_planes = []
    for name, direction in ORTHOGONAL_DIRECTIONS.items():
        projection = row_bits if name in AXES["column"] else col_bits
        half_plane = cast_ray(projection, direction, np.bitwise_or)
        yield _Relation(f"{{}} is somewhere {name}", 10, half_plane)
        open_half_planes.append(half_plane)
        closed_half_planes.append(half_plane | projection)
    yield _Relation("it is within the bounds of {}", 8, reduce(np.bitwise_and, closed_half_planes))
    yield _Relation("it is inside the bounds of {}", 9, reduce(np.bitwise_and, open_half_planes))


def _find_enclosed_cells(bits: _BitFields) -> _BitFields:
    """Flood-fill from the edge with each set as the obstacle, and return the unreachable cells."""
    reachable = ~np.pad(~np.zeros_like(bits), 1)  # every bit is set on the padding only
    while True:
        vertical = reachable[:-2, 1:-1] | reachable[2:, 1:-1]
        horizontal = reachable[1:-1, :-2] | reachable[1:-1, 2:]
        expanded = ~bits & (vertical | horizontal)
        if np.array_equal(expanded, reachable[1:-1, 1:-1]):
            return ~expanded & ~bits
        reachable[1:-1, 1:-1] = expanded


def _unite_bits(arrays: Iterable[_BitFields]) -> _BitFields:
    return reduce(np.bitwise_or, arrays)
