"""Cells that touch turn red."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import (
    are_grids_equal,
    create_black_grid,
    is_single_cell_object,
    sample_color_or_black,
    sample_other_color,
)
from o2arc_gym.tasks.strategies import build_recolor_experts
from o2arc_gym.tasks.task import ANY_SYMMETRY

_RED = 2


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with every object of more than one cell painted red."""
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            is_connected = grid[row, col] != 0 and not is_single_cell_object(grid, row, col)
            output[row, col] = _RED if is_connected else grid[row, col]
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with cells of one colour, some of them adjacent.

    Half of the candidates are uniform noise, and the others are a noisy checkerboard.
    """
    color = sample_other_color(rng, _RED)
    while True:
        grid = create_black_grid(height, width)
        uniform_percent = randint(rng, 20, 45)
        checkerboard_parity = randint(rng, -2, 1)  # Negative values select uniform noise.
        for row in range(height):
            for col in range(width):
                if checkerboard_parity < 0:
                    percent = uniform_percent
                else:
                    percent = 75 if (row + col) % 2 == checkerboard_parity else 15
                grid[row, col] = sample_color_or_black(rng, color, percent)
        if not are_grids_equal(grid, rule(grid)):
            return grid


KIND = "objects"
REAL_TASKS = ("l6afc1q0dm28z9i6egn",)
EXPERTS = build_recolor_experts(rule)
SYMMETRIES = ANY_SYMMETRY
