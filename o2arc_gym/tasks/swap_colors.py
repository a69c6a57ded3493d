"""The two colours change places."""

from o2arc_gym.grids import NUM_COLORS, Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import sample_color_permutation, sample_noise_grid
from o2arc_gym.tasks.strategies import build_paint_experts
from o2arc_gym.tasks.task import ANY_SYMMETRY


@compiled
def _find_color_range(grid: Grid) -> tuple[int, int]:
    """Find the minimum and maximum non-black colour; (10, 0) if ``grid`` is all black."""
    min_color = NUM_COLORS
    max_color = 0
    for color in grid.flat:
        min_color = min(min_color, int(color) if color else min_color)
        max_color = max(max_color, int(color))
    return min_color, max_color


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with its two non-black colours swapped.

    Raises:
        ValueError: If ``grid`` does not have exactly two non-black colours.
    """
    min_color, max_color = _find_color_range(grid)
    output = grid.copy()
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            color = grid[row, col]
            if min_color >= max_color or min_color < color < max_color:
                raise ValueError("the grid does not have exactly two non-black colours")
            swapped_color = max_color if color == min_color else min_color
            output[row, col] = swapped_color if color else 0
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) noise grid with exactly two non-black colours."""
    while True:
        percent = randint(rng, 20, 55)
        colors = sample_color_permutation(rng)[:2]
        grid = sample_noise_grid(rng, height, width, percent, colors)
        min_color, max_color = _find_color_range(grid)
        if min_color < max_color:
            return grid


KIND = "colour"
REAL_TASKS = ("l6ab8jog1gzd12hofpc",)
EXPERTS = build_paint_experts(rule)
SYMMETRIES = ANY_SYMMETRY
