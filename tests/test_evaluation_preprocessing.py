"""``evaluate`` gives a model the observations of its training env, or raises an error."""

from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same, submit_immediately
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO
from stable_baselines3.common import vec_env

from agents.sb3 import make_vec_env
from o2arc_gym import Action, evaluate
from o2arc_gym.evaluation.evaluation_envs import apply_wrappers
from o2arc_gym.wrappers import FilterObservation, FlatObservation, PnPObservation

ENV_ID = "O2ARC-DiagonalFlip-v0"
ACTIONS = [Action.ROTATE, Action.DOWN, Action.NEXT_COLOR, Action.REFLECTY]


def make_model(env, **options):
    is_dict = isinstance(env.observation_space, gym.spaces.Dict)
    policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    return PPO(policy, env, n_steps=8, batch_size=8, n_epochs=1, seed=0, **options)


def record_evaluation(model, **options):
    """Evaluate with scripted actions, and return the first puzzle's input and observations."""
    observations = []

    def predict(observation, *arguments):
        if isinstance(observation, dict):
            observations.append({key: value[:1].copy() for key, value in observation.items()})
        else:
            observations.append(observation[:1].copy())
        return np.full(3, ACTIONS[len(observations) - 1]), None

    model.predict = predict
    model.batched = True
    result = evaluate(model, ENV_ID, 3, max_steps=len(ACTIONS), **options)
    return result.attempts[0].input, observations


def record_training_env(env, input_grid):
    env.unwrapped.set_options({"input": input_grid})
    observations = [deepcopy(env.reset())]
    for action in ACTIONS[:-1]:
        observations.append(deepcopy(env.step(np.array([action]))[0]))
    return observations


def convert_to_image(env):
    space = gym.spaces.Box(0, 255, (5, 5, 1), np.uint8)
    return gym.wrappers.TransformObservation(
        env, lambda observation: observation["grid"][..., None] * 25, space
    )


stack_frames = partial(vec_env.VecFrameStack, n_stack=3)
filter_grids = partial(FilterObservation, keys=["grid", "input"])


@pytest.mark.parametrize(
    ("wrappers", "vec_wrappers"),
    [
        ([FlatObservation], [vec_env.VecNormalize]),
        ([FlatObservation], [partial(vec_env.VecNormalize, norm_obs=False)]),
        ([PnPObservation], [partial(vec_env.VecNormalize, norm_obs_keys=["grid", "objects"])]),
        ([FlatObservation], [vec_env.VecNormalize, stack_frames, vec_env.VecCheckNan]),
        ([FlatObservation], [stack_frames, vec_env.VecNormalize]),
        (
            [filter_grids],
            [partial(stack_frames, channels_order={"grid": "first", "input": "last"})],
        ),
        ([], [partial(vec_env.VecExtractDictObs, key="grid"), vec_env.VecNormalize]),
    ],
)
def test_vec_env_wrappers_are_reproduced(wrappers, vec_wrappers):
    env = apply_wrappers(make_vec_env(ENV_ID, 1, wrappers=wrappers), vec_wrappers)
    model = make_model(env).learn(16)
    input_grid, observations = record_evaluation(model)
    if model.get_vec_normalize_env() is not None:
        model.get_vec_normalize_env().training = False
    assert_same(observations, record_training_env(env, input_grid))


def test_vec_env_wrappers_are_applied_after_explicit_wrappers():
    model = make_model(convert_to_image(gym.make(ENV_ID)))
    assert isinstance(model.get_env(), vec_env.VecTransposeImage)
    input_grid, observations = record_evaluation(model, wrappers=[convert_to_image])
    assert_same(observations, record_training_env(model.get_env(), input_grid))


def test_evaluation_does_not_modify_the_training_env():
    stacked_env = stack_frames(make_vec_env(ENV_ID, 2, wrappers=[FlatObservation]))
    env = vec_env.VecNormalize(stacked_env)
    model = make_model(env).learn(16)
    expected_state = deepcopy([vars(env.obs_rms), stacked_env.stacked_obs.stacked_obs])
    evaluate(model, ENV_ID, 2, max_steps=3)
    assert_same([vars(env.obs_rms), stacked_env.stacked_obs.stacked_obs], expected_state)
    assert env.training


def test_a_loaded_model_requires_its_env(tmp_path):
    make_env = partial(make_vec_env, ENV_ID, 1, wrappers=[FlatObservation])
    model = make_model(vec_env.VecNormalize(make_env())).learn(16)
    model.save(tmp_path / "model")
    model.get_env().save(tmp_path / "statistics")
    for policy in (PPO.load(tmp_path / "model"), model.policy):
        with pytest.raises(ValueError, match=r"has no env.*VecNormalize\.load"):
            evaluate(policy, ENV_ID, 3)
    env = vec_env.VecNormalize.load(tmp_path / "statistics", make_env())
    loaded_model = PPO.load(tmp_path / "model", env=env)
    assert_same(record_evaluation(loaded_model), record_evaluation(model))


def test_a_loaded_model_accepts_explicit_wrappers(tmp_path):
    model = make_model(gym.wrappers.ClipReward(gym.make(ENV_ID), 0, 1))
    model.save(tmp_path / "model")
    loaded_model = PPO.load(tmp_path / "model")
    assert_same(record_evaluation(loaded_model, wrappers=[]), record_evaluation(model))


def invert_colors(env):
    def invert_grid(observation):
        return observation | {"grid": 9 - observation["grid"]}

    return gym.wrappers.TransformObservation(env, invert_grid, env.observation_space)


@pytest.mark.parametrize(
    ("wrappers", "class_name"),
    [
        ([invert_colors], "TransformObservation"),
        ([invert_colors, FlatObservation], "TransformObservation"),
        (
            [FlatObservation, partial(gym.wrappers.FrameStackObservation, stack_size=2)],
            "FrameStackObservation",
        ),
    ],
)
def test_third_party_wrappers_must_be_passed_explicitly(wrappers, class_name):
    model = make_model(apply_wrappers(gym.make(ENV_ID), wrappers))
    with pytest.raises(ValueError, match=rf"{class_name}.*wrappers=\["):
        evaluate(model, ENV_ID, 3)
    input_grid, observations = record_evaluation(model, wrappers=wrappers)
    assert_same(observations, record_training_env(model.get_env(), input_grid))


def test_an_unknown_vec_env_wrapper_is_rejected():
    class ScaledObservation(vec_env.VecMonitor):
        def reset(self):
            return super().reset() / 10

    model = make_model(ScaledObservation(vec_env.DummyVecEnv([make_flat_env])))
    for wrappers in (None, [FlatObservation]):
        with pytest.raises(ValueError, match=r"ScaledObservation.*function"):
            evaluate(model, ENV_ID, 3, wrappers=wrappers)

    def predict(observations):
        return model.predict(observations / 10, deterministic=True)[0]

    assert evaluate(predict, ENV_ID, 3, wrappers=[FlatObservation], max_steps=2).episodes == 3


def make_flat_env():
    return FlatObservation(gym.make(ENV_ID))


def test_normalize_observation_requires_the_training_statistics():
    training_env = gym.wrappers.NormalizeObservation(make_flat_env())
    model = make_model(training_env).learn(16)
    with pytest.raises(ValueError, match="NormalizeObservation"):
        evaluate(model, ENV_ID, 3)
    for wrapper in (gym.wrappers.NormalizeObservation, gym.wrappers.vector.NormalizeObservation):
        with pytest.raises(ValueError, match="update_running_mean=True"):
            evaluate(model, ENV_ID, 3, wrappers=[FlatObservation, wrapper])

    def normalize(env):
        env = gym.wrappers.NormalizeObservation(env)
        env.obs_rms = training_env.obs_rms
        env.update_running_mean = False
        return env

    input_grid, observations = record_evaluation(model, wrappers=[FlatObservation, normalize])
    training_env.update_running_mean = False
    assert_same(observations, record_training_env(model.get_env(), input_grid))


def test_a_policy_trained_on_another_dtype_is_rejected():
    policy = partial(submit_immediately)
    policy.observation_space = gym.make(ENV_ID).observation_space
    policy.observation_space["grid"] = gym.spaces.Box(0, 1, (5, 5), np.float32)
    with pytest.raises(ValueError, match=r"dtype.*float32"):
        evaluate(policy, ENV_ID, 3)


def test_evaluate_uses_action_masks_of_wrapper():
    mask = np.arange(len(Action)) == Action.REFLECTX
    wrapper = partial(ActionMasker, action_mask_fn=lambda env: mask)
    model = MaskablePPO("MultiInputPolicy", wrapper(gym.make(ENV_ID)), seed=0)
    result = evaluate(model, ENV_ID, 3, wrappers=[wrapper], max_steps=2)
    assert [list(attempt.actions) for attempt in result.attempts] == [[Action.REFLECTX] * 2] * 3
