"""Mirror the grid top to bottom."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled
from o2arc_gym.symmetry import Symmetry, transform_grid
from o2arc_gym.tasks.drawing import any_picture
from o2arc_gym.tasks.strategies import pressing
from o2arc_gym.tasks.task import MIRRORS


@compiled
def rule(grid: Grid) -> Grid:
    """Reverse each column."""
    return transform_grid(grid, Symmetry.REFLECTX)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Any picture that the rule changes."""
    return any_picture(rng, height, width, Symmetry.REFLECTX)


KIND = "geometry"
REAL_TASKS = ("l6ab2g1dkofxrxht5h",)
EXPERTS = [pressing(keys) for keys in ("x", "ox", "yxy")]
SYMMETRIES = MIRRORS
