"""Grid functions that the generators and rules share.

Kernels can call all of them. Those that take no ``rng`` also run as plain Python. Those that take
an ``rng`` advance it, and the order of their random draws determines the puzzles of every seed.
"""

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.grids import NUM_COLORS, Grid
from o2arc_gym.jit import Stream, compiled, inlined, randint, sample_bernoulli
from o2arc_gym.objects.regions import extract_object
from o2arc_gym.symmetry import transform_grid

Colors = NDArray[np.uint8]
"""A one-dimensional array of colours."""

WALK_OFFSETS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1)])
"""The (row, col) offset of each direction of a random walk: down, up, right and left."""


@inlined
def create_black_grid(height: int, width: int) -> Grid:
    """Create a black uint8 grid of shape (``height``, ``width``)."""
    return np.zeros((height, width), np.uint8)


@compiled
def are_grids_equal(first: Grid, second: Grid) -> bool:
    """Return whether ``first`` and ``second``, which must have the same shape, are equal."""
    for row in range(first.shape[0]):
        for col in range(first.shape[1]):
            if first[row, col] != second[row, col]:
                return False
    return True


@inlined
def count_colored_cells(grid: Grid, row: int) -> int:
    """Count the non-black cells of ``grid[row]``."""
    count = 0
    for col in range(grid.shape[1]):
        count += int(grid[row, col] != 0)
    return count


@inlined
def copy_row(destination: Grid, destination_row: int, source: Grid, source_row: int) -> None:
    """Overwrite ``destination[destination_row]`` with ``source[source_row]``."""
    for col in range(destination.shape[1]):
        destination[destination_row, col] = source[source_row, col]


@inlined
def is_in_bounds(grid: Grid, row: int, col: int) -> bool:
    """Return whether (``row``, ``col``) is a cell of ``grid``."""
    return 0 <= row < grid.shape[0] and 0 <= col < grid.shape[1]


@inlined
def get_color(grid: Grid, row: int, col: int) -> int:
    """Return ``grid[row, col]``, or 0 (black) if the cell is out of bounds."""
    return int(grid[row, col]) if is_in_bounds(grid, row, col) else 0


@inlined
def has_neighbor(grid: Grid, row: int, col: int, color: int) -> bool:
    """Return whether any of the four neighbours of ``grid[row, col]`` has ``color``."""
    return (
        get_color(grid, row - 1, col) == color
        or get_color(grid, row + 1, col) == color
        or get_color(grid, row, col - 1) == color
        or get_color(grid, row, col + 1) == color
    )


@inlined
def is_single_cell_object(grid: Grid, row: int, col: int) -> bool:
    """Return whether ``grid[row, col]`` is non-black, and differs from its four neighbours."""
    return grid[row, col] != 0 and not has_neighbor(grid, row, col, grid[row, col])


@compiled
def shift_grid(grid: Grid, row_offset: int, col_offset: int) -> Grid:
    """Translate the contents of ``grid``.

    Args:
        grid: Colours of shape (height, width). It is not modified.
        row_offset: The distance down; negative for up.
        col_offset: The distance right; negative for left.

    Returns:
        A grid of the same shape. Cells that move out of bounds are discarded, and vacated cells
        are black.
    """
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            output[row, col] = get_color(grid, row - row_offset, col - col_offset)
    return output


@compiled
def find_majority_color(grid: Grid, start_row: int, stop_row: int, include_black: bool) -> int:
    """Find the most frequent colour in ``grid[start_row:stop_row]``.

    Args:
        grid: Colours of shape (height, width).
        start_row: The first row to count.
        stop_row: The row after the last one to count.
        include_black: Whether black is a candidate.

    Returns:
        The colour, or -1 if the highest count is tied.
    """
    counts = np.zeros(NUM_COLORS, np.int64)
    for row in range(start_row, stop_row):
        for col in range(grid.shape[1]):
            counts[grid[row, col]] += 1
    majority_color = -1
    max_count = 0
    for color in range(0 if include_black else 1, NUM_COLORS):
        if counts[color] > max_count:
            majority_color = color
        elif counts[color] == max_count:
            majority_color = -1
        max_count = max(max_count, counts[color])
    return majority_color


@compiled
def compute_object_sizes(grid: Grid) -> NDArray[np.int16]:
    """Compute the size of the object that contains each cell.

    Args:
        grid: Colours of shape (height, width). It is not modified.

    Returns:
        Cell counts of shape (height, width), with 0 for black cells.
    """
    unvisited_cells = grid.copy().reshape(grid.size)
    object_cells = np.empty(grid.size + 1, np.int16)
    sizes = np.zeros(grid.size, np.int16)
    for start in range(grid.size):
        if unvisited_cells[start]:
            size = extract_object(unvisited_cells, grid.size, grid.shape[1], start, object_cells)
            for index in range(size):
                sizes[object_cells[index]] = size
    return sizes.reshape(grid.shape)


@inlined
def sample_other_color(rng: Stream, excluded_color: int) -> int:
    """Sample a colour uniformly, excluding black and ``excluded_color``."""
    return (excluded_color - 1 + randint(rng, 1, 8)) % 9 + 1


@compiled
def sample_color_permutation(rng: Stream) -> Colors:
    """Sample a permutation of the colours 1 to 9, as a uint8 array of shape (9,)."""
    colors = np.zeros(NUM_COLORS - 1, np.uint8)
    for index in range(len(colors)):
        swap_index = randint(rng, 0, index)
        colors[index] = colors[swap_index]
        colors[swap_index] = index + 1
    return colors


@inlined
def sample_color_or_black(rng: Stream, color: int, percent: int) -> int:
    """Return ``color`` with probability ``percent`` / 100, and otherwise 0 (black)."""
    # This runs for each cell. Multiplying avoids a branch that the CPU cannot predict.
    return color * sample_bernoulli(rng, percent)


@compiled
def paint_random_cells(
    rng: Stream, grid: Grid, first_row: int, last_row: int, cell_count: int, color: int
) -> None:
    """Paint a uniformly random subset of the cells in a range of rows.

    Args:
        rng: The random stream.
        grid: Colours of shape (height, width). It is modified in place.
        first_row: The first row of the range.
        last_row: The last row of the range, inclusive.
        cell_count: The size of the subset.
        color: The colour to paint.
    """
    unvisited_count = (last_row - first_row + 1) * grid.shape[1]
    for row in range(first_row, last_row + 1):
        for col in range(grid.shape[1]):
            is_selected = randint(rng, 0, unvisited_count - 1) < cell_count
            # Arithmetic on is_selected avoids a branch that the CPU cannot predict.
            grid[row, col] += (color - grid[row, col]) * is_selected
            cell_count -= is_selected
            unvisited_count -= 1


@compiled
def paint_random_walk(rng: Stream, grid: Grid, step_count: int, color: int) -> None:
    """Paint the black cells along a random walk that is clamped to the grid.

    Args:
        rng: The random stream.
        grid: Colours of shape (height, width). It is modified in place.
        step_count: The length of the walk, which starts at a random cell.
        color: The colour to paint.
    """
    row = randint(rng, 0, grid.shape[0] - 1)
    col = randint(rng, 0, grid.shape[1] - 1)
    for _ in range(step_count):
        if not grid[row, col]:
            grid[row, col] = color
        direction = randint(rng, 0, 3)
        row = min(max(row + WALK_OFFSETS[direction, 0], 0), grid.shape[0] - 1)
        col = min(max(col + WALK_OFFSETS[direction, 1], 0), grid.shape[1] - 1)


@compiled
def sample_noise_grid(rng: Stream, height: int, width: int, percent: int, colors: Colors) -> Grid:
    """Sample a grid whose cells are independent.

    Args:
        rng: The random stream.
        height: The number of rows.
        width: The number of columns.
        percent: The probability, in percent, that a cell is not black.
        colors: The colours from which each non-black cell is sampled uniformly.

    Returns:
        A uint8 grid of shape (``height``, ``width``).
    """
    grid = create_black_grid(height, width)
    for row in range(height):
        for col in range(width):
            color = colors[randint(rng, 0, len(colors) - 1)]
            grid[row, col] = sample_color_or_black(rng, color, percent)
    return grid


@inlined
def sample_asymmetric_grid(rng: Stream, height: int, width: int, symmetry: int) -> Grid:
    """Sample a noise grid that is not invariant under ``symmetry``.

    The density is 15% to 85%. Half of the grids have one colour, and the others up to nine.

    Args:
        rng: The random stream.
        height: The number of rows.
        width: The number of columns.
        symmetry: A ``Symmetry`` other than the identity that preserves the grid's shape.

    Returns:
        A uint8 grid of shape (``height``, ``width``).
    """
    while True:
        color_count = 1 if sample_bernoulli(rng, 50) else randint(rng, 2, 9)
        percent = randint(rng, 15, 85)
        colors = sample_color_permutation(rng)[:color_count]
        grid = sample_noise_grid(rng, height, width, percent, colors)
        if not are_grids_equal(grid, transform_grid(grid, symmetry)):
            return grid


@compiled
def sample_bar_grid(rng: Stream, height: int, width: int, color: int) -> Grid:
    """Sample a grid with one vertical bar in each column, which ends in the bottom row.

    Args:
        rng: The random stream.
        height: The number of rows. Bar heights are uniform from 1 to ``height``.
        width: The number of columns.
        color: The colour of all bars.

    Returns:
        A uint8 grid of shape (``height``, ``width``).
    """
    grid = create_black_grid(height, width)
    for col in range(width):
        top_row = randint(rng, 0, height - 1)
        for row in range(top_row, height):
            grid[row, col] = color
    return grid
