"""Conversion of a dataset to d3rlpy's arrays."""

from typing import TypedDict

import numpy as np

from o2arc_gym.actions import NUM_ACTIONS, Action
from o2arc_gym.evaluation.evaluation_envs import EvaluationEnvs, Wrappers
from o2arc_gym.grids import FloatArray, IntArray
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.sources.source import Source
from o2arc_gym.wrappers import FlatObservation
from o2arc_gym.wrappers.base import list_transform_names
from traces.columns import concatenate_ranges
from traces.dataset import Dataset
from traces.recipes import get_puzzle_with_target, resolve_export_source

_EPISODES_PER_BATCH = 1024


class D3rlpyArguments(TypedDict):
    """The keyword arguments of ``d3rlpy.dataset.MDPDataset``, with R rows.

    Attributes:
        observations: (R, D) float32, the flat observations.
        actions: (R,) int64.
        rewards: (R,) float32.
        terminals: (R,) float32, 1 in the last row of a terminated episode.
        timeouts: (R,) float32, 1 in the last row of a truncated episode.
        action_size: The number of actions.
    """

    observations: FloatArray
    actions: IntArray
    rewards: FloatArray
    terminals: FloatArray
    timeouts: FloatArray
    action_size: int


def to_d3rlpy(data: Dataset, wrappers: Wrappers = (FlatObservation,)) -> D3rlpyArguments:
    """Convert a dataset to the keyword arguments of ``d3rlpy.dataset.MDPDataset``.

    There is one row for each step. A truncated episode has one more, with its final observation,
    ``timeouts=1``, a reward of 0 and a placeholder action: d3rlpy uses that row only as the next
    observation of the last step.

    Args:
        data: The episodes to convert.
        wrappers: The wrappers that produce the observations and rewards. They must end in
            ``FlatObservation``. Pass the same ones to ``evaluate``.

    Returns:
        ``observations``, ``actions``, ``rewards``, ``terminals``, ``timeouts`` and ``action_size``.

    Raises:
        ValueError: If no single env replays ``data``, if it is from Draw, if the observations are
            not flat, or if ``wrappers`` needs a target that ``data`` withholds.
    """
    _, source = resolve_export_source(data)
    is_truncated = ~data.terminated
    row_counts = data.lengths + is_truncated
    first_rows = np.cumsum(row_counts) - row_counts
    total_rows = int(row_counts.sum())
    actions = np.full(total_rows, Action.START, np.int64)
    actions[concatenate_ranges(first_rows, data.lengths)] = data.columns.actions
    rewards = np.zeros(total_rows, np.float32)
    observations = np.zeros((0, 0), np.float32)
    indices_by_length = np.argsort(data.lengths, kind="stable")
    boundaries = range(_EPISODES_PER_BATCH, len(data), _EPISODES_PER_BATCH)
    for indices in np.split(indices_by_length, boundaries):
        replay_envs = _create_replay_envs(data, indices, source, wrappers)
        step_observations = replay_envs.initial_observations
        if not len(observations):  # the width is known only once the wrappers have run
            observations = np.zeros((total_rows, step_observations.shape[1]), np.float32)
        for time in range(row_counts[indices].max()):
            has_row = time < row_counts[indices]
            has_step = time < data.lengths[indices]
            rows = first_rows[indices] + np.where(has_row, time, 0)
            observations[rows[has_row]] = step_observations[has_row]
            step_observations, step_rewards, *_ = replay_envs.envs.step(actions[rows])
            rewards[rows[has_step]] = step_rewards[has_step]
    terminals, timeouts = np.zeros((2, total_rows), np.float32)
    last_rows = first_rows + row_counts - 1
    terminals[last_rows] = data.terminated
    timeouts[last_rows] = is_truncated
    return {
        "observations": observations,
        "actions": actions,
        "rewards": rewards,
        "terminals": terminals,
        "timeouts": timeouts,
        "action_size": NUM_ACTIONS,
    }


def _create_replay_envs(
    data: Dataset, indices: IntArray, source: Source, wrappers: Wrappers
) -> EvaluationEnvs:
    """Create one env, with no step limit, at the start of each of the episodes at ``indices``."""
    puzzles = PuzzleList([get_puzzle_with_target(data, index) for index in indices], source)
    snapshots = [data.get_start_snapshot(index) for index in indices]
    replay_envs = EvaluationEnvs(puzzles, wrappers, -1, snapshots)
    if not isinstance(replay_envs.initial_observations, np.ndarray):
        raise ValueError(
            "wrappers gives observations of type "
            f"{type(replay_envs.initial_observations).__name__}, but d3rlpy "
            "takes flat observations; end wrappers with FlatObservation"
        )
    has_withheld_target = any(data.get_puzzle(index).target is None for index in indices)
    if has_withheld_target and "DenseReward" in list_transform_names(replay_envs.envs):
        raise ValueError(
            "DenseReward needs every target, but data withholds some; remove it from wrappers"
        )
    return replay_envs
