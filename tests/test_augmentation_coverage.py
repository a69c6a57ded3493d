"""``augment`` and ``vary`` measure, report and store the fraction of a task that they cover."""

import warnings

import pytest

import traces
from agents.cli import main
from o2arc_gym.registry import Recipe


def compute_expected_coverage(data, task_name):
    sequences = {tuple(episode.actions) for episode in data if episode.task_id == task_name}
    puzzles = Recipe.from_name(task_name).create_source().sample(1000, seed=0)
    solved_count = sum(
        any(
            traces.Episode.from_puzzle(puzzle, actions, "scripted").success for actions in sequences
        )
        for puzzle in puzzles
    )
    return solved_count / len(puzzles)


@pytest.mark.parametrize(
    "expand", [lambda data: traces.augment(data, episodes=20), traces.vary], ids=["augment", "vary"]
)
def test_coverage_is_reported_and_stored_for_each_task(expand, tmp_path):
    originals = traces.load("Center", episodes=2) + traces.load("Mirror", episodes=1)
    with pytest.warns(UserWarning, match="covers") as caught_warnings:
        data = expand(originals)
    expected = compute_expected_coverage(data, "Center")
    assert 0 < expected < 0.9
    (warning,) = caught_warnings
    assert f"covers {expected:.1%} of Center's puzzles" in str(warning.message)
    assert warning.filename == __file__
    data.save(tmp_path / "data.npz")
    scores = traces.load_file(tmp_path / "data.npz").info.reference_scores
    assert scores["coverage:Center"] == expected
    assert scores["coverage:Mirror"] == 1


def test_full_coverage_gives_no_warning_and_keeps_the_other_scores():
    with warnings.catch_warnings(action="error"):
        data = traces.augment(traces.load("Mirror", episodes=1), episodes=5)
    assert data.info.reference_scores["coverage:Mirror"] == 1
    assert data.normalized_score(1) == 100


def test_coverage_counts_only_sequences_that_are_in_the_data():
    with pytest.warns(UserWarning, match="covers"):
        data = traces.augment(traces.load("Center", episodes=50), episodes=1)
    expected = compute_expected_coverage(data, "Center")
    assert data.info.reference_scores["coverage:Center"] == expected


@pytest.mark.parametrize("flag", ["--episodes=20", "--vary"])
def test_command_prints_coverage(flag, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    traces.load("Center", episodes=2).save("traces.npz")
    assert main(["traces", "augment", "traces.npz", "-o", "data.npz", flag]) == 0
    output = capsys.readouterr()
    assert "warning: the data covers" in output.err
    assert "coverage:Center" in output.out
