"""A greedy planner for any grid size: transform the canvas, move objects, then paint the rest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor, Hand
from o2arc_gym.grids import NUM_COLORS, Grid, IntArray, find_most_frequent_color
from o2arc_gym.jit import kernel
from o2arc_gym.planning.painter import paint_target
from o2arc_gym.symmetry import SWAP_AXES, Symmetry

STEPS_PER_CELL = 2
"""The estimated cost of painting one wrong cell: a move and a ``FILL``."""
_MAX_OBJECTS = 64


class _Shift(NamedTuple):
    saved_steps: int
    down: int
    right: int


def simulate_actions(editor: Editor, *actions: int) -> Hand:
    """Return a copy of ``editor`` that has applied ``actions``, and recorded only those."""
    hand = Hand.from_state_row(editor.state.copy())
    hand.press(*actions)
    return hand


def plan_greedily(editor: Editor, target: Grid, allow_start: bool) -> list[int]:
    """Return the shortest of up to four plans: with or without a canvas prefix and object moves.

    Args:
        editor: A fixed editor. It is not modified.
        target: The grid to reach, in the canvas's shape.
        allow_start: Whether the plan may contain ``START``.

    Returns:
        The action values, without a final ``END``.
    """
    if np.array_equal(editor.grid, target):
        return []
    candidates = (
        simulate_actions(editor, *prefix)
        for prefix in _generate_canvas_prefixes(editor, target, allow_start)
    )
    best_prefix = min(candidates, key=lambda hand: estimate_total_steps(hand, target)).actions
    plans = []
    # `dict.fromkeys` removes duplicates and keeps the order, which breaks ties.
    for prefix in dict.fromkeys([(), tuple(best_prefix)]):
        prefix_with_moves = tuple(_move_objects(simulate_actions(editor, *prefix), target))
        for actions in dict.fromkeys([prefix, prefix_with_moves]):
            hand = simulate_actions(editor, *actions)
            paint_target(hand, target)
            plans.append(hand.actions)
    return min(plans, key=len)


def estimate_total_steps(hand: Hand, target: Grid) -> int:
    """Return ``len(hand.actions)`` plus ``STEPS_PER_CELL`` per mismatch with ``target``."""
    return len(hand.actions) + STEPS_PER_CELL * int(np.count_nonzero(hand.grid != target))


def _generate_canvas_prefixes(
    editor: Editor, target: Grid, allow_start: bool
) -> Iterator[list[int]]:
    """Yield each symmetry, with and without a shift; ``START``; and a fill of the whole canvas."""
    base = simulate_actions(editor)
    base.release()
    height, width = target.shape
    for symmetry in Symmetry:
        if symmetry & SWAP_AXES and height != width:
            continue  # a fixed and a resizable editor would give different results
        hand = simulate_actions(base, *symmetry.actions)
        yield base.actions + hand.actions
        hand.press(Action.NEXT_OBJECT)
        _move_piece(hand, target)
        yield base.actions + hand.actions
    if allow_start:
        yield [Action.START]
    base.press(Action.NEXT_OBJECT)
    base.fill(int(find_most_frequent_color(target)))
    yield base.actions


def _move_objects(hand: Hand, target: Grid) -> list[int]:
    """Move and recolor each object; return the prefix of the actions with the lowest estimate."""
    best_estimate = estimate_total_steps(hand, target)
    best_length = len(hand.actions)
    hand.release()
    for _ in range(_MAX_OBJECTS):
        if not hand.hold_next_object():
            break
        while _move_piece(hand, target):
            pass
        piece_mask = hand.selection > 0
        color_counts = np.bincount(target[piece_mask], minlength=NUM_COLORS)
        correct_count = (hand.grid == target)[piece_mask].sum()
        if STEPS_PER_CELL * (color_counts.max() - correct_count) > 1:
            hand.fill(int(color_counts.argmax()))
        estimate = estimate_total_steps(hand, target)
        if estimate < best_estimate:
            best_estimate = estimate
            best_length = len(hand.actions)
    return hand.actions[:best_length]


def _move_piece(hand: Hand, target: Grid) -> bool:
    """Move the held piece, or a copy of it, by the shift that saves the most steps.

    The saving is estimated from the piece's visible cells, so it may be wrong for a piece that is
    partly outside the canvas.

    Returns:
        Whether the number of wrong cells decreased.
    """
    observation = hand.observe()
    grid = observation["grid"]
    cells = np.argwhere(observation["selection"]).copy()
    move_shift = _Shift(*_find_best_shift(grid, observation["under"], target, cells))
    copy_shift = _Shift(*_find_best_shift(grid, grid, target, cells))
    steps_saved_by_copy = copy_shift.saved_steps - 1  # COPY is one more action
    if max(move_shift.saved_steps, steps_saved_by_copy) <= 0:
        return False
    if steps_saved_by_copy > move_shift.saved_steps:
        hand.press(Action.COPY)
        hand.shift(copy_shift.down, copy_shift.right)
    else:
        hand.shift(move_shift.down, move_shift.right)
    return bool((hand.grid != target).sum() < (grid != target).sum())


@kernel
def _find_best_shift(
    grid: Grid, under: Grid, target: Grid, cells: IntArray
) -> tuple[int, int, int]:
    """Return the fields of the best ``_Shift`` of the (N, 2) ``cells`` of ``grid`` over ``under``.

    The gain at a position is the number of correct cells with the piece, minus that without it.
    """
    height, width = grid.shape
    current_gain = 0
    for row, col in cells:
        expected = target[row, col]
        current_gain += (grid[row, col] == expected) - (under[row, col] == expected)
    best_saving = best_down = best_right = 0
    for down in range(1 - height, height):
        for right in range(1 - width, width):
            distance = abs(down) + abs(right)
            max_saving = STEPS_PER_CELL * (len(cells) - current_gain) - distance
            if max_saving <= best_saving:
                continue
            gain = -current_gain
            for index in range(len(cells)):
                row = cells[index, 0] + down
                col = cells[index, 1] + right
                if 0 <= row < height and 0 <= col < width:
                    expected = target[row, col]
                    piece_color = grid[row - down, col - right]
                    gain += (piece_color == expected) - (under[row, col] == expected)
            saving = STEPS_PER_CELL * gain - distance
            if saving > best_saving:
                best_saving = saving
                best_down = down
                best_right = right
    return best_saving, best_down, best_right
