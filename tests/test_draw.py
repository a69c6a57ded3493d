"""The goal-conditioned env `O2ARC-Draw-v0`, and its dataset tier."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same, parse_actions, parse_grid_text
from stable_baselines3 import DQN, HerReplayBuffer

import o2arc_gym
import traces
from agents.sb3 import make_vec_env
from o2arc_gym.registry import create_source
from o2arc_gym.sources.splits import is_in_split

DRAW = "O2ARC-Draw-v0"


def test_reaching_goal_is_rewarded_and_end_fails():
    env = gym.make(DRAW, size=4)
    puzzle = {"input": np.eye(4), "target": np.eye(4)[::-1]}
    assert_same(env.reset(options=puzzle)[0]["desired_goal"], puzzle["target"])
    outcomes = [env.step(action)[1:4] for action in parse_actions("right reflectx")]
    assert outcomes == [(0, False, False), (1, True, False)]
    env.reset(options=puzzle)
    assert env.step(o2arc_gym.Action.END)[1:] == (0, True, False, {"is_success": False})
    assert env.compute_reward(
        parse_grid_text("12"), [parse_grid_text("12"), parse_grid_text("13")], None
    ).tolist() == [1, 0]
    assert "desired_goal" not in gym.make("O2ARC-Tetris-v0").reset()[0]


def test_plan_length_increases_with_stroke_count():
    lengths = []
    for strokes in (1, 4):
        puzzles = create_source("Draw", strokes=strokes).sample(60)
        assert not any(np.array_equal(*puzzle) for puzzle in puzzles)
        lengths.append(np.mean([len(o2arc_gym.plan(*puzzle)) for puzzle in puzzles]))
    assert lengths[1] > 1.5 * lengths[0]


@pytest.mark.parametrize("size", [5, (4, 9), 30])
def test_play_tier_has_no_reward_target_or_held_out_layout(size):
    data = traces.load("Draw", "play", episodes=40, size=size)
    assert not data.rewards.any()
    for episode in data:
        assert episode.truncated
        assert episode.target is None
        assert not any(is_in_split(episode.input, split) for split in ("test", "validation"))
        assert np.diff(episode.observations["grid"], axis=0).any(axis=(1, 2)).sum() >= 8


@pytest.mark.parametrize("task", ["Draw", "Tetris", "Programs"])
def test_validation_split_is_subset_of_train_split(task):
    inputs = [puzzle.input for puzzle in create_source(task, split="validation").sample(50)]
    assert all(is_in_split(input_grid, "validation") for input_grid in inputs)
    assert {o2arc_gym.split_of(input_grid) for input_grid in inputs} == {"train"}


@pytest.mark.parametrize("is_vectorized", [False, True])
def test_dqn_trains_with_hindsight_experience_replay(is_vectorized):
    env = make_vec_env(DRAW, 2, step_limit=8) if is_vectorized else gym.make(DRAW, step_limit=8)
    options = {"learning_starts": 40, "buffer_size": 1000, "seed": 0}
    model = DQN("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, **options).learn(100)
    batch = model.replay_buffer.sample(200)
    reached = batch.next_observations["achieved_goal"] == batch.next_observations["desired_goal"]
    assert_same(batch.rewards[:, 0].numpy() > 0, reached.flatten(1).all(1).numpy())
    assert batch.rewards.any()
    assert o2arc_gym.evaluate(model, DRAW, 4, max_steps=3, strokes=2).episodes == 4
