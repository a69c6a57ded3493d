"""Conversion of datasets to and from Minari."""

import json
import os
import re
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, cast

import gymnasium as gym
import numpy as np
from tqdm.auto import tqdm

from o2arc_gym.editor import replay_episode
from o2arc_gym.envs.single import O2ARCEnv
from o2arc_gym.grids import EMPTY, Grid, GridLike, pad_or_crop, unpad, validate_grid
from o2arc_gym.io.extras import require_package
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.registry import RECIPE_ARGUMENTS, Recipe
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.sources.source import Source
from traces.dataset import Dataset
from traces.dataset_info import DatasetInfo
from traces.episode import Episode
from traces.recipes import check_no_goals, resolve_export_source

if TYPE_CHECKING:
    from minari import EpisodeData, MinariDataset
    from minari.data_collector import EpisodeBuffer

_PROVENANCE_FIELDS = ("source", "repairs", "task_id", "split", "pair", "frame")
_ROOT_VARIABLE = "MINARI_DATASETS_PATH"
_ROOT_LOCK = threading.Lock()
"""Held while reading or overriding ``_ROOT_VARIABLE``, which all threads share."""


class _Provenance(TypedDict, total=False):
    """The arguments of ``Episode`` that Minari has no field for."""

    source: str
    repairs: int
    task_id: str
    split: str
    pair: int
    frame: int


def to_minari(
    data: Dataset,
    dataset_id: str | None = None,
    *,
    keys: str | Sequence[str] | None = None,
    progress: bool = False,
) -> MinariDataset:
    """Add a dataset to the local Minari datasets, atomically.

    Each episode's ``options`` contain its puzzle, so ``recover_environment()`` replays it. Its
    ``infos["o2arc"]`` contain its source, split and other provenance as JSON, because Minari's
    ``combine_datasets`` copies infos and drops custom episode metadata.

    Args:
        data: The episodes to export.
        dataset_id: Minari's id for the export; by default ``o2arc/`` and the dataset's name.
        keys: The observation keys to store; by default all. Fewer keys are faster to write.
            ``from_minari`` needs "input" and "grid".
        progress: Whether to show a progress bar.

    Returns:
        The ``minari.MinariDataset``.

    Raises:
        FileExistsError: If Minari already has ``dataset_id``.
        ValueError: If ``dataset_id`` is invalid, or ``data`` is from Draw or has no single env.
    """
    _require_minari("Minari export")
    import minari
    from minari.namespace import create_namespace, list_local_namespaces
    from minari.storage import get_dataset_path

    dataset_id = dataset_id or f"o2arc/{data.info.name}"
    if not re.fullmatch(r"([\w-]{2,}/)*[\w-]+-v\d+", dataset_id):
        raise ValueError(f"dataset_id is {dataset_id!r}; expected an id such as 'o2arc/my-data-v0'")
    with _ROOT_LOCK:
        root = get_dataset_path()
    output_directory = root / dataset_id
    if output_directory.exists():
        raise FileExistsError(
            f"Minari already has {dataset_id}; choose another dataset_id, or delete that dataset"
        )
    env, evaluation_env = _create_export_envs(data, keys)
    base_env = cast("O2ARCEnv", env.unwrapped)
    # A failed write in Minari's own directory would block the id permanently.
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as temporary_root:
        with _override_root(temporary_root), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "`.*` is set to None")  # optional fields, as author
            minari_dataset = minari.create_dataset_from_buffers(
                dataset_id,
                [],
                env=env,
                eval_env=evaluation_env,
                description=data.info.name,
                ref_min_score=data.info.reference_scores.get("random"),
                ref_max_score=data.info.reference_scores.get("expert"),
                data_format="hdf5",
                jpeg_encoding=False,
            )
        episodes = tqdm(data, "exporting", leave=False, disable=not progress)
        minari_dataset.storage.update_episodes(
            _build_episode_buffer(episode, base_env) for episode in episodes
        )
        minari_dataset.storage.update_metadata({"o2arc": json.dumps(data.info.to_json())})
        output_directory.parent.mkdir(parents=True, exist_ok=True)
        Path(temporary_root, dataset_id).rename(output_directory)
    with _ROOT_LOCK:
        for namespace in reversed(Path(dataset_id).parents[:-1]):
            if namespace.as_posix() not in list_local_namespaces():
                create_namespace(namespace.as_posix())
        return minari.load_dataset(dataset_id)


def _require_minari(feature: str) -> None:
    for package in ("minari", "h5py"):
        require_package(package, "minari", feature)


def _create_export_envs(
    data: Dataset, keys: str | Sequence[str] | None
) -> tuple[gym.Env, gym.Env | None]:
    """Return the env that replays ``data``, and the same env on the test split if it has one."""
    recipe, source = resolve_export_source(data)
    options: dict[str, Any] = {} if keys is None else {"keys": np.ravel(keys).tolist()}
    # Minari's users read the step limit from the env spec.
    options["max_episode_steps"] = recipe.kwargs.get("step_limit") or source.step_limit
    env = recipe.make(**options)
    try:
        return env, recipe.replace_arguments(split="test").make(**options)
    except ValueError as error:
        warnings.warn(f"the export has no evaluation env, since {error}", stacklevel=3)
        return env, None


@contextmanager
def _override_root(directory: str) -> Iterator[None]:
    """Make Minari create datasets in ``directory``. It has no argument for that."""
    with _ROOT_LOCK:
        previous_value = os.environ.get(_ROOT_VARIABLE)
        os.environ[_ROOT_VARIABLE] = directory
        try:
            yield
        finally:
            if previous_value is None:
                del os.environ[_ROOT_VARIABLE]
            else:
                os.environ[_ROOT_VARIABLE] = previous_value


def _build_episode_buffer(episode: Episode, env: O2ARCEnv) -> EpisodeBuffer:
    """Replay ``episode`` in the frame of ``env``, and keep the observation keys of ``env``."""
    from minari.data_collector import EpisodeBuffer

    reset_options = {
        "input": episode.input,
        "target": episode.target,
        "task_id": episode.task_id or None,
        "start": episode.start if len(episode.start) else None,
    }
    is_last_step = np.arange(len(episode)) == len(episode) - 1
    padded_input = pad_or_crop(episode.input, env.source.frame, EMPTY)
    observations = replay_episode(
        padded_input, episode.actions, episode.start, env.source.resizable_frame
    )
    provenance = json.dumps({name: getattr(episode, name) for name in _PROVENANCE_FIELDS})
    return EpisodeBuffer(
        options={key: value for key, value in reset_options.items() if value is not None},
        observations=env.filter_observation(observations),
        actions=episode.actions,
        rewards=episode.rewards.astype(np.float64).tolist(),
        terminations=(is_last_step & episode.terminated).tolist(),
        truncations=(is_last_step & episode.truncated).tolist(),
        infos={"o2arc": [provenance] * (len(episode) + 1)},  # Minari expects one per observation
    )


def from_minari(dataset: MinariDataset | str) -> Dataset:
    """Import a Minari dataset of one of these envs, checking each episode by replay.

    Args:
        dataset: A ``minari.MinariDataset``, or the id of a local one.

    Returns:
        Its episodes. Those from ``to_minari`` keep their source, split and pair.

    Raises:
        ValueError: If the env is not an O2ARC env or is Draw, if an episode does not replay, or
            if ``combine_datasets`` dropped the provenance of an older export's episodes.
    """
    _require_minari("Minari import")
    import minari

    dataset = minari.load_dataset(dataset) if isinstance(dataset, str) else dataset
    recipe, source = _resolve_recorded_env(dataset)
    check_no_goals(source)
    episodes = []
    all_metadata = dataset.storage.get_episode_metadata(dataset.episode_indices)
    for stored, metadata in zip(dataset, all_metadata, strict=True):
        options = metadata.get("options") or {}
        provenance = _read_provenance(stored.infos or {}, metadata)
        is_export = "input" in options and metadata.get("seed") is None  # DataCollector sets a seed
        if provenance is None and is_export and dataset.spec.combined_datasets:
            raise ValueError(
                f"episode {stored.id} of {dataset.id} is from an older export, whose source and "
                "split minari.combine_datasets dropped; call from_minari on each of "
                f"{dataset.spec.combined_datasets} and join the results with +"
            )
        episodes.append(_import_episode(stored, options, provenance, source))
    if "o2arc" in dataset.storage.metadata:
        info = DatasetInfo.from_json(json.loads(dataset.storage.metadata["o2arc"]))
    else:
        info = DatasetInfo(dataset.id, (recipe,))
    return Dataset(episodes, info)


def _resolve_recorded_env(dataset: MinariDataset) -> tuple[Recipe, Source]:
    """Return the recipe and the puzzle source of the env that ``dataset`` was recorded on."""
    spec = dataset.env_spec
    if spec is None or not spec.id.startswith("O2ARC-"):
        env_id = spec.id if spec else None
        raise ValueError(f"{dataset.id} was recorded on {env_id}; expected an O2ARC env")
    kwargs = {"step_limit": spec.max_episode_steps} | {
        key: value for key, value in spec.kwargs.items() if key in RECIPE_ARGUMENTS
    }
    if spec.id not in gym.registry:  # such as O2ARC-ARC-v0, whose episodes still replay
        placeholder_grid = np.zeros((1, 1), np.uint8)
        return Recipe(spec.id, kwargs), PuzzleList([Puzzle(placeholder_grid, placeholder_grid)])
    recipe = Recipe.from_name(spec.id, **kwargs)
    return recipe, recipe.create_source()


def _read_provenance(
    infos: Mapping[str, Sequence[str]], metadata: Mapping[str, str]
) -> _Provenance | None:
    """Return the provenance that ``to_minari`` stored with an episode, or None."""
    if "o2arc" in infos:
        return cast("_Provenance", json.loads(infos["o2arc"][0]))
    if "o2arc" in metadata:  # older exports: a list of Episode's arguments, from `source` on
        names = ("source", "repairs", "task_id", "split", "pair", "start", "frame")
        arguments = dict(zip(names, json.loads(metadata["o2arc"]), strict=False))
        arguments.pop("start", None)
        return cast("_Provenance", arguments)
    return None


def _import_episode(
    stored: EpisodeData,
    options: Mapping[str, np.ndarray],
    provenance: _Provenance | None,
    source: Source,
) -> Episode:
    """Convert ``stored``, and check that replay reproduces its grids and rewards."""
    observations = stored.observations
    if not isinstance(observations, dict) or not observations.keys() >= {"input", "grid"}:
        raise ValueError(
            f"the observations of episode {stored.id} have no 'input' and 'grid' keys; "
            "record the env unflattened"
        )
    input_grid = validate_grid(unpad(observations["input"][0]), f"episode {stored.id}'s input")
    stored_grids = [unpad(grid) for grid in observations["grid"]]
    target = options.get("target")
    start = options.get("start")
    if provenance is not None:
        episode = Episode(input_grid, target, stored.actions, start=start, **provenance)
    else:
        if target is None and stored.rewards[-1] == 1:
            target = stored_grids[-1]
        puzzle = _identify_puzzle(input_grid, target, source)
        episode = Episode.from_puzzle(
            puzzle, stored.actions, "policy", start=start, frame=source.resizable_frame
        )
    replayed_grids = [unpad(grid) for grid in episode.observations["grid"]]
    if not (
        len(replayed_grids) == len(stored_grids)
        and all(map(np.array_equal, replayed_grids, stored_grids, strict=True))
        and np.array_equal(episode.rewards, stored.rewards)
    ):
        raise ValueError(f"episode {stored.id} does not replay to its stored grids and rewards")
    return episode


def _identify_puzzle(input_grid: Grid, target: GridLike | None, source: Source) -> Puzzle:
    """Return the puzzle with its provenance in ``source``. An unknown target stays None."""
    if target is None:
        matches = (puzzle for puzzle in source.puzzles if np.array_equal(puzzle.input, input_grid))
        target = next((puzzle.target for puzzle in matches), None)
    puzzle = Puzzle(input_grid, None if target is None else validate_grid(target, "target"))
    with suppress(ValueError):
        return source.complete_puzzle(puzzle)
    return puzzle
