"""Turn the grid a quarter clockwise."""

from o2arc_gym.grids import Grid
from o2arc_gym.jit import Stream, compiled
from o2arc_gym.symmetry import Symmetry, transform_grid
from o2arc_gym.tasks.drawing import sample_asymmetric_grid
from o2arc_gym.tasks.strategies import build_fixed_expert


@compiled
def rule(grid: Grid) -> Grid:
    """Return ``grid`` rotated clockwise by 90 degrees.

    Raises:
        ValueError: If ``grid`` is not square.
    """
    if grid.shape[0] != grid.shape[1]:
        raise ValueError("the grid is not square")
    return transform_grid(grid, Symmetry.ROTATE)


@compiled
def generate(rng: Stream, height: int, width: int) -> Grid:
    """Sample a square (``height``, ``width``) noise grid that ``rule`` changes."""
    return sample_asymmetric_grid(rng, height, width, Symmetry.ROTATE)


KIND = "geometry"
REAL_TASKS = ("l6aaxglsmb3xpn7gqi",)
EXPERTS = [build_fixed_expert(action_codes) for action_codes in ("r", "or", "yrx")]
SQUARE = True
SYMMETRIES = ("rotate_180",)
