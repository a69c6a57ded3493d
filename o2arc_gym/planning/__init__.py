"""Plan short solutions for any pair of grids. The planner reads the target, so it is no agent."""

from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor
from o2arc_gym.grids import Grid, GridLike, validate_grid
from o2arc_gym.planning.beam import run_beam_search
from o2arc_gym.planning.greedy import estimate_total_steps, plan_greedily
from o2arc_gym.planning.reshaping import generate_reshapings, make_fixed_editor

_MAX_RESHAPINGS = 3  # only those with the lowest estimated cost get a complete plan


def plan(input: GridLike, target: GridLike) -> list[Action]:
    """Find a short action sequence that transforms ``input`` into ``target``, deterministically.

    Args:
        input: The initial grid, shape (H, W).
        target: The final grid, of any shape.

    Returns:
        Actions that end in ``END``. If the shapes differ, they need a resizable editor; otherwise
        they work in both a fixed and a resizable one.

    Raises:
        ValueError: If ``input`` or ``target`` is not a valid grid.

    >>> [action.name for action in plan([[1, 2], [3, 4]], [[3, 1], [4, 2]])]
    ['ROTATE', 'END']
    """
    input_grid = validate_grid(input, "input")
    target_grid = validate_grid(target, "target")
    editor = Editor(input_grid, resizable=input_grid.shape != target_grid.shape)
    return [*map(Action, plan_from_editor(editor, target_grid)), Action.END]


def plan_from_editor(editor: Editor, target: Grid) -> list[int]:
    """Find a short action sequence from the current state of ``editor`` to ``target``.

    Args:
        editor: An editor in any state. It is not modified.
        target: A validated grid that has the canvas's shape, or fits a resizable editor's frame.

    Returns:
        The action values, without a final ``END``.
    """
    target = target.copy()  # kernels would be recompiled for a read-only array
    if not editor.frame:
        greedy_plan = plan_greedily(editor, target, allow_start=True)
        return _shorten_plan(editor, target, greedy_plan, allow_start=True)
    reshapings = sorted(
        generate_reshapings(editor, target), key=lambda hand: estimate_total_steps(hand, target)
    )
    greedy_plans = {
        hand: plan_greedily(make_fixed_editor(hand), target, allow_start=False)
        for hand in reshapings[:_MAX_RESHAPINGS]
    }
    best_hand = min(greedy_plans, key=lambda hand: len(hand.actions) + len(greedy_plans[hand]))
    remaining_actions = _shorten_plan(
        make_fixed_editor(best_hand), target, greedy_plans[best_hand], allow_start=False
    )
    return best_hand.actions + remaining_actions


def _shorten_plan(editor: Editor, target: Grid, actions: list[int], allow_start: bool) -> list[int]:
    """Return a plan shorter than ``actions`` if beam search finds one, and else ``actions``."""
    return run_beam_search(editor, target, len(actions) - 1, allow_start) or actions
