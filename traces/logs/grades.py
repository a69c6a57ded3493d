"""Grades of logs: "good" or "bad", and a note. They identify a log by its content hash.

No log file is rewritten. Each change is a new record, whose ``replaces`` lists the records that its
writer had read. So concurrent writers, or merged directories, never overwrite each other's grades.
"""

import hashlib
import json
import os
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from o2arc_gym.io.documents import parse_int, parse_json, parse_list, parse_object
from traces.logs.log import Log, Problem
from traces.logs.records import get_lowercase_string

FORMAT_VERSION = 2
SUFFIX = ".grade"
MAX_NOTE_LENGTH = 2000
_MAX_FILE_BYTES = 1_000_000
_MARKS = ("good", "bad", "")


class Record(NamedTuple):
    """The contents of one grade file.

    Attributes:
        id: The record's unique id.
        trace: The log's ``key``. It is empty in version 1, which identifies a log by its path.
        log: The log's origin when it was graded, relative to the logs' directory.
        values: A "grade", a "note", or both.
        replaces: The ids of the records that this one supersedes.
    """

    id: str
    trace: str
    log: str
    values: dict[str, str]
    replaces: Sequence[str] = ()

    @property
    def relative_path(self) -> Path:
        """The unique path of the record's file, relative to the logs' directory."""
        return Path("grades", f"{self.trace}-{self.id}{SUFFIX}")

    def to_bytes(self) -> bytes:
        """Serialize the record as JSON, in the current format version."""
        header = {
            "o2arc_grade": FORMAT_VERSION,
            "id": self.id,
            "trace": self.trace,
            "log": self.log,
            "replaces": self.replaces,
        }
        return json.dumps({**header, **self.values}).encode()


def create_record(
    log: Log, relative_origin: str, field: str, value: str, replaced_ids: Sequence[str]
) -> Record:
    """Create a record, with a random id, that changes a log's grade or note.

    Args:
        log: The graded log.
        relative_origin: The log's origin, relative to the logs' directory.
        field: "grade" or "note".
        value: The field's new value; "" clears it.
        replaced_ids: The ids of the records that the new one supersedes.

    Returns:
        The record, which is not yet written to a file.

    Raises:
        ValueError: If a grade is not "good", "bad" or "", or a note exceeds ``MAX_NOTE_LENGTH``.
    """
    return Record(
        id=uuid.uuid4().hex[:16],
        trace=log.key,
        log=relative_origin,
        values=_validate_values({field: value}),
        replaces=replaced_ids,
    )


class Grade(NamedTuple):
    """The values of one log's records that no record has replaced.

    Attributes:
        marks: "good", "bad" or "", by record id.
        notes: The notes, by record id.
    """

    marks: dict[str, str]
    notes: dict[str, str]

    @property
    def disputed(self) -> bool:
        """Whether ``marks`` contains both "good" and "bad"."""
        return {"good", "bad"} <= set(self.marks.values())

    @property
    def mark(self) -> str:
        """The effective grade: "good", "bad", or "" if the log is ungraded or disputed."""
        return "" if self.disputed else max(self.marks.values(), default="")

    @property
    def note(self) -> str:
        """The distinct nonempty notes, sorted and joined by newlines."""
        return "\n".join(sorted(set(self.notes.values()) - {""}))


class Grades:
    """An index of grade records by origin, which is a file's path, and by log key."""

    def __init__(self) -> None:
        self._records: dict[str, Record] = {}
        self._records_by_key: dict[str, dict[str, Record]] = defaultdict(dict)

    def add_record(self, origin: str, record: Record) -> None:
        """Index ``record``, replacing any record that was read from ``origin`` before."""
        self.remove_record(origin)
        self._records[origin] = record
        self._records_by_key[record.trace][origin] = record

    def remove_record(self, origin: str) -> None:
        """Remove the record that was read from ``origin``, if there is one."""
        record = self._records.pop(origin, None)
        if record is not None:
            del self._records_by_key[record.trace][origin]

    def __bool__(self) -> bool:
        return bool(self._records)

    def get_grade(self, key: str) -> Grade:
        """Return the grade of the log whose ``Log.key`` is ``key``; it may be empty."""
        records = list(self._records_by_key.get(key, {}).values())
        return Grade(
            marks=_collect_current_values(records, "grade"),
            notes=_collect_current_values(records, "note"),
        )

    def migrate_records(self, logs: Iterable[Log]) -> dict[str, Record]:
        """Bind each version 1 record to the key of the log at its path, and update the index.

        A version 1 record whose migrated copy is indexed in the same directory is dropped, so that
        it never applies to another log that later gets that path.

        Args:
            logs: All logs that were read.

        Returns:
            The newly migrated records by origin, for the caller to save.
        """
        legacy_records = dict(self._records_by_key[""])
        if not legacy_records:
            return {}
        logs_by_path = defaultdict(list)
        for log in logs:
            logs_by_path[_normalize_origin(log.origin)].append(log)
        # For each record id, the log keys and the directories of its version 2 copies.
        bindings: dict[str, set[str]] = defaultdict(set)
        for origin, record in self._records.items():
            if record.trace:
                directory, _ = _split_origin(origin)
                bindings[record.id] |= {record.trace, directory}

        migrated_records = {}
        for origin, record in legacy_records.items():
            directory, file_name = _split_origin(origin)
            keys = [
                log.key
                for log in logs_by_path[f"{directory}/{record.log}"]
                if file_name == _compute_legacy_file_name(record.log, log)
            ]
            if bindings[record.id] and (not keys or bindings[record.id] & {directory, keys[0]}):
                self.remove_record(origin)
            elif keys:
                migrated_records[origin] = record._replace(trace=keys[0])
                self.add_record(origin, migrated_records[origin])
        return migrated_records

    def find_problems(self, logs: Iterable[Log]) -> list[Problem]:
        """Return a problem for each disputed grade, and each grade with no log in ``logs``."""
        if not self:
            return []
        logs_by_key = {log.key: log for log in logs}
        problems = []
        for key, records in self._records_by_key.items():
            grade = self.get_grade(key)
            if key not in logs_by_key:
                problems += _report_orphaned_records(records, grade)
            elif grade.disputed:
                cause = "the grade is both good and bad, so neither applies; grade the log again"
                problems.append(Problem(f"{logs_by_key[key].origin}, its grade", cause))
        return problems


def _collect_current_values(records: Iterable[Record], field: str) -> dict[str, str]:
    """Return the value of ``field`` by record id, for the records that are not replaced."""
    field_records = [record for record in records if field in record.values]
    replaced_ids = {record_id for record in field_records for record_id in record.replaces}
    return {
        record.id: record.values[field] for record in field_records if record.id not in replaced_ids
    }


def _report_orphaned_records(records: dict[str, Record], grade: Grade) -> list[Problem]:
    """Return one problem for each log path in the current, nonempty ``records``."""
    current_values = [*grade.marks.items(), *grade.notes.items()]
    nonempty_ids = {record_id for record_id, value in current_values if value}
    origins_by_log_path = {
        record.log: origin for origin, record in records.items() if record.id in nonempty_ids
    }
    return [
        Problem(origin, f"it grades a missing trace, whose last known path is {log_path}")
        for log_path, origin in origins_by_log_path.items()
    ]


def read_record(file: IO[bytes], origin: str) -> Record:
    """Read a grade file of any format version up to ``FORMAT_VERSION``.

    Args:
        file: The open file.
        origin: Its path. A version 1 record has no id, so one is derived from the file's name.

    Returns:
        The record. One of version 1 applies to no log until ``Grades.migrate_records`` binds it.

    Raises:
        ValueError: If the file is too large, malformed, or from a later release.
    """
    contents = file.read(_MAX_FILE_BYTES + 1)
    if len(contents) > _MAX_FILE_BYTES:
        raise ValueError(f"the grade file exceeds the limit of {_MAX_FILE_BYTES:,} bytes")
    fields = parse_object(parse_json(contents), "the grade file")
    version = parse_int(fields.get("o2arc_grade"), "o2arc_grade")
    if version > FORMAT_VERSION:
        raise ValueError(f"the format version is {version}; upgrade o2arc-gym to read it")
    values = {"grade": get_lowercase_string(fields, "grade"), "note": str(fields.get("note") or "")}
    log_path = str(fields.get("log") or "")
    if version == 1:
        _, file_name = _split_origin(origin)
        content_hash = hashlib.sha256(json.dumps([file_name, values]).encode()).hexdigest()
        return Record(id=content_hash[:16], trace="", log=log_path, values=_validate_values(values))
    record_id = get_lowercase_string(fields, "id")
    key = get_lowercase_string(fields, "trace")
    if not record_id or not key:
        raise ValueError(f"id is {record_id!r} and trace is {key!r}; expected both to be nonempty")
    replaced_ids = parse_list(fields.get("replaces") or [], "replaces")
    return Record(
        id=record_id,
        trace=key,
        log=log_path,
        values=_validate_values({name: value for name, value in values.items() if name in fields}),
        replaces=[str(replaced_id).lower() for replaced_id in replaced_ids],
    )


def find_ancestor_grade_files(path: Path, logs: Iterable[Log]) -> list[Path]:
    """Find the grade files of some logs in the ``grades/`` of each ancestor of a path.

    Args:
        path: The file or directory from which ``logs`` were read.
        logs: The logs.

    Returns:
        The files whose names start with the key of one of ``logs``.
    """
    directories = [ancestor / "grades" for ancestor in path.resolve().parents]
    files = [
        file
        for directory in directories
        if os.access(directory, os.R_OK)
        for file in directory.glob(f"*{SUFFIX}")
    ]
    if not files:  # avoids hashing every log
        return []
    keys = {log.key for log in logs}
    return [file for file in files if file.name.partition("-")[0] in keys]


def _normalize_origin(origin: str) -> str:
    return f"/{origin}".replace(os.sep, "/")


def _split_origin(origin: str) -> tuple[str, str]:
    """Return the directory that contains a grade file's ``grades/``, and the file's name."""
    directory, _, file_name = _normalize_origin(origin).rpartition("/grades/")
    return directory, file_name


def _compute_legacy_file_name(log_path: str, log: Log) -> str:
    """Return the name of the version 1 grade file of ``log`` at ``log_path``."""
    content = log_path.encode(errors="surrogateescape") + log.input.tobytes()
    return hashlib.sha256(content).hexdigest()[:20] + SUFFIX


def _validate_values(values: dict[str, str]) -> dict[str, str]:
    if values.get("grade", "") not in _MARKS:
        raise ValueError(f"grade is {values['grade']!r}; expected 'good' or 'bad'")
    note_length = len(values.get("note", ""))
    if note_length > MAX_NOTE_LENGTH:
        raise ValueError(f"note has {note_length:,} characters; the limit is {MAX_NOTE_LENGTH:,}")
    return values
