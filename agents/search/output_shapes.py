"""Rules that predict an output's height and width from those of a patch."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agents.search.patches import Patch
from o2arc_gym.grids import MAX_SIDE, Grid, IntArray, Shape

BASIC_RULE_COUNT = 14
"""How many side rules are tried on crops. They use neither a constant nor a count."""
_TRANSPOSE_COST = 2

type Shapes = tuple[Shape, ...]
"""One (height, width) per input."""


class ShapePrediction(NamedTuple):
    """Output shapes that are computed from the shapes of a patch.

    Attributes:
        cost: The description length of the shape rule in bits, without the cost of ``patch``.
        patch: The patch that the rule is applied to.
        shapes: The predicted shape of each output.
    """

    cost: float
    patch: Patch
    shapes: Shapes


class _SideRule(NamedTuple):
    """A rule's predicted ``lengths``, with shape (patch_count, input_count), and its cost."""

    cost: float
    lengths: NDArray[np.number]


def predict_output_shapes(
    patches: Sequence[Patch],
    counts: IntArray,
    targets: Mapping[int, Grid],
    max_rule_count: int | None = None,
) -> Iterator[ShapePrediction]:
    """Find the shape rules that are consistent with the known outputs.

    Args:
        patches: The patches whose sides the rules read.
        counts: (count_kind, input_count) the values of ``Scene.counts``.
        targets: The known outputs, by input index.
        max_rule_count: Try only this many side rules; None for all.

    Yields:
        A prediction for each patch and each pair of a height rule and a width rule that gives the
        shape of every target, and a valid shape for every other input.
    """
    if not patches:
        return
    patch_shapes = np.array([patch.shapes for patch in patches])
    target_shapes = np.array([target.shape for target in targets.values()])
    for transpose_cost, shapes in ((0, patch_shapes), (_TRANSPOSE_COST, patch_shapes[..., ::-1])):
        rules_by_axis = []
        for axis in (0, 1):
            rules = _generate_side_rules(shapes[..., axis], counts, target_shapes[0, axis])
            rules_by_axis.append(list(rules)[:max_rule_count])
        costs = [rule.cost for rule in rules_by_axis[0]]
        # (2, rule_count, patch_count, input_count)
        lengths = np.array([[rule.lengths for rule in rules] for rules in rules_by_axis])
        is_consistent = (lengths[..., list(targets)] == target_shapes.T[:, None, None]).all(3)
        is_consistent &= ((lengths % 1 == 0) & (lengths >= 1) & (lengths <= MAX_SIDE)).all(3)
        for index in np.flatnonzero(is_consistent.any(1).all(0)).tolist():
            height_rules, width_rules = map(np.flatnonzero, is_consistent[:, :, index])
            for height_rule, width_rule in product(height_rules, width_rules):
                heights = lengths[0, height_rule, index].astype(int).tolist()
                widths = lengths[1, width_rule, index].astype(int).tolist()
                cost = costs[height_rule] + transpose_cost
                if width_rule != height_rule:
                    cost += costs[width_rule] + 1
                output_shapes = tuple(zip(heights, widths, strict=True))
                yield ShapePrediction(cost, patches[index], output_shapes)


def _generate_side_rules(sides: IntArray, counts: IntArray, constant: int) -> Iterator[_SideRule]:
    """Yield each rule for one side of the output, starting with the basic rules."""
    yield _SideRule(0, sides)
    for factor in range(2, 6):
        yield _SideRule(2 + factor / 2, sides * factor)
        yield _SideRule(2 + factor / 2, sides / factor)
    yield _SideRule(4, sides * sides)
    yield _SideRule(5, sides + 2)
    yield _SideRule(5, 2 * sides - 1)
    yield _SideRule(6, 2 * sides + 1)
    yield _SideRule(6, 2 * sides - 2)

    yield _SideRule(4.5, np.full_like(sides, constant))
    for factor in range(2, 6):  # tiles that are separated by dividers, or share an edge
        yield _SideRule(3 + factor / 2, (sides + 1) / factor - 1)
        yield _SideRule(5 + factor / 2, (sides + 1) * factor + 1)
        yield _SideRule(5 + factor / 2, (sides - 1) * factor + 1)
    for difference in (-2, -1, 1, 3, 4):
        yield _SideRule(6, sides + difference)
    for count in counts:
        yield _SideRule(6, np.full_like(sides, count))
        yield _SideRule(7, sides * count)
