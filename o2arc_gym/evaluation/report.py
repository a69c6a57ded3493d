"""The result of ``score``: per-task scores, errors, and the Kaggle submission."""

import json
import math
from dataclasses import dataclass

import numpy as np

from o2arc_gym.arc.task import ArcTask
from o2arc_gym.evaluation.attempts import Answer
from o2arc_gym.io.documents import JsonValue
from o2arc_gym.io.files import PathLike, atomic_write

type SubmissionEntry = dict[str, list[list[int]]]
"""The grids for one test input, under "attempt_1", "attempt_2" and so on."""

_PLACEHOLDER_GRID = [[0, 0], [0, 0]]  # as in Kaggle's sample submission
_MIN_SUBMISSION_ATTEMPTS = 2


@dataclass(frozen=True, repr=False)
class Report:
    """A solver's answers to a list of tasks, and their score.

    Attributes:
        tasks: The tasks.
        answers: By task id, one answer per test input.
        attempts: The number of attempts that count for each test input.
        resumed_count: The number of answers that were read from ``out`` instead of computed.
    """

    tasks: list[ArcTask]
    answers: dict[str, list[Answer]]
    attempts: int
    resumed_count: int = 0

    @property
    def per_task(self) -> dict[str, float | None]:
        """By task id, the fraction of test pairs solved; None if a target is unknown."""
        return {task.id: self._compute_task_score(task) for task in self.tasks}

    def _compute_task_score(self, task: ArcTask) -> float | None:
        if any(pair.target is None for pair in task.test):
            return None
        successes = [
            any(np.array_equal(grid, pair.target) for grid in answer.grids)
            for pair, answer in zip(task.test, self.answers[task.id], strict=True)
        ]
        return sum(successes) / len(successes)

    @property
    def _known_scores(self) -> list[float]:
        return [score for score in self.per_task.values() if score is not None]

    @property
    def score(self) -> float:
        """The mean of ``per_task`` over the tasks whose targets are known; NaN if there is none."""
        scores = self._known_scores
        return sum(scores) / len(scores) if scores else math.nan

    @property
    def errors(self) -> dict[str, str]:
        """The error message of each answer that has one, under "<task id> test <index>"."""
        return {
            f"{task_id} test {index}": answer.error
            for task_id, answers in self.answers.items()
            for index, answer in enumerate(answers)
            if answer.error
        }

    def build_submission(self) -> dict[str, list[SubmissionEntry]]:
        """Convert the answers to Kaggle's format.

        Returns:
            By task id, one entry per test input. Kaggle requires every attempt, so a missing one
            repeats the first, or is a black 2x2 grid if there is none.
        """
        return {
            task_id: [self._build_entry(answer) for answer in answers]
            for task_id, answers in self.answers.items()
        }

    def _build_entry(self, answer: Answer) -> SubmissionEntry:
        grids = [grid.tolist() for grid in answer.grids] or [_PLACEHOLDER_GRID]
        missing_count = max(self.attempts, _MIN_SUBMISSION_ATTEMPTS) - len(grids)
        grids += [grids[0]] * missing_count
        return {f"attempt_{number}": grid for number, grid in enumerate(grids, 1)}

    def save_submission(
        self, path: PathLike = "submission.json", *, overwrite: bool = False
    ) -> None:
        """Write the result of ``build_submission`` as JSON, atomically.

        Args:
            path: The output file.
            overwrite: Replace ``path`` if it exists.

        Raises:
            FileExistsError: If ``path`` exists and ``overwrite`` is false.
        """
        with atomic_write(path, overwrite) as file:
            file.write(json.dumps(self.build_submission()).encode())

    def to_json(self) -> dict[str, JsonValue]:
        """Return the scores, errors and counts as JSON values. A NaN score is None."""
        return {
            "score": None if math.isnan(self.score) else self.score,
            "attempts": self.attempts,
            "per_task": self.per_task,
            "errors": self.errors,
            "resumed_count": self.resumed_count,
        }

    def __repr__(self) -> str:
        scores = self._known_scores
        clauses = []
        if scores:
            unit = "attempts" if self.attempts > 1 else "attempt"
            clauses.append(
                f"score {self.score:.2%}: {sum(scores):.4g} of {len(scores):,} tasks, "
                f"with {self.attempts} {unit}"
            )
        unscored_count = len(self.tasks) - len(scores)
        if unscored_count:
            clauses.append(f"{unscored_count:,} tasks have no answers to compare")
        if self.resumed_count:
            clauses.append(f"{self.resumed_count:,} answers were resumed from an earlier call")
        errors = self.errors
        if errors:
            pair_name, message = next(iter(errors.items()))
            clauses.append(
                f"the solver failed on {len(errors):,} pairs, as on {pair_name}: {message}"
            )
        return "; ".join(clauses)
