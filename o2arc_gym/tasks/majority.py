"""Paint every coloured cell in the most common colour."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import (
    are_grids_equal,
    find_majority_color,
    sample_color_permutation,
    sample_noise_grid,
)
from o2arc_gym.tasks.strategies import build_recolor_experts
from o2arc_gym.tasks.task import ANY_SYMMETRY


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with every non-black cell painted in the most frequent non-black colour.

    Raises:
        ValueError: If the highest count is tied.
    """
    majority_color = find_majority_color(grid, 0, grid.shape[0], include_black=False)
    if majority_color < 0:
        raise ValueError("the grid has no unique most frequent non-black colour")
    output = grid.copy()
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            output[row, col] = majority_color if grid[row, col] else 0
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) noise grid in two to four colours, one most frequent."""
    while True:
        permutation = sample_color_permutation(rng)
        colors = permutation[: randint(rng, 3, 5)]
        colors[1] = colors[0]  # Doubles the probability of the first colour.
        percent = randint(rng, 20, 60)
        grid = sample_noise_grid(rng, height, width, percent, colors)
        has_majority = find_majority_color(grid, 0, height, include_black=False) > 0
        if has_majority and not are_grids_equal(grid, rule(grid)):
            return grid


KIND = "counting"
REAL_TASKS = ("l6afx63nce23o4amnx",)
EXPERTS = build_recolor_experts(rule)
SYMMETRIES = ANY_SYMMETRY
