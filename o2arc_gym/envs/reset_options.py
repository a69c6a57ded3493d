"""Validation of the ``options`` of ``reset`` that select puzzles."""

from collections.abc import Mapping, Sequence

import numpy as np

from o2arc_gym.grids import Grid, GridLike, IntArray, validate_grid
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import PuzzleTable, Source


def select_puzzles(
    source: Source, options: Mapping[str, GridLike | None], env_count: int
) -> tuple[PuzzleTable, IntArray]:
    """Resolve the puzzles that the options of ``reset`` select.

    Args:
        source: The env's source.
        options: Either "puzzle", or "input" with an optional "target" and "task_id". Each value
            but "task_id" is one for all envs, or a batch with one per env.
        env_count: The number of envs.

    Returns:
        A table of puzzles, and each env's index into it, of shape (env_count,).

    Raises:
        ValueError: If an option is unknown or invalid, or a puzzle does not fit the source's frame.
    """
    if options.keys() == {"puzzle"} and source.puzzles:
        indices = np.asarray(options["puzzle"])
        last_index = len(source.puzzles) - 1
        is_valid = indices.dtype.kind in "iu" and ((indices >= 0) & (indices <= last_index)).all()
        if not is_valid or indices.shape not in ((), (env_count,)):
            raise ValueError(
                f"puzzle is {options['puzzle']!r}; expected an index from 0 to {last_index}, "
                "or one index per env"
            )
        return source.puzzle_table, np.broadcast_to(indices, env_count)
    if "input" not in options or options.keys() - {"input", "target", "task_id"}:
        raise ValueError(
            f"options has the keys {sorted(options)}; expected 'input', optionally with 'target', "
            "'task_id' and 'start', or 'puzzle' if the env has a finite list of puzzles"
        )
    inputs = _validate_grid_batch(options["input"], "input", env_count)
    task_id = str(options.get("task_id", ""))
    target_option = options.get("target")
    targets: Grid | Sequence[None] = [None]
    if target_option is not None:
        targets = _validate_grid_batch(target_option, "target", env_count)
    if not source.padded:
        source.check_grid_shape(inputs[0], "input")
    puzzles = [
        source.complete_puzzle(
            Puzzle(inputs[row % len(inputs)], targets[row % len(targets)], task_id)
        )
        for row in range(max(len(inputs), len(targets)))
    ]
    return source.convert_to_table(puzzles), np.arange(env_count) % len(puzzles)


def _validate_grid_batch(value: object, name: str, env_count: int) -> Grid:
    """Return ``value`` as grids of shape (1, H, W) or (env_count, H, W)."""
    grids = validate_grid(value, name, batch=True)
    if grids.ndim == 3 and len(grids) != env_count:
        raise ValueError(
            f"{name} has {len(grids)} grids; expected one grid, or a batch of {env_count}, "
            "one per env"
        )
    return grids.reshape(-1, *grids.shape[-2:])
