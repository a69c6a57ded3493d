"""``agents.benchmark``: running a learner on a suite."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import o2arc_gym
import traces
from agents.benchmarking.baselines import BASELINES, resolve_baseline_name
from agents.benchmarking.executor import execute_runs
from agents.benchmarking.learners import UserLearner
from agents.benchmarking.runs import Run
from agents.benchmarking.scores import Scores
from agents.benchmarking.scores_file import ScoresFile
from agents.benchmarking.suites import Model, resolve_suite_name, select_benchmark_tasks
from o2arc_gym.grids import validate_int
from o2arc_gym.io.files import PathLike
from o2arc_gym.io.identity import get_function_name

MAX_SEEDS = 1000


def benchmark(
    train: Callable[[traces.Dataset], Model] | str | None,
    suite: str = "paper",
    *,
    seeds: int = 3,
    tasks: Sequence[str] | None = None,
    split: str = "test",
    method: str | None = None,
    track: str = "standard",
    out: PathLike | None = None,
    resume: bool = False,
    overwrite: bool = False,
    jobs: int = 1,
    dask: str | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Scores:
    """Call ``train(dataset)`` for each task of a suite and each seed, and score what it returns.

    Args:
        train: A function from a dataset to any policy that ``evaluate`` accepts; the run's seed is
            ``dataset.info.seed``. Or the name of a baseline, or None for the suite's first.
        suite: The suite's name.
        seeds: The number of runs for each task.
        tasks: A subset of the suite's tasks.
        split: "test", or "validation" for tuning.
        method: The name in tables; by default the function's.
        track: "standard" or "open".
        out: A JSON file in which runs are stored as they finish.
        resume: Reuse the runs in ``out``. Changes to the code of ``train`` are not detected.
        overwrite: Replace ``out`` if it exists.
        jobs: The number of concurrent runs; -1 is one for each core.
        dask: The address of a Dask scheduler to run on.
        device: The PyTorch device of a baseline.
        progress: Show a progress bar.

    Returns:
        The success rates of the requested tasks and seeds.

    Raises:
        FileExistsError: If ``out`` exists, and neither ``resume`` nor ``overwrite`` is given.
        ValueError: If an argument is invalid, a run fails, or the resumed file has another suite,
            split, package version, method, track, or other baseline settings.
        OSError: If ``out`` cannot be written. If all runs finished, the exception's ``result``
            attribute holds the scores.
    """
    suite = resolve_suite_name(suite)
    seed_count = validate_int(seeds, "seeds")
    if seed_count > MAX_SEEDS:
        raise ValueError(f"seeds is {seed_count:,}; the limit is {MAX_SEEDS:,}")
    if train is None or isinstance(train, str):
        method = resolve_baseline_name(suite, train)
        learner = BASELINES[suite][method]
    elif callable(train):
        method = method or get_function_name(train)
        learner = UserLearner(train, track)
    else:
        raise ValueError(f"train is {train!r}; expected a function from a dataset to a policy")
    learner.validate_arguments(split, device)  # now, because the runs start after `out` is replaced
    selected_tasks = select_benchmark_tasks(suite, tasks)

    learner_settings = learner.get_settings()
    if learner_settings is not None:
        learner_settings["device"] = device
    empty_scores = Scores(
        suite,
        per_task={},
        method=method,
        track=learner.track,
        split=split,
        version=o2arc_gym.__version__,
        notes={"learner": learner_settings, "seconds": {}},
    )
    labels = [label for task in selected_tasks for label in task.list_labels(split)]
    empty_scores = replace(empty_scores, per_task={label: [None] * seed_count for label in labels})
    store = ScoresFile(out, empty_scores, resume=resume, overwrite=overwrite)
    runs = [
        Run(f"{task.name} {seed}", task, learner, seed=seed, split=split)
        for seed in range(seed_count)
        for task in selected_tasks
    ]
    try:
        execute_runs(runs, store, device=device, jobs=jobs, dask=dask, progress=progress)
    except BaseException as error:
        finished_rates = {label: store.results.per_task[label] for label in store.results.rates}
        if finished_rates:
            error.add_note(f"success rates of the finished runs, by seed: {finished_rates}")
        raise

    if store.path is not None:
        store.results.notes.update(store.history.to_json())
    requested_rates = {label: store.results.per_task[label][:seed_count] for label in labels}
    scores = replace(store.results, per_task=requested_rates)
    store.save_final(store.results, scores)
    return scores
