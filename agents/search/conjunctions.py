"""Compiled bitset loops that find the condition of one clause: a conjunction of two predicates."""

import numpy as np

from agents.search.features import Bitset, CostArray
from o2arc_gym.grids import IntArray
from o2arc_gym.jit import inlined, kernel
from o2arc_gym.jit.pointers import count_bits

NOT_FOUND = -1
_MAX_FIRST_PREDICATES = 24
_ZERO_SCORE_COST = 40  # FOIL gain is discounted linearly with cost, and reaches 0 at this cost


@kernel
def count_uncovered_cells(rows: Bitset, cells: Bitset) -> IntArray:
    """Count the cells of a set that each of several other sets does not contain.

    Args:
        rows: (R, word_count) bitsets.
        cells: A (word_count,) bitset.

    Returns:
        (R,) the size of ``cells`` minus each row.
    """
    counts = np.zeros(len(rows), np.int64)
    for row in range(len(rows)):
        for word in range(len(cells)):
            counts[row] += count_bits(cells[word] & ~rows[row, word])
    return counts


@kernel
def find_best_conjunction(
    predicates: Bitset,
    costs: CostArray,
    positives: Bitset,
    negatives: Bitset,
    cell_bits: float,
    min_gain: float,
) -> tuple[int, int, float, int]:
    """Find two predicates whose conjunction covers no negative cell and has the highest gain.

    The gain is ``cell_bits`` per covered positive cell, minus the costs of both predicates. The
    first predicate is the constant True or one of the few with the highest FOIL gain (Quinlan
    1990). The second is searched exhaustively.

    Args:
        predicates: (word_count, P) transposed bitsets. Column 0 is the constant True.
        costs: (P,) the predicates' costs in bits.
        positives: The (word_count,) cells that should be covered.
        negatives: The (word_count,) cells that must not be covered.
        cell_bits: The bits that are saved per covered positive cell.
        min_gain: The gain to exceed.

    Returns:
        The index of the first predicate, the index of the second, the gain, and an operation count.
        If no conjunction exceeds ``min_gain``, both indices are ``NOT_FOUND``.
    """
    predicate_count = len(costs)
    positive_counts = np.zeros(predicate_count, np.int64)
    negative_counts = np.zeros(predicate_count, np.int64)
    work = 20 * predicate_count
    work += _count_covered_cells(predicates, positives, positive_counts)
    work += _count_covered_cells(predicates, negatives, negative_counts)

    viable = np.empty(predicate_count, np.int64)
    viable_count = 0
    first_predicates = np.zeros(_MAX_FIRST_PREDICATES, np.int64)
    first_scores = np.zeros(_MAX_FIRST_PREDICATES)
    first_scores[0] = np.inf  # keeps the constant True first, and is the insertion's sentinel
    prior_bits = np.log2(1 + negative_counts[0] / max(positive_counts[0], 1))
    for index in range(1, predicate_count):
        positive_count = positive_counts[index]
        if positive_count and cell_bits * positive_count - costs[index] > min_gain:
            viable[viable_count] = index
            viable_count += 1
            # If two predicates exclude every negative cell, one of them excludes at least half.
            if 2 * negative_counts[index] <= negative_counts[0]:
                posterior_bits = np.log2(1 + negative_counts[index] / positive_count)
                foil_gain = positive_count * (prior_bits - posterior_bits)
                score = foil_gain * (1 - costs[index] / _ZERO_SCORE_COST)
                _insert_sorted(first_predicates, first_scores, index, score)

    best_first = NOT_FOUND
    best_second = NOT_FOUND
    best_gain = min_gain
    candidates = np.empty(predicate_count, np.int64)
    for rank in range(_MAX_FIRST_PREDICATES):
        first = first_predicates[rank]
        first_gain = cell_bits * positive_counts[first] - costs[first]
        if first_scores[rank] == 0 or first_gain <= best_gain:
            continue
        # Both filters compact ``candidates`` without a branch, by adding a boolean to the count.
        candidate_count = 0
        for position in range(viable_count):
            second = viable[position]
            max_covered = min(positive_counts[second], positive_counts[first])
            candidates[candidate_count] = second
            candidate_count += cell_bits * max_covered - costs[second] - costs[first] > best_gain
        for word in range(len(negatives)):
            covered_negatives = negatives[word] & predicates[word, first]
            if covered_negatives:
                work += 2 * candidate_count
                row = predicates[word]
                kept_count = 0
                for position in range(candidate_count):
                    candidates[kept_count] = candidates[position]
                    kept_count += (row[candidates[position]] & covered_negatives) == 0
                candidate_count = kept_count
        work += 2 * viable_count + candidate_count * len(positives)
        for position in range(candidate_count):
            second = candidates[position]
            covered_count = 0
            for word in range(len(positives)):
                covered = predicates[word, first] & predicates[word, second]
                covered_count += count_bits(covered & positives[word])
            gain = cell_bits * covered_count - costs[first] - costs[second]
            if covered_count and gain > best_gain:
                best_first = first
                best_second = second
                best_gain = gain
    return best_first, best_second, best_gain, work


@inlined
def _count_covered_cells(predicates: Bitset, cells: Bitset, counts: IntArray) -> int:
    """Add each predicate's overlap with ``cells`` to ``counts``; return the operation count."""
    work = 0
    for word in range(len(cells)):
        bits = cells[word]
        if bits:
            work += len(counts)
            row = predicates[word]
            for index in range(len(counts)):
                counts[index] += count_bits(row[index] & bits)
    return work


@inlined
def _insert_sorted(indices: IntArray, scores: CostArray, index: int, score: float) -> None:
    """Insert an entry into fixed-size arrays that are sorted by decreasing score, if it ranks."""
    position = len(scores) - 1
    if score > scores[position]:
        while score > scores[position - 1]:
            indices[position] = indices[position - 1]
            scores[position] = scores[position - 1]
            position -= 1
        indices[position] = index
        scores[position] = score
