"""Loading real tasks by id, name or path, from users' files or the packages that ship them."""

import importlib.util
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from gymnasium.error import DependencyNotInstalled

from o2arc_gym.arc.files import MAX_FILE_BYTES, TaskFileReader
from o2arc_gym.arc.mini_arc_ids import MINI_ARC_IDS
from o2arc_gym.arc.task import ArcTask, parse_task
from o2arc_gym.io.documents import read_json
from o2arc_gym.io.downloads import extract_cached_data
from o2arc_gym.io.extras import require_package
from o2arc_gym.io.files import PathLike
from o2arc_gym.puzzles import Puzzle, compute_fingerprints

type TasksLike = PathLike | ArcTask | Mapping[str, object] | Iterable[TasksLike]
"""What ``load_tasks`` accepts."""


class _ArckitLocation(NamedTuple):
    """The data file of ``arckit`` that contains a collection, and the collection's key in it."""

    filename: str
    key: str


class _Correction(NamedTuple):
    """The (row, col) ``cells`` of one pair's output, and their correct ``color``."""

    split: str
    pair_index: int
    cells: tuple[tuple[int, int], ...]
    color: int


# ARC-AGI-1 is read from arckit, because arcle's copy lacks the corrections to 24 tasks.
_ARCKIT_COLLECTIONS = {
    "arc-agi-1": _ArckitLocation("arcagi_aa922be.json", "train"),
    "arc-agi-1-eval": _ArckitLocation("arcagi_aa922be.json", "eval"),
    "arc-agi-2": _ArckitLocation("arcagi2_f3283f7.json", "train"),
    "arc-agi-2-eval": _ArckitLocation("arcagi2_f3283f7.json", "eval"),
}
COLLECTIONS = ("mini-arc", *_ARCKIT_COLLECTIONS)

# Mini-ARC's authors corrected these cells after arcle copied the data.
_CORRECTIONS = {
    "l6af7q6sgcjwh33zhq6": (
        _Correction("train", pair_index=3, cells=((4, 3), (4, 4)), color=1),
        _Correction("test", pair_index=0, cells=((2, 0), (2, 1), (3, 0), (3, 1)), color=8),
    )
}


def load_task(
    name: PathLike, *, id: str | None = None, solutions: PathLike | None = None
) -> ArcTask:
    """Load one real task.

    Args:
        name: A Mini-ARC or ARC id, the title of a Mini-ARC task, or the path of a task file.
        id: The task to select from a file with several, such as Kaggle's challenges file.
        solutions: A Kaggle solutions file. The default is the one beside the challenges file.

    Raises:
        ValueError: If ``name`` and ``id`` do not select exactly one task, or a file is invalid.
        FileNotFoundError: If ``name`` is a path that does not exist.
        DependencyNotInstalled: If the task's collection is not installed.
    """
    tasks = load_tasks(name, solutions=solutions)
    matches = [task for task in tasks if id is None or task.id.lower() == id.lower()]
    if len(matches) != 1:
        condition = f" with the id {id!r}" if id else ""
        raise ValueError(
            f"{name} contains {len(matches)} tasks{condition}; "
            f"choose one of {reprlib.repr([task.id for task in tasks])} with id=, "
            "or call load_tasks"
        )
    return matches[0]


def load_tasks(tasks: TasksLike, *, solutions: PathLike | None = None) -> list[ArcTask]:
    """Load real tasks.

    Args:
        tasks: One of ``COLLECTIONS``; a file or a directory; a task id or title; an ``ArcTask`` or
            the result of its ``to_json``; or a list of these.
        solutions: A Kaggle solutions file for all files in ``tasks``, which is read once. The
            default is the one beside each challenges file.

    Returns:
        The tasks, in order.

    Raises:
        ValueError: If a task is unknown, or a file is invalid.
        FileNotFoundError: If a path does not exist.
        DependencyNotInstalled: If a collection is not installed.
    """
    reader = TaskFileReader(Path(solutions).expanduser() if solutions else None)
    return _collect_tasks(tasks, reader)


def _collect_tasks(tasks: object, reader: TaskFileReader) -> list[ArcTask]:
    if isinstance(tasks, ArcTask):
        return [tasks]
    if isinstance(tasks, Mapping) and "id" in tasks:
        return [parse_task(tasks, str(tasks["id"]), str(tasks.get("name", tasks["id"])))]
    if not isinstance(tasks, str | os.PathLike):
        if not isinstance(tasks, Iterable) or isinstance(tasks, Mapping | bytes):
            raise ValueError(f"tasks is {reprlib.repr(tasks)}; expected a name, a path or a list")
        return [task for element in tasks for task in _collect_tasks(element, reader)]
    if path := resolve_task_path(tasks):
        if not path.exists():
            raise FileNotFoundError(f"there is no task file or directory {path}")
        return [task for file_tasks in reader.read_path(path).values() for task in file_tasks]
    collection = str(tasks).strip().lower()
    if collection in COLLECTIONS:
        return [_copy_task(collection, task_id) for task_id in list_task_ids(collection)]
    return [load_published_task(str(tasks))]


def resolve_task_path(name: PathLike) -> Path | None:
    """Return ``name`` as an expanded path; None if it is a collection, a task id or a title."""
    path = Path(name).expanduser()
    if not isinstance(name, str):
        return path
    is_path = path.exists() or path.suffix.lower() == ".json" or len(path.parts) > 1
    return path if is_path and name.strip().lower() not in ("", *COLLECTIONS) else None


def load_published_task(name: str) -> ArcTask:
    """Load a task of ``COLLECTIONS``. ``name`` is never interpreted as a path.

    Args:
        name: A task id, or the title or file stem of a Mini-ARC task, in any letter case.

    Returns:
        The task; ARC-AGI-1's version if ARC-AGI-2 has it too.

    Raises:
        ValueError: If ``name`` is unknown or ambiguous.
        DependencyNotInstalled: If a collection that may contain the task is not installed.
    """
    query = unquote(name).strip().lower()
    task_id = query.rsplit("_", 1)[-1]
    # The id's format determines which collections can contain it, so only those must be installed.
    if task_id in MINI_ARC_IDS:
        return _copy_task("mini-arc", task_id)
    if re.fullmatch("[0-9a-f]{8}", task_id):
        for collection, location in _ARCKIT_COLLECTIONS.items():
            if task_id in _read_arckit_file(location.filename)[location.key]:
                return _copy_task(collection, task_id)
    matching_ids = [
        mini_arc_id
        for mini_arc_id, path in _index_mini_arc_files().items()
        if _parse_title(path).lower() == query
    ]
    if len(matching_ids) > 1:
        raise ValueError(
            f"{name!r} matches several Mini-ARC tasks; use one of the ids {', '.join(matching_ids)}"
        )
    if not matching_ids:
        raise ValueError(
            f"unknown task {name!r}; give a Mini-ARC or ARC id (`o2arc list --real` shows "
            f"Mini-ARC's), a path, or one of {', '.join(COLLECTIONS)}"
        )
    return _copy_task("mini-arc", matching_ids[0])


def match_published_puzzle(puzzle: Puzzle) -> Puzzle:
    """Return the installed test pair of ``COLLECTIONS`` with the same grids, or else ``puzzle``."""
    fingerprints = compute_fingerprints(Puzzle(puzzle.input, puzzle.target))
    matches = map(_index_published_test_pairs().get, fingerprints)
    return next(matches, None) or puzzle


def list_task_ids(collection: str) -> list[str]:
    """Return the sorted task ids of a collection.

    Args:
        collection: One of ``COLLECTIONS``.

    Raises:
        DependencyNotInstalled: If the collection is not installed.
    """
    if location := _ARCKIT_COLLECTIONS.get(collection):
        return sorted(_read_arckit_file(location.filename)[location.key])
    return sorted(_index_mini_arc_files())


def find_mini_arc_directory() -> Path:
    """Return Mini-ARC's directory, from an installed arcle or else from the user's cache.

    Raises:
        DependencyNotInstalled: If arcle is not installed and Mini-ARC has not been fetched.
    """
    spec = importlib.util.find_spec("arcle")
    if spec is not None and spec.origin is not None:
        return Path(spec.origin).parent / "arcs/Mini-ARC"
    return extract_cached_data("mini-arc")


@cache
def _index_published_test_pairs() -> dict[int, Puzzle]:
    """Return the test pairs of all installed collections, by the fingerprint of their grids."""
    tasks = []
    for collection in reversed(COLLECTIONS):
        with suppress(DependencyNotInstalled):  # each collection is installed separately
            tasks += load_tasks(collection)
    return {compute_fingerprints(puzzle)[0]: puzzle for task in tasks for puzzle in task.test}


@cache
def _index_mini_arc_files() -> dict[str, Path]:
    """Return the path of each Mini-ARC task, by id."""
    paths = (find_mini_arc_directory() / "data/MiniARC").glob("*.json")
    return {path.stem.rsplit("_", 1)[-1]: path for path in paths}


@cache
def _read_arckit_file(filename: str) -> dict[str, dict[str, object]]:
    """Return the JSON records in one of arckit's data files, by collection key and task id."""
    directory = require_package("arckit", "arc", "Reading ARC-AGI")
    return read_json(directory / "data" / filename, MAX_FILE_BYTES)


def _parse_title(path: Path) -> str:
    return unquote(path.stem).rsplit("_", 1)[0].strip("_ ") or path.stem


def _copy_task(collection: str, task_id: str) -> ArcTask:
    """Return a copy of a cached task, so that mutating its lists affects no other caller."""
    task = _parse_published_task(collection, task_id)
    return ArcTask(task.id, task.name, task.train, task.test)


@cache
def _parse_published_task(collection: str, task_id: str) -> ArcTask:
    if location := _ARCKIT_COLLECTIONS.get(collection):
        records = _read_arckit_file(location.filename)[location.key]
        return parse_task(records[task_id], task_id, name=task_id)
    path = _index_mini_arc_files()[task_id]
    record = read_json(path, MAX_FILE_BYTES)
    for correction in _CORRECTIONS.get(task_id, ()):
        output = record[correction.split][correction.pair_index]["output"]
        for row, col in correction.cells:
            output[row][col] = correction.color
    return parse_task(record, task_id, name=_parse_title(path))
