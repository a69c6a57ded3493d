"""Keep only the top of each bar, in orange."""

from functools import partial

from o2arc_gym.actions import Action
from o2arc_gym.editor import Hand
from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled
from o2arc_gym.tasks.drawing import create_black_grid, sample_bar_grid, sample_other_color
from o2arc_gym.tasks.strategies import CELL_ORDERS, CellOrder, build_paint_expert

_ORANGE = 7


@compiled
def rule(grid: Grid) -> Grid:
    """Return a black grid with orange at the top non-black cell of each column of ``grid``."""
    output = create_black_grid(grid.shape[0], grid.shape[1])
    for col in range(grid.shape[1]):
        for row in range(grid.shape[0]):
            if grid[row, col]:
                output[row, col] = _ORANGE
                break
    return output


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) grid of bars in one colour other than orange."""
    return sample_bar_grid(rng, height, width, sample_other_color(rng, _ORANGE))


def _erase_then_paint(hand: Hand, order: CellOrder) -> None:
    """Fill the whole canvas with black, and then paint the orange cells in ``order``."""
    hand.press(Action.NEXT_OBJECT, Action.FILL, Action.SELECT)
    paint_cells = build_paint_expert(rule, order)
    paint_cells(hand)


KIND = "geometry"
REAL_TASKS = ("l6aei8s9pjo8fioevd",)
EXPERTS = [partial(_erase_then_paint, order=order) for order in CELL_ORDERS]
SYMMETRIES = ("reflecty",)
