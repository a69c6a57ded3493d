"""Locating optional dependencies, with installation instructions if they are missing."""

import importlib.util
import sys
from pathlib import Path

from gymnasium.error import DependencyNotInstalled


def require_package(package: str, extra: str, purpose: str) -> Path:
    """Find an optional package without importing it.

    Args:
        package: The package's import name.
        extra: The extra of o2arc-gym that installs it.
        purpose: What needs it, as the subject of the error message.

    Returns:
        The package's directory.

    Raises:
        DependencyNotInstalled: If the package is not installed.
    """
    spec = importlib.util.find_spec(package)
    if spec is not None and spec.origin is not None:
        return Path(spec.origin).parent
    if package == "h5py" and sys.version_info >= (3, 15):
        raise DependencyNotInstalled(
            f"{purpose} needs the h5py package, which the {extra!r} extra leaves out on Python "
            "3.15 because h5py 3.16 has no wheel for it. Use Python 3.14, or run `pip install "
            "h5py`, which needs a C compiler and the HDF5 headers (Debian's libhdf5-dev)"
        )
    raise DependencyNotInstalled(
        f"{purpose} needs the {package} package, from o2arc-gym's {extra!r} extra. "
        f'In a clone of o2arc-gym, run: pip install ".[{extra}]"'
    )
