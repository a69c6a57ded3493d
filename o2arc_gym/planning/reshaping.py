"""Give a resizable canvas the target's shape: apply a symmetry, then crop or resize it."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor, Hand
from o2arc_gym.editor import state as layout
from o2arc_gym.editor.snapshots import restore_row, take_snapshot
from o2arc_gym.grids import NUM_COLORS, Grid, find_most_frequent_color, get_grid_shape
from o2arc_gym.planning.greedy import STEPS_PER_CELL, simulate_actions
from o2arc_gym.symmetry import Symmetry


def generate_reshapings(editor: Editor, target: Grid) -> Iterator[Hand]:
    """Yield copies of the resizable ``editor`` whose ``actions`` gave them ``target``'s shape."""
    if editor.shape == target.shape and editor.is_holding:
        yield simulate_actions(editor)
    released = simulate_actions(editor)
    released.release()
    prefixes = [released.actions]
    if not np.array_equal(editor.grid, editor.input):
        prefixes.append([Action.START])
    for prefix in prefixes:
        for symmetry in Symmetry:
            for hand in _generate_alignments(editor, [*prefix, *symmetry.actions], target):
                _resize_to_target(hand, target)
                yield hand


def _generate_alignments(editor: Editor, prefix: list[int], target: Grid) -> Iterator[Hand]:
    """Yield the editor after ``prefix``, then with its best-matching window cropped or shifted."""
    hand = simulate_actions(editor, *prefix)
    grid = hand.grid  # copied before the caller resizes `hand`
    yield hand
    height, width = np.minimum(grid.shape, target.shape)
    if (height, width) == grid.shape:
        return
    windows = sliding_window_view(grid, (height, width))
    wrong_counts = (windows != target[:height, :width]).sum((2, 3))
    distances = np.indices(wrong_counts.shape).sum(0)
    costs = STEPS_PER_CELL * wrong_counts + distances
    top, left = divmod(int(costs.argmin()), costs.shape[1])

    cropped = simulate_actions(editor, *prefix)
    cropped.crop((top, left), (top + height - 1, left + width - 1))
    yield cropped

    shifted = simulate_actions(editor, *prefix, Action.NEXT_OBJECT)
    shifted.shift(-top, -left)
    yield shifted


def _resize_to_target(hand: Hand, target: Grid) -> None:
    """Resize to ``target``'s shape, filling new cells with their most frequent target color."""
    if hand.shape == target.shape:
        return
    height, width = hand.shape
    is_new = np.ones(target.shape, bool)
    is_new[:height, :width] = False
    if is_new.any():
        hand.pick(int(find_most_frequent_color(target[is_new][None])))
    hand.resize(get_grid_shape(target))


def make_fixed_editor(editor: Editor) -> Editor:
    """Return a fixed, unpadded editor with the state and palette of ``editor``.

    Its input is ``editor.grid``, so ``START`` does not restore the original input.
    """
    fixed_editor = Editor(editor.grid)
    fixed_editor.state[layout.PALETTE : layout.PALETTE + NUM_COLORS] = editor.palette
    restore_row(fixed_editor.state, take_snapshot(editor.state))
    return fixed_editor
