"""Beam search over the 14 actions. On small grids it finds plans that the greedy planner misses."""

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor
from o2arc_gym.editor import state as layout
from o2arc_gym.editor.rules import apply_action, is_affected_by_resizability
from o2arc_gym.editor.state import POINT, States, get_frame_area, get_plane
from o2arc_gym.grids import NUM_COLORS, Grid, IntArray
from o2arc_gym.jit import Pointer, compiled, copy_bytes, get_row_pointer, kernel, offset_pointer

_BRANCHING_FACTOR = int(Action.END)  # every action except END
_MAX_BEAM_WIDTH = 256
_MIN_BEAM_WIDTH = 24
_WORK_BUDGET = 500_000  # beam width x depth x cells, which bounds the run time
_WRONG_CELL_COST = 3  # a wrong cell costs about 1.5 steps
_STEP_COST = 2
_WORD_SIZE = 8  # bytes; states are hashed as uint64 words


def run_beam_search(
    editor: Editor, target: Grid, max_depth: int, allow_start: bool
) -> list[int] | None:
    """Search for actions that have the same effect in a fixed and a resizable editor.

    Args:
        editor: A fixed, unpadded editor. It is not modified.
        target: The grid to reach, in the canvas's shape.
        max_depth: The maximum number of actions.
        allow_start: Whether the plan may contain ``START``.

    Returns:
        The action values, or None if the search fails or would exceed its work budget.
    """
    beam_width = min(_WORK_BUDGET // (max(max_depth, 1) * target.size), _MAX_BEAM_WIDTH)
    if beam_width < _MIN_BEAM_WIDTH:
        return None
    beam = np.pad(editor.state, (0, -len(editor.state) % _WORD_SIZE))[None]
    random_words = np.random.SeedSequence(0).generate_state(beam.size // _WORD_SIZE, np.uint64)
    hash_weights = random_words | np.uint64(1)
    visited_hashes = set((beam.view(np.uint64) @ hash_weights).tolist())
    survivors_by_depth: list[list[int]] = []
    for _ in range(max_depth):
        children = np.empty((len(beam) * _BRANCHING_FACTOR, beam.shape[1]), np.int8)
        costs = np.empty(len(children), np.int64)
        _expand_beam(beam, target, children, costs, allow_start)
        order = costs.astype(np.int16).argsort(kind="stable")
        if costs[order[0]] == 0:
            return _reconstruct_actions(int(order[0]), survivors_by_depth)
        survivors = []
        state_hashes = (children.view(np.uint64) @ hash_weights)[order]
        for child_index, state_hash in zip(order.tolist(), state_hashes.tolist(), strict=True):
            if state_hash not in visited_hashes:
                visited_hashes.add(state_hash)
                survivors.append(child_index)
                if len(survivors) == beam_width:
                    break
        if not survivors:
            break
        survivors_by_depth.append(survivors)
        beam = children[survivors]
    return None


def _reconstruct_actions(child_index: int, survivors_by_depth: list[list[int]]) -> list[int]:
    """Return the actions from the root to ``child_index`` at the last depth.

    A child's index is its parent's index in the beam times ``_BRANCHING_FACTOR``, plus its action.
    """
    actions = [child_index % _BRANCHING_FACTOR]
    for survivors in reversed(survivors_by_depth):
        child_index = survivors[child_index // _BRANCHING_FACTOR]
        actions.append(child_index % _BRANCHING_FACTOR)
    return actions[::-1]


@kernel
def _expand_beam(
    beam: States, target: Grid, children: States, costs: IntArray, allow_start: bool
) -> None:
    """Write every successor of ``beam`` to ``children``, and its estimated cost to ``costs``."""
    for child_index in range(len(children)):
        state = get_row_pointer(children, child_index)
        copy_bytes(state, get_row_pointer(beam, child_index // _BRANCHING_FACTOR), beam.shape[1])
        action = child_index % _BRANCHING_FACTOR
        if not is_affected_by_resizability(state, action) and (
            allow_start or action != Action.START
        ):
            apply_action(state, action)
        costs[child_index] = _estimate_cost(state, offset_pointer(target, 0))


@compiled
def _estimate_cost(state: Pointer, target: Pointer) -> int:
    """Estimate the remaining cost, which is 0 only if the grid equals ``target``.

    The selection counts as filled with the pen's color if that lowers the estimate.
    """
    grid = get_plane(state, layout.GRID)
    selection = get_plane(state, layout.SELECTION)
    pen = state[layout.PEN]
    wrong_count = 0
    wrong_count_if_filled = 0
    needed_color_mask = 0
    for cell in range(get_frame_area(state)):  # booleans count as 0 or 1, to avoid branches
        is_wrong = grid[cell] != target[cell]
        wrong_count += is_wrong
        wrong_count_if_filled += (pen if selection[cell] else grid[cell]) != target[cell]
        needed_color_mask |= is_wrong << target[cell]
    if not wrong_count:
        return 0
    pen_step_count = 0
    for distance in range(NUM_COLORS):
        color = state[layout.PALETTE + (state[layout.PEN_POSITION] + distance) % NUM_COLORS]
        if needed_color_mask >> color & 1:
            pen_step_count = distance
    step_count = pen_step_count + (state[layout.MODE] != POINT)
    cost_if_filled = _WRONG_CELL_COST * wrong_count_if_filled + _STEP_COST
    return min(_WRONG_CELL_COST * wrong_count, cost_if_filled) + _STEP_COST * step_count
