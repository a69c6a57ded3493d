"""The published baselines: their settings on each suite, and their stored scores."""

from pathlib import Path

from agents.benchmarking.learners import AgentLearner, Learner, PretrainedLearner
from agents.benchmarking.scores import Scores
from agents.benchmarking.suites import SUITES, BenchmarkTask
from agents.benchmarking.trivial_baselines import MostFrequentOutputLearner, OpenLoopLearner
from o2arc_gym.tasks import ALL_TASKS

RESULTS_DIRECTORY = Path(__file__).with_name("results")

# Gradient steps of the DT on 10,000 expert episodes, chosen on the train split.
_DEFAULT_DT_STEPS = 600
_DT_STEPS = {
    "Tetris": 900,
    "Gravity": 1200,
    "Stretch": 400,
    "RowWinner": 1500,
    **dict.fromkeys(("SortBars", "Recolor"), 800),
    **dict.fromkeys(("DiagonalFlip", "Mirror", "UpsideDown", "Rotate", "CueFlip"), 300),
}
# A gradient step costs more on larger grids, so these tasks get fewer.
_STITCH_STEP_PERCENTAGES = {"Gravity": 70, "Gravity-10": 30, "SortBars-6": 70}
_LARGE_REARC_IDS = ("25d487eb", "36d67576", "447fd412", "846bdb03", "a5313dff")  # over 100 cells
_REARC_STEPS = {
    task.name: 1700 if task.task_id in _LARGE_REARC_IDS else 2600 for task in SUITES["rearc-v0"]
}


def get_dt_step_count(task: BenchmarkTask) -> int:
    """Return the DT's number of gradient steps for the env, tier and dataset size of ``task``."""
    step_count = _DT_STEPS.get(task.env_name, _DEFAULT_DT_STEPS)
    if task.tier != "expert":
        step_count = max(step_count, 800)
    if task.episode_count <= 1000:
        step_count = min(step_count, 400)
    return step_count


def _scale_stitch_steps(step_count: int) -> dict[str, int]:
    return {
        task.name: step_count * _STITCH_STEP_PERCENTAGES.get(task.name, 100) // 100
        for task in SUITES["stitch-v0"]
    }


def _scale_draw_steps(step_count: int) -> dict[str, int]:
    return {"Draw-5": step_count, "Draw-10": step_count * 3 // 8}


def _create_default_baselines(suite: str) -> dict[str, Learner]:
    steps = {task.name: get_dt_step_count(task) for task in SUITES[suite]}
    return {"DT+PnP": AgentLearner({}, steps), "Blind": OpenLoopLearner()}


# The steps give each method two minutes on one core, or four in Draw. The other options were
# tuned on the validation split; for learners without a history, the tuned values are the defaults.
BASELINES: dict[str, dict[str, Learner]] = {
    "stitch-v0": {
        "IQL": AgentLearner({"agent": "iql"}, _scale_stitch_steps(5000)),
        "CQL": AgentLearner(
            {"agent": "cql", "learning_rate": 0.015, "alpha": 0.05}, _scale_stitch_steps(5000)
        ),
        "DT": AgentLearner(
            {"agent": "dt", "arch": "conv", "context": 1, "width": 32, "learning_rate": 0.002},
            _scale_stitch_steps(5400),
        ),
        "BC": AgentLearner({"agent": "bc", "context": 0}, _scale_stitch_steps(9000)),
        "BC on successes": AgentLearner(
            {"agent": "bc", "arch": "conv", "context": 1, "width": 32},
            _scale_stitch_steps(6000),
            successes_only=True,
        ),
        "Blind": OpenLoopLearner(),
    },
    "draw-v0": {
        "IQL": AgentLearner({"agent": "iql", "goals": True}, _scale_draw_steps(10_000)),
        "CQL": AgentLearner({"agent": "cql", "goals": True}, _scale_draw_steps(10_000)),
        "BC": AgentLearner({"agent": "bc", "goals": True}, _scale_draw_steps(13_600)),
        "Blind": OpenLoopLearner(),
    },
    "rearc-v0": {
        "DT+PnP": AgentLearner({"resizable": True}, _REARC_STEPS),
        "DT": AgentLearner({"resizable": True, "pnp": False}, _REARC_STEPS),
        "Direct": AgentLearner({"resizable": True, "agent": "direct", "pnp": False}, _REARC_STEPS),
        "Blind": OpenLoopLearner(),
    },
    "unseen-v0": {
        "Adapted": PretrainedLearner(effort=1.0),
        "Not adapted": PretrainedLearner(effort=0.0),
        "Blind": MostFrequentOutputLearner(),
    },
    "low-data-v0": {
        "DT+PnP": AgentLearner({}, dict.fromkeys(ALL_TASKS, 1500) | {"RowWinner": 4500}),
        "Blind": OpenLoopLearner(),
    },
    "paper-v0": _create_default_baselines("paper-v0"),
    "all-v0": _create_default_baselines("all-v0"),
    "mixed-v0": _create_default_baselines("mixed-v0"),
    "size-v0": _create_default_baselines("size-v0"),
}
"""For each suite, its learners by method name. The first is the default."""


def resolve_baseline_name(suite: str, name: str | None) -> str:
    """Return the key of ``BASELINES[suite]`` that ``name`` refers to.

    Args:
        suite: A suite's full name.
        name: A method name in any letter case, or None for the suite's first.

    Raises:
        ValueError: If the suite has no such baseline.
    """
    for method in BASELINES[suite]:
        if name is None or name.strip().lower() == method.lower():
            return method
    raise ValueError(f"{suite} has no baseline {name!r}; choose from {', '.join(BASELINES[suite])}")


def get_results_path(suite: str, method: str) -> Path:
    """Return the path of the stored scores of ``method`` on ``suite``."""
    return RESULTS_DIRECTORY / suite / f"{method.replace(' ', '-')}.json"


def load_baseline_scores(suite: str) -> list[Scores]:
    """Load the scores of each baseline of ``suite`` that has a stored file."""
    paths = (get_results_path(suite, method) for method in BASELINES[suite])
    return [Scores.load(path) for path in paths if path.exists()]
