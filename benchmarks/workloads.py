"""Steps per second of one library, with random actions and resets, on one core.

Usage: python workloads.py LIBRARY SIDE ENV_COUNT...   It prints JSON. `peers.py` calls it.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from timing import SteppableEnv, Workload, build_step_workload, measure_throughput, sample_actions

_PEER_OPERATION_COUNT = 35


def make_o2arc_env(side: int, env_count: int, **env_kwargs: object) -> SteppableEnv:
    """Make DiagonalFlip for a ``side`` of 5, and otherwise padded ARC-AGI-1."""
    import gymnasium as gym

    env_id = "o2arc_gym:O2ARC-DiagonalFlip-v0" if side == 5 else "o2arc_gym:O2ARC-ARC-v1"
    if env_count == 1:
        return gym.make(env_id, **env_kwargs)
    return gym.make_vec(env_id, env_count, **env_kwargs)


def build_key_workload(side: int, env_count: int) -> Workload:
    """Build a workload whose step is one of the 14 actions."""
    actions = sample_actions(None if env_count == 1 else env_count)
    return build_step_workload(make_o2arc_env(side, env_count), actions)


def build_tool_workload(side: int, env_count: int, **env_kwargs: object) -> Workload:
    """Build a workload whose step, as in the peers, is a random operation on a random rectangle."""
    from o2arc_gym.wrappers import ToolActions

    env = ToolActions(make_o2arc_env(side, env_count, **env_kwargs))
    action_limits = getattr(env, "single_action_space", env.action_space).nvec
    shape = (2000,) if env_count == 1 else (len(sample_actions(env_count)), env_count)
    actions = np.random.default_rng(0).integers(action_limits, size=(*shape, len(action_limits)))
    workload = build_step_workload(env, actions)
    if env_count == 1:
        return workload
    # One tool ends the episode, and a vector env's next step then only resets.
    tool_count = action_limits[0]
    return Workload(workload.run, int(workload.operation_count * tool_count / (tool_count + 1)))


def sample_rectangles(rng: np.random.Generator, shape: tuple[int, ...], side: int) -> np.ndarray:
    """Sample rectangular selections, as a bool array of shape (*shape, side, side)."""
    first, last = np.sort(rng.integers(side, size=(2, 2, *shape, 1)), axis=0)
    row_mask, col_mask = (first <= np.arange(side)) & (np.arange(side) <= last)
    return row_mask[..., :, None] & col_mask[..., None, :]


def build_arcle_workload(side: int, env_count: int) -> Workload | None:
    """Build ARCLE's workload; None above 256 envs, since its batch is Gymnasium's Python loop."""
    import gymnasium as gym
    from arcle.loaders import ARCLoader, MiniARCLoader

    if env_count > 256:
        return None
    loader = MiniARCLoader() if side == 5 else ARCLoader()
    make_env = partial(
        gym.make, "ARCLE/O2ARCv2Env-v0", data_loader=loader, max_grid_size=(side, side)
    )
    rng = np.random.default_rng(0)
    shape = (1000,) if env_count == 1 else (1024 // env_count, env_count)
    selections = sample_rectangles(rng, shape, side).astype(np.int8)
    operations = rng.integers(_PEER_OPERATION_COUNT, size=shape)
    actions = [
        {"selection": selection, "operation": operation}
        for selection, operation in zip(selections, operations, strict=True)
    ]
    env = make_env() if env_count == 1 else gym.vector.SyncVectorEnv([make_env] * env_count)
    return build_step_workload(env, actions)


def build_jaxarc_workload(side: int, env_count: int) -> Workload | None:
    """Build JaxARC's workload with jit, vmap and scan, so no observation returns to Python.

    Returns:
        None for over 4,096 large grids, which take gigabytes of state and are no faster.
    """
    import jax
    import jax.numpy as jnp
    from jaxarc.configs import DatasetConfig, JaxArcConfig
    from jaxarc.envs.environment import Environment
    from jaxarc.types import JaxArcTask
    from jaxarc.utils.buffer import stack_task_list

    if env_count * side > 4096 * 30 and side > 5:
        return None
    rng = np.random.default_rng(0)
    mask = jnp.ones((1, side, side), bool)
    pairs = jnp.asarray(rng.integers(10, size=(64, 2, 1, side, side)), jnp.int32)
    tasks = [
        JaxArcTask(input, mask, target, mask, 1, input, mask, target, mask, 1, jnp.int32(index))
        for index, (input, target) in enumerate(pairs)
    ]
    dataset_config = DatasetConfig(
        max_grid_height=side, max_grid_width=side, max_train_pairs=1, max_test_pairs=1
    )
    env = Environment(JaxArcConfig(dataset=dataset_config), stack_task_list(tasks))
    step_count = int(np.clip(100_000 // (env_count * side), 1, 200))
    shape = (step_count, env_count)
    actions = jax.device_put(
        {
            "operation": rng.integers(_PEER_OPERATION_COUNT, size=shape),
            "selection": sample_rectangles(rng, shape, side),
        }
    )
    random_keys = jax.random.split(jax.random.PRNGKey(0), shape)

    def step_with_autoreset(
        state: object, inputs: tuple[object, jax.Array]
    ) -> tuple[object, jax.Array]:
        action, random_key = inputs
        state, timestep = env.step(state, action)
        initial_state, _ = env.reset(random_key)
        state = jax.tree.map(partial(jnp.where, timestep.last()), initial_state, state)
        return state, timestep.reward

    scan_steps = jax.jit(partial(jax.lax.scan, jax.vmap(step_with_autoreset)))
    states, _ = jax.vmap(env.reset)(random_keys[0])

    def step_all() -> None:
        nonlocal states
        states, _ = jax.block_until_ready(scan_steps(states, (actions, random_keys)))

    return Workload(step_all, step_count * env_count)


LIBRARIES: dict[str, Callable[[int, int], Workload | None]] = {
    "o2arc-gym": build_tool_workload,
    "ARCLE": build_arcle_workload,
    "JaxARC": build_jaxarc_workload,
    "o2arc-gym, only `grid`": partial(build_tool_workload, keys=["grid"]),
    "o2arc-gym, key presses": build_key_workload,
}


def main() -> None:
    """Print the throughput at each env count, pinned to one core."""
    library, side, *env_counts = sys.argv[1:]
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    throughputs = {}
    for env_count in map(int, env_counts):
        workload = LIBRARIES[library](int(side), env_count)
        if workload is not None:
            throughputs[env_count] = measure_throughput(workload)
    print(json.dumps(throughputs))


if __name__ == "__main__":
    main()
