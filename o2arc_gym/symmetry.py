"""The eight rotations and reflections of a grid: the dihedral group D4."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Action
from o2arc_gym.grids import Grid
from o2arc_gym.jit import inlined

# The bits of a `Symmetry`.
FLIP_COLS = 1
FLIP_ROWS = 2
SWAP_AXES = 4


class Symmetry(IntEnum):
    """A rotation or reflection, encoded in three bits.

    ``SWAP_AXES`` transposes the grid. After that, ``FLIP_ROWS`` reverses the order of the rows, and
    ``FLIP_COLS`` that of the columns. ``ROTATE`` is 90 degrees clockwise.
    """

    IDENTITY = 0
    ROTATE = SWAP_AXES | FLIP_COLS
    REFLECTY = FLIP_COLS
    REFLECTX = FLIP_ROWS
    ROTATE_180 = FLIP_ROWS | FLIP_COLS
    TRANSPOSE = SWAP_AXES
    ANTI_TRANSPOSE = SWAP_AXES | FLIP_ROWS | FLIP_COLS
    ROTATE_BACK = SWAP_AXES | FLIP_ROWS

    def apply_to_grid[T: np.generic](self, grid: NDArray[T]) -> NDArray[T]:
        """Return a transformed view of the 2-D array ``grid``."""
        image = grid.T if self & SWAP_AXES else grid
        row_step = -1 if self & FLIP_ROWS else 1
        col_step = -1 if self & FLIP_COLS else 1
        return image[::row_step, ::col_step]

    def apply_to_shift(self, down: int, right: int) -> tuple[int, int]:
        """Return the transformed displacement (``down``, ``right``)."""
        return transform_cell(self, down, right, 1, 1)  # a 1x1 image is centered on the origin

    @property
    def actions(self) -> tuple[Action, ...]:
        """A shortest action sequence that applies this symmetry to a square canvas."""
        return _SYMMETRY_ACTIONS[self]


_SYMMETRY_ACTIONS: dict[Symmetry, tuple[Action, ...]] = {
    Symmetry.IDENTITY: (),
    Symmetry.ROTATE: (Action.ROTATE,),
    Symmetry.REFLECTY: (Action.REFLECTY,),
    Symmetry.REFLECTX: (Action.REFLECTX,),
    Symmetry.ROTATE_180: (Action.REFLECTX, Action.REFLECTY),
    Symmetry.TRANSPOSE: (Action.ROTATE, Action.REFLECTY),
    Symmetry.ANTI_TRANSPOSE: (Action.ROTATE, Action.REFLECTX),
    Symmetry.ROTATE_BACK: (Action.ROTATE, Action.REFLECTX, Action.REFLECTY),
}


@inlined
def transform_cell[T](
    symmetry: int, row: T, col: T, height: int | T, width: int | T
) -> tuple[T, T]:
    """Map a cell of a grid to its position in the transformed grid.

    Args:
        symmetry: A ``Symmetry`` value.
        row: The cell's row, or an array or tensor of rows.
        col: The cell's column, or an array or tensor of columns.
        height: The height of the transformed grid.
        width: The width of the transformed grid.

    Returns:
        The transformed (row, col).
    """
    if symmetry & SWAP_AXES:
        row, col = col, row
    # T is unbounded, because this package cannot import the type of PyTorch's tensors.
    return (
        height - 1 - row if symmetry & FLIP_ROWS else row,  # type: ignore[operator, return-value]
        width - 1 - col if symmetry & FLIP_COLS else col,  # type: ignore[operator]
    )


@inlined
def transform_grid(grid: Grid, symmetry: int) -> Grid:
    """Return a contiguous copy of ``grid`` transformed by ``symmetry``. Kernels can call this."""
    height, width = grid.shape[::-1] if symmetry & SWAP_AXES else grid.shape
    image = np.empty((height, width), np.uint8)
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            image[transform_cell(symmetry, row, col, height, width)] = grid[row, col]
    return image
