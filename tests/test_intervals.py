import json
from dataclasses import replace

import numpy as np
import pytest
from interval_simulation import BIMODAL_SCENARIOS, SCENARIOS, measure_coverage, summarize_intervals
from scipy.stats import binom, binomtest

import agents
from agents.benchmarking.baselines import RESULTS_DIRECTORY
from agents.benchmarking.scores import Scores
from agents.benchmarking.suites import list_score_labels
from o2arc_gym.evaluation.intervals import compute_binomial_margins, compute_cluster_margins
from o2arc_gym.evaluation.results import Attempt, Result
from o2arc_gym.puzzles import validate_puzzle
from o2arc_gym.registry import Recipe


def make_attempt(layout_index, is_success, task_id="task", color=1):
    bits = np.array([[int(bit) for bit in f"{layout_index:012b}"]])
    puzzle = validate_puzzle((color * bits, color * bits[:, ::-1]), "puzzle")
    return Attempt(replace(puzzle, task_id=task_id), puzzle.target, [], is_success)


def make_result(attempts, **env_kwargs):
    return Result(Recipe.from_name("MiniARC", **env_kwargs), "in the env", attempts)


def get_exact_interval(success_count, trial_count):
    return pytest.approx(tuple(binomtest(success_count, trial_count).proportion_ci()))


@pytest.mark.parametrize("name", SCENARIOS)
def test_interval_and_difference_cover_the_true_value(name):
    coverages = measure_coverage(SCENARIOS[name], simulation_count=300)
    assert coverages["interval"].rate >= 0.93
    assert coverages["difference"].rate >= 0.93


def test_ten_bimodal_seeds_cover_the_true_value():
    coverages = measure_coverage(BIMODAL_SCENARIOS["bimodal, 10 seeds"], simulation_count=300)
    assert coverages["interval"].rate >= 0.93


def test_the_interval_is_no_wider_than_the_t_interval_of_the_seeds():
    low, high = Scores("paper-v0", {"Tetris": [0.4, 0.5, 0.6]}).interval
    t_margin = 4.303 * 0.1 / 3**0.5
    assert 0.85 * t_margin < high - 0.5 < t_margin
    assert low == pytest.approx(1 - high)


@pytest.mark.parametrize("success_count", [0, 1, 37, 499, 500])
def test_binary_outcomes_give_the_clopper_pearson_interval(success_count):
    rate = success_count / 500
    expected = get_exact_interval(success_count, 500)
    assert compute_binomial_margins(rate, 500).to_interval(rate) == expected
    assert compute_cluster_margins(np.arange(500) < success_count).to_interval(rate) == expected
    assert Scores("stitch-v0", {"Stretch": [rate] * 3}).interval == expected


def test_labels_that_share_inputs_count_them_once():
    per_task = {label: [0.5, 0.5] for label in list_score_labels("draw-v0")[:4]}
    assert Scores("draw-v0", per_task).interval == get_exact_interval(125, 250)


def test_unfinished_runs_keep_the_other_seeds_aligned():
    per_task = {"Tetris": [0.4, None, 0.6], "Stretch": [0.6, None, 0.4]}
    assert Scores("stitch-v0", per_task).interval == get_exact_interval(500, 1000)
    per_task["Stretch"] = [None, 0.6, 0.4]
    assert Scores("stitch-v0", per_task).interval[0] < 0.3


def test_single_seed_has_no_interval_and_is_labelled():
    single = Scores("stitch-v0", {"Stretch": [0.5], "Tetris": [0.5, 0.5]}, "single")
    comparison = agents.compare(single)
    assert single.interval == (0, 1)
    assert comparison.difference("single", "IQL")[1:] == (-1, 1)
    assert "this seed only: 46.9% to 53.1%; a 95% interval needs 2+ seeds" in repr(single)
    assert "50.0 (this seed only: 46.9-53.1)" in repr(comparison)


def test_unseen_samples_tasks_and_pairs_them_in_a_difference():
    tasks = list_score_labels("unseen-v0")
    rates = {task: 0.8 * (index % 2) for index, task in enumerate(tasks)}
    weak = Scores("unseen-v0", {task: [rate] * 3 for task, rate in rates.items()}, "weak")
    strong = Scores(
        "unseen-v0", {task: [rate + 0.08] * 3 for task, rate in rates.items()}, "strong"
    )
    assert weak.interval[1] > strong.mean
    assert agents.compare(strong, weak).difference("strong", "weak")[1] > 0


def test_result_interval_covers_every_true_rate():
    intervals = np.array(
        [
            make_result([make_attempt(index, index < count) for index in range(30)]).interval
            for count in range(31)
        ]
    )
    for rate in np.linspace(0, 1, 501):
        is_covered = (intervals[:, 0] <= rate) & (rate <= intervals[:, 1])
        assert binom.pmf(np.arange(31), 30, rate) @ is_covered >= 0.95


def test_repeated_and_recolored_puzzles_count_once():
    attempts = [make_attempt(i, i < 7, color=color) for i in range(10) for color in (1, 1, 2, 3)]
    result = make_result(attempts)
    assert result.interval == get_exact_interval(7, 10)
    assert "from 10 layouts" in repr(result)
    assert make_result([]).interval == (0, 1)


def test_puzzles_are_clustered_by_task_unless_the_tasks_were_selected():
    attempts = [make_attempt(index, index < 70, f"task {index // 10}") for index in range(100)]
    assert make_result(attempts).interval == get_exact_interval(7, 10)
    assert "from 10 tasks" in repr(make_result(attempts))
    selected = make_result(attempts, tasks=["l6ab7fu64lvutswrtbk"])
    assert selected.interval == get_exact_interval(70, 100)


@pytest.mark.parametrize("rate", [0.03, 0.5])
def test_clusters_of_unequal_sizes_cover_the_true_rate(rate):
    rng = np.random.default_rng(0)
    intervals = []
    for _ in range(500):
        sizes = rng.geometric(0.1, 20)
        rates = rng.binomial(sizes, rng.beta(0.3 * rate, 0.3 * (1 - rate), 20)) / sizes
        mean = np.average(rates, weights=sizes)
        intervals.append(compute_cluster_margins(rates, sizes).to_interval(mean))
    assert summarize_intervals(intervals, rate).rate >= 0.93


def test_stored_baseline_intervals_match_the_computed_ones():
    paths = list(RESULTS_DIRECTORY.glob("*-v0/*.json"))
    assert paths
    for path in paths:
        stored_interval = json.loads(path.read_bytes())["interval"]
        assert stored_interval == pytest.approx(Scores.load(path).interval), path


def test_compare_rejects_scores_of_another_suite(tmp_path):
    path = tmp_path / "scores.json"
    Scores("stitch-v0", {"Stretch": [0.5]}).save(path)
    assert agents.compare(path, suite="Stitch").names[0] == "mine"
    with pytest.raises(ValueError, match="suite is 'draw-v0', but the scores are for 'stitch-v0'"):
        agents.compare(path, suite="draw")
    with pytest.raises(ValueError, match="unknown suite 'typo'"):
        agents.compare(path, suite="typo")
