"""Decorators that compile functions with numba, and the on-disk cache of the machine code.

``@kernel`` marks a function that Python calls; ``@compiled`` and ``@inlined`` mark the functions
that kernels call.
"""

import hashlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import cast

import numba
import numpy as np
import platformdirs
from numba.extending import register_jitable

_NUMBA_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled[F: Callable[..., object]](function: F) -> F:
    """Make ``function`` callable from kernels. A call from Python still runs it uncompiled."""
    return cast(F, register_jitable(**_NUMBA_OPTIONS)(function))


def inlined[F: Callable[..., object]](function: F) -> F:
    """Apply ``compiled`` with forced inlining, for a small ``function`` on a hot path."""
    return cast(F, register_jitable(**_NUMBA_OPTIONS, forceinline=True)(function))


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile ``function`` on its first call, and cache the machine code on disk.

    Kernels must not raise, so an exception is attributed to a corrupt or unwritable cache: the
    kernel's cache files are deleted, and it is recompiled in memory.

    Returns:
        A wrapper that takes positional arguments only, and releases the GIL while it runs. It
        raises ``RuntimeError`` if the call fails while ``NUMBA_DISABLE_JIT`` is set.
    """
    package_name = function.__module__.partition(".")[0]
    cache_directory = _create_cache_directory(package_name)
    dispatcher = _create_dispatcher(function, cache_directory)

    @wraps(function)
    def call_kernel(*arguments: object) -> object:
        nonlocal dispatcher, cache_directory
        try:
            return dispatcher(*arguments)
        except Exception:
            if numba.config.DISABLE_JIT:
                raise RuntimeError(
                    f"kernel {function.__name__} requires numba's JIT; unset NUMBA_DISABLE_JIT"
                ) from None
            if cache_directory is None:
                raise
        with suppress(OSError):
            for path in cache_directory.rglob(f"*.{function.__qualname__}-*"):
                path.unlink()
        cache_directory = None
        dispatcher = _create_dispatcher(function, None)
        return dispatcher(*arguments)

    return cast(F, call_kernel)


def _create_dispatcher(
    function: Callable[..., object], cache_directory: Path | None
) -> Callable[..., object]:
    """Return numba's dispatcher for ``function``; uncached if ``cache_directory`` is None."""
    if cache_directory is None:
        return numba.njit(nogil=True, **_NUMBA_OPTIONS)(function)
    original_setting = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_directory)  # numba reads it only during decoration
    try:
        return numba.njit(cache=True, nogil=True, **_NUMBA_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = original_setting


@cache
def _create_cache_directory(package_name: str) -> Path | None:
    """Create the cache directory for a top-level package's kernels; return None on failure.

    numba checks only the file that defines a kernel, so it would run stale code after a change to
    a function or constant that the kernel imports. The directory is therefore named after a hash
    of every source file of ``o2arc_gym`` and of ``package_name``.
    """
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("o2arc-gym")
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    try:
        for name in sorted({"o2arc_gym", package_name}):
            digest.update(_hash_package_sources(name))
        directory = Path(root, digest.hexdigest()[:16])
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return directory if os.access(directory, os.W_OK) else None


@cache
def _hash_package_sources(package_name: str) -> bytes:
    """Hash the relative path and content of every ``.py`` file of an imported package."""
    digest = hashlib.sha256()
    # A script or a top-level module has no `__path__`; numba checks that file itself.
    for directory in getattr(sys.modules.get(package_name), "__path__", ()):
        for path in sorted(Path(directory).rglob("*.py")):
            digest.update(os.fsencode(path.relative_to(directory)))
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()


class WritableArraysMixin:
    """Copy array attributes on unpickling, so that kernels can write to them.

    joblib and Dask unpickle arrays as read-only.
    """

    def __setstate__(self, attributes: dict[str, object]) -> None:
        for name, value in attributes.items():
            vars(self)[name] = np.array(value) if isinstance(value, np.ndarray) else value
