"""The palette: black, the input's colors in order of appearance, then the rest ascending."""

import numpy as np

from o2arc_gym.grids import EMPTY, NUM_COLORS, Grid, validate_grid
from o2arc_gym.jit import Pointer, inlined, kernel, offset_pointer, to_int64


def compute_palettes(inputs: Grid) -> Grid:
    """Compute the palette of each input grid.

    Args:
        inputs: Shape (N, H, W), optionally padded with ``EMPTY``.

    Returns:
        Shape (N, 10), uint8: the colors in the order in which ``NEXT_COLOR`` selects them.

    Raises:
        ValueError: If ``inputs`` has an invalid shape or color.
    """
    grids = validate_grid(inputs, "input", batch=True, max_value=EMPTY)
    palettes = np.empty((len(grids), NUM_COLORS + 1), np.uint8)
    _write_palettes(grids.reshape(len(grids), -1), palettes)
    return palettes[:, :NUM_COLORS]


@inlined
def write_palette(input: Pointer, cell_count: int, palette: Pointer) -> None:
    """Write the palette of the first ``cell_count`` cells of ``input`` to ``palette``.

    ``palette`` must have 11 bytes: each color is written before it is tested for being new.
    """
    palette[0] = 0
    color_count = 1
    used_color_mask = 1 | 1 << EMPTY
    for index in range(cell_count + NUM_COLORS):  # the input's cells, then the colors 0 to 9
        color = to_int64(input[index]) if index < cell_count else index - cell_count
        palette[color_count] = color
        color_count += ~used_color_mask >> color & 1
        used_color_mask |= 1 << color


@kernel
def _write_palettes(inputs: Grid, palettes: Grid) -> None:
    """Write the palettes of ``inputs``, shape (N, H * W), to ``palettes``, shape (N, 11)."""
    cell_count = inputs.shape[1]
    for index in range(len(inputs)):
        input = offset_pointer(inputs, index * cell_count)
        write_palette(input, cell_count, offset_pointer(palettes, index * palettes.shape[1]))
