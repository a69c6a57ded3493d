"""The two proposers of candidate outputs, each with a leave-one-out estimate of its accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.search import Rule, Search
from o2arc_gym.grids import Grid, Pair

_SEARCH_BUDGET = 1.5e9
_HELD_OUT_SEARCH_BUDGET = 0.3e9
_MAX_HELD_OUT = 4
# The extra bits that halve a rule's probability. It exceeds 1 because the costs are hand-set.
_RULE_TEMPERATURE = 2.0
# The bits of the best rule that halve the search's prior accuracy.
_PRIOR_TEMPERATURE = 20.0
_NETWORK_PRIOR_ACCURACY = 0.5
# Tuned on Mini-ARC, where a weight of 1 outranked the search's correct answers. It scales each
# score and not ``CandidateSet.weight``, because the other order of multiplication rounds
# differently and could reorder ties.
_NETWORK_WEIGHT = 0.1


class Proposal(NamedTuple):
    """A candidate output.

    Attributes:
        grid: The (H, W) output for the test input.
        score: Its probability under its proposer, times that proposer's fixed ensemble weight.
        method: A description of the rule or model.
        reproduced: The number of demonstrations that the fitted method gets right.
    """

    grid: Grid
    score: float
    method: str
    reproduced: int


class CandidateSet(NamedTuple):
    """One proposer's candidates, and its leave-one-out result.

    Attributes:
        proposals: The candidates. Several may have the same grid.
        predicted: The number of held-out demonstrations that it predicted correctly.
        held_out: The number of demonstrations that were held out, one at a time.
        prior_accuracy: Its estimated accuracy without the held-out demonstrations.
    """

    proposals: list[Proposal]
    predicted: int
    held_out: int
    prior_accuracy: float

    @property
    def weight(self) -> float:
        """The leave-one-out accuracy, smoothed with ``prior_accuracy`` as one pseudo-count."""
        return (self.predicted + self.prior_accuracy) / (self.held_out + 1)


def propose_by_search(pairs: Sequence[Pair], input: Grid, effort: float) -> CandidateSet:
    """Propose the outputs of the search's rules.

    Args:
        pairs: The demonstrations.
        input: The (H, W) test input.
        effort: A multiplier of the search's budget.

    Returns:
        One proposal per rule, scored by a softmax of the negative description lengths.
    """
    search = Search([*(pair_input for pair_input, _ in pairs), input])
    targets = {index: target for index, (_, target) in enumerate(pairs)}
    rules = search.find_rules(targets, effort * _SEARCH_BUDGET)
    best_rule = rules[0]

    held_out_indices = _select_held_out_indices(len(pairs))
    predicted_count = 0
    for held_out in held_out_indices:
        # A pair that is incorrect even when it is fitted counts as a failure, without a search.
        if not np.array_equal(best_rule.grids[held_out], targets[held_out]):
            continue
        other_targets = {index: grid for index, grid in targets.items() if index != held_out}
        held_out_rule = search.find_rules(other_targets, effort * _HELD_OUT_SEARCH_BUDGET)[0]
        if np.array_equal(held_out_rule.grids[held_out], targets[held_out]):
            predicted_count += 1

    min_cost = best_rule.total_cost
    weights = np.array([2 ** ((min_cost - rule.total_cost) / _RULE_TEMPERATURE) for rule in rules])
    proposals = [
        Proposal(rule.grids[-1], probability, rule.description, _count_reproduced(rule, pairs))
        for rule, probability in zip(rules, weights / weights.sum(), strict=True)
    ]
    return CandidateSet(
        proposals,
        predicted=predicted_count,
        held_out=len(held_out_indices),
        prior_accuracy=2 ** (-min_cost / _PRIOR_TEMPERATURE),
    )


def propose_by_network(
    pairs: Sequence[Pair], input: Grid, effort: float, seed: int = 0, device: str = "cpu"
) -> CandidateSet:
    """Propose the outputs of the shipped network after test-time training.

    Args:
        pairs: The demonstrations.
        input: The (H, W) test input.
        effort: A multiplier of the number of training steps; 0 for no training.
        seed: The seed of the data augmentation.
        device: The PyTorch device.

    Returns:
        One proposal per distinct output, scored by its fraction of the votes. The leave-one-out
        result is measured before test-time training, which uses every demonstration.

    Raises:
        ValueError: If ``device`` is unavailable.
    """
    # Imported here because the search alone does not require PyTorch.
    from agents.pretrained import load, test_time_training

    network = load(device=device)
    is_predicted = test_time_training.check_held_out_predictions(network, pairs)
    network = test_time_training.train_on_demonstrations(network, pairs, effort, seed)
    reproduced = sum(test_time_training.check_held_out_predictions(network, pairs))
    proposals = [
        Proposal(grid, _NETWORK_WEIGHT * fraction, "the pretrained network, adapted", reproduced)
        for grid, fraction in test_time_training.vote_on_answers(network, pairs, input, seed)
    ]
    held_out_indices = _select_held_out_indices(len(pairs))
    return CandidateSet(
        proposals,
        predicted=sum(is_predicted[index] for index in held_out_indices),
        held_out=len(held_out_indices),
        prior_accuracy=_NETWORK_PRIOR_ACCURACY,
    )


def _select_held_out_indices(pair_count: int) -> range:
    """Return the indices of the last few demonstrations; none if there is only one."""
    return range(pair_count)[-_MAX_HELD_OUT:] if pair_count > 1 else range(0)


def _count_reproduced(rule: Rule, pairs: Sequence[Pair]) -> int:
    return sum(np.array_equal(rule.grids[index], target) for index, (_, target) in enumerate(pairs))
