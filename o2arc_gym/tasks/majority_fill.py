"""Fill the whole grid with its most common colour."""

from functools import partial

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import find_majority_color, sample_color_permutation, sample_noise_grid
from o2arc_gym.tasks.task import ANY_SYMMETRY


@compiled
def rule(grid: Grid) -> Grid:
    """Return a grid of the same shape in the most frequent colour of ``grid``, black included.

    Raises:
        ValueError: If the highest count is tied.
    """
    majority_color = find_majority_color(grid, 0, grid.shape[0], include_black=True)
    if majority_color < 0:
        raise ValueError("the grid has no unique most frequent colour")
    return np.full(grid.shape, majority_color, np.uint8)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid of up to five non-black colours, one most frequent."""
    while True:
        permutation = sample_color_permutation(rng)
        colors = permutation[: randint(rng, 3, 6)]
        colors[1] = colors[0]  # Doubles the probability of the first colour.
        grid = sample_noise_grid(rng, height, width, 100, colors)
        if find_majority_color(grid, 0, height, include_black=True) > 0:
            return grid


def _fill_canvas(hand: Hand, *, pen_first: bool = False, by_rectangle: bool = False) -> None:
    """Select the whole canvas, by a drag if ``by_rectangle``, and fill it."""
    height, width = hand.shape
    majority_color = find_majority_color(hand.grid, 0, height, include_black=True)
    if pen_first:
        hand.pick(majority_color)
    if by_rectangle:
        hand.drag((0, 0), (height - 1, width - 1))
    else:
        hand.press(Action.NEXT_OBJECT)
    hand.fill(majority_color)


KIND = "counting"
REAL_TASKS = ("l6ab0lf3xztbyxsu3p",)
EXPERTS = (
    _fill_canvas,
    partial(_fill_canvas, pen_first=True),
    partial(_fill_canvas, by_rectangle=True),
)
SYMMETRIES = ANY_SYMMETRY
