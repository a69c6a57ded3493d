"""The editor's 14 actions and its modes."""

import operator
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Action(IntEnum):
    """The discrete actions. None takes an argument; ``docs/editor.md`` specifies their effects."""

    START = 0
    SELECT = 1
    NEXT_OBJECT = 2
    COPY = 3
    ROTATE = 4
    REFLECTY = 5
    REFLECTX = 6
    UP = 7
    DOWN = 8
    LEFT = 9
    RIGHT = 10
    NEXT_COLOR = 11
    FILL = 12
    END = 13


class Mode(IntEnum):
    """The editor's mode, which determines the effect of an action.

    Attributes:
        POINT: Nothing is selected.
        DRAG: The rectangle from the anchor to the cursor is selected.
        HOLD: A rectangle or an object is lifted off the canvas.
        HOLD_ALL: The whole canvas is lifted.
        RESIZE: Moves change the shape of the canvas. Only a resizable editor has this mode.
    """

    POINT = 0
    DRAG = 1
    HOLD = 2
    HOLD_ALL = 3
    RESIZE = 4


NUM_ACTIONS = len(Action)
NUM_FIXED_MODES = int(Mode.RESIZE)
"""The number of modes of a fixed editor, which has all except ``RESIZE``."""
SHIFTS = {Action.UP: (-1, 0), Action.DOWN: (1, 0), Action.LEFT: (0, -1), Action.RIGHT: (0, 1)}
"""The (down, right) of each move action."""
DIRECTIONS = {action.name.lower(): shift for action, shift in SHIFTS.items()}
"""The (down, right) of each move action, by its lowercase name."""
_EXPECTED_ACTION = f"expected an integer from 0 to {NUM_ACTIONS - 1} (see o2arc_gym.Action)"


def validate_action(value: object) -> int:
    """Return the action ``value`` as a plain int.

    Raises:
        ValueError: If ``value`` is a bool, or not an integer from 0 to 13.
    """
    try:
        action = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        action = -1
    if not 0 <= action < NUM_ACTIONS or value is True or value is False:
        raise ValueError(f"invalid action {value!r}: {_EXPECTED_ACTION}")
    return action


def validate_actions(values: object, count: int | None = None) -> NDArray[np.int64]:
    """Check a sequence of actions.

    Args:
        values: A one-dimensional array or sequence.
        count: The required length, or None for any length.

    Returns:
        A contiguous int64 array, which may share memory with ``values``.

    Raises:
        ValueError: If the shape is wrong, or an element is not an integer from 0 to 13.
    """
    array = np.asarray(values)
    if array.ndim != 1 or (count is not None and len(array) != count):
        expected = (
            "a flat list of actions" if count is None else f"{count} actions, shape ({count},)"
        )
        raise ValueError(f"expected {expected}, got shape {array.shape}")
    if not len(array):
        return np.empty(0, np.int64)
    if array.dtype.kind not in "iu":
        raise ValueError(
            f"invalid action {array.tolist()[0]!r} ({array.dtype}): {_EXPECTED_ACTION}"
        )
    actions = np.ascontiguousarray(array, np.int64)
    # As uint64, negative values exceed all others, so one pass checks both bounds.
    index = actions.view(np.uint64).argmax()
    if not 0 <= actions.item(index) < NUM_ACTIONS:
        raise ValueError(f"invalid action {array[index]} at position {index}: {_EXPECTED_ACTION}")
    return actions
