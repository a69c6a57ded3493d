"""Selecting the demonstration pairs that accompany a puzzle, in training and at inference."""

from collections.abc import Sequence

import numpy as np

from o2arc_gym.grids import EMPTY, Grid, IntArray, Observation, Shape, get_grid_shape, pad_or_crop
from o2arc_gym.jit import kernel

MAX_DEMONSTRATIONS = 16


class DemonstrationPool:
    """The demonstration pairs of several tasks, with a circular list for each task.

    Args:
        pairs_by_task: For each task, its (input, target) pairs.
        shape: The (H, W) to which grids are padded or cropped.

    Attributes:
        sizes: The pair count of each task, followed by 0 for task index -1, an unknown task.
    """

    def __init__(self, pairs_by_task: Sequence[Sequence[Sequence[Grid]]], shape: Shape) -> None:
        pairs = [pair for task_pairs in pairs_by_task for pair in task_pairs]
        self.sizes = np.array([*map(len, pairs_by_task), 0])
        self._offsets = np.cumsum(self.sizes) - self.sizes
        # The extra pair, at index -1, is all padding.
        self._grids = np.full((2, len(pairs) + 1, *shape), EMPTY, np.uint8)
        for index, pair in enumerate(pairs):
            self._grids[:, index] = [pad_or_crop(grid, shape, EMPTY) for grid in pair]

    def select_pairs(
        self, inputs: Grid, task_index: IntArray, starts: IntArray, count: int
    ) -> IntArray:
        """Select consecutive pairs for each puzzle, skipping those with the puzzle's own input.

        Args:
            inputs: The puzzles' padded inputs; uint8, shape (N, H, W).
            task_index: Each puzzle's task, or -1; int64, shape (N,).
            starts: The first candidate in each task's circular list; int64, shape (N,).
            count: The number of pairs for each puzzle.

        Returns:
            Indices for ``observe``, with -1 for missing pairs; int64, shape (N, ``count``).
        """
        pool_inputs = self._grids[0]
        if inputs.shape[1:] != pool_inputs.shape[1:]:
            inputs = pad_or_crop(inputs, get_grid_shape(pool_inputs), EMPTY)
        pair_indices = np.full((len(inputs), count), -1)
        offsets = self._offsets[task_index]
        _select_pairs(inputs, pool_inputs, offsets, self.sizes[task_index], starts, pair_indices)
        return pair_indices

    def observe(self, pair_indices: IntArray) -> Observation:
        """Gather the observation keys of some pairs.

        Args:
            pair_indices: Indices from ``select_pairs``, of any shape S.

        Returns:
            ``demo_inputs`` and ``demo_targets`` of shape (*S, H, W), and ``demo_mask`` of shape S,
            which is 0 for missing pairs. All are uint8.
        """
        return {
            "demo_inputs": self._grids[0].take(pair_indices, axis=0),
            "demo_targets": self._grids[1].take(pair_indices, axis=0),
            "demo_mask": (pair_indices >= 0).view(np.uint8),
        }


@kernel
def _select_pairs(
    inputs: Grid,
    pool_inputs: Grid,
    offsets: IntArray,
    sizes: IntArray,
    starts: IntArray,
    pair_indices: IntArray,
) -> None:
    for row in range(len(inputs)):
        selected_count = 0
        visited_count = 0
        while visited_count < sizes[row] and selected_count < pair_indices.shape[1]:
            candidate = offsets[row] + (starts[row] + visited_count) % sizes[row]
            visited_count += 1
            for cell in np.ndindex(inputs.shape[1:]):
                if pool_inputs[candidate][cell] != inputs[row][cell]:
                    pair_indices[row, selected_count] = candidate
                    selected_count += 1
                    break
