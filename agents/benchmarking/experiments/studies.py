"""The ``measure`` functions of the studies of prompted agents and of the solver.

``plans.py`` has their arguments. Keyword names are stored in ``runs.jsonl``.
"""

import time
from collections.abc import Iterator, Sequence
from statistics import mean
from typing import NamedTuple

import numpy as np

import agents
import o2arc_gym
import traces
from agents.benchmarking.experiments.classifier import TaskClassifier
from agents.benchmarking.learners import TrainingOptions
from agents.benchmarking.runs import Run, Workspace
from agents.benchmarking.table import Table
from agents.shipped import list_shipped_agents
from agents.solver import rank_candidates
from agents.solver.proposals import CandidateSet, propose_by_network, propose_by_search
from o2arc_gym.evaluation.policies import PolicyLike
from o2arc_gym.families import PROGRAMS
from o2arc_gym.grids import Grid, Pair
from o2arc_gym.registry import create_source
from o2arc_gym.tasks import ALL_TASKS, PAPER_TASKS

_SPLITS = ("train", "test")
_FEATURE_ROWS = {"with": True, "without": False}
_WRONG_TASK_OFFSET = 7  # in ALL_TASKS, from a task to the one that supplies its wrong prompt
_WRONG_PROMPT_SIZE = 4


class EvaluationBudget(NamedTuple):
    """The size of an evaluation.

    Attributes:
        puzzle_count: The number of puzzles.
        max_steps: The step limit of an episode.
    """

    puzzle_count: int
    max_steps: int


class _TestCase(NamedTuple):
    """The first test pair of a Mini-ARC task."""

    demonstrations: list[Pair]
    input: Grid
    target: Grid
    has_generator: bool


def measure_task_identification(
    workspace: Workspace,
    *specialist_runs: Run,
    paper_task_budget: EvaluationBudget,
    other_task_budget: EvaluationBudget,
    wrong_prompt_budget: EvaluationBudget,
    classifier_steps: int,
) -> dict[str, Table]:
    """Compare the prompted agent with a task classifier, and with itself under a wrong prompt.

    Args:
        workspace: The directory of the specialists' checkpoints, and the device.
        *specialist_runs: One run for each task. A run without a checkpoint is executed.
        paper_task_budget: For each of the paper's four tasks.
        other_task_budget: For each other task.
        wrong_prompt_budget: For the agent that is prompted with another task's pairs.
        classifier_steps: The classifier's number of gradient steps.

    Returns:
        The success rates by task as "untold-tasks", and their means as "untold".
    """
    specialists = {}
    for run in specialist_runs:
        path = workspace.directory / run.get_checkpoint_path(workspace.device)
        if not path.exists():
            run.execute(workspace)
        specialists[run.task.env_name] = agents.load(path, workspace.device)
    policy = _load_shipped_agent("Prompted", workspace.device)
    classifier = TaskClassifier(specialists, classifier_steps)

    percentages = {}
    for index, task in enumerate(ALL_TASKS):
        budget = paper_task_budget if task in PAPER_TASKS else other_task_budget
        wrong_task = ALL_TASKS[(index + _WRONG_TASK_OFFSET) % len(ALL_TASKS)]
        wrong_policy = policy.prompted_with(create_source(wrong_task).sample(_WRONG_PROMPT_SIZE))
        wrong_prompt_percent = _measure_success_percent(wrong_policy, task, wrong_prompt_budget)
        percentages[task] = [
            _measure_success_percent(policy, task, budget),
            classifier.measure_success_percent(task, budget.puzzle_count, budget.max_steps),
            wrong_prompt_percent,
        ]
    groups = {
        "the paper's four": PAPER_TASKS,
        "the other 20": [task for task in ALL_TASKS if task not in PAPER_TASKS],
        "all 24": ALL_TASKS,
    }
    mean_rows = []
    for title, tasks in groups.items():
        columns = zip(*(percentages[task] for task in tasks), strict=True)
        mean_rows.append([title, *(f"{mean(column):.1f}" for column in columns)])
    header = ["", "prompted DT", "classifier", "prompted DT, another task's pairs"]
    task_rows = [[task, *cells] for task, cells in percentages.items()]
    return {"untold": Table(header, mean_rows), "untold-tasks": Table(header, task_rows)}


def measure_unseen_programs(workspace: Workspace, *, budget: EvaluationBudget) -> dict[str, Table]:
    """Evaluate the shipped agent for programs on the programs of each split.

    Args:
        workspace: Supplies the device.
        budget: For each split.

    Returns:
        The table "programs".
    """
    policy = _load_shipped_agent("PromptedPrograms", workspace.device)
    rows = [
        [split, _measure_success_percent(policy, PROGRAMS.name, budget, split)] for split in _SPLITS
    ]
    return {"programs": Table(["programs", "solved, %"], rows)}


def measure_program_features(
    workspace: Workspace, *, episode_count: int, options: TrainingOptions, budget: EvaluationBudget
) -> dict[str, Table]:
    """Train one agent on programs with the task-specific features, and one without.

    Args:
        workspace: Supplies the device.
        episode_count: The size of the dataset.
        options: The other options of ``agents.train``.
        budget: For each agent and split.

    Returns:
        The table "program-features".
    """
    dataset = traces.load(PROGRAMS.name, episodes=episode_count, include_validation=True)
    rows = []
    for title, has_features in _FEATURE_ROWS.items():
        policy = agents.train(
            dataset, device=workspace.device, task_features=has_features, **options
        )
        percentages = [
            _measure_success_percent(policy, PROGRAMS.name, budget, split) for split in _SPLITS
        ]
        rows.append([title, *percentages])
    return {"program-features": Table(["task features", "train programs", "test programs"], rows)}


def measure_held_out_tasks(
    workspace: Workspace,
    *,
    held_out_tasks: Sequence[str],
    episode_count: int,
    options: TrainingOptions,
    held_out_budget: EvaluationBudget,
    training_task_budget: EvaluationBudget,
) -> dict[str, Table]:
    """Train a prompted agent without some tasks, and evaluate it on all tasks.

    Args:
        workspace: Supplies the device.
        held_out_tasks: The tasks that are excluded from training.
        episode_count: The number of episodes of each training task.
        options: The options of ``agents.train``.
        held_out_budget: For each held-out task.
        training_task_budget: For each training task.

    Returns:
        The table "left-out".
    """
    training_tasks = [task for task in ALL_TASKS if task not in held_out_tasks]
    dataset = traces.Dataset.join(
        traces.load(task, episodes=episode_count, include_validation=True)
        for task in training_tasks
    )
    policy = agents.train(dataset, device=workspace.device, **options)
    rows = [
        [task, _measure_success_percent(policy, task, held_out_budget)] for task in held_out_tasks
    ]
    training_mean = mean(
        _measure_success_percent(policy, task, training_task_budget) for task in training_tasks
    )
    rows.append([f"the {len(training_tasks)} training tasks", f"{training_mean:.1f}"])
    return {"left-out": Table(["task", "solved, %"], rows)}


def measure_solver(workspace: Workspace, *, effort: float) -> dict[str, Table]:
    """Score ``agents.solve`` on Mini-ARC with each subset of its proposers, running each once.

    Args:
        workspace: Supplies the device.
        effort: The solver's effort.

    Returns:
        The table "mini-arc".
    """
    device = workspace.device
    outcomes: dict[str, list[list[bool]]] = {"with a generator here": [], "without": [], "all": []}
    durations: dict[str, list[float]] = {title: [] for title in outcomes}
    for case in _iterate_mini_arc_cases():
        zero_shot = propose_by_network(case.demonstrations, case.input, 0, device=device)
        start_time = time.thread_time()
        search = propose_by_search(case.demonstrations, case.input, effort)
        network = propose_by_network(case.demonstrations, case.input, effort, device=device)
        combined_attempts = _check_attempts(case, [search, network])
        outcome = [
            _check_attempts(case, [zero_shot])[0],
            _check_attempts(case, [network])[0],
            _check_attempts(case, [search])[0],
            combined_attempts[0],
            any(combined_attempts),
        ]
        duration = time.thread_time() - start_time
        for title in ("with a generator here" if case.has_generator else "without", "all"):
            outcomes[title].append(outcome)
            durations[title].append(duration)
    rows = [
        [title, len(group), *np.sum(group, axis=0).tolist(), f"{mean(durations[title]):.1f}"]
        for title, group in outcomes.items()
    ]
    proposer_titles = ["network, not adapted", "network", "search", "both", "both, two attempts"]
    return {"mini-arc": Table(["tasks", "test pairs", *proposer_titles, "s a pair"], rows)}


def measure_network_features(
    workspace: Workspace, *, steps: int, efforts: Sequence[float]
) -> dict[str, Table]:
    """Pretrain one network with the hand-engineered features and one without, for Mini-ARC.

    Args:
        workspace: Supplies the device.
        steps: The number of pretraining steps.
        efforts: The efforts of test-time training: 0, and one above 0.

    Returns:
        The numbers of solved tasks, as the table "network-features".
    """
    rows = []
    for title, has_features in _FEATURE_ROWS.items():
        network = agents.pretrained.pretrain(steps, features=has_features, device=workspace.device)
        row: list[object] = [title]
        for effort in efforts:
            trainer = agents.pretrained.Learner(network, effort)
            success_count = 0
            for case in _iterate_mini_arc_cases():
                prediction = trainer.prompted_with(case.demonstrations).answer(case.input)
                if np.array_equal(prediction, case.target):
                    success_count += 1
            row.append(success_count)
        rows.append(row)
    return {"network-features": Table(["looks, groups and counts", "not adapted", "adapted"], rows)}


def _measure_success_percent(
    policy: PolicyLike, task: str, budget: EvaluationBudget, split: str = "test"
) -> float:
    result = o2arc_gym.evaluate(
        policy, task, budget.puzzle_count, max_steps=budget.max_steps, split=split
    )
    return round(100 * result.success_rate, 1)


def _load_shipped_agent(name: str, device: str) -> agents.Policy:
    """Load by path, so that a local file with the same ``name`` is never used."""
    return agents.load(list_shipped_agents()[name], device)


def _iterate_mini_arc_cases() -> Iterator[_TestCase]:
    """Yield each Mini-ARC task's first test pair, unless its input equals its target."""
    generated_ids = {
        task_id for name in ALL_TASKS for task_id in o2arc_gym.get_task(name).real_tasks
    }
    for task in o2arc_gym.load_tasks("mini-arc"):
        input_grid, target = task.test[0]
        if not np.array_equal(input_grid, target):
            demonstrations = [(pair.input, pair.target) for pair in task.train]
            yield _TestCase(demonstrations, input_grid, target, task.id in generated_ids)


def _check_attempts(case: _TestCase, candidate_sets: Sequence[CandidateSet]) -> list[bool]:
    """Rank the candidates, and return whether each attempt equals the target."""
    solutions = rank_candidates(candidate_sets, case.demonstrations, case.input)
    return [np.array_equal(solution.grid, case.target) for solution in solutions]
