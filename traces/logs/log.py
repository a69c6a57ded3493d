"""The result of every reader: logs in one representation, and the records that failed to load."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.io.documents import JsonValue
from o2arc_gym.puzzles import Puzzle
from traces.dataset import Dataset
from traces.episode import Episode
from traces.logs.conversion import convert_events_to_actions
from traces.logs.events import Event


@dataclass(eq=False, repr=False)
class Log:
    """One attempt at one puzzle, as a tool recorded it. It contains no user name.

    Attributes:
        puzzle: The puzzle that was attempted.
        events: The tool uses, in order.
        format: The name of the file format, such as "O2ARC 1".
        origin: The file, and the record's position in it.
        submitted: Whether the last grid was submitted.
        source: "human", or "augmented" for the paper's authors' windows.
        grade: "good" or "bad" if the log was graded in ``o2arc play``, and otherwise empty.
        note: The graders' notes.
        ambiguous: Whether the test pair was inferred from the last grid alone, in which case
            ``success`` may be a false positive.
        standalone: Whether the record contains its puzzle, so that no task is looked up.
        participant: The participant code that was entered in the web UI, or empty.
        attempt: The 1-based number of the participant's attempt at the puzzle; 0 if unknown.
        started: The ISO 8601 time at which the web UI showed the puzzle, or empty.
        times: For each action of the episode, the seconds since ``started``; empty if unknown.
        id_hash: A hash of the record's ids, which distinguishes logs with equal grids.
        dataset: The dataset that the record names, such as "ARC-AGI-2", or empty.
        key_input: The grid that ``key`` hashes, or None to use ``input``.
    """

    puzzle: Puzzle
    events: Sequence[Event]
    format: str
    origin: str = ""
    submitted: bool = True
    source: str = "human"
    grade: str = ""
    note: str = ""
    ambiguous: bool = False
    standalone: bool = False
    participant: str = ""
    attempt: int = 0
    started: str = ""
    times: Sequence[float] = ()
    id_hash: str = ""
    dataset: str = ""
    key_input: Grid | None = None

    @property
    def task_id(self) -> str:
        """The id of the puzzle's task."""
        return self.puzzle.task_id

    @property
    def input(self) -> Grid:
        """The puzzle's input grid."""
        return self.puzzle.input

    @property
    def target(self) -> Grid | None:
        """The puzzle's target grid, or None if it is withheld."""
        return self.puzzle.target

    @cached_property
    def key(self) -> str:
        """A content hash that ignores ``origin``. Grade files store it, so it must stay stable."""
        input_grid = self.input if self.key_input is None else self.key_input
        content = json.dumps([self.task_id.lower(), input_grid.tolist(), *self._get_key_fields()])
        return hashlib.sha256(content.encode()).hexdigest()[:20]

    def _get_key_fields(self) -> list[JsonValue]:
        encoded_grids = [(grid.shape, grid.tobytes().hex()) for grid in self.grids]
        return [self.id_hash, self.submitted, encoded_grids]

    @property
    def grids(self) -> list[Grid]:
        """The visible grid after each event."""
        return [event.grid for event in self.events]

    @property
    def success(self) -> bool:
        """Whether the last grid was submitted and equals the target. Recorded flags are ignored."""
        if not self.submitted or self.target is None:
            return False
        return np.array_equal(self.events[-1].grid, self.target)

    @property
    def outcome(self) -> str:
        """One of "solved", "failed", "unfinished", and "unscored" if the target is withheld."""
        if not self.submitted:
            return "unfinished"
        if self.target is None:
            return "unscored"
        return "solved" if self.success else "failed"

    def to_episode(self) -> Episode:
        """Convert the events to actions that produce the same grids, in order.

        Returns:
            An episode whose ``repairs`` counts the actions that ``plan`` added. Its editor is
            resizable if the target, or any recorded grid, differs in shape from the input.
        """
        is_resized = any(grid.shape != self.input.shape for grid in self.grids)
        editor = Hand(self.input, resizable=is_resized or self.puzzle.resizable)
        repair_count = convert_events_to_actions(editor, self.events)
        if self.submitted:
            editor.press(Action.END)
        # An episode needs an action, and START is a no-op in the initial state.
        actions = editor.actions or [Action.START]
        return Episode.from_puzzle(
            self.puzzle, actions, self.source, repair_count, frame=editor.frame
        )

    def __repr__(self) -> str:
        return f"<Log {self.task_id} {self.format}, {len(self.events)} events, {self.outcome}>"


class Problem(NamedTuple):
    """An error or a warning about one record.

    Attributes:
        origin: The file, and the record's position in it.
        cause: The message.
    """

    origin: str
    cause: str

    def __str__(self) -> str:
        return f"{self.origin}: {self.cause}"


class Logs(list[Log]):
    """A list of logs.

    Attributes:
        problems: The errors that occurred while they were read.
    """

    def __init__(self, logs: Iterable[Log] = (), problems: Iterable[Problem] = ()) -> None:
        super().__init__(logs)
        self.problems = list(problems)

    @property
    def doubts(self) -> list[Problem]:
        """A warning for each ``ambiguous`` log."""
        cause = (
            "the test pair is ambiguous: the log shows no input, so it is assigned the pair whose "
            "target equals its last grid"
        )
        return [Problem(log.origin, cause) for log in self if log.ambiguous]

    def to_dataset(self) -> Dataset:
        """Convert each log to an episode with its task, split and pair."""
        return Dataset(self)

    def split_by_task(self, test_share: float = 0.2, seed: int = 0) -> tuple[Logs, Logs]:
        """Split the logs by task, exactly as ``Dataset.split_by_task`` splits their dataset.

        Args:
            test_share: The fraction of the tasks to hold out.
            seed: The seed that selects the held-out tasks.

        Returns:
            The training logs and the test logs.

        Raises:
            ValueError: If there are fewer than two tasks, or ``test_share`` is not in (0, 1).
        """
        stubs = Dataset(Episode.from_puzzle(log.puzzle, [Action.START], log.source) for log in self)
        _, test_stubs = stubs.split_by_task(test_share, seed)
        test_task_ids = set(test_stubs.columns.task_ids)
        train_logs = Logs(log for log in self if log.task_id not in test_task_ids)
        test_logs = Logs(log for log in self if log.task_id in test_task_ids)
        return train_logs, test_logs
