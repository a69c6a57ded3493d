"""Move the shape to the middle."""

from functools import partial
from typing import NamedTuple

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint
from o2arc_gym.tasks.drawing import create_black_grid, sample_color_or_black, shift_grid
from o2arc_gym.tasks.task import ANY_SYMMETRY


class _BoundingBox(NamedTuple):
    """The first and last rows and columns of a shape, inclusive."""

    top: int
    left: int
    bottom: int
    right: int


@compiled
def _find_bounding_box(grid: Grid) -> _BoundingBox:
    """Find the bounding box of the non-black cells. Its ``bottom`` is -1 if there are none."""
    top, left = grid.shape
    bottom = right = -1
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            if grid[row, col]:
                top = min(top, row)
                left = min(left, col)
                bottom = row
                right = max(right, col)
    return _BoundingBox(top, left, bottom, right)


@compiled
def _compute_centering_offset(grid: Grid) -> tuple[int, int]:
    """Compute the (row, col) offset that centres the bounding box of the non-black cells."""
    box = _find_bounding_box(grid)
    row_margin_difference = grid.shape[0] - 1 - box.bottom - box.top
    col_margin_difference = grid.shape[1] - 1 - box.right - box.left
    if box.bottom < 0 or row_margin_difference % 2 or col_margin_difference % 2:
        raise ValueError("the grid has no shape that can be centred with equal opposite margins")
    return row_margin_difference // 2, col_margin_difference // 2


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` shifted so that opposite margins are equal.

    Raises:
        ValueError: If ``grid`` is all black, or if opposite margins differ by an odd number.
    """
    row_offset, col_offset = _compute_centering_offset(grid)
    return shift_grid(grid, row_offset, col_offset)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with an off-centre pattern in one colour.

    On a 5x5 grid, the pattern's bounding box is 3x3. With probability 0.1, the box spans the
    grid's height or width instead.
    """
    variant = randint(rng, 0, 19)
    row_margin = randint(rng, 1, height // 2 - 1)
    col_margin = randint(rng, 1, width // 2 - 1)
    box_height = height if variant == 0 else height - 2 * row_margin
    box_width = width if variant == 1 else width - 2 * col_margin
    color = randint(rng, 1, 9)
    while True:
        grid = create_black_grid(height, width)
        top = randint(rng, 0, height - box_height)
        left = randint(rng, 0, width - box_width)
        for row in range(top, top + box_height):
            for col in range(left, left + box_width):
                grid[row, col] = sample_color_or_black(rng, color, 58)
        expected_box = _BoundingBox(top, left, top + box_height - 1, left + box_width - 1)
        if _find_bounding_box(grid) == expected_box and _compute_centering_offset(grid) != (0, 0):
            return grid


def _move_shape(hand: Hand, *, horizontal_first: bool = False, by_rectangle: bool = False) -> None:
    """Select the whole canvas, or the bounding box if ``by_rectangle``, and centre the shape."""
    row_offset, col_offset = _compute_centering_offset(hand.grid)
    if by_rectangle:
        box = _find_bounding_box(hand.grid)
        hand.drag((box.top, box.left), (box.bottom, box.right))
        hand.press(Action.SELECT)
    else:
        hand.press(Action.NEXT_OBJECT)
    if horizontal_first:
        hand.shift(0, col_offset)
        hand.shift(row_offset, 0)
    else:
        hand.shift(row_offset, col_offset)


KIND = "movement"
REAL_TASKS = ("l6aei788udv3muok2ka",)
EXPERTS = (
    _move_shape,
    partial(_move_shape, horizontal_first=True),
    partial(_move_shape, by_rectangle=True),
)
SYMMETRIES = ANY_SYMMETRY
