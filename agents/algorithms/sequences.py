"""The network, loss and inference that the algorithms with a history share."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from agents.algorithms.base import ActionRequest, Decision, PolicyState, sample_actions
from agents.config import OptionValues, SequenceConfig
from agents.encoders import decode_observations
from agents.networks.paper import PaperNetwork
from agents.networks.sequence_model import (
    DecisionTransformer,
    SequenceInputs,
    SequenceModel,
    SequenceOutput,
)
from agents.networks.state_loss import sum_state_cross_entropy
from o2arc_gym.grids import BoolArray, IntArray, Observation
from traces.analysis.returns import FIRST_RETURN
from traces.batches import NO_ACTION, Batch, StepSampler, build_history_windows
from traces.dataset import Dataset

PREDICTED_RETURN_KINDS = ("progress", "weighted")
"""The kinds of return that the agent must predict at inference, as rewards do not give them."""

_MAX_ATTENTION_CELLS = 15 * 15
_STATE_LOSS_WEIGHT = 0.1  # Per cell: a state has many, and one wrong cell fails a model rollout.


def apply_arch_default(data: Dataset, options: OptionValues) -> OptionValues:
    """Default ``options`` to ``arch="conv"`` if ``data`` has large grids: attention is O(n^2)."""
    has_large_grids = data.columns.shapes.prod(axis=1).max() > _MAX_ATTENTION_CELLS
    return {"arch": "conv", **options} if has_large_grids else options


def build_sequence_model(config: SequenceConfig) -> SequenceModel:
    """Build the untrained network that ``config.arch`` selects."""
    return PaperNetwork(config) if config.arch == "paper" else DecisionTransformer(config)


def build_sequence_sampler(
    data: Dataset, config: SequenceConfig, sampler_type: type[StepSampler] = StepSampler
) -> StepSampler:
    """Build a ``sampler_type`` over ``data`` that has no returns and weights episodes equally."""
    return sampler_type(
        data,
        batch_size=config.batch_size,
        context=config.context,
        demonstrations=config.demonstrations,
        seed=config.seed,
    )


def compute_sequence_loss(network: SequenceModel, batch: Batch) -> dict[str, Tensor]:
    """Compute the paper's equation 2.

    Args:
        network: The network to train.
        batch: N consecutive steps.

    Returns:
        The cross-entropies "action" and "state", and the squared error "return" if the network
        reads returns.
    """
    inputs = network.inputs(batch.observations, batch.history)
    output = network(inputs)
    times = inputs.history.times
    device = times.device
    actions = torch.as_tensor(batch.actions, device=device)
    # The first steps of a batch get no weight if part of their history is before the batch.
    history_lengths = (times[:, :-1] >= 0).sum(1)
    weights = (torch.arange(len(times), device=device) >= history_lengths).float()
    weights /= weights.sum()
    action_losses = F.cross_entropy(output.logits, actions, reduction="none")
    losses = {"action": (action_losses * weights).sum()}

    state_logits = network.imagine(inputs.states, output, actions)
    state_loss = sum_state_cross_entropy(
        inputs.states, state_logits, batch.next_observations, batch.answers
    )
    losses["state"] = state_loss * (_STATE_LOSS_WEIGHT / len(actions))

    if network.reads_returns:
        predicted_returns = output.next_returns.gather(1, actions[:, None])[:, 0]
        errors = predicted_returns - torch.as_tensor(batch.next_returns, device=device)
        losses["return"] = (errors.square() * weights).sum()
    return losses


def recall(
    network: SequenceModel,
    observations: Observation,
    past: PolicyState | None,
    episode_start: BoolArray | bool = False,
) -> SequenceInputs:
    """Build the network's inputs for one step of inference.

    Args:
        network: The network.
        observations: The current observations of N episodes, of one shape.
        past: The result of ``remember`` at the previous step, or None at the first step.
        episode_start: (N,) bool, true where an episode starts and its history is discarded.

    Returns:
        The argument of ``network.forward``.
    """
    config = network.config
    if past is None:
        memory = None
        actions, times = np.zeros((2, len(observations["grid"]), 1), np.int64)
        returns = np.zeros(actions.shape, np.float32)
    else:
        memory, actions, returns, times = past
    times = np.where(episode_start, 0, times[:, 0])
    actions = actions.copy()
    actions[times == 0] = NO_ACTION
    returns = returns.astype(np.float32)
    returns[times == 0] = 0 if config.return_kind is None else FIRST_RETURN[config.return_kind]
    last_rows = np.arange(actions.size).reshape(actions.shape)[:, -1]
    history = build_history_windows(
        last_rows, times, actions.ravel(), returns.ravel(), config.context
    )
    return network.inputs(observations, history, memory)


def remember(
    network: SequenceModel, inputs: SequenceInputs, output: SequenceOutput, actions: IntArray
) -> PolicyState:
    """Append one step of inference to the history.

    Args:
        network: The network.
        inputs: The result of ``recall``.
        output: The network's output for ``inputs``.
        actions: The (N,) actions that were taken.

    Returns:
        The next ``past`` for ``recall``, as NumPy arrays: (N, K, ...) state embeddings, (N, K + 1)
        actions, (N, K + 1) returns, and the (N, 1) index of the next step.
    """
    past_actions = inputs.history.actions.cpu().numpy()
    past_returns = inputs.history.returns.cpu().numpy()
    if network.config.return_kind in PREDICTED_RETURN_KINDS:
        next_returns = output.next_returns.detach().cpu().numpy()[np.arange(len(actions)), actions]
    else:  # There is no reward before `end`, so the return-to-go is unchanged.
        next_returns = past_returns[:, -1]
    return (
        output.memory.detach().cpu().numpy(),
        np.column_stack([past_actions, actions]),
        np.column_stack([past_returns, next_returns.clip(0, 1)]),
        inputs.history.times.cpu().numpy()[:, -1:] + 1,
    )


def select_sequence_actions(network: SequenceModel, request: ActionRequest) -> Decision:
    """Run one step of inference: select actions, update the history, and predict if requested."""
    inputs = recall(network, request.observations, request.state, request.episode_start)
    output = network(inputs)
    logits = output.logits.cpu().numpy()
    actions = sample_actions(logits, request.rng)
    imagined = None
    if request.imagine:
        action_tensor = torch.as_tensor(actions, device=output.logits.device)
        state_logits = network.imagine(inputs.states, output, action_tensor)
        imagined = decode_observations(state_logits, request.observations["input"])
    state = remember(network, inputs, output, actions)
    return Decision(actions=actions, state=state, logits=logits, imagined=imagined)
