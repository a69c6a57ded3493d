"""A task that is defined by a generator of (input, target) pairs of any shapes."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.grids import MAX_SIDE, Grid, GridLike, Pair, Shape, validate_grid
from o2arc_gym.tasks.task import Expert, InputFilter, Task

type RawPair = Sequence[GridLike]
"""An (input, target) pair before validation."""

_MAX_ATTEMPTS = 5000


@dataclass(frozen=True, kw_only=True)
class PairTask(Task):
    """A distribution of puzzles for a resizable editor. See ``Task`` for the other fields.

    Samples that exceed the frame, or whose input equals their target, are rejected.

    Attributes:
        generate: ``generate(rng)`` takes a NumPy ``Generator``, and returns an (input, target)
            pair, or None to be called again.
        rule: Optional. It supplies missing targets, and samples that contradict it are rejected.
        experts: Must be empty.
        size: The side length of the editor's square frame.
        advice: The remedy that the error message suggests when all samples are rejected.

    Raises:
        ValueError: If ``experts`` or ``compiled`` is set.
    """

    # These two fields have other signatures than in Task, so the methods that call them are
    # overridden.
    generate: Callable[[np.random.Generator], RawPair | None]  # type: ignore[assignment]
    rule: Callable[[Grid], GridLike | None] | None = None  # type: ignore[assignment]
    experts: Sequence[Expert] = ()
    size: int = MAX_SIDE
    min_side: int = 1
    square: bool = True
    advice: str = "use a larger size, or a generator with more distinct layouts"
    resizable: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.experts or self.compiled:
            raise ValueError(
                f"PairTask {self.name} has experts={self.experts!r} and compiled={self.compiled}; "
                "expected no experts and compiled=False"
            )

    def sample_pair(
        self, stream: NDArray[np.uint64], shape: Shape, input_filter: InputFilter
    ) -> Pair:
        """Sample a validated pair by rejection sampling.

        Args:
            stream: The random state, of shape (1,). It is advanced in place.
            shape: The shape of the square frame, which bounds both grids.
            input_filter: Returns whether to accept an input.

        Returns:
            The first accepted (input, target) pair.

        Raises:
            ValueError: If ``generate`` returns an invalid pair, or if no pair is accepted in
                5,000 attempts.
        """
        rng = np.random.default_rng(stream[0])
        for _ in range(_MAX_ATTEMPTS):
            pair = self.validate_sample(self.generate(rng), shape[0], input_filter)
            if pair is not None:
                stream[0] = rng.bit_generator.random_raw()
                return pair
        raise ValueError(
            f"task {self.name} generates too few puzzles: none of {_MAX_ATTEMPTS:,} samples was "
            f"unsolved, in this split and within {shape[0]}x{shape[1]}; {self.advice}"
        )

    def validate_sample(
        self, raw_pair: RawPair | None, max_side: int, input_filter: InputFilter
    ) -> Pair | None:
        """Validate and filter one result of ``generate``.

        Args:
            raw_pair: The result of ``generate``.
            max_side: The maximum side length of either grid.
            input_filter: Returns whether to accept an input.

        Returns:
            Copies of the input and the target as uint8 arrays, or None if the sample is rejected.

        Raises:
            ValueError: If ``raw_pair`` is neither None nor two valid grids.
        """
        if raw_pair is None:
            return None
        try:
            nested_grids = cast("Sequence[Sequence[Sequence[int]]]", raw_pair)
            longest_side = max(max(len(grid), len(grid[0])) for grid in nested_grids)
            raw_input, raw_target = raw_pair
        except TypeError, ValueError, IndexError:
            raise ValueError(
                f"{self.name}'s generator returned {reprlib.repr(raw_pair)}; "
                "it must give (input, target) grids, or None"
            ) from None
        if longest_side > max_side:
            return None
        input_grid = validate_grid(raw_input, f"{self.name}'s input")
        if not input_filter(input_grid):
            return None
        target = validate_grid(raw_target, f"{self.name}'s target")
        if np.array_equal(input_grid, target):
            return None
        if self.rule is not None:
            rule_output = self.rule(input_grid.copy())
            if rule_output is None or not np.array_equal(rule_output, target):
                return None
        return input_grid.copy(), target.copy()

    def compute_target(self, input: GridLike) -> Grid:
        """Compute the target of ``input``, as ``Task.answer`` does.

        Raises:
            ValueError: If ``rule`` is None, or in the cases that ``Task.answer`` lists.
        """
        if self.rule is None:
            raise ValueError(f"task {self.name} has no rule to supply a target; pass a target too")
        return super().compute_target(input)
