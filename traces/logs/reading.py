"""Traversal of files, directories and zips, and dispatch of each record to its format's reader."""

import csv
import hashlib
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePath
from typing import IO

from o2arc_gym.arc.catalog import TasksLike
from o2arc_gym.io.documents import (
    MultipleValuesError,
    check_size,
    check_unique,
    parse_json,
    parse_list,
    parse_object,
)
from o2arc_gym.io.files import PathLike
from traces.logs import arc_interactive, grades, o2arc1, o2arc3, web_format
from traces.logs.discovery import (
    UNSUPPORTED_SUFFIXES,
    find_log_files,
    get_natural_sort_key,
    is_log_candidate,
)
from traces.logs.log import Log, Logs, Problem
from traces.logs.lookup import PuzzleResolver
from traces.logs.records import JsonRecord, get_lowercase_string

MAX_JSON_BYTES = 256_000_000
"""The size limit of a file that is read into memory whole."""
MAX_STREAMED_BYTES = 4_000_000_000
"""The size limit of a file that is read row by row, and of an uncompressed zip with nested zips."""
MAX_ZIP_DEPTH = 4

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_READERS: dict[str, Callable[[JsonRecord, str, PuzzleResolver], list[Log]]] = {
    "o2arc_trace": web_format.read_record,
    "action_sequence": o2arc1.read_record,
    "actionsequence": o2arc3.read_record,
    "history": arc_interactive.read_record,
}
"""Each format's reader, by the key that identifies its records. The first match is used."""
_ID_KEYS = ("id", "logid", "user", "user_id", "userid", "starttime")
_READ_ERRORS = (
    ValueError,
    OSError,
    EOFError,
    RuntimeError,
    csv.Error,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def read(path: PathLike, *, tasks: TasksLike | None = None) -> Logs:
    """Read logs with their grades, detecting each record's format from its contents.

    An unreadable record is skipped with a warning, and so the other records still load. An
    ambiguous log also causes a warning.

    Args:
        path: A file, a directory or a zip.
        tasks: Custom tasks, as ``load_tasks`` accepts them, for logs of tasks that are not built
            in.

    Returns:
        The logs. Their ``problems`` lists the unreadable records, and ``doubts`` the ambiguous
        logs.

    Raises:
        FileNotFoundError: If ``path`` does not exist.
        ValueError: If ``path`` contains no readable log.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no file or directory {path}")
    reader = Reader(tasks)
    files = [path]
    if path.is_dir():
        files, reader.logs.problems = find_log_files(path)
    for file in files:
        reader.read_file(file)
    logs = reader.finalize_logs()
    for file in grades.find_ancestor_grade_files(path, logs):
        reader.read_file(file)
    reader.grades.migrate_records(logs)
    logs.problems += reader.grades.find_problems(logs)
    if reader.grades:
        for log in logs:
            grade = reader.grades.get_grade(log.key)
            log.grade = grade.mark
            log.note = grade.note
    _report_problems(logs, path)
    return logs


def _report_problems(logs: Logs, path: Path) -> None:
    """Raise ``ValueError`` if ``logs`` is empty, and otherwise warn the caller of ``read``."""
    problems = logs.problems
    if not logs and not problems:
        raise ValueError(f"{path} holds no logs; expected .json, .jsonl, .csv or .zip files")
    if problems:
        message = f"{len(problems)} of the records could not be read; the first is {problems[0]}"
        if not logs:
            raise ValueError(message if len(problems) > 1 else f"cannot read {problems[0]}")
        warnings.warn(f"{message}. The result's .problems lists them", stacklevel=3)
    doubts = logs.doubts
    if doubts:
        message = f"{len(doubts)} of the logs may be false successes; the first is {doubts[0]}"
        warnings.warn(f"{message}. The result's .doubts lists them", stacklevel=3)


class Reader:
    """An incremental reader that accumulates the logs, grades and errors of many files.

    Args:
        tasks: Custom tasks, as ``load_tasks`` accepts them, or None.

    Attributes:
        logs: The logs read so far, with the errors in ``logs.problems``.
        grades: The grade records read so far.
    """

    def __init__(self, tasks: TasksLike | None) -> None:
        self.logs = Logs()
        self.grades = grades.Grades()
        self._resolver = PuzzleResolver(tasks)
        self._pending_windows: dict[tuple[str, str], list[JsonRecord]] = defaultdict(list)
        self._uncompressed_bytes = 0

    @contextmanager
    def collect_errors(self, origin: str) -> Iterator[str]:
        """Suppress a read error in the ``with`` block, and append it to ``logs.problems``.

        Args:
            origin: The file or record to which an error is attributed.

        Yields:
            ``origin``.
        """
        try:
            yield origin
        except _READ_ERRORS as error:
            self.logs.problems.append(Problem(origin, str(error)))

    def read_file(self, path: Path) -> None:
        """Read the file or zip at ``path`` into ``logs``, ``logs.problems`` and ``grades``."""
        self._uncompressed_bytes = 0
        with self.collect_errors(str(path)) as origin, path.open("rb") as file:
            self._read_stream(file, origin, path.stat().st_size)

    def finalize_logs(self) -> Logs:
        """Reassemble the pending O2ARC 1 windows into logs, and return ``logs``."""
        for (origin, _), windows in self._pending_windows.items():
            with self.collect_errors(origin):
                self._append_logs(o2arc1.read_windows(windows, origin, self._resolver), windows[0])
        self._pending_windows.clear()
        return self.logs

    def _read_stream(self, file: IO[bytes], name: str, size: int, zip_depth: int = 0) -> None:
        suffix = PurePath(name).suffix.lower()
        is_outermost_zip = suffix == ".zip" and zip_depth == 0
        is_streamed = is_outermost_zip or suffix in _JSON_LINES_SUFFIXES + _TABLE_SUFFIXES
        check_size("the file", size, MAX_STREAMED_BYTES if is_streamed else MAX_JSON_BYTES)
        if suffix in UNSUPPORTED_SUFFIXES:
            raise ValueError(f"{suffix} files are not supported; extract it, or save it as CSV")
        if suffix == ".zip":
            # Seeking in a zip member is slow, so a nested zip is read into memory.
            seekable_file = file if is_outermost_zip else io.BytesIO(file.read())
            self._read_zip(zipfile.ZipFile(seekable_file), name, zip_depth + 1)
        elif suffix == grades.SUFFIX:
            self.grades.add_record(name, grades.read_record(file, name))
        elif suffix in _TABLE_SUFFIXES:
            for line_number, row in _iterate_csv_rows(file):
                with self.collect_errors(f"{name}, line {line_number}") as origin:
                    self._read_record(row, origin)
        elif suffix in _JSON_LINES_SUFFIXES:
            for line_number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", "replace"), 1):
                with self.collect_errors(f"{name}, line {line_number}") as origin:
                    self._read_json(line.strip() or "[]", origin)
        else:
            try:
                self._read_json(file.read(), name)
            except MultipleValuesError as error:
                raise ValueError(f"{error}; to read JSON Lines, name the file *.jsonl") from None

    def _read_zip(self, archive: zipfile.ZipFile, name: str, depth: int) -> None:
        if depth > MAX_ZIP_DEPTH:
            raise ValueError(f"the zip nesting depth is {depth}; the limit is {MAX_ZIP_DEPTH}")
        members = [
            member
            for member in archive.infolist()
            if is_log_candidate(member.filename) and not member.is_dir()
        ]
        self._uncompressed_bytes += sum(member.file_size for member in members)
        check_size("the uncompressed outermost zip", self._uncompressed_bytes, MAX_STREAMED_BYTES)
        for member in sorted(members, key=lambda member: get_natural_sort_key(member.filename)):
            with (
                self.collect_errors(f"{name}/{member.filename}") as origin,
                archive.open(member) as file,
            ):
                self._read_stream(file, origin, member.file_size, depth)

    def _read_json(self, text: str | bytes, name: str) -> None:
        document = parse_json(text)
        records = document if isinstance(document, list) else [document]
        for number, record in enumerate(records, 1):
            with self.collect_errors(
                name if len(records) == 1 else f"{name}, record {number}"
            ) as origin:
                self._read_record(record, origin)

    def _read_record(self, record: object, origin: str) -> None:
        fields = parse_object(record, "the record")
        format_key = next((key for key in _READERS if key in fields), None)
        if fields.keys() >= {"header", "rows"}:
            header = parse_list(fields["header"], "header")
            self._read_table(header, parse_list(fields["rows"], "rows"), origin)
        elif "total_step" in fields:  # trace_7_0.json, trace_7_1.json, ... are windows of trace 7
            window_suffix = r"(_\d+)?\.json$|, (record|line) \d+$"
            trace_origin = re.sub(window_suffix, "", origin, flags=re.IGNORECASE)
            trace_id = f"{fields.get('task_id')} {fields.get('id')}"
            self._pending_windows[trace_origin, trace_id].append(fields)
        elif format_key is not None:
            self._append_logs(_READERS[format_key](fields, origin, self._resolver), fields)
        else:
            raise ValueError(
                "the record is not a log; expected one of the keys o2arc_trace, action_sequence, "
                "actionSequence and history"
            )

    def _read_table(self, header: Sequence[object], rows: Sequence[object], name: str) -> None:
        column_names = [str(column_name) for column_name in header]
        check_unique(filter(None, column_names), "the column")
        for number, row in enumerate(rows, 1):
            with self.collect_errors(f"{name}, row {number}") as origin:
                values = parse_list(row, "the row")
                if not values:
                    continue
                if len(values) != len(column_names):
                    raise ValueError(
                        f"the row has {len(values)} values; expected {len(column_names)}, "
                        "one for each column"
                    )
                self._read_record(dict(zip(column_names, values, strict=True)), origin)

    def _append_logs(self, logs: list[Log], record: JsonRecord) -> None:
        """Set each log's ``id_hash`` from ``record``, and append it to ``self.logs``."""
        joined_ids = "\n".join(get_lowercase_string(record, key) for key in _ID_KEYS)
        id_hash = hashlib.sha256(joined_ids.encode(errors="replace")).hexdigest()[:16]
        for log in logs:
            log.id_hash = id_hash
        self.logs += logs


def _iterate_csv_rows(file: IO[bytes]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield the number of the last line of each nonblank row, and its values by column name."""
    previous_limit = csv.field_size_limit(MAX_JSON_BYTES)
    try:
        lines = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
        first_line = lines.readline()
        delimiter = max(",;\t", key=first_line.count)
        reader = csv.reader(chain([first_line], lines), delimiter=delimiter)
        rows = (row for row in reader if any(value.strip() for value in row))
        header = [name.strip().lower() for name in next(rows, [])]
        if _READERS.keys().isdisjoint(header):
            raise ValueError(
                f"the header has no actionSequence column: {','.join(header)[:80]!r}; "
                "save the file as UTF-8 CSV, with the header on the first line"
            )
        check_unique(filter(None, header), "the column")
        for row in rows:
            padded_row = row + [""] * len(header)
            yield reader.line_num, dict(zip(header, padded_row, strict=False))
    finally:
        csv.field_size_limit(previous_limit)
