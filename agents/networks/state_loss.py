"""The loss of a decoder's next-state prediction."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from agents.encoders import StateLogits, States, to_states
from o2arc_gym.grids import EMPTY, Grid, Observation, measure_canvas_shapes

_IGNORED_LABEL = -100  # The default ignore_index of cross_entropy.


def sum_state_cross_entropy(
    states: States, logits: StateLogits, next_observations: Observation, answers: Grid
) -> Tensor:
    """Sum the cross-entropy over the batch, and over every cell and part of the next state.

    Args:
        states: The N states that the decoder read.
        logits: The decoder's output.
        next_observations: The N observations that followed.
        answers: The (N, H, W) answers, all ``EMPTY`` where unknown. Only a resizable decoder
            predicts them.

    Returns:
        A scalar.
    """
    labels = _build_labels(states, next_observations, answers)
    losses = []
    for key, part_logits in logits.items():
        part_labels = labels[key].reshape(part_logits.shape[:-1])
        losses.append(F.cross_entropy(part_logits.movedim(-1, 1), part_labels, reduction="sum"))
    return torch.stack(losses).sum()


def _build_labels(
    states: States, next_observations: Observation, answers: Grid
) -> dict[str, Tensor]:
    """Build the class labels of the next state, cropped to the cells of the current one."""
    height, width = states.grid.shape[1:]
    device = states.grid.device
    cropped = {
        key: values[:, :height, :width] if np.ndim(values) == 3 else values
        for key, values in {**next_observations, "desired_goal": answers}.items()
    }
    labels = to_states(cropped, device=device, goals=states.sides is not None)._asdict()
    if states.sides is None:
        return labels

    next_shapes = torch.as_tensor(measure_canvas_shapes(next_observations["grid"]), device=device)
    labels["height"], labels["width"] = next_shapes.unbind(1)
    for key in ("grid", "under", "selection"):
        labels[key] = labels[key].masked_fill(~states.canvas, _IGNORED_LABEL)
    # The answer's cells correspond to the canvas's only if the two have the same shape.
    answer_shapes = torch.as_tensor(measure_canvas_shapes(answers), device=device)
    has_answer_shape = (answer_shapes == states.sides[:, 2:]).all(1)
    is_known = torch.as_tensor(cropped["desired_goal"] != EMPTY, device=device)
    is_known &= has_answer_shape[:, None, None]
    labels["answer"] = labels["goal"].masked_fill(~is_known, _IGNORED_LABEL)
    return labels
