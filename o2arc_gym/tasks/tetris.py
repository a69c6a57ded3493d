"""The piece falls and takes the floor's colour; full rows vanish."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Action, Mode
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid, IntArray
from o2arc_gym.jit import Stream, compiled, inlined, randint, sample_bernoulli
from o2arc_gym.objects.regions import extract_object
from o2arc_gym.symmetry import Symmetry
from o2arc_gym.tasks.drawing import (
    copy_row,
    count_colored_cells,
    create_black_grid,
    sample_other_color,
)

_BLUE = 1
_MAX_PIECE_SIZE = 4


class _Board(NamedTuple):
    """An input, separated into the piece (the first object in row-major order) and the floor.

    Attributes:
        floor: A copy of the input with the piece erased.
        piece_cells: The flat indices of the piece's cells.
        fall_distance: The number of rows that the piece can move down.
        floor_color: The floor's colour; blue if there is no floor.
    """

    floor: Grid
    piece_cells: NDArray[np.int16]
    fall_distance: int
    floor_color: int


@compiled
def _parse_board(grid: Grid) -> _Board:
    width = grid.shape[1]
    area = grid.size
    floor = grid.copy()
    cells = floor.reshape(area)
    first_cell = 0
    while not cells[first_cell]:
        first_cell += 1
        if first_cell == area:
            raise ValueError("the grid is all black; expected a piece")
    cell_buffer = np.empty(area + 1, np.int16)
    piece_size = extract_object(cells, area, width, first_cell, cell_buffer)
    piece_cells = cell_buffer[:piece_size]

    color_bits = 0
    floor_color = 0
    for color in cells:
        color_bits |= 1 << int(color)
        floor_color = max(floor_color, int(color))
    allowed_bits = 1 | 1 << floor_color  # Black and the floor's colour.
    if color_bits & ~allowed_bits:
        raise ValueError("the floor has more than one colour; expected at most one")

    fall_distance = area
    for cell in piece_cells:
        free_rows = 0
        while cell + (free_rows + 1) * width < area and not cells[cell + (free_rows + 1) * width]:
            free_rows += 1
        fall_distance = min(fall_distance, free_rows)
    return _Board(floor, piece_cells, fall_distance, floor_color if floor_color else _BLUE)


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with the piece moved down and merged into the floor, and full rows removed.

    Raises:
        ValueError: If ``grid`` is all black, or if its floor has more than one colour.
    """
    floor, piece_cells, fall_distance, floor_color = _parse_board(grid)
    height, width = grid.shape
    for cell in piece_cells:
        floor[cell // width + fall_distance, cell % width] = floor_color
    output = create_black_grid(height, width)
    output_row = height - 1
    for row in range(height - 1, -1, -1):
        if count_colored_cells(floor, row) < width:
            copy_row(output, output_row, floor, row)
            output_row -= 1
    return output


# The generator samples indices into the piece tables, so this order determines the puzzles.
_PIECE_SYMMETRIES = (
    Symmetry.IDENTITY,
    Symmetry.ROTATE_BACK,
    Symmetry.ROTATE_180,
    Symmetry.ROTATE,
    Symmetry.TRANSPOSE,
    Symmetry.REFLECTX,
    Symmetry.ANTI_TRANSPOSE,
    Symmetry.REFLECTY,
)


def _build_piece_table(*patterns: str) -> IntArray:
    """Build the cell coordinates of every rotation and reflection of ``patterns``.

    Args:
        *patterns: Rows joined by "/", with "#" for the cells of the piece.

    Returns:
        (row, col) coordinates of shape (8 * len(patterns), 4, 2). A piece of fewer than four
        cells repeats its first ones.
    """
    pieces = []
    for pattern in patterns:
        mask = np.array([[character == "#" for character in row] for row in pattern.split("/")])
        for symmetry in _PIECE_SYMMETRIES:
            coordinates = np.argwhere(symmetry.apply_to_grid(mask))
            pieces.append(np.resize(coordinates, (_MAX_PIECE_SIZE, 2)))
    return np.array(pieces)


_SMALL_PIECES = _build_piece_table("##", "###", "##/#.")
# The L and Z patterns appear twice, because each covers two of the seven one-sided tetrominoes.
_TETROMINOES = _build_piece_table("####", "##/##", "###/.#.", *["###/#..", "##./.##"] * 2)


@inlined
def _measure_gap_below(piece: IntArray, max_row: int, col: int) -> int:
    """Count the rows from the lowest cell in column ``col`` of ``piece`` down to ``max_row``."""
    gap = max_row
    for index in range(_MAX_PIECE_SIZE):
        if piece[index, 1] == col:
            gap = min(gap, max_row - piece[index, 0])
    return gap


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid with a piece above a floor of zero to two rows.

    The piece has two to four cells. In about half of the grids, it completes a row.
    """
    variant = randint(rng, 0, 99)
    # The row for the piece to complete, counted from 1 at the bottom; 0 for none.
    completed_row = 0
    if variant < 29:
        completed_row = 1
    elif variant < 52:
        completed_row = 2

    if variant >= 94:
        max_floor_height = 0
    elif completed_row == 2:
        max_floor_height = 2
    else:
        max_floor_height = randint(rng, 1, 2)
    floor_color = randint(rng, 1, 9) if max_floor_height else _BLUE
    reserved_rows = max(max_floor_height, 1)

    while True:
        pieces = _TETROMINOES if sample_bernoulli(rng, 75) else _SMALL_PIECES
        piece = pieces[randint(rng, 0, len(pieces) - 1)]
        max_row = max_col = 0
        for index in range(_MAX_PIECE_SIZE):
            max_row = max(max_row, piece[index, 0])
            max_col = max(max_col, piece[index, 1])
        if max_row + reserved_rows >= height:
            continue
        top = randint(rng, 0, height - 1 - max_row - reserved_rows)
        left = randint(rng, 0, width - 1 - max_col)
        piece_color = sample_other_color(rng, floor_color)
        grid = create_black_grid(height, width)
        for index in range(_MAX_PIECE_SIZE):
            grid[top + piece[index, 0], left + piece[index, 1]] = piece_color

        # The intended number of rows below the piece after it has landed.
        landing_height = completed_row - 1 if sample_bernoulli(rng, 60) else 0
        for col in range(width):
            floor_height = randint(rng, min(completed_row, max_floor_height), max_floor_height)
            if completed_row and left <= col <= left + max_col:
                # Fit the floor to the piece's lower edge, and sometimes leave a hole.
                fitted_height = _measure_gap_below(piece, max_row, col - left) + landing_height
                floor_height = min(fitted_height, max_floor_height)
                if fitted_height == 1 and landing_height > 0 and sample_bernoulli(rng, 30):
                    floor_height -= 1
            for row in range(height - floor_height, height):
                grid[row, col] = floor_color
        if (0 < count_colored_cells(grid, height - 1) < width) or not max_floor_height:
            return grid


def _clear_full_rows(hand: Hand) -> None:
    """Remove each full row, lowest first, by moving the rows above it down."""
    height, width = hand.shape
    while True:
        full_rows = np.flatnonzero(hand.grid.all(axis=1))
        if not len(full_rows):
            return
        if full_rows[-1] < height - 1:
            hand.drag((full_rows[-1] - 1, 0), (0, width - 1))
            hand.press(Action.SELECT)
        elif hand.mode != Mode.HOLD_ALL:
            hand.release()
            hand.press(Action.NEXT_OBJECT)
        hand.press(Action.DOWN)


def _land_piece(hand: Hand, *, paint_first: bool = False, pen_first: bool = False) -> None:
    """Move the piece down, paint it in the floor's colour, and remove the full rows.

    Args:
        hand: The editor to act in.
        paint_first: Whether to paint the piece before moving it, instead of afterwards.
        pen_first: Whether to set the pen before selecting the piece.
    """
    board = _parse_board(hand.grid)
    if pen_first:
        hand.pick(board.floor_color)
    hand.hold_next_object()
    if paint_first:
        hand.fill(board.floor_color)
        hand.shift(board.fall_distance)
    else:
        hand.shift(board.fall_distance)
        hand.fill(board.floor_color)
    _clear_full_rows(hand)


KIND = "common sense"
REAL_TASKS = ("l6ab7fu64lvutswrtbk",)
EXPERTS = (
    _land_piece,
    partial(_land_piece, paint_first=True),
    partial(_land_piece, pen_first=True),
)
SYMMETRIES = ("reflecty",)
