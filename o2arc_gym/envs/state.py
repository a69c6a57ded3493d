"""The state of a batch of envs, and the reset and termination rules of every env."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import NUM_ACTIONS, Action
from o2arc_gym.editor.kernels import allocate_observations, observe_rows
from o2arc_gym.editor.rules import apply_action, is_useful, reset_state
from o2arc_gym.editor.snapshots import Snapshot, restore_row, validate_snapshot
from o2arc_gym.editor.state import (
    GRID,
    States,
    allocate_states,
    get_frame_area,
    get_plane,
    get_row_with_prefetch,
    get_used_area,
)
from o2arc_gym.envs.reset_options import select_puzzles
from o2arc_gym.grids import (
    EMPTY,
    BoolArray,
    Grid,
    IntArray,
    Observation,
    get_grid_shape,
    unpad,
    validate_int,
)
from o2arc_gym.jit import (
    Pointer,
    WritableArraysMixin,
    are_bytes_equal,
    get_row_pointer,
    inlined,
    kernel,
    mix_bits,
    offset_pointer,
)
from o2arc_gym.sources.source import PuzzleTable, Source

RUNNING, TRUNCATED, FAILED, SOLVED, ALREADY_ENDED = range(5)
"""The outcomes of a step. With ``ALREADY_ENDED``, no episode was running and nothing changed.

They are not an enum, whose attribute lookups would slow down the single env's step.
"""

type StepOutputs = tuple[NDArray[np.float64], BoolArray, BoolArray, BoolArray]
"""The rewards, and the terminated, truncated and success flags of all envs, each of shape (N,)."""

_SEED_MODULUS = 2**64 - 59  # A prime, so that every bit of a longer seed affects the stream.


class EnvState(WritableArraysMixin):
    """N envs as rows of arrays. Methods do not validate rows or actions.

    Args:
        source: The source of the puzzles, whose frame is (H, W).
        count: N, the number of envs.
        step_limit: The step count at which an episode is truncated; -1 for no limit. The default
            is the source's.

    Attributes:
        has_goals: Whether targets are observable, and reaching one terminates the episode.
        editors: The editor states, one row per env.
        inputs: (N, H, W) uint8, padded with ``EMPTY``.
        targets: (N, H, W) uint8, padded with ``EMPTY``.
        task_index: (N,) int64, each puzzle's index in ``source.tasks``; -1 if it is unknown.
        streams: (N,) uint64, the random streams from which puzzles are sampled.
        remaining_steps: (N,) int64; 0 before the first episode and after an episode has ended.

    Raises:
        ValueError: If ``step_limit`` is not None, -1 or a positive integer.
    """

    def __init__(self, source: Source, count: int, step_limit: int | None = None) -> None:
        self.source = source
        if step_limit is None:
            self.step_limit = source.step_limit
        elif step_limit == -1:
            self.step_limit = sys.maxsize
        else:
            self.step_limit = validate_int(step_limit, "step_limit")
        self.has_goals = source.shows_target
        self.editors = allocate_states(count, source.frame, source.resizable)
        self.inputs, self.targets, self.task_index = PuzzleTable.allocate_empty(count, source.frame)
        self.streams = np.zeros(count, np.uint64)
        self.remaining_steps = np.zeros(count, np.int64)

    def seed_streams(self, rows: IntArray | list[int], seeds: Iterable[object]) -> None:
        """Restart the random streams of ``rows``.

        Args:
            rows: The indices of the envs.
            seeds: One non-negative integer per row.

        Raises:
            ValueError: If a seed is invalid.
        """
        words = [validate_int(seed, "seed", 0) % _SEED_MODULUS for seed in seeds]
        self.streams[rows] = mix_bits(np.array(words, np.uint64))  # type: ignore[arg-type]

    def reset(self, rows: IntArray, options: Mapping[str, object] | None = None) -> None:
        """Start new episodes in place.

        Args:
            rows: The indices of the envs.
            options: The options of ``O2ARCEnv.reset``, each one value or one per env. Without
                them, each row's puzzle is sampled from its stream.

        Raises:
            ValueError: If ``options`` is invalid.
        """
        snapshots = self._load_puzzles(rows, dict(options)) if options else None
        if snapshots is None:
            self.source.draw_puzzles(rows, self.streams, self.inputs, self.targets, self.task_index)
        _reset_rows(self.editors, self.inputs, self.remaining_steps, self.step_limit, rows)
        for row, snapshot in snapshots or ():
            restore_row(self.editors[row], snapshot)

    def _load_puzzles(self, rows: IntArray, options: dict[str, Any]) -> list[tuple[int, Snapshot]]:
        """Write the puzzles that ``options`` selects, and return each row's "start" snapshot."""
        start_option = options.pop("start", None)
        table, indices = select_puzzles(self.source, options, len(self.editors))
        snapshots = []
        if start_option is not None:
            is_batch = len(start_option) == len(indices) and np.ndim(start_option[0]) > 0
            for row in rows.tolist():
                shape = get_grid_shape(unpad(table.inputs[indices[row]]))
                start = start_option[row] if is_batch else start_option
                snapshot = validate_snapshot(start, shape, self.source.resizable_frame)
                snapshots.append((row, snapshot))
        puzzle_indices = indices[rows]
        self.inputs[rows] = table.inputs[puzzle_indices]
        self.targets[rows] = table.targets[puzzle_indices]
        self.task_index[rows] = table.task_index[puzzle_indices]
        return snapshots

    def step_first_row(self, action: int) -> int:
        """Apply ``action`` to row 0, and return the outcome, such as ``RUNNING``."""
        return _step_first_row(
            self.editors, self.targets, self.remaining_steps, self.has_goals, action
        )

    def step(self, actions: IntArray, outputs: StepOutputs, start: int, stop: int) -> IntArray:
        """Step the rows in ``range(start, stop)``. Threads may step disjoint ranges concurrently.

        Args:
            actions: (N,) int64, the actions of all envs.
            outputs: The arrays in which the results of these rows are written.
            start: The first row.
            stop: The row after the last.

        Returns:
            The rows whose episodes had already ended, and whose actions were therefore ignored.
        """
        ended_rows = np.empty(stop - start, np.int64)
        ended_count = _step_rows(
            self.editors,
            self.targets,
            self.remaining_steps,
            self.has_goals,
            actions,
            *outputs,
            start,
            ended_rows,
        )
        return ended_rows[:ended_count]

    def observe(self, rows: IntArray | slice = slice(None)) -> Observation:
        """Return the batched observations of ``rows``, with all keys, in new arrays."""
        editors = self.editors[rows]
        observations = allocate_observations(len(editors), self.source.frame)
        observe_rows(editors, 0, len(editors), *observations.values())
        return self.add_goals(observations, rows)

    def add_goals(
        self, observation: Observation, rows: IntArray | slice | int = slice(None)
    ) -> Observation:
        """Add ``achieved_goal`` and ``desired_goal`` in place, if the envs have goals.

        Args:
            observation: The observation of ``rows``.
            rows: The indices of a batch, or one index for a single observation.

        Returns:
            ``observation``.
        """
        if self.has_goals:
            observation["achieved_goal"] = observation["grid"].copy()
            observation["desired_goal"] = self.targets[rows].copy()
        return observation

    def compute_match_fractions(self, rows: IntArray | slice = slice(None)) -> NDArray[np.float64]:
        """Compute the fraction of cells in which each grid equals its target.

        Args:
            rows: The indices of the envs.

        Returns:
            One fraction per row. Its denominator is the union of the canvas and the target.
        """
        editors = self.editors[rows]
        fractions = np.empty(len(editors))
        _write_match_fractions(editors, self.targets[rows], fractions)
        return fractions

    def compute_action_masks(self) -> BoolArray:
        """Return (N, 14) masks, False where the editor ignores the action whatever the colors."""
        masks = np.empty((len(self.editors), NUM_ACTIONS), bool)
        _write_action_masks(self.editors, masks)
        return masks


@kernel
def _reset_rows(
    editors: States, inputs: Grid, remaining_steps: IntArray, step_limit: int, rows: IntArray
) -> None:
    for row in rows:
        reset_state(get_row_pointer(editors, row), get_row_pointer(inputs, row))
        remaining_steps[row] = step_limit


@inlined
def _step_row(
    editor: Pointer, target: Pointer, remaining_steps: Pointer, has_goal: bool, action: int
) -> int:
    """Step one env, and return the outcome.

    ``END`` terminates the episode, as does reaching the target if ``has_goal``. On the last
    allowed step, termination takes precedence over truncation.
    """
    if remaining_steps[0] == 0:
        return ALREADY_ENDED
    is_end = action == Action.END
    apply_action(editor, action)
    # Comparing one extra cell detects a target with more rows than the canvas.
    cell_count = min(get_used_area(editor) + 1, get_frame_area(editor))
    if (is_end or has_goal) and are_bytes_equal(get_plane(editor, GRID), target, cell_count):
        remaining_steps[0] = 0
        return SOLVED
    if is_end:
        remaining_steps[0] = 0
        return FAILED
    remaining_steps[0] -= 1
    return RUNNING if remaining_steps[0] else TRUNCATED


@kernel
def _step_first_row(
    editors: States, targets: Grid, remaining_steps: IntArray, has_goals: bool, action: int
) -> int:
    editor = offset_pointer(editors, 0)
    target = offset_pointer(targets, 0)
    return _step_row(editor, target, offset_pointer(remaining_steps, 0), has_goals, action)


@kernel
def _step_rows(
    editors: States,
    targets: Grid,
    remaining_steps: IntArray,
    has_goals: bool,
    actions: IntArray,
    rewards: NDArray[np.float64],
    terminated: BoolArray,
    truncated: BoolArray,
    successes: BoolArray,
    start: int,
    ended_rows: IntArray,
) -> int:
    """Step ``len(ended_rows)`` rows from ``start``, and return how many had already ended."""
    ended_count = 0
    for row in range(np.uint64(start), np.uint64(start + len(ended_rows))):
        editor = get_row_with_prefetch(editors, row)
        target = get_row_pointer(targets, row)
        step_counter = offset_pointer(remaining_steps, row)
        outcome = _step_row(editor, target, step_counter, has_goals, actions[row])
        # Booleans serve as numbers here to avoid branches, since outcomes are unpredictable.
        successes[row] = outcome == SOLVED
        rewards[row] = outcome == SOLVED
        terminated[row] = FAILED <= outcome <= SOLVED
        truncated[row] = outcome == TRUNCATED
        ended_rows[np.uint64(ended_count)] = row
        ended_count += outcome == ALREADY_ENDED
    return ended_count


@kernel
def _write_match_fractions(editors: States, targets: Grid, fractions: NDArray[np.float64]) -> None:
    for row in range(len(editors)):
        editor = get_row_pointer(editors, row)
        target = get_row_pointer(targets, row)
        grid = get_plane(editor, GRID)
        mismatch_count = 0
        cell_count = 0
        for cell in range(get_frame_area(editor)):  # Summing booleans lets the loop vectorize.
            mismatch_count += grid[cell] != target[cell]
            cell_count += min(grid[cell], target[cell]) != EMPTY
        fractions[row] = 1 - mismatch_count / cell_count


@kernel
def _write_action_masks(editors: States, masks: BoolArray) -> None:
    for row in range(len(editors)):
        for action in range(NUM_ACTIONS):
            masks[row, action] = is_useful(get_row_pointer(editors, row), action)
