"""Learning a decision list of minimum description length by beam search.

A decision list (Rivest 1987) is a sequence of clauses "where CONDITION, take the colour of SOURCE".
The first clause whose condition is true applies, and the last is an unconditional default. The
learner uses sequential covering: each new clause is correct on every cell that it covers, and those
cells are then removed. Sets of cells, over all grids at once, are bitsets.
"""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from agents.search.conjunctions import NOT_FOUND, count_uncovered_cells, find_best_conjunction
from agents.search.features import Bitset
from agents.search.tables import ALWAYS_TRUE, FeatureTable, pack_bits, unpack_bits
from o2arc_gym.grids import EMPTY, BoolArray, Grid, IntArray

CLAUSE_COST = 4.0
"""Bits per conditional clause, in addition to its source and predicates."""
ERROR_COST = 4.0
"""Bits per incorrect cell."""
INEXACT_COST = 12.0
"""Bits that are added once if any cell is incorrect."""

_MAX_CLAUSES = 10
_BEAM_WIDTH = 6
_HIGH_GAIN_SOURCE_COUNT = 20
_LOW_ERROR_SOURCE_COUNT = 5
_MAX_VARIANTS = 8  # per source or predicate of a list
_CANVAS_SOURCE = 0
_BACKGROUND_SOURCE = 1  # the second cheapest source, unless the canvas is blank
# The fixed overhead of a call from Python, in the units of ``work``.
_ERROR_COUNT_WORK = 40_000
_CONJUNCTION_WORK = 20_000


class Clause(NamedTuple):
    """One entry of a decision list, as row indices of a ``FeatureTable``.

    Attributes:
        source: The source whose colour the covered cells get.
        first_predicate: One of the two predicates that must both be true.
        second_predicate: The other predicate.
    """

    source: int
    first_predicate: int = ALWAYS_TRUE
    second_predicate: int = ALWAYS_TRUE


type DecisionList = tuple[Clause, ...]


class _BeamEntry(NamedTuple):
    """A prefix of a decision list.

    Attributes:
        total_cost: The description length with ``default_source`` appended, including errors.
        prefix_cost: The description length of ``clauses``.
        clauses: The conditional clauses.
        default_source: The best source for the default clause.
        uncovered: The labelled cells that no clause covers.
        is_exact: Whether ``default_source`` is correct on all of ``uncovered``.
    """

    total_cost: float
    prefix_cost: float
    clauses: DecisionList
    default_source: int
    uncovered: Bitset
    is_exact: bool


class DecisionListLearner:
    """Learns and evaluates decision lists over one feature table.

    Args:
        table: The sources and predicates that clauses can use.
        targets: (cell_count,) each cell's target colour, or ``EMPTY`` if it is unlabelled.

    Attributes:
        work: The approximate number of word operations so far.
    """

    def __init__(self, table: FeatureTable, targets: Grid) -> None:
        self._sources = table.sources
        self._predicates = table.predicates
        self._predicates_by_word = np.ascontiguousarray(table.predicates.values.T)
        self._labeled = pack_bits(targets != EMPTY)
        self._correct_by_source = pack_bits(table.sources.values == targets)
        min_error_count = count_uncovered_cells(self._correct_by_source, self._labeled).min()
        cells_per_error = (targets != EMPTY).sum() / max(min_error_count, 1)
        # The bits that encode one incorrect cell's colour and position: more if errors are sparse.
        self._error_bits = max(ERROR_COST, 3 + np.log2(cells_per_error))
        self.work = 0

    def compute_cost(self, clauses: DecisionList) -> float:
        """Return the description length of ``clauses`` in bits, without the cost of errors."""
        sources, *predicates = np.transpose(clauses)
        structure_cost = CLAUSE_COST * (len(clauses) - 1)
        source_cost = self._sources.costs[sources].sum()
        return float(structure_cost + source_cost + self._predicates.costs[predicates].sum())

    def format_clauses(self, clauses: DecisionList) -> str:
        """Return ``clauses`` as text: "where PREDICATE and PREDICATE: SOURCE; else: SOURCE"."""
        descriptions = []
        for source, *predicates in clauses:
            source_name = self._sources.names[source]
            condition = " and ".join(
                self._predicates.names[index] for index in predicates if index != ALWAYS_TRUE
            )
            if condition:
                descriptions.append(f"where {condition}: {source_name}")
            elif len(clauses) > 1:
                descriptions.append(f"else: {source_name}")
            else:
                descriptions.append(source_name)
        return "; ".join(descriptions)

    def predict_colors(self, clauses: DecisionList) -> Grid:
        """Return the (cell_count,) colours that ``clauses`` give all cells, labelled or not."""
        colors = self._sources.values[clauses[-1].source]
        for clause in reversed(clauses[:-1]):
            is_covered = unpack_bits(self._find_covered_cells(clause), len(colors))
            colors = np.where(is_covered, self._sources.values[clause.source], colors)
        return colors

    def count_errors(self, clauses: DecisionList) -> int:
        """Return the number of labelled cells that ``clauses`` predict incorrectly."""
        return int(np.bitwise_count(self._labeled & ~self._find_correct_cells(clauses)).sum())

    def run_beam_search(self, max_work: float) -> list[DecisionList]:
        """Search for decision lists, adding one clause per iteration.

        Args:
            max_work: No further prefix is extended once ``work`` exceeds this.

        Returns:
            The list with the lowest description length including errors, followed by the shortest
            few lists that have no errors. The first list may also be among those.
        """
        best = self._build_beam_entry(0.0, (), self._labeled)
        beam = [best]
        exact_entries = [best] if best.is_exact else []
        for _ in range(_MAX_CLAUSES - 1):
            extensions = self._extend_beam(beam, best.total_cost, max_work)
            if not extensions:
                break
            exact_entries += [entry for entry in extensions if entry.is_exact]
            beam = sorted(extensions, key=attrgetter("total_cost"))[:_BEAM_WIDTH]
            best = min(best, beam[0], key=attrgetter("total_cost"))
            if len(beam[0].clauses) > len(best.clauses) + 1:  # no improvement in two iterations
                break
        exact_entries.sort(key=attrgetter("total_cost"))
        return [
            (*entry.clauses, Clause(entry.default_source))
            for entry in (best, *exact_entries[:_BEAM_WIDTH])
        ]

    def find_variants(self, clauses: DecisionList) -> set[DecisionList]:
        """Find other lists without errors, which may differ on the unlabelled cells.

        Args:
            clauses: A list that has no errors.

        Returns:
            ``clauses``, and the cheapest error-free lists that differ from it in one source or one
            predicate.
        """
        variants = {clauses}
        uncovered = self._labeled
        for position, clause in enumerate(clauses):
            source, first, second = clause
            suffix = clauses[position + 1 :]
            covered = uncovered & self._find_covered_cells(clause)
            is_valid_source = count_uncovered_cells(self._correct_by_source, covered) == 0
            replacements = [
                Clause(index, first, second) for index in _select_cheapest(is_valid_source)
            ]
            if suffix:
                required = uncovered & ~self._find_correct_cells(suffix)
                forbidden = uncovered & ~self._correct_by_source[source]
                for index in self._find_valid_predicates(required, forbidden, second):
                    replacements.append(Clause(source, index, second))
                for index in self._find_valid_predicates(required, forbidden, first):
                    replacements.append(Clause(source, first, index))
            for replacement in replacements:
                variants.add((*clauses[:position], replacement, *suffix))
            uncovered = uncovered & ~covered
            self.work += 6 * self._predicates.values.size
        return variants

    def _find_valid_predicates(self, required: Bitset, forbidden: Bitset, other: int) -> list[int]:
        """Find predicates that cover ``required`` and, with ``other``, exclude ``forbidden``."""
        predicates = self._predicates.values
        covers_required = count_uncovered_cells(predicates, required) == 0
        covers_forbidden = (predicates & (forbidden & predicates[other])).any(1)
        return _select_cheapest(covers_required & ~covers_forbidden)

    def _find_correct_cells(self, clauses: DecisionList) -> Bitset:
        correct = np.zeros_like(self._labeled)
        for clause in reversed(clauses):
            covered = self._find_covered_cells(clause)
            correct = (covered & self._correct_by_source[clause.source]) | (~covered & correct)
        return correct

    def _find_covered_cells(self, clause: Clause) -> Bitset:
        predicates = self._predicates.values
        return predicates[clause.first_predicate] & predicates[clause.second_predicate]

    def _count_errors_by_source(self, cells: Bitset) -> IntArray:
        self.work += _ERROR_COUNT_WORK + self._correct_by_source.size
        return count_uncovered_cells(self._correct_by_source, cells)

    def _build_beam_entry(
        self, prefix_cost: float, clauses: DecisionList, uncovered: Bitset
    ) -> _BeamEntry:
        error_counts = self._count_errors_by_source(uncovered)
        default_costs = self._sources.costs + self._error_bits * error_counts
        default_costs[error_counts > 0] += INEXACT_COST
        default_source = int(default_costs.argmin())
        return _BeamEntry(
            total_cost=prefix_cost + default_costs[default_source],
            prefix_cost=prefix_cost,
            clauses=clauses,
            default_source=default_source,
            uncovered=uncovered,
            is_exact=bool(error_counts[default_source] == 0),
        )

    def _extend_beam(
        self, beam: list[_BeamEntry], best_cost: float, max_work: float
    ) -> list[_BeamEntry]:
        """Append a clause to each prefix, and keep the cheapest for each set of uncovered cells."""
        extensions: dict[bytes, _BeamEntry] = {}
        for entry in beam:
            if entry.prefix_cost + 2 * CLAUSE_COST > best_cost or self.work > max_work:
                continue
            for clause_cost, clause in self._propose_clauses(entry.uncovered):
                uncovered = entry.uncovered & ~self._find_covered_cells(clause)
                prefix_cost = entry.prefix_cost + clause_cost
                key = uncovered.tobytes()
                if key not in extensions or prefix_cost < extensions[key].prefix_cost:
                    clauses = (*entry.clauses, clause)
                    extensions[key] = self._build_beam_entry(prefix_cost, clauses, uncovered)
        return list(extensions.values())

    def _propose_clauses(self, uncovered: Bitset) -> Iterator[tuple[float, Clause]]:
        """Yield the cost and clause of corrections to each of a few likely default sources."""
        error_counts = self._count_errors_by_source(uncovered)
        default_costs = self._sources.costs + self._error_bits * error_counts
        best_defaults = np.argsort(default_costs, kind="stable")[:2].tolist()
        for default_source in dict.fromkeys([*best_defaults, _CANVAS_SOURCE, _BACKGROUND_SOURCE]):
            errors = uncovered & ~self._correct_by_source[default_source]
            yield from self._propose_corrections(uncovered, errors)

    def _propose_corrections(
        self, uncovered: Bitset, errors: Bitset
    ) -> Iterator[tuple[float, Clause]]:
        """Yield the cost and clause of the best correction of ``errors`` by each promising source.

        A clause must be correct on every cell of ``uncovered`` that it covers.
        """
        source_costs = self._sources.costs
        error_count = int(np.bitwise_count(errors).sum())
        max_savings = self._error_bits * (error_count - self._count_errors_by_source(errors))
        error_adjusted_savings = max_savings / np.sqrt(1 + self._count_errors_by_source(uncovered))
        high_gain = np.argsort(source_costs - max_savings, kind="stable")[:_HIGH_GAIN_SOURCE_COUNT]
        low_error = np.argsort(-error_adjusted_savings, kind="stable")[:_LOW_ERROR_SOURCE_COUNT]
        pruning_gain = 0.0  # a quarter of the highest net gain so far
        visited = set()
        for source in dict.fromkeys([*high_gain.tolist(), *low_error.tolist()]):
            positives = errors & self._correct_by_source[source]
            negatives = uncovered & ~self._correct_by_source[source]
            min_gain = pruning_gain + source_costs[source] - INEXACT_COST
            key = positives.tobytes() + negatives.tobytes()
            if max_savings[source] <= min_gain or key in visited:
                continue
            visited.add(key)
            first, second, gain, work = find_best_conjunction(
                self._predicates_by_word,
                self._predicates.costs,
                positives,
                negatives,
                self._error_bits,
                min_gain,
            )
            self.work += _CONJUNCTION_WORK + work
            if first != NOT_FOUND:
                pruning_gain = max(pruning_gain, (gain - source_costs[source]) / 4)
                condition_cost = self._predicates.costs[first] + self._predicates.costs[second]
                cost = CLAUSE_COST + source_costs[source] + condition_cost
                yield cost, Clause(source, min(first, second), max(first, second))


def _select_cheapest(is_valid: BoolArray) -> list[int]:
    """Return the first few valid row indices, which are the cheapest in a sorted table."""
    return np.flatnonzero(is_valid)[:_MAX_VARIANTS].tolist()
