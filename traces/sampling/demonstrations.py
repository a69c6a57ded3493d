"""Demonstration pairs for training batches, taken from a dataset's successful episodes."""

import warnings
from typing import TYPE_CHECKING

import numpy as np

from o2arc_gym.families import ARC, MINI_ARC, PROGRAMS
from o2arc_gym.grids import BoolArray, Grid, IntArray, Observation, compute_bounding_shape
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.demonstrations import DemonstrationPool
from traces.columns import Columns

if TYPE_CHECKING:
    from traces.dataset import Dataset

# Recordings in format version 1 store the family's name in place of the task's id.
_UNKNOWN_TASK_IDS = ("", PROGRAMS.name, MINI_ARC.name, ARC.name)
_MIN_PAIR_COUNT = 2
_FULL_COUNT_PROBABILITY = 0.5

type _InputKey = tuple[tuple[int, ...], bytes]


class DemonstrationSampler:
    """A sampler of the puzzles that other episodes of an episode's task solved.

    As at inference, a generated task with a fixed editor gets pairs of the episode's shape only.
    The constructor warns if some episodes have no demonstration.

    Args:
        data: The episodes.
        count: The maximum number of pairs in an observation.

    Attributes:
        has_demonstrations: For each episode, whether its task has another solved puzzle.

    Raises:
        ValueError: If an episode has no task id, or no episode has a demonstration.
    """

    def __init__(self, data: Dataset, count: int) -> None:
        self._count = count
        self._group_indices = _compute_group_indices(data.columns)
        puzzles = [data.get_puzzle(index) for index in range(len(data))]
        input_keys = [(puzzle.input.shape, puzzle.input.tobytes()) for puzzle in puzzles]
        group_count = self._group_indices.max() + 1
        solved_by_group: list[dict[_InputKey, Puzzle]] = [{} for _ in range(group_count)]
        for index in np.flatnonzero(data.successes):
            solved_by_group[self._group_indices[index]][input_keys[index]] = puzzles[index]
        self.has_demonstrations: BoolArray = np.array(
            [
                any(key != input_key for key in solved_by_group[group_index])
                for group_index, input_key in zip(self._group_indices, input_keys, strict=True)
            ],
            bool,
        )
        if not self.has_demonstrations.any():
            raise ValueError(
                f"demonstrations={count} needs successful episodes on two puzzles of one task"
            )
        excluded_count = np.count_nonzero(~self.has_demonstrations)
        if excluded_count:
            warnings.warn(
                f"{excluded_count} episodes are left out: their task has no other solved puzzle",
                stacklevel=2,
            )
        self._pool = DemonstrationPool(
            [list(solved.values()) for solved in solved_by_group],
            compute_bounding_shape(data.extents),
        )

    def sample_pairs(
        self, inputs: Grid, episodes: IntArray, row_indices: IntArray, rng: np.random.Generator
    ) -> Observation:
        """Sample the demonstrations of N batch rows. The rows of an episode get the same pairs.

        An episode gets ``count`` pairs with probability 0.5, and otherwise a uniform number from
        2 to ``count``, because real tasks have as few as 2.

        Args:
            inputs: (N, H, W) uint8, each row's input, which is never its own demonstration.
            episodes: The int64 dataset indices of the batch's episodes.
            row_indices: (N,) int64, the index of each row's episode in ``episodes``.
            rng: The generator, which is advanced.

        Returns:
            The observation entries that the ``Demonstrations`` wrapper adds.
        """
        count = self._count
        offsets = rng.integers(2**31, size=len(episodes))
        random_counts = rng.integers(min(_MIN_PAIR_COUNT, count), count + 1, len(episodes))
        has_full_count = rng.random(len(episodes)) < _FULL_COUNT_PROBABILITY
        pair_counts = np.where(has_full_count, count, random_counts)[row_indices]
        group_indices = self._group_indices[episodes][row_indices]
        pair_indices = self._pool.select_pairs(inputs, group_indices, offsets[row_indices], count)
        is_included = np.arange(count) < pair_counts[:, None]
        return self._pool.observe(np.where(is_included, pair_indices, -1))


def _compute_group_indices(columns: Columns) -> IntArray:
    """Return, for each episode, the index of the group with which it shares demonstrations."""
    is_unknown = np.isin(columns.task_ids, _UNKNOWN_TASK_IDS)
    if is_unknown.any():
        index = is_unknown.argmax()
        raise ValueError(
            f"episode {index} has task_id={str(columns.task_ids[index])!r}, which names no task, "
            "so it has no demonstrations; give each Episode its task's id"
        )
    is_grouped_by_shape = (columns.pairs < 0) & (columns.frames == 0)
    _, task_indices = np.unique(columns.task_ids, return_inverse=True)
    group_keys = np.c_[task_indices, np.where(is_grouped_by_shape[:, None], columns.shapes, 0)]
    _, group_indices = np.unique(group_keys, axis=0, return_inverse=True)
    return group_indices.ravel()
