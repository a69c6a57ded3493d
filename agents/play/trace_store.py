"""The traces in the web UI's directory: reading them in the background, and grading them."""

import gc
import os
import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agents.play import StaleError
from agents.play.output_directory import OutputDirectory
from o2arc_gym.arc.catalog import TasksLike
from traces.logs import grades
from traces.logs.discovery import find_log_files
from traces.logs.log import Log, Problem
from traces.logs.reading import Reader


class _FileSignature(NamedTuple):
    """Changes when a file is modified, and when two files swap names."""

    modified_ns: int
    size: int
    inode: int


class TraceStore:
    """An incrementally updated index of a directory's logs and grades. It starts scanning at once.

    Args:
        directory: The trace directory.
        tasks: The user's tasks that logs may be about.

    Attributes:
        directory: The trace directory.
        lock: Guards the index and the grades.
    """

    def __init__(self, directory: OutputDirectory, tasks: TasksLike | None) -> None:
        self.directory = directory
        self.lock = threading.RLock()
        self._tasks = tasks
        self._scan_thread = threading.Thread()
        self._skipped_files: list[Problem] = []
        self._note_drafts: dict[str, grades.Record] = {}
        self._clear_index()
        self._start_scan()

    def _clear_index(self) -> None:
        with self.lock:
            self._reader = Reader(self._tasks)
            self._signatures: dict[Path, _FileSignature] = {}
            self._logs: dict[str, Log] = {}
            self._copy_counts: Counter[str] = Counter()
            self._damaged_grades: dict[Path, Problem] = {}
            self._has_unread_files = True

    def _start_scan(self) -> None:
        with self.lock:
            if not self._scan_thread.is_alive():
                self._scan_thread = threading.Thread(target=self._scan_directory, daemon=True)
                self._scan_thread.start()

    def _scan_directory(self) -> None:
        """Read new files. If a log was changed or deleted, read everything again."""
        paths, self._skipped_files = find_log_files(
            self.directory.root, follow_external_links=False
        )
        signatures = {path: signature for path in paths if (signature := _read_signature(path))}
        with self.lock:
            previous_signatures = dict(self._signatures)
            if any(
                signatures.get(path) != signature
                for path, signature in previous_signatures.items()
                if not _is_grade_file(path)
            ):
                self._clear_index()
            self._has_unread_files |= not signatures.items() <= self._signatures.items()
        # Grades come first, so that no trace is ever listed without its grade.
        for path in filter(_is_grade_file, signatures | previous_signatures):
            self._refresh_grade_file(path)
        new_paths = [
            path for path in signatures if not _is_grade_file(path) and path not in self._signatures
        ]
        for path in sorted(new_paths, key=lambda path: signatures[path].modified_ns):
            self._signatures[path] = signatures[path]
            self._reader.read_file(path)
        logs = self._reader.finalize_logs()
        for path in grades.find_ancestor_grade_files(self.directory.root, logs):
            self._refresh_grade_file(path)
        with self.lock:
            self._migrate_grades(logs)
            self._has_unread_files = False
        gc.freeze()  # otherwise each full collection traverses every log, and delays a key press

    def _migrate_grades(self, logs: Sequence[Log]) -> None:
        """Write a current record beside each grade of format version 1."""
        for origin, record in self._reader.grades.migrate_records(logs).items():
            with self._reader.collect_errors(origin):
                is_in_archive = not Path(origin).is_file()
                self._write_record(record, Path() if is_in_archive else Path(origin).parents[1])

    def _refresh_grade_file(self, path: Path) -> None:
        """Update the index for one grade file that may be new, changed or deleted."""
        with self.lock:
            signature = _read_signature(path)
            if signature == self._signatures.get(path):
                return
            self._reader.grades.remove_record(str(path))
            self._damaged_grades.pop(path, None)
            self._signatures.pop(path, None)
            if signature is None:
                return
            self._signatures[path] = signature
            try:
                with path.open("rb") as file:
                    self._reader.grades.add_record(str(path), grades.read_record(file, str(path)))
            except (ValueError, OSError) as error:
                self._damaged_grades[path] = Problem(str(path), str(error))

    def _write_record(self, record: grades.Record, base_directory: Path = Path()) -> None:
        path = self.directory.write_file(base_directory / record.relative_path, record.to_bytes())
        self._refresh_grade_file(path)

    @property
    def is_reading(self) -> bool:
        """Whether a scan has found new files, and is still reading them."""
        return self._has_unread_files and self._scan_thread.is_alive()

    def list_logs(self, *, rescan: bool = False, timeout: float | None = None) -> dict[str, Log]:
        """Return the logs by id, oldest first. Copies of a log share a key, but not an id.

        Args:
            rescan: Whether to start a scan for changed files.
            timeout: The seconds to wait for a running scan; None waits until it ends.

        Raises:
            ValueError: If the directory was moved or deleted.
        """
        self.directory.check_exists()
        if rescan:
            self._start_scan()
        self._scan_thread.join(timeout)
        with self.lock:
            for log in self._reader.logs[len(self._logs) :]:
                self._copy_counts[log.key] += 1
                self._logs[f"{log.key}-{self._copy_counts[log.key]}"] = log
            return dict(self._logs)

    def get_log(self, trace_id: str) -> Log:
        """Return the log with this id, or raise ``StaleError`` if there is none."""
        log = self._logs.get(trace_id) or self.list_logs().get(trace_id)
        if log is None:
            raise StaleError("That trace is no longer in the directory.")
        return log

    def relativize_origin(self, origin: str) -> str:
        """Return a log's or a problem's ``origin`` relative to the directory, with slashes."""
        return origin.removeprefix(f"{self.directory.root}{os.sep}").replace(os.sep, "/")

    def list_problems(self) -> list[str]:
        """Return a message per unreadable file, ambiguous log, and disputed or orphan grade."""
        with self.lock:
            logs = self._reader.logs
            problems = [*self._skipped_files, *self._damaged_grades.values()]
            problems += [*logs.problems, *logs.doubts]
            if not self.is_reading:
                problems += self._reader.grades.find_problems(logs)
        return [f"{self.relativize_origin(origin)}: {cause}" for origin, cause in problems]

    def get_grade(self, log: Log) -> grades.Grade:
        """Return the grade of ``log``, as of the last scan or change."""
        with self.lock:
            return self._reader.grades.get_grade(log.key)

    def save_grade(self, log: Log, field: str, value: str, replaced_ids: Sequence[str]) -> str:
        """Store a grade or a note.

        A note is saved on each keystroke, so the drafts of it that this server wrote are deleted.

        Args:
            log: The graded log.
            field: "grade" or "note".
            value: "good", "bad" or empty; or the note's text.
            replaced_ids: The records that the client was showing, which the new one supersedes.

        Returns:
            The new record's id.

        Raises:
            ValueError: If ``value`` is invalid, or the directory is gone.
        """
        with self.lock:
            drafts = self._find_note_drafts(log, replaced_ids) if field == "note" else []
            superseded_ids = set(replaced_ids).union(*(draft.replaces for draft in drafts))
            superseded_ids -= {draft.id for draft in drafts}
            log_path = self.relativize_origin(log.origin)
            record = grades.create_record(log, log_path, field, value, sorted(superseded_ids))
            self._write_record(record)
            for draft in drafts:
                del self._note_drafts[draft.id]
                draft_path = self.directory.resolve_path(draft.relative_path)
                draft_path.unlink(missing_ok=True)
                self._refresh_grade_file(draft_path)
            if field == "note":
                self._note_drafts[record.id] = record
            # Read any records of this log that were copied in since the last scan.
            for path in self.directory.resolve_path("grades").glob(f"{log.key}-*{grades.SUFFIX}"):
                self._refresh_grade_file(self.directory.resolve_path(path))
        return record.id

    def _find_note_drafts(self, log: Log, record_ids: Sequence[str]) -> list[grades.Record]:
        drafts = (self._note_drafts.get(record_id) for record_id in record_ids)
        return [draft for draft in drafts if draft is not None and draft.trace == log.key]


def _is_grade_file(path: Path) -> bool:
    return path.suffix.lower() == grades.SUFFIX


def _read_signature(path: Path) -> _FileSignature | None:
    """Return a file's signature; None if it no longer exists."""
    try:
        status = path.stat()
    except OSError:
        return None
    return _FileSignature(status.st_mtime_ns, status.st_size, status.st_ino)
