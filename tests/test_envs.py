"""The single and the native vector env."""

import copy
import os
import pickle
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from helpers import assert_same, make_sync_vector_env, parse_actions, run_python

import o2arc_gym
from o2arc_gym import Action
from o2arc_gym.envs.single import O2ARCEnv
from o2arc_gym.families import FAMILIES, MIX
from o2arc_gym.registry import create_source
from o2arc_gym.sources.listed import PuzzleList

ENV_ID = "O2ARC-DiagonalFlip-v0"
FAMILY_IDS = [
    *(family.env_id for family in FAMILIES.values()),
    "O2ARC-MiniARC-l6ab7fu64lvutswrtbk-v0",
]
ALL_IDS = [f"O2ARC-{name}" for name in o2arc_gym.tasks.BUILT_IN] + FAMILY_IDS


@pytest.mark.parametrize("env_id", ALL_IDS)
def test_env_passes_check_env_and_is_deterministic_after_pickling(env_id):
    env = gym.make(env_id)
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped, skip_render_check=env_id != ENV_ID)
    initial_observation, _ = env.reset(seed=3)
    unpickled_env = pickle.loads(pickle.dumps(env))
    for action in np.random.default_rng(0).integers(Action.END, size=50):
        result = env.step(action)
        assert env.observation_space.contains(result[0])
        assert_same(result, unpickled_env.step(action))
    assert_same(env.reset(seed=3)[0], initial_observation)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize(
    ("env_id", "threads"),
    [(ENV_ID, 1), ("O2ARC-Gravity-v0", 2), *((env_id, 1) for env_id in FAMILY_IDS)],
)
def test_native_vector_env_matches_sync_vector_env(env_id, threads, mode):
    native_envs = gym.make_vec(env_id, 5, autoreset_mode=mode, max_episode_steps=9, threads=threads)
    sync_envs = make_sync_vector_env([lambda: gym.make(env_id, step_limit=9)] * 5, mode)
    for seed in (7, [5, 1, 1, 2, 2**70]):
        assert_same(native_envs.reset(seed=seed), sync_envs.reset(seed=seed))
        for action_batch in np.random.default_rng(0).integers(14, size=(60, 5)):
            result = native_envs.step(action_batch)
            assert_same(result, sync_envs.step(action_batch))
            _, _, terminated, truncated, _ = result
            dones = terminated | truncated
            if mode == "Disabled" and dones.any():
                with pytest.raises(ResetNeeded, match=f"after env {dones.argmax()} ended"):
                    native_envs.step(action_batch)
                assert_same(
                    native_envs.reset(options={"reset_mask": dones}),
                    sync_envs.reset(options={"reset_mask": dones}),
                )
    native_envs.close()


def test_seed_gives_same_puzzle_in_subprocess():
    code = f"import gymnasium; env = gymnasium.make('o2arc_gym:{ENV_ID}')\n"
    code += "print(env.reset(seed=0)[0]['grid'].tolist())"
    assert run_python(code) == str(gym.make(ENV_ID).reset(seed=0)[0]["grid"].tolist())


def test_async_workers_sample_different_puzzles():
    envs = gym.make_vec(ENV_ID, 2, vectorization_mode="async")
    try:
        for seed in (None, 0):
            grids = envs.reset(seed=seed)[0]["grid"]
            assert (grids[0] != grids[1]).any()
    finally:
        envs.close()


def test_first_step_does_not_import_torch_pillow_or_other_tasks(tmp_path):
    cache_path = tmp_path / "file"
    cache_path.touch()  # A file cannot be a cache directory, so there is no compile cache.
    code = (
        "import sys, gymnasium as gym, traces, agents.cli\n"
        f"env = gym.make('{ENV_ID}'); env.reset(); env.step(4)\n"
        "print(sorted({'torch', 'PIL', 'o2arc_gym.tasks.tetris'} & sys.modules.keys()))"
    )
    environment = {**os.environ, "XDG_CACHE_HOME": str(cache_path), "NUMBA_CACHE_DIR": ""}
    assert run_python(code, env=environment) == "[]"


@pytest.mark.parametrize("env_count", [None, 3])
def test_returned_arrays_do_not_alias_env_state(env_count):
    env = gym.make(ENV_ID) if env_count is None else gym.make_vec(ENV_ID, env_count)
    results = [env.reset(seed=0)]
    copies = []
    for action in parse_actions("select right select down fill end"):
        copies.append(copy.deepcopy(results[-1]))
        results.append(env.step(action if env_count is None else [action] * env_count))
    assert_same(results[:-1], copies)
    last_observation = results[-1][0]
    last_observation["input"][:] = 9
    assert (env.unwrapped.state.observe()["input"] != 9).any()


def test_pooled_buffer_is_reused_only_after_all_views_are_released():
    envs = gym.make_vec(ENV_ID, 600, size=30)
    envs.reset(seed=0)
    views = []
    copies = []
    addresses = set()
    for step, action_batch in enumerate(np.random.default_rng(0).integers(14, size=(12, 600))):
        grids = envs.step(action_batch)[0]["grid"]
        addresses.add(grids.ctypes.data)
        if step % 3 == 0:
            views.append(memoryview(grids[:, 0]) if step % 2 else grids[:, 0])
            copies.append(grids[:, 0].copy())
    assert_same(views, copies)
    assert len(addresses) < 12


def test_vector_env_with_pooled_buffers_can_be_pickled():
    envs = gym.make_vec(ENV_ID, 600, size=30, keys=["grid", "pen"])
    envs.reset(seed=0)
    action_batch = np.full(600, Action.ROTATE)
    envs.step(action_batch)
    unpickled_envs = pickle.loads(pickle.dumps(envs))
    assert_same(unpickled_envs.step(action_batch), envs.step(action_batch))


def test_only_end_is_rewarded_and_it_terminates_on_last_allowed_step():
    env = gym.make(ENV_ID, step_limit=4)
    env.reset(seed=0)
    for action in parse_actions("rotate reflecty copy"):
        assert env.step(action)[1:] == (0, False, False, {"is_success": False})
    assert env.step(Action.END)[1:] == (1, True, False, {"is_success": True})
    with pytest.raises(ResetNeeded, match="after the episode ended"):
        env.step(0)


def test_step_limit_truncates_episode():
    env = gym.make(ENV_ID, step_limit=4)
    env.reset(seed=0)
    for _ in range(4):
        _, _, terminated, truncated, _ = env.step(Action.COPY)
    assert (terminated, truncated) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "expected_limit"),
    [({}, 276), ({"size": 6}, 397), ({"step_limit": 1000}, 1000), ({"max_episode_steps": 7}, 7)],
)
def test_step_limit_is_preserved_by_spec(arguments, expected_limit):
    single_env = gym.make(ENV_ID, **arguments)
    vector_env = gym.make_vec(ENV_ID, 1, **arguments)
    for env in (single_env, gym.make(single_env.spec), vector_env, gym.make_vec(vector_env.spec)):
        env.reset(seed=0)
        action = [Action.COPY] if hasattr(env, "num_envs") else Action.COPY
        truncations = [bool(env.step(action)[3]) for _ in range(expected_limit)]
        assert truncations.index(True) == expected_limit - 1


def test_spec_does_not_store_default_step_limit():
    assert gym.make(gym.make(ENV_ID, size=3).spec, size=10).step_limit == 1101
    assert gym.make(gym.make(ENV_ID, step_limit=-1).spec).step_limit > 10**9


def test_reset_mask_resets_only_selected_envs():
    envs = gym.make_vec(ENV_ID, 3)
    mask = np.array([False, True, False])
    with pytest.raises(ResetNeeded, match="first reset"):
        envs.reset(options={"reset_mask": mask})
    envs.reset(seed=0)
    before = envs.step([Action.RIGHT] * 3)[0]
    after, _ = envs.reset(options={"reset_mask": mask, "input": np.eye(5, k=1)})
    assert after["cursor"][:, 1].tolist() == [1, 0, 1]
    assert_same(after["grid"], [before["grid"][0], np.eye(5, k=1), before["grid"][2]])
    with pytest.raises(ValueError, match="expected 3 bools"):
        envs.reset(options={"reset_mask": [1]})


def test_info_has_same_keys_after_reset_and_every_step():
    env = gym.make(ENV_ID, step_limit=2)
    infos = [env.reset(seed=0)[1], env.step(Action.ROTATE)[-1], env.step(Action.ROTATE)[-1]]
    assert infos == [{"is_success": False}] * 3

    envs = gym.make_vec(ENV_ID, 1, step_limit=2)
    infos = [envs.reset(seed=0)[1]]
    infos += [envs.step([action])[-1] for action in parse_actions("rotate rotate rotate end")]
    assert {tuple(info) for info in infos} == {("is_success", "_is_success")}


@pytest.mark.parametrize("bit_generator_class", [None, np.random.PCG64, np.random.MT19937])
def test_restoring_np_random_restores_puzzle_sequence(bit_generator_class):
    env = gym.make(ENV_ID)
    env.reset(seed=0)
    if bit_generator_class:
        env.np_random = np.random.Generator(bit_generator_class(1))
    saved_generator = copy.deepcopy(env.np_random)
    expected_inputs = [env.reset()[0]["input"] for _ in range(3)]
    assert len({grid.tobytes() for grid in expected_inputs}) == 3
    env.np_random = saved_generator
    assert_same([env.reset()[0]["input"] for _ in range(3)], expected_inputs)


@pytest.mark.parametrize("convert", [np.int64, np.uint8, np.array])
def test_numpy_integer_arguments_are_accepted(convert):
    arguments = {"size": 6, "step_limit": 5}
    numpy_arguments = {name: convert(value) for name, value in arguments.items()}
    env = gym.make(ENV_ID, **numpy_arguments)
    envs = gym.make_vec(ENV_ID, np.int64(1), **numpy_arguments)
    expected = gym.make(ENV_ID, **arguments).reset(seed=3)[0]["grid"]
    assert_same(env.reset(seed=convert(3))[0]["grid"], expected)
    assert_same(envs.reset(seed=convert(3))[0]["grid"][0], expected)


def test_mix_samples_every_task_with_its_rule():
    puzzles = create_source(MIX.name, tasks=["mirror", "Rotate"], size=6).sample(40)
    assert {puzzle.task_id for puzzle in puzzles} == {"Mirror", "Rotate"}
    for puzzle in puzzles:
        assert_same(o2arc_gym.get_task(puzzle.task_id).compute_target(puzzle.input), puzzle.target)


def test_reset_accepts_custom_input_with_optional_target():
    env = gym.make(ENV_ID, size=3)
    input_grid = np.arange(9).reshape(3, 3)
    cases = [({}, "rotate reflecty end"), ({"target": input_grid[::-1]}, "reflectx end")]
    for options, solution in cases:
        observation, _ = env.reset(options={"input": input_grid, **options})
        assert_same(observation["grid"], input_grid)
        rewards = [env.step(action)[1] for action in parse_actions(solution)]
        assert rewards[-1] == 1


@pytest.mark.parametrize("action", [14, -1, 1.0, "rotate", None, True])
def test_step_rejects_invalid_action(action):
    for env, argument in [(gym.make(ENV_ID), action), (gym.make_vec(ENV_ID, 2), [action] * 2)]:
        env.reset()
        with pytest.raises(ValueError, match=f"invalid action {action!r}.*0 to 13"):
            env.step(argument)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ({"size": 31}, None, "31"),
        ({"size": (4, 5)}, None, "square"),
        ({"split": "val"}, None, "'val'"),
        ({}, {"input": [[1]]}, "1x1"),
        ({}, {"grid": [[1]]}, "'input'"),
        ({}, {"input": [[11] * 5] * 5}, "11"),
    ],
)
def test_make_and_reset_reject_invalid_arguments(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        gym.make(ENV_ID, **arguments).reset(options=options)


def test_rendered_frames_depend_on_cursor_selection_and_pen():
    frames = {}
    for mode in ("ansi", "rgb_array"):
        env = gym.make(ENV_ID, render_mode=mode)
        env.reset(seed=0)
        frames[mode] = [env.render()]
        for action in parse_actions("right select down next_color"):
            env.step(action)
            frames[mode].append(env.render())
    height, width, _ = frames["rgb_array"][0].shape
    assert height % 2 == width % 2 == 0  # Video encoders require even sides.
    assert len(set(frames["ansi"])) == 5
    assert len({frame.tobytes() for frame in frames["rgb_array"]}) == 5


def test_reset_by_index_allocates_no_memory_per_puzzle():
    puzzle_count = 5000
    source = PuzzleList([([[index % 10]], [[0]]) for index in range(puzzle_count)])
    env = O2ARCEnv(source=source)
    env.reset(options={"puzzle": 0})
    tracemalloc.start()
    observation, _ = env.reset(options={"puzzle": puzzle_count - 1})
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert observation["input"].tolist() == [[9]]
    assert peak_bytes < 4 * puzzle_count
    for index in (-1, puzzle_count, 1.0, [0, 1]):
        with pytest.raises(ValueError, match="from 0 to 4999"):
            env.reset(options={"puzzle": index})
