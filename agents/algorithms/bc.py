"""Behaviour cloning: the Decision Transformer with no return among its inputs or in its loss.

With ``context=0`` it reads only the current state and predicts only the action. Goal-conditioned
behaviour cloning uses that form.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from agents.algorithms import sequences
from agents.algorithms.base import ActionRequest, Algorithm, Decision, build_stateless_decision
from agents.algorithms.transitions import build_transition_sampler
from agents.config import OptionValues, SequenceConfig, declare_option
from agents.networks.sequence_model import SequenceModel
from agents.networks.state_network import StateNetwork
from o2arc_gym.actions import NUM_ACTIONS
from traces.batches import Batch
from traces.dataset import Dataset
from traces.sampling.transitions import TransitionBatch

_STATELESS_DEFAULTS = {
    "arch": "conv",
    "context": 0,
    "width": 32,
    "depth": 4,
    "steps": 9000,
    "batch_size": 64,
    "learning_rate": 0.015,
}


@dataclass(frozen=True, kw_only=True)
class BCConfig(SequenceConfig):
    """The settings of behaviour cloning."""

    hindsight: float = declare_option(2.0, "mean number of grid changes from a state to its goal")

    @classmethod
    def get_conditional_defaults(cls, options: OptionValues) -> OptionValues:
        """Use the value learners' network, and a longer run, if the agent has no history."""
        defaults = super().get_conditional_defaults(options)
        is_stateless = options.get("goals") or options.get("context") == 0
        return {**defaults, **_STATELESS_DEFAULTS} if is_stateless else defaults

    def check_consistency(self) -> None:
        """Also reject ``goals`` with a history."""
        super().check_consistency()
        if self.goals and self.context:
            raise ValueError(f"context is {self.context}; expected 0 with goals=True")


type BCNetwork = SequenceModel | StateNetwork[BCConfig]


class BC(Algorithm[BCConfig, BCNetwork, Batch | TransitionBatch]):
    """Imitation of every episode, successful or not."""

    config_type = BCConfig

    def resolve_config(self, data: Dataset, options: OptionValues) -> BCConfig:
        """Create the config, with the default ``arch`` for the grids of ``data``."""
        return super().resolve_config(data, sequences.apply_arch_default(data, options))

    def build_network(self, config: BCConfig) -> BCNetwork:
        """Build a sequence model or, if ``context`` is 0, a network with 14 action logits."""
        if config.context:
            return sequences.build_sequence_model(config)
        return StateNetwork(config, NUM_ACTIONS)

    def build_sampler(
        self, data: Dataset, config: BCConfig
    ) -> Callable[[int], Batch | TransitionBatch]:
        """Build a sampler of sequences or, if ``context`` is 0, of transitions."""
        if config.context:
            return sequences.build_sequence_sampler(data, config)
        transitions = data.transitions(hindsight=config.hindsight if config.goals else None)
        return build_transition_sampler(data, transitions, config)

    def compute_loss(self, network: BCNetwork, batch: Batch | TransitionBatch) -> dict[str, Tensor]:
        """Compute the cross-entropy of the action and, with a history, of the next state."""
        if isinstance(network, SequenceModel):
            assert isinstance(batch, Batch)
            return sequences.compute_sequence_loss(network, batch)
        logits = network(network.inputs(batch.observations))
        actions = torch.as_tensor(batch.actions, device=logits.device)
        return {"action": F.cross_entropy(logits, actions)}

    def select_actions(self, network: BCNetwork, request: ActionRequest) -> Decision:
        """Select actions from the predicted action distribution."""
        if isinstance(network, SequenceModel):
            return sequences.select_sequence_actions(network, request)
        logits = network(network.inputs(request.observations))
        return build_stateless_decision(logits, request.rng)
