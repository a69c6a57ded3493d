"""Each dot fills its column with its colour."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import create_black_grid, sample_color_permutation
from o2arc_gym.tasks.strategies import build_stroke_experts
from o2arc_gym.tasks.task import AXIS_SYMMETRIES


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with each column filled with its non-black colour.

    Raises:
        ValueError: If a column has more than one non-black colour.
    """
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for col in range(grid.shape[1]):
        color = 0
        for row in range(grid.shape[0]):
            if color and grid[row, col] and grid[row, col] != color:
                raise ValueError("a column has two non-black colours; expected at most one")
            color = max(color, int(grid[row, col]))
        for row in range(grid.shape[0]):
            output[row, col] = color
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with one cell per column, in one to five colours."""
    grid = create_black_grid(height, width)
    colors = sample_color_permutation(rng)
    color_count = randint(rng, 1, 5)
    for col in range(width):
        color = colors[randint(rng, 0, color_count - 1)]
        row = randint(rng, 0, height - 1)
        grid[row, col] = color
    return grid


KIND = "colour"
REAL_TASKS = ("l6acwqhltn3k0zhgzjo",)
EXPERTS = build_stroke_experts(rule, "columns")
SYMMETRIES = AXIS_SYMMETRIES
