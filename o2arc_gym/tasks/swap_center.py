"""The middle cell and the largest object exchange colours."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import (
    WALK_OFFSETS,
    compute_object_sizes,
    create_black_grid,
    sample_color_permutation,
)
from o2arc_gym.tasks.strategies import build_recolor_experts


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with the colours of the centre cell and the largest object swapped.

    Raises:
        ValueError: If the centre cell is not a single-cell object, or if there is no unique
            largest object of at least two cells.
    """
    height, width = grid.shape
    center = (height // 2, width // 2)
    center_color = grid[center]
    sizes = compute_object_sizes(grid)
    max_size = sizes.max()
    output = grid.copy()
    painted_count = 0
    for row in range(height):
        for col in range(width):
            if sizes[row, col] == max_size:
                output[row, col] = center_color
                output[center] = grid[row, col]
                painted_count += 1
    if painted_count != max_size or max_size < 2 or sizes[center] != 1:
        raise ValueError("expected a single-cell object at the centre, and a unique largest object")
    return output


@compiled
def _paint_random_object(rng: Stream, grid: Grid, max_size: int, color: int) -> int:
    """Paint an object along a random walk that avoids other colours and the centre's neighbours.

    Args:
        rng: The random stream.
        grid: Colours of shape (height, width). It is modified in place.
        max_size: The number of cells at which the walk stops.
        color: The object's colour.

    Returns:
        The number of cells painted, which is less than ``max_size`` if the walk ran out of steps.
    """
    height, width = grid.shape
    row = (height - 1) * randint(rng, 0, 1)  # The top or the bottom row.
    col = randint(rng, 0, width - 1)
    next_row = row
    next_col = col
    size = 0
    for _ in range(6 * max_size):
        if 0 <= next_row < height and 0 <= next_col < width:
            cell_color = grid[next_row, next_col]
            center_distance = abs(next_row - height // 2) + abs(next_col - width // 2)
            if (cell_color == 0 or cell_color == color) and center_distance > 1:
                row = next_row
                col = next_col
                size += int(cell_color == 0)
                grid[row, col] = color
        if size == max_size:
            break
        direction = randint(rng, 0, 3)
        next_row = row + WALK_OFFSETS[direction, 0]
        next_col = col + WALK_OFFSETS[direction, 1]
    return size


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with a centre cell, a large and a smaller object.

    The three have different colours.
    """
    colors = sample_color_permutation(rng)
    while True:
        grid = create_black_grid(height, width)
        grid[height // 2, width // 2] = colors[0]
        large_size = _paint_random_object(rng, grid, randint(rng, 4, height + 2), colors[1])
        if large_size > 2:
            small_size = _paint_random_object(rng, grid, randint(rng, 2, large_size - 1), colors[2])
            if small_size:
                return grid


KIND = "objects"
REAL_TASKS = ("l6abpx6n1d4ho1vu843",)
EXPERTS = build_recolor_experts(rule)
SYMMETRIES = ("transpose",)
