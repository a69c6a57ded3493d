"""The left and right halves change places."""

from functools import partial

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import (
    create_black_grid,
    sample_color_or_black,
    sample_color_permutation,
)
from o2arc_gym.tasks.task import AXIS_SYMMETRIES


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with its left and right halves swapped. A centre column is unchanged."""
    half_width = grid.shape[1] // 2
    right_start = grid.shape[1] - half_width
    output = grid.copy()
    for row in range(grid.shape[0]):
        for col in range(half_width):
            output[row, col] = grid[row, right_start + col]
            output[row, right_start + col] = grid[row, col]
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) noise grid with a different colour in each half."""
    grid = create_black_grid(height, width)
    colors = sample_color_permutation(rng)
    percent = randint(rng, 45, 90)
    for row in range(height):
        for col in range(width // 2):
            grid[row, col] = sample_color_or_black(rng, colors[0], percent)
            grid[row, width - 1 - col] = sample_color_or_black(rng, colors[1], percent)
    return grid


def _reflect_halves(hand: Hand, *, right_first: bool = False, canvas_first: bool = False) -> None:
    """Swap the halves by reflecting each half, and the whole canvas, left to right.

    Args:
        hand: The editor to act in.
        right_first: Whether to select the halves from right to left.
        canvas_first: Whether to reflect the canvas before the halves, instead of after them.
    """
    height, width = hand.shape
    edge_cols = [0, width // 2 - 1, width - width // 2, width - 1]
    if right_first:
        edge_cols.reverse()
    first_start, first_end, second_start, second_end = edge_cols
    if canvas_first:
        hand.press(Action.REFLECTY)
    hand.drag((0, first_start), (height - 1, first_end))
    hand.press(Action.REFLECTY)
    hand.drag((height - 1, second_start), (0, second_end))
    hand.press(Action.REFLECTY)
    if not canvas_first:
        hand.press(Action.SELECT, Action.REFLECTY)


KIND = "movement"
REAL_TASKS = ("l6ag1x3wunxhu3wa01l",)
EXPERTS = (
    _reflect_halves,
    partial(_reflect_halves, right_first=True),
    partial(_reflect_halves, canvas_first=True),
)
SYMMETRIES = AXIS_SYMMETRIES
