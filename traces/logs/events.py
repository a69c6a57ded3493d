"""The tool events into which every log format is parsed."""

from collections.abc import Sequence
from typing import NamedTuple

from o2arc_gym.grids import Grid

MAX_EVENTS = 20_000
"""The maximum number of events in one log."""


class Box(NamedTuple):
    """A rectangle of cells, with inclusive bounds. A log's box may extend beyond the canvas."""

    top: int
    left: int
    bottom: int
    right: int


class Event(NamedTuple):
    """One use of a tool.

    Attributes:
        tool: "start", "copy_input", "clear", "resize", "edit" (one cell), "fill", "flood", "move",
            "rotate", "rotate_back", "reflecty", "reflectx", "paste", "undo", "select", "submit" or
            "other".
        grid: (H, W) uint8, the visible grid after the event.
        shift: The (down, right) offset of a move, or None if the log does not record it.
        box: The selection's bounding box, or None if the log does not record it.
    """

    tool: str
    grid: Grid
    shift: tuple[int, int] | None = None
    box: Box | None = None


def compute_bounding_box(cells: Sequence[Sequence[int]]) -> Box | None:
    """Return the bounding box of the (row, col) ``cells``, or None if there are none."""
    if not cells:
        return None
    rows, cols = zip(*cells, strict=True)
    return Box(top=min(rows), left=min(cols), bottom=max(rows), right=max(cols))
