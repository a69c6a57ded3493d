"""The stitch tier, snapshots, and transitions."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_same, generate_edits, generate_grids, parse_actions, parse_grid_text
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym import Action, Hand
from o2arc_gym import wrappers as w
from o2arc_gym.editor.snapshots import take_snapshot
from o2arc_gym.sources.splits import is_in_split
from traces.sampling import state_cache


@given(generate_grids(), generate_edits(), generate_edits(10))
def test_fragment_replays_like_its_original_editor(input_grid, prefix_actions, suffix_actions):
    editor = Hand(input_grid)
    editor.press(*prefix_actions)
    episode = traces.Episode(
        input_grid, input_grid, [*suffix_actions, Action.END], start=take_snapshot(editor.state)
    )
    for time, action in enumerate(episode.actions):
        observation = {key: values[time] for key, values in episode.observations.items()}
        assert_same(observation, editor.observe())
        editor.step(action)


@given(
    generate_grids(4),
    generate_edits(12),
    st.integers(0, 99),
    st.integers(-128, 127),
    generate_edits(20),
)
def test_corrupted_snapshot_is_rejected_or_yields_valid_observations(
    input_grid, prefix_actions, position, value, suffix_actions
):
    editor = Hand(input_grid)
    editor.press(*prefix_actions)
    start = take_snapshot(editor.state)
    start[position % len(start)] = value % 16 - 3 if position % 2 else value
    try:
        episode = traces.Episode(input_grid, input_grid, [*suffix_actions, Action.END], start=start)
    except ValueError as error:
        assert "snapshot" in str(error)
        return
    assert max(episode.observations[key].max() for key in ("grid", "under", "pen")) <= 9
    assert (episode.observations["cursor"] < input_grid.shape).all()


@pytest.mark.parametrize("task", [*o2arc_gym.list_task_names(), "Programs"])
def test_no_stitch_fragment_solves_puzzle_from_its_input(task):
    data = traces.load(task, "stitch", episodes=150)
    assert data.lengths.max() == 3
    assert 0 < data.successes.mean() < 0.6
    for episode in data:
        assert not (
            episode.success and np.array_equal(episode.observations["grid"][0], episode.input)
        )
        assert not is_in_split(episode.input, "validation")


def test_snapshot_is_independent_of_earlier_actions():
    starts = []
    for names in (
        "right next_object next_object down",
        "rotate start next_object next_object down",
    ):
        editor = Hand(parse_grid_text("1./.2"))
        editor.press(*parse_actions(names))
        starts.append(take_snapshot(editor.state))
    assert_same(*starts)


def test_fragments_survive_saving_slicing_and_export(tmp_path, minari_root):
    data = traces.load("Tetris", "stitch", episodes=12) + traces.load("Tetris", episodes=2)
    data.save(tmp_path / "a.npz")
    assert traces.load_file(tmp_path / "a.npz").digest() == data.digest()
    assert_same(data[[9, 13, 2]][2].observations, data[2].observations)
    assert traces.from_minari(traces.to_minari(data, "mine/fragments-v0")).digest() == data.digest()
    arrays = traces.to_d3rlpy(data)
    is_step = arrays["timeouts"] == 0
    expected = data.transitions([w.FlatObservation])[range(data.lengths.sum())]
    assert_same(arrays["observations"][is_step], expected.observations)
    assert_same(arrays["rewards"][is_step], data.rewards)
    with pytest.raises(ValueError, match="fragment"):
        traces.augment(data)


@pytest.mark.parametrize(
    "wrappers",
    [
        [],
        [w.PnPObservation, w.Demonstrations],
        [lambda env: w.FlatObservation(w.OneHotObservation(env))],
    ],
)
@pytest.mark.parametrize("task", ["Gravity", "MiniARC"])
def test_transitions_match_env_steps(task, wrappers):
    data = traces.load(task, "medium" if task == "Gravity" else "planned", episodes=5)
    batch = data.transitions(wrappers)[range(data.lengths.sum())]
    env = data.info.recipes[0].make()
    for wrapper in wrappers:
        env = wrapper(env)

    def get_row(observations, index):
        if isinstance(observations, dict):
            return {key: values[index] for key, values in observations.items() if key != "mask"}
        return observations[index]

    step = 0
    for episode in data:
        observation, _ = env.reset(options={"input": episode.input, "target": episode.target})
        for action in episode.actions:
            assert_same(get_row(batch.observations, step), observation)
            observation, *outcome, _ = env.step(action)
            assert_same(get_row(batch.next_observations, step), observation)
            assert [batch.rewards[step], batch.terminated[step], batch.truncated[step]] == outcome
            assert batch.actions[step] == action
            step += 1


def test_batches_are_independent_of_cache_interval(monkeypatch):
    data = traces.load("Gravity", episodes=5)
    expected = data.transitions(hindsight=2).sample(99, np.random.default_rng(0))
    monkeypatch.setattr(state_cache, "_CACHE_BYTES", 1)
    assert_same(data.transitions(hindsight=2).sample(99, np.random.default_rng(0)), expected)


def test_n_step_returns_stop_at_episode_end():
    target = parse_grid_text("13/24")
    data = traces.Dataset(
        traces.Episode(parse_grid_text("12/34"), target, parse_actions(names))
        for names in ("rotate reflecty end", "rotate rotate")
    )
    batch = data.transitions(n_step=2, discount=0.5)[range(5)]
    assert batch.rewards.tolist() == [0, 0.5, 1, 0, 0]
    assert batch.discounts.tolist() == [0.25, 0, 0, 0.25, 0.5]
    assert batch.terminated.tolist() == [False, True, True, False, False]
    assert batch.truncated.tolist() == [False, False, False, True, True]
    assert_same(batch.next_observations["grid"][[0, 3]], [target, parse_grid_text("43/21")])


def test_hindsight_goals_are_later_grids_and_rewards_match_env():
    data = traces.load("Draw", "play", episodes=1)
    transitions = data.transitions()
    episode_grids = data[0].observations["grid"]
    batch = transitions[range(len(transitions))]
    env = gym.make("O2ARC-Draw-v0")
    goals = batch.observations["desired_goal"]
    for time, goal in enumerate(goals):
        assert (episode_grids[time + 1 :] == goal).all(axis=(1, 2)).any()
    assert_same(
        batch.rewards, env.compute_reward(batch.next_observations["achieved_goal"], goals, None)
    )
    assert_same(batch.terminated, batch.rewards > 0)
    assert 0 < batch.rewards.mean() < 0.5


def test_batches_are_deterministic_padded_and_load_in_data_loader():
    transitions = traces.load("Stretch", episodes=6, sizes=[5, (6, 8)]).transitions(hindsight=2)
    first, second = (transitions.sample(64, np.random.default_rng(0)) for _ in range(2))
    assert_same(first, second)
    assert set(first.observations["mask"].sum(axis=(1, 2))) == {25, 48}
    batches = list(torch.utils.data.DataLoader(transitions, 16, num_workers=1))
    assert sum(len(batch.actions) for batch in batches) == len(transitions)
    assert_same(
        batches[0].observations["grid"].numpy(), transitions[range(16)].observations["grid"]
    )


def test_transitions_reject_reward_wrappers():
    with pytest.raises(ValueError, match="observation wrappers"):
        traces.load("Mirror", episodes=1).transitions([w.DenseReward])
