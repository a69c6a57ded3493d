"""Dots slide to the band, stack against it and take its colour."""

from functools import partial
from typing import NamedTuple

from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint, sample_bernoulli
from o2arc_gym.symmetry import Symmetry, transform_grid
from o2arc_gym.tasks.drawing import create_black_grid, has_neighbor, sample_other_color


class _Band(NamedTuple):
    """The band of a grid: adjacent full rows, or full columns, of one colour.

    Attributes:
        is_vertical: Whether the band consists of columns.
        aligned_grid: The grid, transposed if ``is_vertical``, so that the band is horizontal.
        first_row: The band's first row in ``aligned_grid``.
        last_row: The band's last row in ``aligned_grid``, inclusive.
    """

    is_vertical: bool
    aligned_grid: Grid
    first_row: int
    last_row: int


@compiled
def _find_band_rows(grid: Grid) -> tuple[int, int]:
    """Find the first and last row that one non-black colour fills; (-1, -1) if there is none."""
    first_row = last_row = -1
    for row in range(grid.shape[0]):
        col = 0
        while col < grid.shape[1] and grid[row, col] and grid[row, col] == grid[row, 0]:
            col += 1
        if col == grid.shape[1]:
            if first_row < 0:
                first_row = row
            elif row > last_row + 1 or grid[row, 0] != grid[first_row, 0]:
                raise ValueError("the grid has more than one band; expected exactly one")
            last_row = row
    return first_row, last_row


@compiled
def _find_band(grid: Grid) -> _Band:
    """Find the horizontal band of ``grid``, or else the vertical one."""
    first_row, last_row = _find_band_rows(grid)
    is_vertical = first_row < 0
    if is_vertical:
        grid = transform_grid(grid, Symmetry.TRANSPOSE)
        first_row, last_row = _find_band_rows(grid)
    if first_row < 0:
        raise ValueError("the grid has no band; expected full rows or columns of one colour")
    return _Band(is_vertical, grid, first_row, last_row)


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with the dots stacked against both sides of the band, in the band's colour.

    Raises:
        ValueError: If ``grid`` does not have exactly one band.
    """
    is_vertical, aligned_grid, first_row, last_row = _find_band(grid)
    height, width = aligned_grid.shape
    band_color = aligned_grid[first_row, 0]
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for col in range(width):
        top = first_row
        for row in range(first_row):
            top -= int(aligned_grid[row, col] != 0)
        bottom = last_row
        for row in range(last_row + 1, height):
            bottom += int(aligned_grid[row, col] != 0)
        for row in range(top, bottom + 1):
            cell = (col, row) if is_vertical else (row, col)
            output[cell] = band_color
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with a band near the centre, and non-adjacent dots.

    The band's thickness and the number of dots scale with the grid's size.
    """
    is_vertical = sample_bernoulli(rng, 50)
    aligned_height, aligned_width = (width, height) if is_vertical else (height, width)
    scale = max(aligned_height // 7, 1)
    max_thickness = (
        max((aligned_height - 4) // 2, 1) if aligned_height < 16 else aligned_height // 3
    )
    thickness = randint(rng, scale, max_thickness)
    first_row = (aligned_height - thickness) // 2 + randint(rng, -scale, scale)
    band_color = randint(rng, 1, 9)
    grid = create_black_grid(height, width)
    for row in range(first_row, first_row + thickness):
        for col in range(aligned_width):
            cell = (col, row) if is_vertical else (row, col)
            grid[cell] = band_color

    dot_color = sample_other_color(rng, band_color)
    remaining_dots = randint(rng, max((height + width) // 7, 2), (height + width) * 3 // 7)
    while remaining_dots:
        row = randint(rng, 0, height - 1)
        col = randint(rng, 0, width - 1)
        if not grid[row, col] and not has_neighbor(grid, row, col, dot_color):
            grid[row, col] = dot_color
            remaining_dots -= 1
    return grid


def _move_dots(hand: Hand, *, paint_first: bool = False, pen_first: bool = False) -> None:
    """Cycle through the objects until no dot remains, and skip dots that another dot blocks.

    Args:
        hand: The editor to act in.
        paint_first: Whether to paint each dot before moving it, instead of afterwards.
        pen_first: Whether to set the pen before selecting the first object.
    """
    band = _find_band(hand.grid)
    band_color = int(band.aligned_grid[band.first_row, 0])
    lines = band.aligned_grid.T.tolist()  # Each line is perpendicular to the band.
    remaining_dots = sum(color not in (0, band_color) for line in lines for color in line)
    if pen_first and remaining_dots:
        hand.pick(band_color)
    while remaining_dots:
        if not hand.hold_next_object():
            continue
        row, col = hand.cursor
        line = lines[row if band.is_vertical else col]
        start = col if band.is_vertical else row
        if line[start] == band_color:
            continue
        step = 1 if start < band.first_row else -1
        end = start
        while line[end + step] != band_color:
            end += step
        if any(line[position] for position in range(start + step, end + step, step)):
            continue
        if paint_first:
            hand.fill(band_color)
        if band.is_vertical:
            hand.shift(0, end - start)
        else:
            hand.shift(end - start, 0)
        if not paint_first:
            hand.fill(band_color)
        line[start] = 0
        line[end] = band_color
        remaining_dots -= 1


KIND = "movement"
REAL_TASKS = ("4093f84a",)
EXPERTS = (_move_dots, partial(_move_dots, paint_first=True), partial(_move_dots, pen_first=True))
SIZE = 7
SYMMETRIES = ("reflecty", "reflectx", "rotate_180", "transpose")
