"""The sampler and the base class of the algorithms that learn from independent transitions."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from agents.algorithms.base import Algorithm
from agents.config import AgentConfig, OptionValues, ValueConfig
from agents.networks.base import AgentNetwork
from traces.batches import scale_batch_size
from traces.dataset import Dataset
from traces.sampling.transitions import TransitionBatch, Transitions

_INVERSE_TEMPERATURE = 100  # An action whose value is 1% lower is e times less probable.


class TransitionTensors(NamedTuple):
    """The (N,) fields of a ``TransitionBatch`` that a loss reads, as tensors."""

    actions: Tensor
    rewards: Tensor
    discounts: Tensor


def convert_transitions(batch: TransitionBatch, device: torch.device) -> TransitionTensors:
    """Convert the actions, rewards and discounts of ``batch`` to tensors on ``device``."""
    return TransitionTensors(
        actions=torch.as_tensor(batch.actions, device=device),
        rewards=torch.as_tensor(batch.rewards, device=device),
        discounts=torch.as_tensor(batch.discounts, device=device),
    )


def build_transition_sampler(
    data: Dataset, transitions: Transitions, config: AgentConfig
) -> Callable[[int], TransitionBatch]:
    """Build a uniform sampler whose batches depend only on the seed and the step.

    Args:
        data: The dataset. Its largest grid limits the batch size.
        transitions: The result of ``data.transitions``.
        config: Supplies ``batch_size`` and ``seed``.

    Returns:
        The function from a gradient step's index to its batch.
    """
    batch_size = scale_batch_size(config.batch_size, data.extents.prod(axis=1).max(), 1)
    return lambda step: transitions.sample(batch_size, np.random.default_rng([config.seed, step]))


def compute_action_logits(q_logits: Tensor) -> Tensor:
    """Convert the (N, 14) logits of Q to those of a nearly greedy action distribution."""
    return _INVERSE_TEMPERATURE * F.logsigmoid(q_logits)


class ValueAlgorithm[ConfigT: ValueConfig, NetworkT: AgentNetwork[Any]](
    Algorithm[ConfigT, NetworkT, TransitionBatch]
):
    """An algorithm that learns values from n-step transitions, with rewards or hindsight goals."""

    def resolve_config(self, data: Dataset, options: OptionValues) -> ConfigT:
        """Create the config, and raise ``ValueError`` if there are neither rewards nor goals."""
        config = super().resolve_config(data, options)
        if not config.goals and not data.successes.any():
            raise ValueError(
                f"no episode of {data.info.name} is rewarded, so every value target of "
                f"agent={config.agent!r} is 0; use agent='bc', or goals=True for hindsight goals"
            )
        return config

    def build_sampler(self, data: Dataset, config: ConfigT) -> Callable[[int], TransitionBatch]:
        """Build a uniform sampler of transitions, which have hindsight goals if ``goals``."""
        transitions = data.transitions(
            n_step=config.n_step,
            discount=config.discount,
            hindsight=config.hindsight if config.goals else None,
        )
        return build_transition_sampler(data, transitions, config)
