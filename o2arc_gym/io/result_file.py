"""The ``out``, ``resume`` and ``overwrite`` arguments of ``score`` and ``benchmark``."""

import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from o2arc_gym.io.documents import parse_list
from o2arc_gym.io.files import OutputExistsError, PathLike, check_writable, lock_file


class ResultFileExistsError(OutputExistsError, ValueError):
    """``out`` exists, and neither ``resume`` nor ``overwrite`` was given."""

    def format_message(self, overwrite: str = "overwrite=True", resume: str = "resume=True") -> str:
        """Return the message, with the two options spelled as given."""
        return (
            f"{self.path} exists; pass {resume} to continue it with unchanged code, "
            f"pass {overwrite} to replace it, or choose another name"
        )


class ResultNotSavedError(OSError):
    """The computation finished, but ``out`` could not be updated.

    Attributes:
        result: What the call would have returned.
    """

    result: object


@dataclass(frozen=True)
class History:
    """When a result file was created and resumed, as ISO 8601 timestamps.

    Attributes:
        created: Distinguishes a file from its replacement. None in files from release 0.2.0.
        resumed: One timestamp for each call that resumed the file.
    """

    created: str | None
    resumed: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, record: Mapping[str, object]) -> Self:
        """Read the "created" and "resumed" keys of ``record``; both are optional."""
        created = record.get("created")
        resumed = tuple(map(str, parse_list(record.get("resumed", []), "resumed")))
        return cls(None if created is None else str(created), resumed)

    def to_json(self) -> dict[str, object]:
        """Return the keys that ``from_json`` reads."""
        return {"created": self.created, "resumed": list(self.resumed)}


@dataclass(frozen=True)
class Contents[Results]:
    """A parsed result file.

    Attributes:
        settings: JSON values that must be equal in every call that writes to the file.
        history: When the file was created and resumed.
        results: The finished work.
    """

    settings: Mapping[str, object]
    history: History
    results: Results


class ResultFile[Results](ABC):
    """A file of finished work that can be resumed, and shared by concurrent writers.

    Every update reads, merges and writes under a lock. Subclasses define the format.

    Args:
        out: The file's path, or None to store nothing.
        resume: Continue an existing file. A missing file is created.
        overwrite: Replace an existing file, when ``open`` is called.

    Raises:
        ValueError: If both options are given, or ``resume`` is given without ``out``.
        OSError: If ``out`` is not writable.
    """

    def __init__(self, out: PathLike | None, *, resume: bool, overwrite: bool) -> None:
        if resume and overwrite:
            raise ValueError("resume and overwrite were both given; give only one")
        if resume and out is None:
            raise ValueError("resume was given without out, the file to resume")
        self.path = None if out is None else check_writable(out, overwrite=True)
        self.history = History(created=None)
        self._resume = resume
        self._overwrite = overwrite
        self._settings: Mapping[str, object] = {}
        self._has_warned = False

    @abstractmethod
    def read_contents(self, path: Path) -> Contents[Results]:
        """Parse ``path``, or raise ``ValueError``."""

    @abstractmethod
    def write_contents(self, path: Path, contents: Contents[Results]) -> None:
        """Replace ``path`` atomically."""

    @abstractmethod
    def merge_results(self, stored: Results, new: Results) -> Results:
        """Return the union of both, without changing either. A finished stored result is kept."""

    def open(self, settings: Mapping[str, object], empty: Results) -> Results:
        """Create, replace or resume the file. Call this after validating all other arguments.

        The file is written at once, so an incompatible second writer fails before it does any work.

        Args:
            settings: What a resumed file must match. Keys that it does not record are skipped.
            empty: The results of a new file.

        Returns:
            The stored results if a file was resumed, and otherwise ``empty``.

        Raises:
            ResultFileExistsError: If the file exists, with neither ``resume`` nor ``overwrite``.
            ValueError: If the resumed file is invalid or has other settings.
        """
        if self.path is None:
            return empty
        timestamp = datetime.now(UTC).isoformat()
        contents = Contents(json.loads(json.dumps(settings)), History(timestamp), empty)
        with lock_file(self.path):
            if self.path.exists() and not self._overwrite:
                if not self._resume:
                    raise ResultFileExistsError(self.path)
                stored = self.read_contents(self.path)
                if difference := _find_difference(stored.settings, contents.settings):
                    raise ValueError(
                        f"cannot resume {self.path}: its {difference}; choose another file"
                    )
                history = replace(stored.history, resumed=(*stored.history.resumed, timestamp))
                contents = Contents(
                    stored.settings, history, self.merge_results(stored.results, empty)
                )
            self.write_contents(self.path, contents)
        self._settings = contents.settings
        self.history = contents.history
        return contents.results

    def save_progress(self, results: Results) -> None:
        """Merge ``results`` into the file. A failure is a warning, so the computation continues.

        Args:
            results: All results so far, so that a later call also saves those of a failed one.
        """
        try:
            self._merge_into_file(results)
        except (OSError, ValueError) as error:
            if not self._has_warned:
                warnings.warn(f"progress was not saved: {error}", stacklevel=2)
            self._has_warned = True

    def save_final(self, results: Results, return_value: object) -> None:
        """Merge ``results`` into the file at the end of the computation.

        Args:
            results: All results.
            return_value: What the caller is about to return.

        Raises:
            ResultNotSavedError: If the update fails. Its ``result`` is ``return_value``.
        """
        try:
            self._merge_into_file(results)
        except (OSError, ValueError) as cause:
            error = ResultNotSavedError(f"the result was not saved: {cause}")
            error.result = return_value
            error.add_note(f"The exception's result attribute contains:\n{return_value!r}")
            raise error from cause

    def _merge_into_file(self, results: Results) -> None:
        if self.path is None:
            return
        contents = Contents(self._settings, self.history, results)
        with lock_file(self.path):
            if self.path.exists():
                stored = self.read_contents(self.path)
                is_replaced = stored.history.created != self.history.created
                if is_replaced or _find_difference(stored.settings, self._settings):
                    raise ValueError(f"{self.path} was overwritten by another call")
                contents = replace(stored, results=self.merge_results(stored.results, results))
            self.write_contents(self.path, contents)


def _find_difference(stored: Mapping[str, object], current: Mapping[str, object]) -> str | None:
    """Describe the first stored setting whose current value differs, or return None."""
    for name, stored_value in stored.items():
        value = current.get(name)
        if stored_value == value:
            continue
        if isinstance(stored_value, dict) and isinstance(value, dict):
            keys = dict.fromkeys([*stored_value, *value])
            if nested := _find_difference({key: stored_value.get(key) for key in keys}, value):
                return f"{name}.{nested}"
        else:
            return f"{name} is {stored_value!r}, not {value!r}"
    return None
