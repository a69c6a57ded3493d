"""Collating tasks, with their per-cell features, into padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from agents.pretrained.cell_features import (
    CANDIDATE_COUNT,
    compute_count_features,
    label_groups,
    write_candidate_colors,
)
from o2arc_gym.grids import (
    EMPTY,
    BoolArray,
    Grid,
    Pair,
    Shape,
    compute_bounding_shape,
    find_most_frequent_color,
)

# Black is the background from this fraction of the cells, even if another colour is more frequent.
_MIN_BLACK_FRACTION = 0.2


class TaskBatch(NamedTuple):
    """T tasks of P pairs each, with every grid padded to (H, W). Dtypes are int64 unless stated.

    Attributes:
        inputs: (T, P, H, W) colours, padded with ``EMPTY``.
        targets: (T, P, H, W) colours, padded with ``EMPTY``. Only the shape of a pair's own target
            affects its prediction.
        is_context: (T, P) bool: whether the task's other pairs may read this pair.
        sides: (T, P, 4) the input's height and width, then the target's.
        background: (T, P, 1, 1) each input's background colour.
        input_candidates: (T, P, H, W, ``CANDIDATE_COUNT``) uint8 candidate colours of input cells.
        output_candidates: (T, P, H, W, ``CANDIDATE_COUNT``) candidate colours of output cells.
        group_labels: (T, P, H, W, ``GROUPING_COUNT``) labels from ``label_groups``.
        count_features: (T, P, H, W, ``COUNT_FEATURE_COUNT``) float32 encodings of group sizes.
    """

    inputs: Tensor
    targets: Tensor
    is_context: Tensor
    sides: Tensor
    background: Tensor
    input_candidates: Tensor
    output_candidates: Tensor
    group_labels: Tensor
    count_features: Tensor

    def ablate_features(self) -> TaskBatch:
        """Return a batch whose candidates are the cell's own colour, with no groups or counts."""
        cell_colors = (self.inputs % EMPTY)[..., None].expand_as(self.output_candidates)
        return self._replace(
            input_candidates=cell_colors,
            output_candidates=cell_colors,
            group_labels=torch.zeros_like(self.group_labels),
            count_features=torch.zeros_like(self.count_features),
        )


def build_task_batch(
    tasks: Sequence[Sequence[Pair]],
    is_context: bool | BoolArray = True,
    device: torch.device | str = "cpu",
) -> TaskBatch:
    """Pad tasks to one shape, and compute their per-cell features.

    Args:
        tasks: T tasks, each with the same number P of (input, target) uint8 grids.
        is_context: Whether the other pairs may read a pair: one flag, or (P,) flags.
        device: The device of the tensors.

    Returns:
        The batch, padded to the smallest shape that contains every input and target.
    """
    pairs = [pair for task in tasks for pair in task]
    padded_shape = compute_bounding_shape(grid.shape for pair in pairs for grid in pair)
    inputs = _stack_padded([input for input, _ in pairs], padded_shape)
    targets = _stack_padded([target for _, target in pairs], padded_shape)
    backgrounds = _find_backgrounds(inputs)
    input_candidates = np.zeros((*inputs.shape, CANDIDATE_COUNT), np.uint8)
    output_candidates = np.zeros_like(input_candidates)
    for index, (input, target) in enumerate(pairs):
        for candidates, grid in ((input_candidates, input), (output_candidates, target)):
            height, width = grid.shape
            write_candidate_colors(input, backgrounds[index], candidates[index, :height, :width])
    is_foreground = (inputs != EMPTY) & (inputs != backgrounds[:, None, None])
    group_labels = label_groups(inputs, is_foreground)
    count_features = compute_count_features(group_labels, is_foreground)

    def convert_array(array: ArrayLike, dtype: torch.dtype = torch.long) -> Tensor:
        return torch.tensor(array).to(device, dtype).unflatten(0, (len(tasks), -1))

    return TaskBatch(
        inputs=convert_array(inputs),
        targets=convert_array(targets),
        is_context=convert_array(np.resize(is_context, len(pairs)), torch.bool),
        sides=convert_array([(*input.shape, *target.shape) for input, target in pairs]),
        background=convert_array(backgrounds[:, None, None]),
        input_candidates=convert_array(input_candidates, torch.uint8),
        output_candidates=convert_array(output_candidates),
        group_labels=convert_array(np.moveaxis(group_labels, 0, -1)),
        count_features=convert_array(count_features, torch.float32),
    )


def _stack_padded(grids: Sequence[Grid], shape: Shape) -> Grid:
    padded = np.full((len(grids), *shape), EMPTY, np.uint8)
    for index, grid in enumerate(grids):
        padded[index, : grid.shape[0], : grid.shape[1]] = grid
    return padded


def _find_backgrounds(inputs: Grid) -> Grid:
    """Return the (N,) background colours of (N, H, W) padded ``inputs``."""
    is_black = (inputs == 0).sum((1, 2)) >= _MIN_BLACK_FRACTION * (inputs != EMPTY).sum((1, 2))
    return np.where(is_black, 0, find_most_frequent_color(inputs)).astype(np.uint8)
