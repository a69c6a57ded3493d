"""The editor's entry points for Python, on one state row or many. Arguments are not validated."""

from collections.abc import Container, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.editor import state as layout
from o2arc_gym.editor.drawing import render_state
from o2arc_gym.editor.rules import apply_action, reset_state
from o2arc_gym.editor.snapshots import Snapshot, restore_snapshot
from o2arc_gym.editor.state import (
    States,
    allocate_states,
    get_piece_side,
    get_plane,
    get_row_with_prefetch,
    get_used_area,
)
from o2arc_gym.grids import (
    EMPTY,
    Grid,
    IntArray,
    Observation,
    Shape,
    compute_bounding_shape,
    get_grid_shape,
    pad_or_crop,
)
from o2arc_gym.jit import (
    Pointer,
    copy_bytes,
    get_row_pointer,
    inlined,
    kernel,
    offset_pointer,
    to_int64,
)
from o2arc_gym.jit.pointers import set_bytes

OBSERVATION_KEYS = ("grid", "input", "under", "selection", "cursor", "pen", "mode", "piece", "box")
"""The observation's keys, in the order in which kernels take its arrays."""

type _Integers = Sequence[int] | NDArray[np.integer]
type _OutputArrays = tuple[NDArray[np.integer], ...]

_LARGE_PLANE_CELLS = 256  # from this size, a plane's blank rows are filled instead of copied
_BLOCK_SIZE = 64  # observations per call of `_clear_large_planes`


class _ArraySpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype  # `np.empty` is faster with a dtype object than with a scalar type


@kernel
def apply_action_to_row(state_row: States, action: int) -> None:
    """Apply ``action`` to ``state_row`` in place."""
    apply_action(offset_pointer(state_row, 0), action)


@kernel
def redraw_row(state_row: States) -> None:
    """Recompute the ``GRID`` and ``SELECTION`` planes after direct writes to ``state_row``."""
    render_state(offset_pointer(state_row, 0))


@kernel
def reset_row(state_row: States, input: Grid) -> None:
    """Reset ``state_row`` to ``input``, which is padded with ``EMPTY`` to the frame's shape."""
    reset_state(offset_pointer(state_row, 0), offset_pointer(input, 0))


def allocate_observations(
    count: int, frame: Shape, keys: Container[str] = OBSERVATION_KEYS
) -> Observation:
    """Allocate uninitialized arrays for a batch of observations.

    Args:
        count: The batch size.
        frame: The (height, width) of the planes.
        keys: The keys to observe. The other arrays have zero rows, and kernels skip them.

    Returns:
        One array for each of ``OBSERVATION_KEYS``, in that order.
    """
    return {
        key: np.empty((count if key in keys else 0, *shape), dtype)
        for key, (shape, dtype) in _get_array_specs(frame).items()
    }


@cache
def _get_array_specs(frame: Shape) -> dict[str, _ArraySpec]:
    plane = _ArraySpec(frame, np.dtype(np.uint8))
    scalar = _ArraySpec((), np.dtype(np.int64))
    return {
        "grid": plane,
        "input": plane,
        "under": plane,
        "selection": plane,
        "cursor": _ArraySpec((2,), np.dtype(np.int16)),
        "pen": scalar,
        "mode": scalar,
        "piece": _ArraySpec((max(frame),) * 2, np.dtype(np.uint8)),
        "box": _ArraySpec((4,), np.dtype(np.int16)),
    }


@inlined
def _clear_large_planes(start: int, stop: int, outputs: _OutputArrays) -> None:
    """Fill the large planes of observations ``start:stop`` with their blank value.

    ``_write_observation`` then copies only the rows in use. One long fill is much faster than
    many short ones.
    """
    grid, input, under, selection, _cursor, _pen, _mode, piece, _box = outputs
    for output, blank_value in (
        (grid, EMPTY),
        (input, EMPTY),
        (under, EMPTY),
        (selection, 0),
        (piece, EMPTY),
    ):
        plane_size = output.strides[0]
        if len(output) and plane_size >= _LARGE_PLANE_CELLS:
            set_bytes(get_row_pointer(output, start), blank_value, (stop - start) * plane_size)


@inlined
def _write_plane(output: NDArray[np.integer], index: int, plane: Pointer, used_area: int) -> None:
    """Copy ``plane`` to ``output[index]``; of a large plane, only the first ``used_area`` cells."""
    if len(output):
        plane_size = output.strides[0]
        cell_count = used_area if plane_size >= _LARGE_PLANE_CELLS else plane_size
        copy_bytes(get_row_pointer(output, index), plane, cell_count)


@inlined
def _write_fields(output: NDArray[np.integer], index: int, fields: Pointer, count: int) -> None:
    """Copy ``count`` consecutive header ``fields`` to ``output[index]``."""
    if len(output):
        for field_index in range(count):
            offset_pointer(output, count * index)[field_index] = fields[field_index]


@inlined
def _write_observation(state: Pointer, index: int, outputs: _OutputArrays) -> None:
    """Write ``state`` to row ``index`` of ``outputs``, after ``_clear_large_planes``."""
    grid, input, under, selection, cursor, pen, mode, piece, box = outputs
    _write_plane(grid, index, get_plane(state, layout.GRID), get_used_area(state))
    input_area = state[layout.INPUT_HEIGHT] * state[layout.FRAME_WIDTH]
    _write_plane(input, index, get_plane(state, layout.INPUT), input_area)
    _write_plane(under, index, get_plane(state, layout.UNDER), get_used_area(state))
    _write_plane(selection, index, get_plane(state, layout.SELECTION), get_used_area(state))
    piece_area = state[layout.BOX_HEIGHT] * get_piece_side(state)
    _write_plane(piece, index, get_plane(state, layout.PIECE), piece_area)
    _write_fields(cursor, index, offset_pointer(state, layout.ROW), 2)
    _write_fields(pen, index, offset_pointer(state, layout.PEN), 1)
    _write_fields(mode, index, offset_pointer(state, layout.MODE), 1)
    _write_fields(box, index, offset_pointer(state, layout.TOP), 4)


@kernel
def observe_rows(states: States, start: int, stop: int, *outputs: NDArray[np.integer]) -> None:
    """Write the observations of ``states[start:stop]`` to the same rows of ``outputs``.

    ``outputs`` are the values of ``allocate_observations``, in order.
    """
    for block_start in range(start, stop, _BLOCK_SIZE):
        block_stop = min(block_start + _BLOCK_SIZE, stop)
        _clear_large_planes(block_start, block_stop, outputs)
        for index in range(block_start, block_stop):
            _write_observation(get_row_with_prefetch(states, index), index, outputs)


@inlined
def begin_episode(
    state: Pointer, input: Pointer, frame: int, snapshot: Pointer, snapshot_size: int
) -> None:
    """Set a state row to the initial state of a stored episode.

    Args:
        state: The state row to overwrite.
        input: The input grid, padded to the shape of the state row's frame.
        frame: The maximum canvas side of a resizable editor, or 0 for a fixed one.
        snapshot: The snapshot at which the episode starts.
        snapshot_size: Its size in bytes, or 0 to start from the reset state.
    """
    state[layout.MAX_SIDE] = frame
    reset_state(state, input)
    if snapshot_size:
        restore_snapshot(state, snapshot)


@kernel
def _write_episode_observations(
    state_row: States,
    inputs: Grid,
    actions: NDArray[np.uint8],
    lengths: IntArray,
    snapshots: Snapshot,
    snapshot_sizes: IntArray,
    frames: IntArray,
    *outputs: NDArray[np.integer],
) -> None:
    """Replay the episodes into ``outputs``, using ``state_row`` as scratch memory."""
    state = offset_pointer(state_row, 0)
    step = 0
    snapshot_offset = 0
    for episode in range(len(lengths)):
        input = get_row_pointer(inputs, episode)
        snapshot = offset_pointer(snapshots, snapshot_offset)
        begin_episode(state, input, frames[episode], snapshot, snapshot_sizes[episode])
        snapshot_offset += snapshot_sizes[episode]
        # Each earlier episode has one more observation than it has steps.
        _clear_large_planes(step + episode, step + episode + lengths[episode] + 1, outputs)
        _write_observation(state, step + episode, outputs)
        for _ in range(lengths[episode]):
            apply_action(state, to_int64(actions[step]))
            step += 1
            _write_observation(state, step + episode, outputs)


def replay_episode(
    input: Grid, actions: _Integers, start: _Integers = (), frame: int = 0
) -> Observation:
    """Compute every observation of one episode.

    Args:
        input: Shape (H, W), optionally padded with ``EMPTY``.
        actions: T valid action values.
        start: The snapshot at which the episode starts; empty for the reset state.
        frame: The maximum canvas side of a resizable editor, or 0 for a fixed one.

    Returns:
        A batch of T + 1 observations.
    """
    padded = pad_or_crop(input, compute_bounding_shape([input.shape, (frame, frame)]), EMPTY)
    return replay_episodes(
        inputs=padded[None],
        actions=actions,
        lengths=[len(actions)],
        starts=start,
        sizes=[len(start)],
        frames=[frame],
    )


def replay_episodes(
    inputs: Grid,
    actions: _Integers,
    lengths: _Integers,
    starts: _Integers,
    sizes: _Integers,
    frames: _Integers,
) -> Observation:
    """Compute every observation of N episodes.

    Args:
        inputs: Shape (N, H, W), padded with ``EMPTY``. H and W are at least ``max(frames)``.
        actions: The episodes' actions, concatenated.
        lengths: The number of actions in each episode.
        starts: The snapshots at which the episodes start, concatenated.
        sizes: The size in bytes of each snapshot; 0 for the reset state.
        frames: The maximum canvas side in each episode; 0 for a fixed editor.

    Returns:
        One batch with ``lengths[i] + 1`` consecutive observations for each episode ``i``.
    """
    frame_shape = get_grid_shape(inputs)
    observations = allocate_observations(len(actions) + len(lengths), frame_shape)
    # Stacking them raises if their lengths differ.
    length_array, size_array, frame_array = np.array([lengths, sizes, frames], np.int64)
    _write_episode_observations(
        allocate_states(1, frame_shape)[0],
        np.array(inputs, order="C"),
        np.array(actions, np.uint8),
        length_array,
        np.array(starts, np.int8),
        size_array,
        frame_array,
        *observations.values(),
    )
    return observations
