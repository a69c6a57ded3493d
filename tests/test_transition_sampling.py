"""Hindsight goals of rebuilt datasets and across epochs, and sampling from several threads."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import assert_same
from torch.utils.data import ConcatDataset, DataLoader

import agents
import traces
from o2arc_gym import wrappers as w
from traces.batches import StepSampler
from traces.generation.symmetry import recolor, transform
from traces.sampling import transitions


@pytest.fixture(scope="module")
def draw_data():
    """Six Draw episodes of two sizes."""
    return traces.load("Draw", "play", episodes=6, sizes=[5, 6])


def sample_batch(sampler, seed=0):
    """Return 128 transitions that depend only on ``seed``."""
    return sampler.sample(128, np.random.default_rng(seed))


REBUILDERS = {
    "list": lambda draw_data, other: traces.Dataset(list(draw_data)),
    "columns": lambda draw_data, other: traces.Dataset(draw_data.columns),
    "renamed": lambda draw_data, other: traces.Dataset(draw_data, traces.DatasetInfo("mine")),
    "join of slices": lambda draw_data, other: draw_data[:2] + traces.Dataset(list(draw_data[2:])),
    "slice of a mixed join": lambda draw_data, other: (draw_data + other)[: len(draw_data)],
    "slice of a mixed list": lambda draw_data, other: traces.Dataset([*draw_data, *other])[
        : len(draw_data)
    ],
}


@pytest.mark.parametrize("name", REBUILDERS)
def test_rebuilt_draw_dataset_samples_same_goals(name, draw_data, tetris, tmp_path):
    rebuilt = REBUILDERS[name](draw_data, tetris)
    rebuilt.save(tmp_path / "draw.npz")
    for data in (rebuilt, traces.load_file(tmp_path / "draw.npz")):
        assert (data.info.env_id, data.info.split) == ("O2ARC-Draw-v0", "train")
        for wrappers in ([], [w.FlatObservation]):
            expected = sample_batch(draw_data.transitions(wrappers))
            assert_same(sample_batch(data.transitions(wrappers)), expected)


def test_mirrored_and_recolored_draw_episodes_have_goals(draw_data):
    colors = [0, *range(9, 0, -1)]
    data = traces.Dataset(recolor(transform(episode, "transpose"), colors) for episode in draw_data)
    batch = sample_batch(data.transitions())
    reached = batch.next_observations["grid"] == batch.observations["desired_goal"]
    assert_same(reached.all(axis=(1, 2)), batch.rewards == 1)
    assert batch.rewards.any()


def test_agent_trained_on_draw_episode_list_is_goal_conditioned(draw_data):
    assert agents.train(list(draw_data), agent="bc", steps=1).config.goals


def test_exports_reject_draw_episode_list(draw_data, minari_root):
    data = traces.Dataset(list(draw_data[::2]))
    with pytest.raises(ValueError, match="Draw's goals"):
        traces.to_d3rlpy(data)
    with pytest.raises(ValueError, match="Draw's goals"):
        traces.to_minari(data, "o2arc/draw-v0")


def test_samplers_reject_draw_episodes_mixed_with_others(draw_data, tetris):
    for mixed in (draw_data + tetris, traces.Dataset([*draw_data, *tetris])):
        with pytest.raises(ValueError, match="6 of the 26 episodes are from Draw"):
            mixed.transitions()
        with pytest.raises(ValueError, match="episode 0 of data is from Draw"):
            StepSampler(mixed)


def test_non_draw_episodes_get_no_draw_recipe(draw_data, tetris):
    mixed = draw_data + traces.Dataset(list(tetris))
    assert mixed[~mixed.is_draw].info.env_id is None
    assert traces.Dataset([replace(tetris[0], task_id="Draw", pair=0)]).info.env_id is None


@pytest.mark.parametrize(
    "wrappers", [[], [w.PnPObservation, w.Demonstrations, w.OneHotObservation]]
)
def test_concurrent_sample_calls_match_sequential_calls(wrappers, tetris, monkeypatch):
    sampler = tetris.transitions(wrappers, n_step=2, hindsight=2)
    expected = [sample_batch(sampler, seed) for seed in range(6)]
    barrier = threading.Barrier(2, timeout=60)
    build_observations = transitions._build_observations

    def wait_and_build_observations(*args):
        barrier.wait()
        return build_observations(*args)

    monkeypatch.setattr(transitions, "_build_observations", wait_and_build_observations)
    with ThreadPoolExecutor(2) as executor:
        actual = list(executor.map(lambda seed: sample_batch(sampler, seed), range(6)))
    assert_same(actual, expected)


def test_sequential_sample_calls_build_one_env(tetris):
    wrapped_envs = []

    def record_env(env):
        wrapped_envs.append(env)
        return w.FlatObservation(env)

    sampler = tetris.transitions([record_env])
    wrapped_envs.clear()
    for seed in range(3):
        sample_batch(sampler, seed)
    assert len(wrapped_envs) == 1


def test_step_sampler_is_deterministic_across_threads(tetris):
    sampler = StepSampler(tetris, context=3, demonstrations=2)
    with ThreadPoolExecutor(2) as executor:
        assert_same(list(executor.map(sampler, range(40))), list(map(sampler, range(40))))


def collect_epoch_goals(sampler, **loader_options):
    """Return the goals of three epochs in a fixed order, as one bytes object for each epoch."""
    loader = DataLoader(sampler, 32, generator=torch.Generator().manual_seed(0), **loader_options)
    return [
        torch.cat([batch.observations["desired_goal"] for batch in loader]).numpy().tobytes()
        for _ in range(3)
    ]


@pytest.mark.parametrize("concatenate", [False, True])
@pytest.mark.parametrize(
    "loader_options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_goals_differ_between_epochs_and_repeat_with_same_seed(
    draw_data, loader_options, concatenate
):
    if loader_options:  # other start methods import PyTorch again in each epoch's workers
        loader_options = {**loader_options, "multiprocessing_context": "fork"}

    def collect_goals(seed):
        sampler = draw_data[:2].transitions(seed=seed)
        return collect_epoch_goals(
            ConcatDataset([sampler]) if concatenate else sampler, **loader_options
        )

    goals = collect_goals(seed=0)
    assert len(set(goals)) == 3
    assert collect_goals(seed=0) == goals
    assert set(collect_goals(seed=1)).isdisjoint(goals)


def test_pickled_copy_continues_goal_sequence(draw_data):
    sampler = draw_data.transitions()
    first = sampler[range(64)]
    unpickled = pickle.loads(pickle.dumps(sampler))
    second = sampler[range(64)]
    assert_same(unpickled[range(64)], second)
    assert (first.observations["desired_goal"] != second.observations["desired_goal"]).any()
