"""The file in which ``benchmark`` stores finished runs."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import override

from agents.benchmarking.executor import Outcome, RunStore
from agents.benchmarking.learners import align_defaults
from agents.benchmarking.runs import Run
from agents.benchmarking.scores import Scores
from o2arc_gym.io.documents import parse_object
from o2arc_gym.io.files import PathLike
from o2arc_gym.io.result_file import Contents, History


class ScoresFile(RunStore[Run, Scores]):
    """``Scores`` in their JSON format, with the file's history in ``notes``.

    Args:
        out: The file's path, or None to store nothing.
        empty_scores: The settings, with None for each requested label and seed.
        resume: Continue an existing file.
        overwrite: Replace an existing file.
    """

    def __init__(
        self, out: PathLike | None, empty_scores: Scores, *, resume: bool, overwrite: bool
    ) -> None:
        super().__init__(out, resume=resume, overwrite=overwrite)
        self.results = empty_scores

    @override
    def open_results(self) -> None:
        """Create or resume the file, and merge its scores into ``results``."""
        self.results = self.open(self._get_settings(self.results), self.results)

    @override
    def has_result(self, run: Run) -> bool:
        """Return whether every label of ``run`` has a rate for its seed."""
        labels = run.task.list_labels(run.split)
        return all(self.results.per_task[label][run.seed] is not None for label in labels)

    @override
    def add_result(self, run: Run, outcome: Outcome) -> None:
        """Add the success rates and the training time in ``outcome``."""
        per_task = {label: list(rates) for label, rates in self.results.per_task.items()}
        for label, rate in outcome.measurements["rates"].items():
            per_task[label][run.seed] = rate
        self.results = replace(self.results, per_task=per_task)
        self.results.notes["seconds"][run.id] = outcome.measurements["seconds"]

    @override
    def record_failure(self, run: Run) -> str:
        """Store and return a message with the method, task and seed of ``run``."""
        message = f"{self.results.method} failed on {run.task.name} with seed {run.seed}"
        self.results.notes["error"] = message
        return message

    @override
    def read_contents(self, path: Path) -> Contents[Scores]:
        """Parse ``path``, or raise ``ValueError``."""
        scores = Scores.load(path)
        try:
            history = History.from_json(scores.notes)
            parse_object(scores.notes.get("seconds", {}), "seconds")
        except ValueError as error:
            raise ValueError(f"cannot read {path} as scores from benchmark: {error}") from None
        return Contents(self._get_settings(scores), history, scores)

    @override
    def write_contents(self, path: Path, contents: Contents[Scores]) -> None:
        """Replace ``path`` atomically."""
        notes = contents.results.notes | contents.history.to_json()
        replace(contents.results, notes=notes).save(path, overwrite=True)

    @override
    def merge_results(self, stored: Scores, new: Scores) -> Scores:
        """Return the union of both; where both have a rate, the ``stored`` one is kept."""
        per_task = {}
        for label in dict.fromkeys([*stored.per_task, *new.per_task]):
            pairs = zip_longest(stored.per_task.get(label, ()), new.per_task.get(label, ()))
            per_task[label] = [
                new_rate if stored_rate is None else stored_rate for stored_rate, new_rate in pairs
            ]
        seconds = new.notes.get("seconds", {}) | stored.notes.get("seconds", {})
        notes = {key: value for key, value in stored.notes.items() if key != "error"}
        return replace(new, per_task=per_task, notes=notes | new.notes | {"seconds": seconds})

    def _get_settings(self, scores: Scores) -> dict[str, object]:
        """Return the values that must be equal for ``scores`` to be merged with ``results``."""
        learner = scores.notes.get("learner")
        if not isinstance(learner, dict):
            learner = None  # release 0.2.0 stored a hash of the learner's code, which is ignored
        return {
            "suite": scores.suite,
            "split": scores.split,
            "version": scores.version,
            "method": scores.method,
            "track": scores.track,
            "learner": align_defaults(learner, self.results.notes["learner"]),
        }
