"""Exports to d3rlpy and Minari, and imports from Minari."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import minari
import minari.namespace
import numpy as np
import pytest
from helpers import STORED, assert_same, submit_immediately

import traces
from o2arc_gym import Action
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.wrappers import Demonstrations, DenseReward, FlatObservation
from traces.generation.symmetry import transform


@pytest.mark.parametrize("wrappers", [[FlatObservation], [DenseReward, FlatObservation]])
def test_to_d3rlpy_has_every_step_and_each_truncated_final_observation(data, wrappers):
    data = data[[20, 0, 20, 1]] + traces.load("Tetris", "stitch", episodes=10)
    env = gym.make("O2ARC-Tetris-v0")
    for wrapper in wrappers:
        env = wrapper(env)
    expected_rows = []
    for episode in data:
        start = episode.start if len(episode.start) else None
        options = {"input": episode.input, "target": episode.target, "start": start}
        observation, _ = env.reset(options=options)
        for action in episode.actions:
            next_observation, reward, terminated, *_ = env.step(action)
            expected_rows.append((observation, action, reward, terminated, False))
            observation = next_observation
        if episode.truncated:
            expected_rows.append((observation, Action.START, 0, False, True))

    arrays = traces.to_d3rlpy(data, wrappers)
    keys = ("observations", "actions", "rewards", "terminals", "timeouts")
    for key, expected in zip(keys, zip(*expected_rows, strict=True), strict=True):
        np.testing.assert_array_equal(arrays[key], np.array(expected, arrays[key].dtype), key)
    assert arrays["action_size"] == 14


def test_to_d3rlpy_includes_demonstrations_of_real_task():
    wrappers = [Demonstrations, lambda env: FlatObservation(env, keys=["demo_mask"])]
    data = traces.load("l6ab7fu64lvutswrtbk", "planned")
    assert traces.to_d3rlpy(data, wrappers)["observations"].all()


@pytest.mark.parametrize("kind", ["generated", "resized", "padded"])
def test_minari_round_trip_preserves_data_and_replays(data, kind, minari_root):
    if kind == "resized":
        data = traces.load("Stretch", episodes=3, size=6)
    elif kind == "padded":
        data = traces.load("ARC", "planned", episodes=3)
    traces.to_minari(data, "o2arc/test-v0")
    stored = minari.load_dataset("o2arc/test-v0")
    imported = traces.from_minari("o2arc/test-v0")
    assert_same(imported.columns, data.columns)
    assert imported.info == data.info
    env = stored.recover_environment()
    for episode, metadata in zip(
        stored, stored.storage.get_episode_metadata(range(len(data))), strict=True
    ):
        env.reset(options=metadata["options"])
        observations, rewards, *_ = zip(*map(env.step, episode.actions), strict=True)
        replayed_grids = np.array([observation["grid"] for observation in observations])
        assert_same(replayed_grids, episode.observations["grid"][1:])
        assert_same(np.array(rewards), episode.rewards)
    with pytest.raises(FileExistsError):
        traces.to_minari(data, "o2arc/test-v0")


def test_failed_minari_export_does_not_reserve_dataset_id(data, minari_root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("traces.exports.minari._build_episode_buffer", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            traces.to_minari(data)
    assert traces.to_minari(data).total_episodes == len(data)
    assert minari.namespace.list_local_namespaces() == ["o2arc"]
    assert list(minari.list_local_datasets()) == ["o2arc/Tetris-medium-v1"]


def select_up_actions(observations):
    return np.full(len(observations["pen"]), Action.UP)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("DiagonalFlip", {"size": 3}),
        ("Tetris", {"size": (5, 6), "max_steps": 20}),
        ("Programs", {"program": "rotate, shift up", "max_steps": 2}),
        ("ARC", {"tasks": ["l6ab7fu64lvutswrtbk", "007bbfb7"], "max_steps": 2}),
    ],
)
@pytest.mark.filterwarnings("ignore:the export has no evaluation env")
def test_minari_export_recovers_recording_env(task, options, minari_root, tmp_path):
    data = traces.record(select_up_actions, task, 2, **options)
    data.save(tmp_path / "a.npz")
    stored = traces.to_minari(traces.load_file(tmp_path / "a.npz"))
    env = stored.recover_environment()
    (recipe,) = data.info.recipes
    assert_same(env.reset(seed=1), recipe.make().reset(seed=1))
    assert stored.env_spec.max_episode_steps == env.unwrapped.step_limit == len(stored[0])
    assert traces.from_minari(stored).info == data.info
    if task != "Programs":  # a single program belongs to one split only
        assert stored.recover_environment(eval_env=True).unwrapped.source.split == "test"


@pytest.mark.filterwarnings("ignore:the export has no evaluation env")
def test_export_without_recipe_uses_smallest_frame(minari_root):
    def export_and_describe_env(data):
        stored = traces.to_minari(data, f"mine/data{len(data)}-v0")
        assert_same(traces.from_minari(stored).columns, data.columns)
        source = stored.recover_environment().unwrapped.source
        assert traces.to_d3rlpy(data)["rewards"].sum() == data.successes.sum()
        return source.frame, sorted(task.id for task in source.tasks)

    tetris, mirror = (traces.load(name, episodes=3) for name in ("Tetris", "Mirror"))
    assert export_and_describe_env(tetris + mirror) == ((5, 5), ["Mirror", "Tetris"])
    real = traces.load("ARC", "planned", tasks="007bbfb7", episodes=2)
    assert export_and_describe_env(traces.Dataset(list(real))) == ((30, 30), ["007bbfb7"])
    assert export_and_describe_env(traces.Dataset([traces.Episode([[1, 2]], [[1, 2]], [13])])) == (
        (1, 2),
        [""],
    )


def test_to_d3rlpy_rejects_data_without_single_env():
    with pytest.raises(ValueError, match="answers are withheld"):
        traces.to_d3rlpy(traces.Dataset([traces.Episode([[1]], None, [13])]))
    with pytest.raises(ValueError, match="2 sizes"):
        traces.to_d3rlpy(traces.load("Tetris", episodes=3) + traces.load("Gravity", episodes=1))


@pytest.mark.parametrize("task", ["MiniARC", "Programs", "Mix"])
def test_to_d3rlpy_reproduces_recorded_demonstrations(task):
    wrappers = [Demonstrations, FlatObservation]
    recorded_observations = []

    def record_and_submit(observations):
        recorded_observations.append(observations)
        return submit_immediately(observations)

    data = traces.record(record_and_submit, task, 6, wrappers=wrappers)
    assert len(set(data.columns.task_ids)) > 1
    assert_same(traces.to_d3rlpy(data, wrappers)["observations"], recorded_observations[0])


def combine_exports(parts):
    exports = [traces.to_minari(part, f"o2arc/part{index}-v0") for index, part in enumerate(parts)]
    return minari.combine_datasets(exports, "o2arc/combined-v0")


def test_combine_datasets_keeps_provenance_fragments_and_withheld_targets(data, minari_root):
    parts = [data.without_answers(), traces.load("Tetris", "stitch", episodes=4)]
    combined = combine_exports(parts)
    expected = traces.Dataset.join(parts)
    assert_same(traces.from_minari(combined).columns, expected.columns)
    subset, _ = minari.split_dataset(combined, [10, 15], seed=0)
    assert traces.from_minari(subset).digest() == expected[subset.episode_indices].digest()


def test_combine_datasets_keeps_the_fingerprints_of_mirrored_test_pairs(minari_root):
    task = ArcTask("mine", "mine", [([[1, 0]], [[0, 1]])], [([[2, 0]], [[0, 2]])])
    original = traces.load("ARC", "planned", tasks=[task], split="test")
    mirrored = traces.Dataset([transform(original[0], "transpose")], original.info)
    imported = traces.from_minari(combine_exports([mirrored, mirrored]))
    assert [(episode.source, episode.split) for episode in imported] == [("augmented", "test")] * 2
    assert np.isin(original.fingerprints(), imported.fingerprints()).any()


def test_from_minari_rejects_combined_legacy_export_until_reexported(minari_root):
    shutil.copytree(STORED / "minari-1", minari_root)
    stored = minari.load_dataset("o2arc/stored-v0")
    with pytest.raises(ValueError, match=r"from_minari on each of \['o2arc/stored-v0'"):
        traces.from_minari(minari.combine_datasets([stored, stored], "o2arc/older-v0"))
    data = traces.from_minari(stored)
    assert traces.from_minari(combine_exports([data, data])).digest() == (data + data).digest()


@pytest.mark.filterwarnings("ignore:`.*` is set to None")
def test_from_minari_labels_combined_recording_as_policy_episodes(minari_root):
    env = gym.make("O2ARC-Tetris-v0")
    observations = [env.reset(seed=0)[0], env.step(Action.END)[0]]
    buffer = minari.data_collector.EpisodeBuffer(
        seed=0,
        observations={
            key: np.array([observation[key] for observation in observations])
            for key in observations[0]
        },
        actions=np.array([Action.END]),
        rewards=[0.0],
        terminations=[True],
        truncations=[False],
    )
    stored = minari.create_dataset_from_buffers("recorded-v0", [buffer], env=env)
    imported = traces.from_minari(minari.combine_datasets([stored, stored], "combined-v0"))
    assert [(episode.source, episode.task_id) for episode in imported] == [("policy", "Tetris")] * 2


def test_concurrent_exports_keep_their_episodes_and_the_minari_root(data, minari_root):
    def export_episode(index):
        return traces.to_minari(data[[index]], f"o2arc/episode{index}-v0")

    with ThreadPoolExecutor(4) as executor:
        exports = list(executor.map(export_episode, range(8)))
    assert traces.Dataset.join(map(traces.from_minari, exports)).digest() == data[:8].digest()
    assert os.environ["MINARI_DATASETS_PATH"] == str(minari_root)
    assert len(minari.list_local_datasets()) == 8


@pytest.mark.filterwarnings("ignore:`.*` is set to None")
def test_from_minari_rejects_draw_recording(minari_root):
    stored = minari.create_dataset_from_buffers("draw-v0", [], env=gym.make("O2ARC-Draw-v0"))
    with pytest.raises(ValueError, match="Draw's goals"):
        traces.from_minari(stored)


def test_exports_preserve_withheld_targets(data, minari_root):
    without_targets = data.without_answers()
    assert_same(traces.to_d3rlpy(without_targets), traces.to_d3rlpy(data))
    assert_same(
        traces.from_minari(traces.to_minari(without_targets)).columns, without_targets.columns
    )
    with pytest.raises(ValueError, match="withholds"):
        traces.to_d3rlpy(without_targets, [DenseReward, FlatObservation])


def test_to_minari_stores_only_requested_keys(data, minari_root):
    stored = traces.to_minari(data, "o2arc/few-v0", keys=["input", "grid"])
    assert set(stored[0].observations) == set(stored.recover_environment().reset()[0])
    assert set(stored[0].observations) == {"input", "grid"}
    assert traces.from_minari(stored).digest() == data.digest()
