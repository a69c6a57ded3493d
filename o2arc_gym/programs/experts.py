"""The conversion of a program to a ``Task``, with experts that execute it in the editor."""

from functools import cache, partial

from o2arc_gym.actions import Action, Mode
from o2arc_gym.editor import Hand
from o2arc_gym.programs.grammar import DIRECTION_OFFSETS, Program, Selector
from o2arc_gym.programs.puzzles import apply_program, find_selected_color, generate_pair
from o2arc_gym.symmetry import Symmetry
from o2arc_gym.tasks.task import Task


def _execute_object_operation(program: Program, hand: Hand) -> None:
    """Paint, erase or move the objects that ``program`` selects."""
    if program.selector == Selector.ALL:
        while not set(hand.grid.flat) <= {0, program.paint_color}:
            if hand.hold_next_object() and hand.grid[hand.cursor] != program.paint_color:
                hand.fill(program.paint_color)
        return
    selected_color = find_selected_color(program, hand.grid)
    while hand.hold_next_object():
        if hand.grid[hand.cursor] == selected_color:
            break
    if program.move_direction:
        hand.shift(*DIRECTION_OFFSETS[program.move_direction])
    else:
        hand.fill(program.paint_color)


def _execute_program(
    program: Program, hand: Hand, *, pen_first: bool = False, select_first: bool = False
) -> None:
    """Edit the input of ``hand`` into the output of ``program``.

    Args:
        program: The program to execute.
        hand: The editor to act in.
        pen_first: Whether to set the pen before selecting an object.
        select_first: Whether to select the whole canvas before the symmetry, instead of only
            for the shift.
    """
    if pen_first:
        hand.pick(program.paint_color)
    if program.selector:
        _execute_object_operation(program, hand)
    if program.symmetry or program.shift_direction:
        hand.release()
        if select_first:
            hand.press(Action.NEXT_OBJECT)
        hand.press(*Symmetry(program.symmetry).actions)
    if program.shift_direction:
        if hand.mode == Mode.POINT:
            hand.press(Action.NEXT_OBJECT)
        hand.shift(*DIRECTION_OFFSETS[program.shift_direction])


@cache
def build_program_task(program: Program) -> Task:
    """Build the ``Task`` of ``program``, which is named ``str(program)`` and has three experts."""
    expert = partial(_execute_program, program)
    return Task(
        name=str(program),
        rule=partial(apply_program, program),
        generate=lambda rng, height, width: generate_pair(program, rng, height)[0],
        experts=(expert, partial(expert, pen_first=True), partial(expert, select_first=True)),
        square=True,
    )
