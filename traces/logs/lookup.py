"""Resolution of a log's puzzle, so that success is computed from the task and not from the log."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from gymnasium.error import DependencyNotInstalled

from o2arc_gym.arc.catalog import TasksLike, list_task_ids, load_published_task, load_tasks
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.grids import Grid, get_grid_shape, pad_or_crop
from o2arc_gym.io.documents import JsonValue, parse_answer, parse_grid, parse_int, parse_object
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.registry import get_task, list_task_names
from o2arc_gym.tasks.task import Task
from traces.logs.events import MAX_EVENTS, Event
from traces.logs.log import Log
from traces.logs.records import JsonRecord, get_lowercase_string, get_string

_CUSTOM_TASK_HINT = "For a custom task, pass its file as tasks= (--tasks on the command line)"
_COLLECTIONS_BY_DATASET = {
    "arc": ("arc-agi-1", "arc-agi-1-eval"),
    "arc-agi-1": ("arc-agi-1", "arc-agi-1-eval"),
    "arc-agi-2": ("arc-agi-2", "arc-agi-2-eval"),
    "mini-arc": ("mini-arc",),
}
"""Other datasets reuse these collections' ids with other grids, so they need ``tasks=``."""


def serialize_puzzle(puzzle: Puzzle) -> dict[str, JsonValue]:
    """Convert ``puzzle`` to the JSON object that ``PuzzleResolver.parse_puzzle`` reads."""
    return {
        "task_id": puzzle.task_id,
        "split": puzzle.split,
        "pair": puzzle.pair,
        "input": puzzle.input.tolist(),
        "target": None if puzzle.target is None else puzzle.target.tolist(),
    }


class PuzzleResolver:
    """A lookup of task ids: in the custom tasks, then the generated, then the published ones.

    Args:
        tasks: The custom tasks, in any form that ``load_tasks`` accepts, or None.
    """

    def __init__(self, tasks: TasksLike | None = None) -> None:
        self._custom_tasks: dict[str, list[ArcTask]] = defaultdict(list)
        for task in load_tasks(() if tasks is None else tasks):
            self._custom_tasks[task.id.strip().lower()].append(task)
        self._collections: dict[str, dict[str, ArcTask]] = {}
        self._published_tasks: dict[str, ArcTask] = {}

    def build_log(
        self,
        task_name: str,
        events: Sequence[Event],
        *,
        format_name: str,
        origin: str,
        submitted: bool = True,
        pair_name: str = "",
        dataset: str = "",
        input_grid: Grid | None = None,
        puzzle_record: object = None,
    ) -> Log:
        """Build the ``Log`` of ``events``, on a puzzle that has the input that they show.

        Args:
            task_name: The task's id or name.
            events: The recorded events.
            format_name: The value of ``Log.format``.
            origin: The value of ``Log.origin``.
            submitted: The value of ``Log.submitted``.
            pair_name: The pair that the record names, such as "test 1"; empty if it names none.
            dataset: The dataset that the record names; empty if it names none.
            input_grid: The input, if the format records it. By default it is found in ``events``.
            puzzle_record: The puzzle's JSON object, if the record contains it. No task is then
                looked up.

        Returns:
            The log.

        Raises:
            ValueError: If the number of events is out of range, the task is unknown or lacks the
                input, or the pair is ambiguous.
            DependencyNotInstalled: If the task's collection is not installed.
        """

        def create_log(puzzle: Puzzle) -> Log:
            return Log(puzzle, events, format=format_name, origin=origin, submitted=submitted)

        if not 0 < len(events) <= MAX_EVENTS:
            raise ValueError(
                f"the record has {len(events):,} events with a grid; expected 1 to {MAX_EVENTS:,}"
            )
        if puzzle_record is not None:
            log = create_log(self.parse_puzzle(parse_object(puzzle_record, "the record's puzzle")))
            log.standalone = True
            return log
        if task_name.lower() in ("", "null"):
            raise ValueError(f"the record names no task: its task id is {task_name!r}")
        if input_grid is None:
            input_grid = _find_input(events)
        is_custom_task = task_name.lower() in self._custom_tasks
        generated_task = None if is_custom_task or dataset else _find_generated_task(task_name)
        if generated_task is not None:
            return create_log(_create_generated_puzzle(generated_task, input_grid))

        task, pairs = self._match_task(task_name, dataset, pair_name, input_grid, events)
        log = create_log(_select_pair(task, pairs, events[-1].grid))
        log.ambiguous = len(pairs) > 1
        log.dataset = dataset
        if pair_name and not is_custom_task:
            # Stored grades hash this pair's input in ARC-AGI-1, whose order ARC-AGI-2 changes.
            default_task = self._get_published_task(task_name)
            default_pairs = _match_pairs(default_task, pair_name, None, events)
            log.key_input = default_pairs[0].input if default_pairs else None
        return log

    def parse_puzzle(self, record: JsonRecord) -> Puzzle:
        """Parse the puzzle that a record contains.

        Args:
            record: An object with "input" and "target", and optionally "task_id", "split" and
                "pair".

        Returns:
            The puzzle. A null target is looked up in the custom tasks, and otherwise is None.

        Raises:
            ValueError: If a field is missing or malformed.
        """
        input_grid = parse_grid(record.get("input"), "input")
        if "target" not in record:
            raise ValueError("the record has no target; expected a grid, or null if it is unknown")
        target = parse_answer(record["target"], "target")
        task_id = get_string(record, "task_id")
        return Puzzle(
            input_grid,
            self._find_custom_target(task_id, input_grid) if target is None else target,
            task_id=task_id,
            split=get_lowercase_string(record, "split"),
            pair=-1 if record.get("pair") is None else parse_int(record["pair"], "pair"),
        )

    def _find_custom_target(self, task_id: str, input_grid: Grid) -> Grid | None:
        """Return the target of a test input, if all custom tasks with that id agree on it."""
        file_stem = re.sub(r"(?i)^.*[/:]|\.json$", "", task_id).strip()  # the id may be a path
        names = (task_id, file_stem)
        candidates = [task for name in names for task in self._custom_tasks.get(name.lower(), [])]
        targets = [
            pair.target
            for task in candidates
            if task.id.strip() in names
            for pair in task.test
            if np.array_equal(pair.input, input_grid)
        ]
        if targets and all(_are_grids_equal(target, targets[0]) for target in targets):
            return targets[0]
        return None

    def _match_task(
        self,
        name: str,
        dataset: str,
        pair_name: str,
        input_grid: Grid | None,
        events: Sequence[Event],
    ) -> tuple[ArcTask, list[Puzzle]]:
        """Return the first task called ``name`` that has matching pairs, and those pairs."""
        custom_tasks = self._custom_tasks.get(name.lower(), [])
        custom_tasks = [task for task in custom_tasks if task.id == name] or custom_tasks
        matches = [
            task for task in custom_tasks if _match_pairs(task, pair_name, input_grid, events)
        ]
        if len(matches) > 1:
            raise ValueError(
                f"the task is ambiguous: {len(matches)} tasks in tasks= have the id {name!r}"
            )
        if matches:
            return matches[0], _match_pairs(matches[0], pair_name, input_grid, events)
        # Only a dataset and an input together show that a log is not about the custom task.
        if not custom_tasks or (dataset and input_grid is not None):
            try:
                for task in self._iterate_published_tasks(name, dataset):
                    pairs = _match_pairs(task, pair_name, input_grid, events)
                    if pairs:
                        return task, pairs
                    if input_grid is None:
                        break
            except (ValueError, DependencyNotInstalled) as error:
                if not custom_tasks:
                    raise type(error)(f"{error}. {_CUSTOM_TASK_HINT}") from None
        description = f"task {name} of dataset {dataset!r}" if dataset else f"task {name}"
        if input_grid is None:
            raise ValueError(
                f"the log is for {pair_name or 'a test pair'}, but {description} has no such pair"
            )
        raise ValueError(
            f"the log's input is not that of {pair_name or 'any pair'} in {description}. "
            f"{_CUSTOM_TASK_HINT}"
        )

    def _iterate_published_tasks(self, name: str, dataset: str) -> Iterator[ArcTask]:
        """Yield each version of a published task in ``dataset``, or in any if that is empty."""
        if dataset and dataset.lower() not in _COLLECTIONS_BY_DATASET:
            raise ValueError(
                f"the log's dataset is {dataset!r}; only ARC, ARC-AGI-2 and Mini-ARC are built in"
            )
        default_task = self._get_published_task(name)
        if not dataset:
            yield default_task
        # `default_task` is the only version of a task, except where ARC-AGI-2 revises it.
        for collection in _COLLECTIONS_BY_DATASET[dataset.lower() or "arc-agi-2"]:
            if default_task.id not in list_task_ids(collection):
                continue
            if collection not in _COLLECTIONS_BY_DATASET["arc-agi-2"]:
                yield default_task
                continue
            if collection not in self._collections:
                self._collections[collection] = {task.id: task for task in load_tasks(collection)}
            yield self._collections[collection][default_task.id]

    def _get_published_task(self, name: str) -> ArcTask:
        if name not in self._published_tasks:
            self._published_tasks[name] = load_published_task(name)
        return self._published_tasks[name]


def _are_grids_equal(first: Grid | None, second: Grid | None) -> bool:
    """Return whether both grids are known and equal."""
    return first is not None and second is not None and np.array_equal(first, second)


def _find_generated_task(name: str) -> Task | None:
    known_names = {known_name.lower() for known_name in list_task_names()}
    for spelling in (name, name.replace("_", "")):
        if spelling.lower() in known_names:
            return get_task(spelling)
    return None


def _create_generated_puzzle(task: Task, input_grid: Grid | None) -> Puzzle:
    if input_grid is None:
        raise ValueError(f"the log never shows its input, so its puzzle of {task.id} is unknown")
    return Puzzle(input_grid, task.compute_target(input_grid), task.id)


def _find_input(events: Sequence[Event]) -> Grid | None:
    """Return the last input copied to the canvas, else the initial canvas unless it is blank."""
    copied_inputs = [event.grid for event in events if event.tool == "copy_input"]
    if copied_inputs:  # a participant may continue with the next pair
        return copied_inputs[-1]
    first_event = events[0]
    is_unedited = first_event.tool in ("start", "select")
    return first_event.grid if is_unedited and first_event.grid.any() else None


def _match_pairs(
    task: ArcTask, pair_name: str, input_grid: Grid | None, events: Sequence[Event]
) -> list[Puzzle]:
    """Return the pairs of ``task`` that match ``pair_name`` and ``input_grid``, where set."""
    pairs = [
        puzzle
        for puzzle in task.test + task.train
        if pair_name in ("", f"{puzzle.split} {puzzle.pair}")
    ]
    if input_grid is None:
        first_grid = events[0].grid  # a tool may have left the input unchanged
        matches = [pair for pair in pairs if np.array_equal(first_grid, pair.input)]
        if matches and first_grid.any():
            return matches[:1]
        return pairs if pair_name else task.test  # participants solve test pairs
    matches = [pair for pair in pairs if np.array_equal(input_grid, pair.input)]
    if not matches and events[0].tool == "copy_input":
        # The web UI of release 0.1.0 cropped each input to its target's shape, and exported that.
        matches = [
            pair
            for pair in pairs
            if pair.target is not None
            and pair.target.shape == input_grid.shape
            and np.array_equal(input_grid, pad_or_crop(pair.input, get_grid_shape(input_grid)))
        ]
    return matches[:1]


def _select_pair(task: ArcTask, pairs: list[Puzzle], last_grid: Grid) -> Puzzle:
    """Return the only one of ``pairs``, or else the only one whose target is ``last_grid``."""
    matches = pairs
    if len(pairs) > 1:
        matches = [pair for pair in pairs if _are_grids_equal(pair.target, last_grid)]
    if len(matches) != 1:
        raise ValueError(
            f"the test pair is ambiguous: the log shows no input, and task {task.id} has "
            f"{len(pairs)} test pairs"
        )
    if matches[0].target is None:
        raise ValueError(f"task {task.id} has no test answer; add it, or its solutions file")
    return matches[0]
