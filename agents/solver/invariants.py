"""Invariants: properties of an (input, output) pair that are equal in all demonstrations."""

from collections.abc import Sequence

import numpy as np

from o2arc_gym.grids import NUM_COLORS, Grid, Pair, find_most_frequent_color
from o2arc_gym.objects.components import label_components
from o2arc_gym.symmetry import Symmetry


def count_violated_invariants(
    demonstrations: Sequence[Pair], input: Grid, answers: Sequence[Grid]
) -> list[int]:
    """Count the invariants of the demonstrations that each candidate output violates.

    Args:
        demonstrations: At least one (input, target) pair.
        input: The (H, W) test input.
        answers: Candidate outputs for ``input``.

    Returns:
        One count per answer. A cell-wise invariant is violated by an answer whose shape differs
        from that of ``input``.
    """
    first, *others = (_compute_properties(*pair) for pair in demonstrations)
    invariants = {
        name: value
        for name, value in first.items()
        if all(properties.get(name) == value for properties in others)
    }
    violation_counts = []
    for answer in answers:
        properties = _compute_properties(input, answer)
        violated = [name for name, value in invariants.items() if properties.get(name) != value]
        violation_counts.append(len(violated))
    return violation_counts


def _compute_properties(input: Grid, output: Grid) -> dict[str, object]:
    """Compute a pair's properties by name. The cell-wise ones require equal shapes."""
    input_counts = np.bincount(input.ravel(), minlength=NUM_COLORS)
    output_counts = np.bincount(output.ravel(), minlength=NUM_COLORS)
    background = 0 if input_counts[0] else int(find_most_frequent_color(input))
    color_count = int(np.count_nonzero(output_counts))
    object_count = _count_objects(output, background)
    background_change = int(output_counts[background] - input_counts[background])
    properties: dict[str, object] = {
        "is_unchanged": np.array_equal(input, output),
        "added_colors": np.flatnonzero((output_counts > 0) & (input_counts == 0)).tolist(),
        "removed_colors": np.flatnonzero((input_counts > 0) & (output_counts == 0)).tolist(),
        "colors": np.flatnonzero(output_counts).tolist(),
        "color_count": color_count,
        "color_count_change": color_count - int(np.count_nonzero(input_counts)),
        "is_monochrome": color_count == 1,
        "keeps_histogram": np.array_equal(input_counts, output_counts),
        "background_count": int(output_counts[background]),
        "background_change": background_change,
        "background_change_sign": int(np.sign(background_change)),
        "object_count": object_count,
        "object_count_change": object_count - _count_objects(input, background),
        "symmetries": [
            np.array_equal(output, symmetry.apply_to_grid(output)) for symmetry in Symmetry
        ],
        "background_mask": (output == background).tolist(),
    }
    if input.shape == output.shape:
        is_changed = input != output
        properties |= {
            "changed_count": int(is_changed.sum()),
            "changes_background": bool(is_changed[input == background].any()),
            "changes_foreground": bool(is_changed[input != background].any()),
            "erases_cells": bool((is_changed & (output == background)).any()),
        }
    return properties


def _count_objects(grid: Grid, background: int) -> int:
    """Count the 4-connected single-colour components of every colour except ``background``."""
    return int(label_components(np.where(grid == background, 0, grid + 1)).max())
