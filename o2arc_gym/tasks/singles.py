"""Keep only the objects that are one cell."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint, sample_bernoulli
from o2arc_gym.tasks.drawing import (
    are_grids_equal,
    create_black_grid,
    is_single_cell_object,
    sample_color_permutation,
    sample_noise_grid,
)
from o2arc_gym.tasks.strategies import build_object_fill_expert, build_paint_expert
from o2arc_gym.tasks.task import ANY_SYMMETRY


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with every object of more than one cell erased."""
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            output[row, col] = grid[row, col] if is_single_cell_object(grid, row, col) else 0
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) noise grid in one colour.

    About 1% of the 5x5 grids have no adjacent cells and equal their target, as a real pair does.
    """
    while True:
        percent = randint(rng, 20, 45)
        colors = sample_color_permutation(rng)[:1]
        grid = sample_noise_grid(rng, height, width, percent, colors)
        if not are_grids_equal(grid, rule(grid)) or sample_bernoulli(rng, 12):
            return grid


KIND = "objects"
REAL_TASKS = ("l6afg6gtkf27jicef4m",)
EXPERTS = (
    build_object_fill_expert(rule),
    build_paint_expert(rule),
    build_paint_expert(rule, "rows"),
)
SYMMETRIES = ANY_SYMMETRY
