"""The output of the subcommands: results, tables, grids and messages."""

import ctypes
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from tabulate import tabulate

from agents.cli.options import Options

if TYPE_CHECKING:
    from o2arc_gym.grids import Grid, Observation

_STDOUT_DESCRIPTOR = 1
_STDERR_DESCRIPTOR = 2


def print_result(options: Options, result: object, text: object) -> None:
    """Print ``result`` as JSON if ``options.json`` is set, and otherwise ``text``."""
    print(json.dumps(result) if options.json else text)


@contextmanager
def redirect_user_output(options: Options) -> Iterator[None]:
    """Under ``--json``, send stdout to stderr, so that a user's code cannot corrupt the JSON.

    The file descriptor is redirected too, which covers worker processes and native code.

    Args:
        options: The parsed flags.
    """
    if not options.json:
        yield
        return
    _flush_stdout()
    saved_descriptor = os.dup(_STDOUT_DESCRIPTOR)
    try:
        os.dup2(_STDERR_DESCRIPTOR, _STDOUT_DESCRIPTOR)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _flush_stdout()
        os.dup2(saved_descriptor, _STDOUT_DESCRIPTOR)
        os.close(saved_descriptor)


def _flush_stdout() -> None:
    sys.stdout.flush()
    if os.name == "posix":
        ctypes.CDLL(None).fflush(None)  # C's stdio has its own buffer


def print_stderr(message: object) -> None:
    """Print ``message`` as one line on stderr."""
    print(f"o2arc: {sanitize_text(message)}", file=sys.stderr)


def sanitize_text(text: object) -> str:
    """Return ``str(text)`` on one line, without characters that could control the terminal."""
    return "".join(map(_sanitize_character, str(text)))


def _sanitize_character(character: str) -> str:
    if character.isprintable():
        return character
    return " " if character.isspace() else "?"


def format_table(rows: Iterable[Iterable[object]]) -> str:
    """Format ``rows`` in aligned columns, with ``sanitize_text`` and no parsing of numbers."""
    cells = [[sanitize_text(cell) for cell in row] for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True)


def print_panels(panels: Iterable[tuple[str, Grid | Observation]]) -> None:
    """Print grids or observations side by side, in colour if stdout is a terminal.

    Args:
        panels: Each panel's title, and its (height, width) grid or unbatched observation.
    """
    from o2arc_gym.grids import unpad
    from o2arc_gym.render.text import format_editor_lines, format_grid_lines, join_panels

    is_colored = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    if is_colored and os.name == "nt":
        os.system("")  # enables the console's ANSI escape codes
    formatted_panels = []
    for title, content in panels:
        if isinstance(content, dict):
            lines = format_editor_lines(content, is_colored)
            width = unpad(content["grid"]).shape[1]
        else:
            lines = format_grid_lines(content, is_colored)
            width = content.shape[1]
        formatted_panels.append((title, lines, width))
    print(join_panels(formatted_panels, shutil.get_terminal_size().columns))


def print_steps(input_grid: Grid, actions: Sequence[int], frame: int = 0) -> None:
    """Print the editor's initial state, and its state after each action.

    Args:
        input_grid: The (height, width) initial grid.
        actions: The actions to replay.
        frame: The side of a resizable editor's frame; 0 for a fixed canvas.
    """
    from o2arc_gym.envs.vector import split_batch
    from o2arc_gym.render.text import format_step_captions
    from traces import Episode

    observations = split_batch(Episode(input_grid, None, actions, frame=frame).observations)
    print_panels(zip(format_step_captions(actions), observations, strict=True))
