"""Light blue rain falls down each column until something stops it."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint, sample_bernoulli
from o2arc_gym.tasks.drawing import create_black_grid, sample_other_color
from o2arc_gym.tasks.strategies import build_paint_expert, build_stroke_expert

_LIGHT_BLUE = 8


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with light blue above the top non-black cell of each column."""
    output = grid.copy()
    for col in range(grid.shape[1]):
        for row in range(grid.shape[0]):
            if grid[row, col]:
                break
            output[row, col] = _LIGHT_BLUE
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid of horizontal segments that are one or two cells wide.

    A 5x5 grid has two to four segments, and the maximum scales with ``width``.
    """
    grid = create_black_grid(height, width)
    segment_count = randint(rng, 2, max(4 * width // 5, 2))
    for _ in range(segment_count):
        row = randint(rng, 0, height - 1)
        first_col = randint(rng, 0, width - 1)
        color = sample_other_color(rng, _LIGHT_BLUE)
        segment_width = 2 if sample_bernoulli(rng, 35) else 1
        last_col = min(first_col + segment_width - 1, width - 1)
        grid[row, first_col] = color
        grid[row, last_col] = color
    return grid


KIND = "common sense"
REAL_TASKS = ("l6bjze1slxrmz0q8ufb",)
EXPERTS = (
    build_stroke_expert(rule, "columns"),
    build_stroke_expert(rule, "columns", from_nearest_end=False),
    build_paint_expert(rule, "columns"),
)
SYMMETRIES = ("reflecty",)
