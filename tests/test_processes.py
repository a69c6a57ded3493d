"""Pickling for other processes, interrupted threads, and the compile cache."""

import copy
import os
import pickle
import subprocess
import sys
import threading

import gymnasium as gym
import joblib
import pytest
from helpers import assert_same, register_flip_task, run_python, submit_immediately

import o2arc_gym
import traces
from o2arc_gym.envs.thread_pool import ThreadPool
from o2arc_gym.wrappers import Demonstrations, DenseReward, PnPObservation, Tool, ToolActions


def copy_as_read_only_mmap(value, directory):
    """Return a copy with read-only memory-mapped arrays, as joblib passes large ones to workers."""
    joblib.dump(value, directory / "value.joblib")
    return joblib.load(directory / "value.joblib", mmap_mode="r")


@pytest.mark.parametrize("env_count", [None, 3])
@pytest.mark.parametrize("task", ["Tetris", "MiniARC", "Programs"])
def test_env_steps_after_read_only_memory_mapping(task, env_count, tmp_path):
    env = gym.make_vec(f"O2ARC-{task}-v0", env_count) if env_count else gym.make(f"O2ARC-{task}-v0")
    env = PnPObservation(Demonstrations(DenseReward(ToolActions(env))))
    env.reset(seed=0)
    env.action_space.seed(0)
    mapped_env = copy_as_read_only_mmap(env, tmp_path)
    for _ in range(3):
        action = env.action_space.sample()
        action[..., 0] %= Tool.END
        assert_same(mapped_env.step(action), env.step(action))
        assert_same(mapped_env.reset(), env.reset())


def test_editor_steps_after_read_only_memory_mapping(tmp_path):
    editor = copy_as_read_only_mmap(o2arc_gym.Editor([[1, 2]]), tmp_path)
    editor.step(o2arc_gym.Action.REFLECTY)
    assert editor.grid.tolist() == [[2, 1]]


def test_dataset_replays_after_read_only_memory_mapping(tmp_path):
    data = traces.load("Tetris", "medium", episodes=5)
    mapped_dataset = copy_as_read_only_mmap(traces.Dataset(data.columns), tmp_path)
    assert_same(mapped_dataset.successes, data.successes)


def test_custom_task_is_registered_on_unpickling():
    env_id = register_flip_task()
    envs = gym.make_vec(env_id, 1, vectorization_mode="async", vector_kwargs={"context": "spawn"})
    try:
        assert_same(envs.reset(seed=0)[0]["grid"][0], gym.make(env_id).reset(seed=0)[0]["grid"])
    finally:
        envs.close()
    serialized = pickle.dumps((traces.load("Flip", episodes=2), gym.make(env_id)))
    del gym.registry[env_id]
    data, env = pickle.loads(serialized)
    assert o2arc_gym.evaluate(submit_immediately, data.info.env_id, 2).episodes == 2
    assert_same(env.reset(seed=0), copy.deepcopy(env).reset(seed=0))


def test_thread_pool_recovers_from_keyboard_interrupt():
    thread_pool = ThreadPool(thread_count=2, row_count=2)
    release_event = threading.Event()
    calls = []

    def interrupt_calling_thread(start, stop):
        if start == 0:
            raise KeyboardInterrupt
        release_event.wait()
        calls.append("interrupted")

    with pytest.raises(KeyboardInterrupt):
        thread_pool.run_jobs(interrupt_calling_thread)
    threading.Timer(0.05, release_event.set).start()
    thread_pool.wait_until_idle()
    assert calls == ["interrupted"]
    thread_pool.run_jobs(lambda start, stop: calls.append(start))
    assert sorted(calls[1:]) == [0, 1]
    with pytest.raises(ZeroDivisionError):
        thread_pool.run_jobs(lambda start, stop: 1 / (1 - start))


def test_kernels_run_with_unwritable_or_corrupt_compile_cache(tmp_path):
    resource = pytest.importorskip("resource")
    code = "import o2arc_gym; print(o2arc_gym.split_of([[1]]))"
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    expected = o2arc_gym.split_of([[1]])

    def forbid_file_writes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    assert run_python(code, preexec_fn=forbid_file_writes, env=environment) == expected
    assert run_python(code, env=environment) == expected
    cache_files = list(tmp_path.rglob("*.nb[ic]"))
    for path in cache_files:
        path.write_bytes(path.read_bytes()[:40])
    assert cache_files
    assert run_python(code, env=environment) == expected
    assert not any(path.exists() for path in cache_files)  # The next run recreates them.


def test_disabled_jit_raises_error_naming_environment_variable():
    code = "import gymnasium as gym; gym.make('o2arc_gym:O2ARC-Tetris-v0').reset()"
    env = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert "unset NUMBA_DISABLE_JIT" in process.stderr
