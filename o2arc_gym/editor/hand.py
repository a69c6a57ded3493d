"""An editor that records its actions, with the macros of the experts, planner and log import."""

from typing import SupportsIndex, cast

from o2arc_gym.actions import Action, Mode, validate_action
from o2arc_gym.editor.editor import Editor
from o2arc_gym.editor.kernels import apply_action_to_row
from o2arc_gym.editor.state import States
from o2arc_gym.grids import NUM_COLORS, Shape

Cell = tuple[int, int]
"""A (row, col) position."""


class Hand(Editor):
    """An ``Editor`` that records its actions, and has macros that apply several at once.

    A method raises ``ValueError`` if it is passed an invalid action or color.

    Attributes:
        actions: The value of every action applied so far, in order.

    >>> hand = Hand([[0, 3], [0, 0]])
    >>> hand.paint((1, 0), 3)
    >>> [Action(action).name for action in hand.actions]
    ['DOWN', 'NEXT_COLOR', 'FILL']
    """

    def _attach_state(self, state: States) -> None:
        super()._attach_state(state)
        self.actions: list[int] = []

    def __getstate__(self) -> object:
        return self.state, self.actions

    def __setstate__(self, pickled_state: object) -> None:
        state, actions = cast(tuple[States, list[int]], pickled_state)
        super().__setstate__(state)
        self.actions.extend(actions)

    def step(self, action: SupportsIndex) -> None:
        """Apply ``action``, and append it to ``actions``."""
        self.repeat(action, 1)

    def repeat(self, action: SupportsIndex, count: int) -> None:
        """Apply and record ``action`` ``count`` times."""
        action_value = validate_action(action)
        for _ in range(count):
            apply_action_to_row(self.state, action_value)
            self.actions.append(action_value)

    def press(self, *actions: SupportsIndex) -> None:
        """Apply and record ``actions``, in order."""
        for action in actions:
            self.repeat(action, 1)

    def shift(self, down: int, right: int = 0) -> None:
        """Move the held piece, or else the cursor, by ``down`` rows and then ``right`` columns.

        Negative values move up or left. In resize mode, the moves resize the canvas.
        """
        if down:
            self.repeat(Action.DOWN if down > 0 else Action.UP, abs(down))
        if right:
            self.repeat(Action.RIGHT if right > 0 else Action.LEFT, abs(right))

    def release(self) -> None:
        """Return to point mode, without changing the visible grid."""
        while self.mode != Mode.POINT:
            self.repeat(Action.COPY if self.mode == Mode.RESIZE else Action.SELECT, 1)

    def go_to(self, cell: Cell) -> None:
        """Return to point mode, and move the cursor to the (row, col) ``cell``."""
        self.release()
        row, col = self.cursor
        self.shift(int(cell[0]) - row, int(cell[1]) - col)

    def drag(self, corner: Cell, opposite: Cell) -> None:
        """Select the rectangle from ``corner`` to ``opposite``, inclusive, and stay in drag mode.

        The next ``SELECT``, ``COPY``, ``FILL``, rotation or reflection lifts the rectangle.
        """
        self.go_to(corner)
        self.repeat(Action.SELECT, 1)
        self.shift(int(opposite[0]) - int(corner[0]), int(opposite[1]) - int(corner[1]))

    def resize(self, shape: Shape) -> None:
        """Resize the canvas to ``shape``, keeping its top left. New cells get the pen's color.

        Raises:
            ValueError: If the editor is fixed.
        """
        self._require_resizable()
        if self.mode != Mode.RESIZE:
            self.release()
            self.press(Action.COPY)
        self.shift(int(shape[0]) - self.shape[0], int(shape[1]) - self.shape[1])
        self.press(Action.COPY)

    def crop(self, corner: Cell, opposite: Cell) -> None:
        """Crop the canvas to the rectangle from ``corner`` to ``opposite``, inclusive.

        Raises:
            ValueError: If the editor is fixed.
        """
        self._require_resizable()
        self.drag(corner, opposite)
        self.press(Action.NEXT_OBJECT)

    def _require_resizable(self) -> None:
        if not self.frame:
            raise ValueError("this editor's canvas is fixed; create it with resizable=True")

    def pick(self, color: int) -> None:
        """Apply ``NEXT_COLOR`` until the pen has ``color``."""
        palette = self.palette
        distance = (palette.index(color) - palette.index(self.pen)) % NUM_COLORS
        self.repeat(Action.NEXT_COLOR, distance)

    def fill(self, color: int) -> None:
        """Fill the selection, or else the cursor's cell, with ``color``."""
        self.pick(color)
        self.repeat(Action.FILL, 1)

    def paint(self, cell: Cell, color: int) -> None:
        """Set the (row, col) ``cell`` to ``color``."""
        self.go_to(cell)
        self.fill(color)

    def hold_next_object(self) -> bool:
        """Lift the next object, or the first if none is held, and return whether there was one."""
        self.repeat(Action.NEXT_OBJECT, 1 if self.is_holding else 2)
        return self.mode == Mode.HOLD
