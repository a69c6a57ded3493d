"""Factories for the scripted experts that several tasks share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor.hand import Cell, Hand
from o2arc_gym.grids import Grid
from o2arc_gym.tasks.task import Expert

type Rule = Callable[[Grid], Grid]
"""Maps an input to its target."""
type Axis = Literal["rows", "columns"]
"""The lines along which an expert drags."""
type CellOrder = Literal["nearest", "rows", "columns"]
"""The order in which an expert visits cells; see ``select_next_cell``."""

CELL_ORDERS: tuple[CellOrder, ...] = ("nearest", "rows", "columns")
_ACTIONS_BY_CODE = {
    "r": Action.ROTATE,
    "x": Action.REFLECTX,
    "y": Action.REFLECTY,
    "o": Action.NEXT_OBJECT,
}


class _Run(NamedTuple):
    """A maximal horizontal or vertical segment of one colour, with both end cells included."""

    color: int
    start: Cell
    end: Cell


def build_fixed_expert(action_codes: str) -> Expert:
    """Build an expert that takes the same actions on every input.

    Args:
        action_codes: One letter for each action: "r" for ``ROTATE``, "x" for ``REFLECTX``, "y" for
            ``REFLECTY`` and "o" for ``NEXT_OBJECT``.

    Returns:
        The expert.
    """
    actions = [_ACTIONS_BY_CODE[code] for code in action_codes]
    return lambda hand: hand.press(*actions)


def _compute_manhattan_distance(first: Cell, second: Cell) -> int:
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def select_next_cell(cells: Iterable[Cell], order: CellOrder, cursor: Cell) -> Cell:
    """Select the cell that an expert visits next.

    Args:
        cells: The (row, col) candidates; at least one.
        order: "nearest" selects the cell that is nearest to ``cursor`` by Manhattan distance.
            "rows" and "columns" do so among the cells of the lowest row or column index.
        cursor: The (row, col) of the cursor.

    Returns:
        The selected cell. A tie goes to the earliest one in ``cells``.
    """

    def compute_sort_key(cell: Cell) -> tuple[int, int]:
        line_index = {"nearest": 0, "rows": cell[0], "columns": cell[1]}[order]
        return line_index, _compute_manhattan_distance(cell, cursor)

    return min(cells, key=compute_sort_key)


def _list_required_colors(hand: Hand, target: Grid) -> list[int]:
    """List the target colours of the cells that differ from ``target``, in palette order."""
    required_colors = set(target[hand.grid != target].tolist())
    return [color for color in hand.palette if color in required_colors]


def build_paint_expert(rule: Rule, order: CellOrder = "nearest") -> Expert:
    """Build an expert that paints one cell at a time, and finishes each colour before the next.

    Args:
        rule: Computes the target.
        order: The order of the cells of one colour; see ``select_next_cell``.

    Returns:
        The expert.
    """

    def paint_cells(hand: Hand) -> None:
        target = rule(hand.input)
        for color in _list_required_colors(hand, target):
            pending_mask = (hand.grid != target) & (target == color)
            pending_cells = [(row, col) for row, col in np.argwhere(pending_mask).tolist()]
            hand.pick(color)
            while pending_cells:
                cell = select_next_cell(pending_cells, order, hand.cursor)
                pending_cells.remove(cell)
                hand.paint(cell, color)

    return paint_cells


def _find_mismatched_runs(grid: Grid, target: Grid, axis: Axis) -> Iterator[_Run]:
    """Yield each run of ``target`` along ``axis`` in which a cell of ``grid`` differs."""
    grid_lines = grid.T if axis == "columns" else grid
    target_lines = target.T if axis == "columns" else target
    for line_index, line in enumerate(target_lines.tolist()):
        start = 0
        for color, run_cells in groupby(line):
            stop = start + len(list(run_cells))
            if (grid_lines[line_index, start:stop] != color).any():
                if axis == "columns":
                    yield _Run(color, (start, line_index), (stop - 1, line_index))
                else:
                    yield _Run(color, (line_index, start), (line_index, stop - 1))
            start = stop


def build_stroke_expert(
    rule: Rule, axis: Axis, *, by_color: bool = False, from_nearest_end: bool = True
) -> Expert:
    """Build an expert that selects each single-colour run of the target by a drag, and fills it.

    Args:
        rule: Computes the target.
        axis: Whether the runs lie along "rows" or "columns".
        by_color: Whether to order the runs by palette colour, instead of by position.
        from_nearest_end: Whether a drag starts at the end that is nearer to the cursor, instead of
            at the top or left end.

    Returns:
        The expert.
    """

    def fill_runs(hand: Hand) -> None:
        runs = list(_find_mismatched_runs(hand.grid, rule(hand.input), axis))
        if by_color:
            palette = hand.palette
            runs.sort(key=lambda run: palette.index(run.color))
        for color, start, end in runs:
            if start == end:
                hand.paint(start, color)
                continue
            if from_nearest_end and select_next_cell((start, end), "nearest", hand.cursor) == end:
                hand.drag(end, start)
            else:
                hand.drag(start, end)
            hand.fill(color)

    return fill_runs


def build_object_fill_expert(
    rule: Rule, colors: Sequence[int] = (), *, pen_first: bool = False
) -> Expert:
    """Build an expert that iterates over the objects once per colour, and fills those that need it.

    Args:
        rule: Computes the target.
        colors: The order of the passes, for tasks in which palette order, the default, would
            merge objects prematurely.
        pen_first: Whether to set the pen before a pass, instead of at its first fill.

    Returns:
        The expert.
    """

    def fill_objects(hand: Hand) -> None:
        target = rule(hand.input)
        for color in colors or _list_required_colors(hand, target):
            pending_mask = (hand.grid != target) & (target == color)
            if not pending_mask.any():
                continue
            hand.release()
            if pen_first:
                hand.pick(color)
            while pending_mask.any() and hand.hold_next_object():
                if pending_mask[hand.cursor]:
                    hand.fill(color)
                    pending_mask &= hand.selection == 0

    return fill_objects


def build_paint_experts(rule: Rule) -> list[Expert]:
    """Build one ``build_paint_expert`` expert of ``rule`` for each of ``CELL_ORDERS``."""
    return [build_paint_expert(rule, order) for order in CELL_ORDERS]


def build_stroke_experts(rule: Rule, axis: Axis) -> list[Expert]:
    """Build three variants of ``build_stroke_expert(rule, axis)``.

    Returns:
        The default expert, one that always drags in the same direction, and one that orders the
        runs by colour.
    """
    return [
        build_stroke_expert(rule, axis),
        build_stroke_expert(rule, axis, from_nearest_end=False),
        build_stroke_expert(rule, axis, by_color=True),
    ]


def build_recolor_experts(rule: Rule, colors: Sequence[int] = ()) -> list[Expert]:
    """Build three experts for a rule that recolours whole objects.

    Args:
        rule: Computes the target.
        colors: The order of the passes; see ``build_object_fill_expert``.

    Returns:
        The object fill experts without and with ``pen_first``, and a paint expert.
    """
    return [
        build_object_fill_expert(rule, colors),
        build_object_fill_expert(rule, colors, pen_first=True),
        build_paint_expert(rule),
    ]
