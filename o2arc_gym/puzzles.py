"""``Puzzle``: the record that sources pass to envs, episodes, logs, exports and results."""

import hashlib
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast, overload

import numpy as np

from o2arc_gym.grids import Grid, validate_grid


@dataclass(frozen=True, eq=False)
class Puzzle(Sequence[Grid]):
    """An input grid, its target and their provenance. It unpacks as (input, target).

    Attributes:
        input: The unpadded input, shape (H, W).
        target: The unpadded target, or None if it is unknown.
        task_id: The id of the puzzle's task, or "".
        split: The name of the puzzle's split, or "".
        pair: The index of the pair within that split of a real task; -1 for any other puzzle.
        resizable: Whether its editor is resizable. Set to True if the two shapes differ.
    """

    input: Grid
    target: Grid | Any  # `Any` stands for None, so that code for known targets needs no checks
    task_id: str = ""
    split: str = ""
    pair: int = -1
    resizable: bool = False

    def __post_init__(self) -> None:
        if self.target is not None and np.shape(self.target) != np.shape(self.input):
            object.__setattr__(self, "resizable", True)

    def __len__(self) -> int:
        return 2

    @overload
    def __getitem__(self, index: int) -> Grid: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Grid, ...]: ...

    def __getitem__(self, index: int | slice) -> Grid | tuple[Grid, ...]:
        return (self.input, self.target)[index]

    @property
    def is_real_test(self) -> bool:
        """Whether this is a test pair of Mini-ARC, ARC or a user's task file."""
        return self.split == "test" and self.pair >= 0


def validate_puzzle(value: object, name: str) -> Puzzle:
    """Check a puzzle whose target must be known.

    Args:
        value: A ``Puzzle``, or an (input, target) pair.
        name: The name of ``value`` in error messages.

    Returns:
        A new ``Puzzle`` with uint8 grids, and the provenance of ``value`` if it has any.

    Raises:
        ValueError: If ``value`` is not a pair, its target is None, or a grid is invalid.
    """
    if isinstance(value, dict) or not hasattr(value, "__len__") or len(value) != 2:
        raise ValueError(
            f"{name} is not an (input, target) pair, as in load_task(...).test; "
            f"got {reprlib.repr(value)}"
        )
    pair = cast(Sequence[object], value)
    if pair[1] is None:
        raise ValueError(f"{name} has no answer, so it cannot be scored; its target must be a grid")
    input = validate_grid(pair[0], f"{name}'s input")
    target = validate_grid(pair[1], f"{name}'s target")
    if not isinstance(value, Puzzle):
        return Puzzle(input, target)
    return Puzzle(
        input,
        target,
        task_id=value.task_id,
        split=value.split,
        pair=value.pair,
        resizable=value.resizable,
    )


def compute_fingerprints(puzzle: Puzzle) -> list[int]:
    """Compute the signed 64-bit hashes that identify ``puzzle``.

    Returns:
        Up to two hashes. If the target is known, one is of the grids' shapes and colors, whatever
        their dtype. For a real test pair, one is of ``task_id`` and ``pair``; it is unchanged by
        reflection, recoloring and removal of the target.
    """
    keys = []
    if puzzle.target is not None:
        input = np.asarray(puzzle.input, np.uint8)
        target = np.asarray(puzzle.target, np.uint8)
        distinct_shapes = dict.fromkeys([bytes(input.shape), bytes(target.shape)])
        keys.append(b"".join([*distinct_shapes, input.tobytes(), target.tobytes()]))
    if puzzle.is_real_test:
        keys.append(f"{puzzle.task_id} test {puzzle.pair}".encode(errors="replace"))
    digests = (hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return [int.from_bytes(digest, "little", signed=True) for digest in digests]
