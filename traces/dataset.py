"""A sequence of episodes, stored as flat arrays."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from o2arc_gym.actions import Action
from o2arc_gym.editor import replay_episodes
from o2arc_gym.evaluation.evaluation_envs import Wrappers
from o2arc_gym.families import DRAW
from o2arc_gym.grids import (
    EMPTY,
    BoolArray,
    FloatArray,
    Grid,
    IntArray,
    Observation,
    Shape,
    build_canvas_mask,
    validate_int,
)
from o2arc_gym.io.files import PathLike, atomic_write
from o2arc_gym.puzzles import Puzzle, compute_fingerprints
from o2arc_gym.registry import Recipe
from traces import storage
from traces.columns import Columns, SupportsToEpisode, build_columns, concatenate_ranges
from traces.dataset_info import DatasetInfo
from traces.episode import Episode
from traces.sampling.transitions import TransitionOptions, Transitions

type EpisodeIndex = int | np.integer
type EpisodeSelection = slice | list[int] | NDArray[np.integer] | BoolArray

_CELLS_PER_BLOCK = 1 << 22


class ReplayedEpisodes(NamedTuple):
    """N episodes, replayed in the smallest (H, W) frame that contains them all.

    Attributes:
        indices: (N,) int64, their indices in the dataset.
        lengths: (N,) int64, the number T of actions in each.
        targets: (N, H, W) uint8, padded with ``EMPTY``.
        actions: The concatenated int64 actions, T for each episode.
        observations: The concatenated observations, T + 1 for each episode.
    """

    indices: IntArray
    lengths: IntArray
    targets: Grid
    actions: IntArray
    observations: Observation

    @property
    def observation_indices(self) -> IntArray:
        """For each action, the index of the observation that precedes it."""
        return np.arange(len(self.actions)) + np.repeat(np.arange(len(self.lengths)), self.lengths)


class Dataset(Sequence[Episode]):
    """A read-only sequence of N episodes.

    An integer index gives an ``Episode``. A slice, a list of indices or a mask gives a ``Dataset``.

    Args:
        episodes: Episodes, logs, another dataset, or ``Columns``.
        info: The metadata. By default, that of ``episodes`` if it is a dataset.

    Attributes:
        columns: The episodes' arrays.
        info: The metadata.
        lengths: (N,) int64, the number of actions in each episode.
        extents: (N, 2) int64, the height and width of each episode's observations.
        first_steps: (N,) int64, the index of each episode's first action in ``columns.actions``.

    Raises:
        ValueError: If an item of ``episodes`` is neither an episode nor a log.
    """

    def __init__(
        self,
        episodes: Iterable[Episode | SupportsToEpisode] | Columns,
        info: DatasetInfo | None = None,
    ) -> None:
        if isinstance(episodes, Dataset):
            info = info or episodes.info
            episodes = episodes.columns
        columns = episodes if isinstance(episodes, Columns) else build_columns(episodes)
        self.columns: Columns = columns
        self.info: DatasetInfo = self._reconcile_draw_recipes(info or DatasetInfo())
        self.lengths: IntArray = columns.lengths
        self.extents: IntArray = np.maximum(columns.shapes, columns.frames[:, None])
        self._segment_sizes = {  # of each episode in the concatenated columns
            "inputs": columns.shapes.prod(axis=1),
            "targets": columns.target_shapes.prod(axis=1),
            "actions": columns.lengths,
            "starts": columns.start_sizes,
        }
        self._segment_offsets = {
            name: np.cumsum(sizes) - sizes for name, sizes in self._segment_sizes.items()
        }
        self.first_steps: IntArray = self._segment_offsets["actions"]

    def _reconcile_draw_recipes(self, info: DatasetInfo) -> DatasetInfo:
        """Return ``info`` with only Draw's recipes if all episodes are Draw's, or none if none is.

        Samplers, agents and exports detect goal-conditioned data by its recipes. A list of episodes
        has no recipes, and a slice of a join inherits those of every part.
        """
        if not len(self.columns.lengths):
            return info
        is_draw = self.is_draw
        if not is_draw.any():
            recipes = [recipe for recipe in info.recipes if recipe.env_id != DRAW.env_id]
        elif is_draw.all():
            recipes = [recipe for recipe in info.recipes if recipe.env_id == DRAW.env_id]
            recipes = recipes or _infer_draw_recipes(self.columns)
        else:
            return info
        return replace(info, recipes=tuple(recipes))

    def _get_segment(self, name: str, index: EpisodeIndex) -> np.ndarray:
        """Return a view of episode ``index`` in the concatenated column ``name``."""
        offset = self._segment_offsets[name][index]
        return getattr(self.columns, name)[offset : offset + self._segment_sizes[name][index]]

    def _gather_column(self, name: str, selection: EpisodeSelection) -> np.ndarray:
        """Return the entries of column ``name`` that belong to the episodes in ``selection``."""
        if name in self._segment_sizes:
            selection = concatenate_ranges(
                self._segment_offsets[name][selection], self._segment_sizes[name][selection]
            )
        return getattr(self.columns, name)[selection]

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"<Dataset {self.info.name}: {len(self):,} episodes, {self.lengths.sum():,} steps>"

    @overload
    def __getitem__(self, index: EpisodeIndex) -> Episode: ...
    @overload
    def __getitem__(self, index: EpisodeSelection) -> Dataset: ...
    def __getitem__(self, index: EpisodeIndex | EpisodeSelection) -> Episode | Dataset:
        if isinstance(index, int | np.integer):
            return Episode.from_puzzle(
                self.get_puzzle(index),
                self._get_segment("actions", index),
                source=str(self.columns.sources[index]),
                repairs=self.columns.repairs[index],
                start=self.get_start_snapshot(index),
                frame=self.columns.frames[index],
            )
        columns = Columns(*(self._gather_column(name, index) for name in Columns._fields))
        name = self.info.name.removesuffix(" (part)") + " (part)"
        return Dataset(columns, replace(self.info, name=name))

    def get_puzzle(self, index: EpisodeIndex) -> Puzzle:
        """Return the puzzle of episode ``index``, without constructing the episode."""
        columns = self.columns
        target_cells = self._get_segment("targets", index)
        is_withheld = target_cells[0] == EMPTY
        return Puzzle(
            self._get_segment("inputs", index).reshape(columns.shapes[index]),
            None if is_withheld else target_cells.reshape(columns.target_shapes[index]),
            task_id=str(columns.task_ids[index]),
            split=str(columns.splits[index]),
            pair=int(columns.pairs[index]),
            resizable=bool(columns.frames[index]),
        )

    def get_start_snapshot(self, index: EpisodeIndex) -> NDArray[np.int8]:
        """Return ``Episode.start`` of episode ``index``, without constructing the episode."""
        return self._get_segment("starts", index)

    @overload
    def transitions(self, **options: Unpack[TransitionOptions]) -> Transitions[Observation]: ...
    @overload
    def transitions(
        self, wrappers: Wrappers, **options: Unpack[TransitionOptions]
    ) -> Transitions[Observation | np.ndarray]: ...
    def transitions(
        self, wrappers: Wrappers = (), **options: Unpack[TransitionOptions]
    ) -> Transitions[Observation] | Transitions[Observation | np.ndarray]:
        """Create a sampler of the dataset's transitions.

        Args:
            wrappers: This package's observation wrappers, innermost first.
            **options: ``n_step``, ``discount``, ``hindsight`` and ``seed``; see ``Transitions``.

        Returns:
            An object with ``sample``, which is also a map-style dataset for a ``DataLoader``.

        Raises:
            ValueError: If ``Transitions`` rejects the dataset or an argument.
        """
        return Transitions(self, wrappers, **options)

    def __add__(self, other: Dataset) -> Dataset:
        return Dataset.join([self, other])

    @staticmethod
    def join(datasets: Iterable[Dataset]) -> Dataset:
        """Concatenate one or more ``datasets``. Of several, only ``info.recipes`` is kept."""
        parts = list(datasets)
        if len(parts) == 1:
            return parts[0]
        arrays_by_column = zip(*(part.columns for part in parts), strict=True)
        columns = Columns(*map(np.concatenate, arrays_by_column))
        recipes = {repr(recipe): recipe for part in parts for recipe in part.info.recipes}
        return Dataset(columns, DatasetInfo(recipes=tuple(recipes.values())))

    def split_by_task(self, test_share: float = 0.2, seed: int = 0) -> tuple[Dataset, Dataset]:
        """Split the episodes into two datasets that have no task in common.

        Args:
            test_share: The fraction of the tasks to hold out. Each part gets at least one task.
            seed: The seed that selects the held-out tasks.

        Returns:
            The training dataset and the test dataset.

        Raises:
            ValueError: If there are fewer than two tasks, or ``test_share`` is not in (0, 1).
        """
        task_ids = np.unique(self.columns.task_ids)
        if len(task_ids) < 2 or not 0 < test_share < 1:
            raise ValueError(
                f"cannot hold out test_share={test_share!r} of {len(task_ids)} tasks; "
                "expected at least 2 tasks, and 0 < test_share < 1"
            )
        test_count = np.clip(round(test_share * len(task_ids)), 1, len(task_ids) - 1)
        rng = np.random.default_rng(validate_int(seed, "seed", 0))
        is_test = np.isin(self.columns.task_ids, rng.permutation(task_ids)[:test_count])
        return self[~is_test], self[is_test]

    def without_answers(self) -> Dataset:
        """Return a copy in which unrewarded episodes withhold their target and its shape."""
        shapes = np.where(self.successes[:, None], self.columns.target_shapes, self.columns.shapes)
        areas = shapes.prod(axis=1)
        targets = np.full(areas.sum(), EMPTY, np.uint8)
        targets[np.repeat(self.successes, areas)] = self._gather_column("targets", self.successes)
        return Dataset(self.columns._replace(targets=targets, target_shapes=shapes), self.info)

    def fingerprints(self) -> IntArray:
        """Compute the sorted, unique int64 fingerprints of the puzzles.

        Assign them to a policy's ``seen``, and ``evaluate`` excludes its training puzzles.
        """
        fingerprints = (
            fingerprint
            for index in range(len(self))
            for fingerprint in compute_fingerprints(self.get_puzzle(index))
        )
        return np.unique(np.fromiter(fingerprints, np.int64))

    def digest(self) -> str:
        """Compute the SHA-256 hash of ``columns``, in hexadecimal. It ignores ``info``."""
        hasher = hashlib.sha256()
        for column in self.columns:
            if column.dtype.kind == "U":  # a slice keeps its parent's string width
                hasher.update(repr(column.tolist()).encode())
            else:
                hasher.update(column.tobytes())
        return hasher.hexdigest()

    def replay_in_blocks(self) -> Iterator[ReplayedEpisodes]:
        """Replay every episode, in blocks of one observation shape and about 4 million cells."""
        for shape in np.unique(self.extents, axis=0):
            indices = np.flatnonzero((self.extents == shape).all(axis=1))
            block_ids = np.cumsum(self.lengths[indices] + 1) * shape.prod() // _CELLS_PER_BLOCK
            for block_indices in np.split(indices, np.flatnonzero(np.diff(block_ids)) + 1):
                yield self.replay_episodes(block_indices)

    def replay_episodes(self, indices: IntArray) -> ReplayedEpisodes:
        """Replay the episodes at ``indices``, which may repeat, and return their observations."""
        lengths = self.lengths[indices]
        height, width = self.extents[indices].max(axis=0).tolist()
        inputs, targets = self.build_padded_grids(indices, (height, width))
        actions = self._gather_column("actions", indices).astype(np.int64)
        observations = replay_episodes(
            inputs,
            actions,
            lengths,
            self._gather_column("starts", indices),
            self.columns.start_sizes[indices],
            self.columns.frames[indices],
        )
        return ReplayedEpisodes(
            indices=indices,
            lengths=lengths,
            targets=targets,
            actions=actions,
            observations=observations,
        )

    def build_padded_grids(self, indices: IntArray, frame: Shape) -> tuple[Grid, Grid]:
        """Pad the inputs and targets of some episodes with ``EMPTY``.

        Args:
            indices: (N,) int64, the episodes.
            frame: The output's (H, W), which must contain every grid.

        Returns:
            The inputs and the targets, each (N, H, W) uint8.
        """
        inputs, targets = np.full((2, len(indices), *frame), EMPTY, np.uint8)
        input_mask = build_canvas_mask(self.columns.shapes[indices], frame)
        target_mask = build_canvas_mask(self.columns.target_shapes[indices], frame)
        inputs[input_mask] = self._gather_column("inputs", indices)
        targets[target_mask] = self._gather_column("targets", indices)
        return inputs, targets

    @property
    def resizable(self) -> bool:
        """Whether any episode uses a resizable editor."""
        return bool(self.columns.frames.any())

    @property
    def is_draw(self) -> BoolArray:
        """For each episode, whether it is from ``O2ARC-Draw-v0``, and so needs a hindsight goal."""
        is_generated = self.columns.pairs < 0  # a task file may also be named "Draw"
        return is_generated & (self.columns.task_ids == DRAW.name)

    @property
    def terminated(self) -> BoolArray:
        """For each episode, whether its last action is ``Action.END``."""
        return self.columns.actions[self.first_steps + self.lengths - 1] == Action.END

    @cached_property
    def successes(self) -> BoolArray:
        """For each episode, whether it terminates on its target."""
        ends_on_target = np.zeros(len(self), bool)
        for block in self.replay_in_blocks():
            last_grids = block.observations["grid"][np.cumsum(block.lengths + 1) - 1]
            ends_on_target[block.indices] = (last_grids == block.targets).all(axis=(1, 2))
        return ends_on_target & self.terminated

    @property
    def rewards(self) -> FloatArray:
        """The float32 reward of every step, concatenated in episode order."""
        rewards = np.zeros(self.lengths.sum(), np.float32)
        rewards[self.first_steps + self.lengths - 1] = self.successes
        return rewards

    def normalized_score(self, success_rate: float) -> float:
        """Convert a success rate to D4RL's scale: 0 for the random policy, 100 for the expert.

        Args:
            success_rate: A fraction from 0 to 1.

        Returns:
            The normalized score.

        Raises:
            ValueError: If ``info.reference_scores`` has no "expert" score above its "random" one.
        """
        scores = self.info.reference_scores
        if scores.get("expert", 0) <= scores.get("random", 0):
            raise ValueError(
                f"{self.info.name} has no range of reference scores: {scores}; "
                "expected an 'expert' score above the 'random' score"
            )
        return 100 * (success_rate - scores["random"]) / (scores["expert"] - scores["random"])

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write an ``.npz`` file atomically, which ``traces.load_file`` or ``numpy.load`` reads.

        Args:
            path: The output file.
            overwrite: Whether to replace an existing file.

        Raises:
            FileExistsError: If ``path`` exists and ``overwrite`` is false.
            ValueError: If the arrays exceed 4 GB.
        """
        with atomic_write(path, overwrite) as file:
            self.write(file)

    def write(self, file: BinaryIO) -> None:
        """Write the same bytes as ``save`` to the open binary ``file``."""
        storage.write_dataset(file, self.columns, self.successes, self.info)


def load_file(path: PathLike) -> Dataset:
    """Load a dataset that ``Dataset.save`` or ``o2arc dataset make`` wrote.

    Args:
        path: The ``.npz`` file, in any format version.

    Returns:
        The validated dataset.

    Raises:
        FileNotFoundError: If ``path`` is not a file.
        PermissionError: If the file is not readable.
        ValueError: If the file is corrupt, too large, or from a later release.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"there is no dataset file {path}")
    try:
        columns, info = storage.read_dataset(path)
        return Dataset(columns, info)
    except PermissionError:
        raise
    except Exception as error:  # each decoder raises its own exception types for a corrupt archive
        raise ValueError(f"cannot read {path} as a dataset from Dataset.save: {error}") from None


def _infer_draw_recipes(columns: Columns) -> list[Recipe]:
    """Return one Draw recipe for each combination of split and grid shape in ``columns``."""
    return [
        Recipe.from_name(DRAW.env_id, split=split or None, size=shape)
        for split in np.unique(columns.splits).tolist()
        for shape in np.unique(columns.shapes[columns.splits == split], axis=0).tolist()
    ]
