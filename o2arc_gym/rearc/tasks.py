"""RE-ARC's tasks at each difficulty level."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from random import Random
from typing import NamedTuple, cast

import numpy as np

from o2arc_gym.grids import NUM_COLORS, Grid, SizeLike
from o2arc_gym.rearc.functions import call_function
from o2arc_gym.rearc.ids import REARC_IDS
from o2arc_gym.sources.pairs import PairTaskSource
from o2arc_gym.tasks.pair_task import PairTask

type _Rows = Sequence[Sequence[int]]


class Level(NamedTuple):
    """A difficulty level.

    Attributes:
        max_difficulty: The upper bound that RE-ARC's generators receive, from 0 to 1.
        side: The side of the frame.
    """

    max_difficulty: float
    side: int


LEVELS = {"easy": Level(max_difficulty=0.2, side=16), "full": Level(max_difficulty=1.0, side=30)}
LOW_YIELD_IDS = {
    "easy": "11852cab 42a50994 91413438 a64e4611 aedd82e4 feca6190",
    "full": "",
}
"""The tasks that generate too few puzzles at each level; ``benchmarks/rearc.py`` finds them."""
_COLORS = frozenset(range(NUM_COLORS))


def load_rearc_tasks(
    tasks: str | Sequence[str] | None = None, level: str | None = None
) -> list[PairTask]:
    """Load RE-ARC tasks.

    Args:
        tasks: Task ids, in a list or separated by spaces or commas. The default is every task that
            is not in ``LOW_YIELD_IDS`` for the level.
        level: "easy", the default, or "full".

    Returns:
        The tasks, in the order of ``tasks`` and without duplicates.

    Raises:
        ValueError: If ``level`` or an id is unknown, or a task is in ``LOW_YIELD_IDS``.
    """
    level = "easy" if level is None else str(level).strip().lower()
    if level not in LEVELS:
        raise ValueError(f"level is {level!r}; expected 'easy' or 'full'")
    if tasks is None:
        task_ids = [task_id for task_id in REARC_IDS if not _has_low_yield(task_id, level)]
    else:
        text = " ".join(map(str, np.ravel(tasks))).lower().replace(",", " ")
        task_ids = list(dict.fromkeys(text.split() or [""]))
        for task_id in task_ids:
            _check_task_id(task_id, level)
    return [build_rearc_task(task_id, level) for task_id in task_ids]


def build_rearc_task(task_id: str, level: str) -> PairTask:
    """Build the task ``task_id`` at ``level``, a key of ``LEVELS``, even if it has a low yield."""
    return PairTask(
        name=task_id,
        generate=partial(_generate_pair, task_id, LEVELS[level].max_difficulty),
        rule=partial(_run_verifier, task_id),
        size=LEVELS[level].side,
        summary=f"RE-ARC, {level}",
        advice="use another level or size",
    )


def create_rearc_source(
    tasks: str | Sequence[str] | None,
    split: str,
    size: SizeLike | None,
    level: str | None = None,
    pool: int | None = None,
) -> PairTaskSource:
    """Create the source of ``O2ARC-ReARC-v0``.

    Args:
        tasks: Task ids, as for ``load_rearc_tasks``.
        split: "train", "test" or "validation".
        size: The side of the frame. None is the level's.
        level: "easy", the default, or "full".
        pool: The pool size, as for ``PairTaskSource``.

    Raises:
        ValueError: If an argument is invalid.
    """
    return PairTaskSource(load_rearc_tasks(tasks, level), split, size, pool)


def _has_low_yield(task_id: str, level: str) -> bool:
    return task_id in LOW_YIELD_IDS[level].split()


def _check_task_id(task_id: str, level: str) -> None:
    if task_id not in REARC_IDS:
        raise ValueError(
            f"RE-ARC has no task {task_id!r}; "
            "expected ids of ARC-AGI-1's training set, such as '007bbfb7'"
        )
    if _has_low_yield(task_id, level):
        usable_levels = [name for name in LEVELS if not _has_low_yield(task_id, name)]
        advice = f"use level={usable_levels[0]!r}" if usable_levels else "remove it from tasks"
        raise ValueError(f"RE-ARC's task {task_id} generates too few {level} puzzles; {advice}")


def _generate_pair(
    task_id: str, max_difficulty: float, rng: np.random.Generator
) -> tuple[_Rows, _Rows] | None:
    """Call a task's generator once. Return None if it fails or gives an invalid grid."""
    python_rng = Random(rng.bit_generator.random_raw())
    result = call_function(f"generate_{task_id}", python_rng, 0, max_difficulty)
    if not result:
        return None
    example = cast(dict[str, _Rows], result)
    pair = example["input"], example["output"]
    return pair if all(map(_is_valid_grid, pair)) else None


def _is_valid_grid(rows: _Rows) -> bool:
    if not rows or not rows[0]:
        return False
    is_rectangular = len(set(map(len, rows))) == 1
    return is_rectangular and _COLORS.issuperset(chain(*rows))


def _run_verifier(task_id: str, input_grid: Grid) -> _Rows | None:
    """Return the target that a task's verifier computes, or None if it fails."""
    rows = tuple(map(tuple, input_grid.tolist()))
    return cast(_Rows | None, call_function(f"verify_{task_id}", rows))
