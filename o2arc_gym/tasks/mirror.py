"""Mirror the grid left to right."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled
from o2arc_gym.symmetry import Symmetry, transform_grid
from o2arc_gym.tasks.drawing import sample_asymmetric_grid
from o2arc_gym.tasks.strategies import build_fixed_expert
from o2arc_gym.tasks.task import AXIS_SYMMETRIES


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` with each row reversed."""
    return transform_grid(grid, Symmetry.REFLECTY)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a (``height``, ``width``) noise grid that ``rule`` changes."""
    return sample_asymmetric_grid(rng, height, width, Symmetry.REFLECTY)


KIND = "geometry"
REAL_TASKS = ("l699qy8cyl67x9b0h3h",)
EXPERTS = [build_fixed_expert(action_codes) for action_codes in ("y", "oy", "xyx")]
SYMMETRIES = AXIS_SYMMETRIES
