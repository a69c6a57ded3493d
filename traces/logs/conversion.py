"""Conversion of a log's events to the 14 actions: the matching tool if any, and else a plan.

A candidate is a copy of the editor whose ``actions`` are only those applied since the copy.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from o2arc_gym.actions import DIRECTIONS, Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import MAX_SIDE, Grid, get_grid_shape
from o2arc_gym.planning import plan_from_editor
from o2arc_gym.planning.greedy import simulate_actions
from o2arc_gym.planning.painter import paint_target
from o2arc_gym.symmetry import Symmetry
from traces.logs.events import Box, Event, compute_bounding_box

_SYMMETRY_ACTIONS = {
    "rotate": Symmetry.ROTATE.actions,
    "reflecty": Symmetry.REFLECTY.actions,
    "reflectx": Symmetry.REFLECTX.actions,
    # The shorter sequence with reflections would displace a non-square selection.
    "rotate_back": Symmetry.ROTATE.actions * 3,
}
_FILL_TOOLS = ("start", "clear", "fill", "flood")
_MAX_OBJECTS = 32
_MAX_SHIFT = 2 * MAX_SIDE


def convert_events_to_actions(editor: Hand, events: Iterable[Event]) -> int:
    """Apply actions that reproduce the grid of each event, in order.

    Args:
        editor: The editor, which is modified. The actions are appended to its ``actions``.
        events: The events.

    Returns:
        The number of actions that the planner added where no tool matched.
    """
    repair_count = 0
    for event in events:
        if np.array_equal(editor.grid, event.grid):
            continue
        if event.grid.shape == editor.shape:
            candidates = _generate_edit_candidates(editor, event)
        else:
            candidates = _generate_resize_candidates(editor, event)
        for candidate in candidates:
            if np.array_equal(candidate.grid, event.grid):
                editor.press(*candidate.actions)
                break
        else:
            planned_actions = plan_from_editor(editor, event.grid)
            editor.press(*planned_actions)
            repair_count += len(planned_actions)
    return repair_count


def _generate_resize_candidates(editor: Hand, event: Event) -> Iterator[Hand]:
    """Yield candidates that change the canvas's shape. A resize keeps or clears the cells."""
    shape = get_grid_shape(event.grid)
    color = int(event.grid[-1, -1])
    yield simulate_actions(editor, Action.START)
    if event.tool in _SYMMETRY_ACTIONS:
        yield _simulate_without_selection(editor, *_SYMMETRY_ACTIONS[event.tool])

    candidate = simulate_actions(editor)
    candidate.resize(shape)
    yield candidate

    candidate = simulate_actions(editor)
    candidate.pick(color)
    candidate.resize(shape)
    yield candidate

    candidate = simulate_actions(editor)
    candidate.resize(shape)
    candidate.press(Action.NEXT_OBJECT)
    candidate.fill(color)
    yield candidate

    if event.box is not None and _is_on_canvas(event.box, editor):
        candidate = simulate_actions(editor)
        candidate.crop(event.box[:2], event.box[2:])
        yield candidate


def _generate_edit_candidates(editor: Hand, event: Event) -> Iterator[Hand]:
    """Yield candidates that apply the event's tool, the least puzzle-specific one first."""
    is_changed = editor.grid != event.grid
    changed_cells = np.argwhere(is_changed).tolist()
    new_colors = np.unique(event.grid[is_changed]).tolist()
    if event.tool in ("copy_input", "undo"):
        yield simulate_actions(editor, Action.START)
    elif event.tool == "edit" and len(changed_cells) == 1:
        row, col = changed_cells[0]
        candidate = simulate_actions(editor)
        candidate.paint((row, col), new_colors[0])
        yield candidate
    elif event.tool in _SYMMETRY_ACTIONS:
        yield from _generate_symmetry_candidates(editor, event, changed_cells)
    elif event.tool == "move":
        yield from _generate_move_candidates(editor, event, changed_cells)
    elif event.tool in _FILL_TOOLS and len(new_colors) == 1:
        for selection_actions in _generate_selections(editor, event, changed_cells):
            candidate = simulate_actions(editor, *selection_actions)
            candidate.fill(new_colors[0])
            yield candidate
        if event.tool == "fill":  # a non-rectangular selection is filled in parts
            yield _simulate_painting(editor, event.grid)


def _generate_symmetry_candidates(
    editor: Hand, event: Event, changed_cells: list[list[int]]
) -> Iterator[Hand]:
    actions = _SYMMETRY_ACTIONS[event.tool]
    height, width = event.grid.shape
    if Action.ROTATE not in actions or height == width:  # fixed and resizable editors then agree
        yield _simulate_without_selection(editor, *actions)
    for selection_actions in _generate_selections(editor, event, changed_cells):
        yield simulate_actions(editor, *selection_actions, *actions)


def _generate_move_candidates(
    editor: Hand, event: Event, changed_cells: list[list[int]]
) -> Iterator[Hand]:
    shifts = [event.shift] if event.shift else list(DIRECTIONS.values())
    shifts = [shift for shift in shifts if abs(sum(shift)) < _MAX_SHIFT]
    if not shifts:
        return
    for selection_actions in _generate_selections(editor, event, changed_cells):
        for shift in shifts:
            candidate = simulate_actions(editor, *selection_actions)
            candidate.shift(*shift)
            yield candidate


def _generate_selections(
    editor: Hand, event: Event, changed_cells: list[list[int]]
) -> Iterator[list[int]]:
    """Yield the actions that make each nonempty selection that the event may have used."""
    for candidate in _generate_selection_candidates(editor, event, changed_cells):
        if candidate.is_holding:
            yield candidate.actions


def _generate_selection_candidates(
    editor: Hand, event: Event, changed_cells: list[list[int]]
) -> Iterator[Hand]:
    """Yield the current selection, then the whole canvas, rectangles, and each object."""
    yield simulate_actions(editor)
    yield _simulate_without_selection(editor, Action.NEXT_OBJECT)
    for box in (event.box, compute_bounding_box(changed_cells)):
        if box is not None and _is_on_canvas(box, editor):
            candidate = simulate_actions(editor)
            candidate.drag(box[:2], box[2:])
            candidate.press(Action.SELECT)
            yield candidate
    max_object_count = min(int(np.count_nonzero(editor.grid)), _MAX_OBJECTS)
    for object_number in range(1, max_object_count + 1):
        yield _simulate_without_selection(editor, *[Action.NEXT_OBJECT] * (object_number + 1))


def _simulate_without_selection(editor: Hand, *actions: int) -> Hand:
    """Return a candidate that releases the selection, and then applies ``actions``."""
    candidate = simulate_actions(editor)
    candidate.release()
    candidate.press(*actions)
    return candidate


def _simulate_painting(editor: Hand, target: Grid) -> Hand:
    candidate = simulate_actions(editor)
    paint_target(candidate, target)
    return candidate


def _is_on_canvas(box: Box, editor: Hand) -> bool:
    height, width = editor.shape
    return min(box) >= 0 and max(box.top, box.bottom) < height and max(box.left, box.right) < width
