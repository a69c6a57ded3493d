"""Each participant's progress on each puzzle, which is written to disk after every change.

The files are in the trace directory's ``.progress/``, which log readers skip. An attempt becomes a
trace only when it is submitted.
"""

import hashlib
import json
import re
import time
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from agents.play.output_directory import OutputDirectory
from o2arc_gym.io.documents import parse_object, read_json
from traces.episode import Episode
from traces.logs import web_format

FORMAT_VERSION = 1
_MAX_BYTES = 10_000_000


def validate_participant_code(text: str) -> str:
    """Return a participant's code in upper case.

    Raises:
        ValueError: If it has other characters or is too long, as a full name or an address is.
    """
    code = text.strip().upper()
    if not re.fullmatch("[A-Z0-9_-]{0,32}", code):
        raise ValueError("A code has up to 32 letters, digits, - and _, and no spaces.")
    return code


@dataclass
class Progress:
    """The current attempt, and the outcomes of the submitted ones. Field names are stored keys.

    Attributes:
        started: The Unix time at which the puzzle was first shown.
        steps: For each key press or gesture, its seconds since ``started`` and its actions.
        undone: The redo stack: the actions of each undone step.
        color: The selected colour. With None a click does not paint, since black would erase.
        outcomes: The outcome of each submission.
        answer: The last submitted grid; None if the attempt was restarted since.
        judged: Whether the canvas is unchanged since the last submission.
        revision: The number of changes, by which a client that missed one is detected.
    """

    started: float = field(default_factory=time.time)
    steps: list[tuple[float, list[int]]] = field(default_factory=list)
    undone: list[list[int]] = field(default_factory=list)
    color: int | None = None
    outcomes: list[str] = field(default_factory=list)
    answer: list[list[int]] | None = None
    judged: bool = False
    revision: int = 0

    @property
    def outcome(self) -> str:
        """The overall outcome: "solved", "failed" or "unscored"; empty before any submission."""
        if "solved" in self.outcomes:
            return "solved"
        return self.outcomes[-1] if self.outcomes else ""


class Submission(NamedTuple):
    """A submitted attempt.

    Attributes:
        episode: Its actions, ending in ``END``.
        attempt: Its number among the participant's attempts at the puzzle, from 1.
        started: When the puzzle was shown, in ISO 8601.
        times: For each action, the seconds since ``started``.
    """

    episode: Episode
    attempt: int
    started: str
    times: list[float]


class ProgressStore:
    """One participant's progress files and traces, by puzzle key.

    Args:
        directory: The trace directory.
        participant: The participant's code, in any letter case.

    Raises:
        ValueError: If the code is invalid.
    """

    def __init__(self, directory: OutputDirectory, participant: str) -> None:
        self.participant = validate_participant_code(participant)
        self._directory = directory
        self._relative_directory = Path(".progress", f"by-{self.participant}")

    def load_progress(self, key: str) -> Progress | None:
        """Return the progress on the puzzle ``key``; None if it was never shown.

        Raises:
            ValueError: If the file is damaged, or has a later format version.
        """
        path = self._directory.resolve_path(self._relative_directory, f"{key}.json")
        if not path.exists():
            return None
        try:
            record: dict[str, Any] = parse_object(read_json(path, _MAX_BYTES), str(path))
            version = record.pop("o2arc_progress")
            if version <= FORMAT_VERSION:
                return Progress(**record)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged; move it away to restart that puzzle") from error
        raise ValueError(f"{path} has format version {version}; upgrade o2arc-gym to read it")

    def save_progress(self, key: str, progress: Progress) -> None:
        """Atomically replace the progress file of the puzzle ``key``."""
        record = {"o2arc_progress": FORMAT_VERSION, **vars(progress)}
        relative_path = self._relative_directory / f"{key}.json"
        self._directory.write_file(relative_path, json.dumps(record).encode())

    def load_outcomes(self, keys: Container[str]) -> dict[str, str | None]:
        """Read the ``outcome`` of each of these puzzles that was shown.

        Args:
            keys: The puzzles' keys. Other files in the progress directory are not read.

        Returns:
            The outcomes by key. None marks a file for which ``load_progress`` raises an error.
        """
        outcomes: dict[str, str | None] = {}
        for path in self._directory.resolve_path(self._relative_directory).glob("*.json"):
            try:
                if path.stem in keys and (progress := self.load_progress(path.stem)):
                    outcomes[path.stem] = progress.outcome
            except ValueError, OSError:
                outcomes[path.stem] = None
        return outcomes

    def save_trace(self, key: str, submission: Submission) -> None:
        """Store a submitted attempt at the puzzle ``key``.

        The file name identifies the attempt and not its contents. If the progress write that
        follows fails, the retried submit replaces this trace and does not add a second one.

        Raises:
            OSError: If the file cannot be written.
            ValueError: If the trace directory was moved or deleted.
        """
        identity = json.dumps([self.participant, key, submission.started, submission.attempt])
        file_name = f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
        contents = web_format.to_bytes(
            submission.episode,
            participant=self.participant,
            attempt=submission.attempt,
            started=submission.started,
            times=submission.times,
        )
        self._directory.write_file(Path(file_name), contents)
