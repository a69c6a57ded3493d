"""Connected components of a grid: the baseline segmentations that PnP is compared with."""

import numpy as np
import scipy  # imports the slow `ndimage` lazily, on first use

from o2arc_gym.grids import Grid, IntArray


def label_components(
    grid: Grid, include_diagonals: bool = False, any_color: bool = False
) -> IntArray:
    """Label the connected components of the non-black cells.

    Args:
        grid: Shape (H, W).
        include_diagonals: Whether to use 8-connectivity instead of 4-connectivity.
        any_color: Whether adjacent cells of different colors are connected.

    Returns:
        Shape (H, W): 0 on black cells, and component labels from 1 elsewhere.
    """
    labels = np.zeros(grid.shape, int)
    structure = np.ones((3, 3)) if include_diagonals else None
    is_colored = grid > 0
    masks = [is_colored] if any_color else [grid == color for color in np.unique(grid[is_colored])]
    for mask in masks:
        mask_labels, _ = scipy.ndimage.label(mask, structure)
        labels[mask] = mask_labels[mask] + labels.max()
    return labels
