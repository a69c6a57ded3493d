"""Paint any target with single cells and rectangles, in one pass through the palette."""

import numpy as np

from o2arc_gym.editor import Hand
from o2arc_gym.grids import NUM_COLORS, BoolArray, Grid
from o2arc_gym.jit import kernel

_MAX_DETOUR = 2  # how much farther than the nearest pending cell a rectangle may start


def paint_target(hand: Hand, target: Grid) -> None:
    """Apply actions to ``hand`` until its grid equals ``target``, which has the canvas's shape."""
    palette = hand.palette
    pen_index = palette.index(hand.pen)
    for distance in range(NUM_COLORS):
        color = palette[(pen_index + distance) % NUM_COLORS]
        is_wrong = hand.grid != target
        is_pending = is_wrong & (target == color)
        is_paintable = is_wrong | (target == color)  # a later color repaints the other wrong cells
        while True:
            row, col, end_row, end_col = _find_best_rectangle(
                is_pending, is_paintable, *hand.cursor
            )
            if row < 0:
                break
            if (row, col) == (end_row, end_col):
                hand.go_to((row, col))
            else:
                hand.drag((row, col), (end_row, end_col))
            hand.fill(color)
            top, bottom = sorted((row, end_row))
            left, right = sorted((col, end_col))
            is_pending[top : bottom + 1, left : right + 1] = False


@kernel
def _find_best_rectangle(
    is_pending: BoolArray, is_paintable: BoolArray, cursor_row: int, cursor_col: int
) -> tuple[int, int, int, int]:
    """Find the paintable rectangle that saves the most steps, against two per pending cell.

    Returns:
        The row and column of its first corner and of the opposite one; all -1 if none is pending.
    """
    height, width = is_pending.shape
    min_distance = height + width
    for row in range(height):
        for col in range(width):
            if is_pending[row, col]:
                min_distance = min(min_distance, abs(row - cursor_row) + abs(col - cursor_col))
    best_corners = (-1, -1, -1, -1)
    best_saving = -height - width
    # By column offset: the pending cells of the rectangle that ends there, in the current row.
    pending_counts = np.empty(width, np.int64)
    for row in range(height):
        for col in range(width):
            distance = abs(row - cursor_row) + abs(col - cursor_col)
            if not is_pending[row, col] or distance > min_distance + _MAX_DETOUR:
                continue
            for down, right in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
                max_width = width - col if right > 0 else col + 1
                max_height = height - row if down > 0 else row + 1
                pending_counts[:] = 0
                for row_offset in range(max_height):
                    end_row = row + down * row_offset
                    row_pending_count = 0
                    for col_offset in range(max_width):
                        end_col = col + right * col_offset
                        if not is_paintable[end_row, end_col]:
                            max_width = col_offset
                            break
                        row_pending_count += is_pending[end_row, end_col]
                        pending_counts[col_offset] += row_pending_count
                        # A rectangle takes SELECT, moves, FILL and SELECT; one cell takes FILL.
                        drag_length = row_offset + col_offset
                        step_count = distance + (drag_length + 3 if drag_length else 1)
                        saving = 2 * pending_counts[col_offset] - step_count
                        if saving > best_saving:
                            best_corners = (row, col, end_row, end_col)
                            best_saving = saving
    return best_corners
