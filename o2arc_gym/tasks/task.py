"""The definition of a generated task, and the loader of the built-in ones."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import ClassVar

import cloudpickle
import numba
import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import (
    MAX_SIDE,
    Grid,
    GridLike,
    Pair,
    Shape,
    SizeLike,
    format_grid,
    validate_grid,
    validate_int,
    validate_shape,
)
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.tasks import BUILT_IN

Expert = Callable[[Hand], None]
"""Edits a ``Hand``'s input into the target. It is not given the target, and omits ``END``."""
type InputFilter = Callable[[Grid], bool]
"""Returns whether a generated input is accepted, as by a test of its split."""

AXIS_SYMMETRIES = ("reflecty", "reflectx", "rotate_180")
"""The symmetries that map rows to rows, and columns to columns."""
ANY_SYMMETRY = (*AXIS_SYMMETRIES, "transpose", "anti_transpose")
"""All reflections, and the rotation by 180 degrees."""

_MAX_ATTEMPTS = 10_000
_PREVIEW_PAIR_COUNT = 4
_loaded_tasks: dict[str, Task] = {}


@dataclass(frozen=True, kw_only=True)
class Task:
    """A distribution of puzzles, defined by a rule, an input generator and scripted experts.

    Attributes:
        name: Letters, digits and underscores; the middle of the env id.
        rule: Maps a (height, width) uint8 input to its target, without the editor. It raises
            ``ValueError`` for an input outside its domain.
        generate: ``generate(rng, height, width)`` returns one random input.
        experts: The scripted policies that solve the task's puzzles in the editor.
        summary: A one-line description of the rule.
        kind: The Mini-ARC category: movement, colour, objects, counting, geometry or common sense.
        real_tasks: The ids of the Mini-ARC or ARC tasks that follow the same rule.
        size: The default side length of a grid.
        min_side: The minimum side length that ``generate`` supports.
        max_side: The maximum side length that ``generate`` supports.
        square: Whether grids must be square.
        symmetries: The names in ``traces.SYMMETRIES`` that commute with ``rule``.
        compiled: Whether ``rule`` and ``generate`` are ``@compiled``. If so, ``rng`` is a
            ``jit.rng.Stream``; otherwise it is a NumPy ``Generator``.
        version: The version in the env id. Increment it when a change can affect scores.
        resizable: Whether a target's shape may differ from its input's.
    """

    name: str
    rule: Callable[[Grid], Grid]
    generate: Callable[..., Grid]
    experts: Sequence[Expert]
    summary: str = ""
    kind: str = ""
    real_tasks: tuple[str, ...] = ()
    size: int = 5
    min_side: int = 5
    max_side: int = MAX_SIDE
    square: bool = False
    symmetries: tuple[str, ...] = ()
    compiled: bool = False
    version: int = 0
    resizable: ClassVar[bool] = False

    def __reduce__(self) -> tuple[Callable[..., Task], tuple[object, ...]]:
        """Pickle a built-in task by name, and any other task with cloudpickle.

        ``pickle`` cannot serialize closures, or functions that are defined in a notebook.
        """
        if self.is_built_in:
            return load_built_in_task, (f"{self.name}-v{self.version}",)
        return _unpickle_task, (type(self), cloudpickle.dumps(vars(self)))

    @property
    def is_built_in(self) -> bool:
        """Whether this is an unmodified task of this package. Only those skip validation."""
        return self is _loaded_tasks.get(f"{self.name}-v{self.version}")

    @property
    def id(self) -> str:
        """The ``task_id`` of its puzzles and episodes: ``name``, plus ``-v{version}`` if not 0."""
        return f"{self.name}-v{self.version}" if self.version else self.name

    @property
    def env_id(self) -> str:
        """The task's Gymnasium id."""
        return f"O2ARC-{self.name}-v{validate_int(self.version, 'version', 0)}"

    def resolve_shape(self, size: SizeLike | None = None) -> Shape:
        """Resolve ``size`` to a grid shape that the generator supports.

        Args:
            size: A side length or a (height, width) pair. Defaults to ``self.size``.

        Returns:
            The (height, width).

        Raises:
            ValueError: If ``size`` is malformed, or violates ``square``, ``min_side`` or
                ``max_side``.
        """
        height, width = validate_shape(self.size if size is None else size)
        if self.square and height != width:
            raise ValueError(
                f"size is {size!r}, but {self.name} needs a square grid; pass one side length"
            )
        if min(height, width) < self.min_side or max(height, width) > self.max_side:
            raise ValueError(
                f"size is {size!r}, but {self.name} requires side lengths "
                f"from {self.min_side} to {self.max_side}"
            )
        return height, width

    def sample_pair(
        self, stream: NDArray[np.uint64], shape: Shape, input_filter: InputFilter
    ) -> Pair:
        """Sample a validated pair by rejection sampling.

        Args:
            stream: The random state, of shape (1,). It is advanced in place.
            shape: The (height, width) of the input.
            input_filter: Returns whether to accept an input.

        Returns:
            The first accepted input, and its target.

        Raises:
            ValueError: If ``generate`` or ``rule`` returns an invalid grid, or if no input is
                accepted in 10,000 attempts.
        """
        generate = _compile_with_bounds_checks(self.generate) if self.compiled else self.generate
        rng = stream if self.compiled else np.random.default_rng(stream[0])
        grid_name = f"the grid from {self.name}'s generator"
        for _ in range(_MAX_ATTEMPTS):
            grid = validate_grid(generate(rng, *shape), grid_name)
            if grid.shape != shape:
                raise ValueError(f"{grid_name} has shape {grid.shape}; expected {shape}")
            if input_filter(grid):
                if isinstance(rng, np.random.Generator):
                    stream[0] = rng.bit_generator.random_raw()
                return grid, self.compute_target(grid)
        raise ValueError(
            f"{self.name}'s generator returned no input of this split in {_MAX_ATTEMPTS:,} "
            f"attempts at shape {shape}; use a larger size"
        )

    def compute_target(self, input: GridLike) -> Grid:
        """Compute the target of ``input``. The rule runs uncompiled, with bounds checks.

        Args:
            input: Colours of shape (height, width). It is not modified.

        Returns:
            The uint8 target, which has the shape of ``input`` unless the task is ``resizable``.

        Raises:
            ValueError: If ``input`` is invalid or outside the rule's domain, or if the rule
                returns an invalid grid.
        """
        grid = validate_grid(input, "input")
        try:
            target = validate_grid(self.rule(grid.copy()), "the rule's output")
            if target.shape != grid.shape and not self.resizable:
                raise ValueError(f"the rule's output has shape {target.shape}, not {grid.shape}")
        except ValueError as error:
            raise ValueError(
                f"{self.name}'s rule failed on input {format_grid(grid)}: {error}. "
                "Pass an input of this task, or pass a target too"
            ) from None
        return target

    def matches_puzzle(self, puzzle: Puzzle) -> bool:
        """Return whether the rule maps ``puzzle.input`` to ``puzzle.target``."""
        try:
            return np.array_equal(self.compute_target(puzzle.input), puzzle.target)
        except ValueError:
            return False

    def label_puzzle(self, puzzle: Puzzle) -> Puzzle:
        """Return a copy of ``puzzle`` whose ``task_id`` is this task's ``id``."""
        return replace(puzzle, task_id=self.id)

    def run_expert(self, input: GridLike, expert: int = 0) -> list[int]:
        """Run a scripted expert on ``input``.

        Args:
            input: Colours of shape (height, width). It is not modified.
            expert: An index into ``experts``.

        Returns:
            The expert's actions, followed by ``Action.END``.
        """
        hand = Hand(input)
        self.experts[expert](hand)
        return [*hand.actions, int(Action.END)]

    def _repr_png_(self) -> bytes:
        """Render sample pairs for IPython."""
        from o2arc_gym.render.pictures import encode_png, render_task

        stream = np.zeros(1, np.uint64)
        shape = self.resolve_shape()
        pairs = [
            self.sample_pair(stream, shape, lambda grid: True) for _ in range(_PREVIEW_PAIR_COUNT)
        ]
        return encode_png(render_task(pairs, title=f"{self.name}: {self.summary}"))


@cache
def _compile_with_bounds_checks(generate: Callable[..., Grid]) -> Callable[..., Grid]:
    return numba.njit(boundscheck=True, error_model="numpy")(generate)


def load_built_in_task(name: str) -> Task:
    """Import a task module of this package, and build its ``Task``.

    The module's docstring is the task's ``summary``. The module defines ``rule`` and ``generate``,
    and sets any other field of ``Task`` by a constant of the same name in upper case.

    Args:
        name: A key of ``BUILT_IN``, such as "Tetris-v0".

    Returns:
        The task. Every call with the same ``name`` returns the same instance.

    Raises:
        KeyError: If ``name`` is not in ``BUILT_IN``.
    """
    if name not in _loaded_tasks:
        module = importlib.import_module(f"o2arc_gym.tasks.{BUILT_IN[name]}")
        field_values = {
            field.name: getattr(module, field.name.upper())
            for field in fields(Task)
            if hasattr(module, field.name.upper())
        }
        base_name, version = name.split("-v")
        task = Task(
            name=base_name,
            version=int(version),
            summary=module.__doc__ or "",
            rule=module.rule,
            generate=module.generate,
            compiled=True,
            **field_values,
        )
        _loaded_tasks.setdefault(name, task)
    return _loaded_tasks[name]


def _unpickle_task(task_class: type[Task], pickled_fields: bytes) -> Task:
    return task_class(**cloudpickle.loads(pickled_fields))
