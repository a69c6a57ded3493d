"""The parser that translates commands such as ``fill 0 0 2 3 red`` into the 14 actions.

The usage lines and the error messages are part of the observations of ``TextInterface``, so any
change to them can affect scores.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from o2arc_gym.actions import DIRECTIONS, Action
from o2arc_gym.editor import Editor, Hand
from o2arc_gym.editor.hand import Cell
from o2arc_gym.grids import MAX_SIDE, Shape
from o2arc_gym.objects.components import label_components
from o2arc_gym.planning.greedy import simulate_actions
from o2arc_gym.planning.painter import paint_target

COLOR_NAMES = (
    "black",
    "blue",
    "red",
    "green",
    "yellow",
    "grey",
    "magenta",
    "orange",
    "azure",
    "maroon",
)
"""The name of each colour."""
MAX_LENGTH = 2000
"""The maximum number of characters in a command."""

_COLORS_BY_TOKEN = {
    **{name: color for color, name in enumerate(COLOR_NAMES)},
    **{str(color): color for color in range(len(COLOR_NAMES))},
    "gray": 5,
    "pink": 6,
    "fuchsia": 6,
    "cyan": 8,
    "teal": 8,
    "brown": 9,
}
_FLIP_ACTIONS = {"left-right": Action.REFLECTY, "up-down": Action.REFLECTX}
_ROTATION_COUNTS = {"right": 1, "left": 3, "half": 2}
_TOKEN_PATTERN = re.compile(r"[^\s`*\"'(),\[\]]+")
_FINAL_PERIOD_PATTERN = re.compile(r"\.(?=[\s`*\"')\]]*$)")
_ROW_SEPARATOR_PATTERN = re.compile(r"[)\]][\s,/]*[(\[]|/")
_ROW_PATTERN = re.compile(r"[0-9]+|[0-9]([\s,]+[0-9])+")


class _ArgumentReader:
    """Consumes the arguments of a command from left to right.

    Every ``read_*`` method raises ``ValueError`` if its argument is missing or invalid. A ``name``
    parameter is the argument's name in that message.

    Args:
        text: The lower-case text after the command's name.
        canvas_shape: The (height, width) that bounds cell coordinates.

    Attributes:
        remaining_tokens: The tokens that have not been consumed.
    """

    def __init__(self, text: str, canvas_shape: Shape) -> None:
        self.remaining_tokens: list[str] = _TOKEN_PATTERN.findall(text)
        self._text = text
        self._canvas_shape = canvas_shape

    def read_token(self, name: str) -> str:
        """Consume and return the next token."""
        if not self.remaining_tokens:
            raise ValueError(f"{name} is missing")
        return self.remaining_tokens.pop(0)

    def read_choice[T](
        self,
        name: str,
        choices: Mapping[str, T],
        *,
        default: str = "",
        listed_choices: Iterable[str] = (),
    ) -> T:
        """Consume a token, and look it up in ``choices``.

        Args:
            name: The argument's name in error messages.
            choices: The value of each valid token.
            default: The token to use if none remains. If empty, the argument is required.
            listed_choices: The tokens that the error message lists. Defaults to all valid ones.

        Returns:
            The token's value.
        """
        token = default if default and not self.remaining_tokens else self.read_token(name)
        if token not in choices:
            expected = ", ".join(listed_choices or choices)
            raise ValueError(f"{name} is {token[:20]!a}; expected one of {expected}")
        return choices[token]

    def read_integer(self, name: str, minimum: int, maximum: int) -> int:
        """Consume an integer from ``minimum`` to ``maximum``, inclusive."""
        token = self.read_token(name)
        if not (re.fullmatch("[0-9]{1,9}", token) and minimum <= int(token) <= maximum):
            raise ValueError(
                f"{name} is {token[:20]!a}; expected a number from {minimum} to {maximum}"
            )
        return int(token)

    def read_cell(self) -> Cell:
        """Consume the (row, col) of a cell of the canvas."""
        height, width = self._canvas_shape
        row = self.read_integer("a row", 0, height - 1)
        col = self.read_integer("a column", 0, width - 1)
        return row, col

    def read_rectangle(self) -> tuple[Cell, Cell]:
        """Consume any two opposite corners, and return the top-left and bottom-right ones."""
        first_row, first_col = self.read_cell()
        second_row, second_col = self.read_cell()
        top, bottom = sorted((first_row, second_row))
        left, right = sorted((first_col, second_col))
        return (top, left), (bottom, right)

    def read_color(self, default: str = "") -> int:
        """Consume a colour name or digit. A non-empty ``default`` makes the argument optional."""
        return self.read_choice(
            "the colour", _COLORS_BY_TOKEN, default=default, listed_choices=COLOR_NAMES
        )

    def read_rows(self) -> list[list[int]]:
        """Consume the remaining arguments as a block of colours.

        Returns:
            The rows, which are separated by ``/`` or written as a nested list.

        Raises:
            ValueError: If the rows are missing, ragged or ambiguous, as ``12 34`` is.
        """
        if not self.remaining_tokens:
            raise ValueError("the rows are missing")
        matches = list(_TOKEN_PATTERN.finditer(self._text))[-len(self.remaining_tokens) :]
        self.remaining_tokens.clear()
        start = matches[0].start()
        prefix = self._text[:start].rstrip("[( \t\"'")
        if prefix.count("[") != prefix.count("]"):
            raise ValueError("the row and the column must come before the list of cells")
        text = self._text[start : matches[-1].end()].removesuffix("/")
        row_texts = [row_text.strip(", \t") for row_text in _ROW_SEPARATOR_PATTERN.split(text)]
        rows = [[int(digit) for digit in re.findall("[0-9]", row_text)] for row_text in row_texts]
        is_ragged = len({len(row) for row in rows}) > 1
        if is_ragged or not all(map(_ROW_PATTERN.fullmatch, row_texts)):
            raise ValueError(
                f"the rows are {text[:40]!a}; expected digits, all rows of one length, joined by /"
            )
        return rows


def _execute_fill(hand: Hand, reader: _ArgumentReader) -> None:
    if len(reader.remaining_tokens) > 3:
        hand.drag(*reader.read_rectangle())
    else:
        cell = reader.read_cell()
        hand.drag(cell, cell)
    hand.fill(reader.read_color())


def _execute_flood(hand: Hand, reader: _ArgumentReader) -> None:
    cell = reader.read_cell()
    target = hand.grid
    labels = label_components((target == target[cell]).view(np.uint8))
    target[labels == labels[cell]] = reader.read_color()
    paint_target(hand, target)


def _execute_write(hand: Hand, reader: _ArgumentReader) -> None:
    top, left = reader.read_cell()
    rows = reader.read_rows()
    height = len(rows)
    width = len(rows[0])
    target = hand.grid
    region = target[top : top + height, left : left + width]
    if region.shape != (height, width):
        raise ValueError(f"{height}x{width} cells do not fit the canvas from there")
    region[:] = rows
    paint_target(hand, target)


def _execute_move(hand: Hand, reader: _ArgumentReader, tool: Action = Action.SELECT) -> None:
    """Move a rectangle, or a copy of it if ``tool`` is ``Action.COPY``."""
    hand.drag(*reader.read_rectangle())
    hand.press(tool)
    row_step, col_step = reader.read_choice("the direction", DIRECTIONS)
    distance = reader.read_integer("the distance", 1, MAX_SIDE) if reader.remaining_tokens else 1
    hand.shift(row_step * distance, col_step * distance)


def _select_optional_rectangle(hand: Hand, reader: _ArgumentReader) -> None:
    """Consume and select a rectangle if the next token is an integer."""
    if reader.remaining_tokens and reader.remaining_tokens[0].lstrip("-").isdigit():
        hand.drag(*reader.read_rectangle())


def _execute_rotate(hand: Hand, reader: _ArgumentReader) -> None:
    _select_optional_rectangle(hand, reader)
    rotation_count = reader.read_choice("the turn", _ROTATION_COUNTS, default="right")
    hand.repeat(Action.ROTATE, rotation_count)


def _execute_flip(hand: Hand, reader: _ArgumentReader) -> None:
    _select_optional_rectangle(hand, reader)
    hand.press(reader.read_choice("the direction", _FLIP_ACTIONS))


def _execute_resize(hand: Hand, reader: _ArgumentReader) -> None:
    height = reader.read_integer("the height", 1, hand.frame)
    width = reader.read_integer("the width", 1, hand.frame)
    hand.pick(reader.read_color(default="black"))
    hand.resize((height, width))


def _execute_crop(hand: Hand, reader: _ArgumentReader) -> None:
    hand.crop(*reader.read_rectangle())


def _execute_reset(hand: Hand, reader: _ArgumentReader) -> None:
    hand.press(Action.START)


def _execute_submit(hand: Hand, reader: _ArgumentReader) -> None:
    hand.press(Action.END)


@dataclass(frozen=True)
class _Command:
    """One entry of the command table.

    Attributes:
        execute: Consumes the arguments, and takes the command's actions.
        syntax: The arguments, as the usage line shows them.
        description: The effect, as the usage line shows it.
        requires_resizable: Whether only a resizable editor has the command.
    """

    execute: Callable[[Hand, _ArgumentReader], None]
    syntax: str
    description: str
    requires_resizable: bool = False


_RECTANGLE_SYNTAX = "ROW COL ROW COL"
_MOVE_SYNTAX = f"{_RECTANGLE_SYNTAX} up|down|left|right [N]"
_COMMANDS = {
    "fill": _Command(_execute_fill, "ROW COL [ROW COL] COLOUR", "paint a cell or a rectangle"),
    "flood": _Command(
        _execute_flood, "ROW COL COLOUR", "paint the side-connected area of one colour at a cell"
    ),
    "write": _Command(
        _execute_write, "ROW COL ROWS", "paint a block from a cell on, as in: write 0 0 120/034"
    ),
    "move": _Command(_execute_move, _MOVE_SYNTAX, "move a rectangle, leaving black"),
    "copy": _Command(partial(_execute_move, tool=Action.COPY), _MOVE_SYNTAX, "move a copy of it"),
    "rotate": _Command(
        _execute_rotate,
        f"[{_RECTANGLE_SYNTAX}] [right|left|half]",
        "turn a rectangle, or the canvas",
    ),
    "flip": _Command(
        _execute_flip,
        f"[{_RECTANGLE_SYNTAX}] left-right|up-down",
        "mirror a rectangle, or the canvas",
    ),
    "resize": _Command(
        _execute_resize,
        "HEIGHT WIDTH [COLOUR]",
        "cut or extend the canvas at its bottom and right",
        requires_resizable=True,
    ),
    "crop": _Command(
        _execute_crop, _RECTANGLE_SYNTAX, "keep only a rectangle", requires_resizable=True
    ),
    "reset": _Command(_execute_reset, "", "go back to the input"),
    "submit": _Command(_execute_submit, "", "hand in the canvas, which ends the puzzle"),
}


def list_command_usages(resizable: bool) -> dict[str, str]:
    """List the commands of an editor.

    Args:
        resizable: Whether to include the commands that change the canvas shape.

    Returns:
        The usage line of each command, by the command's name.
    """
    return {
        name: f"{name} {command.syntax}".strip() + f": {command.description}"
        for name, command in _COMMANDS.items()
        if resizable or not command.requires_resizable
    }


def _extract_command_line(text: str) -> str:
    """Return the last line that is not blank or a code fence, in lower case, without its period."""
    lines = [line for line in map(str.strip, text.splitlines()) if line.strip("`")]
    last_line = lines[-1] if lines else ""
    if len(last_line) > MAX_LENGTH:
        raise ValueError(
            f"the last line has {len(last_line):,} characters; the limit is {MAX_LENGTH:,}"
        )
    return _FINAL_PERIOD_PATTERN.sub("", last_line.lower())


def parse_command(editor: Editor, text: str) -> list[int]:
    """Translate the command on the last line of ``text`` into actions.

    Args:
        editor: The editor that the command applies to. It is not modified.
        text: A reply that ends with one command.

    Returns:
        The actions that execute the command, and then clear the selection.

    Raises:
        ValueError: If the command is invalid or ambiguous. The message gives its usage.
    """
    line = _extract_command_line(text)
    usages = list_command_usages(resizable=editor.frame > 0)
    name = next(iter(_TOKEN_PATTERN.findall(line)), "")
    if name not in usages:
        raise ValueError(f"there is no command {name[:20]!a}; use one of {', '.join(usages)}")
    hand = simulate_actions(editor)
    hand.release()
    _, _, argument_text = line.partition(name)
    reader = _ArgumentReader(argument_text, hand.shape)
    try:
        _COMMANDS[name].execute(hand, reader)
        if reader.remaining_tokens:
            raise ValueError(f"{reader.remaining_tokens[0][:20]!a} is one word too many")
    except ValueError as error:
        raise ValueError(f"{error}. Usage: {usages[name]}") from None
    hand.release()
    return hand.actions
