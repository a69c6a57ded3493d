"""Calling a solver on one test input, and converting its return value to grids."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from o2arc_gym.grids import MAX_SIDE, Grid, Pair, validate_grid

type Solver = Callable[[list[Pair], Grid], object]
"""A function from (demonstrations, test input) to one grid or an iterable of grids."""


@dataclass(frozen=True)
class Answer:
    """A solver's output for one test input.

    Attributes:
        grids: The valid attempts, in order.
        error: The exception that the solver raised, and why each other attempt is invalid.
    """

    grids: list[Grid]
    error: str = ""


def call_solver(
    solver: Solver, demonstrations: Sequence[Pair], input: Grid, attempts: int
) -> Answer:
    """Call ``solver`` on copies of the grids, and validate its first ``attempts`` attempts.

    Args:
        solver: Returns one grid, or an iterable of grids, as nested sequences, arrays or tensors.
        demonstrations: The task's (input, output) pairs.
        input: The test input.
        attempts: How many attempts count. An invalid one counts too.

    Returns:
        The answer. An exception or ``sys.exit`` in the solver is recorded in its ``error``, and
        attempts that a generator yielded before it are kept.
    """
    pairs = [(np.array(source), np.array(target)) for source, target in demonstrations]
    items: list[object] = []
    errors = []
    try:
        for item in _convert_to_iterable(solver(pairs, np.array(input))):
            items.append(_copy_as_lists(item))
            # Rows may be the rows of a single grid, so they are read past the attempt limit.
            limit = max(MAX_SIDE + 1, attempts) if all(map(_is_row, items)) else attempts
            if len(items) >= limit:
                break
    except (Exception, SystemExit) as error:
        errors.append(f"{type(error).__name__}: {error}")
    if not items:
        return Answer([], errors[0] if errors else "the solver returned no grid")
    if not errors and all(map(_is_row, items)):  # The solver returned a single grid.
        items = [items]
    grids = []
    for number, item in enumerate(items[:attempts], 1):
        try:
            grids.append(validate_grid(item, f"attempt {number}").copy())
        except ValueError as error:
            errors.append(str(error))
        except Exception as error:  # raised by the object's own conversion to an array
            errors.append(f"attempt {number} is not a grid: {type(error).__name__}: {error}")
    return Answer(grids, "; ".join(errors))


def _convert_to_iterable(return_value: object) -> Iterable[object]:
    if return_value is None:
        return []
    return return_value if isinstance(return_value, Iterable) else [return_value]


def _copy_as_lists(value: object, depth: int = 2) -> object:
    """Copy an attempt, because a generator may reuse its buffer for the next one.

    Unlike ``np.asarray``, ``tolist`` accepts tensors on any device and with gradients.
    """
    if hasattr(value, "tolist"):
        return value.tolist()
    if depth and isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_copy_as_lists(element, depth - 1) for element in value]
    return value


def _is_row(item: object) -> bool:
    return isinstance(item, list) and bool(item) and all(map(np.isscalar, item))
