"""The pointer intrinsics, and invalidation of the compile cache."""

import os
import shutil
from pathlib import Path

import numba
import numpy as np
import pytest
from helpers import run_python

import o2arc_gym
from o2arc_gym.jit.pointers import copy_bytes, offset_pointer, set_bytes

KERNEL_MODULE = """
from o2arc_gym.jit import kernel
from {constant_package}.constant import VALUE

@kernel
def get_value():
    return VALUE
"""


@numba.njit
def copy_and_set_bytes(copy_destination, set_destination, source, byte_count):
    copy_bytes(offset_pointer(copy_destination, 0), offset_pointer(source, 0), byte_count)
    set_bytes(offset_pointer(set_destination, 0), 7, byte_count)


@pytest.mark.parametrize("byte_count", [0, 15, 16, 17, 31, 32, 33])
@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_copy_bytes_and_set_bytes_count_bytes_for_any_dtype(byte_count, dtype):
    source = np.arange(40, dtype=np.uint8)
    copy_destination = np.full(40, 99, np.uint8)
    set_destination = np.full(40, 99, np.uint8)
    copy_and_set_bytes(
        copy_destination.view(dtype), set_destination.view(dtype), source.view(dtype), byte_count
    )
    unchanged_bytes = [99] * (40 - byte_count)
    assert copy_destination.tolist() == [*range(byte_count), *unchanged_bytes]
    assert set_destination.tolist() == [7] * byte_count + unchanged_bytes


@pytest.mark.parametrize(
    ("kernel_package", "constant_package"),
    [("o2arc_gym", "o2arc_gym"), ("client", "o2arc_gym"), ("client", "client")],
)
def test_editing_an_imported_constant_invalidates_the_cached_kernel(
    kernel_package, constant_package, tmp_path
):
    shutil.copytree(Path(o2arc_gym.__file__).parent, tmp_path / "o2arc_gym")
    (tmp_path / "client").mkdir()
    (tmp_path / "client/__init__.py").touch()
    kernel_source = KERNEL_MODULE.format(constant_package=constant_package)
    (tmp_path / kernel_package / "example.py").write_text(kernel_source)
    constant_path = tmp_path / constant_package / "constant.py"
    cache_directory = tmp_path / "cache"
    environment = {
        **os.environ,
        "PYTHONPATH": str(tmp_path),
        "NUMBA_CACHE_DIR": str(cache_directory),
        "PYTHONDONTWRITEBYTECODE": "1",  # a .pyc could hide an edit made within one second
    }

    def run_kernel():
        code = f"from {kernel_package}.example import get_value; print(get_value())"
        return run_python(code, cwd=tmp_path, env=environment)

    def get_cache_timestamps():
        return {path: path.stat().st_mtime_ns for path in cache_directory.rglob("*.nbc")}

    constant_path.write_text("VALUE = 1")
    assert run_kernel() == "1"
    timestamps = get_cache_timestamps()
    assert len(timestamps) == 1
    assert run_kernel() == "1"
    assert get_cache_timestamps() == timestamps  # unchanged sources reuse the machine code
    constant_path.write_text("VALUE = 2")
    assert run_kernel() == "2"
