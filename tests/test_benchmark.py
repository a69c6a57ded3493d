"""``agents.benchmark`` with a user's function, its scores, and their comparison."""

import json

import numpy as np
import pytest
from distributed import LocalCluster
from helpers import submit_immediately

import agents
from agents import Scores
from agents.benchmarking.suites import (
    SUITES,
    BenchmarkTask,
    resolve_suite_name,
    select_benchmark_tasks,
)
from o2arc_gym import Action
from o2arc_gym.sources.splits import is_in_split
from o2arc_gym.tasks import PAPER_TASKS


@pytest.fixture
def small_suite(monkeypatch):
    tasks = [
        BenchmarkTask(task, episode_count=30, puzzle_count=20, max_steps=5)
        for task in ("Mirror", "Tetris")
    ]
    monkeypatch.setitem(SUITES, "paper-v0", tasks)


def select_mirror_actions(observations):
    return np.where(
        (observations["grid"] == observations["input"]).all((1, 2)), Action.REFLECTY, Action.END
    )


def create_paper_scores(*rates, **fields):
    return Scores("paper-v0", dict(zip(PAPER_TASKS, rates, strict=False)), **fields)


def test_benchmark_trains_and_scores_each_task_and_seed(small_suite):
    dataset_infos = []

    def train(data):
        dataset_infos.append(data.info)
        return select_mirror_actions

    scores = agents.benchmark(train, "Paper", seeds=2)
    assert scores.per_task == {"Mirror": [1, 1], "Tetris": [0, 0]}
    assert repr(scores).splitlines()[:2] == ["Mirror  100.0%", "Tetris    0.0%"]
    assert [(info.split, info.seed) for info in dataset_infos] == [("train", 0)] * 2 + [
        ("train", 1)
    ] * 2


def test_validation_split_is_excluded_from_training_and_disjoint_from_test(small_suite):
    training_inputs = []
    evaluated_inputs = []

    def record_and_submit(observations):
        evaluated_inputs.extend(observations["input"])
        return submit_immediately(observations)

    def train(data):
        training_inputs.extend(episode.input for episode in data)
        return record_and_submit

    assert agents.benchmark(train, seeds=2, split="validation").split == "validation"
    assert {is_in_split(grid, "validation") for grid in training_inputs} == {False}
    assert {is_in_split(grid, "validation") for grid in evaluated_inputs} == {True}
    assert not any(is_in_split(grid, "test") for grid in evaluated_inputs)


def test_runs_finished_before_an_error_are_stored_and_resumed(small_suite, tmp_path):
    out = tmp_path / "mine.json"
    trained_seeds = []
    options = {"method": "mine", "out": out, "resume": True}

    def train_or_raise(data):
        return select_mirror_actions if data.info.seed == 0 else 1 / 0

    def train_and_record(data):
        trained_seeds.append(data.info.seed)
        return select_mirror_actions

    with pytest.raises(ValueError, match=r"(?s)failed on Mirror with seed 1.*ZeroDivisionError"):
        agents.benchmark(train_or_raise, seeds=2, **options)
    assert Scores.load(out).per_task == {"Mirror": [1, None], "Tetris": [0, None]}
    assert Scores.load(out).notes["resumed"] == []
    with pytest.raises(ValueError, match="its method is 'mine', not 'train_and_record'"):
        agents.benchmark(train_and_record, seeds=2, out=out, resume=True)
    agents.benchmark(train_and_record, seeds=2, **options)
    resumed_scores = agents.benchmark(train_and_record, seeds=3, tasks=["mirror"], **options)
    assert len(resumed_scores.notes["resumed"]) == 2
    assert resumed_scores.notes["resumed"] == Scores.load(out).notes["resumed"]
    assert "error" not in Scores.load(out).notes
    assert (trained_seeds, resumed_scores.per_task) == ([1, 1, 2], {"Mirror": [1, 1, 1]})
    record = json.loads(out.read_text())
    assert (record["method"], record["seeds"], record["mean"]) == ("mine", [0, 1], 0.5)


def test_resume_rejects_a_file_with_other_settings(small_suite, tmp_path):
    out = tmp_path / "a.json"

    def train(data):
        return submit_immediately

    def resume_benchmark(**options):
        return agents.benchmark(train, seeds=1, out=out, resume=True, **options)

    resume_benchmark()
    original_text = out.read_text()
    for options, message in (
        ({"method": "other"}, "method is 'train'"),
        ({"track": "open"}, "track is 'standard'"),
        ({"suite": "all"}, "suite is 'paper-v0'"),
        ({"split": "validation"}, "split is 'test'"),
        ({"tasks": ["Pong"]}, "has Mirror, Tetris"),
    ):
        with pytest.raises(ValueError, match=message):
            resume_benchmark(**options)
    assert out.read_text() == original_text
    for changes, message in (
        ({"version": "0.0.1"}, "version is '0.0.1'"),
        ({"o2arc_scores": 9}, "version is 9; upgrade"),
    ):
        out.write_text(json.dumps(json.loads(original_text) | changes))
        with pytest.raises(ValueError, match=message):
            resume_benchmark()


def test_dask_and_local_workers_return_equal_scores(small_suite):
    def train(data):
        return lambda observations: np.where(
            (observations["grid"] == observations["input"]).all((1, 2)), 5, 13
        )

    with LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as cluster:
        dask_scores = agents.benchmark(train, seeds=1, dask=cluster.scheduler_address)
    assert dask_scores.per_task == agents.benchmark(train, seeds=1, jobs=2).per_task
    assert dask_scores.per_task == {"Mirror": [1], "Tetris": [0]}


def test_mean_interval_includes_seed_and_puzzle_variance():
    assert "mean 75.0%" in repr(create_paper_scores([1], [1], [0], [1]))
    low_variance = create_paper_scores([0.5] * 3)
    high_variance = create_paper_scores([0.1, 0.5, 0.9])
    assert low_variance.interval == pytest.approx((0.478, 0.522), abs=0.002)  # 2,000 puzzles
    assert high_variance.interval[0] < 0.25 < 0.75 < high_variance.interval[1]
    assert create_paper_scores([0], [0.5], [0.7], [1]).iqm == pytest.approx(0.6)


def test_difference_interval_includes_the_variance_of_both_methods():
    comparison = agents.compare(
        create_paper_scores([0.6] * 3, method="a"), create_paper_scores([0.4] * 3, method="b")
    )
    margin = 1.96 * (2 * 0.6 * 0.4 / 2000) ** 0.5
    assert comparison.difference("a", "b") == pytest.approx(
        (0.2, 0.2 - margin, 0.2 + margin), abs=0.002
    )
    with pytest.raises(ValueError, match="no method 'c'"):
        comparison.difference("a", "c")


def test_task_name_takes_precedence_over_env_name():
    def select_names(suite, *tasks):
        return [task.name for task in select_benchmark_tasks(suite, tasks)]

    assert select_names("stitch-v0", "sortbars-6", "gravity") == ["Gravity", "SortBars-6"]
    assert select_names("draw-v0", "Draw") == ["Draw-5", "Draw-10"]


def test_comparison_uses_common_tasks_and_sorts_by_track():
    first = create_paper_scores([0.2, 0.6], [1, 1], [1, 1], method="$a\x1b")
    second = create_paper_scores([0.4, 0.4], [0, 1], method="b", track="open")
    comparison = agents.compare(first, second, baselines=False)
    assert comparison.probability_of_improvement["b"] == {"$a\x1b": (0.5 + 0.25) / 2}
    assert comparison.compute_profiles([0.3, 0.5]) == {"$a\x1b": [0.75, 0.75], "b": [0.75, 0.25]}
    assert [row[3][:4] for row in comparison.build_table().rows] == ["70.0", "45.0"]
    assert "\x1b" not in repr(comparison)
    assert [row[1] for row in agents.compare(first).build_table().rows] == [
        "standard",
        "open",
        "floor",
    ]
    with pytest.raises(ValueError, match="differ in their suite"):
        agents.compare(first, Scores("all-v0", {"Tetris": [1]}))


def test_suite_name_without_version_resolves_to_the_latest(monkeypatch):
    monkeypatch.setitem(SUITES, "draw-v10", [])
    monkeypatch.setitem(SUITES, "draw-v2", [])
    assert resolve_suite_name(" Draw ") == "draw-v10"
    assert resolve_suite_name("draw-V0") == "draw-v0"


def test_dataset_has_targets_only_in_successful_episodes():
    data = BenchmarkTask("Tetris", "mixed", episode_count=40).generate_dataset(seed=0)
    assert 0 < data.successes.sum() < 40
    assert [episode.target is not None for episode in data] == data.successes.tolist()


def test_env_arguments_of_a_seed_apply_to_training_and_evaluation(monkeypatch):
    class PerSeedTask(BenchmarkTask):
        def get_env_arguments(self, seed):
            return {"tasks": [("Mirror", "Tetris")[seed]]}

    training_ids = []

    def train(data):
        training_ids.append(set(data.columns.task_ids.tolist()))
        return select_mirror_actions

    task = PerSeedTask("Mix", episode_count=10, puzzle_count=10, max_steps=5)
    monkeypatch.setitem(SUITES, "paper-v0", [task])
    assert agents.benchmark(train, seeds=2).per_task == {"Mix": [1, 0]}
    assert training_ids == [{"Mirror"}, {"Tetris"}]
