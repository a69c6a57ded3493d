"""The editor's transition function: the only implementation of the 14 actions.

Every function takes ``state``, a pointer to a state row, and modifies it in place unless it is a
predicate. ``docs/editor.md`` specifies the rules.
"""

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor.canvas import (
    crop_or_rotate_canvas,
    is_resize_allowed,
    measure_canvas,
    resize_canvas,
)
from o2arc_gym.editor.drawing import draw_planes, draw_selection
from o2arc_gym.editor.palette import write_palette
from o2arc_gym.editor.piece import (
    apply_next_object,
    drop_piece,
    fill_piece,
    lift_rectangle,
    transform_piece,
)
from o2arc_gym.editor.state import (
    ANCHOR_COL,
    ANCHOR_ROW,
    BOX_HEIGHT,
    BOX_WIDTH,
    COL,
    DRAG,
    FRAME_HEIGHT,
    FRAME_WIDTH,
    GRID,
    HEIGHT,
    HOLD,
    INPUT,
    INPUT_HEIGHT,
    LEFT,
    MAX_SIDE,
    MODE,
    PALETTE,
    PEN,
    PEN_POSITION,
    POINT,
    RESIZE,
    ROW,
    SELECTION,
    TOP,
    UNDER,
    WIDTH,
    get_frame_area,
    get_piece_side,
    get_plane,
    get_used_area,
)
from o2arc_gym.grids import NUM_COLORS
from o2arc_gym.jit import Pointer, compiled, copy_bytes, inlined, offset_pointer


@compiled
def reset_state(state: Pointer, input: Pointer) -> None:
    """Reset ``state`` to ``input``, which has the frame's shape and is padded with ``EMPTY``."""
    state[HEIGHT], state[WIDTH] = measure_canvas(input, state[FRAME_HEIGHT], state[FRAME_WIDTH])
    state[INPUT_HEIGHT] = state[HEIGHT]
    state[BOX_HEIGHT] = get_piece_side(state)  # makes `_restore_input` clear the whole PIECE plane
    copy_bytes(get_plane(state, INPUT), input, get_frame_area(state))
    write_palette(input, get_used_area(state), offset_pointer(state, PALETTE))
    _restore_input(state, get_frame_area(state))


@compiled
def apply_action(state: Pointer, action: int) -> None:
    """Apply ``action``, a valid ``Action`` value, to ``state``."""
    if state[MAX_SIDE] and _apply_resizable_action(state, action):
        return
    if Action.UP <= action <= Action.RIGHT:
        _apply_move(state, action)
    elif action == Action.NEXT_COLOR:
        advance_pen(state, 1)
    elif action == Action.START:
        _restore_input(state, get_used_area(state))
    elif action == Action.SELECT:
        apply_select(state)
    elif action == Action.NEXT_OBJECT:
        apply_next_object(state, -1)
    elif action != Action.END:
        _apply_edit(state, action)


@inlined
def apply_select(state: Pointer) -> None:
    """Apply ``SELECT`` to ``state``, which must not be in resize mode."""
    if state[MODE] == POINT:
        state[MODE] = DRAG
        state[ANCHOR_ROW] = state[ROW]
        state[ANCHOR_COL] = state[COL]
        get_plane(state, SELECTION)[state[ROW] * state[FRAME_WIDTH] + state[COL]] = 1
    elif state[MODE] == DRAG:
        lift_rectangle(state, whole_canvas=False)
    else:
        drop_piece(state, get_used_area(state))


@inlined
def advance_pen(state: Pointer, repeat_count: int) -> None:
    """Apply ``NEXT_COLOR`` to ``state`` ``repeat_count`` times."""
    state[PEN_POSITION] = np.uint8(state[PEN_POSITION] + repeat_count) % np.uint8(NUM_COLORS)
    state[PEN] = state[PALETTE + state[PEN_POSITION]]


@inlined
def set_cursor(state: Pointer, row: int, col: int) -> None:
    """Move the cursor to the canvas cell (``row``, ``col``), in point or drag mode."""
    state[ROW] = row
    state[COL] = col
    if state[MODE] == DRAG:
        draw_selection(state, get_used_area(state))


@inlined
def release_selection(state: Pointer) -> tuple[int, int]:
    """Return ``state`` to point mode, without changing the visible grid.

    Returns:
        The action with the same effect, and its repeat count: 0 in point mode, 2 in drag mode,
        and otherwise 1.
    """
    mode = state[MODE]
    drop_piece(state, get_used_area(state))
    action = Action.COPY.value if mode == RESIZE else Action.SELECT.value
    repeat_count = (mode != POINT) + (mode == DRAG)  # branchless
    return action, repeat_count


@inlined
def is_useful(state: Pointer, action: int) -> bool:
    """Return False if ``action`` is a blocked move, or ``COPY`` in a fixed editor's point mode."""
    if Action.UP <= action <= Action.RIGHT:
        down, right = _get_shift(action)
        if state[MODE] == RESIZE:
            return is_resize_allowed(state, down, right)
        return _is_move_allowed(state, down, right)
    return bool(action != Action.COPY or state[MODE] != POINT or state[MAX_SIDE])


@inlined
def is_affected_by_resizability(state: Pointer, action: int) -> bool:
    """Return whether ``action`` gives different results in a fixed and a resizable editor."""
    if state[MODE] == POINT:
        return bool(
            action == Action.COPY or (action == Action.ROTATE and state[HEIGHT] != state[WIDTH])
        )
    return bool(state[MODE] == DRAG and action == Action.NEXT_OBJECT)


@inlined
def _apply_resizable_action(state: Pointer, action: int) -> bool:
    """Apply the rules specific to a resizable editor, and return whether ``action`` is handled."""
    if state[MODE] == RESIZE:
        if Action.UP <= action <= Action.RIGHT:
            down, right = _get_shift(action)
            if is_resize_allowed(state, down, right):
                resize_canvas(state, state[HEIGHT] + down, state[WIDTH] + right)
            return True
        if action != Action.NEXT_COLOR and action != Action.END:
            state[MODE] = POINT
        if action == Action.COPY:
            return True
    if action == Action.START:
        old_area = get_used_area(state)
        input = get_plane(state, INPUT)
        state[HEIGHT], state[WIDTH] = measure_canvas(input, state[FRAME_HEIGHT], state[FRAME_WIDTH])
        _restore_input(state, max(old_area, get_used_area(state)))
        return True
    if not is_affected_by_resizability(state, action):
        return False
    if action == Action.COPY:
        state[MODE] = RESIZE
    else:
        crop_or_rotate_canvas(state, action)
    return True


@inlined
def _restore_input(state: Pointer, cell_count: int) -> None:
    """Copy ``cell_count`` cells of the input to the canvas; reset the cursor, pen and mode."""
    copy_bytes(get_plane(state, GRID), get_plane(state, INPUT), cell_count)
    state[ROW] = state[COL] = 0
    state[PEN] = state[PEN_POSITION] = 0
    drop_piece(state, cell_count)


@inlined
def _get_shift(action: int) -> tuple[int, int]:
    """Return the (down, right) of the move ``action``, without branching."""
    down = (action == Action.DOWN) - (action == Action.UP)
    right = (action == Action.RIGHT) - (action == Action.LEFT)
    return down, right


@inlined
def _is_move_allowed(state: Pointer, down: int, right: int) -> bool:
    """Return whether the cursor or the piece may move by (``down``, ``right``).

    The cursor stops at an edge; a piece stops once it is entirely outside the canvas. The bitwise
    operators avoid branches.
    """
    if state[MODE] < HOLD:
        row = state[ROW] + down
        col = state[COL] + right
        return bool((row >= 0) & (row < state[HEIGHT]) & (col >= 0) & (col < state[WIDTH]))
    return not (
        (down < 0) & (state[TOP] + state[BOX_HEIGHT] <= 0)
        | (down > 0) & (state[TOP] >= state[HEIGHT])
        | (right < 0) & (state[LEFT] + state[BOX_WIDTH] <= 0)
        | (right > 0) & (state[LEFT] >= state[WIDTH])
    )


@inlined
def _apply_move(state: Pointer, action: int) -> None:
    """Apply ``UP``, ``DOWN``, ``LEFT`` or ``RIGHT`` to the held piece, or else to the cursor."""
    down, right = _get_shift(action)
    is_allowed = _is_move_allowed(state, down, right)  # a multiplier, to avoid a branch
    if state[MODE] < HOLD:
        set_cursor(state, state[ROW] + down * is_allowed, state[COL] + right * is_allowed)
    else:
        state[TOP] += down * is_allowed
        state[LEFT] += right * is_allowed
        draw_planes(state, get_used_area(state))


@inlined
def _apply_edit(state: Pointer, action: int) -> None:
    """Apply ``COPY``, ``FILL``, ``ROTATE``, ``REFLECTY`` or ``REFLECTX``."""
    is_point_mode = state[MODE] == POINT
    if is_point_mode and action == Action.COPY:
        return
    if is_point_mode and action == Action.FILL:
        cell = state[ROW] * state[FRAME_WIDTH] + state[COL]
        get_plane(state, UNDER)[cell] = get_plane(state, GRID)[cell] = state[PEN]
        return
    if state[MODE] < HOLD:
        lift_rectangle(state, whole_canvas=is_point_mode)
    if action == Action.COPY:
        copy_bytes(get_plane(state, UNDER), get_plane(state, GRID), get_used_area(state))
        return
    if action == Action.FILL:
        fill_piece(state, state[PEN])
    else:
        transform_piece(state, action)
    draw_planes(state, get_used_area(state))
    if is_point_mode:
        drop_piece(state, get_used_area(state))
