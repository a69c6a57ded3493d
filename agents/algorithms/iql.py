"""Implicit Q-learning (Kostrikov et al. 2022), for 14 actions and returns from 0 to 1.

One network outputs Q, V and the behaviour policy. Values pass through a sigmoid, and no target
network is needed. The agent takes the best action among those that are probable in the data.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from agents.algorithms.base import ActionRequest, Decision, build_stateless_decision
from agents.algorithms.transitions import ValueAlgorithm, compute_action_logits, convert_transitions
from agents.config import OptionValues, ValueConfig, declare_option
from agents.networks.state_network import StateNetwork
from o2arc_gym.actions import NUM_ACTIONS
from traces.sampling.transitions import TransitionBatch

_OUTPUT_SIZES = (NUM_ACTIONS, 1, NUM_ACTIONS)  # The logits of Q, of V and of the behaviour policy.


@dataclass(frozen=True, kw_only=True)
class IQLConfig(ValueConfig):
    """The settings of IQL."""

    expectile: float = declare_option(0.9, "the expectile of Q that V estimates", maximum=1)
    threshold: float = declare_option(
        0.1, "minimum behaviour probability of an action, relative to the highest", maximum=1
    )
    alpha: float = declare_option(0.1, "weight of the behaviour policy's loss")

    @classmethod
    def get_conditional_defaults(cls, options: OptionValues) -> OptionValues:
        """Constrain the policy more strongly to the data with goals."""
        defaults = super().get_conditional_defaults(options)
        return {**defaults, "alpha": 0.3, "threshold": 0.3} if options.get("goals") else defaults


class IQL(ValueAlgorithm[IQLConfig, StateNetwork[IQLConfig]]):
    """Implicit Q-learning with a thresholded greedy policy."""

    config_type = IQLConfig

    def build_network(self, config: IQLConfig) -> StateNetwork[IQLConfig]:
        """Build a network with 14 Q logits, 1 V logit and 14 behaviour-policy logits."""
        return StateNetwork(config, sum(_OUTPUT_SIZES))

    def compute_loss(
        self, network: StateNetwork[IQLConfig], batch: TransitionBatch
    ) -> dict[str, Tensor]:
        """Compute the IQL losses.

        Args:
            network: The network to train.
            batch: N transitions.

        Returns:
            "q", which regresses Q on ``rewards + discounts * V(next)``; "v", which fits V to the
            ``expectile`` of Q; and "action", the behaviour policy's cross-entropy times ``alpha``.
        """
        config = network.config
        actions, rewards, discounts = convert_transitions(batch, network.device)
        with torch.no_grad():
            next_outputs = network(network.inputs(batch.next_observations))
            _, next_v_logits, _ = next_outputs.split(_OUTPUT_SIZES, 1)
            q_targets = rewards + discounts * next_v_logits[:, 0].sigmoid()
        outputs = network(network.inputs(batch.observations))
        q_logits, v_logits, behavior_logits = outputs.split(_OUTPUT_SIZES, 1)
        q_logits = q_logits.gather(1, actions[:, None])[:, 0]
        v_logits = v_logits[:, 0]
        v_weights = 2 * torch.where(q_logits > v_logits, config.expectile, 1 - config.expectile)
        v_targets = q_logits.detach().sigmoid()
        return {
            "q": F.binary_cross_entropy_with_logits(q_logits, q_targets),
            "v": F.binary_cross_entropy_with_logits(v_logits, v_targets, v_weights),
            "action": config.alpha * F.cross_entropy(behavior_logits, actions),
        }

    def select_actions(self, network: StateNetwork[IQLConfig], request: ActionRequest) -> Decision:
        """Select by Q among the actions whose relative probability is at least ``threshold``."""
        outputs = network(network.inputs(request.observations))
        q_logits, _, behavior_logits = outputs.split(_OUTPUT_SIZES, 1)
        log_ratios = behavior_logits - behavior_logits.amax(1, keepdim=True)
        is_rare = log_ratios < math.log(network.config.threshold)
        logits = compute_action_logits(q_logits).masked_fill(is_rare, -math.inf)
        return build_stateless_decision(logits, request.rng)
