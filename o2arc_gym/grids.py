"""Grid types and limits, padding, and the validation of user input before it reaches kernels."""

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Grid = NDArray[np.uint8]
"""Colors 0-9, shape (height, width)."""
Pair = tuple[Grid, Grid]
"""An input and its target."""
Shape = tuple[int, int]
"""A (height, width)."""
type GridLike = ArrayLike
"""An unvalidated grid: an array, or nested sequences of colors."""
type SizeLike = int | Sequence[int]
"""A side length, or a (height, width) pair."""
FloatArray = NDArray[np.float32]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Observation = dict[str, Any]
"""Arrays and scalars by key, for one env or a batch. Wrappers add keys."""

MAX_SIDE = 30
MAX_CELLS = MAX_SIDE * MAX_SIDE
NUM_COLORS = 10
EMPTY = 10
"""The value of padding outside the canvas, and of non-piece cells in a piece's bounding box."""


def validate_grid(
    value: object, name: str = "grid", *, batch: bool = False, max_value: int = 9
) -> Grid:
    """Check a grid, and convert it to a contiguous uint8 array.

    Args:
        value: An array or nested sequences, shape (H, W). Floats must have integer values.
        name: The name of ``value`` in error messages.
        batch: Whether shape (N, H, W) is also accepted.
        max_value: The maximum cell value. Pass ``EMPTY`` to accept padding.

    Returns:
        The array, which may share memory with ``value``.

    Raises:
        ValueError: If ``value`` is ragged, has the wrong number of dimensions, has a side outside
            1 to ``MAX_SIDE``, or has a cell that is not an integer from 0 to ``max_value``.
    """
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(
            f"{name} is ragged: {reprlib.repr(value)}; expected rows of equal length"
        ) from None
    if array.ndim != 2 and not (batch and array.ndim == 3):
        expected = "(height, width) or (N, height, width)" if batch else "(height, width)"
        raise ValueError(f"{name} has shape {array.shape}; expected {expected}")
    height, width = array.shape[-2:]
    if not (0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        raise ValueError(f"{name} is {height}x{width}; sides must be from 1 to {MAX_SIDE}")
    if array.dtype == np.uint8 and (not array.size or array.item(array.argmax()) <= max_value):
        return np.ascontiguousarray(array)
    if array.dtype.kind not in "iuf":
        raise ValueError(f"{name} is {reprlib.repr(value)}; cells must be numbers from 0 to 9")
    is_valid = (array >= 0) & (array <= max_value)
    if array.dtype.kind == "f":
        is_valid &= array == np.floor(array)
    if not is_valid.all():
        index = tuple(np.argwhere(~is_valid)[0].tolist())
        raise ValueError(
            f"{name} has colour {array[index]} at {index}; expected integers from 0 to 9"
        )
    return np.ascontiguousarray(array, np.uint8)


def validate_int(value: object, name: str, minimum: int = 1) -> int:
    """Return ``value``, a Python or NumPy integer, as a plain int.

    Raises:
        ValueError: If ``value`` is a bool, not an integer, or below ``minimum``. The message calls
            it ``name``.
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise ValueError(f"{name} is {value!r}; expected an integer of at least {minimum}")
    return int(value)


def validate_shape(size: object) -> Shape:
    """Return the (height, width) for ``size``, which is one side length or a pair of them.

    Raises:
        ValueError: If ``size`` is neither, or a side is outside 1 to ``MAX_SIDE``.
    """
    if isinstance(size, np.ndarray):
        size = size.tolist()
    sides = tuple(size) if isinstance(size, tuple | list) else (size, size)
    valid_sides = [
        int(side)
        for side in sides
        if isinstance(side, int | np.integer)
        and np.issubdtype(type(side), np.integer)  # excludes bools
        and 1 <= side <= MAX_SIDE
    ]
    if len(sides) != 2 or len(valid_sides) != 2:
        raise ValueError(
            f"size is {size!r}; expected a side or (height, width), each from 1 to {MAX_SIDE}"
        )
    height, width = valid_sides
    return height, width


def validate_frame(frame: object, *grids: Grid) -> int:
    """Check the size of a resizable editor's frame, and return its side length.

    Args:
        frame: A side length, or a pair of equal sides.
        *grids: Grids that must fit in the frame.

    Raises:
        ValueError: If ``frame`` is invalid, not square, or smaller than one of ``grids``.
    """
    height, width = validate_shape(frame)
    if height != width:
        raise ValueError(
            f"size is {frame!r}, but a resizable canvas needs a square frame; pass one side length"
        )
    for grid in grids:
        if max(grid.shape) > height:
            raise ValueError(
                f"a {len(grid)}x{grid.shape[1]} grid does not fit a frame of {height}; "
                f"expected a frame of at least {max(grid.shape)}"
            )
    return height


def get_grid_shape(grid: NDArray[np.generic]) -> Shape:
    """Return the last two dimensions of ``grid``, which may be a batch."""
    return grid.shape[-2], grid.shape[-1]


def compute_bounding_shape(shapes: Iterable[Iterable[int]]) -> Shape:
    """Return the maximum height and the maximum width of the (height, width) ``shapes``."""
    heights, widths = zip(*shapes, strict=True)
    return int(max(heights)), int(max(widths))


def pad_or_crop(grid: Grid, shape: Shape, padding: int = 0) -> Grid:
    """Pad or crop a grid at its bottom and right edges.

    Args:
        grid: Shape (..., H, W).
        shape: The new (height, width).
        padding: The value of added cells.

    Returns:
        A new uint8 array of shape (..., height, width).
    """
    resized = np.full((*grid.shape[:-2], *shape), padding, np.uint8)
    cropped = grid[..., : shape[0], : shape[1]]
    resized[..., : cropped.shape[-2], : cropped.shape[-1]] = cropped
    return resized


def build_canvas_mask(shapes: NDArray[np.integer], frame: Sequence[int] | IntArray) -> BoolArray:
    """Build masks that are True on each canvas and False on its padding.

    Args:
        shapes: Shape (N, 2): the height and width of each canvas.
        frame: The padded (H, W).

    Returns:
        A bool array of shape (N, H, W).
    """
    row_mask = np.arange(frame[0]) < shapes[:, 0, None]
    col_mask = np.arange(frame[1]) < shapes[:, 1, None]
    return np.asarray(row_mask[:, :, None] & col_mask[:, None, :])


def find_most_frequent_color(grids: Grid) -> Grid:
    """Find the most frequent color of each grid. Ties go to the lowest color.

    Args:
        grids: Shape (..., H, W). ``EMPTY`` cells are ignored.

    Returns:
        A uint8 array of shape (...).
    """
    value_count = EMPTY + 1
    cells = grids.reshape(-1, grids.shape[-2] * grids.shape[-1])
    bin_indices = cells + value_count * np.arange(len(cells))[:, None]
    counts = np.bincount(bin_indices.ravel(), minlength=len(cells) * value_count)
    color_counts = counts.reshape(-1, value_count)[:, :EMPTY]
    return color_counts.argmax(1).astype(np.uint8).reshape(grids.shape[:-2])


def measure_canvas_shapes(grids: Grid) -> IntArray:
    """Return the unpadded (height, width) of each of the (..., H, W) ``grids``: shape (..., 2)."""
    heights = (grids[..., :, 0] != EMPTY).sum(-1)
    widths = (grids[..., 0, :] != EMPTY).sum(-1)
    return np.stack([heights, widths], -1)


def unpad(grid: Grid) -> Grid:
    """Return a view of the (H, W) ``grid`` without its ``EMPTY`` padding."""
    height, width = measure_canvas_shapes(grid)
    return grid[:height, :width]


def measure_extents(observations: Observation) -> IntArray:
    """Return the bounding shape of "input" and "grid" in each of N ``observations``, as (N, 2)."""
    return np.maximum(
        measure_canvas_shapes(observations["input"]), measure_canvas_shapes(observations["grid"])
    )


def trim_padding(observations: Observation) -> Observation:
    """Return ``observations`` with each (N, H, W) array sliced to the batch's maximum extents."""
    height, width = measure_extents(observations).max(axis=0)
    return {
        key: array[:, :height, :width] if array.ndim == 3 else array
        for key, array in observations.items()
    }


def format_grid(grid: Grid) -> str:
    """Format ``grid`` on one line, with slashes between its rows, as in "12/34"."""
    return "/".join("".join(map(str, row)) for row in grid.tolist())
