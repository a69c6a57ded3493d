"""Finite sources: an explicit list of puzzles, or the pairs of real tasks."""

import reprlib
from collections.abc import Sequence
from dataclasses import replace
from typing import override

import numpy as np

from o2arc_gym.arc.catalog import TasksLike, load_tasks
from o2arc_gym.arc.mini_arc_ids import MINI_ARC_IDS
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.families import EpisodeSummary
from o2arc_gym.grids import (
    MAX_SIDE,
    Grid,
    GridLike,
    IntArray,
    Shape,
    SizeLike,
    compute_bounding_shape,
    validate_frame,
    validate_int,
    validate_shape,
)
from o2arc_gym.jit import kernel, offset_pointer, randint
from o2arc_gym.puzzles import Puzzle, validate_puzzle
from o2arc_gym.sources.source import Source, Streams, write_grid
from o2arc_gym.sources.splits import validate_split


class PuzzleList(Source):
    """The uniform distribution over a list of puzzles.

    Args:
        puzzles: ``Puzzle`` records or (input, target) pairs, with known targets.
        template: A source whose tasks, demonstrations and editor type are copied. Its frame is
            copied if it is resizable or supports every puzzle; otherwise the frame is the
            bounding shape.

    Raises:
        ValueError: If a puzzle is invalid.
    """

    def __init__(
        self, puzzles: Sequence[Sequence[GridLike]], template: Source | None = None
    ) -> None:
        valid_puzzles = [
            validate_puzzle(puzzle, f"puzzle {index}") for index, puzzle in enumerate(puzzles)
        ]
        shapes = {puzzle.target.shape for puzzle in valid_puzzles}
        self.frame = compute_bounding_shape(shapes)
        self.padded = len(shapes) > 1
        self.split = ""
        self.tasks = []
        self._template = template
        if template is not None:
            self.tasks = template.tasks
            self.demonstration_shape = template.demonstration_shape
            self.shows_target = template.shows_target
            self.resizable = template.resizable
            if template.resizable or all(map(template.supports_shape, shapes)):
                self.frame = template.frame
                self.padded = template.padded
        elif any(puzzle.resizable for puzzle in valid_puzzles):
            self._set_resizable_frame(MAX_SIDE)
        self.puzzles = [replace(puzzle, resizable=self.resizable) for puzzle in valid_puzzles]

    def _set_resizable_frame(self, side: int) -> None:
        self.frame = (side, side)
        self.padded = True
        self.resizable = True

    @override
    def draw_puzzles(
        self, rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, task_index: IntArray
    ) -> None:
        """Sample a puzzle, with replacement, for each of ``rows``. See ``Source.draw_puzzles``."""
        _copy_random_puzzles(rows, streams, *self.puzzle_table, inputs, targets, task_index)

    @override
    def get_demonstrations(self, shape: Shape) -> Sequence[Sequence[Puzzle]]:
        """Return the demonstrations of the source ``template``; none if there is no such source."""
        return self._template.get_demonstrations(shape) if self._template else []

    @override
    def find_task_index(self, puzzle: Puzzle) -> int:
        """Find the index of the task of ``puzzle``, delegating to ``template`` if given."""
        return (
            self._template.find_task_index(puzzle)
            if self._template
            else super().find_task_index(puzzle)
        )

    @override
    def sample(self, count: int, seed: int = 0, run_length: int = 1) -> list[Puzzle]:
        """Sample up to ``count`` puzzles without replacement, and return them in list order."""
        rng = np.random.default_rng(validate_int(seed, "seed", 0))
        indices = rng.permutation(len(self.puzzles))[:count]
        return [self.puzzles[index] for index in np.sort(indices)]


class RealTaskSource(PuzzleList):
    """The pairs of real tasks. Both splits have the same frame, and so the same spaces.

    Args:
        tasks: What ``load_tasks`` accepts.
        split: "train" for the demonstrations, or "test" for the test pairs.
        size: The frame. The default is 30 if ``resizable``, and else the inputs' bounding shape.
        resizable: Whether the editor is resizable.

    Raises:
        ValueError: If the split has no pairs or lacks a target, or a pair does not fit the frame.
    """

    tasks: Sequence[ArcTask]

    def __init__(
        self,
        tasks: TasksLike,
        split: str = "train",
        size: SizeLike | None = None,
        resizable: bool = False,
    ) -> None:
        self.split = validate_split(split)
        self.tasks = load_tasks(tasks)
        self._template = None
        if split == "validation":
            raise ValueError("real tasks have no validation split; hold out some of the tasks")
        self.puzzles = [
            replace(puzzle, resizable=resizable)
            for task in self.tasks
            for puzzle in task.get_pairs(split)
        ]
        if not self.puzzles:
            task_ids = [task.id for task in self.tasks]
            raise ValueError(f"the tasks {reprlib.repr(task_ids)} have no {split} pairs")
        if resizable:
            self._set_resizable_frame(validate_frame(MAX_SIDE if size is None else size))
        else:
            shapes = {pair.input.shape for task in self.tasks for pair in task.train + task.test}
            self.frame = compute_bounding_shape(shapes) if size is None else validate_shape(size)
            self.padded = shapes != {self.frame}
        self.demonstration_shape = self.frame
        demonstrations = [pair for task in self.tasks for pair in task.train]
        for puzzle in [*self.puzzles, *demonstrations]:
            self.check_puzzle(puzzle, f"a puzzle of task {puzzle.task_id}")

    @override
    def get_demonstrations(self, shape: Shape) -> list[list[Puzzle]]:
        """Return each task's demonstrations. ``shape`` is ignored."""
        return [task.train for task in self.tasks]


def infer_mini_arc_arguments(summary: EpisodeSummary) -> dict[str, object] | None:
    """Return the env's arguments if ``summary`` has only Mini-ARC on a fixed canvas, or None."""
    if summary.resizable or not summary.task_ids <= set(MINI_ARC_IDS):
        return None
    return {"split": summary.split}


@kernel
def _copy_random_puzzles(
    rows: IntArray,
    streams: Streams,
    all_inputs: Grid,
    all_targets: Grid,
    all_task_indices: IntArray,
    inputs: Grid,
    targets: Grid,
    task_index: IntArray,
) -> None:
    for row in rows:
        index = randint(offset_pointer(streams, row), 0, len(all_inputs) - 1)
        write_grid(inputs, row, all_inputs[index])
        write_grid(targets, row, all_targets[index])
        task_index[row] = all_task_indices[index]
