"""The source of tasks that generate pairs of arbitrary shapes in Python."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple, override

import numpy as np

from o2arc_gym.grids import (
    EMPTY,
    BoolArray,
    Grid,
    IntArray,
    Shape,
    SizeLike,
    pad_or_crop,
    validate_int,
)
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import Source, Streams, create_streams, sample_indices
from o2arc_gym.sources.splits import SPLITS, hash_layout, is_in_split, validate_split
from o2arc_gym.tasks.task import Task

MAX_POOL_SIZE = 1_000_000
_DEFAULT_POOL_SIZE_PER_TASK = 10_000
_MAX_DEFAULT_POOL_SIZE = 200_000
_TOTAL_DEMONSTRATION_COUNT = 128
_MIN_DEMONSTRATIONS_PER_TASK = 17
_LAYOUT_WARNING_THRESHOLD = 100


class _Pool(NamedTuple):
    """P puzzles that are generated on first use.

    Attributes:
        seeds: The initial stream of each puzzle, shape (P,).
        grids: The padded inputs and targets, shape (2, P, H, W).
        is_generated: Whether each puzzle's grids are filled, shape (P,).
    """

    seeds: Streams
    grids: Grid
    is_generated: BoolArray


class PairTaskSource(Source):
    """One split of one or more ``PairTask`` generators.

    Generating a puzzle is far slower than a step, so ``draw_puzzles`` reuses a seeded pool of
    puzzles that are generated on first use. ``sample`` does not use the pool.

    Args:
        tasks: The tasks.
        split: "train", "test" or "validation".
        size: The side of the frame. None is the first task's.
        pool: The pool size, divided evenly among the tasks; -1 disables the pool. The default is
            10,000 for each task, up to 200,000.

    Raises:
        ValueError: If ``split`` or ``size`` is invalid, or ``pool`` is below the task count or
            above ``MAX_POOL_SIZE``.
    """

    tasks: Sequence[Task]
    padded = True
    resizable = True

    def __init__(
        self, tasks: Sequence[Task], split: str, size: SizeLike | None, pool: int | None = None
    ) -> None:
        self.tasks = tasks
        self.split = validate_split(split)
        self.frame = tasks[0].resolve_shape(size)
        if pool is None:
            pool = min(_DEFAULT_POOL_SIZE_PER_TASK * len(tasks), _MAX_DEFAULT_POOL_SIZE)
        self._pool_size = 0 if pool == -1 else validate_int(pool, "pool", len(tasks))
        if self._pool_size > MAX_POOL_SIZE:
            raise ValueError(f"pool is {pool:,}; the limit is {MAX_POOL_SIZE:,}, or -1 for no pool")

    def __getstate__(self) -> dict[str, object]:
        cached_names = ("_pool", "_demonstrations")
        return {name: value for name, value in vars(self).items() if name not in cached_names}

    @cached_property
    def _pool(self) -> _Pool:
        return _Pool(
            seeds=create_streams([SPLITS.index(self.split), 2], self._pool_size),
            # Pages of zeros use no memory until they are written.
            grids=np.zeros((2, self._pool_size, *self.frame), np.uint8),
            is_generated=np.zeros(self._pool_size, bool),
        )

    def _generate_puzzle(self, task_index: int, stream: Streams, split: str) -> Puzzle:
        task = self.tasks[task_index]
        input_grid, target = task.sample_pair(stream, self.frame, partial(is_in_split, split=split))
        return Puzzle(input_grid, target, task.id, split, resizable=True)

    def _generate_padded_pair(self, task_index: int, stream: Streams) -> list[Grid]:
        puzzle = self._generate_puzzle(task_index, stream, self.split)
        return [pad_or_crop(grid, self.frame, EMPTY) for grid in puzzle]

    @override
    def draw_puzzles(
        self, rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, task_index: IntArray
    ) -> None:
        """Sample a puzzle for each of ``rows``, in place, from the pool if there is one."""
        sample_indices(rows, streams, self._pool_size or len(self.tasks), task_index)
        pool_indices = task_index[rows]
        task_index[rows] = pool_indices % len(self.tasks)
        if not self._pool_size:
            for row in rows:
                stream = streams[row : row + 1]
                inputs[row], targets[row] = self._generate_padded_pair(task_index[row], stream)
            return
        if 4 * len(rows) >= self._pool_size:  # these envs use the whole pool within a few episodes
            self._fill_pool(np.arange(self._pool_size))
        else:
            self._fill_pool(pool_indices)
        inputs[rows] = self._pool.grids[0, pool_indices]
        targets[rows] = self._pool.grids[1, pool_indices]

    def _fill_pool(self, indices: IntArray) -> None:
        """Generate the pool's puzzles at ``indices`` that do not exist yet."""
        pool = self._pool
        for index in set(indices[~pool.is_generated[indices]].tolist()):
            stream = pool.seeds[index : index + 1].copy()
            pool.grids[:, index] = self._generate_padded_pair(index % len(self.tasks), stream)
            pool.is_generated[index] = True

    @override
    def sample(self, count: int, seed: int = 0, run_length: int = 1) -> list[Puzzle]:
        """Sample as ``Source.sample`` does, with the tasks round-robin in a seeded order.

        It warns if most puzzles of a task repeat one of fewer than 100 layouts.
        """
        streams = create_streams(validate_int(seed, "seed", 0), count)
        task_order = create_streams([seed, 1], len(self.tasks)).argsort()
        puzzles = []
        for index in range(count):
            task_index = task_order[index // run_length % len(task_order)]
            stream = streams[index : index + 1]
            puzzles.append(self._generate_puzzle(task_index, stream, self.split))
        if layout_counts := _find_repetitive_tasks(puzzles):
            details = ", ".join(
                f"{task_id} has {total}" for task_id, total in layout_counts.items()
            )
            warnings.warn(
                f"puzzles repeat, since some tasks have few layouts in the {self.split} split: "
                f"{details}",
                stacklevel=2,
            )
        return puzzles

    @override
    def get_demonstrations(self, shape: Shape) -> list[list[Puzzle]]:
        """Return train puzzles with distinct layouts for each task. ``shape`` is ignored."""
        return self._demonstrations

    @cached_property
    def _demonstrations(self) -> list[list[Puzzle]]:
        count = max(_TOTAL_DEMONSTRATION_COUNT // len(self.tasks), _MIN_DEMONSTRATIONS_PER_TASK)
        pairs_by_task = []
        for task_index in range(len(self.tasks)):
            streams = create_streams(0, count)[:, None]
            puzzles = [self._generate_puzzle(task_index, stream, "train") for stream in streams]
            puzzles_by_layout = {hash_layout(puzzle.input): puzzle for puzzle in puzzles}
            pairs_by_task.append(list(puzzles_by_layout.values()))
        return pairs_by_task


def _find_repetitive_tasks(puzzles: Sequence[Puzzle]) -> dict[str, int]:
    """Return the distinct layout count, by task id, of the tasks that ``sample`` warns about."""
    layouts_by_task = defaultdict(list)
    for puzzle in puzzles:
        layouts_by_task[puzzle.task_id].append(hash_layout(puzzle.input))
    layout_counts = {}
    for task_id, layouts in layouts_by_task.items():
        distinct_count = len(set(layouts))
        if 2 * distinct_count < len(layouts) and distinct_count < _LAYOUT_WARNING_THRESHOLD:
            layout_counts[task_id] = distinct_count
    return layout_counts
