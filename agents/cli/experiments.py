"""``o2arc benchmark``, ``compare``, ``score``, ``reproduce`` and ``objects``."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import agents
import o2arc_gym
from agents.cli.options import (
    SOLVER_FLAGS,
    Options,
    declare_command,
    declare_flag,
    get_set_options,
    get_solver_options,
    load_function,
)
from agents.cli.printing import format_table, print_result, redirect_user_output, sanitize_text
from o2arc_gym.io.files import OutputExistsError, check_writable
from o2arc_gym.io.result_file import ResultNotSavedError

if TYPE_CHECKING:
    from agents.benchmarking.experiments.reproduction import Reproduction

# Spelled out, because importing the tables would slow down --help. A test compares them.
SUITE_NAMES = "stitch, draw, rearc, unseen, low-data, paper, all, mixed, size"
EXPERIMENT_NAMES = "table2, pnp, ablations, tiers, suites, features, objects, prompted, solve"


@declare_command("benchmark", "device", "json", "dask", "resume", "overwrite")
@declare_flag("suite", SUITE_NAMES, metavar="SUITE")
@declare_flag("--train", "from a dataset to a policy", metavar="FILE:FUNCTION")
@declare_flag(
    "--baseline", "a baseline of the suite, instead of --train; default: its first", metavar="NAME"
)
@declare_flag("--seeds", type=int, default=3)
@declare_flag("--tasks", "a subset of the suite's tasks", nargs="+", metavar="TASK")
@declare_flag("--split", "tune on validation", choices=["test", "validation"], default="test")
@declare_flag("--method", "the name in tables; default: the function's name")
@declare_flag(
    "--track", "open, if it uses the editor", choices=["standard", "open"], default="standard"
)
@declare_flag("-o --out", "stores each finished run", metavar="FILE")
@declare_flag("--jobs", "concurrent runs", type=int, default=1)
def run_benchmark(options: Options) -> None:
    """Run a training function, or a published baseline, over a suite of tasks."""
    if options.train and options.baseline:
        raise ValueError("--train and --baseline were both given; give only one")
    arguments = get_set_options(options, "seeds", "tasks", "split", "method", "track", "device")
    arguments |= get_set_options(options, "out", "resume", "overwrite", "jobs", "dask", "progress")
    try:
        with redirect_user_output(options):
            train = load_function(options.train, "--train") if options.train else options.baseline
            scores = agents.benchmark(train, options.suite, **arguments)
    except ResultNotSavedError as error:
        scores = cast("agents.Scores", error.result)
        print_result(options, scores.to_json(), scores)
        raise OSError(str(error)) from error
    print_result(options, scores.to_json(), scores)


@declare_command("compare", "json", "overwrite")
@declare_flag("files", "from `o2arc benchmark --out`", metavar="FILE", nargs="*")
@declare_flag("--suite", "with no file, show this suite's baselines")
@declare_flag("--plot", "draw the means and the performance profiles", metavar="PNG")
def compare_scores(options: Options) -> None:
    """Compare scores with each other and with the stored baselines."""
    if options.plot:
        check_writable(options.plot, options.overwrite)
    comparison = agents.compare(*options.files, suite=options.suite)
    try:
        if options.plot:
            comparison.save_plot(options.plot, overwrite=options.overwrite)
    finally:
        print_result(options, comparison.to_json(), comparison)


@declare_command("score", *SOLVER_FLAGS, "json", "resume", "overwrite")
@declare_flag(
    "tasks", "a collection, a task file or directory, or Kaggle's challenges", metavar="TASKS"
)
@declare_flag(
    "--solver",
    "from demonstrations and an input to grids; default: built-in",
    metavar="FILE:FUNCTION",
)
@declare_flag("--attempts", type=int, default=2)
@declare_flag("--jobs", "concurrent test inputs", type=int, default=1)
@declare_flag("-o --out", "stores each finished answer", metavar="FILE")
@declare_flag("--submission", "for Kaggle", default="submission.json", metavar="FILE")
def score_solver(options: Options) -> None:
    """Score a solver as ARC Prize does, and write its submission."""
    _check_submission_path(options)
    settings = get_solver_options(options)
    if settings and options.solver:
        raise ValueError(
            f"{min(settings)} is a setting of the built-in solver; omit it, or omit --solver"
        )
    arguments = get_set_options(
        options, "attempts", "jobs", "out", "resume", "overwrite", "progress"
    )
    try:
        with redirect_user_output(options):
            if options.solver:
                solver = load_function(options.solver, "--solver")
            else:
                solver = partial(agents.solver.answers, **settings)
            result = o2arc_gym.score(solver, options.tasks, **arguments)
    except ResultNotSavedError as error:
        _write_submission_and_print_score(options, cast("o2arc_gym.Report", error.result))
        raise OSError(str(error)) from error
    _write_submission_and_print_score(options, result)


def _check_submission_path(options: Options) -> None:
    submission_path = Path(options.submission).expanduser().resolve()
    if options.out and Path(options.out).expanduser().resolve() == submission_path:
        raise ValueError("--out and --submission name the same file; pass two different paths")
    try:
        check_writable(options.submission, options.overwrite)
    except OutputExistsError as error:
        if not options.resume:
            raise
        # --overwrite is no remedy here: it would discard the answers in --out.
        raise FileExistsError(
            f"{error.path} exists; delete it, or pass another name as --submission"
        ) from None


def _write_submission_and_print_score(options: Options, result: o2arc_gym.Report) -> None:
    """Write the submission, and print the score even if that fails."""
    rows = [
        (task_id, "no answer" if task_score is None else f"{task_score:.0%}")
        for task_id, task_score in result.per_task.items()
    ]
    text = f"{format_table(rows)}\n{sanitize_text(result)}"
    try:
        if not any(answer.grids for answers in result.answers.values() for answer in answers):
            raise ValueError(
                f"the solver returned no valid grid, so {options.submission} was not written"
            )
        result.save_submission(options.submission, overwrite=options.overwrite)
        text += f"\nwrote {options.submission}"
    finally:
        print_result(options, result.to_json(), text)


@declare_command("reproduce", "device", "json", "dask")
@declare_flag("names", f"{EXPERIMENT_NAMES}; default: all", metavar="EXPERIMENT", nargs="*")
@declare_flag("--out", type=Path, default="results", metavar="DIRECTORY")
@declare_flag("--task", "execute only this task's runs")
@declare_flag("--jobs", "concurrent runs; default: one for each core", type=int)
@declare_flag("--reference", "the authors' test sets, and logs", type=Path, metavar="DIRECTORY")
@declare_flag("--docs", "update the tables in these pages", type=Path, metavar="DIRECTORY")
def reproduce_experiments(options: Options) -> None:
    """Run the docs' experiments. Finished runs are stored, so the same command resumes."""
    from agents.benchmarking.experiments.reproduction import reproduce

    try:
        reproduction = reproduce(
            options.names,
            options.out,
            reference_directory=options.reference,
            docs_directory=options.docs,
            **get_set_options(options, "task", "jobs", "dask", "device", "progress"),
        )
    except ResultNotSavedError as error:
        reproduction = cast("Reproduction", error.result)
        print_result(options, reproduction.rows, reproduction)
        raise OSError(str(error)) from error
    print_result(options, reproduction.rows, reproduction)


@declare_command("objects", "json")
@declare_flag("--annotations", "your own grids and their objects", metavar="FILE")
@declare_flag("--logs", "use the selections that people moved", metavar="PATH")
def measure_objects(options: Options) -> None:
    """Measure the recall and silhouette of PnP and of connected components."""
    from agents.benchmarking.experiments.object_quality import measure_object_quality

    table = measure_object_quality(options.annotations, options.logs)
    records = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    print_result(options, records, format_table([table.header, *table.rows]))
