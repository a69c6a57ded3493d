"""Tool actions: macros that compiled code expands into the 14 actions.

Each function applies actions to ``state``, a pointer to a state row, and appends them to ``log``.
A log is a run-length encoded int64 array: ``log[0]`` is the number of entries, and each entry is
``action + NUM_ACTIONS * repeat_count``.
"""

from enum import IntEnum

import numpy as np

from o2arc_gym.actions import NUM_ACTIONS, Action
from o2arc_gym.editor import state as layout
from o2arc_gym.editor.canvas import resize_canvas
from o2arc_gym.editor.piece import apply_next_object
from o2arc_gym.editor.rules import (
    advance_pen,
    apply_action,
    apply_select,
    release_selection,
    set_cursor,
)
from o2arc_gym.editor.state import HOLD, POINT, get_plane
from o2arc_gym.grids import NUM_COLORS, IntArray
from o2arc_gym.jit import Pointer, compiled, inlined, to_int64


class Tool(IntEnum):
    """The first element of a tool action. ``RESIZE`` and ``CROP`` need a resizable editor."""

    FILL = 0
    FLOOD = 1
    MOVE = 2
    COPY = 3
    ROTATE = 4
    REFLECTY = 5
    REFLECTX = 6
    SELECT = 7
    PICK = 8
    START = 9
    END = 10
    RESIZE = 11
    CROP = 12


class Direction(IntEnum):
    """The last element of a ``MOVE`` or ``COPY`` tool action, modulo 4."""

    UP = 0
    DOWN = 1
    LEFT = 2
    RIGHT = 3


MAX_LOG_ENTRIES = 32
"""The log capacity that suffices for one tool action, or for one stroke of the Draw env."""

# Indices into a tool action.
_TOOL, _ROW, _COL, _OTHER_ROW, _OTHER_COL, _VALUE = range(6)


def decode_action_log(log: IntArray) -> IntArray:
    """Expand the run-length encoded ``log`` into a flat int64 array of actions."""
    repeat_counts, actions = np.divmod(log[1 : log[0] + 1], NUM_ACTIONS)
    return actions.repeat(repeat_counts)


@inlined
def apply_and_log(state: Pointer, log: Pointer, action: int) -> None:
    """Apply ``action`` to ``state``, and append it to ``log``."""
    apply_action(state, action)
    _log_action(log, action, 1)


@inlined
def move_cursor(state: Pointer, log: Pointer, row: int, col: int, release: bool) -> None:
    """Move the cursor to a cell of the canvas.

    Args:
        state: The state row to modify.
        log: The log to append the actions to.
        row: The destination row.
        col: The destination column.
        release: Whether to return to point mode first. If False, the mode must be point or drag.
    """
    if release:
        _log_action(log, *release_selection(state))
    _log_moves(log, row - state[layout.ROW], col - state[layout.COL])
    set_cursor(state, row, col)


@compiled
def hold_object(state: Pointer, log: Pointer, cell: int) -> None:
    """Lift the object that contains ``cell``, the flat index of a non-black cell."""
    _enter_point_mode(state, log)
    apply_and_log(state, log, Action.NEXT_OBJECT.value)
    repeat_count = apply_next_object(state, cell)
    _log_action(log, Action.NEXT_OBJECT.value, repeat_count)


@inlined
def _log_action(log: Pointer, action: int, repeat_count: int) -> None:
    """Append ``repeat_count`` repetitions of ``action`` to ``log``, without applying them."""
    entry_count = log[0] + 1
    log[0] = entry_count
    log[entry_count] = action + NUM_ACTIONS * repeat_count


@inlined
def _log_moves(log: Pointer, down: int, right: int) -> None:
    _log_action(log, Action.DOWN.value if down > 0 else Action.UP.value, abs(down))
    _log_action(log, Action.RIGHT.value if right > 0 else Action.LEFT.value, abs(right))


@inlined
def _enter_point_mode(state: Pointer, log: Pointer) -> None:
    move_cursor(state, log, to_int64(state[layout.ROW]), to_int64(state[layout.COL]), release=True)


@inlined
def _apply_and_log_select(state: Pointer, log: Pointer) -> None:
    apply_select(state)
    _log_action(log, Action.SELECT.value, 1)


@inlined
def _pick_color(state: Pointer, log: Pointer, color: int, remaining_steps: int) -> None:
    """Advance the pen until it is ``remaining_steps`` palette entries before ``color``."""
    color_index = 0
    for index in range(NUM_COLORS):  # a branchless search
        color_index += index * (state[layout.PALETTE + index] == color)
    distance = color_index - remaining_steps - state[layout.PEN_POSITION]
    repeat_count = (distance + NUM_COLORS) % NUM_COLORS
    _log_action(log, Action.NEXT_COLOR.value, repeat_count)
    advance_pen(state, repeat_count)


@compiled
def _select_operand(
    state: Pointer, log: Pointer, tool: int, row: int, col: int, other_row: int, other_col: int
) -> None:
    """Select the cell, object or rectangle on which ``tool`` acts."""
    top = min(row, other_row)
    bottom = max(row, other_row)
    left = min(col, other_col)
    right = max(col, other_col)
    cell = row * state[layout.FRAME_WIDTH] + col
    if tool == Tool.FLOOD and get_plane(state, layout.GRID)[cell]:
        hold_object(state, log, cell)
    elif tool == Tool.FLOOD or (tool == Tool.FILL and top == bottom and left == right):
        move_cursor(state, log, row, col, release=True)
    # A piece that already fills the rectangle stays held, with its cells outside the canvas.
    elif tool >= Tool.SELECT or not _is_rectangle_held(state, top, left, bottom, right):
        move_cursor(state, log, top, left, release=True)
        _apply_and_log_select(state, log)
        move_cursor(state, log, bottom, right, release=False)
        if tool < Tool.SELECT:
            _apply_and_log_select(state, log)


@inlined
def _is_rectangle_held(state: Pointer, top: int, left: int, bottom: int, right: int) -> bool:
    """Return whether the held piece's box, clipped to the canvas, has these inclusive bounds."""
    box_top = state[layout.TOP]
    box_left = state[layout.LEFT]
    return (  # `&` avoids branches
        (state[layout.MODE] == HOLD)
        & (top == max(box_top, 0))
        & (left == max(box_left, 0))
        & (bottom + 1 == min(box_top + state[layout.BOX_HEIGHT], state[layout.HEIGHT]))
        & (right + 1 == min(box_left + state[layout.BOX_WIDTH], state[layout.WIDTH]))
    )


@compiled
def _begin_resize(state: Pointer, log: Pointer, height: int, width: int, color: int) -> None:
    """Resize the canvas, fill new cells with ``color``, and stay in resize mode."""
    _enter_point_mode(state, log)
    if height > state[layout.HEIGHT] or width > state[layout.WIDTH]:
        _pick_color(state, log, color, remaining_steps=0)
    apply_and_log(state, log, Action.COPY.value)
    _log_moves(log, height - state[layout.HEIGHT], width - state[layout.WIDTH])
    resize_canvas(state, height, width)


@compiled
def begin_tool(state: Pointer, log: Pointer, tool_action: Pointer) -> int:
    """Apply all the actions of a tool action except the last.

    Args:
        state: The state row to modify.
        log: Overwritten with the applied actions. It needs ``MAX_LOG_ENTRIES`` elements.
        tool_action: Six integers: the ``Tool``, the row and column of two opposite corners, and a
            color or ``Direction``. Except for ``RESIZE``, corners are clamped to the canvas.

    Returns:
        The last action, for the caller to pass to the env's ``step``.
    """
    tool = tool_action[_TOOL]
    value = tool_action[_VALUE]
    log[0] = 0
    if tool == Tool.RESIZE:
        _begin_resize(state, log, tool_action[_ROW] + 1, tool_action[_COL] + 1, value)
        return Action.COPY.value
    if tool == Tool.START or tool == Tool.END:
        return Action.START.value if tool == Tool.START else Action.END.value
    if tool == Tool.PICK:
        _pick_color(state, log, value, remaining_steps=1)
        return Action.NEXT_COLOR.value
    last_row = state[layout.HEIGHT] - 1
    last_col = state[layout.WIDTH] - 1
    row = min(tool_action[_ROW], last_row)
    col = min(tool_action[_COL], last_col)
    other_row = min(tool_action[_OTHER_ROW], last_row)
    other_col = min(tool_action[_OTHER_COL], last_col)
    is_whole_canvas = abs(row - other_row) == last_row and abs(col - other_col) == last_col
    if tool == Tool.ROTATE and is_whole_canvas and state[layout.MAX_SIDE]:
        _enter_point_mode(state, log)  # there, ROTATE swaps the canvas's height and width
    else:
        _select_operand(state, log, tool, row, col, other_row, other_col)
    if tool == Tool.CROP:
        return Action.NEXT_OBJECT.value
    if tool <= Tool.FLOOD:
        _pick_color(state, log, value, remaining_steps=0)
        if tool == Tool.FILL or state[layout.MODE] == POINT:
            return Action.FILL.value
        apply_and_log(state, log, Action.FILL.value)
    if tool == Tool.FLOOD or tool == Tool.SELECT:
        return Action.SELECT.value  # drops the filled object, or lifts the rectangle
    if tool == Tool.COPY:
        apply_and_log(state, log, Action.COPY.value)
    if tool <= Tool.COPY:
        return Action.UP.value + value % 4
    # An odd value rotates counterclockwise, which is three clockwise rotations.
    extra_rotation_count = 2 * (value % 2) if tool == Tool.ROTATE else 0
    for _ in range(extra_rotation_count):
        apply_and_log(state, log, Action.ROTATE.value)
    return Action.ROTATE.value + (tool - Tool.ROTATE.value)
