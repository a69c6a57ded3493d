"""``out``, ``resume`` and ``overwrite`` in ``score`` and ``benchmark``."""

import errno
import json
import multiprocessing
import os
import shutil
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pytest
from helpers import STORED

import agents
import o2arc_gym
from agents.benchmarking.baselines import BASELINES, get_results_path
from agents.benchmarking.suites import SUITES, BenchmarkTask
from o2arc_gym import Action, ArcTask
from o2arc_gym.evaluation.answers_file import AnswersFile
from o2arc_gym.evaluation.attempts import Answer
from o2arc_gym.io.files import atomic_write

DEMONSTRATIONS = [([[1, 2]], [[2, 1]])]
TASKS = [ArcTask(task_id, "", DEMONSTRATIONS, [([[3, 4]], [[4, 3]])]) for task_id in "ab"]


def mirror_input(demonstrations, input_grid):
    return np.fliplr(input_grid)


mirror_input.__name__ = "mirror"  # the solver name in stored/answers-1.json


def raise_disk_full(descriptor):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class ScoreRunner:
    """Scores one of two tasks, and calls ``callback`` from inside the solver."""

    def run_task(self, out, index=0, callback=lambda: None, **options):
        def solve_pair(demonstrations, input_grid):
            callback()
            return np.fliplr(input_grid)

        return o2arc_gym.score(solve_pair, TASKS[index], out=out, **options)

    def count_results(self, out):
        return len(json.loads(out.read_text())["answers"])


class BenchmarkRunner:
    """Benchmarks one of two tasks, and calls ``callback`` from inside the training function."""

    def run_task(self, out, index=0, callback=lambda: None, **options):
        def train(dataset):
            callback()
            return lambda observations: np.full(len(observations["grid"]), Action.END)

        tasks = [SUITES["paper-v0"][index].name]
        return agents.benchmark(train, seeds=1, tasks=tasks, out=out, **options)

    def count_results(self, out):
        return len(agents.Scores.load(out).rates)


@pytest.fixture(params=[ScoreRunner, BenchmarkRunner])
def runner(request, monkeypatch):
    tasks = [
        BenchmarkTask(task, episode_count=2, puzzle_count=2, max_steps=2)
        for task in ("Mirror", "Tetris")
    ]
    monkeypatch.setitem(SUITES, "paper-v0", tasks)
    return request.param()


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.json"


def test_an_existing_file_needs_resume_or_overwrite(runner, out):
    runner.run_task(out)
    original = out.read_bytes()
    with pytest.raises(FileExistsError, match=r"resume=True.*overwrite=True"):
        runner.run_task(out, callback=pytest.fail)
    assert out.read_bytes() == original


def test_resume_reuses_results_and_is_recorded(runner, out):
    runner.run_task(out, resume=True)
    runner.run_task(out, callback=pytest.fail, resume=True)
    record = json.loads(out.read_text())
    assert len(record.get("notes", record)["resumed"]) == 1


def test_overwrite_discards_stored_results(runner, out):
    runner.run_task(out)
    runner.run_task(out, 1, overwrite=True)
    assert runner.count_results(out) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resume": True}, "resume and overwrite"),
        ({"jobs": 0}, "jobs is 0"),
        ({"jobs": "2"}, "'2'"),
    ],
)
def test_invalid_arguments_leave_the_file_unchanged(runner, out, options, message):
    runner.run_task(out)
    original = out.read_bytes()
    with pytest.raises(ValueError, match=message):
        runner.run_task(out, overwrite=True, **options)
    assert out.read_bytes() == original


def test_invalid_baseline_arguments_leave_the_file_unchanged(out):
    out.write_text("original")
    with pytest.raises(ValueError, match="'tpu'"):
        agents.benchmark("IQL", "stitch", device="tpu", out=out, overwrite=True)
    with pytest.raises(ValueError, match="split is 'validation'"):
        agents.benchmark("Adapted", "unseen", split="validation", out=out, overwrite=True)
    assert out.read_text() == "original"


def test_resume_needs_out(runner):
    with pytest.raises(ValueError, match="without out"):
        runner.run_task(None, resume=True)


def test_overlapping_calls_are_merged(runner, out):
    runner.run_task(out, callback=partial(runner.run_task, out, 1, resume=True), resume=True)
    assert runner.count_results(out) == 2


def test_an_overlapping_call_without_resume_fails_before_any_work(runner, out):
    def start_second_call():
        with pytest.raises(FileExistsError):
            runner.run_task(out, 1, callback=pytest.fail)

    runner.run_task(out, callback=start_second_call)
    assert runner.count_results(out) == 1


@pytest.mark.filterwarnings("ignore:progress was not saved")
def test_results_are_not_merged_into_a_replacement_file(runner, out):
    with pytest.raises(OSError, match="overwritten by another call"):
        runner.run_task(out, callback=partial(runner.run_task, out, 1, overwrite=True))
    assert runner.count_results(out) == 1


@pytest.mark.filterwarnings("ignore:progress was not saved")
def test_full_disk_error_carries_the_result(runner, out, monkeypatch):
    expected = runner.run_task(None)
    with pytest.raises(OSError, match=r"out\.json") as raised:
        runner.run_task(out, callback=partial(monkeypatch.setattr, os, "fsync", raise_disk_full))
    assert raised.value.result.per_task == expected.per_task


def test_a_full_disk_error_names_the_file(out, monkeypatch):
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"out\.json") as raised, atomic_write(out) as file:
        file.write(b"data")
    assert raised.value.errno == errno.ENOSPC
    assert list(out.parent.iterdir()) == []


def write_answers(out, writer_index, barrier):
    barrier.wait(timeout=120)
    answers_file = AnswersFile(out, resume=True, overwrite=False)
    answers_file.open({"solver": "mirror", "attempts": 2, "version": "1"}, {})
    for index in range(20):
        answer = Answer([np.zeros((1, 1), np.uint8)])
        answers_file.save_final({f"{writer_index} {index}": answer}, None)


def test_two_processes_that_start_on_a_missing_file_lose_nothing(out):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        list(pool.map(partial(write_answers, out, barrier=manager.Barrier(2)), range(2)))
    assert len(json.loads(out.read_text())["answers"]) == 40


def test_out_can_be_in_the_task_directory(out):
    pair = {"input": [[1, 2]], "output": [[2, 1]]}
    out.with_name("task.json").write_text(json.dumps({"train": [pair], "test": [pair]}))
    o2arc_gym.score(mirror_input, out.parent, out=out)
    assert o2arc_gym.score(mirror_input, out.parent, out=out, resume=True).per_task == {"task": 1}


def test_an_interrupt_keeps_the_finished_pairs_of_a_task(out):
    def solve_pair(demonstrations, input_grid):
        if input_grid[0, 0] == 2:
            raise KeyboardInterrupt
        return input_grid

    task = ArcTask("a", "", DEMONSTRATIONS, [([[1]], None), ([[2]], None)])
    with pytest.raises(KeyboardInterrupt):
        o2arc_gym.score(solve_pair, task, out=out)
    assert [answer["grids"] for answer in json.loads(out.read_text())["answers"]] == [[[[1]]]]


def test_a_stateful_solver_can_be_resumed(out):
    @dataclass
    class Solver:
        lock: object
        call_count: int = 0

        def __call__(self, demonstrations, input_grid):
            self.call_count += 1
            return np.fliplr(input_grid)

    solver = Solver(threading.Lock())
    o2arc_gym.score(solver, TASKS[0], out=out)
    assert o2arc_gym.score(solver, TASKS, out=out, resume=True).score == 1
    assert solver.call_count == 2


def test_resume_checks_the_builtin_solvers_settings(out, monkeypatch):
    monkeypatch.setattr("agents.solver.propose_by_search", lambda *arguments: sys.exit())
    solver = partial(agents.solver.answers, use_agents=False)
    o2arc_gym.score(solver, TASKS, out=out)
    o2arc_gym.score(partial(solver, effort=1), TASKS, out=out, resume=True)  # the default
    for name, value in (("effort", 2), ("seed", 1), ("use_agents", True)):
        with pytest.raises(ValueError, match=f"its settings.{name} is"):
            o2arc_gym.score(partial(solver, **{name: value}), TASKS, out=out, resume=True)


def test_sys_exit_in_a_training_function_reports_the_finished_runs():
    def train(dataset):
        if dataset.info.seed == 1:
            sys.exit()
        return lambda observations: np.full(len(observations["grid"]), Action.END)

    with pytest.raises(ValueError, match=r"(?s)seed 1.*SystemExit.*'Mirror': \[0.0, None\]"):
        agents.benchmark(train, "low-data", seeds=2, tasks=["Mirror"])


def test_a_released_answers_file_can_be_resumed(out, monkeypatch):
    shutil.copy(STORED / "answers-1.json", out)
    with pytest.raises(ValueError, match=r"its version is '0\.1\.0'"):
        o2arc_gym.score(mirror_input, TASKS, out=out, resume=True)
    monkeypatch.setattr(o2arc_gym, "__version__", "0.1.0")
    report = o2arc_gym.score(mirror_input, TASKS, out=out, resume=True)
    assert report.score == 1
    assert report.resumed_count == 1


def test_a_released_scores_file_can_be_resumed(out, monkeypatch):
    shutil.copy(STORED / "scores-1.json", out)
    monkeypatch.setattr(o2arc_gym, "__version__", "0.2.0")
    monkeypatch.setattr(
        BenchmarkTask, "generate_dataset", lambda *arguments: pytest.fail("a run was repeated")
    )
    scores = agents.benchmark("Blind", seeds=2, tasks=["Tetris"], out=out, resume=True)
    assert scores.per_task == {"Tetris": [0.207, 0.178]}


@pytest.mark.parametrize("suite", SUITES)
def test_stored_baselines_can_be_resumed(suite, out, monkeypatch):
    monkeypatch.setattr(
        BenchmarkTask, "generate_dataset", lambda *arguments: pytest.fail("a run was repeated")
    )
    for method in BASELINES[suite]:
        stored = agents.Scores.load(shutil.copy(get_results_path(suite, method), out))
        monkeypatch.setattr(o2arc_gym, "__version__", stored.version)
        agents.benchmark(method, suite, seeds=1, out=out, resume=True)
        assert agents.Scores.load(out).per_task == stored.per_task


def test_resume_checks_a_baselines_settings(out, monkeypatch):
    stored = agents.Scores.load(shutil.copy(get_results_path("stitch-v0", "IQL"), out))
    monkeypatch.setattr(o2arc_gym, "__version__", stored.version)
    baselines = BASELINES["stitch-v0"]
    monkeypatch.setitem(baselines, "IQL", replace(baselines["IQL"], successes_only=True))
    with pytest.raises(ValueError, match=r"its learner\.successes_only is False, not True"):
        agents.benchmark("IQL", "stitch", out=out, resume=True)
