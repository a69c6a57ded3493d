"""Random pictures, each with a goal that is a number of random strokes away."""

from typing import override

import numpy as np

from o2arc_gym.draw.strokes import apply_random_stroke, generate_picture
from o2arc_gym.editor.rules import reset_state
from o2arc_gym.editor.state import GRID, States, allocate_states, get_plane
from o2arc_gym.editor.tools import MAX_LOG_ENTRIES
from o2arc_gym.families import DRAW
from o2arc_gym.grids import Grid, IntArray, Shape, SizeLike, validate_int
from o2arc_gym.jit import are_bytes_equal, copy_bytes, get_row_pointer, kernel, offset_pointer
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import Source, Streams, write_grid
from o2arc_gym.sources.splits import SPLITS, matches_split_index, validate_split
from o2arc_gym.tasks.task import Task

MAX_STROKES = 64


def _reject_input(grid: Grid) -> Grid:
    raise ValueError("its targets are random goals, not a function of the input")


_TASK = Task(
    name=DRAW.name,
    rule=_reject_input,
    generate=generate_picture,
    experts=(),
    min_side=4,
    compiled=True,
)


class DrawSource(Source):
    """The puzzles of ``O2ARC-Draw-v0``.

    Args:
        split: "train", "test" or "validation".
        size: A side or a (height, width) pair, at least 4. The default is 5.
        strokes: The number of random strokes that produce the goal; by default 1. The goal may be
            reachable in fewer.

    Raises:
        ValueError: If ``split`` or ``size`` is invalid, or ``strokes`` is not from 1 to 64.
    """

    tasks = (_TASK,)
    shows_target = True

    def __init__(
        self, split: str = "train", size: SizeLike | None = None, strokes: int | None = None
    ) -> None:
        self.split = validate_split(split)
        self.frame = _TASK.resolve_shape(size)
        self.strokes = 1 if strokes is None else validate_int(strokes, "strokes")
        if self.strokes > MAX_STROKES:
            raise ValueError(f"strokes is {strokes}; the limit is {MAX_STROKES}")

    @override
    def draw_puzzles(
        self, rows: IntArray, streams: Streams, inputs: Grid, targets: Grid, task_index: IntArray
    ) -> None:
        """Generate a picture and a different goal for each of ``rows``, in place."""
        scratch_state = allocate_states(1, self.frame)[0]
        scratch_log = np.empty(MAX_LOG_ENTRIES, np.int64)
        split_index = SPLITS.index(self.split)
        _generate_puzzles(
            rows, streams, inputs, targets, split_index, self.strokes, scratch_state, scratch_log
        )

    @override
    def get_demonstrations(self, shape: Shape) -> list[list[Puzzle]]:
        """Raise ``ValueError``, since there is no rule to demonstrate."""
        raise ValueError(f"{DRAW.env_id} shows its goal, and has no demonstrations")


@kernel
def _generate_puzzles(
    rows: IntArray,
    streams: Streams,
    inputs: Grid,
    targets: Grid,
    split_index: int,
    stroke_count: int,
    scratch_state: States,
    scratch_log: IntArray,
) -> None:
    state = offset_pointer(scratch_state, 0)
    accepted_count = 0
    while accepted_count < len(rows):
        row = rows[accepted_count]
        rng = offset_pointer(streams, row)
        grid = generate_picture(rng, inputs.shape[1], inputs.shape[2])
        if not matches_split_index(grid, split_index):
            continue
        write_grid(inputs, row, grid)
        input_cells = get_row_pointer(inputs, row)
        target_cells = get_row_pointer(targets, row)
        reset_state(state, input_cells)
        for _ in range(stroke_count):
            scratch_log[0] = 0
            apply_random_stroke(rng, state, offset_pointer(scratch_log, 0), len(scratch_state))
        copy_bytes(target_cells, get_plane(state, GRID), grid.size)
        if not are_bytes_equal(target_cells, input_cells, grid.size):
            accepted_count += 1
