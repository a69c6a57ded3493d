"""Reuse of large observation arrays.

The allocator returns large arrays to the operating system, and the page faults of allocating them
again take longer than a step.
"""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from o2arc_gym.editor.kernels import allocate_observations
from o2arc_gym.grids import Observation, Shape

MIN_POOLED_SIZE = 500_000
"""The element count of a batch from which a pool is faster than the allocator."""
_MAX_FREE_ARRAYS = 2


class BufferPool:
    """A pool of arrays with one ``shape`` and ``dtype``. A copy or pickle of it is empty."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = dtype
        self._free_arrays = deque[np.ndarray](maxlen=_MAX_FREE_ARRAYS)

    def __reduce__(self) -> tuple[type[BufferPool], tuple[object, ...]]:
        return BufferPool, (self.shape, self.dtype)

    def acquire_array(self) -> np.ndarray:
        """Return an uninitialized array that shares no memory with any live array.

        Its memory returns to the pool once the array and all views of it are garbage-collected.
        """
        free_arrays = self._free_arrays
        array = free_arrays.pop() if free_arrays else np.empty(self.shape, self.dtype)
        return np.asarray(_PooledBuffer(array, free_arrays))


class _PooledBuffer:
    """The ``base`` of an acquired array, so it lives as long as any view or tensor of it."""

    def __init__(self, array: np.ndarray, free_arrays: deque[np.ndarray]) -> None:
        self._array = array
        self._free_arrays = free_arrays
        self.__array_interface__ = array.__array_interface__

    def __del__(self) -> None:
        self._free_arrays.append(self._array)


def make_observation_allocator(
    env_count: int, frame: Shape, keys: Sequence[str]
) -> Callable[[], Observation]:
    """Make the function that allocates a vector env's observations, from pools if they are large.

    Args:
        env_count: The batch size.
        frame: The (height, width) of the grids.
        keys: The keys that have ``env_count`` rows. The arrays of other keys have no rows.

    Returns:
        A picklable function that returns uninitialized arrays, as ``allocate_observations`` does.
    """
    allocate = partial(allocate_observations, env_count, frame, keys)
    if env_count * frame[0] * frame[1] < MIN_POOLED_SIZE:
        return allocate
    pools = {key: BufferPool(array.shape, array.dtype) for key, array in allocate().items()}
    return partial(_acquire_observations, pools)


def _acquire_observations(pools: Mapping[str, BufferPool]) -> Observation:
    return {key: pool.acquire_array() for key, pool in pools.items()}
