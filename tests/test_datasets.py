"""Generating, recording, augmenting and storing datasets."""

import contextlib
import hashlib
import signal
import subprocess
import sys
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same, parse_actions, parse_grid_text, run_python, submit_immediately
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym import Action
from o2arc_gym.tasks import PAPER_TASKS
from traces.analysis.returns import compute_returns, compute_returns_to_go
from traces.generation.tiers import TIERS


def test_episode_replay_matches_env_rollout(data):
    env = gym.make("O2ARC-Tetris-v0")
    for episode in data:
        initial, _ = env.reset(options={"input": episode.input, "target": episode.target})
        observations, rewards, terminations, *_ = zip(*map(env.step, episode.actions), strict=True)
        expected = {
            key: np.array([observation[key] for observation in (initial, *observations)])
            for key in initial
        }
        assert_same(episode.observations, expected)
        assert_same(episode.rewards, np.array(rewards))
        assert episode.terminated == terminations[-1] != episode.truncated
    assert data[-1].truncated


@pytest.mark.parametrize("task", [*PAPER_TASKS, "Programs"])
def test_tier_success_rates_match_documented_ranges(task):
    rates = {tier: traces.load(task, tier, episodes=300).successes.mean() for tier in TIERS}
    assert rates["expert"] == 1
    assert rates["mixed"] == 0.1
    assert 0.3 <= rates["medium"] <= 0.7
    assert rates["random"] < 0.05


def test_seed_determines_file_bytes_across_processes(tmp_path):
    code = "import traces; traces.load('Tetris', 'mixed', episodes=200).save('subprocess.npz')"
    run_python(code, cwd=tmp_path)
    for seed in (0, 1):
        traces.load("Tetris", "mixed", episodes=200, seed=seed).save(tmp_path / f"{seed}.npz")
    expected = (tmp_path / "subprocess.npz").read_bytes()
    assert (tmp_path / "0.npz").read_bytes() == expected
    assert (tmp_path / "1.npz").read_bytes() != expected


VERSION_0_DIGESTS = {
    "DiagonalFlip": "6351f4dd",
    "Tetris": "9bcbe4cd",
    "Gravity": "e32d0a8c",
    "Stretch": "288249f7",
    "Mirror": "b4a010c1",
    "UpsideDown": "0bb6f042",
    "Rotate": "add3eb3b",
    "Outline": "491d9272",
    "BarTops": "24e2a6df",
    "CueFlip": "061e8dd9",
    "Recolor": "f889262b",
    "SwapColors": "46284d3d",
    "Columns": "9baa94e8",
    "Center": "0a2fbabb",
    "SwapHalves": "50b9569a",
    "SortBars": "8cd0341c",
    "Singles": "f7b4f08f",
    "Distancing": "b1834f72",
    "SwapCenter": "ac641dd0",
    "Majority": "ca7f96ec",
    "MajorityFill": "7a6a0890",
    "RowWinner": "f4214a80",
    "Drop": "f5692fd9",
    "Rain": "06330ed5",
    "Programs": "6eaae4e4",
}


@pytest.mark.parametrize("task", [*o2arc_gym.list_task_names(), "Programs"])
def test_version_0_digest_is_stable(task):
    """If this fails, scores may change: increase the version of the env or of its datasets."""
    digest = hashlib.sha256()
    for tier in ("expert", "medium", "mixed", "random"):
        data = traces.load(task, tier, episodes=30, include_validation=True)
        for column in data.columns[:5]:
            digest.update(column.tobytes())
    assert digest.hexdigest()[:8] == VERSION_0_DIGESTS[task]


def test_sizes_are_used_round_robin():
    data = traces.load("Stretch", episodes=4, sizes=[5, (6, 8)])
    assert data.columns.shapes.tolist() == [[5, 5], [6, 8]] * 2


def test_planned_tier_solves_real_task():
    planned = traces.load("l6ab7fu64lvutswrtbk", "planned")
    assert planned.successes.all()
    assert set(planned.columns.sources) == {"planned"}


def test_record_stores_policy_rollouts():
    def select_actions(observations):
        is_unchanged = (observations["grid"] == observations["input"]).all((1, 2))
        return np.where(is_unchanged, Action.REFLECTY, Action.END)

    recorded = traces.record(select_actions, "Mirror", 30)
    assert recorded.successes.all()
    assert recorded.info.split == "train"
    assert recorded[0].source == "policy"
    assert recorded.normalized_score(1.0) == 100


def test_returns_and_state_graph_weights_match_worked_example():
    assert compute_returns_to_go([1, 2, 3, 4, 5]).tolist() == [15, 14, 12, 9, 5]
    input_grid = parse_grid_text("12/34")
    target = parse_grid_text("13/24")
    scripts = ["rotate reflecty end", "rotate reflecty end", "reflectx rotate end", "rotate end"]
    attempts = traces.Dataset(
        traces.Episode(input_grid, target, parse_actions(script)) for script in scripts
    )
    assert compute_returns(attempts, "progress")[:3].tolist() == [0, 0.5, 1]
    assert compute_returns(attempts, "reward").tolist() == [1] * 9 + [0] * 2
    (graph,) = traces.state_graphs(attempts)
    assert graph.weights == pytest.approx(
        {parse_grid_text("31/42").tobytes(): 2 / 3 + 0.5, parse_grid_text("34/12").tobytes(): 0.5}
    )
    assert compute_returns(attempts, "weighted")[[0, 1, 2, 9]] == pytest.approx(
        [1, 6 / 13, 6 / 13, 7 / 26]
    )
    assert graph._repr_png_()[1:4] == attempts[0]._repr_png_()[1:4] == b"PNG"


def test_save_round_trips_and_requires_overwrite(data, tmp_path):
    path = tmp_path / "data.npz"
    data.save(path)
    with pytest.raises(FileExistsError):
        data[:1].save(path)
    loaded = traces.load_file(path)
    assert_same(loaded.columns, data.columns)
    assert loaded.info == data.info
    assert_same(np.load(path)["successes"], data.successes)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("actions", lambda array: array + 14, "actions has values"),
        ("inputs", lambda array: array[1:], "inputs is"),
        ("lengths", lambda array: array[::-1], "after `end`"),
        ("format_version", lambda array: 99, "upgrade"),
        ("sources", lambda array: array.astype(object), "pickle"),
    ],
)
def test_load_file_rejects_corrupt_column(data, tmp_path, name, corrupt, message):
    data.save(tmp_path / "good.npz")
    arrays = dict(np.load(tmp_path / "good.npz"))
    np.savez(tmp_path / "bad.npz", **{**arrays, name: corrupt(arrays[name])})
    with pytest.raises(ValueError, match=message):
        traces.load_file(tmp_path / "bad.npz")


def test_interrupted_save_preserves_existing_file(data, tmp_path):
    path = tmp_path / "data.npz"
    data.save(path)
    code = (
        "import os, sys, numpy, traces\n"
        "def write_and_exit(file, **arrays):\n"
        "    file.write(b'PK'); file.flush(); os.kill(os.getpid(), 9)\n"
        "numpy.savez_compressed = write_and_exit\n"
        "traces.load_file(sys.argv[1])[:1].save(sys.argv[1], overwrite=True)"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    assert len(traces.load_file(path)) == len(data)


def test_without_answers_preserves_rewards_and_returns(tmp_path):
    data = traces.load("Mirror", "mixed", episodes=60)
    overshooting_episode = traces.Episode(
        data[1].input, data[1].target, parse_actions("rotate start reflecty rotate end")
    )
    data = traces.Dataset([*data, overshooting_episode])
    data.without_answers().save(tmp_path / "a.npz")
    withheld = traces.load_file(tmp_path / "a.npz")
    assert [episode.target is not None for episode in withheld] == data.successes.tolist()
    for kind in ("reward", "weighted"):
        assert_same(compute_returns(withheld, kind), compute_returns(data, kind))
        assert compute_returns(data, kind)[-len(overshooting_episode)] == 0


def test_repeated_sizes_generate_distinct_puzzles():
    data = traces.load("Gravity", episodes=300, sizes=np.array([7, 7, 9]))
    assert len({episode.input.tobytes() for episode in data}) == 300
    assert data.info.name == "Gravity-expert-v2"
    with_validation = traces.load("Gravity", episodes=3, sizes=[7, 7, 9], include_validation=True)
    assert with_validation.info.name == "Gravity-expert-v1"
    assert [recipe.kwargs["size"] for recipe in data.info.recipes] == [7, 9]


def test_numpy_integer_arguments_are_accepted_and_serializable(tmp_path):
    one = np.int64(1)
    data = traces.load("Mirror", episodes=one * 20, seed=one, experts=np.array([0]), size=one * 5)
    assert set(data.lengths) == {2}
    datasets = [
        data,
        traces.augment(data, episodes=one, seed=one),
        traces.vary(data, recolorings=one, seed=one),
        traces.record(
            submit_immediately, "Mirror", one, seed=one, max_steps=one, size=np.array([5, 6])
        ),
        traces.Dataset([traces.Episode([[1]], [[1]], [13], repairs=one * 5)]),
    ]
    for dataset in datasets:
        dataset.save(tmp_path / "a.npz", overwrite=True)
        assert traces.load_file(tmp_path / "a.npz").info == dataset.info


def test_oversized_dataset_is_rejected_before_generation():
    with pytest.raises(ValueError, match="limit is 4,000 MB"):
        traces.load("Mirror", episodes=3_000_000, size=30)
    with pytest.raises(ValueError, match="limit is 4,000 MB"):
        traces.augment(traces.load("Mirror", episodes=1), episodes=3_000_000, size=30)


def test_overwrite_follows_symlink_and_preserves_mode(data, tmp_path):
    path = tmp_path / "real.npz"
    data.save(path)
    path.chmod(0o600)
    link = tmp_path / "link.npz"
    link.symlink_to(path)
    data[:1].save(link, overwrite=True)
    assert link.is_symlink()
    assert len(traces.load_file(path)) == 1
    assert path.stat().st_mode & 0o777 == 0o600


@given(st.integers(0, 10**6), st.integers(0, 7))
def test_bit_flip_is_rejected_or_leaves_episodes_unchanged(tmp_path_factory, offset, bit):
    data = traces.load("Mirror", episodes=2)
    path = tmp_path_factory.getbasetemp() / "flipped.npz"
    data.save(path, overwrite=True)
    contents = bytearray(path.read_bytes())
    contents[offset % len(contents)] ^= 1 << bit
    path.write_bytes(contents)
    with contextlib.suppress(ValueError):
        assert traces.load_file(path).digest() == data.digest()


def test_join_and_split_by_task_preserve_tasks_and_recipes():
    data = traces.load("Mirror", episodes=4, size=6)
    data += traces.load("MiniARC", "planned", episodes=20)
    assert [recipe.env_id for recipe in data.info.recipes] == [
        "O2ARC-Mirror-v0",
        "O2ARC-MiniARC-v0",
    ]
    assert data.info.env_id is None
    assert data.info.split == "train"
    assert data[5].pair == 1
    train, test = data.split_by_task(0.3)
    assert len(train) + len(test) == len(data) > len(test) > 0
    assert not set(train.columns.task_ids) & set(test.columns.task_ids)


def test_augmentation_applies_the_rule_of_each_task():
    parts = [traces.load(name, episodes=3) for name in ("Mirror", "Rotate")]
    originals = traces.Dataset.join([*parts, traces.load("ARC", "planned", episodes=2)])
    with pytest.warns(UserWarning, match="2 traces are about tasks with no generator"):
        augmented = traces.augment(originals, episodes=21)
        varied = traces.vary(originals)
    assert Counter(augmented.columns.task_ids.tolist()) == {"Mirror": 11, "Rotate": 10}
    assert set(varied.columns.task_ids) == {"Mirror", "Rotate"}
    for episode in augmented + varied:
        assert episode.success
        assert o2arc_gym.get_task(episode.task_id).matches_puzzle(episode.puzzle)


def count_validation_layouts(data):
    return sum(o2arc_gym.is_in_split(episode.input, "validation") for episode in data)


@pytest.mark.parametrize("tier", ["expert", "medium", "mixed", "random", "stitch", "planned"])
def test_default_data_has_no_validation_layout(tier):
    assert count_validation_layouts(traces.load("Tetris", tier, episodes=200)) == 0


def test_derived_data_has_no_validation_layout():
    experts = traces.load("Mirror", episodes=100, experts=[0], include_validation=True)
    assert count_validation_layouts(experts) > 0
    assert experts.info.name == "Mirror-expert-v0"
    recorded = traces.record(submit_immediately, "Mirror", 100)
    for data in (traces.augment(experts, episodes=100), traces.vary(experts), recorded):
        assert len(data) >= 100
        assert count_validation_layouts(data) == 0
        assert data.info.name.endswith("-v1")
