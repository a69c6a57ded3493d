"""What the Review view shows of the trace store: one page of the list, and one trace."""

import math
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import NamedTuple

from gymnasium.error import DependencyNotInstalled

from agents.play.trace_store import TraceStore
from agents.play.watchable_policies import find_generated_task
from o2arc_gym.arc.catalog import load_published_task
from o2arc_gym.grids import validate_int
from traces.analysis.filtering import find_step_ends, find_violations
from traces.logs.log import Log

PAGE_SIZE = 50
_OUTCOMES = ("solved", "failed", "unscored", "unfinished")
_MARKS = ("good", "bad", "ungraded")
_CATEGORIES = ("all", "expert", *_OUTCOMES, *_MARKS)
_SCAN_TIMEOUT_SECONDS = 1.0


class TraceFilter(NamedTuple):
    """Which traces to list.

    Attributes:
        text: A substring of the trace's task, format, participant, path or note.
        category: "all", "expert", an outcome, "good", "bad" or "ungraded".
    """

    text: str = ""
    category: str = "all"


@cache
def get_task_title(task_id: str) -> str:
    """Return a published task's title, with its generator's name if it has one; else the id."""
    title = task_id
    with suppress(ValueError, DependencyNotInstalled):
        task = load_published_task(task_id)
        if task.id == task_id:
            title = task.name
    generated_task = find_generated_task(task_id)
    if generated_task and generated_task.name not in title:
        return f"{title} ({generated_task.name})"
    return title


def _normalize_text(text: str) -> str:
    return text.lower().replace("_", " ")


class Review:
    """Builds the Review view's JSON. Lists are sorted newest first.

    Args:
        store: The traces.
        threshold: The expert filter's maximum number of steps.
    """

    def __init__(self, store: TraceStore, threshold: int) -> None:
        self._store = store
        threshold = validate_int(threshold, "threshold")
        self._find_violations = lru_cache(100_000)(partial(find_violations, threshold=threshold))

    def _matches_filter(self, log: Log, trace_filter: TraceFilter) -> bool:
        text, category = trace_filter
        if category not in _CATEGORIES:
            raise ValueError(f"show is {category!r}; expected one of {', '.join(_CATEGORIES)}")
        if category in _MARKS and (self._store.get_grade(log).mark or "ungraded") != category:
            return False
        if category in _OUTCOMES and log.outcome != category:
            return False
        if category == "expert" and (not log.success or self._find_violations(log)):
            return False
        if not text.strip():
            return True
        columns = [
            get_task_title(log.task_id),
            log.task_id,
            log.format,
            log.participant,
            self._store.relativize_origin(log.origin),
            self._store.get_grade(log).note,
        ]
        return _normalize_text(text.strip()) in _normalize_text(" ".join(columns))

    def _serialize_row(self, trace_id: str, log: Log) -> dict[str, object]:
        grade = self._store.get_grade(log)
        return {
            "id": trace_id,
            "name": get_task_title(log.task_id),
            "path": self._store.relativize_origin(log.origin),
            "participant": log.participant,
            "outcome": log.outcome,
            "kept": not self._find_violations(log),
            "grade": "disputed" if grade.disputed else grade.mark,
            "note": grade.note,
        }

    def list_page(
        self, trace_filter: TraceFilter, page: int, opened_id: str, *, rescan: bool, wait: bool
    ) -> dict[str, object]:
        """Return one page of the matching traces, and the neighbours of the open trace.

        Args:
            trace_filter: Which traces to list.
            page: The page's index, or -1 for the page at the open trace's position.
            opened_id: The id of the trace that the client has open.
            rescan: Whether to look for new files, in the background.
            wait: Whether to wait up to a second for that scan. Otherwise a later call has them.

        Raises:
            ValueError: If the filter's category is unknown, or the directory is gone.
        """
        self._store.list_logs(rescan=rescan, timeout=_SCAN_TIMEOUT_SECONDS if wait else 0)
        with self._store.lock:
            return self._serialize_page(trace_filter, page, opened_id)

    def _serialize_page(
        self, trace_filter: TraceFilter, page: int, opened_id: str
    ) -> dict[str, object]:
        is_reading = self._store.is_reading  # read first, so that False implies a complete list
        logs = self._store.list_logs(timeout=0)
        matching_ids: list[str] = []
        opened_index = 0
        for trace_id, log in reversed(logs.items()):
            if trace_id == opened_id:
                opened_index = len(matching_ids)
            if self._matches_filter(log, trace_filter):
                matching_ids.append(trace_id)
        next_index = opened_index + 1 if opened_id in matching_ids else opened_index
        page_count = max(math.ceil(len(matching_ids) / PAGE_SIZE), 1)
        page = min(opened_index // PAGE_SIZE if page < 0 else page, page_count - 1)
        page_ids = matching_ids[page * PAGE_SIZE : (page + 1) * PAGE_SIZE]
        problems = self._store.list_problems()
        return {
            "rows": [self._serialize_row(trace_id, logs[trace_id]) for trace_id in page_ids],
            "total": len(matching_ids),
            "page": page,
            "pages": page_count,
            "reading": is_reading,
            "previous": matching_ids[opened_index - 1] if opened_index else None,
            "next": matching_ids[next_index] if next_index < len(matching_ids) else None,
            "problems": problems[:PAGE_SIZE],
            "problemCount": len(problems),
            "opened": self.serialize_grade(opened_id) if opened_id in logs else None,
        }

    def serialize_grade(self, trace_id: str) -> dict[str, object]:
        """Return a trace's row, with the records that a new grade or note would replace.

        Raises:
            StaleError: If the trace no longer exists.
        """
        log = self._store.get_log(trace_id)
        return self._serialize_row(trace_id, log) | self._store.get_grade(log)._asdict()

    def serialize_trace(self, trace_id: str) -> dict[str, object]:
        """Return a trace's grade, puzzle and actions, and the action of each filter violation.

        Raises:
            StaleError: If the trace no longer exists.
        """
        log = self._store.get_log(trace_id)
        episode = log.to_episode()
        step_ends = [0, *find_step_ends(log, episode)]
        violations = self._find_violations(log).items()
        return self.serialize_grade(trace_id) | {
            "task_id": log.task_id,
            "format": log.format,
            "attempt": log.attempt,
            "times": log.times,
            "split": episode.split,
            "pair": episode.pair,
            "repairs": episode.repairs,
            "input": episode.input.tolist(),
            "frame": episode.frame,
            "target": None if log.target is None else log.target.tolist(),
            "actions": episode.actions.tolist(),
            "stepEnds": step_ends[1:],
            "violations": [[reason, step_ends[step]] for reason, step in violations],
        }

    def list_good_logs(self) -> list[Log]:
        """Rescan the directory, and return the logs that are graded good."""
        logs = self._store.list_logs(rescan=True).values()
        return [log for log in logs if self._store.get_grade(log).mark == "good"]
