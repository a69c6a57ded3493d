"""Orange turns blue, and yellow turns orange."""

import numpy as np

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import sample_noise_grid
from o2arc_gym.tasks.strategies import build_recolor_experts
from o2arc_gym.tasks.task import ANY_SYMMETRY

_BLUE = 1
_YELLOW = 4
_ORANGE = 7


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with orange replaced by blue, and yellow by orange."""
    output = grid.copy()
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            color = int(grid[row, col])
            if color == _ORANGE:
                color = _BLUE
            elif color == _YELLOW:
                color = _ORANGE
            output[row, col] = color
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid of blue noise with a few orange and yellow cells.

    One or two random cells are painted orange, and then one or two yellow.
    """
    percent = randint(rng, 15, 45)
    grid = sample_noise_grid(rng, height, width, percent, np.full(1, _BLUE, np.uint8))
    for color in (_ORANGE, _YELLOW):
        for _ in range(randint(rng, 1, 2)):
            row = randint(rng, 0, height - 1)
            col = randint(rng, 0, width - 1)
            grid[row, col] = color
    return grid


KIND = "colour"
REAL_TASKS = ("l6aasjvev63lnj34jm",)
EXPERTS = build_recolor_experts(rule, (_BLUE, _ORANGE))
SYMMETRIES = ANY_SYMMETRY
