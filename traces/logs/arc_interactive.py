"""The reader of the history files of Simon Strandgaard's ARC-Interactive."""

import re
from collections import defaultdict

import numpy as np

from o2arc_gym.actions import DIRECTIONS
from o2arc_gym.io.documents import parse_grid, parse_int, parse_list, parse_object
from traces.logs.events import Box, Event
from traces.logs.log import Log
from traces.logs.lookup import PuzzleResolver
from traces.logs.records import JsonRecord, get_lowercase_string, get_string

FORMAT = "ARC-Interactive"
_SHIFTS = {f"move {name}": shift for name, shift in DIRECTIONS.items()}
_BOX_KEYS = ("y", "x", "height", "width")
_TOOLS = {
    "hide overview show editor": "select",
    "draw": "edit",
    "flood fill": "flood",
    "fill selection": "fill",
    "flip x": "reflecty",
    "flip y": "reflectx",
    "rotate entire image clockwise": "rotate",
    "rotate selection clockwise": "rotate",
    "rotate entire image counter-clockwise": "rotate_back",
    "rotate selection counter-clockwise": "rotate_back",
    "paste accept": "paste",
    "undo": "undo",
    "redo": "undo",
    "start over": "copy_input",
    "resize": "resize",
    "submit": "submit",
} | dict.fromkeys(_SHIFTS, "move")


def read_record(record: JsonRecord, origin: str, resolver: PuzzleResolver) -> list[Log]:
    """Read a history file. The editor opens on the test input, so that is a log's first grid.

    Args:
        record: The file's JSON object, with lower-case keys.
        origin: The file's name.
        resolver: Resolves the record's ``dataset`` and ``task`` to a puzzle.

    Returns:
        One log for each test pair that the events show.

    Raises:
        ValueError: If the record is malformed, or its task does not have the input that it shows.
    """
    events_by_test: dict[int, list[Event]] = defaultdict(list)
    for index, item in enumerate(parse_list(record.get("history"), "history")):
        fields = parse_object(item, f"event {index}")
        context = parse_object(fields.get("context") or {}, f"event {index}'s context")
        handle_match = re.match(r"test (\d+) output", get_lowercase_string(context, "imagehandle"))
        if handle_match and context.get("image") is not None:
            events_by_test[int(handle_match[1])].append(_parse_event(context, index))
    if not events_by_test:
        raise ValueError("history has no event with an image whose imageHandle is 'test N output'")
    return [
        resolver.build_log(
            get_string(record, "task"),
            events,
            format_name=FORMAT,
            origin=origin if len(events_by_test) == 1 else f"{origin}, test {test_index}",
            submitted=_is_submitted(events),
            pair_name=f"test {test_index}",
            dataset=get_string(record, "dataset"),
            input_grid=events[0].grid,
        )
        for test_index, events in sorted(events_by_test.items())
    ]


def _is_submitted(events: list[Event]) -> bool:
    """Return whether the last grid was submitted. Participants often reopen the editor after."""
    submissions = [event for event in events if event.tool == "submit"]
    return bool(submissions) and np.array_equal(submissions[-1].grid, events[-1].grid)


def _parse_event(context: JsonRecord, index: int) -> Event:
    action = get_lowercase_string(context, "action")
    box = None
    if all(key in context for key in _BOX_KEYS):
        top, left, height, width = (parse_int(context[key], key) for key in _BOX_KEYS)
        box = Box(top, left, bottom=top + height - 1, right=left + width - 1)
    grid = parse_grid(context["image"], f"event {index}'s image")
    return Event(_TOOLS.get(action, "other"), grid, shift=_SHIFTS.get(action), box=box)
