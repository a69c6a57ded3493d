"""Data augmentation of a whole task: one symmetry and one colour permutation for all its grids."""

from collections.abc import Sequence

import numpy as np

from o2arc_gym.grids import NUM_COLORS, Grid, Pair
from o2arc_gym.symmetry import Symmetry


def sample_color_permutation(rng: np.random.Generator) -> Grid:
    """Draw from ``rng`` a (10,) uint8 permutation of the colours that keeps black fixed."""
    return np.append(0, 1 + rng.permutation(NUM_COLORS - 1)).astype(np.uint8)


def augment_pairs(pairs: Sequence[Pair], symmetry: int, color_map: Grid) -> list[Pair]:
    """Apply the same transform to every grid of a task.

    Args:
        pairs: The (input, target) grids. Not modified.
        symmetry: The value of a ``Symmetry``.
        color_map: (10,) the new value of each colour.

    Returns:
        The transformed pairs.
    """
    transform = Symmetry(symmetry).apply_to_grid
    return [(color_map[transform(input)], color_map[transform(target)]) for input, target in pairs]
