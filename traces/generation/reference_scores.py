"""The success rates of random and expert policies, which normalize a dataset's scores."""

from collections.abc import Sequence

import numpy as np

from o2arc_gym.actions import NUM_ACTIONS
from o2arc_gym.envs.vector import O2ARCVectorEnv
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.sources.source import Source
from o2arc_gym.tasks.task import Task
from traces.dataset import Dataset
from traces.generation.rollouts import generate_episodes

_RANDOM_EPISODE_COUNT = 2000
_SAMPLE_PUZZLE_COUNT = 200
_TESTED_SUCCESS_RATE = 1.0
"""The success rate of the built-in experts and of the planners, which would be slow to measure for
every dataset. ``tests/test_reference_scores.py`` measures it for every built-in task and family."""


def measure_reference_scores(sources: Sequence[Source]) -> dict[str, float]:
    """Determine the reference success rates on seeded puzzles.

    Args:
        sources: One or more sources with the same tasks.

    Returns:
        The rate of a uniform "random" policy, and, unless the env is goal-conditioned, that of the
        "expert": the tasks' scripted experts, or the planner if they have none.
    """
    scores = {"random": sum(map(_measure_random_success_rate, sources)) / len(sources)}
    source = sources[0]
    if source.shows_target:
        return scores
    if not has_experts(source) or has_only_built_in_tasks(source):
        return {**scores, "expert": _TESTED_SUCCESS_RATE}
    data = Dataset(generate_episodes(sources, "expert", count=_SAMPLE_PUZZLE_COUNT, seed=0))
    return {**scores, "expert": float(data.successes.mean())}


def has_experts(source: Source) -> bool:
    """Return whether ``source`` is a generator whose tasks all have scripted experts."""
    if source.puzzles:
        return False
    return all(isinstance(task, Task) and task.experts for task in source.tasks)


def has_only_built_in_tasks(source: Source) -> bool:
    """Return whether every task of ``source`` is an unmodified entry of ``tasks.BUILT_IN``."""
    return all(isinstance(task, Task) and task.is_built_in for task in source.tasks)


def _measure_random_success_rate(source: Source) -> float:
    if source.resizable and not source.puzzles:  # generating each of its puzzles is slow
        source = PuzzleList(source.sample(_SAMPLE_PUZZLE_COUNT), source)
    rng = np.random.default_rng(0)
    envs = O2ARCVectorEnv(_RANDOM_EPISODE_COUNT, source=source)
    envs.reset(seed=0)
    is_running = np.ones(envs.num_envs, bool)
    success_count = 0
    while is_running.any():
        actions = rng.integers(NUM_ACTIONS, size=envs.num_envs)
        _, rewards, terminated, truncated, _ = envs.step(actions)
        success_count += int(rewards[is_running].sum())
        is_running &= ~np.logical_or(terminated, truncated)
    return success_count / envs.num_envs
