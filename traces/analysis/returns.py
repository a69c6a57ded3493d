"""The three kinds of return that a Decision Transformer can be conditioned on."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from o2arc_gym.grids import FloatArray
from traces.analysis.state_graph import compute_weighted_rewards
from traces.columns import concatenate_ranges
from traces.dataset import Dataset

RETURNS = ("progress", "reward", "weighted")
FIRST_RETURN = {"progress": 0.0, "reward": 1.0, "weighted": 1.0}
"""For each kind, the initial return of a successful episode: the target return at inference."""


def compute_returns_to_go(rewards: ArrayLike) -> NDArray[np.float64]:
    """Compute, for each of the (T,) ``rewards``, the float64 sum of it and all later rewards.

    >>> compute_returns_to_go([1, 2, 3, 4, 5]).tolist()
    [15.0, 14.0, 12.0, 9.0, 5.0]
    """
    return np.cumsum(np.asarray(rewards, np.float64)[::-1])[::-1]


def choose_return_kind(data: Dataset) -> str:
    """Return "reward", or "progress" if all of ``data`` succeeds, as "reward" is then constant."""
    return "progress" if data.successes.all() else "reward"


def compute_returns(data: Dataset, kind: str) -> FloatArray:
    """Compute the return before each step of a dataset.

    Args:
        data: The episodes.
        kind: "progress" rises linearly from 0 at an episode's first action to 1 at its last.
            "reward" and "weighted" are the return-to-go of the env's rewards and of
            ``compute_weighted_rewards``.

    Returns:
        The float32 returns, concatenated in episode order.

    Raises:
        ValueError: If ``kind`` is not one of ``RETURNS``.
    """
    if kind not in RETURNS:
        raise ValueError(f"returns is {kind!r}; expected one of {', '.join(RETURNS)}")
    lengths = data.lengths
    if kind == "progress":
        times = concatenate_ranges(np.zeros_like(lengths), lengths)
        return (times / np.repeat(np.maximum(lengths - 1, 1), lengths)).astype(np.float32)
    rewards = data.rewards if kind == "reward" else compute_weighted_rewards(data)
    suffix_sums = compute_returns_to_go(rewards)
    later_episode_sums = np.append(suffix_sums, 0)[data.first_steps + lengths]
    return (suffix_sums - np.repeat(later_episode_sums, lengths)).astype(np.float32)
