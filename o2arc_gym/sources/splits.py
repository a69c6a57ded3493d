"""Assigning grids to splits by a hash of their layout, which is invariant to recolouring."""

import numpy as np

from o2arc_gym.grids import Grid, GridLike, validate_grid
from o2arc_gym.jit import compiled, kernel, mix_bits, offset_pointer

SPLITS = ("train", "test", "validation")
_TEST_INDEX = SPLITS.index("test")
_VALIDATION_INDEX = SPLITS.index("validation")
_TEST_MODULUS = np.uint64(5)
_VALIDATION_MODULUS = np.uint64(10)
_FNV_PRIME = np.uint64(0x100000001B3)


def split_of(grid: GridLike) -> str:
    """Return the split of a grid's layout.

    Args:
        grid: Colours 0-9, shape (H, W).

    Returns:
        "test" for one layout in five, and otherwise "train".

    Raises:
        ValueError: If ``grid`` is invalid.
    """
    return "test" if is_in_split(grid, "test") else "train"


def is_in_split(grid: GridLike, split: str) -> bool:
    """Return whether a grid's layout belongs to a split.

    Args:
        grid: Colours 0-9, shape (H, W).
        split: "train", "test", or "validation", which is one layout in ten and a subset of "train".

    Raises:
        ValueError: If ``grid`` or ``split`` is invalid.
    """
    return _is_in_split(validate_grid(grid), SPLITS.index(validate_split(split)))


def validate_split(split: object) -> str:
    """Return ``split`` as a string, or raise ``ValueError`` if it is not in ``SPLITS``."""
    if split not in SPLITS:
        raise ValueError(f"split is {split!r}; expected 'train', 'test' or 'validation'")
    return str(split)


@compiled
def _compute_layout_hash(grid: Grid) -> np.uint64:
    """Hash the shape, and each cell's position in the palette."""
    cells = offset_pointer(grid, 0)
    positions = 0  # four bits for each colour, which are 0 until its first occurrence
    next_position = 1
    digest = np.uint64(grid.shape[0] << 8 | grid.shape[1])
    for index in range(grid.size):
        shift = 4 * cells[index]
        # Branch-free, because this runs for every cell of every sampled grid.
        is_new_color = (shift != 0) & (positions >> shift & 15 == 0)
        positions |= next_position * is_new_color << shift
        next_position += is_new_color
        digest = (digest ^ np.uint64(positions >> shift & 15)) * _FNV_PRIME
    return mix_bits(digest)


@compiled
def matches_split_index(grid: Grid, split: int) -> bool:
    """Return whether the contiguous (H, W) ``grid`` is in ``SPLITS[split]``, in a kernel."""
    if split == _VALIDATION_INDEX:
        return bool(_compute_layout_hash(grid) % _VALIDATION_MODULUS == 1)
    is_test = bool(_compute_layout_hash(grid) % _TEST_MODULUS == 0)
    return is_test == (split == _TEST_INDEX)


@kernel
def hash_layout(grid: Grid) -> np.uint64:
    """Return a hash of the validated (H, W) ``grid`` that all its recolourings share."""
    return _compute_layout_hash(grid)


@kernel
def _is_in_split(grid: Grid, split_index: int) -> bool:
    return matches_split_index(grid, split_index)
