"""Every cell falls as far as it can."""

from functools import partial

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled, randint, sample_bernoulli
from o2arc_gym.tasks.drawing import (
    are_grids_equal,
    create_black_grid,
    sample_color_permutation,
    sample_noise_grid,
)
from o2arc_gym.tasks.strategies import CELL_ORDERS, CellOrder, select_next_cell


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with each column's non-black cells stacked at the bottom, in order."""
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for col in range(grid.shape[1]):
        output_row = grid.shape[0] - 1
        for row in range(grid.shape[0] - 1, -1, -1):
            # Black cells are written and then overwritten, which avoids a branch per cell.
            output[output_row, col] = grid[row, col]
            output_row -= int(grid[row, col] != 0)
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) noise grid in one or nine colours that ``rule`` changes."""
    permutation = sample_color_permutation(rng)
    color_count = 1 if sample_bernoulli(rng, 40) else 9
    colors = permutation[:color_count]
    # Large grids are sparser, so that the experts stay within the step limit.
    max_percent = min(400 // max(height, width), 40)
    while True:
        percent = randint(rng, 8, max_percent)
        grid = sample_noise_grid(rng, height, width, percent, colors)
        if not are_grids_equal(grid, rule(grid)):
            return grid


def _move_cells_down(hand: Hand, order: CellOrder) -> None:
    """Repeatedly move a column's lowest unsupported cell down to its final row."""
    while True:
        is_black = hand.grid == 0
        black_counts_below = np.cumsum(is_black[::-1], axis=0)[::-1]
        fall_distances = np.where(is_black, 0, black_counts_below)
        movable_cells = [
            (np.flatnonzero(distances)[-1], col)
            for col, distances in enumerate(fall_distances.T)
            if distances.any()
        ]
        if not movable_cells:
            return
        cell = select_next_cell(movable_cells, order, hand.cursor)
        hand.go_to(cell)
        hand.press(Action.SELECT, Action.SELECT)
        hand.shift(fall_distances[cell])


KIND = "common sense"
REAL_TASKS = ("l6ab99rxv8zu9j4t3bl", "l6bk9t38ni3lwbapno")
EXPERTS = [partial(_move_cells_down, order=order) for order in CELL_ORDERS]
SYMMETRIES = ("reflecty",)
