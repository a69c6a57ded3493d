"""The O2ARC 1 formats: the paper's Listing 1, table exports, and the authors' augmented windows."""

import json
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from o2arc_gym.grids import Grid
from o2arc_gym.io.documents import (
    JsonValue,
    parse_grid,
    parse_int,
    parse_json,
    parse_list,
    parse_object,
)
from traces.logs.events import Box, Event, compute_bounding_box
from traces.logs.log import Log
from traces.logs.lookup import PuzzleResolver, serialize_puzzle
from traces.logs.records import JsonRecord, get_lowercase_string, get_string

FORMAT = "O2ARC 1"
_RECORDED_NAMES = {
    "copy_input": "copyFromInput",
    "clear": "resetOutputGrid",
    "resize": "resizeOutputGrid",
    "fill": "select_fill",
    "flood": "floodfill",
    "move": "translate",
    "select": "selected_cells",
    "submit": "end",
} | {tool: tool for tool in ("start", "edit", "rotate", "reflecty", "reflectx", "paste", "undo")}
"""O2ARC 1's name for each ``Event.tool``."""
_TOOLS = {name.lower(): tool for tool, name in _RECORDED_NAMES.items()} | {"copy": "select"}


def read_record(record: JsonRecord, origin: str, resolver: PuzzleResolver) -> list[Log]:
    """Read a record in the format of Listing 1.

    O2ARC 1 opens on a blank canvas, and this package's editor on the input. So a blank start is
    dropped if the next event copies the input.

    Args:
        record: The JSON object or table row, with lower-case keys.
        origin: The file, and the record's position in it.
        resolver: Resolves the record's task to a puzzle.

    Returns:
        A list of one log.

    Raises:
        ValueError: If the record is malformed, or its puzzle cannot be resolved.
    """
    steps = _parse_steps(record)
    events = [_parse_event(step, index) for index, step in enumerate(steps)]
    if [event.tool for event in events[:2]] == ["start", "copy_input"]:
        del events[0]
    log = resolver.build_log(
        get_string(record, "task_id"),
        events,
        format_name=FORMAT,
        origin=origin,
        pair_name=get_lowercase_string(record, "o2arc_pair"),
        dataset=get_string(record, "o2arc_dataset"),
        puzzle_record=record.get("o2arc_puzzle"),
    )
    if events[-1].tool != "submit":
        # "submit" is 1 or -1 on a submitted grid. Without that field, the last grid is submitted.
        log.submitted = parse_int(steps[-1].get("submit", 1), "submit") != 0
    return [log]


def _parse_steps(record: JsonRecord) -> list[JsonRecord]:
    """Return a record's steps, which may be wrapped in a JSON string, an object, or both."""
    steps = record.get("action_sequence")
    if isinstance(steps, str):
        if steps.strip().lower() in ("", "null"):
            raise ValueError("action_sequence is empty; expected a list of steps")
        steps = parse_json(steps, "action_sequence")
    if isinstance(steps, dict):
        steps = parse_object(steps, "action_sequence").get("action_sequence")
    return [
        parse_object(step, f"step {index}")
        for index, step in enumerate(parse_list(steps, "action_sequence"))
    ]


def _parse_event(step: JsonRecord, index: int) -> Event:
    action = parse_object(step.get("action"), f"step {index}'s action")
    tool = _TOOLS.get(get_lowercase_string(action, "tool"), "other")
    grid = parse_grid(step.get("grid"), f"step {index}'s grid")
    shift = None
    if "row_change" in action:
        down, right = (parse_int(action.get(key), key) for key in ("row_change", "col_change"))
        shift = (down, right)
    return Event(tool, grid, shift=shift, box=_parse_selection_box(action))


def _parse_selection_box(action: JsonRecord) -> Box | None:
    items = parse_list(action.get("selected_cells") or [], "selected_cells")
    cells = [parse_object(item, "a selected cell") for item in items]
    # Rotations and reflections act on the bounding box of the selection's nonzero cells.
    cells = [cell for cell in cells if cell.get("val") not in (0, "0", None)] or cells
    return compute_bounding_box(
        [(parse_int(cell.get("row"), "row"), parse_int(cell.get("col"), "col")) for cell in cells]
    )


def read_windows(windows: Sequence[JsonRecord], origin: str, resolver: PuzzleResolver) -> list[Log]:
    """Reassemble one trace from its overlapping windows.

    Args:
        windows: The trace's records, in any order. Steps with the tool "none" are padding.
        origin: The common prefix of their origins.
        resolver: Resolves their task to a puzzle.

    Returns:
        A list of one log, with ``source="augmented"``.

    Raises:
        ValueError: If a window is malformed, two windows disagree, or a step is missing.
    """
    events_by_time: dict[int, Event] = {}
    for window in windows:
        for index, step in enumerate(_parse_steps(window)):
            action = parse_object(step.get("action"), f"step {index}'s action")
            if get_lowercase_string(action, "tool") == "none":
                continue
            time = parse_int(step.get("time_step"), "time_step")
            event = _parse_event(step, index)
            first_event = events_by_time.setdefault(time, event)
            if not np.array_equal(first_event.grid, event.grid):
                raise ValueError(f"the trace's windows have different grids at time_step {time}")
    step_count = len(events_by_time)
    first_missing_time = next(time for time in range(step_count + 1) if time not in events_by_time)
    if first_missing_time < step_count or not events_by_time:
        raise ValueError(
            f"no window contains time_step {first_missing_time}; "
            "read the directory that contains all of the trace's windows"
        )
    events = [events_by_time[time] for time in range(step_count)]
    events[0] = events[0]._replace(tool="copy_input")  # in this format the canvas starts as input
    log = resolver.build_log(
        get_string(windows[0], "task_id"),
        events,
        format_name="O2ARC 1 windows",
        origin=origin,
        submitted=events[-1].tool == "submit",
    )
    log.source = "augmented"
    return [log]


def to_listing(log: Log) -> dict[str, JsonValue]:
    """Convert a log of any format to the format of the paper's Listing 1.

    Args:
        log: The log.

    Returns:
        A JSON object with no user id and no times. Listing 1 has no field for the puzzle, the pair
        or the dataset, so they are stored as "o2arc_puzzle", "o2arc_pair" and "o2arc_dataset".
    """
    events = [event for event in log.events if event.tool != "submit"] or [log.events[-1]]
    if events[0].tool == "copy_input":
        events.insert(0, Event("start", np.zeros_like(events[0].grid)))
    if not np.array_equal(events[-1].grid, log.events[-1].grid):
        events.append(log.events[-1])
    steps = [
        _serialize_event(event, previous.grid) for previous, event in pairwise([events[0], *events])
    ]
    if log.submitted:
        steps[-1]["submit"] = 1 if log.success else -1
    record: dict[str, JsonValue] = {
        "task_id": log.task_id,
        "user_id": "",
        "action_sequence": json.dumps({"action_sequence": steps}),
    }
    if log.standalone:
        record["o2arc_puzzle"] = serialize_puzzle(log.puzzle)
    elif log.puzzle.pair >= 0 and not log.ambiguous:
        record["o2arc_pair"] = f"{log.puzzle.split} {log.puzzle.pair}"
    if log.dataset:
        record["o2arc_dataset"] = log.dataset
    return record


def _serialize_event(event: Event, previous_grid: Grid) -> dict[str, JsonValue]:
    action: dict[str, JsonValue] = {"tool": _RECORDED_NAMES.get(event.tool, event.tool)}
    if event.shift:
        action["row_change"], action["col_change"] = event.shift
    if event.box:
        top, left, bottom, right = event.box
        action["selected_cells"] = [
            {"row": row, "col": col, "val": str(color), "selected": True}
            for (row, col), color in np.ndenumerate(previous_grid)
            if top <= row <= bottom and left <= col <= right
        ]
    grid = event.grid.tolist()
    return {
        "action": action,
        "grid": grid,
        "currentLayer": 0,
        "layer_list": [grid],
        "submit": 0,
        "time": 0,
    }
