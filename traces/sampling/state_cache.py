"""Random access to the editor state before any step of a dataset."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.editor.kernels import begin_episode
from o2arc_gym.editor.rules import apply_action
from o2arc_gym.editor.state import GRID, States, allocate_states, get_frame_area, get_plane
from o2arc_gym.grids import BoolArray, FloatArray, Grid, IntArray, Shape
from o2arc_gym.jit import (
    Pointer,
    WritableArraysMixin,
    are_bytes_equal,
    copy_bytes,
    get_row_pointer,
    inlined,
    kernel,
    offset_pointer,
    to_int64,
)

if TYPE_CHECKING:
    from traces.dataset import Dataset

_CACHE_BYTES = 64_000_000
_MAX_INTERVAL = 8

# How an episode ends.
_TRUNCATED = 0
_FAILED = 1
_SOLVED = 2


class StepOutcomes(NamedTuple):
    """The (N,) arrays that result from N transitions, as ``TransitionBatch`` defines them."""

    rewards: FloatArray
    discounts: FloatArray
    terminated: BoolArray
    truncated: BoolArray


class StateCache(WritableArraysMixin):
    """The editor states at regular intervals of each episode. The others are replayed from them.

    The interval is the smallest that fits the cache into 64 MB, but at most 8 steps. A step is an
    index into the concatenated actions. The methods do not modify the cache, so threads may share
    it.

    Args:
        data: The episodes, which the constructor replays once.
        frame: The (H, W) to which all grids are padded.

    Attributes:
        inputs: (episodes, H, W) uint8, the padded inputs.
        actions: (steps,) uint8, the concatenated actions.
        episode_indices: (steps,) int64, the episode of each step.
        changes_grid: (steps,) bool, whether each step changes the visible grid.
    """

    def __init__(self, data: Dataset, frame: Shape) -> None:
        columns = data.columns
        self.inputs, _ = data.build_padded_grids(np.arange(len(data)), frame)
        self.actions = columns.actions.copy()
        self.episode_indices = np.repeat(np.arange(len(data)), data.lengths)
        self.changes_grid = np.zeros(len(self.actions), bool)
        self._first_steps = data.first_steps
        self._stop_steps = data.first_steps + data.lengths
        self._endings = np.select([data.successes, data.terminated], [_SOLVED, _FAILED], _TRUNCATED)

        scratch = allocate_states(2, frame)
        total_bytes = len(self.actions) * scratch.shape[1]
        self._interval = min(total_bytes // _CACHE_BYTES + 1, _MAX_INTERVAL)
        row_counts = (data.lengths - 1) // self._interval + 1
        self._first_rows = np.cumsum(row_counts) - row_counts
        self._states = allocate_states(row_counts.sum(), frame)
        _fill_cache(
            self.inputs,
            columns.starts.copy(),
            columns.start_sizes,
            columns.frames,
            self.actions,
            data.lengths,
            self._interval,
            scratch,
            self._states,
            self.changes_grid,
        )

    def load_states(self, steps: IntArray, editors: States) -> None:
        """Overwrite each of the N rows of ``editors`` with the state before one of ``steps``."""
        episodes = self.episode_indices[steps]
        _load_states(
            self._states,
            self._first_rows[episodes],
            self._first_steps[episodes],
            self.actions,
            self._interval,
            steps,
            editors,
        )

    def load_next_grids(self, steps: IntArray, scratch: States, grids: Grid) -> None:
        """Write the visible grid after each step into an array.

        Args:
            steps: (N,) int64, the steps.
            scratch: N editor states, which are overwritten.
            grids: (N, H, W) uint8, the output.
        """
        self.load_states(steps, scratch)
        _store_next_grids(scratch, self.actions, steps, grids)

    def advance_states(
        self, steps: IntArray, editors: States, *, goals: Grid | None, n_step: int, discount: float
    ) -> StepOutcomes:
        """Apply the dataset's next actions to each editor, in place.

        Args:
            steps: (N,) int64, the first step of each transition.
            editors: The N states that ``load_states`` wrote for ``steps``.
            goals: (N, H, W) uint8, the grids that give the reward and terminate; or None, to use
                the episodes' rewards.
            n_step: The maximum number of actions. A transition stops at its episode's end.
            discount: The discount factor.

        Returns:
            The rewards, discounts and end flags.
        """
        episodes = self.episode_indices[steps]
        rewards, discounts = np.empty((2, len(steps)), np.float32)
        terminated, truncated = np.empty((2, len(steps)), bool)
        _advance_states(
            editors,
            self.inputs[:0] if goals is None else goals,  # one array type, so one compilation
            self.actions,
            steps,
            self._stop_steps[episodes] - steps,
            self._endings[episodes],
            n_step,
            discount,
            rewards,
            discounts,
            terminated,
            truncated,
        )
        return StepOutcomes(rewards, discounts, terminated, truncated)


@kernel
def _fill_cache(
    inputs: Grid,
    snapshots: NDArray[np.int8],
    snapshot_sizes: IntArray,
    frames: IntArray,
    actions: NDArray[np.uint8],
    lengths: IntArray,
    interval: int,
    scratch: States,
    cached_states: States,
    changes_grid: BoolArray,
) -> None:
    """Replay every episode, and write ``cached_states`` and ``changes_grid``."""
    state = get_row_pointer(scratch, 0)
    previous_grid = get_row_pointer(scratch, 1)
    step = 0
    snapshot_offset = 0
    row = 0
    for episode in range(len(lengths)):
        begin_episode(
            state,
            get_row_pointer(inputs, episode),
            frames[episode],
            offset_pointer(snapshots, snapshot_offset),
            snapshot_sizes[episode],
        )
        snapshot_offset += snapshot_sizes[episode]
        for time in range(lengths[episode]):
            if time % interval == 0:
                copy_bytes(get_row_pointer(cached_states, row), state, cached_states.shape[1])
                row += 1
            copy_bytes(previous_grid, get_plane(state, GRID), get_frame_area(state))
            apply_action(state, to_int64(actions[step]))
            changes_grid[step] = not _is_grid_equal(state, previous_grid)
            step += 1


@inlined
def _is_grid_equal(state: Pointer, grid: Pointer) -> bool:
    return are_bytes_equal(get_plane(state, GRID), grid, get_frame_area(state))


@kernel
def _load_states(
    cached_states: States,
    first_rows: IntArray,
    first_steps: IntArray,
    actions: NDArray[np.uint8],
    interval: int,
    steps: IntArray,
    editors: States,
) -> None:
    """Copy the last cached state before each of ``steps``, and replay the actions since then."""
    for index in range(len(steps)):
        state = get_row_pointer(editors, index)
        time = steps[index] - first_steps[index]
        cached_state = get_row_pointer(cached_states, first_rows[index] + time // interval)
        copy_bytes(state, cached_state, cached_states.shape[1])
        for step in range(steps[index] - time % interval, steps[index]):
            apply_action(state, to_int64(actions[step]))


@kernel
def _store_next_grids(
    editors: States, actions: NDArray[np.uint8], steps: IntArray, grids: Grid
) -> None:
    """Apply one action to each of ``editors``, and copy its visible grid into ``grids``."""
    for index in range(len(steps)):
        state = get_row_pointer(editors, index)
        apply_action(state, to_int64(actions[steps[index]]))
        copy_bytes(get_row_pointer(grids, index), get_plane(state, GRID), get_frame_area(state))


@kernel
def _advance_states(
    editors: States,
    goals: Grid,
    actions: NDArray[np.uint8],
    steps: IntArray,
    remaining_counts: IntArray,
    endings: IntArray,
    n_step: int,
    discount: float,
    rewards: FloatArray,
    discounts: FloatArray,
    terminated: BoolArray,
    truncated: BoolArray,
) -> None:
    """Apply up to ``n_step`` actions to each editor. Only the last action can give a reward."""
    for index in range(len(steps)):
        state = get_row_pointer(editors, index)
        remaining_count = remaining_counts[index]
        step_count = 0
        is_solved = False
        while step_count < min(n_step, remaining_count) and not is_solved:
            apply_action(state, to_int64(actions[steps[index] + step_count]))
            step_count += 1
            if len(goals):
                is_solved = _is_grid_equal(state, get_row_pointer(goals, index))
            else:
                is_solved = step_count == remaining_count and endings[index] == _SOLVED
        is_last_step = step_count == remaining_count
        terminated[index] = is_solved or (is_last_step and endings[index] != _TRUNCATED)
        truncated[index] = is_last_step and not terminated[index]
        rewards[index] = discount ** (step_count - 1) if is_solved else 0.0
        discounts[index] = 0.0 if terminated[index] else discount**step_count
