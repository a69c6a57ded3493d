"""The base class of all sources of puzzles, and the arrays that they fill."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.families import ARC
from o2arc_gym.grids import EMPTY, NUM_COLORS, Grid, IntArray, Shape, get_grid_shape, validate_int
from o2arc_gym.jit import copy_bytes, get_row_pointer, inlined, kernel, offset_pointer, randint
from o2arc_gym.puzzles import Puzzle

if TYPE_CHECKING:
    from o2arc_gym.arc.task import ArcTask
    from o2arc_gym.tasks.task import Task

Streams = NDArray[np.uint64]
"""The state of one random number generator for each row of a table, shape (N,)."""


class PuzzleTable(NamedTuple):
    """N puzzles as arrays, padded with ``EMPTY`` to one frame.

    Attributes:
        inputs: uint8, shape (N, H, W).
        targets: uint8, shape (N, H, W).
        task_index: Each puzzle's index in its source's ``tasks``, or -1 if that is unknown;
            int64, shape (N,).
    """

    inputs: Grid
    targets: Grid
    task_index: IntArray

    @classmethod
    def allocate_empty(cls, count: int, frame: Shape) -> Self:
        """Allocate a table of ``count`` rows, whose grids of shape ``frame`` are all ``EMPTY``."""
        inputs, targets = np.full((2, count, *frame), EMPTY, np.uint8)
        return cls(inputs, targets, np.zeros(count, np.int64))


@inlined
def write_grid(grids: Grid, row: int, grid: Grid) -> None:
    """Copy the contiguous (H, W) ``grid`` to ``grids[row]``, in a kernel. Shapes are unchecked."""
    copy_bytes(get_row_pointer(grids, row), offset_pointer(grid, 0), grid.size)


@kernel
def sample_indices(rows: IntArray, streams: Streams, count: int, out: IntArray) -> None:
    """Sample one uniform index for each of ``rows``.

    Args:
        rows: Indices into ``streams`` and ``out``.
        streams: Shape (N,). Those of ``rows`` are advanced.
        count: The exclusive upper bound of the sampled indices.
        out: int64, shape (N,). It is written at ``rows``.
    """
    for row in rows:
        out[row] = randint(offset_pointer(streams, row), 0, count - 1)


def create_streams(seed: int | Sequence[int], count: int) -> Streams:
    """Create independent random streams.

    Args:
        seed: The entropy of a NumPy ``SeedSequence``.
        count: The number of streams. The result for a smaller count is a prefix of this one.

    Returns:
        uint64, shape (``count``,).
    """
    return np.asarray(np.random.SeedSequence(seed).generate_state(count, np.uint64))


class Source:
    """The distribution of an env's puzzles.

    A subclass sets ``frame``, ``split`` and ``tasks``, and implements ``draw_puzzles`` and
    ``get_demonstrations``.

    Attributes:
        frame: The (height, width) of the env's grids.
        split: "train", "test" or "validation"; empty for an arbitrary list of puzzles.
        tasks: The tasks that the puzzles belong to.
        puzzles: Every puzzle of a finite source; empty for a generator.
        padded: Whether puzzles may be smaller than ``frame``.
        resizable: Whether the editor is resizable. If so, ``frame`` is square, padded, and
            independent of the targets.
        shows_target: Whether the target is a goal: observed, and rewarded as soon as it is reached.
        demonstration_shape: The bounding shape of all demonstrations of real tasks.
    """

    frame: Shape
    split: str
    tasks: Sequence[Task | ArcTask]
    puzzles: Sequence[Puzzle] = ()
    padded = False
    resizable = False
    shows_target = False
    demonstration_shape: Shape = (1, 1)

    def draw_puzzles(
        self, rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, task_index: IntArray
    ) -> None:
        """Sample one puzzle for each of ``rows``, into the arrays of a ``PuzzleTable``.

        Args:
            rows: The indices of the rows to write.
            streams: Shape (N,). Each row's puzzle depends only on its stream, which is advanced.
            inputs: uint8, shape (N, *``frame``). It is written at ``rows``.
            targets: Like ``inputs``.
            task_index: int64, shape (N,). A source with several tasks writes it at ``rows``.
        """
        raise NotImplementedError

    def get_demonstrations(self, shape: Shape) -> Sequence[Sequence[Puzzle]]:
        """Return a deterministic list of train puzzles for each of ``tasks``, as demonstrations.

        Args:
            shape: The (height, width) of the puzzles, if they are generated on a fixed canvas.
        """
        raise NotImplementedError

    @property
    def step_limit(self) -> int:
        """The steps that suffice to paint any target, and to reach any shape if resizable.

        Each cell takes at most one move, nine ``next_color`` and one ``fill``.
        """
        painting_steps = (NUM_COLORS + 1) * self.frame[0] * self.frame[1] + 1
        return painting_steps + 2 * self.resizable_frame

    @property
    def resizable_frame(self) -> int:
        """The side of the frame if the editor is resizable, and else 0, as in ``Episode.frame``."""
        return self.frame[0] if self.resizable else 0

    def sample(self, count: int, seed: int = 0, run_length: int = 1) -> list[Puzzle]:
        """Sample a seeded list of puzzles.

        Args:
            count: The number of puzzles. The list for a smaller count is a prefix of this one.
            seed: A non-negative integer.
            run_length: The number of consecutive puzzles that share a task. A subclass with several
                tasks overrides this method to apply it.

        Returns:
            The puzzles, without padding.

        Raises:
            ValueError: If ``seed`` is invalid.
        """
        table = PuzzleTable.allocate_empty(count, self.frame)
        streams = create_streams(validate_int(seed, "seed", 0), count)
        self.draw_puzzles(np.arange(count), streams, *table)
        return self.convert_to_puzzles(table, self.split)

    def convert_to_puzzles(self, table: PuzzleTable, split: str) -> list[Puzzle]:
        """Convert an unpadded ``table`` to puzzles, labelled with their task ids and ``split``."""
        return [
            Puzzle(input_grid, target, self.tasks[index].id, split)
            for input_grid, target, index in zip(*table, strict=True)
        ]

    def convert_to_table(self, puzzles: Sequence[Puzzle]) -> PuzzleTable:
        """Convert puzzles to a table in this source's frame.

        Args:
            puzzles: Puzzles with validated grids and known targets.

        Raises:
            ValueError: If ``check_puzzle`` rejects a puzzle.
        """
        table = PuzzleTable.allocate_empty(len(puzzles), self.frame)
        for row, puzzle in enumerate(puzzles):
            self.check_puzzle(puzzle, "the puzzle")
            for grids, grid in ((table.inputs, puzzle.input), (table.targets, puzzle.target)):
                height, width = grid.shape
                grids[row, :height, :width] = grid
            table.task_index[row] = self.find_task_index(puzzle)
        return table

    @cached_property
    def puzzle_table(self) -> PuzzleTable:
        """``puzzles`` as a table."""
        return self.convert_to_table(self.puzzles)

    def supports_shape(self, shape: Shape) -> bool:
        """Return whether the env supports a canvas whose (height, width) is ``shape``."""
        is_within_frame = shape[0] <= self.frame[0] and shape[1] <= self.frame[1]
        return shape == self.frame or (self.padded and is_within_frame)

    def check_puzzle(self, puzzle: Puzzle, name: str) -> None:
        """Check that the env supports the shapes of a puzzle.

        Args:
            puzzle: A puzzle with validated grids and a known target.
            name: What the error message calls the puzzle.

        Raises:
            ValueError: If a grid does not fit, or the two shapes differ on a fixed canvas.
        """
        if puzzle.input.shape != puzzle.target.shape and not self.resizable:
            raise ValueError(
                f"{name} has an input of shape {puzzle.input.shape} and an answer of shape "
                f"{puzzle.target.shape}, but this env's canvas is fixed; play it in {ARC.env_id}"
            )
        for grid in puzzle:
            self.check_grid_shape(grid, name)

    def check_grid_shape(self, grid: Grid, name: str) -> Grid:
        """Check that the env supports the shape of a grid.

        Args:
            grid: A validated grid, shape (H, W).
            name: What the error message calls the grid.

        Returns:
            ``grid``.

        Raises:
            ValueError: If the shape is not supported. The message names a ``size`` that would be.
        """
        shape = get_grid_shape(grid)
        if not self.supports_shape(shape):
            required_size = max(shape) if self.resizable else shape
            qualifier = "up to " if self.padded else ""
            raise ValueError(
                f"{name} is {shape[0]}x{shape[1]}, but this env supports {qualifier}"
                f"{self.frame[0]}x{self.frame[1]}; make it with size={required_size}"
            )
        return grid

    def find_task_index(self, puzzle: Puzzle) -> int:
        """Find the task of ``puzzle``.

        Returns:
            The index in ``tasks`` of the only task, or else of the only task with the puzzle's id,
            or else of the first candidate that is consistent with its grids; -1 if there is none.
        """
        candidates: Sequence[int] = range(len(self.tasks))
        if puzzle.task_id and len(candidates) > 1:
            candidates = self.task_indices_by_id.get(puzzle.task_id, ())
        if len(candidates) == 1:
            return candidates[0]
        return next((index for index in candidates if self.tasks[index].matches_puzzle(puzzle)), -1)

    @cached_property
    def task_indices_by_id(self) -> dict[str, list[int]]:
        """The indices in ``tasks`` for each task id, including the ids in ``real_tasks``."""
        indices: dict[str, list[int]] = {}
        for index, task in enumerate(self.tasks):
            for task_id in (task.id, *getattr(task, "real_tasks", ())):
                indices.setdefault(task_id, []).append(index)
        return indices

    def complete_puzzle(self, puzzle: Puzzle) -> Puzzle:
        """Complete a user's puzzle.

        Args:
            puzzle: A puzzle with validated grids. Its target and task id are optional.

        Returns:
            The puzzle with a target, and with a task id if its task can be determined.

        Raises:
            ValueError: If the target is None and no task's rule computes it.
        """
        index = self.find_task_index(puzzle)
        task = self.tasks[index] if index >= 0 else None
        if puzzle.target is None:
            if task is None:
                raise ValueError(
                    "target is missing, and this env has no single rule to compute it; "
                    "give a target too"
                )
            puzzle = replace(puzzle, target=task.compute_target(puzzle.input))
        if task is None or puzzle.task_id:
            return puzzle
        return task.label_puzzle(puzzle)
