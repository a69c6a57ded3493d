"""Combining the proposers' candidates into ranked solutions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from agents.solver.invariants import count_violated_invariants
from agents.solver.proposals import CandidateSet, Proposal
from o2arc_gym.actions import Action
from o2arc_gym.grids import Grid, Pair, format_grid
from o2arc_gym.planning import plan

_MAX_SOLUTIONS = 2
_VIOLATION_DISCOUNT = 0.3  # multiplies a grid's score once per violated invariant


@dataclass(frozen=True)
class Solution:
    """A predicted output, with its method's accuracy on the demonstrations.

    Attributes:
        actions: Actions that submit ``grid``, starting from the whole input in a resizable editor.
            If they keep the input's shape, they also work in a fixed-size editor.
        method: A description of the rule or model that proposed ``grid``.
        reproduced: The number of demonstrations that the method gets right after it was fitted to
            all of them.
        demonstrations: The number of demonstrations.
        grid: The predicted (H, W) output.
        predicted: The number of held-out demonstrations that the proposer predicted correctly from
            the others.
        held_out: The number of demonstrations that were held out, one at a time.
    """

    actions: list[Action]
    method: str
    reproduced: int
    demonstrations: int
    grid: Grid
    predicted: int
    held_out: int


class _Vote(NamedTuple):
    """A proposal, with its ``score`` multiplied by the weight of its candidate set."""

    score: float
    proposal: Proposal
    candidate_set: CandidateSet


def rank_candidates(
    candidate_sets: Iterable[CandidateSet], pairs: Sequence[Pair], input: Grid
) -> list[Solution]:
    """Rank the proposed grids by their summed weighted scores, discounted by violated invariants.

    Args:
        candidate_sets: One set per proposer. Iteration stops after a set whose proposer predicted
            every held-out demonstration, so a generator skips the later proposers.
        pairs: The demonstrations.
        input: The (H, W) test input.

    Returns:
        One or two solutions with distinct grids, the best first. Each reports the method of its
        grid's highest-scoring proposal.
    """
    votes_by_grid = defaultdict(list)
    for candidate_set in candidate_sets:
        for proposal in candidate_set.proposals:
            vote = _Vote(candidate_set.weight * proposal.score, proposal, candidate_set)
            votes_by_grid[format_grid(proposal.grid)].append(vote)
        if candidate_set.held_out > 0 and candidate_set.predicted == candidate_set.held_out:
            break
    top_votes = [max(votes, key=attrgetter("score")) for votes in votes_by_grid.values()]
    scores = [sum(vote.score for vote in votes) for votes in votes_by_grid.values()]
    grids = [vote.proposal.grid for vote in top_votes]
    discounts = _VIOLATION_DISCOUNT ** np.array(count_violated_invariants(pairs, input, grids))
    order = np.argsort(-np.multiply(scores, discounts), kind="stable")
    return [
        _build_solution(top_votes[index], input, len(pairs)) for index in order[:_MAX_SOLUTIONS]
    ]


def _build_solution(vote: _Vote, input: Grid, demonstration_count: int) -> Solution:
    return Solution(
        actions=plan(input, vote.proposal.grid),
        method=vote.proposal.method,
        reproduced=vote.proposal.reproduced,
        demonstrations=demonstration_count,
        grid=vote.proposal.grid,
        predicted=vote.candidate_set.predicted,
        held_out=vote.candidate_set.held_out,
    )
