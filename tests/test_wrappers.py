"""The wrappers, on single and on vector envs."""

import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from helpers import assert_same, make_sync_vector_env, parse_grid_text

import o2arc_gym
from o2arc_gym import Action
from o2arc_gym.evaluation.evaluation_envs import apply_wrappers
from o2arc_gym.wrappers import (
    ActionMasks,
    Demonstrations,
    DenseReward,
    Direction,
    FilterObservation,
    FlatObservation,
    OneHotObservation,
    PnPObservation,
    Tool,
    ToolActions,
)
from o2arc_gym.wrappers.tools import expand_tool_action

ENV_ID = "O2ARC-Tetris-v0"
WRAPPER_LISTS = [
    pytest.param([PnPObservation], id="pnp"),
    pytest.param([partial(Demonstrations, count=2)], id="demonstrations"),
    pytest.param([PnPObservation, OneHotObservation, FlatObservation], id="one-hot, flat"),
    pytest.param([OneHotObservation], id="one-hot"),
    pytest.param([DenseReward], id="dense"),
    pytest.param([ActionMasks], id="masks"),
    pytest.param([ToolActions, DenseReward], id="tools, dense"),
]


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("env_id", [ENV_ID, "O2ARC-MiniARC-v0"])
@pytest.mark.parametrize("wrappers", WRAPPER_LISTS)
def test_vector_wrappers_match_single_env_wrappers(wrappers, env_id, mode):
    native_envs = gym.make_vec(env_id, 4, autoreset_mode=mode, max_episode_steps=9)
    native_envs = apply_wrappers(native_envs, wrappers)
    factories = [lambda: apply_wrappers(gym.make(env_id, step_limit=9), wrappers)] * 4
    sync_envs = make_sync_vector_env(factories, mode)
    assert_same(native_envs.reset(seed=0), sync_envs.reset(seed=0))
    native_envs.action_space.seed(0)
    for _ in range(50):
        action_batch = native_envs.action_space.sample()
        result = native_envs.step(action_batch)
        assert native_envs.observation_space.contains(result[0])
        assert_same(result, sync_envs.step(action_batch))


@pytest.mark.parametrize("wrappers", WRAPPER_LISTS)
def test_wrapped_env_passes_check_env_and_round_trips_through_spec(wrappers):
    env = apply_wrappers(gym.make(ENV_ID), wrappers)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*different from the unwrapped")
        check_env(env, skip_render_check=True)
    restored_env = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert_same(restored_env.reset(seed=1), env.reset(seed=1))


def test_pooled_one_hot_batch_is_not_overwritten_while_referenced():
    unwrapped_envs = gym.make_vec("O2ARC-ARC-v1", 64)
    one_hot_envs = OneHotObservation(gym.make_vec("O2ARC-ARC-v1", 64))
    unwrapped_envs.reset(seed=0)
    one_hot_envs.reset(seed=0)
    retained_views = []
    for step, action_batch in enumerate(np.random.default_rng(0).integers(14, size=(9, 64))):
        colors = unwrapped_envs.step(action_batch)[0]["grid"][1:]
        one_hot = one_hot_envs.step(action_batch)[0]["grid"][1:]
        if step % 4 == 0:
            retained_views.append((colors, one_hot))
    for colors, one_hot in retained_views:
        assert (one_hot == (colors[..., None] == np.arange(11))).all()


def test_one_hot_observation_encodes_unwrapped_observation():
    unwrapped_env = gym.make(ENV_ID)
    one_hot_env = OneHotObservation(gym.make(ENV_ID))
    unwrapped_env.reset(seed=0)
    one_hot_env.reset(seed=0)
    for action in (Action.RIGHT, Action.NEXT_COLOR, Action.SELECT, Action.DOWN, Action.FILL):
        observation = unwrapped_env.step(action)[0]
        encoded = one_hot_env.step(action)[0]
        for key in ("grid", "piece", "pen", "mode"):
            class_count = encoded[key].shape[-1]
            assert_same(encoded[key], np.eye(class_count)[observation[key]])
        assert_same(np.argwhere(encoded["cursor"])[0], observation["cursor"])


def test_pnp_space_contains_maximum_object_count():
    env = PnPObservation(gym.make("O2ARC-ARC-v1"))
    input_grid = np.add.outer(np.arange(30) % 3 * 3, np.arange(30) % 3) + 1
    observation, _ = env.reset(options={"input": input_grid, "target": input_grid})
    assert env.observation_space.contains(observation)
    assert env.observation_space["objects"].high.min() >= 900
    assert_same(observation["objects"], o2arc_gym.pnp(input_grid))


def test_demonstrations_exclude_current_puzzle():
    task = o2arc_gym.load_task("l6ab7fu64lvutswrtbk")
    env = Demonstrations(gym.make(f"O2ARC-MiniARC-{task.id}-v0"), count=8)
    for index in range(len(task.train)):
        observation, _ = env.reset(options={"puzzle": index})
        mask = observation["demo_mask"] > 0
        inputs = observation["demo_inputs"][mask]
        targets = observation["demo_targets"][mask]
        expected_pairs = task.train[:index] + task.train[index + 1 :]
        assert_same(list(zip(inputs, targets, strict=True)), expected_pairs)
        assert (observation["demo_targets"][~mask] == 10).all()


def test_dense_reward_sums_to_zero_over_state_cycle():
    env = DenseReward(gym.make(ENV_ID))
    env.reset(seed=0)
    cycle = [*np.random.default_rng(0).integers(Action.END, size=200), Action.START]
    rewards = [env.step(action)[1] for action in cycle]
    assert any(rewards)
    assert sum(rewards) == pytest.approx(0)


def test_masked_actions_do_not_change_observation():
    env = ActionMasks(gym.make(ENV_ID))
    observation, _ = env.reset(seed=0)
    assert np.flatnonzero(~env.action_masks()).tolist() == [Action.COPY, Action.UP, Action.LEFT]
    for action in np.random.default_rng(0).integers(Action.END, size=200):
        is_masked = not env.action_masks()[action]
        next_observation = env.step(action)[0]
        if is_masked:
            assert_same(next_observation, observation)
        observation = next_observation


@pytest.mark.parametrize(
    ("tool_actions", "expected_grid"),
    [
        ([[Tool.FILL, 2, 2, 1, 1, 7]], "11./.77/.77"),
        ([[Tool.FLOOD, 0, 0, 0, 0, 5]], "55./.5./..2"),
        ([[Tool.MOVE, 0, 0, 1, 1, Direction.DOWN]], ".../11./.12"),
        ([[Tool.COPY, 2, 2, 2, 2, Direction.UP]], "11./.12/..2"),
        ([[Tool.ROTATE, 0, 0, 1, 1, 0]], ".1./11./..2"),
        ([[Tool.ROTATE, 0, 0, 1, 1, 1]], "11./1../..2"),
        ([[Tool.REFLECTX, 0, 0, 2, 2, 0], [Tool.REFLECTY, 0, 0, 0, 2, 0]], "2../.1./11."),
    ],
)
def test_tool_actions_produce_expected_grid(tool_actions, expected_grid):
    env = ToolActions(gym.make("O2ARC-DiagonalFlip-v0", size=3))
    env.reset(
        options={"input": parse_grid_text("11./.1./..2"), "target": parse_grid_text(expected_grid)}
    )
    for tool_action in tool_actions:
        env.step(tool_action)
    assert env.step([Tool.END, 0, 0, 0, 0, 0])[1] == 1
    with pytest.raises(ValueError, match=r"invalid tool action \[0, 3"):
        env.step([0, 3, 0, 0, 0, 0])


@pytest.mark.parametrize("env_id", ["O2ARC-Gravity-v0", "O2ARC-ARC-v1"])
def test_tool_action_and_its_expansion_give_same_editor_state(env_id):
    env = ToolActions(gym.make(env_id, step_limit=-1))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(1500):
        tool_action = env.action_space.sample()
        reference_editor = env.unwrapped.editor.copy()
        for action in expand_tool_action(reference_editor, tool_action):
            reference_editor.step(action)
        _, _, terminated, _, _ = env.step(tool_action)
        assert_same(env.unwrapped.editor.state, reference_editor.state)
        if terminated:
            env.reset()


def test_invalid_tool_action_leaves_all_envs_unchanged():
    envs = ToolActions(gym.make_vec(ENV_ID, 2))
    envs.reset(seed=0)
    expected_editors = envs.unwrapped.state.editors.copy()
    with pytest.raises(ValueError, match=r"\[0, 0, -1, 0, 0, 0\].*below \[11, 5, 5, 5, 5, 10\]"):
        envs.step([[Tool.FILL, 0, 0, 2, 2, 7], [0, 0, -1, 0, 0, 0]])
    assert_same(envs.unwrapped.state.editors, expected_editors)


@pytest.mark.parametrize(
    ("env_id", "env_count", "keys"),
    [
        (ENV_ID, 3, ["pen", "piece"]),
        ("O2ARC-Draw-v0", 3, ("achieved_goal", "cursor")),
        ("O2ARC-ARC-v1", 600, "grid"),
    ],
)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_keys_argument_matches_filter_observation(env_id, env_count, keys, mode):
    make_envs = partial(gym.make_vec, env_id, env_count, autoreset_mode=mode)
    key_list = np.ravel(keys).tolist()
    envs = make_envs(keys=keys)
    wrapped_envs = FilterObservation(make_envs(), key_list)
    single_env = gym.make(env_id, keys=keys)
    assert envs.single_observation_space == wrapped_envs.single_observation_space
    assert envs.single_observation_space == single_env.observation_space
    assert_same(envs.reset(seed=0), wrapped_envs.reset(seed=0))
    assert list(single_env.reset()[0]) == list(single_env.step(0)[0]) == key_list
    for action_batch in np.random.default_rng(0).integers(14, size=(8, env_count)):
        assert_same(envs.step(action_batch), wrapped_envs.step(action_batch))


def test_keys_argument_rejects_unknown_key():
    with pytest.raises(ValueError, match=r"subset of .*'grid'"):
        gym.make(ENV_ID, keys=["grids"])


def test_evaluate_passes_only_training_keys_to_policy():
    class SubmitPolicy:
        observation_space = gym.make(ENV_ID, keys=["mode"]).observation_space

        def __call__(self, observations):
            assert list(observations) == ["mode"]
            return observations["mode"] + Action.END

    assert o2arc_gym.evaluate(SubmitPolicy(), "Tetris", 3).episodes == 3


@pytest.mark.parametrize("wrappers", WRAPPER_LISTS)
def test_wrappers_support_inner_frame_stack_and_autoreset(wrappers):
    env = gym.wrappers.FrameStackObservation(gym.make(ENV_ID, max_episode_steps=4), 3)
    env = apply_wrappers(gym.wrappers.Autoreset(env), wrappers)
    assert env.reset(seed=0)[0] in env.observation_space
    env.action_space.seed(0)
    is_reset_step = False
    for _ in range(40):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        assert observation in env.observation_space
        if is_reset_step:
            assert reward == 0
        is_reset_step = terminated or truncated


def test_observation_wrappers_commute_with_frame_stack():
    stack_frames = partial(gym.wrappers.FrameStackObservation, stack_size=2)
    encoders = [PnPObservation, OneHotObservation]
    stacked_last = apply_wrappers(gym.make(ENV_ID), [*encoders, stack_frames])
    stacked_first = apply_wrappers(gym.make(ENV_ID), [stack_frames, *encoders])
    assert_same(stacked_last.reset(seed=0), stacked_first.reset(seed=0))
    for action in (Action.RIGHT, Action.NEXT_COLOR, Action.FILL):
        assert_same(stacked_last.step(action), stacked_first.step(action))


@pytest.mark.parametrize("is_vector", [False, True])
def test_wrapper_has_same_base_class_as_wrapped_env(is_vector):
    env = PnPObservation(gym.make_vec(ENV_ID, 2) if is_vector else gym.make(ENV_ID))
    assert isinstance(env, gym.vector.VectorEnv) == is_vector
    assert isinstance(env, gym.Env) != is_vector


@pytest.mark.parametrize("is_vector", [False, True])
def test_wrappers_reject_invalid_order(is_vector):
    env = gym.make_vec(ENV_ID, 2) if is_vector else gym.make(ENV_ID)
    with pytest.raises(ValueError, match="DenseReward after ToolActions"):
        ToolActions(DenseReward(env))
    with pytest.raises(ValueError, match="before FlatObservation and OneHot"):
        PnPObservation(OneHotObservation(env))
