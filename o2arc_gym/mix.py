"""``O2ARC-Mix-v0``: each puzzle comes from one of several generated tasks."""

from collections.abc import Sequence
from typing import override

from o2arc_gym.families import MIX, EpisodeSummary
from o2arc_gym.grids import Grid, IntArray, SizeLike, compute_bounding_shape
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.registry import get_task, list_generated_tasks
from o2arc_gym.sources.generated import GeneratedSource
from o2arc_gym.sources.source import Streams, sample_indices
from o2arc_gym.tasks import PAPER_TASKS
from o2arc_gym.tasks.task import Task


class MixSource(GeneratedSource):
    """A uniform mixture of generated tasks, all at one size.

    Args:
        tasks: One or more tasks that are not resizable.
        split: "train", "test" or "validation".
        size: A side or a (height, width) pair. The default is the first task's.

    Raises:
        ValueError: If ``tasks`` is empty, or a task is resizable or does not support ``size``.
    """

    def __init__(
        self, tasks: Sequence[Task], split: str = "train", size: SizeLike | None = None
    ) -> None:
        if not tasks:
            raise ValueError("tasks is empty; expected the names of one or more generated tasks")
        for task in tasks:
            if task.resizable:
                raise ValueError(
                    f"{task.name} is resizable, and {MIX.name} has a fixed canvas; "
                    f"use {task.env_id} instead"
                )
        super().__init__(tasks[0], split, size)
        self.tasks = list(tasks)
        self._task_sources = [GeneratedSource(task, split, self.frame) for task in tasks]

    @override
    def draw_puzzles(
        self, rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, task_index: IntArray
    ) -> None:
        """Sample a task for each of ``rows``, then a puzzle of it. See ``Source.draw_puzzles``."""
        sample_indices(rows, streams, len(self.tasks), task_index)
        for index, source in enumerate(self._task_sources):
            source.draw_puzzles(
                rows[task_index[rows] == index], streams, inputs, targets, task_index
            )

    @override
    def sample(self, count: int, seed: int = 0, run_length: int = 1) -> list[Puzzle]:
        """Sample as ``Source.sample`` does; with ``run_length`` above 1, tasks are round-robin."""
        if run_length == 1:
            return super().sample(count, seed)
        puzzles_by_task = [source.sample(count, seed) for source in self._task_sources]
        return [
            puzzles_by_task[(seed + index // run_length) % len(self.tasks)][index]
            for index in range(count)
        ]


def create_mix_source(
    tasks: str | Sequence[str] | None, split: str, size: SizeLike | None
) -> MixSource:
    """Create the source of ``O2ARC-Mix-v0``.

    Args:
        tasks: One or more names or env ids of generated tasks. None is the paper's four tasks.
        split: "train", "test" or "validation".
        size: A side or a (height, width) pair. None is the first task's size.

    Raises:
        ValueError: If a task is unknown, or ``MixSource`` rejects it.
    """
    if tasks is None:
        tasks = PAPER_TASKS
    names = [tasks] if isinstance(tasks, str) else tasks
    return MixSource([get_task(name) for name in names], split, size)


def infer_mix_arguments(summary: EpisodeSummary) -> dict[str, object] | None:
    """Return the env's arguments if all tasks in ``summary`` are generated and fixed, or None."""
    env_ids = {task.id: task.env_id for task in list_generated_tasks() if not task.resizable}
    if summary.resizable or not summary.task_ids <= env_ids.keys():
        return None
    return {
        "tasks": [env_ids[task_id] for task_id in sorted(summary.task_ids)],
        "size": compute_bounding_shape(summary.shapes),
    }
