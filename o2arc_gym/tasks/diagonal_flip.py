"""Mirror the grid across its main diagonal."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.symmetry import Symmetry, transform_grid
from o2arc_gym.tasks.drawing import create_black_grid, paint_random_cells
from o2arc_gym.tasks.strategies import build_fixed_expert


@compiled
def rule(grid: Grid) -> Grid:
    """Return the transpose of ``grid``.

    Raises:
        ValueError: If ``grid`` is not square.
    """
    if grid.shape[0] != grid.shape[1]:
        raise ValueError("the grid is not square")
    return transform_grid(grid, Symmetry.TRANSPOSE)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a square (``height``, ``width``) grid that differs from its transpose.

    One colour covers 16% to 84% of the cells, which is 4 to 21 cells of a 5x5 grid.
    """
    area = height * width
    while True:
        grid = create_black_grid(height, width)
        cell_count = randint(rng, area * 4 // 25, area * 21 // 25)
        color = randint(rng, 1, 9)
        paint_random_cells(rng, grid, 0, height - 1, cell_count, color)
        for row in range(height):
            for col in range(row):
                if grid[row, col] != grid[col, row]:
                    return grid


# The ten traces of the paper's Appendix F, in its order. Their `start` action is omitted, because
# it leads to the state after reset.
_TRACES = ("xr", "rryr", "xyrx", "rrrx", "rxrr", "yxrx", "rrxrrr", "yrrr", "xxry", "ry")

KIND = "geometry"
REAL_TASKS = ("l6abdiipodvgey6tbdf", "l6ad1nnu454mki54lqa")
EXPERTS = [build_fixed_expert(trace) for trace in _TRACES]
MIN_SIDE = 3
SQUARE = True
SYMMETRIES = ("transpose", "anti_transpose", "rotate_180")
