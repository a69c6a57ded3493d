"""Resolving the task arguments of ``o2arc play``: names, ids, paths and .txt lists."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from o2arc_gym.arc.catalog import COLLECTIONS, load_tasks, resolve_task_path
from o2arc_gym.arc.files import MAX_FILE_BYTES, read_task_files
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.io.documents import check_size
from o2arc_gym.registry import find_generated_name, resolve_real_tasks

type PlayableTask = ArcTask | str
"""A real task, or the name of a generated one."""


class _FileTask(NamedTuple):
    """A task from a user's file."""

    task: ArcTask
    path: Path


def resolve_task_arguments(
    arguments: Sequence[str], trace_directory: Path | None
) -> list[PlayableTask]:
    """Load the tasks that the command's arguments name, in order.

    Args:
        arguments: Task names, ids, collections, files, directories, or a .txt list of those.
        trace_directory: A directory to skip when a task directory contains it.

    Returns:
        The tasks. Where several files have the same id, their relative paths become the ids.

    Raises:
        ValueError: If an argument names no task, or a file is invalid.
        OSError: If a file cannot be read.
    """
    tasks = [task for name in arguments for task in _resolve_name(name, Path(), trace_directory)]
    paths_by_id = defaultdict(set)
    for task in tasks:
        if isinstance(task, _FileTask):
            paths_by_id[task.task.id.strip()].add(task.path)
    common_roots = {
        task_id: os.path.commonpath(paths)
        for task_id, paths in paths_by_id.items()
        if len(paths) > 1
    }
    return [
        _disambiguate_id(task, common_roots) if isinstance(task, _FileTask) else task
        for task in tasks
    ]


def _resolve_name(
    name: str, base_directory: Path, trace_directory: Path | None
) -> Iterator[PlayableTask | _FileTask]:
    """Yield the tasks of one argument, or of one line of a list in ``base_directory``."""
    relative_path = base_directory / name
    path = resolve_task_path(relative_path if relative_path.exists() else name)
    if generated_name := find_generated_name(name):
        yield generated_name
    elif name.strip().lower() in COLLECTIONS:
        yield from load_tasks(name)
    elif name.lower().endswith(".txt") and base_directory == Path():
        list_path = Path(name).expanduser().resolve()
        for line in _read_task_list(list_path):
            yield from _resolve_name(line, list_path.parent, trace_directory)
    elif path and path.exists():
        excluded_directory = None
        if trace_directory and path.resolve() in trace_directory.resolve().parents:
            excluded_directory = trace_directory.resolve()
        for file, tasks in read_task_files(path, excluded_directory=excluded_directory).items():
            yield from (_FileTask(task, file.resolve()) for task in tasks)
    else:
        yield from load_tasks(resolve_real_tasks(name))


def _read_task_list(path: Path) -> list[str]:
    """Return the non-blank lines of a .txt list, stripped."""
    check_size(path, path.stat().st_size, MAX_FILE_BYTES)
    lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    if not lines:
        raise ValueError(f"{path} is empty; expected a task's name, id or path on each line")
    return lines


def _disambiguate_id(file_task: _FileTask, common_roots: dict[str, str]) -> ArcTask:
    """Strip a task's id, and qualify it by its path if it is a key of ``common_roots``."""
    task, path = file_task
    task_id = task.id.strip()
    if task_id in common_roots:
        relative_path = path.relative_to(common_roots[task_id]).as_posix()
        task_id = relative_path if path.stem == task.id else f"{relative_path}:{task_id}"
    return replace(task, id=task_id, name=task_id)
