"""Stable-Baselines3's models with ``NativeVecEnv``, the features extractors and ``evaluate``."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_same, parse_actions
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.preprocessing import preprocess_obs

import agents
from agents.sb3 import ConvExtractor, GridExtractor, make_vec_env
from o2arc_gym import Action, evaluate, load_tasks
from o2arc_gym.evaluation.evaluation_envs import apply_wrappers
from o2arc_gym.wrappers import (
    ActionMasks,
    Demonstrations,
    DenseReward,
    FlatObservation,
    OneHotObservation,
    PnPObservation,
    ToolActions,
)

ENV_ID = "O2ARC-DiagonalFlip-v0"
REQUIRED_KEYS = ["grid", "input", "selection", "cursor", "pen", "mode"]


def test_vec_env_reports_episode_ends_in_stable_baselines_format():
    envs = make_vec_env(ENV_ID, 2, seed=0, max_episode_steps=3)
    initial_observations = envs.reset()
    for action in parse_actions("rotate reflecty end"):
        observations, rewards, dones, infos = envs.step(np.array([action, Action.COPY]))
    assert rewards.tolist() == [1, 0]
    assert dones.tolist() == [True, True]
    assert [info["TimeLimit.truncated"] for info in infos] == [False, True]
    assert [info["is_success"] for info in infos] == [True, False]
    assert_same(infos[0]["terminal_observation"]["grid"], initial_observations["grid"][0].T)
    assert (observations["input"] != initial_observations["input"]).any()


def test_evaluate_policy_accepts_shipped_agent():
    envs = make_vec_env("Tetris", 4, seed=0)
    mean_reward, _ = evaluate_policy(agents.load("Tetris"), envs, 20)
    assert mean_reward == 1


@pytest.mark.parametrize("wrappers", [[], [PnPObservation, Demonstrations, ActionMasks]])
def test_per_env_calls_affect_only_selected_envs(wrappers):
    make_envs = partial(
        make_vec_env, "MiniARC", np.int64(3), seed=np.int64(0), wrappers=wrappers, split="test"
    )
    tasks = load_tasks("mini-arc")
    envs = make_envs()
    envs.set_options([{}, {"puzzle": 7}, {}])
    inputs = envs.reset()["input"]
    default_inputs = make_envs().reset()["input"]
    assert_same(inputs, [default_inputs[0], tasks[7].test[0].input, default_inputs[2]])
    previous_observations = envs.step(np.full(3, Action.DOWN))[0]
    ((reset_observation, info),) = envs.env_method(
        "reset", options={"puzzle": 9}, indices=np.int64(2)
    )
    assert_same(reset_observation["input"], tasks[9].test[0].input)
    assert info == {"is_success": False}
    observations = envs.step(np.full(3, Action.DOWN))[0]
    assert observations["cursor"][:, 0].tolist() == [2, 2, 1]
    assert_same(
        observations["input"], [*previous_observations["input"][:2], reset_observation["input"]]
    )
    assert envs.get_attr("action_space", [0]) == [gym.spaces.Discrete(14)]
    assert envs.get_attr("observation_space") == [envs.observation_space] * 3
    for method in (partial(envs.set_attr, "render_mode", None), partial(envs.env_method, "close")):
        with pytest.raises(ValueError, match="the envs share"):
            method(indices=0)


@pytest.mark.parametrize(
    ("extractor_class", "is_nonlocal"), [(ConvExtractor, False), (GridExtractor, True)]
)
def test_only_grid_extractor_reads_symmetries_of_input(extractor_class, is_nonlocal):
    envs = make_vec_env(ENV_ID, 1, seed=0)
    tensors = {key: torch.tensor(values) for key, values in envs.reset().items()}
    observations = preprocess_obs(tensors, envs.observation_space)
    modified_observations = {**observations, "input": observations["input"].clone()}
    modified_observations["input"][0, 0, 0] = (
        0 if observations["input"][0, 0, 0] else observations["input"].max()
    )
    extractor = extractor_class(envs.observation_space)
    images = []
    extractor.cells.register_forward_pre_hook(lambda module, inputs: images.append(inputs[0]))
    extractor(observations)
    extractor(modified_observations)
    changed_cell_count = (images[0] != images[1]).any(1).sum()
    assert (changed_cell_count > 1) == is_nonlocal


@pytest.mark.parametrize(
    ("algorithm_class", "wrappers", "extractor_class"),
    [
        (PPO, [OneHotObservation, FlatObservation], None),
        (PPO, [ToolActions, PnPObservation], GridExtractor),
        (PPO, [DenseReward], ConvExtractor),
        (MaskablePPO, [ActionMasks], None),
    ],
)
def test_evaluate_infers_wrappers_of_stable_baselines_model(
    algorithm_class, wrappers, extractor_class
):
    envs = make_vec_env(ENV_ID, 8, wrappers=wrappers)
    policy_name = "MlpPolicy" if FlatObservation in wrappers else "MultiInputPolicy"
    policy_kwargs = {"features_extractor_class": extractor_class} if extractor_class else {}
    model = algorithm_class(
        policy_name, envs, n_steps=8, n_epochs=1, policy_kwargs=policy_kwargs, seed=0
    )
    model.learn(64)
    env = apply_wrappers(gym.make(ENV_ID), wrappers)
    attempt = evaluate(model, ENV_ID, 4, max_steps=5).attempts[0]
    observation, _ = env.reset(options={"input": attempt.input})
    mask_kwargs = {"action_masks": env.action_masks()} if algorithm_class is MaskablePPO else {}
    assert_same(
        model.predict(observation, deterministic=True, **mask_kwargs)[0], attempt.actions[0]
    )


@pytest.mark.parametrize(
    ("size", "expected_sums"),
    [(5, [3170.33, 2386.54, 3225.7, 2144.21]), ((5, 6), [1531.74, 1480.26, 1718.3, 1691.95])],
)
def test_grid_extractor_reproduces_features_of_released_weight_layout(size, expected_sums):
    envs = make_vec_env("Mirror", 4, seed=0, size=size, wrappers=[PnPObservation])
    envs.reset()
    observations = envs.step(np.array(parse_actions("rotate reflecty reflectx next_object")))[0]
    extractor = GridExtractor(envs.observation_space)
    saved_space = {key: envs.observation_space[key] for key in [*REQUIRED_KEYS, "objects"]}
    saved_weights = GridExtractor(gym.spaces.Dict(saved_space)).state_dict()
    rng = np.random.default_rng(0)
    extractor.load_state_dict(
        {
            name: torch.tensor(rng.normal(size=weight.shape))
            for name, weight in saved_weights.items()
        }
    )
    tensors = {key: torch.tensor(value) for key, value in observations.items()}
    features = extractor(preprocess_obs(tensors, envs.observation_space))
    assert features.sum(1).tolist() == pytest.approx(expected_sums, abs=0.1)


@pytest.mark.parametrize("extractor_class", [ConvExtractor, GridExtractor])
@pytest.mark.parametrize(
    ("env_id", "wrappers", "size"),
    [("Draw", [PnPObservation], 5), ("Draw", [], (4, 6)), ("Mirror", [Demonstrations], 5)],
)
def test_features_depend_on_every_observation_key(extractor_class, env_id, wrappers, size):
    envs = make_vec_env(env_id, 1, seed=0, size=size, wrappers=wrappers)
    space = envs.observation_space
    space["custom"] = gym.spaces.Box(0, 1, (2, 3))
    space.seed(0)
    torch.manual_seed(0)
    extractor = extractor_class(space)

    def compute_features(observation):
        tensors = {key: torch.tensor(np.array([value])) for key, value in observation.items()}
        return extractor(preprocess_obs(tensors, space))

    observation = space.sample()
    features = compute_features(observation)
    for key in space:
        samples = [observation | {key: space[key].sample()} for _ in range(10)]
        assert any(not torch.equal(compute_features(sample), features) for sample in samples), key


def test_extractor_rejects_missing_keys():
    space = gym.make(ENV_ID, keys=["grid", "input", "cursor", "mode"]).observation_space
    with pytest.raises(ValueError, match=r"lacks the keys \['pen', 'selection'\]"):
        ConvExtractor(space)


class RequiredKeysExtractor(ConvExtractor):
    """Has weights for none of the optional keys, as the extractors of earlier releases do."""

    def __init__(self, observation_space):
        super().__init__(gym.spaces.Dict({key: observation_space[key] for key in REQUIRED_KEYS}))


def test_a_model_saved_without_goal_weights_acts_identically_and_resumes_training(tmp_path):
    envs = make_vec_env("Draw", 4, seed=0)
    policy_kwargs = {"features_extractor_class": RequiredKeysExtractor}
    model = PPO("MultiInputPolicy", envs, n_steps=4, batch_size=16, policy_kwargs=policy_kwargs)
    model.learn(16)
    model.policy_kwargs = {"features_extractor_class": ConvExtractor}
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="no weights for.*desired_goal"):
        loaded_model = PPO.load(tmp_path / "model", env=envs)
    observations, _ = model.policy.obs_to_tensor(envs.reset())
    expected_features = model.policy.extract_features(observations)
    assert torch.equal(loaded_model.policy.extract_features(observations), expected_features)
    loaded_model.learn(16)
    assert not torch.equal(loaded_model.policy.extract_features(observations), expected_features)
