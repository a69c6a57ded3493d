"""The source of a generated task with a fixed canvas."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import override

from o2arc_gym.grids import Grid, IntArray, Shape, SizeLike
from o2arc_gym.jit import kernel, offset_pointer
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import Source, Streams, write_grid
from o2arc_gym.sources.splits import SPLITS, is_in_split, matches_split_index, validate_split
from o2arc_gym.tasks.task import Task

_DEMONSTRATION_SAMPLE_COUNT = 1024


class GeneratedSource(Source):
    """One split of a task's generator.

    Args:
        task: A task that is not resizable.
        split: "train", "test" or "validation".
        size: A side or a (height, width) pair. The default is the task's.

    Raises:
        ValueError: If ``split`` is unknown, or the task does not support ``size``.
    """

    tasks: Sequence[Task]

    def __init__(self, task: Task, split: str = "train", size: SizeLike | None = None) -> None:
        self.tasks = [task]
        self.split = validate_split(split)
        self.frame = task.resolve_shape(size)
        self._is_built_in = task.is_built_in

    @override
    def draw_puzzles(
        self, rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, task_index: IntArray
    ) -> None:
        """Generate a puzzle of the split for each of ``rows``. See ``Source.draw_puzzles``."""
        task = self.tasks[0]
        if self._is_built_in:
            draw_puzzles = _build_kernel(task.name, task.generate, task.rule)
            draw_puzzles(rows, streams, inputs, targets, SPLITS.index(self.split))
            return
        # A user's code is validated on each call, and never enters the compilation cache.
        for row in rows:
            stream = streams[row : row + 1]
            inputs[row], targets[row] = task.sample_pair(stream, self.frame, self._is_in_split)

    def _is_in_split(self, grid: Grid) -> bool:
        return is_in_split(grid, self.split)

    @override
    def get_demonstrations(self, shape: Shape) -> list[list[Puzzle]]:
        """Return the distinct puzzles among 1,024 train samples of ``shape``, for each task."""
        pairs_by_task = []
        for task in self.tasks:
            puzzles = GeneratedSource(task, "train", shape).sample(_DEMONSTRATION_SAMPLE_COUNT)
            puzzles_by_input = {puzzle.input.tobytes(): puzzle for puzzle in puzzles}
            pairs_by_task.append(list(puzzles_by_input.values()))
        return pairs_by_task


@cache
def _build_kernel(
    task_name: str, generate: Callable[..., Grid], rule: Callable[..., Grid]
) -> Callable[[IntArray, Streams, Grid, Grid, int], None]:
    """Build the rejection sampler of a built-in task.

    It has no retry limit, since built-in generators cover every split at every size.
    """

    def draw_puzzles(
        rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, split_index: int
    ) -> None:
        accepted_count = 0
        while accepted_count < len(rows):
            row = rows[accepted_count]
            grid = generate(offset_pointer(streams, row), inputs.shape[1], inputs.shape[2])
            if matches_split_index(grid, split_index):
                write_grid(inputs, row, grid)
                write_grid(targets, row, rule(grid))
                accepted_count += 1

    draw_puzzles.__qualname__ = f"draw_{task_name}"  # numba names symbols and cache files after it
    return kernel(draw_puzzles)
