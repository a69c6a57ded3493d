"""The reader of O2ARC 3's logs, which ARCTraj publishes as CSV."""

from o2arc_gym.actions import DIRECTIONS
from o2arc_gym.arc.catalog import list_task_ids
from o2arc_gym.grids import NUM_COLORS
from o2arc_gym.io.documents import parse_grid, parse_int, parse_json, parse_list, parse_object
from traces.logs.events import Event, compute_bounding_box
from traces.logs.log import Log
from traces.logs.lookup import PuzzleResolver
from traces.logs.records import JsonRecord, get_lowercase_string, get_string

FORMAT = "O2ARC 3"
_ARC_ID_LENGTH = 8
_TOOLS = {
    **dict.fromkeys(("selectcell", "selectgrid", "selectobject", "copy"), "select"),
    **{name: name for name in ("move", "rotate", "paste", "undo", "submit")},
    "paint": "fill",
    "flip": "reflecty",
    "resizegrid": "resize",
    "redo": "undo",
}
_TOOLS_BY_DIRECTION = {
    ("rotate", "counterclockwise"): "rotate_back",
    ("flip", "vertical"): "reflectx",
}


def read_record(record: JsonRecord, origin: str, resolver: PuzzleResolver) -> list[Log]:
    """Read one row of an ARCTraj table.

    Args:
        record: The row, with lower-case keys.
        origin: The file, and the row's position in it.
        resolver: Resolves the row's ``taskId`` to a puzzle.

    Returns:
        A list of one log.

    Raises:
        ValueError: If the row is malformed, or its puzzle cannot be resolved.
    """
    steps = record.get("actionsequence")
    if isinstance(steps, str):
        steps = parse_json(steps, "actionSequence")
    events = []
    previous_box = None
    for index, step in enumerate(parse_list(steps, "actionSequence")):
        event = _parse_event(parse_object(step, f"event {index}"), index)
        events.append(event._replace(box=previous_box))  # a tool acts on the previous selection
        previous_box = event.box
    log = resolver.build_log(
        _resolve_task_id(get_string(record, "taskid")),
        events,
        format_name=FORMAT,
        origin=origin,
        submitted=bool(events) and events[-1].tool == "submit",
    )
    return [log]


def _resolve_task_id(text: str) -> str:
    """Return the id for ``text``. A number is a 1-based index into ARC-AGI-1's training ids."""
    if not text or len(text) >= _ARC_ID_LENGTH:
        return text
    task_ids = list_task_ids("arc-agi-1")
    number = parse_int(text, "taskId")
    if not 1 <= number <= len(task_ids):
        raise ValueError(f"taskId is {number}; expected 1 to {len(task_ids)}")
    return task_ids[number - 1]


def _parse_event(step: JsonRecord, index: int) -> Event:
    """Parse a step. Its visible grid is its "grid" with the cells of its "object" overlaid."""
    grid = parse_grid(step.get("grid"), f"event {index}'s grid")
    height, width = grid.shape
    cells = []
    for item in parse_list(step.get("object") or [], f"event {index}'s object"):
        cell = parse_object(item, "a cell of an object")
        if cell.get("x") is None or cell.get("y") is None:
            continue
        row = parse_int(cell["y"], "y")
        col = parse_int(cell["x"], "x")
        color = parse_int(cell.get("color") or 0, "color")
        if not 0 <= color < NUM_COLORS:
            raise ValueError(f"event {index} has color {color}; expected 0 to {NUM_COLORS - 1}")
        cells.append((row, col))
        if color and 0 <= row < height and 0 <= col < width:
            grid[row, col] = color
    operation = get_lowercase_string(step, "operation")
    direction = get_lowercase_string(step, "direction")
    tool = _TOOLS_BY_DIRECTION.get((operation, direction)) or _TOOLS.get(operation, "other")
    if tool == "fill" and len(cells) == 1:
        tool = "edit"
    return Event(tool, grid, shift=DIRECTIONS.get(direction), box=compute_bounding_box(cells))
