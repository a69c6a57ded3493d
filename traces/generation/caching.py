"""The disk cache of ``traces.load``.

An entry is a dataset file with one more zip member, which stores the entry's key, the digest of its
episodes, and the warnings of its generation.
"""

import hashlib
import io
import json
import os
import sys
import threading
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import o2arc_gym
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.families import FAMILIES
from o2arc_gym.io.downloads import get_cache_directory
from o2arc_gym.io.files import PathLike, atomic_write
from o2arc_gym.registry import Recipe
from o2arc_gym.sources.source import Source
from traces.dataset import Dataset, load_file
from traces.generation.reference_scores import has_only_built_in_tasks

_METADATA_MEMBER = "cache.json"
_PACKAGE_DIRECTORIES = (Path(o2arc_gym.__file__).parent, Path(__file__).parents[1])
_SOURCE_SUFFIXES = (".py", ".txt")
_CALLER_STACK_LEVEL = 3  # the caller of `traces.load`, from `load_or_generate`
_warning_capture_lock = threading.RLock()  # `catch_warnings` mutates process-wide state


class _Entry(NamedTuple):
    """A dataset, and the messages of the warnings that generating it emits."""

    data: Dataset
    warning_messages: list[str]


def resolve_cache_directory(cache: bool | PathLike | None) -> Path | None:
    """Interpret the ``cache`` argument of ``traces.load``.

    Returns:
        The directory, which need not exist; None if ``cache`` is False or None.

    Raises:
        ValueError: If ``cache`` is neither a boolean nor a non-empty path.
        NotADirectoryError: If ``cache`` is the path of a file.
    """
    if cache is None or cache is False:
        return None
    if cache is True:
        return get_cache_directory() / "datasets"
    if not isinstance(cache, str | os.PathLike) or cache == "":
        raise ValueError(f"cache is {cache!r}; expected True, False or the path of a directory")
    directory = Path(cache).expanduser()
    if directory.exists() and not directory.is_dir():
        raise NotADirectoryError(f"cache is {directory}, which is a file; expected a directory")
    return directory


def hash_task_contents(recipe: Recipe, sources: Sequence[Source]) -> str:
    """Hash the inputs of a dataset that neither its recipes nor the packages' code determine.

    Args:
        recipe: One of the dataset's recipes.
        sources: The sources that would generate the dataset.

    Returns:
        A hex digest of the env's registered arguments, and of the grids of all real tasks.

    Raises:
        ValueError: If the puzzles depend on a user's functions, which cannot be hashed reliably.
    """
    arguments = recipe.source_arguments
    task_name = arguments.get("task")
    family = FAMILIES.get(task_name or "")
    if task_name is None:
        is_package_code = True
    elif family is None or family.task_kind == "generated":
        is_package_code = has_only_built_in_tasks(sources[0])
    else:
        is_package_code = family.source.startswith("o2arc_gym.")
    if not is_package_code:
        raise ValueError(
            f"cache is set, but {recipe.env_id} runs user-defined functions, whose changes cannot "
            "be detected; omit cache, and store the dataset with Dataset.save"
        )
    real_tasks = [
        task.to_json() for source in sources for task in source.tasks if isinstance(task, ArcTask)
    ]
    return _hash_json([arguments, real_tasks])


def load_or_generate(
    directory: Path, name: str, key_fields: Mapping[str, object], generate: Callable[[], Dataset]
) -> Dataset:
    """Read a dataset from the cache; generate and store it if it is missing or damaged.

    A hit emits the warnings that generation emitted. A failure to store the dataset is a warning.
    Concurrent writers are safe, since each atomically replaces the entry by an equal one.

    Args:
        directory: The cache directory, which is created if necessary.
        name: The dataset's name, as the prefix of the entry's file name.
        key_fields: Every input of ``generate``, as JSON values and dataclasses. The key also covers
            the packages' version and source files, and the versions of Python and NumPy.
        generate: Generates the dataset.
    """
    key = _compute_key(key_fields)
    if key is None:
        warnings.warn(
            "cache is ignored, because a source file of o2arc_gym or traces was modified after "
            "import; restart Python to use the cache",
            stacklevel=_CALLER_STACK_LEVEL,
        )
        return generate()
    path = directory / f"{name}-{key[:32]}.npz"
    entry = _read_entry(path, key)
    if entry is None:
        entry = _generate_entry(generate)
        # Modules are imported lazily, so an edit during generation may have affected the result.
        if _compute_key(key_fields) == key:
            try:
                _write_entry(path, key, entry)
            except (OSError, ValueError) as error:
                warnings.warn(f"{name} was not cached: {error}", stacklevel=_CALLER_STACK_LEVEL)
    for message in entry.warning_messages:
        warnings.warn(message, stacklevel=_CALLER_STACK_LEVEL)
    return entry.data


def _compute_key(key_fields: Mapping[str, object]) -> str | None:
    """Return the entry's key; None if the source files may differ from the running code."""
    source_digest = _hash_source_files()
    if source_digest is None:
        return None
    versions = [o2arc_gym.__version__, sys.version_info[:2], np.__version__]
    return _hash_json([key_fields, versions, source_digest])


def _hash_source_files() -> str | None:
    """Hash both packages, since edits to a checkout do not change the package version.

    Returns:
        The hex digest; None if a file was modified after ``o2arc_gym`` was imported.
    """
    digest = hashlib.sha256()
    for directory in _PACKAGE_DIRECTORIES:
        for path in sorted(directory.rglob("*")):
            if path.suffix not in _SOURCE_SUFFIXES or not path.is_file():
                continue
            digest.update(path.relative_to(directory).as_posix().encode())
            digest.update(hashlib.sha256(path.read_bytes()).digest())
            if path.stat().st_mtime > o2arc_gym.IMPORT_TIME:
                return None
    return digest.hexdigest()


def _hash_json(value: object) -> str:
    try:
        text = json.dumps(value, sort_keys=True, default=asdict)
    except TypeError:
        raise ValueError(
            "cache is set, but an env argument contains a value that is not JSON; "
            "pass tasks as paths or ArcTask objects, or omit cache"
        ) from None
    return hashlib.sha256(text.encode()).hexdigest()


def _generate_entry(generate: Callable[[], Dataset]) -> _Entry:
    """Call ``generate``, and capture the packages' warnings. Others are emitted again at once."""
    with _warning_capture_lock, warnings.catch_warnings(record=True, action="always") as records:
        data = generate()
    messages = []
    for record in records:
        is_from_packages = any(map(Path(record.filename).is_relative_to, _PACKAGE_DIRECTORIES))
        if is_from_packages and record.category is UserWarning:
            messages.append(str(record.message))
        else:
            warnings.warn_explicit(record.message, record.category, record.filename, record.lineno)
    return _Entry(data, messages)


def _read_entry(path: Path, key: str) -> _Entry | None:
    """Return the entry at ``path``; None if it is missing, damaged, or has another key."""
    try:
        with zipfile.ZipFile(path) as archive:
            metadata = json.loads(archive.read(_METADATA_MEMBER))
        data = load_file(path)
        if metadata["key"] != key or metadata["digest"] != data.digest():
            return None
        return _Entry(data, metadata["warnings"])
    except Exception:  # each decoder of a damaged zip file raises its own exception types
        return None


def _write_entry(path: Path, key: str, entry: _Entry) -> None:
    metadata = {"key": key, "digest": entry.data.digest(), "warnings": entry.warning_messages}
    buffer = io.BytesIO()
    entry.data.write(buffer)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(_METADATA_MEMBER, json.dumps(metadata))
    with atomic_write(path, overwrite=True) as file:
        file.write(buffer.getbuffer())
