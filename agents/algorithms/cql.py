"""Conservative Q-learning (Kumar et al. 2020), for 14 actions and returns from 0 to 1.

Values pass through a sigmoid, and no target network is needed. The conservative term acts on their
logits, which separate actions even where the values are close to 0.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from agents.algorithms.base import ActionRequest, Decision, build_stateless_decision
from agents.algorithms.transitions import ValueAlgorithm, compute_action_logits, convert_transitions
from agents.config import OptionValues, ValueConfig, declare_option
from agents.networks.state_network import StateNetwork
from o2arc_gym.actions import NUM_ACTIONS
from traces.dataset import Dataset
from traces.sampling.transitions import TransitionBatch

# Most fragments contain a wrong action, so on them the conservative term is weaker.
_FRAGMENT_DEFAULTS = {"learning_rate": 0.015, "alpha": 0.05}


@dataclass(frozen=True, kw_only=True)
class CQLConfig(ValueConfig):
    """The settings of CQL."""

    alpha: float = declare_option(0.4, "weight of the conservative loss")


class CQL(ValueAlgorithm[CQLConfig, StateNetwork[CQLConfig]]):
    """Discrete conservative Q-learning with a greedy policy."""

    config_type = CQLConfig

    def resolve_config(self, data: Dataset, options: OptionValues) -> CQLConfig:
        """Create the config, with other defaults if ``data`` has fragments and no goals."""
        has_fragments = data.columns.starts.size > 0
        if has_fragments and not options.get("goals"):
            options = {**_FRAGMENT_DEFAULTS, **options}
        return super().resolve_config(data, options)

    def build_network(self, config: CQLConfig) -> StateNetwork[CQLConfig]:
        """Build a network that outputs the logit of each action's Q."""
        return StateNetwork(config, NUM_ACTIONS)

    def compute_loss(
        self, network: StateNetwork[CQLConfig], batch: TransitionBatch
    ) -> dict[str, Tensor]:
        """Compute the CQL losses.

        Args:
            network: The network to train.
            batch: N transitions.

        Returns:
            "q", which regresses Q on ``rewards + discounts * max Q(next)``; and "conservative",
            weighted by ``alpha``, which lowers Q for the actions that are not in the data.
        """
        actions, rewards, discounts = convert_transitions(batch, network.device)
        with torch.no_grad():
            next_value_logits = network(network.inputs(batch.next_observations)).amax(1)
            q_targets = rewards + discounts * next_value_logits.sigmoid()
        q_logits = network(network.inputs(batch.observations))
        action_q_logits = q_logits.gather(1, actions[:, None])[:, 0]
        return {
            "q": F.binary_cross_entropy_with_logits(action_q_logits, q_targets),
            "conservative": network.config.alpha * F.cross_entropy(q_logits, actions),
        }

    def select_actions(self, network: StateNetwork[CQLConfig], request: ActionRequest) -> Decision:
        """Select the actions with the highest Q, or sample nearly greedily."""
        q_logits = network(network.inputs(request.observations))
        return build_stateless_decision(compute_action_logits(q_logits), request.rng)
