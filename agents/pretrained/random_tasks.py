"""Synthetic pretraining tasks: random decision lists of ``agents.search``, on random grids."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import overload

import numpy as np
from numpy.typing import NDArray

from agents.search.scene import Scene
from agents.search.tables import FeatureTable, unpack_bits
from o2arc_gym.grids import NUM_COLORS, Grid, IntArray, Pair, Shape

INPUT_COUNT = 20
"""The number of inputs that each random decision list is applied to."""
_LISTS_PER_INPUT_SET = 500
_CLAUSE_COUNTS = (0, 0, 1, 1, 1, 1, 2)  # conditional clauses; sampled uniformly
_CANVAS_SOURCE = 0
_BACKGROUND_SOURCE = 1
_WALK_STEPS = ((0, 1), (1, 0), (0, -1), (-1, 0))


class _Stroke(IntEnum):
    """The primitives of a random grid."""

    CELL = 0
    RECTANGLE = 1
    RANDOM_WALK = 2
    BAR = 3
    LINE = 4
    NOISE = 5


def sample_inputs(rng: np.random.Generator, shape: Shape) -> list[Grid]:
    """Draw grids that share a random style: stroke kinds, a stroke count and some colours.

    Args:
        rng: The random generator, which is advanced.
        shape: The (height, width) of every grid.

    Returns:
        ``INPUT_COUNT`` grids.
    """
    strokes = rng.choice(len(_Stroke), rng.integers(1, 3))
    max_stroke_count = int(rng.integers(1, 7))
    shared_colors = 1 + rng.permutation(NUM_COLORS - 1)[: rng.integers(0, 3)]
    extra_color_count = int(rng.integers(0, 4))
    if extra_color_count == 0 and len(shared_colors) == 0:
        extra_color_count = 1
    has_colored_background = rng.random() < 0.12
    grids = []
    for _ in range(INPUT_COUNT):
        colors = np.append(shared_colors, 1 + rng.permutation(NUM_COLORS - 1)[:extra_color_count])
        background = rng.choice(colors)  # drawn even if unused, which seeded results depend on
        grid = np.full(shape, background if has_colored_background else 0, np.uint8)
        for index in range(rng.integers(max(max_stroke_count - 2, 1), max_stroke_count + 1)):
            _draw_stroke(rng, grid, strokes[index % len(strokes)], colors[index % len(colors)])
        grids.append(grid)
    return grids


def _draw_stroke(rng: np.random.Generator, grid: Grid, stroke: int, color: int) -> None:
    """Draw one ``_Stroke`` at a random position of ``grid``, in place."""
    position = rng.integers(grid.shape)
    row, col = position
    bottom, right = position + 1 + rng.integers(3, size=2)
    match stroke:
        case _Stroke.CELL:
            grid[row, col] = color
        case _Stroke.RECTANGLE:
            grid[row:bottom, col:right] = color
        case _Stroke.RANDOM_WALK:
            for step in rng.choice(_WALK_STEPS, rng.integers(2, 8)):
                grid[tuple(position)] = color
                position = (position + step).clip(0, np.subtract(grid.shape, 1))
        case _Stroke.BAR:
            grid[row:, col] = color
        case _Stroke.LINE:
            lines = grid.T if rng.integers(2) else grid
            lines[min(row, col)] = color
        case _Stroke.NOISE:
            grid[rng.random(grid.shape) < 0.25] = color


def generate_decision_list_tasks(
    rng: np.random.Generator, inputs: Sequence[Grid]
) -> Iterator[Sequence[Pair]]:
    """Apply random decision lists to ``inputs``. Cheaper features are more probable.

    Args:
        rng: The random generator, which is advanced.
        inputs: At most 256 grids of equal shape, with background 0.

    Yields:
        Each distinct task, as the pairs whose output is neither blank nor equal to the input. A
        task is skipped if fewer than 75% of its pairs qualify.
    """
    sources, predicates = FeatureTable.from_scenes([Scene(grid, 0) for grid in inputs])
    stacked_inputs = np.stack(inputs)
    # Both have shape (feature_count, input_count, cells_per_input).
    colors = sources.values.reshape(len(sources.names), len(inputs), -1)
    masks = unpack_bits(predicates.values, stacked_inputs.size).reshape(-1, *colors.shape[1:])
    is_informative = (masks.any(2) & ~masks.all(2)).mean(1) > 0.7
    simple_sources = _sample_indices(rng, 2 ** (-1.5 * sources.costs.clip(3)))
    complex_sources = _sample_indices(rng, 2 ** (-0.35 * sources.costs))
    predicate_weights = np.where(is_informative, 2 ** (-0.6 * predicates.costs), 0)
    conditions = _sample_indices(rng, predicate_weights + 1e-12)
    input_colors = colors[_CANVAS_SOURCE]
    restrictions = (np.ones_like(input_colors, bool), input_colors > 0, input_colors == 0)

    visited = set()
    for clause_count in rng.choice(_CLAUSE_COUNTS, _LISTS_PER_INPUT_SET):
        default_source = next(complex_sources)
        if clause_count:
            options = [_CANVAS_SOURCE] * 4 + [_BACKGROUND_SOURCE] * 2 + [default_source]
            default_source = int(rng.choice(options))
        outputs = colors[default_source]
        for _ in range(clause_count):
            mask = masks[next(conditions)]
            if rng.random() < 0.25:
                mask = ~mask
            mask = mask & restrictions[rng.integers(len(restrictions))]
            source = next(simple_sources if rng.random() < 0.6 else complex_sources)
            outputs = np.where(mask, colors[source], outputs)
        valid_indices = np.flatnonzero((outputs != input_colors).any(1) & outputs.any(1))
        key = outputs.tobytes()
        if len(valid_indices) >= 0.75 * len(inputs) and key not in visited:
            visited.add(key)
            yield _PairSubset(stacked_inputs, outputs.reshape(stacked_inputs.shape), valid_indices)


def _sample_indices(rng: np.random.Generator, weights: NDArray[np.floating]) -> Iterator[int]:
    """Draw enough indices for one input set, with probabilities proportional to ``weights``."""
    return iter(rng.choice(len(weights), 8 * _LISTS_PER_INPUT_SET, p=weights / weights.sum()))


class _PairSubset(Sequence[Pair]):
    """The pairs at ``indices`` of two (N, H, W) arrays. It uses less memory than a list."""

    def __init__(self, inputs: Grid, targets: Grid, indices: IntArray) -> None:
        self._inputs = inputs
        self._targets = targets
        self._indices = indices.astype(np.uint8)

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Pair: ...

    @overload
    def __getitem__(self, index: slice) -> list[Pair]: ...

    def __getitem__(self, index: int | slice) -> Pair | list[Pair]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return self._inputs[self._indices[index]], self._targets[self._indices[index]]
