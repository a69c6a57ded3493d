"""Terminal rendering. Every cell shows its digit, so the output is readable without colours."""

from collections.abc import Iterable, Sequence
from typing import SupportsInt

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Action, Mode
from o2arc_gym.grids import Grid, Observation, unpad

ARC_COLORS = (
    (0, 0, 0),
    (0, 116, 217),
    (255, 65, 54),
    (46, 204, 64),
    (255, 220, 0),
    (170, 170, 170),
    (240, 18, 190),
    (255, 133, 27),
    (127, 219, 255),
    (135, 12, 37),
)
"""The RGB value of each colour."""
DARK_COLORS = (0, 1, 9)
"""The background colours that need white text."""

_CELL_WIDTH = 3
_PANEL_GAP = 2
_NO_BRACKETS = "  "
_ANSI_WHITE_TEXT = "\x1b[97m"
_ANSI_BLACK_TEXT = "\x1b[30m"
_ANSI_RESET = "\x1b[0m"


def _format_cell(color: int, brackets: str, colored: bool) -> str:
    """Format the digit of ``color``, or "." for black, between the two ``brackets``."""
    text = f"{brackets[0]}{color or '.'}{brackets[1]}"
    if not colored:
        return text
    red, green, blue = ARC_COLORS[color]
    background = f"\x1b[48;2;{red};{green};{blue}m"
    foreground = _ANSI_WHITE_TEXT if color in DARK_COLORS else _ANSI_BLACK_TEXT
    return f"{background}{foreground}{text}{_ANSI_RESET}"


def format_grid_lines(
    grid: Grid, colored: bool = True, brackets: NDArray[np.str_] | None = None
) -> list[str]:
    """Format a grid with three characters per cell.

    Args:
        grid: Colours of shape (height, width). Padding is omitted.
        colored: Whether to emit ANSI colour codes.
        brackets: The two characters around each cell's digit, of shape (height, width). Defaults
            to spaces.

    Returns:
        One line per row.
    """
    return [
        "".join(
            _format_cell(color, _NO_BRACKETS if brackets is None else brackets[row, col], colored)
            for col, color in enumerate(colors)
        )
        for row, colors in enumerate(unpad(grid).tolist())
    ]


def format_editor_lines(observation: Observation, colored: bool = True) -> list[str]:
    """Format the canvas, with ``[ ]`` on the cursor, ``( )`` on the selection and ``{ }`` on both.

    Args:
        observation: An unbatched observation of the editor.
        colored: Whether to emit ANSI colour codes.

    Returns:
        One line per row.
    """
    brackets = np.where(observation["selection"], "()", _NO_BRACKETS)
    cursor = tuple(observation["cursor"])
    brackets[cursor] = "{}" if observation["selection"][cursor] else "[]"
    return format_grid_lines(observation["grid"], colored, brackets)


def format_editor(observation: Observation, colored: bool = True) -> str:
    """Format the canvas, the goal if there is one, and a status line with the pen and the mode.

    Args:
        observation: An unbatched observation of the editor.
        colored: Whether to emit ANSI colour codes.

    Returns:
        The text, which ends with a newline.
    """
    pen = _format_cell(int(observation["pen"]), _NO_BRACKETS, colored)
    status_line = f"pen {pen} {Mode(observation['mode']).name.lower()}"
    lines = format_editor_lines(observation, colored)
    if "desired_goal" in observation:
        goal_lines = format_grid_lines(observation["desired_goal"], colored)
        lines = [
            f"{line} -> {goal_line}" for line, goal_line in zip(lines, goal_lines, strict=True)
        ]
    return "\n".join([*lines, status_line]) + "\n"


def format_step_captions(actions: Iterable[SupportsInt]) -> list[str]:
    """Format one caption for each observation of an episode.

    Args:
        actions: The episode's actions.

    Returns:
        "input", and then each action's step number and name, such as "1 rotate".
    """
    captions = ["input"]
    for step, action in enumerate(actions, start=1):
        captions.append(f"{step} {Action(int(action)).name.lower()}")
    return captions


def join_panels(panels: Sequence[tuple[str, list[str], int]], columns: int) -> str:
    """Arrange formatted grids side by side, and wrap them to the terminal's width.

    Args:
        panels: For each grid, its title, its formatted lines and its width in cells.
        columns: The maximum line length in characters. Only a single wider panel exceeds it.

    Returns:
        The rows of panels, separated by blank lines.
    """
    max_line_count = max((len(lines) for _, lines, _ in panels), default=0)
    panel_rows: list[list[list[str]]] = [[]]
    row_width = 0
    for title, lines, cell_count in panels:
        # The lines may contain ANSI codes, so their visible width is not their length.
        grid_width = _CELL_WIDTH * cell_count
        panel_width = max(grid_width, len(title)) + _PANEL_GAP
        if panel_rows[-1] and row_width + panel_width > columns:
            panel_rows.append([])
            row_width = 0
        row_width += panel_width
        padded_lines = [line + " " * (panel_width - grid_width) for line in lines]
        blank_lines = [" " * panel_width] * (max_line_count - len(lines))
        panel_rows[-1].append([title.ljust(panel_width), *padded_lines, *blank_lines])

    blocks = []
    for panel_row in panel_rows:
        joined_lines = ["".join(segments).rstrip() for segments in zip(*panel_row, strict=True)]
        blocks.append("\n".join(joined_lines).rstrip())
    return "\n\n".join(blocks)
