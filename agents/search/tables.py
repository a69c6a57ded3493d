"""Features evaluated on several grids: one row per feature, and one column per cell of any grid."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from agents.search.features import Bitset, CostArray, Features
from agents.search.predicates import UNDEFINED, generate_attributes, generate_predicates
from agents.search.scene import Scene
from agents.search.sources import generate_sources
from o2arc_gym.grids import MAX_CELLS, BoolArray, Grid, Shape, get_grid_shape

ALWAYS_TRUE = 0
"""The row index of the constant True predicate, which costs 0 and so sorts first."""
NEGATION_COST = 0.5
_MAX_COMPARED_VALUES = 10
_MAX_COMPARED_SOURCE_COST = 8


class FeatureMatrix[T: np.generic](NamedTuple):
    """F features, evaluated on the concatenated cells of several grids.

    Attributes:
        names: The F names.
        costs: (F,) description lengths in bits.
        values: (F, cell_count) values, or (F, word_count) if they are packed into bitsets.
    """

    names: list[str]
    costs: CostArray
    values: NDArray[T]

    def select_rows(self, indices: list[int]) -> FeatureMatrix[T]:
        """Return a copy that has the rows at ``indices``, in that order."""
        names = [self.names[index] for index in indices]
        return FeatureMatrix(names, self.costs[indices], self.values[indices])

    def derive_features[U: np.generic](
        self, name_template: str, extra_cost: float, values: NDArray[U]
    ) -> FeatureMatrix[U]:
        """Create one new feature from each row.

        Args:
            name_template: The new names, with ``{}`` for the original name.
            extra_cost: Bits to add to each original cost.
            values: The new values, with one row per original row.

        Returns:
            The new features only.
        """
        names = [name_template.format(name) for name in self.names]
        return FeatureMatrix(names, self.costs + extra_cost, values)


class FeatureTable(NamedTuple):
    """The vocabulary of a decision list. Both matrices are deduplicated and sorted by cost.

    Attributes:
        sources: Colours with shape (source_count, cell_count). Row 0 is the grids themselves.
        predicates: Bitsets with shape (predicate_count, word_count).
    """

    sources: FeatureMatrix[np.uint8]
    predicates: FeatureMatrix[np.uint64]

    @classmethod
    def from_scenes(cls, scenes: Sequence[Scene]) -> Self:
        """Evaluate every source and predicate on ``scenes``, without negations."""
        shapes = [get_grid_shape(scene.grid) for scene in scenes]
        sources = merge_features(stack_features(map(generate_sources, scenes), shapes, np.uint8))
        compared_indices = np.flatnonzero(sources.costs <= _MAX_COMPARED_SOURCE_COST).tolist()
        attributes = stack_features(map(generate_attributes, scenes), shapes, np.int64)
        predicates = [
            stack_features(map(generate_predicates, scenes), shapes, np.bool_),
            build_comparison_predicates(attributes, shapes),
            *build_source_predicates(sources.select_rows(compared_indices), sources.values[0]),
        ]
        return cls(sources, merge_features(*map(_pack_predicates, predicates)))

    def add_features(
        self, sources: FeatureMatrix[np.uint8], predicates: Iterable[FeatureMatrix[np.bool_]]
    ) -> FeatureTable:
        """Build a larger table, without modifying this one.

        Args:
            sources: Additional sources.
            predicates: Additional predicates, not packed.

        Returns:
            A table with the old and the new features, and the negation of every predicate.
        """
        merged = merge_features(self.predicates, *map(_pack_predicates, predicates))
        # XOR with the constant True row leaves the padding bits of the last word clear.
        negated_values = merged.values ^ merged.values[ALWAYS_TRUE]
        negations = merged.derive_features("not ({})", NEGATION_COST, negated_values)
        return FeatureTable(
            merge_features(self.sources, sources), merge_features(merged, negations)
        )


def merge_features[T: np.generic](*matrices: FeatureMatrix[T]) -> FeatureMatrix[T]:
    """Concatenate feature matrices, sort the rows by cost, and remove duplicates.

    Args:
        *matrices: Matrices with the same number of columns.

    Returns:
        A matrix that has, of rows with equal values, only the first of the cheapest.
    """
    merged = FeatureMatrix(
        [name for matrix in matrices for name in matrix.names],
        np.concatenate([matrix.costs for matrix in matrices]),
        np.concatenate([matrix.values for matrix in matrices]),
    )
    index_by_values: dict[bytes, int] = {}
    for index in np.argsort(merged.costs, kind="stable").tolist():
        index_by_values.setdefault(merged.values[index].tobytes(), index)
    return merged.select_rows(list(index_by_values.values()))


def stack_features[T: np.generic](
    features_by_grid: Iterable[Features], shapes: Sequence[Shape], dtype: type[T]
) -> FeatureMatrix[T]:
    """Collect the output of one feature generator on several grids into a matrix.

    Args:
        features_by_grid: For each grid, features with the same names and costs.
        shapes: Each grid's shape, to which its values are broadcast.
        dtype: The dtype of the matrix.

    Returns:
        The features in their original order, without deduplication.
    """
    blocks = []
    for features, shape in zip(features_by_grid, shapes, strict=True):
        names, costs, values = zip(*features, strict=True)
        block = np.empty((len(names), *shape), dtype)
        for index, feature_values in enumerate(values):
            block[index] = feature_values
        blocks.append(block.reshape(len(names), -1))
    return FeatureMatrix(list(names), np.array(costs, float), np.hstack(blocks))


def build_comparison_predicates(
    attributes: FeatureMatrix[np.int64], shapes: Sequence[Shape]
) -> FeatureMatrix[np.bool_]:
    """Compare each attribute with its lowest values that occur in at least two grids.

    A value above ``MAX_CELLS`` is a hash, and gets only an equality test.

    Args:
        attributes: Integer attributes.
        shapes: The shapes of the grids that the columns belong to.

    Returns:
        The constant True predicate, followed by the equality and greater-than predicates.
    """
    predicates = [("always", 0.0, np.ones(attributes.values.shape[1], bool))]
    values_by_grid = split_cells(attributes.values, shapes)
    for index, (name, cost, values) in enumerate(zip(*attributes, strict=True)):
        grid_counts = Counter(
            value for grid in values_by_grid for value in set(grid[index].ravel().tolist())
        )
        constants = sorted(
            value for value, count in grid_counts.items() if count > 1 and value != UNDEFINED
        )
        for rank, constant in enumerate(constants[:_MAX_COMPARED_VALUES], 1):
            if constant > MAX_CELLS:
                predicates.append((f"{name} is no. {rank}", cost + 4, values == constant))
            else:
                total_cost = cost + math.log2(1 + rank) + 0.5
                predicates.append((f"{name} is {constant}", total_cost, values == constant))
                predicates.append((f"{name} is over {constant}", total_cost, values > constant))
    names, costs, masks = zip(*predicates, strict=True)
    return FeatureMatrix(list(names), np.array(costs), np.stack(masks))


def build_source_predicates(
    sources: FeatureMatrix[np.uint8], cell_colors: Grid
) -> list[FeatureMatrix[np.bool_]]:
    """Build two predicates per source.

    Args:
        sources: The sources to test.
        cell_colors: (cell_count,) the current colour of each cell.

    Returns:
        A matrix of "the source is foreground", and one of "the source equals ``cell_colors``".
    """
    return [
        sources.derive_features("{} is coloured", 2, sources.values > 0),
        sources.derive_features("{} is its colour", 2, sources.values == cell_colors),
    ]


def pack_bits(masks: BoolArray) -> Bitset:
    """Pack (..., cell_count) ``masks`` into (..., word_count) bitsets, padded with zero bits."""
    packed_bytes = np.packbits(masks, -1)
    padding = [(0, 0)] * (packed_bytes.ndim - 1) + [(0, -packed_bytes.shape[-1] % 8)]
    return np.pad(packed_bytes, padding).view(np.uint64)


def unpack_bits(bitsets: Bitset, cell_count: int) -> BoolArray:
    """Unpack (..., word_count) ``bitsets`` into (..., ``cell_count``) masks."""
    return np.unpackbits(np.ascontiguousarray(bitsets).view(np.uint8), -1, cell_count).view(bool)


def split_cells[T: np.generic](values: NDArray[T], shapes: Sequence[Shape]) -> list[NDArray[T]]:
    """Split (..., cell_count) ``values`` into one (..., H, W) array for each of ``shapes``."""
    blocks = np.split(values, np.prod(shapes, 1).cumsum()[:-1], -1)
    return [
        block.reshape(*values.shape[:-1], *shape)
        for block, shape in zip(blocks, shapes, strict=True)
    ]


def _pack_predicates(predicates: FeatureMatrix[np.bool_]) -> FeatureMatrix[np.uint64]:
    return FeatureMatrix(predicates.names, predicates.costs, pack_bits(predicates.values))
