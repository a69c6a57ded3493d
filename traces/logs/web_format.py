"""The trace files of ``o2arc play``. They store a puzzle and its actions, so need no conversion."""

import json
import math
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import TypedDict, Unpack

import numpy as np

from o2arc_gym.actions import SHIFTS, Action, Mode
from o2arc_gym.grids import unpad
from o2arc_gym.io.documents import JsonValue, parse_int, parse_list
from traces.episode import Episode
from traces.logs.events import MAX_EVENTS, Event, compute_bounding_box
from traces.logs.log import Log
from traces.logs.lookup import PuzzleResolver, serialize_puzzle
from traces.logs.records import JsonRecord, get_lowercase_string

FORMAT = "o2arc play"
FORMAT_VERSION = 2
_ACTIONS_BY_NAME = {action.name.lower(): int(action) for action in Action}
_TOOLS = {Action.START: "copy_input", Action.END: "submit"} | dict.fromkeys(SHIFTS, "move")


class TraceMetadata(TypedDict, total=False):
    """The optional fields of a trace file, which become the ``Log`` attributes of these names."""

    participant: str
    attempt: int
    started: str
    times: Sequence[float]


class _EpisodeLog(Log):
    """A log that stores an episode, and derives its events from it on demand."""

    def __init__(self, episode: Episode, origin: str) -> None:
        self._episode = episode
        self.puzzle = episode.puzzle
        self.submitted = episode.terminated
        self.format = FORMAT
        self.origin = origin
        self.standalone = True

    def _get_key_fields(self) -> list[JsonValue]:
        return [self.attempt, self.started, self._episode.actions.tolist()]

    @cached_property
    def events(self) -> list[Event]:  # type: ignore[override]
        """The actions that change the grid or submit it. They are lazy, as listings omit them."""
        grids = self._episode.observations["grid"]
        is_event = (grids[1:] != grids[:-1]).any(axis=(1, 2))
        is_event |= self._episode.actions == Action.END
        steps = np.flatnonzero(is_event).tolist()
        step_events = [_create_event(self._episode, step) for step in steps]
        return [Event("copy_input", self.input), *step_events]

    @property
    def success(self) -> bool:
        """Whether the episode succeeds."""
        return self._episode.success

    def to_episode(self) -> Episode:
        """Return the stored episode."""
        return self._episode


def _create_event(episode: Episode, step: int) -> Event:
    observations = episode.observations
    action = Action(episode.actions[step])
    box = compute_bounding_box(np.argwhere(observations["selection"][step]).tolist())
    previous_grid = unpad(observations["grid"][step])
    grid = unpad(observations["grid"][step + 1])
    if previous_grid.shape != grid.shape and action not in (Action.START, Action.ROTATE):
        return Event("resize", grid, box=box)
    if action == Action.FILL and observations["mode"][step] in (Mode.POINT, Mode.RESIZE):
        return Event("edit", grid, box=box)
    return Event(_TOOLS.get(action, action.name.lower()), grid, shift=SHIFTS.get(action), box=box)


def to_bytes(episode: Episode, **metadata: Unpack[TraceMetadata]) -> bytes:
    """Serialize an episode as a trace file.

    Args:
        episode: An episode that starts at its input.
        **metadata: Any of ``participant``, ``attempt``, ``started`` and ``times``.

    Returns:
        The file's JSON contents.
    """
    record = {
        "o2arc_trace": FORMAT_VERSION,
        **serialize_puzzle(episode.puzzle),
        "frame": episode.frame,
        "actions": [Action(action).name.lower() for action in episode.actions],
        **metadata,
    }
    return json.dumps(record).encode()


def read_record(record: JsonRecord, origin: str, resolver: PuzzleResolver) -> list[Log]:
    """Read a trace of any format version up to ``FORMAT_VERSION``.

    Version 1 has only the task id, the grids and the actions; the other fields get defaults.

    Args:
        record: The JSON object, with lower-case keys.
        origin: The file, and the record's position in it.
        resolver: Supplies a withheld target from the custom tasks.

    Returns:
        A list of one log.

    Raises:
        ValueError: If the record is malformed, or from a later release.
    """
    version = parse_int(record["o2arc_trace"], "o2arc_trace")
    if version > FORMAT_VERSION:
        raise ValueError(f"the format version is {version}; upgrade o2arc-gym to read it")
    actions = _parse_actions(record.get("actions"))
    frame = parse_int(record.get("frame") or 0, "frame")
    episode = Episode.from_puzzle(resolver.parse_puzzle(record), actions, "human", frame=frame)
    log = _EpisodeLog(episode, origin)
    log.participant = get_lowercase_string(record, "participant").upper()
    started = get_lowercase_string(record, "started").upper()
    if started:
        log.started = format_utc_time(datetime.fromisoformat(started))
    log.attempt = parse_int(record.get("attempt") or 0, "attempt")
    log.times = [_parse_seconds(value) for value in parse_list(record.get("times") or [], "times")]
    if len(log.times) not in (0, len(actions)):
        raise ValueError(
            f"the trace has {len(log.times):,} times for {len(actions):,} actions; "
            "expected one for each action, or none"
        )
    return [log]


def _parse_actions(value: object) -> list[int]:
    names = [str(name).strip().lower() for name in parse_list(value, "actions")]
    if len(names) > MAX_EVENTS:
        raise ValueError(f"the trace has {len(names):,} actions; the limit is {MAX_EVENTS:,}")
    unknown_names = set(names) - _ACTIONS_BY_NAME.keys()
    if unknown_names:
        raise ValueError(
            f"actions contains {min(unknown_names)!r}; expected {', '.join(_ACTIONS_BY_NAME)}"
        )
    return [_ACTIONS_BY_NAME[name] for name in names]


def format_utc_time(timestamp: datetime) -> str:
    """Format ``timestamp`` in UTC as ISO 8601 with milliseconds. A naive one is taken as UTC."""
    aware_timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or UTC)
    return aware_timestamp.astimezone(UTC).isoformat(timespec="milliseconds")


def _parse_seconds(value: object) -> float:
    if isinstance(value, int | float | str):
        with suppress(ValueError, OverflowError):
            seconds = float(value)
            if 0 <= seconds < math.inf:
                return seconds
    raise ValueError(
        f"times contains {reprlib.repr(value)}; expected a finite, non-negative number of seconds"
    )
