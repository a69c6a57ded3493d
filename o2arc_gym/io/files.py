"""Atomic file writes, overwrite protection and file locks."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class OutputExistsError(FileExistsError):
    """An output file exists, and ``overwrite`` was not given.

    Attributes:
        path: The existing file.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def format_message(self, overwrite: str = "overwrite=True", resume: str = "resume=True") -> str:
        """Return the message, with the options that it suggests spelled as given."""
        return f"{self.path} exists; choose another name, or pass {overwrite}"

    def __str__(self) -> str:
        return self.format_message()


def check_writable(path: PathLike, overwrite: bool) -> Path:
    """Check that a file can be written, and create its parent directory.

    Args:
        path: The destination.
        overwrite: Whether an existing file may be replaced.

    Returns:
        ``path``, with ``~`` expanded.

    Raises:
        IsADirectoryError: If ``path`` exists and is not a regular file.
        OutputExistsError: If ``path`` exists and ``overwrite`` is False.
        PermissionError: If the parent directory is not writable.
    """
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        kind = "a directory" if path.is_dir() else "a device or a pipe"
        raise IsADirectoryError(f"{path} is {kind}; give a file name")
    if path.exists() and not overwrite:
        raise OutputExistsError(path)
    directory = Path(os.path.realpath(path)).parent
    directory.mkdir(parents=True, exist_ok=True)
    if not os.access(directory, os.W_OK):
        raise PermissionError(f"cannot write to the directory {directory}")
    return path


@contextmanager
def atomic_write(path: PathLike, overwrite: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that is synced and renamed to ``path`` when the block succeeds.

    As with ``open``, a symbolic link is followed, and an existing file keeps its permissions.

    Args:
        path: The destination.
        overwrite: Replace ``path`` if it exists.

    Yields:
        A temporary file in the same directory, open for binary writing.

    Raises:
        OutputExistsError: If ``path`` exists and ``overwrite`` is False.
        OSError: If writing fails, as on a full disk. Its ``filename`` is ``path``.
    """
    path = Path(os.path.realpath(check_writable(path, overwrite)))
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary_path.open("xb") as file:
            if path.exists():
                shutil.copymode(path, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(check_writable(path, overwrite))
    except OSError as error:
        is_write_error = error.filename is None and error.errno in _WRITE_ERRNOS
        if is_write_error or error.filename == str(temporary_path):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Exclude other threads and processes during a read-modify-write of ``path``.

    The lock is the hidden file ``.NAME.lock`` beside it. That file stays, because deleting it
    would let two waiting processes lock different inodes.

    Args:
        path: The file to protect, which need not exist. Symbolic links are resolved.
    """
    from filelock import FileLock  # imported here to keep it out of every command's start-up

    path = path.resolve()
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield
