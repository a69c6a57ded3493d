"""The grammar of programs: an object operation, a symmetry and a shift, each of them optional."""

import zlib
from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import product
from typing import NamedTuple

from o2arc_gym.actions import SHIFTS
from o2arc_gym.grids import NUM_COLORS
from o2arc_gym.symmetry import Symmetry

DIRECTION_NAMES = ("", *(action.name.lower() for action in SHIFTS))
"""The name of each direction index. Index 0 means no movement."""
DIRECTION_OFFSETS = ((0, 0), *SHIFTS.values())
"""The (row, col) offset of each direction index."""


class Selector(IntEnum):
    """The objects that a program operates on. ``FIRST`` and ``LAST`` use row-major order."""

    NONE = 0
    LARGEST = 1
    SMALLEST = 2
    FIRST = 3
    LAST = 4
    COLOR = 5
    ALL = 6


# Selectors with few programs get high weights, so that selectors are about equally likely.
_SELECTOR_WEIGHTS: dict[int, int] = {Selector.NONE: 180, Selector.COLOR: 1, Selector.ALL: 18}
_DEFAULT_SELECTOR_WEIGHT = 9


class Program(NamedTuple):
    """A program as plain integers, so that kernels can take an array of programs.

    Attributes:
        selector: The ``Selector`` of the objects to operate on.
        selected_color: The colour that ``Selector.COLOR`` selects; otherwise 0.
        paint_color: The new colour of the selected objects, unless they move. 0 erases them.
        move_direction: The direction index in which the selected object moves by one cell.
        symmetry: The ``Symmetry`` that is then applied to the grid.
        shift_direction: The direction index in which the grid finally shifts by one cell.
    """

    selector: int
    selected_color: int = 0
    paint_color: int = 0
    move_direction: int = 0
    symmetry: int = 0
    shift_direction: int = 0

    def __str__(self) -> str:
        """Return the program's name, which is its task id and determines its split."""
        parts = []
        if self.selector:
            parts.append(self._format_object_operation())
        if self.symmetry:
            parts.append(Symmetry(self.symmetry).name.lower())
        if self.shift_direction:
            parts.append(f"shift {DIRECTION_NAMES[self.shift_direction]}")
        return ", ".join(parts)

    def _format_object_operation(self) -> str:
        if self.selected_color:
            selection = f"colour {self.selected_color}"
        else:
            selection = Selector(self.selector).name.lower()
        if self.move_direction:
            return f"move {selection} {DIRECTION_NAMES[self.move_direction]}"
        if self.paint_color:
            return f"paint {selection} {self.paint_color}"
        return f"erase {selection}"

    @property
    def split(self) -> str:
        """The split: "test" for one program in five, by a hash of the name, and else "train".

        No two programs compute the same function, so the splits share no function.
        """
        return "train" if zlib.crc32(str(self).encode()) % 5 else "test"

    @property
    def weight(self) -> int:
        """The relative sampling weight, which balances the selectors and favours short programs."""
        weight = _SELECTOR_WEIGHTS.get(self.selector, _DEFAULT_SELECTOR_WEIGHT)
        is_erasure = self.selector and not self.paint_color and not self.move_direction
        if is_erasure:
            weight *= 3
        if not self.symmetry:
            weight *= 3
        if not self.shift_direction:
            weight *= 4
        return weight


def _generate_object_programs() -> Iterator[Program]:
    """Yield every program without a symmetry or a shift, starting with the empty program."""
    colors = range(1, NUM_COLORS)
    yield Program(int(Selector.NONE))
    for color in colors:
        yield Program(int(Selector.ALL), paint_color=color)
    erasures = [Program(selector) for selector in range(Selector.LARGEST, Selector.COLOR)]
    erasures += [Program(int(Selector.COLOR), selected_color=color) for color in colors]
    for erasure in erasures:
        yield erasure
        for color in colors:
            if color != erasure.selected_color:
                yield erasure._replace(paint_color=color)
        for direction in range(1, len(DIRECTION_OFFSETS)):
            yield erasure._replace(move_direction=direction)


@cache
def list_programs(split: str) -> list[Program]:
    """List the non-empty programs of a split.

    Args:
        split: "train" or "test".

    Returns:
        The programs, in a fixed order. The list is cached, so callers must not modify it.
    """
    combinations = product(_generate_object_programs(), Symmetry, range(len(DIRECTION_OFFSETS)))
    programs = (
        object_program._replace(symmetry=int(symmetry), shift_direction=direction)
        for object_program, symmetry, direction in combinations
    )
    return [program for program in programs if any(program) and program.split == split]
