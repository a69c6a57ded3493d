"""Measuring throughput. It needs only NumPy, so the peers' environment can import it."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np

_REPEAT_COUNT = 3


class Workload(NamedTuple):
    """A function to time, and the number of operations, such as env steps, in one call of it."""

    run: Callable[[], object]
    operation_count: int


class SteppableEnv(Protocol):
    """A single or vector Gymnasium env."""

    def reset(self, *, seed: int | None = None) -> object:
        """Start a new episode."""

    def step(self, action: object) -> tuple[object, ...]:
        """Return the observation, reward, terminated and truncated flags, and info."""


def measure_throughput(workload: Workload, min_seconds: float = 0.3) -> float:
    """Return operations per second: the best of three timings, after a warm-up call.

    Args:
        workload: What to time.
        min_seconds: The duration of each timing.
    """
    workload.run()
    best_throughput = 0.0
    for _ in range(_REPEAT_COUNT):
        start_time = time.perf_counter()
        call_count = 0
        while (elapsed_seconds := time.perf_counter() - start_time) < min_seconds:
            workload.run()
            call_count += 1
        throughput = call_count * workload.operation_count / elapsed_seconds
        best_throughput = max(best_throughput, throughput)
    return best_throughput


def build_step_workload(env: SteppableEnv, actions: Iterable[object]) -> Workload:
    """Reset ``env``, and return a workload that steps it through pregenerated ``actions``."""
    env.reset(seed=0)
    actions = list(actions)
    is_vector_env = hasattr(env, "num_envs")

    def step_all() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if not is_vector_env and (terminated or truncated):
                env.reset()

    return Workload(step_all, len(actions) * getattr(env, "num_envs", 1))


def sample_actions(env_count: int | None) -> list[int] | list[np.ndarray]:
    """Sample uniform actions: ints if ``env_count`` is None, else (env_count,) arrays."""
    rng = np.random.default_rng(0)
    if env_count is None:
        return rng.integers(14, size=2000).tolist()
    step_count = int(np.clip(400_000 // env_count, 4, 500))
    return list(rng.integers(14, size=(step_count, env_count)))
