"""The segmentation quality of PnP (the paper's Appendix D) and of connected components."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import silhouette_score

from o2arc_gym.arc.files import MAX_FILE_BYTES
from o2arc_gym.families import PROGRAMS
from o2arc_gym.grids import BoolArray, Grid
from o2arc_gym.io.documents import parse_grid, parse_int, parse_list, parse_object, read_json
from o2arc_gym.io.files import PathLike
from o2arc_gym.objects.components import label_components
from o2arc_gym.objects.push_pull import pnp
from o2arc_gym.registry import create_source
from traces.logs.log import Log

type SegmentationMethod = Callable[[Grid], NDArray[np.integer]]
"""A function from a grid to its (H, W) cluster labels, with 0 for the background."""

GENERATED_TASKS = ("Tetris", "Gravity", PROGRAMS.name)
"""The tasks whose generators draw objects one at a time, so that the objects are known."""
METHODS: dict[str, SegmentationMethod] = {
    "PnP": pnp,
    "4-connected": label_components,
    "8-connected": partial(label_components, include_diagonals=True),
}
_MOVING_TOOLS = ("move", "rotate", "rotate_back", "reflecty", "reflectx")


class AnnotatedGrid(NamedTuple):
    """A grid and its ground-truth objects.

    Attributes:
        grid: (H, W) uint8.
        objects: An (H, W) boolean mask for each known object.
    """

    grid: Grid
    objects: list[BoolArray]


def measure_quality(
    annotated_grids: list[AnnotatedGrid], method: SegmentationMethod
) -> dict[str, float]:
    """Score a segmentation method against ground-truth objects.

    Args:
        annotated_grids: The grids and their objects.
        method: The method, such as a value of ``METHODS``.

    Returns:
        "recall", the fraction of the objects that equal one cluster exactly; and "silhouette",
        the mean of scikit-learn's score on the cells' (row, col) over the grids for which it is
        defined, or NaN if there are none.
    """
    exact_matches = []
    silhouettes = []
    for grid, objects in annotated_grids:
        labels = method(grid)
        exact_matches += [np.array_equal(labels == labels[mask][0], mask) for mask in objects]
        if 1 < labels.max() < np.count_nonzero(labels):
            silhouettes.append(silhouette_score(np.argwhere(labels), labels[labels > 0]))
    return {
        "recall": float(np.mean(exact_matches)),
        "silhouette": float(np.mean(silhouettes or [np.nan])),
    }


def generate_annotated_grids(task: str, count: int = 500) -> list[AnnotatedGrid]:
    """Generate test inputs with their objects.

    Args:
        task: One of ``GENERATED_TASKS``.
        count: The number of grids.

    Returns:
        The grids. Each colour is one object, except that each of Gravity's dots is an object.
    """
    annotated_grids = []
    for grid, target in create_source(task, split="test").sample(count):
        cell_indices = np.arange(grid.size).reshape(grid.shape)
        objects = []
        for color in np.unique(grid[grid > 0]):
            if task == "Gravity" and color not in target:
                objects += [cell_indices == index for index in cell_indices[grid == color]]
            else:
                objects.append(grid == color)
        annotated_grids.append(AnnotatedGrid(grid, objects))
    return annotated_grids


def extract_moved_selections(logs: Iterable[Log]) -> list[AnnotatedGrid]:
    """Collect the selections that participants moved, rotated or reflected, as objects.

    Args:
        logs: The logs. Only those with ``source="human"`` are used.

    Returns:
        One entry for each distinct grid and selection, whose object is the nonzero selected cells.
    """
    selections: dict[bytes, AnnotatedGrid] = {}
    for log in logs:
        if log.source != "human":
            continue
        for previous, event in pairwise(log.events):
            if event.tool not in _MOVING_TOOLS or event.tool == previous.tool or not event.box:
                continue
            top, left, bottom, right = event.box
            grid = previous.grid
            rows, cols = np.indices(grid.shape)
            mask = (grid > 0) & (rows.clip(top, bottom) == rows) & (cols.clip(left, right) == cols)
            if mask.any():
                selections[grid.tobytes() + mask.tobytes()] = AnnotatedGrid(grid, [mask])
    return list(selections.values())


def read_annotations(path: PathLike) -> list[AnnotatedGrid]:
    """Read a file of annotated grids.

    Args:
        path: A JSON list of objects with "grid" and "objects". The latter has the grid's shape,
            and contains each cell's object number, or 0 for none.

    Returns:
        One entry for each record.

    Raises:
        ValueError: If the file is malformed or too large, or annotates no object.
    """
    records = parse_list(read_json(Path(path), MAX_FILE_BYTES), str(path))
    annotated_grids = [
        _parse_annotation(record, f"record {number} of {path}")
        for number, record in enumerate(records, 1)
    ]
    if not any(annotation.objects for annotation in annotated_grids):
        raise ValueError(f"{path} marks no object; expected a nonzero number in some 'objects'")
    return annotated_grids


def _parse_annotation(record: object, name: str) -> AnnotatedGrid:
    fields = parse_object(record, name)
    grid = parse_grid(fields.get("grid"), f"the grid in {name}")
    rows = parse_list(fields.get("objects"), f"objects in {name}")
    label_rows = [parse_list(row, name) for row in rows if row]
    height, width = grid.shape
    if [len(row) for row in label_rows] != [width] * height:
        raise ValueError(
            f"{name} has objects of another shape than its grid; expected {height}x{width}"
        )
    labels = np.array([[parse_int(cell or 0, name) for cell in row] for row in label_rows], float)
    return AnnotatedGrid(grid, [labels == label for label in np.unique(labels) if label])
