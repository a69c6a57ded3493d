"""A drawing program's mouse gestures and buttons, translated into the 14 actions."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from o2arc_gym.actions import Action, Mode
from o2arc_gym.editor import Editor, Hand
from o2arc_gym.editor.hand import Cell
from o2arc_gym.editor.tools import Tool
from o2arc_gym.grids import MAX_SIDE, BoolArray
from o2arc_gym.objects.push_pull import pnp
from o2arc_gym.planning.greedy import simulate_actions
from o2arc_gym.planning.painter import paint_target
from o2arc_gym.wrappers.tools import expand_tool_action

KEY_ACTIONS = {action.name.lower(): action for action in Action if action != Action.END}
"""The gestures that are a single action, by name."""
_PAINT_TOOLS = ("pencil", "rectangle", "bucket")


def serialize_editor(editor: Editor) -> dict[str, object]:
    """Return what the client draws of an editor: its grid, selection, objects, cursor and mode."""
    return {
        "grid": editor.grid.tolist(),
        "selection": editor.selection.tolist(),
        "objects": pnp(editor.grid).tolist(),
        "cursor": editor.cursor,
        "mode": editor.mode,
    }


def compile_kernels() -> None:
    """Compile the kernels that the first key press and the first gesture need."""
    hand = Hand([[0, 1]])
    for gesture in ("bucket", "rectangle"):
        apply_gesture(hand, gesture, [(0, 0)], 2)
    serialize_editor(hand)


def apply_gesture(hand: Hand, gesture: str, cells: Sequence[Cell], color: int | None) -> None:
    """Apply a gesture to ``hand``, which records its actions.

    The pen takes ``color`` only when it is used, so that choosing a colour is not a step to undo.

    Args:
        hand: The editor to change.
        gesture: A key of ``KEY_ACTIONS``, "drop", "erase", "crop", "resize", or a drag tool:
            "pencil", "rectangle", "bucket", "box" or "move".
        cells: The (row, col) path of a drag; for "resize", one (height, width).
        color: The selected colour, if any.

    Raises:
        ValueError: If the gesture is unknown, or lacks the cells, colour or selection it needs.
    """
    if gesture in KEY_ACTIONS:
        adds_cells = hand.mode == Mode.RESIZE and gesture in ("down", "right")
        if color is not None and (adds_cells or gesture in ("fill", "next_color")):
            hand.pick(color)
        hand.step(KEY_ACTIONS[gesture])
    elif gesture == "drop":
        hand.release()
    elif gesture in ("erase", "crop"):
        _apply_to_selection(hand, gesture)
    elif not cells:
        raise ValueError(f"the gesture {gesture!r} is unknown, or needs cells")
    elif gesture == "resize":
        _resize_canvas(hand, *cells[0])
    else:
        clipped_cells = np.clip(cells, 0, np.subtract(hand.shape, 1)).tolist()
        _apply_drag(hand, gesture, [(row, col) for row, col in clipped_cells], color)


def _apply_to_selection(hand: Hand, gesture: str) -> None:
    selected_cells = np.argwhere(hand.selection)
    if not len(selected_cells):
        raise ValueError("Select a part of the grid first.")
    if gesture == "erase":
        hand.fill(0)
    else:
        hand.crop(selected_cells.min(0).tolist(), selected_cells.max(0).tolist())


def _resize_canvas(hand: Hand, height: int, width: int) -> None:
    if not 1 <= min(height, width) <= max(height, width) <= MAX_SIDE:
        raise ValueError(f"The size is {height} by {width}; each side must be 1 to {MAX_SIDE}.")
    if height > hand.shape[0] or width > hand.shape[1]:
        hand.pick(0)
    if (height, width) != hand.shape:
        hand.resize((height, width))


def _apply_drag(hand: Hand, tool: str, path: list[Cell], color: int | None) -> None:
    start, end = path[0], path[-1]
    offset = (end[0] - start[0], end[1] - start[1])
    if tool in _PAINT_TOOLS:
        if color is None:
            raise ValueError("Choose a colour first.")
        _paint_path(hand, tool, path, color)
    elif tool not in ("box", "move"):
        raise ValueError(f"the gesture {tool!r} is unknown")
    elif hand.is_holding and hand.selection[start]:
        hand.shift(*offset)
    elif tool == "box":
        hand.press(*expand_tool_action(hand, [Tool.SELECT, *start, *end, 0]))
    elif hand.grid[start]:
        _select_object(hand, start)
        hand.shift(*offset)
    else:
        hand.release()


def _find_component(hand: Hand, cell: Cell) -> BoolArray:
    """Return the (H, W) mask of the 4-connected component of one colour that contains ``cell``."""
    labels, _ = ndimage.label(hand.grid == hand.grid[cell])
    return labels == labels[cell]


def _select_object(hand: Hand, cell: Cell) -> None:
    """Lift the object at ``cell``, by the shorter of two action sequences.

    One repeats ``next_object``. The other moves to the cell before the object, and continues there.
    """
    hand.release()
    first_index = int(_find_component(hand, cell).argmax())
    preceding_cell = divmod(max(first_index - 1, 0), hand.shape[1])
    by_seeking = simulate_actions(hand)
    by_seeking.drag(preceding_cell, preceding_cell)
    by_seeking.press(Action.SELECT, Action.NEXT_OBJECT)
    by_iterating = simulate_actions(hand)
    while not (by_iterating.mode == Mode.HOLD and by_iterating.selection[cell]):
        if len(by_iterating.actions) > len(by_seeking.actions):
            hand.press(*by_seeking.actions)
            return
        by_iterating.hold_next_object()
    hand.press(*by_iterating.actions)


def _paint_path(hand: Hand, tool: str, path: list[Cell], color: int) -> None:
    start, end = path[0], path[-1]
    if tool == "pencil":
        for cell in path:
            if hand.grid[cell] != color:
                hand.paint(cell, color)
    elif tool == "rectangle":
        hand.release()
        hand.press(*expand_tool_action(hand, [Tool.FILL, *start, *end, color]))
    elif hand.is_holding and hand.selection[end]:
        hand.fill(color)
    elif hand.grid[end]:
        _select_object(hand, end)
        hand.fill(color)
    else:  # a black region is not an object, so the editor cannot lift it
        paint_target(hand, np.where(_find_component(hand, end), np.uint8(color), hand.grid))
    hand.release()
