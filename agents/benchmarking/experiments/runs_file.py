"""``runs.jsonl``, the file in which ``o2arc reproduce`` stores finished runs.

The first line is a header with the format version. Every other line is one row: a run's "id",
its measurements, the "device", a digest of the "reference" data, and its "settings".

Format 1, of release 0.2.0, has no header, and identifies a row by a "key" that hashes the
settings and versions. ``released_runs.jsonl`` maps each key of that release to its id and
settings, and must never be edited.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import override

from agents.benchmarking.executor import Files, Outcome, RunStore, read_files, write_files
from agents.benchmarking.experiments.study import Study
from agents.benchmarking.learners import align_defaults
from agents.benchmarking.runs import Record, Run, format_checkpoint_path, normalize_record
from o2arc_gym.io.documents import parse_int, parse_json
from o2arc_gym.io.files import atomic_write
from o2arc_gym.io.result_file import Contents, History
from traces.logs.discovery import find_log_files

FILE_NAME = "runs.jsonl"
FORMAT_VERSION = 2

_RELEASED_RUNS_PATH = Path(__file__).with_name("released_runs.jsonl")
_IDENTITY_KEYS = ("id", "device", "reference", "settings")


class RunsFile(RunStore[Run | Study, list[Record]]):
    """The rows of ``runs.jsonl``, oldest first, and the checkpoints in the same directory.

    A row is reused only if its id, settings, device and reference data all match. Other rows are
    kept.

    Args:
        output_directory: The directory of the file, which is created if necessary.
        device: The PyTorch device of the runs.
        reference_directory: The directory of the reference data, if any.
    """

    def __init__(
        self, output_directory: Path, device: str = "cpu", reference_directory: Path | None = None
    ) -> None:
        self._directory = output_directory.expanduser()
        super().__init__(self._directory / FILE_NAME, resume=True, overwrite=False)
        self.results = []
        self._device = device
        self._reference_directory = reference_directory
        self._reference_files: dict[str, Files] = {}

    @override
    def open_results(self) -> None:
        """Create or resume the file. A file in format 1 is rewritten in the current format."""
        self.results = self.open(settings={}, empty=[])

    def find_row(self, run: Run | Study) -> Record | None:
        """Return the newest row that is valid for ``run`` and the reference data, or None."""
        digest = _compute_digest(self._read_reference_files(run))
        rows = [row for row in self._list_matching_rows(run) if row.get("reference") == digest]
        return rows[-1] if rows else None

    def find_newest_rows(self, runs: Iterable[Run | Study]) -> dict[str, Record]:
        """Return, by id, the newest valid row of each of ``runs``, with any reference data."""
        return {row["id"]: row for run in runs for row in self._list_matching_rows(run)}

    @override
    def has_result(self, run: Run | Study) -> bool:
        """Return whether ``find_row`` finds a row for ``run``."""
        return self.find_row(run) is not None

    @override
    def read_input_files(self, run: Run | Study) -> Files:
        """Return the reference data of ``run``, and the existing checkpoints that it depends on."""
        files = dict(self._read_reference_files(run))
        for dependency in run.dependencies:
            expected_path = dependency.get_checkpoint_path(self._device)
            rows = self._list_matching_rows(dependency)
            stored_paths = [row["checkpoint"] for row in rows if "checkpoint" in row]
            for relative_path in (expected_path, *stored_paths):
                path = self._directory / "agents" / Path(relative_path).name
                if path.is_file():
                    files[expected_path] = path.read_bytes()
                    break
        return files

    @override
    def add_result(self, run: Run | Study, outcome: Outcome) -> None:
        """Append a row for ``run``, and write the checkpoints in ``outcome``."""
        row = {
            "id": run.id,
            **outcome.measurements,
            "device": self._device,
            "reference": _compute_digest(self._read_reference_files(run)),
            "settings": run.get_settings(),
        }
        self.results.append(normalize_record(row))
        write_files(self._directory, outcome.output_files)

    @override
    def read_contents(self, path: Path) -> Contents[list[Record]]:
        """Parse ``path`` in either format, or raise ``ValueError``."""
        history = History(created=None)
        rows = []
        for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
            if not line.strip():
                continue
            try:
                record = parse_json(line)
                if not isinstance(record, dict):
                    raise ValueError("expected a JSON object")
                if "o2arc_runs" in record:
                    history = _parse_header(record)
                else:
                    rows.append(_parse_row(record))
            except ValueError as error:
                raise ValueError(f"cannot read {path}, line {line_number}: {error}") from None
        return Contents({}, history, rows)

    @override
    def write_contents(self, path: Path, contents: Contents[list[Record]]) -> None:
        """Replace ``path`` atomically."""
        # Without the times of resumption, a call that executes nothing changes no byte.
        header = {"o2arc_runs": FORMAT_VERSION, "created": contents.history.created}
        text = "".join(json.dumps(record) + "\n" for record in [header, *contents.results])
        with atomic_write(path, overwrite=True) as file:
            file.write(text.encode())

    @override
    def merge_results(self, stored: list[Record], new: list[Record]) -> list[Record]:
        """Return ``stored``, followed by the rows of ``new`` that it lacks."""
        stored_identities = {_format_identity(row) for row in stored}
        return stored + [row for row in new if _format_identity(row) not in stored_identities]

    def _list_matching_rows(self, run: Run | Study) -> list[Record]:
        """Return the rows with the id and settings of ``run``, and with this store's device."""
        rows = [
            row
            for row in self.results
            if row.get("id") == run.id and row.get("device") == self._device
        ]
        if not rows:
            return []
        settings = run.get_settings()
        return [row for row in rows if align_defaults(row.get("settings"), settings) == settings]

    def _read_reference_files(self, run: Run | Study) -> Files:
        """Read the reference data of ``run`` once, so that its digest is of the data it used."""
        if self._reference_directory is None or run.reference_path is None:
            return {}
        if run.reference_path not in self._reference_files:
            paths = _list_reference_files(self._reference_directory / run.reference_path)
            self._reference_files[run.reference_path] = read_files(self._reference_directory, paths)
        return self._reference_files[run.reference_path]


def _parse_header(record: Record) -> History:
    format_version = parse_int(record["o2arc_runs"], "o2arc_runs")
    if format_version > FORMAT_VERSION:
        raise ValueError(f"its format version is {format_version}; upgrade o2arc-gym")
    return History.from_json(record)


def _parse_row(record: Record) -> Record:
    if "id" in record:
        return record
    if isinstance(record.get("key"), str):
        return _migrate_format_1_row(record)
    raise ValueError("the object has no 'id'; expected the result of a run")


def _migrate_format_1_row(record: Record) -> Record:
    """Convert a row of format 1. A row with an unknown key is kept as it is, and never reused."""
    released_run = _load_released_runs().get(record["key"])
    if released_run is None:
        return record
    settings = released_run["settings"]
    row = {"id": released_run["id"]}
    row |= {key: value for key, value in record.items() if key not in ("key", "run")}
    if settings.get("evaluation", {}).get("real") and settings["seed"] == 0:
        device = str(record.get("device"))
        row["checkpoint"] = format_checkpoint_path(settings["task"]["env"], record["key"], device)
    return row | {"settings": settings}


@cache
def _load_released_runs() -> dict[str, Record]:
    records = map(json.loads, _RELEASED_RUNS_PATH.read_bytes().splitlines())
    return {record["key"]: record for record in records}


def _format_identity(row: Record) -> str:
    return json.dumps([row.get(key) for key in (*_IDENTITY_KEYS, "key")], sort_keys=True)


def _list_reference_files(path: Path) -> Iterable[Path]:
    if not path.exists():
        raise FileNotFoundError(f"the reference data has no {path}")
    if not path.is_dir():
        return [path]
    paths, read_errors = find_log_files(path)
    if read_errors:
        raise ValueError(f"cannot read {read_errors[0]}")
    return paths


def _compute_digest(files: Files) -> str | None:
    """Hash the contents of ``files`` regardless of their names; None if there are none."""
    if not files:
        return None
    digests = sorted(hashlib.sha256(contents).digest() for contents in files.values())
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]
