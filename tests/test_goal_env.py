"""The ``GoalEnv`` methods of ``O2ARC-Draw-v0``, with and without wrappers."""

import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same
from stable_baselines3 import DQN, HerReplayBuffer

from agents.sb3 import ConvExtractor, make_vec_env
from o2arc_gym import Action
from o2arc_gym.evaluation.evaluation_envs import apply_wrappers
from o2arc_gym.wrappers import (
    ActionMasks,
    DenseReward,
    FilterObservation,
    OneHotObservation,
    PnPObservation,
)

ENV_ID = "O2ARC-Draw-v0"
METHOD_NAMES = ["compute_reward", "compute_terminated", "compute_truncated"]
KEYS = ["grid", "achieved_goal", "desired_goal"]
PUZZLE = {"input": np.eye(5), "target": np.eye(5)[::-1]}
WRAPPER_LISTS = [
    [],
    [PnPObservation],
    [partial(FilterObservation, keys=KEYS)],
    [OneHotObservation],
    [PnPObservation, OneHotObservation, partial(FilterObservation, keys=KEYS), ActionMasks],
]


@pytest.mark.parametrize("wrappers", WRAPPER_LISTS)
def test_goal_methods_agree_with_a_single_step(wrappers):
    env = pickle.loads(pickle.dumps(apply_wrappers(gym.make(ENV_ID), wrappers)))
    env.reset(options=PUZZLE)
    for action in (Action.RIGHT, Action.REFLECTX):
        observation, *expected, info = env.step(action)
        arguments = (observation["achieved_goal"], observation["desired_goal"], info)
        actual = [env.get_wrapper_attr(name)(*arguments) for name in METHOD_NAMES]
        assert [value.tolist() for value in actual] == expected
    assert expected == [1, True, False]


@pytest.mark.parametrize("wrappers", WRAPPER_LISTS)
def test_goal_methods_agree_with_a_vector_step(wrappers):
    envs = apply_wrappers(gym.make_vec(ENV_ID, 2), wrappers)
    envs.reset(options=PUZZLE)
    observations, *expected, infos = envs.step(np.array([Action.RIGHT, Action.REFLECTX]))
    arguments = (observations["achieved_goal"], observations["desired_goal"], infos)
    actual = [getattr(envs, name)(*arguments).tolist() for name in METHOD_NAMES]
    assert actual == [values.tolist() for values in expected]
    assert actual[0] == [0, 1]


def test_envs_without_goals_have_no_goal_methods():
    env = OneHotObservation(gym.make("O2ARC-Tetris-v0"))
    assert not any(hasattr(env, name) or hasattr(env.unwrapped, name) for name in METHOD_NAMES)


@pytest.mark.parametrize("is_native", [False, True])
@pytest.mark.parametrize(
    ("wrappers", "policy_kwargs"),
    [
        (WRAPPER_LISTS[3], {}),
        (WRAPPER_LISTS[4], {}),
        ([PnPObservation], {"features_extractor_class": ConvExtractor}),
    ],
)
def test_hindsight_replay_trains_under_wrappers(is_native, wrappers, policy_kwargs):
    if is_native:
        env = make_vec_env(ENV_ID, 2, step_limit=8, wrappers=wrappers)
    else:
        env = apply_wrappers(gym.make(ENV_ID, step_limit=8), wrappers)
    model = DQN(
        "MultiInputPolicy",
        env,
        replay_buffer_class=HerReplayBuffer,
        policy_kwargs=policy_kwargs,
        learning_starts=40,
        buffer_size=200,
        seed=0,
    )
    initial_parameters = model.q_net.parameters_to_vector()
    model.learn(64)
    assert (model.q_net.parameters_to_vector() != initial_parameters).any()
    batch = model.replay_buffer.sample(100)
    is_equal = batch.next_observations["achieved_goal"] == batch.next_observations["desired_goal"]
    assert_same(batch.rewards[:, 0].numpy(), is_equal.flatten(1).all(1).numpy())
    assert set(batch.rewards[:, 0].tolist()) == {0, 1}
    goals = batch.next_observations["desired_goal"].numpy()[:2]
    (terminated,) = model.get_env().env_method("compute_terminated", goals, goals, {}, indices=[0])
    assert terminated.tolist() == [True, True]


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (DenseReward, "remove DenseReward"),
        (partial(gym.wrappers.FrameStackObservation, stack_size=2), r"batch shape \(3, 2\)"),
    ],
)
def test_an_undefined_relabeled_reward_is_rejected(wrapper, message):
    env = wrapper(gym.make(ENV_ID))
    goals = np.stack([env.reset(seed=0)[0]["desired_goal"]] * 3)
    with pytest.raises(ValueError, match=message):
        env.get_wrapper_attr("compute_reward")(goals, goals, [{}] * 3)
