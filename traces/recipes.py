"""Inferring the single env in which a ``Dataset`` is exported or sampled."""

import pkgutil
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from gymnasium.error import DependencyNotInstalled

from o2arc_gym.arc.catalog import load_published_task, load_tasks
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.families import ARC, FAMILIES, MINI_ARC, EpisodeSummary
from o2arc_gym.grids import NUM_COLORS, compute_bounding_shape, unpad
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.registry import Recipe, list_generated_tasks
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.sources.source import Source

if TYPE_CHECKING:
    from traces.dataset import Dataset
    from traces.episode import Episode

_REMOVED_ENV_IDS = ("O2ARC-ARC-v0",)
"""Envs that stored datasets name, but that are no longer registered. Their recipes are ignored."""


def infer_recipe(data: Dataset, one_size: bool = True) -> Recipe:
    """Infer an env that can replay every episode of a dataset.

    It is the first of these that covers the dataset's tasks: one of ``data.info.recipes``, a
    generated task, a family by its ``export_arguments``, or an env of real tasks. Its size and
    step limit are then adjusted to the episodes.

    Args:
        data: The dataset.
        one_size: Whether to reject generated puzzles of several sizes on a fixed canvas.

    Raises:
        ValueError: If ``data`` is empty, ``one_size`` rejects it, or an unknown task has no target.
    """
    if not len(data):
        raise ValueError("the dataset has no episodes")
    summary = EpisodeSummary(
        task_ids=frozenset(data.columns.task_ids.tolist()),
        shapes=frozenset(map(tuple, data.extents.tolist())),
        split="test" if np.all(data.columns.splits == "test") else "train",
        resizable=data.resizable,
    )
    recipe = _adjust_size(_select_recipe(data, summary), summary, one_size)
    step_limit = recipe.kwargs.get("step_limit") or recipe.create_source().step_limit
    max_length = int(data.lengths.max())
    return (
        recipe.replace_arguments(step_limit=max_length) if 0 < step_limit < max_length else recipe
    )


def resolve_export_source(data: Dataset) -> tuple[Recipe, Source]:
    """Infer the env of an export, and check that every episode replays identically in it.

    Args:
        data: The dataset.

    Returns:
        The recipe from ``infer_recipe``, and its source.

    Raises:
        ValueError: If ``infer_recipe`` fails, the env is goal-conditioned, or an episode's grids or
            modes differ in the env's frame.
    """
    recipe = infer_recipe(data)
    source = recipe.create_source()
    check_no_goals(source)
    frame = source.resizable_frame
    for index in np.flatnonzero(data.columns.frames != frame).tolist():
        if not _is_replay_identical(data[index], frame):
            raise ValueError(
                f"episode {index} would go differently in a resizable frame of {frame}; "
                "export the episodes of each value of data.columns.frames separately"
            )
    return recipe, source


def create_padded_source(data: Dataset, wrapped: bool) -> PuzzleList:
    """Create a source whose frame contains every episode, padded if their sizes differ.

    Args:
        data: The dataset.
        wrapped: Whether wrappers will be applied, which need the tasks of an inferred env even if
            ``data`` has no recipe.

    Returns:
        A source with one all-black puzzle for each shape in ``data``.
    """
    grids = [np.zeros(shape, np.uint8) for shape in np.unique(data.extents, axis=0)]
    template = None
    if wrapped or _list_usable_recipes(data):
        template = infer_recipe(data, one_size=False).create_source()
    return PuzzleList([Puzzle(grid, grid, resizable=data.resizable) for grid in grids], template)


def get_puzzle_with_target(data: Dataset, index: int) -> Puzzle:
    """Return the puzzle of episode ``index``, with a placeholder if its target is withheld.

    The placeholder differs from the episode's final grid, so the episode is not rewarded.
    """
    puzzle = data.get_puzzle(index)
    if puzzle.target is not None:
        return puzzle
    return replace(puzzle, target=(data[index].grid + 1) % NUM_COLORS)


def check_no_goals(source: Source) -> None:
    """Raise ``ValueError`` if ``source`` is goal-conditioned, and so has no fixed rewards."""
    if source.shows_target:
        raise ValueError(
            f"{source.tasks[0].name}'s goals are chosen when transitions are sampled; "
            "use data.transitions()"
        )


def _list_usable_recipes(data: Dataset) -> list[Recipe]:
    return [recipe for recipe in data.info.recipes if recipe.env_id not in _REMOVED_ENV_IDS]


def _select_recipe(data: Dataset, summary: EpisodeSummary) -> Recipe:
    """Return a recipe that covers ``summary.task_ids``, by the priorities of ``infer_recipe``."""
    real_tasks: dict[str, ArcTask] = {}
    for recipe in _list_usable_recipes(data):
        source = recipe.create_source()
        if source.resizable != summary.resizable:
            continue
        if summary.task_ids <= source.task_indices_by_id.keys():
            return recipe
        real_tasks |= {task.id: task for task in source.tasks if isinstance(task, ArcTask)}
    for task in list_generated_tasks():
        if summary.task_ids == {task.id} and task.resizable == summary.resizable:
            return Recipe.from_name(task.env_id)
    for family in FAMILIES.values():
        if family.export_arguments is not None:
            arguments = pkgutil.resolve_name(family.export_arguments)(summary)
            if arguments is not None:
                return Recipe.from_name(family.env_id, **arguments)
    return _build_real_task_recipe(data, summary, real_tasks)


def _build_real_task_recipe(
    data: Dataset, summary: EpisodeSummary, recipe_tasks: dict[str, ArcTask]
) -> Recipe:
    puzzles_by_task = defaultdict(list)
    for puzzle in map(data.get_puzzle, range(len(data))):
        puzzles_by_task[puzzle.task_id].append(puzzle)
    tasks = [
        _resolve_real_task(task_id, recipe_tasks.get(task_id), puzzles_by_task[task_id])
        for task_id in sorted(summary.task_ids)
    ]
    pairs = (pair for task in load_tasks(tasks) for pair in task.train + task.test)
    is_resizable = summary.resizable or any(pair.resizable for pair in pairs)
    family = ARC if is_resizable else MINI_ARC  # both accept any real tasks
    return Recipe.from_name(family.env_id, tasks=tasks, split=summary.split)


def _resolve_real_task(
    task_id: str, recipe_task: ArcTask | None, puzzles: Sequence[Puzzle]
) -> str | ArcTask:
    """Return a matching published task's id, or ``recipe_task``, or a task built of ``puzzles``."""
    puzzles_by_input = {
        puzzle.input.tobytes(): puzzle for puzzle in puzzles if puzzle.target is not None
    }
    pairs = puzzles_by_input.values()
    with suppress(ValueError, DependencyNotInstalled):
        published_task = load_published_task(task_id)
        if all(map(published_task.matches_puzzle, pairs)):
            return published_task.id
    if recipe_task is not None:
        return recipe_task
    if not pairs:
        raise ValueError(
            f"no env supports task {task_id!r}: it is unknown, and its answers are withheld"
        )
    train = [pair for pair in pairs if pair.split != "test"]
    test = [pair for pair in pairs if pair.split == "test"]
    return ArcTask(task_id, task_id, train, test)


def _adjust_size(recipe: Recipe, summary: EpisodeSummary, require_one_size: bool) -> Recipe:
    """Return ``recipe`` with a ``size`` that supports all of ``summary.shapes``."""
    source = recipe.create_source()
    if summary.resizable:
        side = max(compute_bounding_shape(summary.shapes))
        return recipe if source.resizable_frame == side else recipe.replace_arguments(size=side)
    if all(map(source.supports_shape, summary.shapes)):
        return recipe
    if require_one_size and len(summary.shapes) > 1 and not source.puzzles:
        raise ValueError(
            f"the dataset has grids of {len(summary.shapes)} sizes; export each size separately"
        )
    source_shapes = [puzzle.target.shape for puzzle in source.puzzles]
    return recipe.replace_arguments(size=compute_bounding_shape([*summary.shapes, *source_shapes]))


def _is_replay_identical(episode: Episode, frame: int) -> bool:
    """Return whether ``episode`` has the same grids and modes in a resizable ``frame``."""
    expected = episode.observations
    actual = replace(episode, frame=frame).observations
    grid_pairs = zip(map(unpad, expected["grid"]), map(unpad, actual["grid"]), strict=True)
    has_equal_grids = all(np.array_equal(*grid_pair) for grid_pair in grid_pairs)
    return has_equal_grids and np.array_equal(expected["mode"], actual["mode"])
