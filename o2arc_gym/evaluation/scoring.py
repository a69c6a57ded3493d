"""Scoring of a solver on real tasks, by the rules of ARC Prize."""

import reprlib
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol, runtime_checkable

import o2arc_gym
from o2arc_gym.arc.catalog import TasksLike, load_tasks
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.evaluation.answers_file import Answers, AnswersFile, compute_pair_keys
from o2arc_gym.evaluation.attempts import Solver, call_solver
from o2arc_gym.evaluation.report import Report
from o2arc_gym.grids import Grid, Pair, validate_int
from o2arc_gym.io.files import PathLike
from o2arc_gym.io.identity import get_function_name
from o2arc_gym.io.parallel import open_pool, run_calls

MAX_ATTEMPTS = 100
_SAVE_INTERVAL_SECONDS = 1


@runtime_checkable
class ConfigurableSolver(Protocol):
    """A solver whose settings ``score`` validates and records, such as the built-in one."""

    def resolve_solver_settings(self, options: Mapping[str, object]) -> Mapping[str, object]:
        """Validate the keyword arguments ``options``, and return all settings as JSON values."""


def score(
    solver: Solver,
    tasks: TasksLike,
    attempts: int = 2,
    *,
    jobs: int = 1,
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Report:
    """Call ``solver(demonstrations, input)`` on each test input of ``tasks``, and score it.

    Args:
        solver: Returns one grid, or a list or generator of grids. If it raises an exception or
            calls ``sys.exit``, only that test input fails.
        tasks: TasksLikething that ``load_tasks`` accepts.
        attempts: How many of the returned grids count.
        jobs: The number of test inputs to solve concurrently; -1 is one for each core.
        out: A JSON file in which answers are stored as they finish.
        resume: Reuse the answers in ``out``. Changes to the solver's code are not detected.
        overwrite: Replace ``out`` if it exists.
        progress: Show a progress bar.

    Returns:
        The answers and their score.

    Raises:
        FileExistsError: If ``out`` exists, and neither ``resume`` nor ``overwrite`` is given.
        ValueError: If an argument is invalid, or the resumed file has another solver name,
            ``attempts``, package version, or other settings of the built-in solver.
        OSError: If ``out`` cannot be written. If scoring finished, the exception's ``result``
            attribute is the report.
    """
    if not callable(solver):
        raise ValueError(
            f"solver is {reprlib.repr(solver)}; expected a function solver(demonstrations, input)"
        )
    attempts = validate_int(attempts, "attempts")
    if attempts > MAX_ATTEMPTS:
        raise ValueError(f"attempts is {attempts:,}; the limit is {MAX_ATTEMPTS}")
    settings = {
        "solver": get_function_name(solver),
        "attempts": attempts,
        "version": o2arc_gym.__version__,
        "settings": _resolve_settings(solver),
    }
    answers_file = AnswersFile(out, resume=resume, overwrite=overwrite)
    loaded_tasks = _validate_tasks(load_tasks(tasks))
    pair_keys = {task.id: compute_pair_keys(task) for task in loaded_tasks}
    with open_pool(jobs) as pool:
        answers = answers_file.open(settings, {})
        calls: list[Callable[[], Answers]] = []
        for task in loaded_tasks:
            # Plain tuples, so that nothing passed to the solver identifies the task.
            demonstrations = [(source, target) for source, target in task.train]
            for key, pair in zip(pair_keys[task.id], task.test, strict=True):
                if key not in answers or not answers[key].grids:
                    calls.append(
                        partial(_solve_pair, key, solver, demonstrations, pair.input, attempts)
                    )
        last_save_time = time.monotonic()
        try:
            for new_answers in run_calls(pool, calls, progress, "test inputs"):
                answers |= new_answers
                if time.monotonic() - last_save_time > _SAVE_INTERVAL_SECONDS:
                    answers_file.save_progress(answers)
                    last_save_time = time.monotonic()
        except BaseException:
            answers_file.save_progress(answers)
            raise
    answers_by_task = {
        task_id: [answers[key] for key in keys] for task_id, keys in pair_keys.items()
    }
    resumed_count = sum(map(len, pair_keys.values())) - len(calls)
    report = Report(loaded_tasks, answers_by_task, attempts, resumed_count)
    answers_file.save_final(answers, report)
    return report


def _resolve_settings(solver: object) -> Mapping[str, object] | None:
    options: Mapping[str, object] = {}
    if isinstance(solver, partial):
        options = solver.keywords
        solver = solver.func
    if isinstance(solver, ConfigurableSolver):
        return solver.resolve_solver_settings(options)
    return None


def _solve_pair(
    key: str, solver: Solver, demonstrations: list[Pair], input: Grid, attempts: int
) -> Answers:
    return {key: call_solver(solver, demonstrations, input, attempts)}


def _validate_tasks(tasks: list[ArcTask]) -> list[ArcTask]:
    if not tasks:
        raise ValueError("tasks is empty; expected a collection name, a file or a directory")
    task_id, count = Counter(task.id for task in tasks).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} tasks have the id {task_id!r}; a submission needs unique ids")
    for task in tasks:
        if not task.test:
            raise ValueError(f"task {task.id} has no test input to score; remove it from tasks")
    return tasks
