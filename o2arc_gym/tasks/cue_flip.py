"""Mirror a yellow shape left to right, and a green one top to bottom."""

import numpy as np

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.symmetry import Symmetry, transform_grid
from o2arc_gym.tasks.drawing import are_grids_equal, find_majority_color, sample_noise_grid
from o2arc_gym.tasks.strategies import build_fixed_expert
from o2arc_gym.tasks.task import AXIS_SYMMETRIES, Expert

_GREEN = 3
_YELLOW = 4


@compiled
def _is_yellow(grid: Grid) -> bool:
    """Return True if the majority colour is yellow, and False if it is green."""
    color = find_majority_color(grid, 0, grid.shape[0], include_black=False)
    if color not in (_GREEN, _YELLOW):
        raise ValueError("the most frequent non-black colour is neither green (3) nor yellow (4)")
    return color == _YELLOW


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` reflected left to right if it is yellow, or top to bottom if it is green.

    Raises:
        ValueError: If the most frequent non-black colour is neither green nor yellow.
    """
    return transform_grid(grid, Symmetry.REFLECTY if _is_yellow(grid) else Symmetry.REFLECTX)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid of yellow or green noise that ``rule`` changes."""
    color = randint(rng, _GREEN, _YELLOW)
    colors = np.full(1, color, np.uint8)
    symmetry = Symmetry.REFLECTY if color == _YELLOW else Symmetry.REFLECTX
    while True:
        percent = randint(rng, 15, 60)
        grid = sample_noise_grid(rng, height, width, percent, colors)
        if not are_grids_equal(grid, transform_grid(grid, symmetry)):
            return grid


def _build_conditional_expert(yellow_codes: str, green_codes: str) -> Expert:
    """Build an expert that selects one of two fixed action sequences by the grid's colour."""
    yellow_expert = build_fixed_expert(yellow_codes)
    green_expert = build_fixed_expert(green_codes)
    return lambda hand: yellow_expert(hand) if _is_yellow(hand.grid) else green_expert(hand)


KIND = "colour"
REAL_TASKS = ("l6ab8cv1mtnt7jenaia",)
EXPERTS = (
    _build_conditional_expert("y", "x"),
    _build_conditional_expert("oy", "ox"),
    _build_conditional_expert("xyx", "yxy"),
)
SYMMETRIES = AXIS_SYMMETRIES
