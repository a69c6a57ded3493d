"""The playlists of puzzles that the web UI offers."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import o2arc_gym
from agents.play.task_arguments import PlayableTask, resolve_task_arguments
from o2arc_gym.arc.catalog import COLLECTIONS, load_published_task, load_tasks, resolve_task_path
from o2arc_gym.arc.mini_arc_ids import MINI_ARC_IDS
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.families import PROGRAMS
from o2arc_gym.grids import SizeLike, validate_int
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.registry import create_source, find_generated_name
from o2arc_gym.sources.source import Source
from traces.logs.lookup import serialize_puzzle

PRACTICE = "?practice"
"""The name of the playlist that contains the practice puzzle."""
MAX_PUZZLES = 10_000
_DEMONSTRATION_COUNT = 4


@dataclass(frozen=True)
class Entry:
    """One puzzle of a playlist.

    Attributes:
        puzzle: The puzzle to solve.
        title: Its display name. It may reveal the rule, so a participant never sees it.
        demonstrations: Other pairs of the same task.
    """

    puzzle: Puzzle
    title: str
    demonstrations: Sequence[Puzzle]

    @cached_property
    def key(self) -> str:
        """A hash of the puzzle, independent of its position and of its target."""
        record = serialize_puzzle(self.puzzle) | {"target": None}
        return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:20]

    def to_public_json(self) -> dict[str, object]:
        """Return what a participant may see: the key, the input and the demonstrations."""
        pairs = [[grid.tolist() for grid in pair] for pair in self.demonstrations]
        return {"key": self.key, "input": self.puzzle.input.tolist(), "demonstrations": pairs}


class Playlist(NamedTuple):
    """Puzzles, numbered from 0.

    Attributes:
        entries: The puzzles of a finite playlist; empty for an unbounded one.
        generate_entry: Generates the entries of an unbounded playlist from their numbers.
    """

    entries: Sequence[Entry]
    generate_entry: Callable[[int], Entry] | None = None

    def get_entry(self, number: int) -> Entry:
        """Return the entry at ``number``, or raise ``ValueError`` if that is past the end."""
        if self.generate_entry is not None:
            return self.generate_entry(number)
        if number >= len(self.entries):
            raise ValueError(f"number is {number}, but there are only {len(self.entries)} puzzles")
        return self.entries[number]


class Catalog:
    """The command's playlist, and others by name. A name from the client never opens a path.

    Args:
        task_arguments: Task names, ids, collections, files, directories, or a .txt list of those.
        split: Which pairs of real tasks to play.
        size: The size of generated puzzles.
        puzzle_count: The number of puzzles of each generated task, which makes this a study.
        trace_directory: A directory to skip when a task directory contains it.

    Attributes:
        tasks: The real tasks that the arguments name.
        single_task: The only argument, if it names one task. Empty in a study.
        skipped_task_ids: The real tasks that have no pair in ``split``.

    Raises:
        ValueError: If a task is unknown or cannot be played, or ``puzzle_count`` is out of range.
    """

    def __init__(
        self,
        task_arguments: Sequence[str],
        *,
        split: str = "test",
        size: SizeLike | None = None,
        puzzle_count: int | None = None,
        trace_directory: Path | None = None,
    ) -> None:
        self._split = split
        self._size = size
        if puzzle_count is not None and validate_int(puzzle_count, "puzzles") > MAX_PUZZLES:
            raise ValueError(f"puzzles is {puzzle_count:,}; the limit is {MAX_PUZZLES:,}")
        tasks = resolve_task_arguments(task_arguments, trace_directory)
        self.tasks = [task for task in tasks if isinstance(task, ArcTask)]
        names_one_task = len(task_arguments) == len(tasks) == 1 and (
            task_arguments[0] == tasks[0] or not resolve_task_path(task_arguments[0])
        )
        self.single_task = task_arguments[0] if names_one_task and not puzzle_count else ""
        self.skipped_task_ids = [task.id for task in self.tasks if not getattr(task, split)]
        count_per_task = None if self.single_task else puzzle_count or 1
        self._playlists = {
            "": self._build_playlist(tasks, split, count_per_task),
            PRACTICE: self._build_playlist([_build_practice_task()], "test"),
        }

    @property
    def is_study(self) -> bool:
        """Whether the command's playlist is a study, in which each puzzle is solved once."""
        return not self.single_task

    def list_names(self) -> list[str]:
        """Return playlist names to suggest. Any ARC id is accepted too."""
        task_ids = [task.id for task in self.tasks]
        names = [*o2arc_gym.list_task_names(), PROGRAMS.name, *COLLECTIONS, *task_ids]
        return list(dict.fromkeys(names))

    def get_playlist(self, name: str) -> Playlist:
        """Return the playlist of a task or a collection, or the command's for an empty ``name``.

        Raises:
            ValueError: If ``name`` is unknown, or its tasks cannot be played.
        """
        if name not in self._playlists:
            tasks: Sequence[PlayableTask] = [task for task in self.tasks if task.id == name]
            if not tasks and name.lower() in COLLECTIONS:
                tasks = load_tasks(name)
            tasks = tasks or [find_generated_name(name) or load_published_task(name)]
            self._playlists[name] = self._build_playlist(tasks, self._split)
        return self._playlists[name]

    def _build_playlist(
        self, tasks: Sequence[PlayableTask], split: str, count_per_task: int | None = None
    ) -> Playlist:
        """Build a playlist. With no ``count_per_task``, a generated task makes it unbounded."""
        entries: list[Entry] = []
        for task in tasks:
            if isinstance(task, ArcTask):
                entries += (_build_real_entry(task, pair) for pair in getattr(task, split))
                continue
            source = create_source(task, size=self._size)
            if source.shows_target:
                raise ValueError(f"{task} has goals and no rule, so the web UI cannot play it")
            generate_entry = lru_cache(64)(partial(_generate_entry, task, source))
            if count_per_task is None:
                generate_entry(0)  # raises now if the task cannot be played
                return Playlist((), generate_entry)
            entries += map(generate_entry, range(count_per_task))
        if not entries:
            other_split = "train" if split == "test" else "test"
            raise ValueError(f"no task has a {split} pair; --split {other_split} plays the others")
        unique_entries = {entry.key: entry for entry in entries}
        return Playlist(list(unique_entries.values()))


def _build_real_entry(task: ArcTask, puzzle: Puzzle) -> Entry:
    demonstrations = [pair for pair in task.train if pair is not puzzle]
    # The kind of editor must not depend on the target's shape, which it would reveal.
    puzzle = replace(puzzle, resizable=task.id not in MINI_ARC_IDS)
    return Entry(puzzle, f"{task.name}, {puzzle.split} {puzzle.pair}", demonstrations)


def _generate_entry(task_name: str, source: Source, seed: int) -> Entry:
    count = 1 + _DEMONSTRATION_COUNT
    puzzle, *others = source.sample(count, seed, count)
    demonstrations = [pair for pair in others if not np.array_equal(pair.input, puzzle.input)]
    return Entry(puzzle, f"{task_name}, puzzle {seed + 1}", demonstrations)


def _build_practice_pair(top: int, left: int, mask: list[list[int]], color: int) -> Puzzle:
    """Build a 5x5 pair in which the shape ``mask`` moves to the right edge and turns green."""
    height, width = np.shape(mask)
    input, target = np.zeros((2, 5, 5), np.uint8)
    input[top : top + height, left : left + width] = np.multiply(mask, color)
    target[top : top + height, -width:] = np.multiply(mask, 3)
    return Puzzle(input, target)


@cache
def _build_practice_task() -> ArcTask:
    train = [
        _build_practice_pair(top=0, left=0, mask=[[1, 1], [1, 1]], color=2),
        _build_practice_pair(top=3, left=1, mask=[[1], [1]], color=4),
    ]
    test = [_build_practice_pair(top=1, left=0, mask=[[1, 0], [1, 1]], color=1)]
    return ArcTask("practice", "practice", train, test)
