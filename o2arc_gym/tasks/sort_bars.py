"""Sort the bars by height, the tallest on the right."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import (
    are_grids_equal,
    count_colored_cells,
    create_black_grid,
    sample_bar_grid,
)
from o2arc_gym.tasks.strategies import build_paint_experts


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with its bars sorted, by right-aligning the non-black cells of each row.

    Raises:
        ValueError: If a bar does not extend to the bottom row in one colour.
    """
    height, width = grid.shape
    output = create_black_grid(height, width)
    for row in range(height):
        output_col = width - count_colored_cells(grid, row)
        for col in range(width):
            if grid[row, col]:
                if row + 1 < height and grid[row + 1, col] != grid[row, col]:
                    raise ValueError("a bar does not extend to the bottom row in one colour")
                output[row, output_col] = grid[row, col]
                output_col += 1
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid of unsorted bars in one colour."""
    color = randint(rng, 1, 9)
    while True:
        grid = sample_bar_grid(rng, height, width, color)
        if not are_grids_equal(grid, rule(grid)):
            return grid


KIND = "counting"
REAL_TASKS = ("l6abjqzwwo7mhobq52",)
EXPERTS = build_paint_experts(rule)
