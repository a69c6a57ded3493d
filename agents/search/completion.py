"""Sources that inpaint a grid from its symmetries, or from copies of a template shape."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from agents.search.features import Feature, Features
from agents.search.grid_ops import SYMMETRIES, find_dominant_color, overlay_grids, shift_grid
from agents.search.scene import Scene
from o2arc_gym.grids import EMPTY, NUM_COLORS, Grid, IntArray
from o2arc_gym.jit import kernel, offset_pointer
from o2arc_gym.symmetry import Symmetry

INPAINTED_SOURCE_NAME = "the hidden part, by symmetry"
# The identity aligns a grid with itself only at a nonzero offset, which is a translation.
_SYMMETRIES_WITH_TRANSLATION = {"shifts": Symmetry.IDENTITY, **SYMMETRIES}
_MAX_ALIGNMENTS = 24
_MAX_COPIES = 40


class _Alignment(NamedTuple):
    """A transformed template at an offset in a grid.

    Attributes:
        score: The matching foreground cells, minus twice the mismatching cells.
        symmetry: The transform that is applied to the template.
        top: The grid row of the transformed template's first row. It may be negative.
        left: The grid column of its first column. It may be negative.
    """

    score: int
    symmetry: Symmetry
    top: int
    left: int

    def render_template(self, template: Grid, shape: tuple[int, ...]) -> Grid:
        """Return a grid of ``shape`` with ``template`` at this alignment, padded with ``EMPTY``."""
        return _paste_template(self.symmetry.apply_to_grid(template), self.top, self.left, shape)


def generate_completion_sources(scene: Scene) -> Features:
    """Yield (H, W) grids that complete ``scene`` by symmetry or by copying a shape."""
    yield from _generate_occlusion_sources(scene)
    yield from _generate_symmetry_completions(scene.grid)
    yield from _generate_denoised_sources(scene.grid)
    yield from _generate_template_copies(scene)


def _generate_occlusion_sources(scene: Scene) -> Features:
    """Treat each colour in turn as an occluder, and inpaint its cells from the other cells."""
    grid = scene.grid
    inpainted_by_color: dict[int, Grid] = {}
    scores: dict[int, int] = {}
    for color in np.flatnonzero(scene.color_counts).tolist():
        masked_grid = np.where(grid == color, EMPTY, grid)
        alignments = _find_self_alignments(masked_grid, _MAX_ALIGNMENTS // 2)
        best_score = alignments[0].score if alignments else 0
        alignments = [
            alignment
            for alignment in alignments
            if alignment.score > 2 and 8 * alignment.score >= best_score
        ]
        inpainted = _inpaint_grid(masked_grid, alignments[:_MAX_ALIGNMENTS], pass_count=2)
        inpainted_by_color[color] = np.where(inpainted == EMPTY, grid, inpainted)
        has_changed = (inpainted_by_color[color] != grid).any()
        scores[color] = best_score if has_changed else 0
    occluder = max(scores, key=scores.__getitem__)
    yield Feature(INPAINTED_SOURCE_NAME, 6, inpainted_by_color[occluder])
    for color in range(NUM_COLORS):
        inpainted = inpainted_by_color.get(scene.color_map[color], grid)
        yield Feature(f"what colour {color} hides", 9, inpainted)


def _generate_symmetry_completions(grid: Grid) -> Features:
    """Inpaint the background from the foreground, under each set of symmetries."""
    foreground = np.where(grid == 0, EMPTY, grid)
    alignments = _find_self_alignments(foreground, 2)
    symmetry_sets: dict[str, list[Symmetry]] = {
        name: [symmetry]
        for name, symmetry in _SYMMETRIES_WITH_TRANSLATION.items()
        if symmetry != Symmetry.ROTATE_BACK
    }
    symmetry_sets["both mirrors"] = [Symmetry.REFLECTX, Symmetry.REFLECTY]
    symmetry_sets["all turns"] = list(SYMMETRIES.values())
    for name, symmetries in symmetry_sets.items():
        # A translation has an inverse with the same score, and extends by one period per pass.
        is_translation = symmetries == [Symmetry.IDENTITY]
        alignments_per_symmetry = 2 if is_translation else 1
        selected = []
        for symmetry in symmetries:
            matching = [alignment for alignment in alignments if alignment.symmetry == symmetry]
            selected += matching[:alignments_per_symmetry]
        completed = _inpaint_grid(foreground, selected, pass_count=8 if is_translation else 3)
        yield Feature(f"completed by {name}", 7, completed % EMPTY)


def _generate_denoised_sources(grid: Grid) -> Features:
    """Take a majority vote over the grid's approximate self-alignments."""
    alignments = _find_self_alignments(grid, _MAX_ALIGNMENTS, max_mismatches=grid.size // 5)
    translations = [item for item in alignments if item.symmetry == Symmetry.IDENTITY]
    reflections = [item for item in alignments if item.symmetry != Symmetry.IDENTITY]
    groups = {"repeats": translations[:_MAX_ALIGNMENTS], "mirror images": reflections[:3]}
    for name, group in groups.items():
        images = [alignment.render_template(grid, grid.shape) for alignment in group]
        votes = (np.stack([grid, *images])[..., None] == np.arange(NUM_COLORS)).sum(0)
        yield Feature(f"the vote of its {name}", 7, votes.argmax(-1))
        yield Feature(f"the colour of its {name}", 8, find_dominant_color(votes))


def _generate_template_copies(scene: Scene) -> Features:
    """Copy the shape with the most colours, and then the most cells, onto the other shapes."""
    grid = scene.grid
    shapes = scene.segmentations["loose shape"]
    colors_per_shape = (shapes.color_counts > 0).sum(1)
    template_label = shapes.find_max_label(colors_per_shape * grid.size + shapes.size)
    is_template = shapes.labels == template_label
    template = np.where(is_template, grid, EMPTY)[shapes.get_bounding_box(template_label)]
    remainder = np.where(is_template, 0, grid)
    symmetry_sets = {
        "copies": [Symmetry.IDENTITY],
        "turned copies": list(_SYMMETRIES_WITH_TRANSLATION.values()),
    }
    for name, symmetries in symmetry_sets.items():
        copies = _paste_matching_copies(remainder, template, symmetries)
        yield Feature(f"{name} of the main shape, where they fit", 7, copies)

    centered = np.zeros_like(grid)
    recolored = np.zeros_like(grid)
    is_other_shape = shapes.is_valid & (np.arange(shapes.label_count) != template_label)
    for label in np.flatnonzero(is_other_shape)[:_MAX_COPIES]:
        top = shapes.top[label] + (shapes.height[label] - template.shape[0]) // 2
        left = shapes.left[label] + (shapes.width[label] - template.shape[1]) // 2
        copy = _paste_template(template, top, left, grid.shape) % EMPTY
        color = find_dominant_color(shapes.color_counts[label])
        centered = overlay_grids(centered, copy)
        recolored = overlay_grids(recolored, np.where(copy > 0, color, 0))
    yield Feature("the main shape, centred on the others", 7, centered)
    yield Feature("the main shape, centred on the others in their colour", 8, recolored)


def _paste_matching_copies(grid: Grid, template: Grid, symmetries: Sequence[Symmetry]) -> Grid:
    """Greedily draw ``template`` on a blank grid, wherever it matches ``grid``'s foreground.

    A copy is skipped if an earlier copy already covers one of the foreground cells that it matches.
    """
    foreground = np.where(grid == 0, EMPTY, grid)
    alignments = []
    for symmetry in symmetries:
        alignments += _find_alignments(foreground, template, symmetry, _MAX_COPIES)
    alignments.sort(key=attrgetter("score"), reverse=True)
    copies = np.zeros_like(grid)
    for alignment in alignments[: 2 * _MAX_COPIES]:
        copy = alignment.render_template(template, grid.shape) % EMPTY
        if not ((copies > 0) & (copy > 0) & (grid > 0)).any():
            copies = overlay_grids(copies, copy)
    return copies


def _inpaint_grid(grid: Grid, alignments: list[_Alignment], pass_count: int) -> Grid:
    """Fill the ``EMPTY`` cells of ``grid`` from its image under each alignment in turn."""
    for alignment in alignments * pass_count:
        is_missing = grid == EMPTY
        if not is_missing.any():
            break
        grid = np.where(is_missing, alignment.render_template(grid, grid.shape), grid)
    return grid


def _paste_template(template: Grid, top: int, left: int, shape: tuple[int, ...]) -> Grid:
    """Return a grid of ``shape`` with ``template`` at (top, left), padded with ``EMPTY``."""
    # The XOR swaps 0 with EMPTY, which turns shift_grid's zero padding into EMPTY.
    empty = np.uint8(EMPTY)
    return shift_grid(template ^ empty, -top, -left, shape) ^ empty


def _find_self_alignments(grid: Grid, max_count: int, max_mismatches: int = 0) -> list[_Alignment]:
    """Find about ``max_count`` nontrivial self-alignments per symmetry, by decreasing score."""
    alignments = []
    for symmetry in _SYMMETRIES_WITH_TRANSLATION.values():
        is_identity = symmetry == Symmetry.IDENTITY
        count = max_count + 1 if is_identity else max_count  # one more for the zero offset
        for alignment in _find_alignments(grid, grid, symmetry, count, max_mismatches):
            if not is_identity or alignment.top or alignment.left:
                alignments.append(alignment)
    return sorted(alignments, key=attrgetter("score"), reverse=True)


def _find_alignments(
    grid: Grid, template: Grid, symmetry: Symmetry, max_count: int, max_mismatches: int = 0
) -> list[_Alignment]:
    """Find the best offsets of a transformed template, down to a quarter of the best score."""
    image = np.array(symmetry.apply_to_grid(template), order="C")
    scores = _score_offsets(np.array(grid, order="C"), image, max_mismatches)
    indices = np.flatnonzero(scores >= max(int(scores.max()) // 4, 1))
    indices = indices[np.argsort(-scores.flat[indices], kind="stable")[:max_count]]
    offsets = np.transpose(np.unravel_index(indices, scores.shape)) + 1 - image.shape
    return [
        _Alignment(score, symmetry, top, left)
        for score, (top, left) in zip(scores.flat[indices].tolist(), offsets.tolist(), strict=True)
    ]


@kernel
def _score_offsets(grid: Grid, template: Grid, max_mismatches: int) -> IntArray:
    """Cross-correlate a template with a grid, ignoring cells that are ``EMPTY`` in either.

    Args:
        grid: C-contiguous (H, W) colours.
        template: C-contiguous (h, w) colours.
        max_mismatches: An offset with more mismatching cells scores 0.

    Returns:
        (H + h - 1, W + w - 1) non-negative scores, as in ``_Alignment``. Offset (top, left) is at
        index (top + h - 1, left + w - 1).
    """
    height, width = grid.shape
    template_height, template_width = template.shape
    scores = np.zeros((height + template_height - 1, width + template_width - 1), np.int64)
    for top in range(1 - template_height, height):
        for left in range(1 - template_width, width):
            match_count = 0
            mismatch_count = 0
            first_col = max(left, 0)
            for row in range(max(top, 0), min(top + template_height, height)):
                grid_row = offset_pointer(grid, row * width + first_col)
                template_row = offset_pointer(
                    template, (row - top) * template_width + first_col - left
                )
                # Adding booleans keeps this loop branch-free, so that it vectorizes.
                for col in range(min(left + template_width, width) - first_col):
                    color = grid_row[col]
                    template_color = template_row[col]
                    is_known = (color != EMPTY) & (template_color != EMPTY)
                    match_count += is_known & (color == template_color) & (color > 0)
                    mismatch_count += is_known & (color != template_color)
                if mismatch_count > max_mismatches:
                    break
            if mismatch_count <= max_mismatches:
                score = max(match_count - 2 * mismatch_count, 0)
                scores[top + template_height - 1, left + template_width - 1] = score
    return scores
