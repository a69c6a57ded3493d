"""Trace augmentation (the paper's Algorithm 1 and section 5.1), verified by the task's rule."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from o2arc_gym.actions import Action
from o2arc_gym.grids import NUM_COLORS, SizeLike, validate_int
from o2arc_gym.registry import Recipe, get_task, list_generated_tasks
from o2arc_gym.sources.source import Source
from o2arc_gym.sources.splits import is_in_split
from o2arc_gym.tasks.task import Task
from traces.dataset import Dataset, DatasetInfo
from traces.episode import Episode
from traces.generation.reference_scores import measure_reference_scores
from traces.generation.rollouts import iterate_puzzles
from traces.generation.symmetry import recolor, transform
from traces.generation.tiers import DEFAULT_EPISODES, validate_episode_count

if TYPE_CHECKING:
    from traces.logs.log import Log

_MAX_ROUNDS = 20
_MIN_REPLAYS_PER_ROUND = 500
_COVERAGE_PUZZLE_COUNT = 1000


class _Replays(NamedTuple):
    """The successful replays, and the number of all replays."""

    successful: Dataset
    attempt_count: int


def augment(
    traces: Iterable[Episode | Log],
    task: str | None = None,
    *,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    size: SizeLike | None = None,
) -> Dataset:
    """Replay the actions of traces on generated train puzzles, and keep the successful episodes.

    Only puzzles that a trace's actions solve are kept, so the data can be a biased sample of the
    task. It warns if coverage is below 100%, or if 20 replays for each episode give too few.

    Args:
        traces: Logs or episodes.
        task: The generated task. By default, the task of each trace.
        episodes: The number of episodes, divided evenly among the tasks.
        seed: Seeds the puzzles and the choice of traces.
        size: The size of the generated grids. By default the task's.

    Returns:
        The dataset. ``info.reference_scores["coverage:TASK"]`` is the fraction of 1,000 generated
        train puzzles of each task that at least one of its action sequences solves.

    Raises:
        ValueError: If no trace has a generated task, a trace is a fragment, or no replay succeeds.
    """
    groups = _group_by_task(traces, task)
    total_count = validate_episode_count(episodes)
    seed = validate_int(seed, "seed", 0)
    datasets = []
    shortfalls = []
    for group_index, (group_task, originals) in enumerate(groups):
        recipe = Recipe.from_name(group_task.env_id, size=size)
        count = len(range(group_index, total_count, len(groups)))
        replays = _collect_replays(originals, recipe.create_source(), count, seed)
        info = _build_info(group_task, recipe, "augmented", seed)
        datasets.append(Dataset(replays.successful[:count], info))
        if len(replays.successful) < count:
            shortfalls.append(
                f"{group_task.name}'s rule confirmed {len(replays.successful):,} of "
                f"{replays.attempt_count:,} replays"
            )
    summary = "; ".join(shortfalls)
    if not any(datasets):
        raise ValueError(f"{summary}; the traces' actions must solve other puzzles too")
    if shortfalls:
        warnings.warn(f"{summary}, so there are fewer than {total_count:,} episodes", stacklevel=2)
    return _join_with_coverage(datasets)


def vary(
    traces: Iterable[Episode | Log],
    task: str | None = None,
    *,
    recolorings: int = 1,
    seed: int = 0,
) -> Dataset:
    """Apply the task's symmetries and random recolourings to each trace and its puzzle.

    A variant is kept only if it succeeds, the rule gives its target, and its layout is in neither
    the test nor the validation split. It warns if coverage is below 100%.

    Args:
        traces: Logs or episodes.
        task: The generated task. By default, the task of each trace.
        recolorings: The number of recoloured copies of each variant.
        seed: Seeds the colours.

    Returns:
        The dataset, with each task's coverage at its default size, as in ``augment``.

    Raises:
        ValueError: If no trace has a generated task, or a trace is a fragment.
    """
    recolorings = validate_int(recolorings, "recolorings", 0)
    seed = validate_int(seed, "seed", 0)
    rng = np.random.default_rng(seed)
    datasets = []
    for group_task, originals in _group_by_task(traces, task):
        variants = (
            variant
            for original in originals
            for variant in _generate_variants(original, group_task, recolorings, rng)
            if _is_valid_train_episode(variant, group_task)
        )
        info = _build_info(group_task, Recipe.from_name(group_task.env_id), "varied", seed)
        datasets.append(Dataset(variants, info))
    return _join_with_coverage(datasets)


def _collect_replays(originals: Dataset, source: Source, count: int, seed: int) -> _Replays:
    """Replay in rounds until ``count`` episodes succeed, or for ``_MAX_ROUNDS`` rounds."""
    sample = _replay_on_new_puzzles(
        originals, source, _MIN_REPLAYS_PER_ROUND, np.random.default_rng(0)
    )
    sample.columns.check_size(count / _MIN_REPLAYS_PER_ROUND)
    rng = np.random.default_rng(seed)
    successful = Dataset([])
    attempt_count = 0
    for _ in range(_MAX_ROUNDS):
        if len(successful) >= count:
            break
        replays = _replay_on_new_puzzles(originals, source, max(count, _MIN_REPLAYS_PER_ROUND), rng)
        successful += replays[replays.successes]
        attempt_count += len(replays)
    return _Replays(successful, attempt_count)


def _replay_on_new_puzzles(
    originals: Dataset, source: Source, count: int, rng: np.random.Generator
) -> Dataset:
    """Pair each of ``count`` generated puzzles with the actions of a random original episode."""
    puzzle_seed = int(rng.integers(2**63))
    puzzles = iterate_puzzles(source, count, puzzle_seed, exclude_validation=True, run_length=1)
    sampled_traces = (originals[index] for index in rng.integers(len(originals), size=count))
    return Dataset(
        Episode.from_puzzle(puzzle, trace.actions, "augmented", trace.repairs)
        for puzzle, trace in zip(islice(puzzles, count), sampled_traces, strict=True)
    )


def _generate_variants(
    original: Episode, task: Task, recoloring_count: int, rng: np.random.Generator
) -> Iterator[Episode]:
    transformed_episodes = [transform(original, symmetry) for symmetry in task.symmetries]
    for episode in (original, *transformed_episodes):
        yield episode
        for _ in range(recoloring_count):
            foreground_colors = rng.permutation(NUM_COLORS - 1) + 1
            yield recolor(episode, [0, *foreground_colors.tolist()])


def _is_valid_train_episode(episode: Episode, task: Task) -> bool:
    return (
        episode.success
        and task.matches_puzzle(episode.puzzle)
        and is_in_split(episode.input, "train")
        and not is_in_split(episode.input, "validation")
    )


def _join_with_coverage(datasets: list[Dataset]) -> Dataset:
    """Join one dataset per task, record each task's coverage, and warn if it is below 100%."""
    data = Dataset.join(datasets)
    scores = dict(data.info.reference_scores)
    for task_data in datasets:
        source = task_data.info.recipes[0].create_source()
        task_name = source.tasks[0].name
        coverage = _measure_coverage(task_data, source)
        scores[f"coverage:{task_name}"] = coverage
        if coverage < 1:
            warnings.warn(
                f"the data covers {coverage:.1%} of {task_name}'s puzzles: its action sequences "
                f"solve that fraction of {_COVERAGE_PUZZLE_COUNT:,} generated train puzzles, so it "
                "is a biased sample of the task; add traces that solve other puzzles",
                stacklevel=3,
            )
    return Dataset(data, replace(data.info, reference_scores=scores))


def _measure_coverage(data: Dataset, source: Source) -> float:
    """Return the fraction of 1,000 seeded puzzles that an action sequence in ``data`` solves."""
    puzzles = source.sample(_COVERAGE_PUZZLE_COUNT, seed=0)
    unsolved = Dataset(Episode.from_puzzle(puzzle, [Action.END], "augmented") for puzzle in puzzles)
    sequences = np.split(data.columns.actions, data.first_steps)[1:]
    for actions in {sequence.tobytes(): sequence for sequence in sequences}.values():
        columns = unsolved.columns._replace(
            actions=np.tile(actions, len(unsolved)), lengths=np.full(len(unsolved), len(actions))
        )
        unsolved = unsolved[~Dataset(columns).successes]
        if not len(unsolved):
            break
    return (len(puzzles) - len(unsolved)) / len(puzzles)


def _group_by_task(
    traces: Iterable[Episode | Log], task_name: str | None
) -> list[tuple[Task, Dataset]]:
    """Return each generated task with its traces, and warn about traces that have no such task."""
    data = Dataset(traces)
    if not len(data):
        raise ValueError("there are no traces to augment; the filter may have rejected them all")
    if data.columns.starts.size:
        raise ValueError("fragments cannot be augmented, since they do not start at an input")
    if task_name is not None:
        return [(get_task(task_name), data)]
    tasks_by_id = {
        task_id: task for task in list_generated_tasks() for task_id in (*task.real_tasks, task.id)
    }
    task_ids = data.columns.task_ids.tolist()
    group_ids = np.array(
        [tasks_by_id[task_id].id if task_id in tasks_by_id else "" for task_id in task_ids]
    )
    if unknown_ids := sorted(set(task_ids) - tasks_by_id.keys()):
        description = (
            f"{(group_ids == '').sum():,} traces are about tasks with no generator, "
            f"such as {unknown_ids[0]!r}"
        )
        if not group_ids.any():
            raise ValueError(f"all {description}; name a generated task, such as 'Tetris'")
        warnings.warn(f"{description}, and are skipped", stacklevel=3)
    return [
        (tasks_by_id[group_id], data[group_ids == group_id])
        for group_id in np.unique(group_ids)
        if group_id
    ]


def _build_info(task: Task, recipe: Recipe, tier: str, seed: int) -> DatasetInfo:
    return DatasetInfo(
        name=f"{task.name}-{tier}-v1",
        recipes=(recipe,),
        seed=seed,
        reference_scores=measure_reference_scores([recipe.create_source()]),
    )
