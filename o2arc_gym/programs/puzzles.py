"""The compiled interpreter and puzzle generator of programs."""

import numpy as np

from o2arc_gym.grids import NUM_COLORS, Grid, IntArray, Pair
from o2arc_gym.jit import Pointer, Stream, compiled, inlined, offset_pointer, randint
from o2arc_gym.jit.rng import advance_stream
from o2arc_gym.programs.grammar import DIRECTION_OFFSETS, Program, Selector
from o2arc_gym.symmetry import transform_cell
from o2arc_gym.tasks.drawing import (
    are_grids_equal,
    create_black_grid,
    get_color,
    is_in_bounds,
    sample_color_permutation,
)

type ProgramLike = Program | IntArray
"""A ``Program``, or its fields as an array of shape (6,), which is how kernels receive it."""

# The indices of the fields of ``Program``.
_SELECTOR, _SELECTED_COLOR, _PAINT_COLOR, _MOVE_DIRECTION, _SYMMETRY, _SHIFT_DIRECTION = range(6)
_OBJECT_COUNT = 3
_OFFSET_TABLE = np.array(DIRECTION_OFFSETS)


@compiled
def find_selected_color(program: ProgramLike, grid: Grid) -> int:
    """Find the colour of the object that ``program`` selects.

    Args:
        program: The program whose selector is evaluated.
        grid: Colours of shape (height, width), in which each object has a different colour.

    Returns:
        The colour, or 0 for ``Selector.NONE`` and ``Selector.ALL``.
    """
    cell_counts = np.zeros(NUM_COLORS, np.int64)
    first_color = last_color = 0
    for cell in grid.flat:
        if cell and not cell_counts[cell]:
            first_color = first_color if first_color else int(cell)
            last_color = int(cell)
        cell_counts[cell] += int(cell != 0)
    if program[_SELECTOR] == Selector.LARGEST:
        return int(cell_counts.argmax())
    if program[_SELECTOR] == Selector.SMALLEST:
        smallest_color = first_color
        for color in range(NUM_COLORS):
            if 0 < cell_counts[color] < cell_counts[smallest_color]:
                smallest_color = color
        return smallest_color
    if program[_SELECTOR] == Selector.FIRST:
        return first_color
    if program[_SELECTOR] == Selector.LAST:
        return last_color
    return program[_SELECTED_COLOR]


@inlined
def _apply_object_operation(program: ProgramLike, grid: Grid) -> Grid:
    """Paint, erase or move the selected objects. Return ``grid`` itself for ``Selector.NONE``."""
    if program[_SELECTOR] == Selector.NONE:
        return grid
    output = grid.copy()
    selected_color = find_selected_color(program, grid)
    row_offset, col_offset = DIRECTION_OFFSETS[program[_MOVE_DIRECTION]]
    paint_color = program[_PAINT_COLOR]  # 0 for a move, which erases the source cells.
    selects_all = program[_SELECTOR] == Selector.ALL
    for row in range(grid.shape[0]):
        for col in range(grid.shape[1]):
            color = grid[row, col]
            # The bitwise operators do not short-circuit, which avoids branches per cell.
            is_selected = (color != 0) & ((color == selected_color) | selects_all)
            color = paint_color if is_selected else color
            is_destination = (
                program[_MOVE_DIRECTION] != 0
                and get_color(grid, row - row_offset, col - col_offset) == selected_color
            )
            output[row, col] = selected_color if is_destination else color
    return output


@inlined
def _apply_symmetry_and_shift(program: ProgramLike, grid: Grid) -> Grid:
    side = len(grid)
    output = create_black_grid(side, side)
    row_offset, col_offset = DIRECTION_OFFSETS[program[_SHIFT_DIRECTION]]
    for row in range(side):
        for col in range(side):
            output_row, output_col = transform_cell(program[_SYMMETRY], row, col, side, side)
            output_row += row_offset
            output_col += col_offset
            if is_in_bounds(output, output_row, output_col):
                output[output_row, output_col] = grid[row, col]
    return output


@compiled
def apply_program(program: ProgramLike, grid: Grid) -> Grid:
    """Compute the output of ``program`` on ``grid``.

    Args:
        program: The program to apply.
        grid: Colours of shape (side, side). It is not modified.

    Returns:
        A grid of the same shape. Cells that move out of bounds are discarded.
    """
    return _apply_symmetry_and_shift(program, _apply_object_operation(program, grid))


@inlined
def _paint_random_object(rng: Stream, cells: Pointer, side: int, size: int, color: int) -> bool:
    """Paint an object on black cells, along a random walk.

    Args:
        rng: The random stream.
        cells: The cells of a square grid, in row-major order. They are modified in place.
        side: The grid's side length.
        size: The number of cells to paint.
        color: The object's colour.

    Returns:
        Whether the object is complete: False if the start cell was occupied, or if the walk ran
        out of steps.
    """
    row = randint(rng, 0, side - 1)
    col = randint(rng, 0, side - 1)
    if cells[row * side + col]:
        return False
    cells[row * side + col] = color
    painted_count = 1
    remaining_steps = 8 * size
    while painted_count < size and remaining_steps:
        direction = randint(rng, 1, 4)
        remaining_steps -= 1
        next_row = min(max(row + _OFFSET_TABLE[direction, 0], 0), side - 1)
        next_col = min(max(col + _OFFSET_TABLE[direction, 1], 0), side - 1)
        cell_color = cells[next_row * side + next_col]
        if cell_color == 0 or cell_color == color:
            row = next_row
            col = next_col
            painted_count += int(cell_color == 0)
            cells[row * side + col] = color
    # The puzzles of each seed depend on every walk consuming exactly 8 * size draws.
    advance_stream(rng, remaining_steps)
    return painted_count == size


@compiled
def generate_pair(program: ProgramLike, rng: Stream, side: int) -> Pair:
    """Sample an input with three objects of different sizes and colours, and compute its target.

    Inputs are rejected until the target differs from the input, the object operation (if any)
    changes the grid, and a move neither discards nor covers a cell.

    Args:
        program: The program that maps the input to the target.
        rng: The random stream, which is advanced.
        side: The side length of both grids.

    Returns:
        The input and the target, as uint8 arrays of shape (``side``, ``side``).
    """
    required_color = program[_SELECTED_COLOR]
    while True:
        grid = create_black_grid(side, side)
        colors = sample_color_permutation(rng)
        if required_color and required_color != colors[1] and required_color != colors[2]:
            colors[0] = required_color
        color_offset = randint(rng, 0, _OBJECT_COUNT - 1)
        object_size = 0
        is_complete = True
        for index in range(_OBJECT_COUNT):
            object_size += randint(rng, 1, (side - 1) // 2)
            if is_complete:
                color = colors[(color_offset + index) % _OBJECT_COUNT]
                cells = offset_pointer(grid, 0)
                is_complete = _paint_random_object(rng, cells, side, object_size, color)
        if not is_complete:
            continue
        edited_grid = _apply_object_operation(program, grid)
        if program[_MOVE_DIRECTION] and np.count_nonzero(edited_grid) < np.count_nonzero(grid):
            continue
        if program[_SELECTOR] == Selector.NONE or not are_grids_equal(edited_grid, grid):
            target = _apply_symmetry_and_shift(program, edited_grid)
            if not are_grids_equal(grid, target):
                return grid, target
