"""The stored baseline scores still describe the suites and the learners in the code."""

import hashlib
import json
from dataclasses import replace

import numpy as np
import pytest

import agents
from agents import Scores
from agents.benchmarking.baselines import BASELINES, get_results_path, load_baseline_scores
from agents.benchmarking.learners import AgentLearner, align_defaults
from agents.benchmarking.suites import SUITES
from o2arc_gym import Action

# If one of these changes, the stored scores are invalid: add the suite under a new version.
SUITE_DIGESTS = {
    "stitch-v0": {"settings": "90f381387b4a", "data": "8ed9f7af467d", "puzzles": "461af089ef68"},
    "draw-v0": {"settings": "180f017b0898", "data": "8967fbd9d4ec", "puzzles": "c83d6cedebd7"},
    "rearc-v0": {"settings": "f589a201c09e", "data": "dc7a5705b462", "puzzles": "5c52391365ee"},
    "unseen-v0": {"settings": "986361abc3d8", "data": "cab2ed367e52", "puzzles": "61ffdf69fd52"},
    "low-data-v0": {"settings": "891d824fdc5a", "data": "6c7be4704d04", "puzzles": "ea6e9b0e71fe"},
    "paper-v0": {"settings": "ac7e390a9a23", "data": "d93041a8fb31", "puzzles": "732e20a417a4"},
    "all-v0": {"settings": "3710689f4c73", "data": "6c7be4704d04", "puzzles": "ea6e9b0e71fe"},
    "mixed-v0": {"settings": "a3465b3872da", "data": "7bd2dc197094", "puzzles": "ea6e9b0e71fe"},
    "size-v0": {"settings": "3efd76a760db", "data": "ec205f383d14", "puzzles": "777c429ddcfb"},
}
COMMON_SETTINGS = {"arch", "batch_size", "learning_rate", "width", "depth", "pnp"}


class RecordingPolicy:
    """Ends every episode at once, and adds its observations and demonstrations to a digest."""

    def __init__(self, digest):
        self.digest = digest

    def __call__(self, observations):
        for key in ("input", "desired_goal"):
            if key in observations:
                self.digest.update(observations[key].tobytes())
        return np.full(len(observations["input"]), Action.END)

    def prompted_with(self, pairs):
        self.digest.update(repr([[grid.tolist() for grid in pair] for pair in pairs]).encode())
        return self


def compute_suite_digests(suite):
    """Hash the settings of ``suite``, and small samples of its datasets and its test puzzles."""
    digests = {name: hashlib.sha256() for name in ("settings", "data", "puzzles")}
    for task in SUITES[suite]:
        digests["settings"].update(json.dumps(task.get_settings(), sort_keys=True).encode())
        episode_count = 1 if task.is_task_sample else 30  # the first applies to each of 300 tasks
        sample_task = replace(task, episode_count=episode_count, puzzle_count=4, max_steps=1)
        digests["data"].update(sample_task.generate_dataset(seed=1).digest().encode())
        sample_task.measure_success_rates(RecordingPolicy(digests["puzzles"]), seed=1, split="test")
    return {name: digest.hexdigest()[:12] for name, digest in digests.items()}


@pytest.mark.parametrize("suite", SUITES)
def test_suite_settings_data_and_puzzles_are_unchanged(suite):
    assert compute_suite_digests(suite) == SUITE_DIGESTS[suite]


@pytest.mark.parametrize("suite", SUITES)
def test_stored_scores_record_the_current_baseline_settings(suite):
    assert [scores.method for scores in load_baseline_scores(suite)] == list(BASELINES[suite])
    for method, learner in BASELINES[suite].items():
        stored = Scores.load(get_results_path(suite, method))
        assert (stored.suite, stored.split, stored.track) == (suite, "test", learner.track)
        settings = learner.get_settings()
        if settings is not None:
            expected = settings | {"device": "cpu"}
            assert align_defaults(stored.notes["learner"], expected) == expected, method
        if isinstance(learner, AgentLearner):
            stored_names = stored.notes["learner"]["defaults"].keys()
            assert stored_names & settings["defaults"].keys() >= COMMON_SETTINGS


def test_align_defaults_compares_only_common_fields():
    stored = {"learner": {"steps": 1, "defaults": {"width": 16, "removed": None}}}
    current = {"learner": {"steps": 2, "defaults": {"width": 32, "added": 0}}}
    expected = {"learner": {"steps": 1, "defaults": {"width": 16, "added": 0}}}
    assert align_defaults(stored, current) == expected


def test_baseline_trains_with_the_steps_of_its_task_and_the_seed_of_its_run(monkeypatch):
    monkeypatch.setattr(agents, "train", lambda dataset, **options: (dataset, options))
    task = replace(SUITES["stitch-v0"][-1], episode_count=200)
    dataset = task.generate_dataset(seed=0)
    learner = BASELINES["stitch-v0"]["BC on successes"]
    training_data, options = learner.train(dataset, task, seed=7, device="cpu")
    assert options == {**learner.options, "steps": 4200, "seed": 7, "device": "cpu"}
    assert 0 < len(training_data) == dataset.successes.sum() < len(dataset)


def test_blind_baseline_reproduces_its_stored_score():
    scores = agents.benchmark("Blind", "paper", seeds=1, tasks=["Tetris", "DiagonalFlip"])
    stored_rates = Scores.load(get_results_path("paper-v0", "Blind")).per_task
    assert scores.per_task == {"DiagonalFlip": [1], "Tetris": stored_rates["Tetris"][:1]}
