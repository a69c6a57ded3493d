"""The result of ``evaluate``: each attempt, the success rate and its confidence interval."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from o2arc_gym.evaluation.intervals import compute_cluster_margins
from o2arc_gym.grids import Grid, validate_grid
from o2arc_gym.io.documents import JsonValue
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.registry import Recipe
from o2arc_gym.sources.splits import hash_layout, split_of


@dataclass(frozen=True, eq=False)
class Attempt:
    """One evaluation episode.

    Attributes:
        puzzle: The puzzle.
        grid: The final grid, without padding.
        actions: The policy's actions: integers, or the tool actions or commands of its wrappers.
        submitted: Whether the episode terminated, as opposed to being truncated.
    """

    puzzle: Puzzle
    grid: Grid
    actions: list[Any]
    submitted: bool

    @property
    def task_id(self) -> str:
        """The id of the puzzle's task; empty for a custom pair that matches no task of the env."""
        return self.puzzle.task_id

    @property
    def input(self) -> Grid:
        """The puzzle's input grid."""
        return self.puzzle.input

    @property
    def target(self) -> Grid:
        """The puzzle's target grid."""
        return self.puzzle.target

    @cached_property
    def success(self) -> bool:
        """Whether the episode terminated with the grid equal to the target."""
        return self.submitted and np.array_equal(self.grid, self.target)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A policy's results on a list of puzzles.

    Attributes:
        recipe: The env's id and arguments.
        protocol: The name of the evaluation protocol, such as "in the env" or "imagined".
        attempts: One attempt per puzzle, in the order of the list.
        left_out: The number of real test pairs excluded because the policy was trained on them.
    """

    recipe: Recipe
    protocol: str
    attempts: list[Attempt]
    left_out: int = 0

    @property
    def env_id(self) -> str:
        """The env's Gymnasium id."""
        return self.recipe.env_id

    @property
    def episodes(self) -> int:
        """The number of attempts."""
        return len(self.attempts)

    @property
    def successes(self) -> int:
        """The number of successful attempts."""
        return sum(attempt.success for attempt in self.attempts)

    @property
    def success_rate(self) -> float:
        """The fraction of attempts that succeeded; NaN if there is none."""
        return self.successes / self.episodes if self.attempts else math.nan

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of this policy's ``success_rate``; it excludes training variance.

        Puzzles with the same layout count as one cluster. If the puzzles come from several tasks
        that ``tasks=`` did not select, each task is one cluster.
        """
        if not self.attempts:
            return 0.0, 1.0
        rates = [sum(outcomes) / len(outcomes) for outcomes in self._clusters]
        sizes = [len(outcomes) for outcomes in self._clusters]
        return compute_cluster_margins(rates, sizes).to_interval(self.success_rate)

    @property
    def _has_sampled_tasks(self) -> bool:
        """Whether the tasks are a sample, as opposed to one task or the caller's selection."""
        task_ids = {attempt.task_id for attempt in self.attempts if attempt.task_id}
        return len(task_ids) > 1 and self.recipe.kwargs.get("tasks") is None

    @cached_property
    def _clusters(self) -> list[list[bool]]:
        """Each attempt's success, grouped into the independent units of ``interval``."""
        has_sampled_tasks = self._has_sampled_tasks
        clusters: dict[str | tuple[int, ...], list[bool]] = defaultdict(list)
        for attempt in self.attempts:
            if has_sampled_tasks and attempt.task_id:
                clusters[attempt.task_id].append(attempt.success)
            else:
                grids = (attempt.input, attempt.target)
                layouts = tuple(int(hash_layout(validate_grid(grid))) for grid in grids)
                clusters[layouts].append(attempt.success)
        return list(clusters.values())

    @property
    def mean_steps(self) -> float:
        """The mean action count of all attempts, including ``END``; NaN if there is none."""
        step_count = sum(len(attempt.actions) for attempt in self.attempts)
        return step_count / self.episodes if self.attempts else math.nan

    @property
    def per_task(self) -> dict[str, float]:
        """The success rate by task id."""
        outcomes_by_task = defaultdict(list)
        for attempt in self.attempts:
            outcomes_by_task[attempt.task_id].append(attempt.success)
        return {
            task_id: sum(outcomes) / len(outcomes) for task_id, outcomes in outcomes_by_task.items()
        }

    @property
    def failures(self) -> list[Puzzle]:
        """The puzzles of the failed attempts, which ``evaluate`` accepts as ``puzzles``."""
        return [attempt.puzzle for attempt in self.attempts if not attempt.success]

    @property
    def test_split(self) -> Self:
        """The result restricted to the puzzles whose input layout is in the test split."""
        attempts = [attempt for attempt in self.attempts if split_of(attempt.input) == "test"]
        return replace(self, attempts=attempts)

    def to_json(self) -> dict[str, JsonValue]:
        """Return the env, the protocol and the aggregate statistics as JSON values."""
        return {
            "env_id": self.env_id,
            "env_kwargs": self.recipe.kwargs,
            "protocol": self.protocol,
            "episodes": self.episodes,
            "successes": self.successes,
            "success_rate": self.success_rate,
            "interval": self.interval,
            "mean_steps": self.mean_steps,
            "left_out": self.left_out,
        }

    def __repr__(self) -> str:
        low, high = self.interval
        unit = "task" if self._has_sampled_tasks else "layout"
        cluster_count = len(self._clusters)
        sample = f"{cluster_count:,} {unit}{'' if cluster_count == 1 else 's'}"
        text = (
            f"{self.env_id}, {self.protocol}: solved {self.successes:,} of {self.episodes:,}, "
            f"{self.success_rate:.2%} (95% interval {low:.2%} to {high:.2%} from {sample}), "
            f"{self.mean_steps:.1f} steps on average"
        )
        if self.left_out:
            text += f"; left out {self.left_out:,} test pairs that it was trained on"
        return text
