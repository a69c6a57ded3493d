"""A grid with the intermediate results that several features share."""

from functools import cached_property

import numpy as np

from agents.search.grid_ops import DIRECTIONS, cast_ray, find_dominant_color, find_rarest_color
from agents.search.segmentation import build_segmentations, find_dividers
from o2arc_gym.grids import NUM_COLORS, Grid


def build_background_swap(background: int) -> Grid:
    """Return the (10,) colour map that swaps ``background`` with 0. It is its own inverse."""
    color_map = np.arange(NUM_COLORS, dtype=np.uint8)
    color_map[0] = background
    color_map[background] = 0
    return color_map


class Scene:
    """A grid whose background is colour 0, with its segmentations and statistics.

    Args:
        grid: The (H, W) colours, after ``background`` was swapped with 0.
        background: The background's colour in the original grid.

    Attributes:
        color_map: (10,) the value in ``grid`` of each original colour.
        segmentations: The result of ``build_segmentations``.
        color_counts: The (10,) colour histogram of ``grid``.
        ray_colors: By direction name, each cell's nearest foreground colour in that direction.
    """

    def __init__(self, grid: Grid, background: int) -> None:
        self.grid = grid
        self.color_map = build_background_swap(background)
        self.segmentations = build_segmentations(grid)
        self.color_counts = np.bincount(grid.ravel(), minlength=NUM_COLORS)
        self.ray_colors = {
            name: cast_ray(grid, direction) for name, direction in DIRECTIONS.items()
        }

    @cached_property
    def color_roles(self) -> dict[str, int]:
        """Colours selected by a property of the grid, by name; 0 where no colour qualifies."""
        objects = self.segmentations["loose object"]
        color_regions = self.segmentations["colour"]
        object_colors = find_dominant_color(objects.color_counts)
        dominant_color = find_dominant_color(self.color_counts)
        remaining_counts = np.where(np.arange(NUM_COLORS) == dominant_color, 0, self.color_counts)
        objects_per_color = np.bincount(object_colors, minlength=NUM_COLORS)
        region_areas = color_regions.height * color_regions.width
        foreground_colors = self.grid[self.grid > 0].tolist() or [0]
        roles = {
            "the commonest colour": dominant_color,
            "the rarest colour": find_rarest_color(self.color_counts),
            "the second commonest colour": find_dominant_color(remaining_counts),
            "the largest object's colour": object_colors[objects.find_max_label(objects.size)],
            "the smallest object's colour": object_colors[objects.find_max_label(-objects.size)],
            "the colour of most objects": find_dominant_color(objects_per_color),
            "the least spread colour": color_regions.find_max_label(-region_areas),
            "the first colour": foreground_colors[0],
            "the last colour": foreground_colors[-1],
        }
        return {name: int(color) for name, color in roles.items()}

    @cached_property
    def counts(self) -> dict[str, int]:
        """Numbers of cells, colours, objects and panels, by name."""
        objects = self.segmentations["object"]
        color_counts = self.color_counts
        roles = self.color_roles
        divider_rows, divider_cols = find_dividers(self.grid)
        counts = {
            "coloured cells": color_counts[1:].sum(),
            "colours": (color_counts[1:] > 0).sum(),
            "colours with the background": (color_counts > 0).sum(),
            "objects": objects.label_count - 1,
            "loose shapes": self.segmentations["loose shape"].label_count - 1,
            "objects of several cells": (objects.size[1:] > 1).sum(),
            "background cells": color_counts[0],
            "cells of the commonest colour": color_counts[roles["the commonest colour"]],
            "cells of the rarest colour": color_counts[roles["the rarest colour"]],
            "rows of panels": divider_rows.sum() + 1,
            "columns of panels": divider_cols.sum() + 1,
        }
        return {name: int(count) for name, count in counts.items()}
