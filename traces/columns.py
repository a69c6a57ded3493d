"""The flat arrays in which a dataset stores its episodes."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.grids import EMPTY, Grid, IntArray
from o2arc_gym.io.documents import check_size
from traces.episode import Episode

MAX_BYTES = 4_000_000_000
"""The maximum total size of a dataset's arrays."""


class SupportsToEpisode(Protocol):
    """An object that converts to an episode, such as a ``Log``."""

    def to_episode(self) -> Episode:
        """Return the equivalent episode."""


class Columns(NamedTuple):
    """The arrays of N episodes. Grids, actions and snapshots are concatenated in episode order.

    The field names are the keys of a dataset file, and the field order determines its hash.

    Attributes:
        shapes: (N, 2) int64, the height and width of each input.
        lengths: (N,) int64, the number of actions in each episode.
        inputs: The uint8 cells of the inputs, in row-major order.
        targets: The uint8 cells of the targets. A withheld target is all ``EMPTY``, and has the
            input's shape.
        actions: The uint8 actions.
        sources: (N,) str, each ``Episode.source``.
        repairs: (N,) int64, each ``Episode.repairs``.
        task_ids: (N,) str, each ``Episode.task_id``.
        splits: (N,) str, each ``Episode.split``.
        pairs: (N,) int64, each ``Episode.pair``.
        start_sizes: (N,) int64, the size of each initial snapshot; 0 unless it is a fragment's.
        starts: The int8 initial snapshots.
        target_shapes: (N, 2) int64, the height and width of each target.
        frames: (N,) int64, the side of each resizable editor's frame; 0 for a fixed editor.
    """

    shapes: IntArray
    lengths: IntArray
    inputs: Grid
    targets: Grid
    actions: NDArray[np.uint8]
    sources: NDArray[np.str_]
    repairs: IntArray
    task_ids: NDArray[np.str_]
    splits: NDArray[np.str_]
    pairs: IntArray
    start_sizes: IntArray
    starts: NDArray[np.int8]
    target_shapes: IntArray
    frames: IntArray

    def check_size(self, times: float = 1) -> None:
        """Check that the arrays are small enough to be saved.

        Args:
            times: A factor on their size, to check a dataset that is estimated from a sample.

        Raises:
            ValueError: If the scaled size exceeds ``MAX_BYTES``.
        """
        check_size("the dataset", int(times * sum(column.nbytes for column in self)), MAX_BYTES)


def build_columns(items: Iterable[Episode | SupportsToEpisode]) -> Columns:
    """Pack episodes into arrays, one at a time, so that a generator's episodes can be freed.

    Args:
        items: Episodes or logs.

    Returns:
        Their arrays.

    Raises:
        ValueError: If an item is neither an episode nor convertible to one.
    """
    buffers: dict[str, bytearray] = defaultdict(bytearray)
    integers: dict[str, list[int]] = defaultdict(list)
    strings: dict[str, list[str]] = defaultdict(list)
    for item in items:
        episode = item.to_episode() if hasattr(item, "to_episode") else item
        if not isinstance(episode, Episode):
            raise ValueError(
                f"episodes contains an item of type {type(item).__name__}; "
                "expected episodes or logs"
            )
        target = np.full_like(episode.input, EMPTY) if episode.target is None else episode.target
        buffers["inputs"] += episode.input.tobytes()
        buffers["targets"] += target.tobytes()
        buffers["actions"] += episode.actions.astype(np.uint8).tobytes()
        buffers["starts"] += episode.start.tobytes()
        integers["shapes"].extend(episode.input.shape)
        integers["target_shapes"].extend(target.shape)
        integers["lengths"].append(len(episode))
        integers["repairs"].append(episode.repairs)
        integers["pairs"].append(episode.pair)
        integers["start_sizes"].append(len(episode.start))
        integers["frames"].append(episode.frame)
        strings["sources"].append(episode.source)
        strings["task_ids"].append(episode.task_id)
        strings["splits"].append(episode.split)
    return Columns(
        shapes=np.array(integers["shapes"], np.int64).reshape(-1, 2),
        lengths=np.array(integers["lengths"], np.int64),
        inputs=np.array(buffers["inputs"], np.uint8),
        targets=np.array(buffers["targets"], np.uint8),
        actions=np.array(buffers["actions"], np.uint8),
        sources=np.array(strings["sources"], str),
        repairs=np.array(integers["repairs"], np.int64),
        task_ids=np.array(strings["task_ids"], str),
        splits=np.array(strings["splits"], str),
        pairs=np.array(integers["pairs"], np.int64),
        start_sizes=np.array(integers["start_sizes"], np.int64),
        starts=np.frombuffer(buffers["starts"], np.int8),
        target_shapes=np.array(integers["target_shapes"], np.int64).reshape(-1, 2),
        frames=np.array(integers["frames"], np.int64),
    )


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Concatenate ``arange(start, start + length)`` for each of ``starts`` and ``lengths``.

    >>> concatenate_ranges(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    output_offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - output_offsets, lengths)
