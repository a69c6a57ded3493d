"""A variant of implicit Q-learning in one file, as a starting point for a method of your own.

It learns Stretch from fragments, none of which solves a puzzle from its input. The network reads
which cells are coloured, not their colours. Unlike the paper's IQL, it has no target network, and
it acts greedily among the actions that the data makes likely.

Usage: python examples/iql.py [GRADIENT_STEPS]
       o2arc benchmark stitch --train examples/iql.py:train
"""

import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import o2arc_gym
import traces

DEFAULT_STEP_COUNT = 4000
LEARNING_RATE = 2e-3
MIN_RELATIVE_PROBABILITY = 0.1
HEAD_SIZES = [14, 1, 14]  # the logits of Q, of V, and of the behaviour policy


def extract_features(observations):
    """Flatten a batch of observations into an (N, features) tensor."""
    planes = [observations[key] > 0 for key in ("grid", "under", "input", "selection")]
    cells = np.stack(planes, axis=1)
    cursor_and_mode = np.column_stack([observations["cursor"], observations["mode"]])
    one_hot = np.eye(max(cells.shape[2:]))[cursor_and_mode]
    return torch.cat([torch.as_tensor(part).float().flatten(1) for part in (cells, one_hot)], 1)


def compute_outputs(network, observations):
    """Return the logits of Q (N, 14), of V (N, 1) and of the behaviour policy (N, 14)."""
    return network(extract_features(observations)).split(HEAD_SIZES, 1)


def compute_loss(network, batch):
    """Sum the Q, V and behaviour-cloning losses. Values lie in [0, 1], so they are sigmoids."""
    actions = torch.as_tensor(batch.actions)
    with torch.no_grad():
        _, next_value_logits, _ = compute_outputs(network, batch.next_observations)
    next_values = next_value_logits[:, 0].sigmoid().numpy()
    q_targets = torch.as_tensor(batch.rewards + batch.discounts * next_values)

    q_logits, value_logits, policy_logits = compute_outputs(network, batch.observations)
    q_logits = q_logits.gather(1, actions[:, None])[:, 0]
    value_logits = value_logits[:, 0]
    expectile_weights = 2 * torch.where(q_logits > value_logits, 0.9, 0.1)

    q_loss = F.binary_cross_entropy_with_logits(q_logits, q_targets)
    value_targets = q_logits.detach().sigmoid()
    value_loss = F.binary_cross_entropy_with_logits(value_logits, value_targets, expectile_weights)
    return q_loss + value_loss + F.cross_entropy(policy_logits, actions)


def train(data, step_count=DEFAULT_STEP_COUNT):
    """Train on a dataset, and return a function from a batch of observations to actions."""
    rng = np.random.default_rng(data.info.seed)
    torch.manual_seed(data.info.seed)
    transitions = data.transitions(discount=0.9)
    network = nn.Sequential(
        nn.LazyLinear(128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, sum(HEAD_SIZES)),
    )
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for step in range(step_count):
        loss = compute_loss(network, transitions.sample(64, rng))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / step_count)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    @torch.no_grad()
    def select_actions(observations):
        q_logits, _, policy_logits = compute_outputs(network, observations)
        probabilities = policy_logits.softmax(1)
        is_likely = probabilities > MIN_RELATIVE_PROBABILITY * probabilities.amax(1, keepdim=True)
        return q_logits.masked_fill(~is_likely, -torch.inf).argmax(1).numpy()

    return select_actions


if __name__ == "__main__":
    step_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_STEP_COUNT
    policy = train(traces.load("Stretch", "stitch"), step_count)
    print(o2arc_gym.evaluate(policy, "Stretch", 200, split="validation", max_steps=20))
