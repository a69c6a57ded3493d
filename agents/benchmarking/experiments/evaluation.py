"""What the experiments measure after training."""

import gzip
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import cast, override

import torch

import agents
import o2arc_gym
from agents.benchmarking.runs import Evaluation, Record, Run, Workspace
from agents.benchmarking.suites import BenchmarkTask, Model
from o2arc_gym.grids import Pair, format_grid
from o2arc_gym.io.documents import parse_grid, parse_json, parse_object
from o2arc_gym.puzzles import Puzzle

FAILURE_CAUSES = ("action", "grid")
"""Why an imagined rollout fails: a wrong action, or a wrong predicted grid."""

_AUTHORS_TEST_SETS = {
    "DiagonalFlip": "authors_test_diagonal_flip.jsonl.gz",
    "Stretch": "authors_test_stretch.jsonl.gz",
}
_FAILURE_EXAMPLE_COUNT = 2
_EXTERNAL_MAX_STEPS = 300


@dataclass(frozen=True)
class ExperimentEvaluation(Evaluation):
    """Success counts of an agent from ``agents.train``.

    Attributes:
        imagined: Also evaluate under the paper's protocol, and classify its failures.
        real: Also evaluate on the pairs of the real tasks behind the generator; with
            ``imagined``, also on the authors' test set if the reference data is given.
    """

    imagined: bool = False
    real: bool = False

    @override
    def get_settings(self) -> Record:
        """Return the fields."""
        return {"imagined": self.imagined, "real": self.real}

    @override
    def get_reference_path(self, task: BenchmarkTask) -> str | None:
        """Return the file name of the authors' test set for ``task``, if it is evaluated."""
        return _AUTHORS_TEST_SETS.get(task.env_name) if self.real and self.imagined else None

    @override
    def prepare_run(self, run: Run) -> None:
        """Limit the process to one PyTorch thread, and fail early if real tasks are missing."""
        torch.set_num_threads(1)
        if self.real:
            _load_real_pairs(run.task.env_name)

    @override
    def measure_model(self, model: Model, run: Run, workspace: Workspace) -> Record:
        """Evaluate an agent. With ``real`` and seed 0, also save it for the classifier baseline.

        Args:
            model: An ``agents.Policy``.
            run: The run that trained it.
            workspace: Contains the reference data, if any, and receives the checkpoint.

        Returns:
            [successes, episodes] under "env", "imagined", and "SET PROTOCOL" with or without
            ", test split"; the "failures" by cause; and the "checkpoint" path.
        """
        policy = cast("agents.Policy", model)
        env_result = run.task.evaluate_policy(policy, run.seed, run.split)
        measurements: Record = {"env": _get_counts(env_result)}
        if self.imagined:
            imagined_result = run.task.evaluate_policy(
                policy, run.seed, run.split, evaluate=agents.evaluate_imagined
            )
            measurements["imagined"] = _get_counts(imagined_result)
            measurements["failures"] = _classify_failures(env_result, imagined_result)
        if self.real:
            measurements |= self._evaluate_external_pairs(policy, run.task, workspace.directory)
            if run.seed == 0:
                measurements["checkpoint"] = run.get_checkpoint_path(workspace.device)
                policy.save(workspace.directory / measurements["checkpoint"], overwrite=True)
        return measurements

    def _evaluate_external_pairs(
        self, policy: agents.Policy, task: BenchmarkTask, directory: Path
    ) -> Record:
        pair_sets: dict[str, list[Puzzle] | list[Pair]] = {"real": _load_real_pairs(task.env_name)}
        reference_path = self.get_reference_path(task)
        if reference_path and (directory / reference_path).exists():
            pair_sets["authors"] = _read_authors_pairs(directory / reference_path)
        protocols: dict[str, Callable[..., o2arc_gym.Result]] = {"env": o2arc_gym.evaluate}
        if self.imagined:
            protocols["imagined"] = agents.evaluate_imagined
        measurements = {}
        for set_name, pairs in pair_sets.items():
            if not pairs:
                continue
            for protocol_name, evaluate in protocols.items():
                result = evaluate(
                    policy,
                    task.env_name,
                    puzzles=pairs,
                    max_steps=_EXTERNAL_MAX_STEPS,
                    include_seen=True,  # so that all runs are scored on the same pairs
                )
                metric = f"{set_name} {protocol_name}"
                measurements[metric] = _get_counts(result)
                measurements[f"{metric}, test split"] = _get_counts(result.test_split)
        return measurements


def _get_counts(result: o2arc_gym.Result) -> list[int]:
    return [result.successes, result.episodes]


def _classify_failures(env_result: o2arc_gym.Result, imagined_result: o2arc_gym.Result) -> Record:
    """Group the imagined failures by cause.

    Both protocols take the same actions until a predicted state is wrong, so a puzzle that is
    solved in the env fails because of a predicted grid.
    """
    failures: dict[str, list[list[str]]] = {cause: [] for cause in FAILURE_CAUSES}
    for env_attempt, attempt in zip(env_result.attempts, imagined_result.attempts, strict=True):
        if not attempt.success:
            grids = [format_grid(grid) for grid in (attempt.input, attempt.target, attempt.grid)]
            failures["grid" if env_attempt.success else "action"].append(grids)
    return {
        cause: {"count": len(examples), "examples": examples[:_FAILURE_EXAMPLE_COUNT]}
        for cause, examples in failures.items()
    }


def _load_real_pairs(env_name: str) -> list[Puzzle]:
    real_tasks = o2arc_gym.load_tasks(o2arc_gym.get_task(env_name).real_tasks)
    return [pair for task in real_tasks for pair in task.train + task.test]


def _read_authors_pairs(path: Path) -> list[Pair]:
    lines = gzip.decompress(path.read_bytes()).splitlines()
    records = (parse_object(parse_json(line), str(path)) for line in lines)
    return [
        (parse_grid(record.get("input"), "input"), parse_grid(record.get("target"), "target"))
        for record in records
    ]
