"""Shift the shape up to the top row, repeating its bottom row."""

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import (
    copy_row,
    count_colored_cells,
    create_black_grid,
    paint_random_cells,
)


@compiled
def _count_empty_top_rows(grid: Grid) -> int:
    for row in range(grid.shape[0]):
        if count_colored_cells(grid, row):
            return row
    raise ValueError("the grid is all black; expected at least one non-black cell")


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` shifted up until its top row is not empty, with the bottom row repeated.

    Raises:
        ValueError: If ``grid`` is all black.
    """
    height, width = grid.shape
    empty_row_count = _count_empty_top_rows(grid)
    output = create_black_grid(height, width)
    for row in range(height):
        copy_row(output, row, grid, min(row + empty_row_count, height - 1))
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with a pattern in one colour below empty rows.

    In 2% of the grids no row is empty, so the input equals its target. In 5%, all but one are.
    """
    variant = randint(rng, 0, 99)
    if variant < 2:
        empty_row_count = 0
    elif variant < 7:
        empty_row_count = height - 1
    else:
        empty_row_count = randint(rng, 1, height - 2)
    area = (height - empty_row_count) * width
    while True:
        grid = create_black_grid(height, width)
        cell_count = randint(rng, max(area // 5, 1), area * 4 // 5)
        color = randint(rng, 1, 9)
        paint_random_cells(rng, grid, empty_row_count, height - 1, cell_count, color)
        if count_colored_cells(grid, empty_row_count) and count_colored_cells(grid, height - 1):
            return grid


def _copy_and_move(hand: Hand, direction: Action, distance: int) -> None:
    """Move the selection ``distance`` cells in ``direction``, and leave a copy at each step."""
    for _ in range(distance):
        hand.press(Action.COPY, direction)


def _stretch_canvas(hand: Hand) -> None:
    """Select the whole canvas, and copy it upward."""
    distance = _count_empty_top_rows(hand.grid)
    if distance:
        hand.press(Action.NEXT_OBJECT)
        _copy_and_move(hand, Action.UP, distance)


def _stretch_rectangle(hand: Hand) -> None:
    """Select the rows of the pattern, and copy them upward."""
    distance = _count_empty_top_rows(hand.grid)
    if distance:
        height, width = hand.shape
        hand.drag((distance, 0), (height - 1, width - 1))
        _copy_and_move(hand, Action.UP, distance)


def _stretch_reflected_canvas(hand: Hand) -> None:
    """Reflect the canvas top to bottom, copy it downward, and reflect it back."""
    distance = _count_empty_top_rows(hand.grid)
    if distance:
        hand.press(Action.REFLECTX, Action.NEXT_OBJECT)
        _copy_and_move(hand, Action.DOWN, distance)
        hand.press(Action.SELECT, Action.REFLECTX)


KIND = "movement"
REAL_TASKS = ("l6acmlt1nkjxwh68ah",)
EXPERTS = (_stretch_canvas, _stretch_rectangle, _stretch_reflected_canvas)
MIN_SIDE = 3
SYMMETRIES = ("reflecty",)
