"""Fill each row with its most common colour."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint, sample_bernoulli
from o2arc_gym.tasks.drawing import create_black_grid, find_majority_color, sample_color_or_black
from o2arc_gym.tasks.strategies import build_stroke_experts
from o2arc_gym.tasks.task import AXIS_SYMMETRIES


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with each row filled with its most frequent colour, black included.

    Raises:
        ValueError: If the highest count of a row is tied.
    """
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for row in range(grid.shape[0]):
        majority_color = find_majority_color(grid, row, row + 1, include_black=True)
        if majority_color < 0:
            raise ValueError("a row has no unique most frequent colour")
        for col in range(grid.shape[1]):
            output[row, col] = majority_color
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid in which each row has a most frequent colour.

    That colour covers at least two cells. The row's other cells either share one colour, or cycle
    through eight.
    """
    grid = create_black_grid(height, width)
    min_count = (width + 7) // 8 + 1
    for row in range(height):
        majority_color = sample_color_or_black(rng, randint(rng, 1, 9), 96)
        remaining_count = randint(rng, min_count, max(width - 2, min_count))
        color_offset = randint(rng, 0, 8)
        has_varied_colors = 2 * remaining_count <= width or sample_bernoulli(rng, 25)
        offset_step = 1 if has_varied_colors else 0
        for col in range(width):
            if randint(rng, 0, width - 1 - col) < remaining_count:
                grid[row, col] = majority_color
                remaining_count -= 1
            else:
                color_offset = (color_offset + offset_step) % 8
                grid[row, col] = (majority_color + color_offset) % 9 + 1
    return grid


KIND = "counting"
REAL_TASKS = ("l6bklvocnai9xscz4h",)
EXPERTS = build_stroke_experts(rule, "rows")
SYMMETRIES = AXIS_SYMMETRIES
