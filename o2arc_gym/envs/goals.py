"""The methods of Gymnasium-Robotics' ``GoalEnv`` interface, which hindsight relabeling calls."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

type GoalMethod = Callable[..., NDArray[np.generic]]


def compute_terminated(
    achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
) -> NDArray[np.bool_]:
    """Compute whether reaching ``desired_goal`` terminates the episode.

    The ``END`` action also terminates an episode. That does not depend on the goal, so it is not
    included.

    Args:
        achieved_goal: A grid of shape (H, W), or a batch of shape (N, H, W).
        desired_goal: Goals that broadcast against ``achieved_goal``.
        info: The step's info, or a list or array with one info per goal.

    Returns:
        One bool per goal, true where the grids are equal.

    Raises:
        ValueError: If ``info`` is a batch that does not have one entry per goal.
    """
    is_reached = np.equal(achieved_goal, desired_goal).all(axis=(-2, -1))
    if isinstance(info, list | np.ndarray) and np.shape(info) != is_reached.shape:
        raise ValueError(
            f"info has shape {np.shape(info)}, but achieved_goal and desired_goal are batches of "
            f"grids with batch shape {is_reached.shape}; a wrapper that adds an axis to the goals, "
            "such as FrameStackObservation, must define its own compute_reward, "
            "compute_terminated and compute_truncated"
        )
    return is_reached


def compute_reward(
    achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
) -> NDArray[np.float32]:
    """Compute the reward for ``desired_goal``.

    Args:
        achieved_goal: A grid of shape (H, W), or a batch of shape (N, H, W).
        desired_goal: Goals that broadcast against ``achieved_goal``.
        info: The step's info, or a list or array with one info per goal.

    Returns:
        One float32 per goal: 1 where the grids are equal, and otherwise 0.

    Raises:
        ValueError: If ``info`` is a batch that does not have one entry per goal.
    """
    return compute_terminated(achieved_goal, desired_goal, info).astype(np.float32)


def compute_truncated(
    achieved_goal: ArrayLike, desired_goal: ArrayLike, info: object = None
) -> NDArray[np.bool_]:
    """Compute whether ``desired_goal`` truncates the episode, which no goal does.

    As in Gymnasium-Robotics, the step limit is not included.

    Args:
        achieved_goal: A grid of shape (H, W), or a batch of shape (N, H, W).
        desired_goal: Goals that broadcast against ``achieved_goal``.
        info: The step's info, or a list or array with one info per goal.

    Returns:
        False for each goal.

    Raises:
        ValueError: If ``info`` is a batch that does not have one entry per goal.
    """
    return compute_terminated(achieved_goal, desired_goal, info) & False  # keeps the batch shape


GOAL_METHODS: dict[str, GoalMethod] = {
    "compute_reward": compute_reward,
    "compute_terminated": compute_terminated,
    "compute_truncated": compute_truncated,
}
