"""Draw a pink line around the shape, corners included."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import create_black_grid, paint_random_walk, sample_other_color
from o2arc_gym.tasks.strategies import build_paint_experts
from o2arc_gym.tasks.task import ANY_SYMMETRY

_PINK = 6


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with pink in each black cell that has a non-black 8-connected neighbour."""
    height, width = grid.shape
    output = grid.copy()
    for row in range(height):
        for col in range(width):
            if not grid[row, col]:
                continue
            for neighbor_row in range(max(row - 1, 0), min(row + 2, height)):
                for neighbor_col in range(max(col - 1, 0), min(col + 2, width)):
                    color = grid[neighbor_row, neighbor_col]
                    output[neighbor_row, neighbor_col] = color if color else _PINK
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with one connected shape in any colour but pink."""
    grid = create_black_grid(height, width)
    step_count = randint(rng, height, 2 * (height + width))
    color = sample_other_color(rng, _PINK)
    paint_random_walk(rng, grid, step_count, color)
    return grid


KIND = "geometry"
REAL_TASKS = ("l6abl0slggq9g7sdkyv",)
EXPERTS = build_paint_experts(rule)
SYMMETRIES = ANY_SYMMETRY
