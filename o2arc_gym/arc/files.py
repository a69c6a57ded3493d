"""Reading users' task files: ARC's format with one task, or Kaggle's challenges and solutions."""

import re
from functools import cached_property
from pathlib import Path

from o2arc_gym.arc.task import ArcTask, parse_task
from o2arc_gym.io.documents import MultipleValuesError, read_json

MAX_FILE_BYTES = 64_000_000
_OUTPUT_KEYS = {"o2arc_trace", "o2arc_scores", "o2arc_answers", "action_sequence", "per_task"}
"""Top-level keys that identify a trace, a results file, or the output of ``o2arc score --json``."""
_EXPECTED_TASK_FILE = "a task file contains one task, or one object {task id: task, ...}"


def read_task_files(
    path: Path, solutions: Path | None = None, excluded_directory: Path | None = None
) -> dict[Path, list[ArcTask]]:
    """Load the tasks in a file, or in each JSON file under a directory.

    In a directory, submissions, traces and results files are recognised by content and skipped.

    Args:
        path: A task file, a challenges or solutions file, or a directory.
        solutions: The solutions file. By default, the one beside each challenges file.
        excluded_directory: A resolved subdirectory of ``path`` to skip.

    Returns:
        The tasks of each file that has any, by the file's path.

    Raises:
        ValueError: If a file is not a valid task file, or if there is no task.
    """
    return TaskFileReader(solutions).read_path(path, excluded_directory=excluded_directory)


class TaskFileReader:
    """A reader of task files that lists each directory, and reads ``solutions``, at most once.

    Args:
        solutions: The solutions file for all tasks. None is the one beside each challenges file.
    """

    def __init__(self, solutions: Path | None) -> None:
        self._solutions_path = solutions
        self._listings: dict[Path, dict[str, Path]] = {}

    @cached_property
    def _shared_answers(self) -> dict[str, object] | None:
        """The contents of ``solutions``, which is read on first use; None if it was not given."""
        if self._solutions_path is None:
            return None
        return _validate_solutions(_read_file(self._solutions_path), self._solutions_path)

    def read_path(
        self, path: Path, excluded_directory: Path | None = None
    ) -> dict[Path, list[ArcTask]]:
        """Load the tasks in a file, or in each JSON file under a directory.

        Args:
            path: A task file, a challenges or solutions file, or a directory.
            excluded_directory: A resolved subdirectory of ``path`` to skip.

        Returns:
            The tasks of each file that has any, by the file's path.

        Raises:
            ValueError: If a file is not a valid task file, or if there is no task.
        """
        answers = self._shared_answers
        if path.is_dir():
            tasks_by_file = {}
            for file in sorted(path.rglob("*.json", case_sensitive=False)):
                is_hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
                is_excluded = excluded_directory and excluded_directory in file.resolve().parents
                if is_hidden or is_excluded or self._is_solutions_file(file):
                    continue
                if tasks := self._load_file(file, answers):
                    tasks_by_file[file] = tasks
            if not tasks_by_file:
                raise ValueError(f"the directory {path} contains no .json task files")
            return tasks_by_file
        if challenges := self._find_sibling(path, "solutions", "challenges"):
            tasks = self._load_file(challenges, _validate_solutions(_read_file(path), path))
        else:
            tasks = self._load_file(path, answers)
        if not tasks:
            raise ValueError(
                f"{path} is a submission, a trace or a results file; {_EXPECTED_TASK_FILE}"
            )
        return {path: tasks}

    def _is_solutions_file(self, path: Path) -> bool:
        if self._solutions_path is not None and path.samefile(self._solutions_path):
            return True
        return self._find_sibling(path, "solutions", "challenges") is not None

    def _find_sibling(self, path: Path, old: str, new: str) -> Path | None:
        """Return the file beside ``path`` whose name has ``new`` for ``old``, ignoring case."""
        name = path.name.lower()
        if old not in name:
            return None
        directory = path.parent
        if directory not in self._listings:
            self._listings[directory] = {file.name.lower(): file for file in directory.iterdir()}
        return self._listings[directory].get(name.replace(old, new))

    def _load_file(self, path: Path, answers: dict[str, object] | None) -> list[ArcTask]:
        """Return the tasks in ``path``; none if it is one of this package's output files."""
        document = _read_file(path)
        if _is_output(document):
            return []
        records = {path.stem: document}
        if isinstance(document, dict) and _is_collection(document):
            records = document
        if answers is None:
            answers = self._read_sibling_answers(path)
        tasks = []
        for task_id, record in records.items():
            try:
                tasks.append(parse_task(record, task_id, task_id, answers.get(task_id)))
            except ValueError as error:
                origin = f"task {task_id} of {path}" if records is document else path
                raise ValueError(f"cannot read {origin}: {error}") from None
        return tasks

    def _read_sibling_answers(self, path: Path) -> dict[str, object]:
        solutions = self._find_sibling(path, "challenges", "solutions")
        if solutions is None:
            return {}
        document = _read_file(solutions)
        return {} if _is_output(document) else _validate_solutions(document, solutions)


def _read_file(path: Path) -> object:
    try:
        return read_json(path, MAX_FILE_BYTES)
    except MultipleValuesError as error:
        raise ValueError(f"{error}; {_EXPECTED_TASK_FILE}") from None


def _validate_solutions(document: object, path: Path) -> dict[str, object]:
    if not isinstance(document, dict) or _is_output(document):
        raise ValueError(f"{path} is not a solutions file; expected {{task id: [answer, ...]}}")
    return document


def _is_output(document: object) -> bool:
    """Return whether ``document`` is a submission, a trace, a list of traces or a results file."""
    record = document[0] if isinstance(document, list) and document else document
    if not isinstance(record, dict):
        return False
    return not _OUTPUT_KEYS.isdisjoint(record) or _is_submission(record)


def _is_submission(document: dict[str, object]) -> bool:
    """Return whether ``document`` is Kaggle's ``{task id: [{"attempt_1": grid, ...}, ...]}``."""
    entries = []
    for task_entries in document.values():
        if not isinstance(task_entries, list):
            return False
        entries += task_entries
    return bool(entries) and all(map(_is_submission_entry, entries))


def _is_submission_entry(entry: object) -> bool:
    if not isinstance(entry, dict) or not entry:
        return False
    return all(re.fullmatch(r"attempt_[0-9]+", key) for key in entry)


def _is_collection(document: dict[str, object]) -> bool:
    keys = {key.strip().lower() for key in document}
    has_objects = any(isinstance(record, dict) for record in document.values())
    return has_objects and keys.isdisjoint({"train", "test"})
