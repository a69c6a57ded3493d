"""The puzzle source of the Programs env, which samples a program and then an input for it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from o2arc_gym.families import PROGRAMS
from o2arc_gym.grids import Grid, IntArray, Shape, SizeLike
from o2arc_gym.jit import kernel, offset_pointer, randint
from o2arc_gym.programs.experts import build_program_task
from o2arc_gym.programs.grammar import list_programs
from o2arc_gym.programs.puzzles import apply_program, generate_pair
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import PuzzleTable, Source, Streams, create_streams, write_grid
from o2arc_gym.sources.splits import SPLITS, matches_split_index, validate_split
from o2arc_gym.tasks.drawing import are_grids_equal
from o2arc_gym.tasks.task import Task

_TRAIN_PAIRS_PER_PROGRAM = 6
_TRAIN_PAIR_SEED = (0, 1)


class ProgramSource(Source):
    """The programs of one split, applied to inputs of that split.

    Args:
        split: The split of the inputs. "test" has the test programs, and any other split has the
            train programs.
        size: The side length of the grids. Defaults to 5.
        program: The name of the only program to use. Defaults to all programs of the split.

    Attributes:
        programs: The programs, in the order of ``tasks``.

    Raises:
        ValueError: If ``split`` or ``size`` is invalid, or if ``program`` is not in the split.
    """

    def __init__(
        self, split: str = "train", size: SizeLike | None = None, program: str | None = None
    ) -> None:
        self.split = validate_split(split)
        candidates = list_programs("test" if split == "test" else "train")
        self.programs = [candidate for candidate in candidates if program in (None, str(candidate))]
        if not self.programs:
            raise ValueError(
                f"the {split} split has no program {program!r}; "
                "env.unwrapped.source.programs lists the valid programs"
            )
        self.frame = self._resolve_shape(size)
        self._program_table = np.array(self.programs)
        self._weights = np.array([candidate.weight for candidate in self.programs])
        # Each index is repeated by its weight, so uniform sampling from this array is weighted.
        self._weighted_indices = np.repeat(np.arange(len(self.programs)), self._weights)

    def _resolve_shape(self, size: SizeLike | None) -> Shape:
        """Validate ``size``, with errors that name the family instead of one program."""
        task = replace(build_program_task(self.programs[0]), name=PROGRAMS.name)
        return task.resolve_shape(size)

    @cached_property
    def tasks(self) -> list[Task]:  # type: ignore[override]
        """The ``Task`` of each of ``programs``."""
        return [build_program_task(program) for program in self.programs]

    def __getstate__(self) -> dict[str, object]:
        """Omit the cached ``tasks``, which are rebuilt on demand."""
        return {name: value for name, value in vars(self).items() if name != "tasks"}

    def draw_puzzles(
        self, rows: IntArray, streams: Streams, *table: *tuple[Grid, Grid, IntArray]
    ) -> None:
        """Sample a program and a puzzle for each of ``rows``.

        Args:
            rows: The indices of the table rows to overwrite.
            streams: One random state per table row. Those of ``rows`` are advanced in place.
            *table: The three arrays of a ``PuzzleTable``, which are modified in place.
        """
        split_index = SPLITS.index(self.split)
        _sample_puzzles(
            rows, streams, self._program_table, self._weighted_indices, split_index, *table
        )

    def _sample_program_puzzles(
        self, program_indices: IntArray, seed: int | Sequence[int], split: str, shape: Shape
    ) -> list[Puzzle]:
        """Sample one puzzle of ``split`` and ``shape`` for each of ``program_indices``."""
        count = len(program_indices)
        table = PuzzleTable.allocate_empty(count, shape)._replace(task_index=program_indices)
        rows = np.arange(count)
        streams = create_streams(seed, count)
        no_indices = self._weighted_indices[:0]
        _sample_puzzles(rows, streams, self._program_table, no_indices, SPLITS.index(split), *table)
        return self.convert_to_puzzles(table, split)

    def sample(self, count: int, seed: int = 0, run_length: int = 1) -> list[Puzzle]:
        """Sample puzzles deterministically.

        Args:
            count: The number of puzzles.
            seed: The random seed.
            run_length: The number of consecutive puzzles that share a program.

        Returns:
            The puzzles. With the same ``seed``, a larger ``count`` extends the list.
        """
        if run_length == 1:
            return super().sample(count, seed)
        group_count = math.ceil(count / run_length)
        group_indices = np.random.default_rng(seed).choice(self._weighted_indices, group_count)
        program_indices = np.repeat(group_indices, run_length)[:count]
        return self._sample_program_puzzles(program_indices, seed, self.split, self.frame)

    def get_demonstrations(self, shape: Shape) -> list[list[Puzzle]]:
        """Generate the fixed demonstrations of every program.

        Args:
            shape: The (height, width) of the demonstrations.

        Returns:
            For each of ``programs``, six puzzles with inputs of the train split.

        Raises:
            ValueError: If ``shape`` is not a square with a side length from 5 to 30.
        """
        program_indices = np.repeat(np.arange(len(self.programs)), _TRAIN_PAIRS_PER_PROGRAM)
        puzzles = self._sample_program_puzzles(
            program_indices, _TRAIN_PAIR_SEED, "train", self._resolve_shape(shape)
        )
        return [
            puzzles[start : start + _TRAIN_PAIRS_PER_PROGRAM]
            for start in range(0, len(puzzles), _TRAIN_PAIRS_PER_PROGRAM)
        ]

    def find_task_index(self, puzzle: Puzzle) -> int:
        """Find the program of ``puzzle``.

        Args:
            puzzle: Any puzzle. If it has no ``task_id``, its program is inferred as the one of
                highest weight that maps its input to its target.

        Returns:
            An index into ``programs``, or -1 if no program matches.
        """
        if puzzle.task_id or len(self.programs) == 1:
            return super().find_task_index(puzzle)
        height, width = puzzle.input.shape
        if height != width or np.shape(puzzle.target) != (height, width):
            return -1
        weights = self._weights.copy()
        _zero_mismatched_weights(
            self._program_table, puzzle.input.copy(), puzzle.target.copy(), weights
        )
        return int(weights.argmax()) if weights.any() else -1


@kernel
def _sample_puzzles(
    rows: IntArray,
    streams: Streams,
    program_table: IntArray,
    weighted_indices: IntArray,
    split_index: int,
    inputs: Grid,
    targets: Grid,
    task_index: IntArray,
) -> None:
    """Write a puzzle of ``SPLITS[split_index]`` to each of ``rows`` of ``inputs`` and ``targets``.

    Each row's program is sampled from ``weighted_indices`` and written to ``task_index``. If
    ``weighted_indices`` is empty, it is read from ``task_index`` instead.
    """
    side = inputs.shape[1]
    for row in rows:
        rng = offset_pointer(streams, row)
        if len(weighted_indices):
            task_index[row] = weighted_indices[randint(rng, 0, len(weighted_indices) - 1)]
        program = program_table[task_index[row]]
        grid, target = generate_pair(program, rng, side)
        while not matches_split_index(grid, split_index):
            grid, target = generate_pair(program, rng, side)
        write_grid(inputs, row, grid)
        write_grid(targets, row, target)


@kernel
def _zero_mismatched_weights(
    program_table: IntArray, input_grid: Grid, target: Grid, weights: IntArray
) -> None:
    """Set ``weights`` to 0 for each program that does not map ``input_grid`` to ``target``."""
    for index in range(len(program_table)):
        if not are_grids_equal(apply_program(program_table[index], input_grid), target):
            weights[index] = 0
