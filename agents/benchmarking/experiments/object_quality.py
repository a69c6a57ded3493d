"""The quality of PnP's object maps, compared with connected components. It needs no PyTorch."""

from collections.abc import Mapping

import traces
from agents.benchmarking.runs import Workspace
from agents.benchmarking.table import Table
from o2arc_gym.io.files import PathLike
from traces.analysis import object_quality

type AnnotatedSets = Mapping[str, list[object_quality.AnnotatedGrid]]
"""Grids with known objects, by the title of their row."""


def measure_object_quality(
    annotations_path: PathLike | None = None, logs_path: PathLike | None = None
) -> Table:
    """Measure each segmentation method's recall and silhouette.

    Without either argument, the grids are generated.

    Args:
        annotations_path: A JSON file of grids and their objects.
        logs_path: Human logs, whose moved selections are the objects.

    Returns:
        One row for each set of grids, and one column for each method.

    Raises:
        ValueError: If a file is invalid, or no log moves a selection.
    """
    annotated_sets = {}
    if annotations_path:
        annotated_sets[str(annotations_path)] = object_quality.read_annotations(annotations_path)
    if logs_path:
        selections = object_quality.extract_moved_selections(traces.read(logs_path))
        if not selections:
            raise ValueError(f"no log in {logs_path} moves a selection")
        annotated_sets[str(logs_path)] = selections
    return _build_quality_table(annotated_sets or _generate_annotated_sets())


def run_study(workspace: Workspace) -> dict[str, Table]:
    """Return the table "objects", for generated grids and for any logs in ``workspace``."""
    annotated_sets = dict(_generate_annotated_sets())
    logs_path = workspace.directory / "logs"
    logs = traces.read(logs_path) if logs_path.exists() else None
    if logs:
        annotated_sets["people's selections"] = object_quality.extract_moved_selections(logs)
    return {"objects": _build_quality_table(annotated_sets)}


def _generate_annotated_sets() -> AnnotatedSets:
    return {
        name: object_quality.generate_annotated_grids(name)
        for name in object_quality.GENERATED_TASKS
    }


def _build_quality_table(annotated_sets: AnnotatedSets) -> Table:
    rows = []
    for title, annotated_grids in annotated_sets.items():
        row = [title, sum(len(annotated.objects) for annotated in annotated_grids)]
        for method in object_quality.METHODS.values():
            quality = object_quality.measure_quality(annotated_grids, method)
            row.append(f"{quality['recall']:.1%} / {quality['silhouette']:.2f}")
        rows.append(row)
    return Table(["grids", "objects", *object_quality.METHODS], rows)
