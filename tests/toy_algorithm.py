"""An algorithm outside the package, with its own option, batch type and target network."""

import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional as F

from agents.algorithms.base import Algorithm, build_stateless_decision
from agents.config import AgentConfig, declare_option
from agents.networks.base import AgentNetwork
from agents.networks.state_network import StateNetwork


@dataclass(frozen=True, kw_only=True)
class ToyConfig(AgentConfig):
    steps: int = 3
    polyak_rate: float = declare_option(0.5, "update rate of the target", minimum=0, maximum=1)


class ToyNetwork(AgentNetwork):
    def __init__(self, config):
        super().__init__(config)
        self.online = StateNetwork(config, 14)
        self.target = copy.deepcopy(self.online).requires_grad_(False)


class Toy(Algorithm):
    """Behaviour cloning that acts with a moving average of its weights."""

    config_type = ToyConfig

    def build_network(self, config):
        return ToyNetwork(config)

    def build_sampler(self, data, config):
        transitions = data.transitions()

        def sample_batch(step):
            rng = np.random.default_rng([config.seed, step])
            batch = transitions.sample(config.batch_size, rng)
            return {"observations": batch.observations, "labels": torch.as_tensor(batch.actions)}

        return sample_batch

    def compute_loss(self, network, batch):
        logits = network.online(network.online.inputs(batch["observations"]))
        return {"action": F.cross_entropy(logits, batch["labels"])}

    def finish_step(self, network, step):
        pairs = zip(network.target.parameters(), network.online.parameters(), strict=True)
        for target_weight, online_weight in pairs:
            target_weight.lerp_(online_weight, network.config.polyak_rate)

    def select_actions(self, network, request):
        logits = network.target(network.target.inputs(request.observations))
        return build_stateless_decision(logits, request.rng)
