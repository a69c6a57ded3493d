"""The runs of each experiment.

A run's id is stored in ``runs.jsonl``, so changing one discards its result. Row titles and the
names of functions are not stored.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from agents.benchmarking.baselines import get_dt_step_count
from agents.benchmarking.experiments import object_quality, studies
from agents.benchmarking.experiments.evaluation import ExperimentEvaluation
from agents.benchmarking.experiments.studies import EvaluationBudget
from agents.benchmarking.experiments.study import Study
from agents.benchmarking.learners import AgentLearner, TrainingOptions
from agents.benchmarking.runs import Run
from agents.benchmarking.suites import SUITES, BenchmarkTask
from o2arc_gym.families import MINI_ARC, PROGRAMS


class Cell(NamedTuple):
    """A position in an experiment's table.

    Attributes:
        title: The row's title.
        task_name: The column's task, which ``--task`` selects; empty if there are several.
    """

    title: str
    task_name: str


type Plan = Mapping[Cell, Sequence[Run | Study]]
"""For each cell, one run for each seed, or one study. Experiments can share runs."""

LOW_DATA_EPISODE_COUNTS = (30, 100, 300, 1000)

_ALGORITHM_OPTIONS: dict[str, TrainingOptions] = {
    "dt-pnp": {},
    "dt": {"pnp": False},
    "bc-pnp": {"agent": "bc"},
    "bc": {"agent": "bc", "pnp": False},
    "direct": {"agent": "direct", "pnp": False},
}
_DT_TITLES = {"dt-pnp": "DT+PnP", "dt": "DT"}
# The time of a gradient step with arch="paper", relative to the default architecture.
_PAPER_ARCH_COSTS = {"Gravity": 2.2}
_DEFAULT_PAPER_ARCH_COST = 1.5  # on 5x5 grids
_FEATURE_TASKS = ("DiagonalFlip", "Tetris", "Gravity", "SortBars", "Distancing", "SwapCenter")


def _create_runs(
    id_prefix: str,
    task: BenchmarkTask,
    options: TrainingOptions,
    *,
    steps: int | None = None,
    seed_count: int = 1,
    successes_only: bool = False,
    imagined: bool = False,
    real: bool = False,
) -> list[Run]:
    """Create a run for each seed, with the id PREFIX/TASK/seed-N; by default for the DT's steps."""
    learner = AgentLearner(options, steps or get_dt_step_count(task), successes_only)
    evaluation = ExperimentEvaluation(imagined=imagined, real=real)
    return [
        Run(f"{id_prefix}/{task.name}/seed-{seed}", task, learner, seed=seed, evaluation=evaluation)
        for seed in range(seed_count)
    ]


def _plan_paper_tasks(plan_column: Callable[[BenchmarkTask], dict[str, list[Run]]]) -> Plan:
    """Apply ``plan_column`` to each of the paper's tasks, and order the cells by row."""
    columns = {task.name: plan_column(task) for task in SUITES["paper-v0"]}
    titles = next(iter(columns.values()))
    return {Cell(title, name): columns[name][title] for title in titles for name in columns}


def _plan_table2_column(task: BenchmarkTask) -> dict[str, list[Run]]:
    def create_row(algorithm: str, task: BenchmarkTask, real: bool = False) -> list[Run]:
        options = _ALGORITHM_OPTIONS[algorithm]
        return _create_runs(
            f"table2/{algorithm}", task, options, seed_count=3, imagined=True, real=real
        )

    rows = {
        "DT+PnP": create_row("dt-pnp", task, real=True),
        "DT": create_row("dt", task),
        "BC+PnP": create_row("bc-pnp", task),
        "BC": create_row("bc", task),
        # It paints its predicted grid cell by cell, which takes more steps.
        "No DT": create_row("direct", replace(task, max_steps=600)),
    }
    # arch="paper" is slow at inference and scores far below 100%, so a small sample suffices.
    sample_task = replace(task, puzzle_count=100, max_steps=50)
    step_cost = _PAPER_ARCH_COSTS.get(task.env_name, _DEFAULT_PAPER_ARCH_COST)
    for algorithm, title in _DT_TITLES.items():
        rows[f'{title}, arch="paper"'] = _create_runs(
            f"table2/{algorithm}-paper-arch",
            sample_task,
            {"arch": "paper", **_ALGORITHM_OPTIONS[algorithm]},
            steps=int(get_dt_step_count(task) / step_cost),
            imagined=True,
        )
    return rows


def _plan_pnp_column(task: BenchmarkTask) -> dict[str, list[Run]]:
    return {
        f"{_DT_TITLES[algorithm]}, {episode_count} episodes": _create_runs(
            f"pnp/{algorithm}-{episode_count}-episodes",
            replace(task, episode_count=episode_count, puzzle_count=500),
            _ALGORITHM_OPTIONS[algorithm],
        )
        for episode_count in LOW_DATA_EPISODE_COUNTS
        for algorithm in ("dt", "dt-pnp")
    }


def _plan_ablations_column(task: BenchmarkTask) -> dict[str, list[Run]]:
    return {
        "all experts, progress": _plan_table2_column(task)["DT+PnP"][:1],
        "one expert, progress": _create_runs(
            "ablations/one-expert", replace(task, experts=(0,)), {}, imagined=True
        ),
        "all experts, reward": _create_runs(
            "ablations/reward-returns", task, {"returns": "reward"}, imagined=True
        ),
        "all experts, weighted": _create_runs(
            "ablations/weighted-returns", task, {"returns": "weighted"}, imagined=True
        ),
    }


def _plan_tiers_column(expert_task: BenchmarkTask) -> dict[str, list[Run]]:
    rows = {}
    for tier in ("mixed", "medium"):
        task = BenchmarkTask(expert_task.env_name, tier)
        rows[f"{tier}: DT"] = _create_runs(f"tiers/{tier}-dt", task, {})
        rows[f"{tier}: BC"] = _create_runs(f"tiers/{tier}-bc", task, {"agent": "bc"})
        rows[f"{tier}: BC on successes"] = _create_runs(
            f"tiers/{tier}-bc-on-successes", task, {"agent": "bc"}, successes_only=True
        )
        for agent in ("iql", "cql"):
            rows[f"{tier}: {agent.upper()}"] = _create_runs(
                f"tiers/{tier}-{agent}",
                task,
                {"agent": agent},
                steps=get_dt_step_count(task) * 3 // 2,  # takes as long as the DT's steps
            )
    return rows


def _plan_features() -> Plan:
    return {
        Cell(title, task.name): _create_runs(
            f"features/{id_suffix}", task, {"task_features": has_features}, seed_count=3
        )
        for task in SUITES["low-data-v0"]
        if task.env_name in _FEATURE_TASKS
        for title, id_suffix, has_features in (("with", "on", True), ("without", "off", False))
    }


_SPECIALIST_RUNS = [
    run for task in SUITES["all-v0"] for run in _create_runs("suites/dt-pnp", task, {}, real=True)
]
_OBJECTS_STUDY = Study("objects/quality", object_quality.run_study, reference_path="logs")
_TASK_IDENTIFICATION_STUDY = Study(
    "prompted/task-identification",
    studies.measure_task_identification,
    {
        "paper_task_budget": EvaluationBudget(puzzle_count=1000, max_steps=150),
        "other_task_budget": EvaluationBudget(puzzle_count=200, max_steps=150),
        "wrong_prompt_budget": EvaluationBudget(puzzle_count=50, max_steps=80),
        "classifier_steps": 800,
    },
    shipped_names=["Prompted"],
    dependencies=_SPECIALIST_RUNS,
)
_UNSEEN_PROGRAMS_STUDY = Study(
    "prompted/unseen-programs",
    studies.measure_unseen_programs,
    {"budget": EvaluationBudget(puzzle_count=2000, max_steps=40)},
    shipped_names=["PromptedPrograms"],
)
_PROGRAM_FEATURES_STUDY = Study(
    "prompted/program-features",
    studies.measure_program_features,
    {
        "episode_count": 30_000,
        "options": {"demonstrations": 4, "steps": 3000},
        "budget": EvaluationBudget(puzzle_count=1000, max_steps=40),
    },
)
_HELD_OUT_TASKS_STUDY = Study(
    "prompted/held-out-tasks",
    studies.measure_held_out_tasks,
    {
        "held_out_tasks": ("UpsideDown", "Distancing", "MajorityFill", "Outline"),
        "episode_count": 2000,
        "options": {"demonstrations": 4, "steps": 6000},
        "held_out_budget": EvaluationBudget(puzzle_count=100, max_steps=80),
        "training_task_budget": EvaluationBudget(puzzle_count=50, max_steps=100),
    },
)
_SOLVER_STUDY = Study(
    "solve/mini-arc", studies.measure_solver, {"effort": 1.0}, shipped_names=["network"]
)
_NETWORK_FEATURES_STUDY = Study(
    "solve/network-features",
    studies.measure_network_features,
    {"steps": 1000, "efforts": (0, 0.05)},
)

EXPERIMENTS: dict[str, Plan] = {
    "table2": _plan_paper_tasks(_plan_table2_column),
    "pnp": _plan_paper_tasks(_plan_pnp_column),
    "ablations": _plan_paper_tasks(_plan_ablations_column),
    "tiers": _plan_paper_tasks(_plan_tiers_column),
    "suites": {Cell("real", run.task.name): [run] for run in _SPECIALIST_RUNS},
    "features": _plan_features(),
    "objects": {Cell("objects", ""): [_OBJECTS_STUDY]},
    "prompted": {
        Cell("task identification", ""): [_TASK_IDENTIFICATION_STUDY],
        Cell("programs", PROGRAMS.name): [_UNSEEN_PROGRAMS_STUDY],
        Cell("features", PROGRAMS.name): [_PROGRAM_FEATURES_STUDY],
        Cell("held-out tasks", ""): [_HELD_OUT_TASKS_STUDY],
    },
    "solve": {
        Cell("solve", MINI_ARC.name): [_SOLVER_STUDY],
        Cell("features", MINI_ARC.name): [_NETWORK_FEATURES_STUDY],
    },
}
"""Each experiment's plan, by the name that ``o2arc reproduce`` takes."""


def list_runs(names: Sequence[str] = (), task_name: str | None = None) -> list[Run | Study]:
    """List the runs and studies of some experiments.

    Args:
        names: Keys of ``EXPERIMENTS``; empty for all.
        task_name: Select only the cells of this task.

    Returns:
        The runs. One that several experiments share is repeated.

    Raises:
        ValueError: If a name is unknown.
    """
    unknown_names = set(names) - EXPERIMENTS.keys()
    if unknown_names:
        choices = ", ".join(EXPERIMENTS)
        raise ValueError(f"unknown experiment {min(unknown_names)!r}; choose from {choices}")
    return [
        run
        for name in names or EXPERIMENTS
        for cell, runs in EXPERIMENTS[name].items()
        if task_name in (None, cell.task_name)
        for run in runs
    ]
