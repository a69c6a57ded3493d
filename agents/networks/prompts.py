"""Encoding demonstrations: each target is aligned with its input, and the changes are pooled."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.encoders import States, one_hot, to_states
from agents.task_features import (
    ALIGNMENT_SIZE,
    CUE_COUNT,
    MOVE_COUNT,
    SELECTOR_COUNT,
    align_demonstrations,
    compute_moves,
    compute_selectors,
)
from o2arc_gym.grids import (
    EMPTY,
    NUM_COLORS,
    Grid,
    Observation,
    build_canvas_mask,
    measure_canvas_shapes,
)

_HIDDEN_SIZE = 96
_ATTRIBUTE_COUNT = CUE_COUNT + SELECTOR_COUNT + NUM_COLORS
_CELL_FEATURE_COUNT = _ATTRIBUTE_COUNT + CUE_COUNT + EMPTY + 1 + 4 + MOVE_COUNT


class Prompt(NamedTuple):
    """The features of E sets of demonstrations, which N observations share.

    Attributes:
        set_indices: (N,) index of each observation's set.
        cells: (E, pairs, cells, features) features of each cell.
        mask: (E, pairs, cells), false on padding.
        changed: (E, pairs, cells), true where the aligned target differs from the input.
        changed_attributes: (E, attributes) mean attributes of the non-black cells that change.
        new_color_rates: (E, 10) fraction of pairs in which some cell changes to each colour.
        alignment: (E, ``ALIGNMENT_SIZE``) features from ``align_demonstrations``.
    """

    set_indices: Tensor
    cells: Tensor
    mask: Tensor
    changed: Tensor
    changed_attributes: Tensor
    new_color_rates: Tensor
    alignment: Tensor


def encode_demonstrations(
    observations: Observation,
    pnp: bool = True,
    task_features: bool = True,
    device: torch.device | str = "cpu",
) -> Prompt:
    """Compute the features of a batch's demonstrations.

    Args:
        observations: Has ``demo_inputs`` and ``demo_targets``, both (N, pairs, H, W).
        pnp: Whether the features use PnP object maps.
        task_features: Whether to compute the task-specific features. If not, they are zero.
        device: The device of the result.

    Returns:
        The prompt. Consecutive observations with equal demonstrations share one set.
    """
    pairs = np.stack([observations["demo_inputs"], observations["demo_targets"]])
    is_new_set = np.append(True, (pairs[:, 1:] != pairs[:, :-1]).any(axis=(0, 2, 3, 4)))
    inputs, targets = _pad_to_common_canvas(pairs[:, is_new_set])
    if task_features:
        aligned_targets, alignment = align_demonstrations(inputs, targets)
    else:
        aligned_targets = targets
        alignment = np.zeros((len(targets), ALIGNMENT_SIZE), np.float32)
    input_states = to_states(_build_initial_observations(inputs), pnp, task_features, device)
    target_states = to_states(_build_initial_observations(targets), pnp, task_features, device)

    aligned = torch.from_numpy(aligned_targets).to(device).long().view_as(input_states.color)
    changed = ((aligned != input_states.color) & (aligned != EMPTY)).flatten(1)
    moves = compute_moves(input_states.color, aligned) & changed[..., None] & task_features
    input_colors = input_states.color.flatten(1)
    target_colors = target_states.color.flatten(1)
    flags = [changed, input_colors == target_colors, input_colors > 0, target_colors > 0]
    attributes = _compute_attributes(input_states, task_features)
    new_colors = one_hot(aligned.flatten(1), EMPTY + 1)
    features = [attributes, target_states.cues, new_colors, torch.stack(flags, -1), moves]

    def group_by_set(values: Tensor) -> Tensor:
        return values.unflatten(0, targets.shape[:2])

    mask = torch.from_numpy(targets != EMPTY).to(device).flatten(2)
    is_overwritten = group_by_set(changed & (input_colors > 0))
    pair_attributes = _compute_masked_mean(group_by_set(attributes), is_overwritten)
    has_new_color = group_by_set(new_colors[..., :NUM_COLORS] * changed[..., None]).amax(2)
    return Prompt(
        set_indices=torch.from_numpy(is_new_set.cumsum() - 1).to(device),
        cells=group_by_set(torch.cat(features, -1)),
        mask=mask,
        changed=group_by_set(changed),
        changed_attributes=_compute_masked_mean(pair_attributes, is_overwritten.any(2)),
        new_color_rates=_compute_masked_mean(has_new_color, mask.any(2)),
        alignment=torch.from_numpy(alignment).to(device),
    )


def _pad_to_common_canvas(pairs: Grid) -> Grid:
    """Extend both grids of each (2, E, pairs, H, W) pair with black to the larger one's shape."""
    shapes = measure_canvas_shapes(pairs).max(axis=0)
    height, width = np.maximum(shapes.max(axis=(0, 1)), 1)
    mask = build_canvas_mask(shapes.reshape(-1, 2), (height, width))
    mask = mask.reshape(*shapes.shape[:2], height, width)
    return np.ascontiguousarray(np.where(mask, pairs[..., :height, :width] % EMPTY, EMPTY))


def _build_initial_observations(grids: Grid) -> Observation:
    """Build the observation after ``reset`` for each (E, pairs, H, W) grid, with black padding."""
    grids = grids.reshape(-1, *grids.shape[2:]) % EMPTY
    zeros = np.zeros(len(grids), np.int64)
    tools = {"cursor": np.stack([zeros, zeros], 1), "pen": zeros, "mode": zeros}
    planes = {"grid": grids, "input": grids, "under": grids, "selection": np.zeros_like(grids)}
    return planes | tools


def _compute_attributes(states: States, task_features: bool) -> Tensor:
    """Compute each cell's cues, selectors and one-hot colour, as (N, cells, attributes)."""
    selectors = compute_selectors(states.grid, states.input) & task_features
    return torch.cat([states.cues, selectors, one_hot(states.color.flatten(1), NUM_COLORS)], -1)


def _compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average (..., n, features) ``values`` where the (..., n) ``mask`` is true; 0 if nowhere."""
    weights = mask[..., None, :].to(values.dtype)
    return (weights @ values)[..., 0, :] / weights.sum(-1).clamp(min=1)


class PromptEncoder(nn.Module):
    """Pools a prompt over the cells of each pair, and then over the pairs.

    Args:
        width: The size of the output.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cells = nn.Sequential(
            nn.Linear(_CELL_FEATURE_COUNT, _HIDDEN_SIZE), nn.ReLU(inplace=True)
        )
        self.pairs = nn.Sequential(nn.Linear(3 * _HIDDEN_SIZE, _HIDDEN_SIZE), nn.ReLU(inplace=True))
        task_feature_count = (
            _HIDDEN_SIZE + _CELL_FEATURE_COUNT + _ATTRIBUTE_COUNT + NUM_COLORS + ALIGNMENT_SIZE
        )
        self.task = nn.Sequential(
            nn.Linear(task_feature_count, 2 * _HIDDEN_SIZE),
            nn.ReLU(inplace=True),
            nn.Linear(2 * _HIDDEN_SIZE, width),
        )

    def forward(self, prompt: Prompt) -> Tensor:
        """Return the (N, width) task embedding of each observation in ``prompt``."""
        cells = self.cells(prompt.cells) * prompt.mask[..., None]
        pooled_cells = [
            _compute_masked_mean(cells, prompt.mask),
            _compute_masked_mean(cells, prompt.changed),
            cells.max(2).values,
        ]
        pairs = self.pairs(torch.cat(pooled_cells, -1))
        pair_changes = _compute_masked_mean(prompt.cells, prompt.changed)
        features = [
            _compute_masked_mean(pairs, prompt.mask.any(2)),
            _compute_masked_mean(pair_changes, prompt.changed.any(2)),
            prompt.changed_attributes,
            prompt.new_color_rates,
            prompt.alignment,
        ]
        return self.task(torch.cat(features, -1))[prompt.set_indices]


class DemonstrationConditioning(nn.Module):
    """Computes the vectors that demonstrations add to a state's cells and to its summary.

    Args:
        width: The state encoder's width.
        task_features: Whether the cells' attributes include the task-specific features.
    """

    def __init__(self, width: int, task_features: bool) -> None:
        super().__init__()
        self.task_features = task_features
        self.encoder = PromptEncoder(2 * width)
        # Projects a cell's similarity to the cells that change in the demonstrations.
        self.likeness = nn.Linear(2 * _ATTRIBUTE_COUNT + 2, width, bias=False)

    def forward(self, states: States, prompt: Prompt) -> tuple[Tensor, Tensor]:
        """Return the (N, cells, width) cell and (N, width) summary conditioning of ``states``."""
        changed_attributes = prompt.changed_attributes[prompt.set_indices]
        new_color_rates = prompt.new_color_rates[prompt.set_indices]
        matches = _compute_attributes(states, self.task_features) * changed_attributes[:, None]
        cell_colors = states.color.flatten(1)
        pen_colors = states.pen_color[:, None].expand_as(cell_colors)
        color_rates = torch.stack(
            [new_color_rates.gather(1, cell_colors), new_color_rates.gather(1, pen_colors)], -1
        )
        cell_conditioning, summary_conditioning = self.encoder(prompt).chunk(2, -1)
        similarity = self.likeness(torch.cat([matches, matches**8, color_rates], -1))
        return cell_conditioning[:, None] + similarity, summary_conditioning
