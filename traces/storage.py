"""The dataset file: a compressed ``.npz`` archive, which ``docs/formats.md`` specifies."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from o2arc_gym.actions import NUM_ACTIONS, Action
from o2arc_gym.editor.snapshots import are_snapshots_valid
from o2arc_gym.grids import EMPTY, MAX_SIDE, BoolArray
from o2arc_gym.io.documents import check_size, parse_json
from traces.columns import MAX_BYTES, Columns
from traces.dataset_info import DatasetInfo
from traces.episode import SOURCES

FORMAT_VERSION = 2
_MAX_UNCOMPRESSED_BYTES = MAX_BYTES * 11 // 10  # the columns, plus headers and metadata
_MAX_INT64 = 2**63 - 1


def write_dataset(
    file: BinaryIO, columns: Columns, successes: BoolArray, info: DatasetInfo
) -> None:
    """Write a dataset file. Equal datasets give equal bytes.

    Args:
        file: A binary file that is open for writing.
        columns: The arrays of N episodes.
        successes: (N,) bool, stored for readers that do not replay the episodes.
        info: The dataset's metadata.

    Raises:
        ValueError: If ``columns`` exceeds ``MAX_BYTES``.
    """
    columns.check_size()
    np.savez_compressed(
        file,
        format_version=FORMAT_VERSION,
        info=json.dumps(info.to_json()),
        successes=successes,
        **columns._asdict(),
    )


def read_dataset(path: Path) -> tuple[Columns, DatasetInfo]:
    """Read and validate a dataset file of any format version up to ``FORMAT_VERSION``.

    Args:
        path: The file.

    Returns:
        The arrays and the metadata.

    Raises:
        ValueError: If the file is too large, is from a later release, or has invalid arrays.
            A corrupt archive may also raise the errors of ``zipfile``, ``zlib`` or NumPy.
    """
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        uncompressed_size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        check_size("the uncompressed archive", uncompressed_size, _MAX_UNCOMPRESSED_BYTES)
        version = int(archive["format_version"])
        if version > FORMAT_VERSION:
            raise ValueError(
                f"format_version is {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade o2arc-gym"
            )
        arrays = dict(archive)
        info_record = parse_json(str(archive["info"]), "info")
    arrays = _migrate_arrays(arrays, version)
    columns = Columns(**{name: arrays[name] for name in Columns._fields})
    _check_columns(columns)
    return columns, DatasetInfo.from_json(info_record)


def _migrate_arrays(arrays: Mapping[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    """Return ``arrays`` with defaults for the columns that older files lack."""
    migrated = dict(arrays)
    zeros = np.zeros(arrays["lengths"].size, np.int64)
    if version == 1:  # it has no puzzle provenance and no fragments
        migrated["splits"] = np.full(len(zeros), "")
        migrated["pairs"] = zeros - 1
        migrated["start_sizes"] = zeros
        migrated["starts"] = np.zeros(0, np.int8)
    if "target_shapes" not in arrays and "frames" not in arrays:  # every editor is fixed
        migrated["target_shapes"] = arrays["shapes"]
        migrated["frames"] = zeros
    return migrated


def _check_columns(columns: Columns) -> None:
    """Raise ``ValueError`` for arrays that the compiled editor cannot replay safely."""

    def check_column(name: str, dtype: type, shape: tuple[int, ...], low: int, high: int) -> None:
        column = getattr(columns, name)
        if column.dtype != dtype or column.shape != shape:
            raise ValueError(
                f"{name} is {column.dtype} {column.shape}; expected {np.dtype(dtype)} {shape}"
            )
        if column.size and not low <= column.min() <= column.max() <= high:
            raise ValueError(
                f"{name} has values from {column.min()} to {column.max()}; expected {low} to {high}"
            )

    count = columns.lengths.size
    check_column("lengths", np.int64, (count,), low=1, high=columns.actions.size)
    check_column("shapes", np.int64, (count, 2), low=1, high=MAX_SIDE)
    check_column("repairs", np.int64, (count,), low=0, high=_MAX_INT64)
    check_column("pairs", np.int64, (count,), low=-1, high=_MAX_INT64)
    check_column("actions", np.uint8, (int(columns.lengths.sum()),), low=0, high=NUM_ACTIONS - 1)
    check_column("target_shapes", np.int64, (count, 2), low=1, high=MAX_SIDE)
    check_column("frames", np.int64, (count,), low=0, high=MAX_SIDE)
    _check_frames(columns)
    input_cell_count = int(columns.shapes.prod(axis=1).sum())
    target_cell_count = int(columns.target_shapes.prod(axis=1).sum())
    check_column("inputs", np.uint8, (input_cell_count,), low=0, high=EMPTY - 1)
    check_column("targets", np.uint8, (target_cell_count,), low=0, high=EMPTY)
    check_column("start_sizes", np.int64, (count,), low=0, high=columns.starts.size)
    snapshot_size = int(columns.start_sizes.sum())
    check_column("starts", np.int8, (snapshot_size,), low=-MAX_SIDE, high=2 * MAX_SIDE)
    _check_episode_contents(columns)
    _check_string_columns(columns)


def _check_frames(columns: Columns) -> None:
    fits_frame = np.maximum(columns.shapes, columns.target_shapes).max(axis=1) <= columns.frames
    has_equal_shapes = (columns.shapes == columns.target_shapes).all(axis=1)
    is_valid = np.where(columns.frames > 0, fits_frame, has_equal_shapes)
    if not is_valid.all():
        index = is_valid.argmin()
        raise ValueError(
            f"episode {index} does not fit its frame: shapes is {columns.shapes[index]}, "
            f"target_shapes is {columns.target_shapes[index]} and frames is "
            f"{columns.frames[index]}; expected sides within the frame, or equal shapes if it is 0"
        )


def _check_episode_contents(columns: Columns) -> None:
    if columns.starts.size and not are_snapshots_valid(
        columns.starts, columns.start_sizes, columns.shapes, columns.frames
    ):
        raise ValueError("starts contains a snapshot that is not a valid editor state")
    areas = columns.target_shapes.prod(axis=1)
    is_withheld = columns.targets == EMPTY
    is_first_cell_withheld = is_withheld[np.cumsum(areas) - areas]
    if (is_withheld != np.repeat(is_first_cell_withheld, areas)).any():
        raise ValueError(
            f"targets contains a partly withheld grid; expected all or no cells equal to {EMPTY}"
        )
    last_steps = np.cumsum(columns.lengths) - 1
    if np.delete(columns.actions == Action.END, last_steps).any():
        raise ValueError("actions continues after `end`; expected `end` only as a last action")


def _check_string_columns(columns: Columns) -> None:
    count = columns.lengths.size
    for name in ("sources", "task_ids", "splits"):
        column = getattr(columns, name)
        if column.dtype.kind != "U" or column.shape != (count,):
            raise ValueError(f"{name} is {column.dtype} {column.shape}; expected {count} strings")
    is_known = np.isin(columns.sources, SOURCES)
    if not is_known.all():
        unknown_source = str(columns.sources[is_known.argmin()])
        raise ValueError(f"sources contains {unknown_source!r}; expected one of {SOURCES}")
