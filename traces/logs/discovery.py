"""Discovery of the files that may contain logs."""

import os
import re
from pathlib import Path, PurePosixPath

from traces.logs import grades
from traces.logs.log import Problem

SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".zip", grades.SUFFIX)
"""The suffixes of the files that are read."""
UNSUPPORTED_SUFFIXES = (
    ".gz",
    ".tgz",
    ".tar",
    ".bz2",
    ".xz",
    ".zst",
    ".7z",
    ".rar",
    ".xlsx",
    ".xls",
)
"""The suffixes of unreadable files that may contain logs, which the reader reports as problems."""


def is_log_candidate(name: str) -> bool:
    """Return whether the file or zip member ``name`` is not hidden and may contain logs."""
    path = PurePosixPath(name.replace("\\", "/"))
    has_known_suffix = path.suffix.lower() in SUFFIXES + UNSUPPORTED_SUFFIXES
    return has_known_suffix and not any(map(_is_hidden, path.parts))


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != "..") or name == "__MACOSX"


def get_natural_sort_key(name: str | Path) -> list[int | str]:
    """Return a sort key that compares the digits in ``name`` as numbers: trace_2 < trace_10."""
    parts = re.split("([0-9]+)", str(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def find_log_files(
    directory: Path, *, follow_external_links: bool = True
) -> tuple[list[Path], list[Problem]]:
    """List the candidate log files in a directory tree, following symbolic links.

    Args:
        directory: The root of the tree.
        follow_external_links: Whether to follow links to paths outside ``directory``.

    Returns:
        The files in natural order, each once however many links point to it; and a problem for
        each path that could not be listed or was not followed.
    """
    root = Path(os.path.realpath(directory))
    files = []
    problems = []
    visited = set()
    pending_paths = [directory]
    pending_links: list[Path] = []
    while pending_paths or pending_links:
        # Links are visited last, so that a file is listed under its real name.
        path = pending_paths.pop() if pending_paths else pending_links.pop()
        real_path = Path(os.path.realpath(path))
        if real_path in visited:
            continue
        visited.add(real_path)
        try:
            if not follow_external_links and not real_path.is_relative_to(root):
                raise OSError("the path is a link to outside the directory, and is not followed")
            if root != real_path and root.is_relative_to(real_path):
                raise OSError("the path is a link to an ancestor directory, and is not followed")
            if not path.exists():
                raise OSError("the path is a broken link")
            if path.is_dir():
                for child in filter(_should_visit, sorted(path.iterdir(), reverse=True)):
                    pending = pending_links if child.is_symlink() else pending_paths
                    pending.append(child)
            elif path.is_file():
                files.append(path)
            else:
                raise OSError("the path is not a regular file or a directory")
        except OSError as error:
            problems.append(Problem(str(path), str(error)))
    return sorted(files, key=get_natural_sort_key), problems


def _should_visit(path: Path) -> bool:
    return is_log_candidate(path.name) or not (_is_hidden(path.name) or path.is_file())
