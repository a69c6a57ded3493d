"""A real task, and its JSON representation."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from o2arc_gym.grids import Grid, GridLike, validate_grid
from o2arc_gym.io.documents import JsonValue, parse_answer, parse_grid, parse_list, parse_object
from o2arc_gym.puzzles import Puzzle


@dataclass(frozen=True, eq=False, repr=False)
class ArcTask:
    """The demonstrations of one rule, and the test puzzles to apply it to.

    The constructor also accepts (input, target) pairs, and stores read-only copies of the grids.

    Attributes:
        id: The task id.
        name: The title; equal to ``id`` if the task has none.
        train: The demonstrations. Each unpacks as (input, target).
        test: The test puzzles. A target is None if the file withholds it.
    """

    id: str
    name: str
    train: list[Puzzle]
    test: list[Puzzle]

    def __post_init__(self) -> None:
        for split in ("train", "test"):
            puzzles = [
                Puzzle(
                    _copy_read_only(input_grid),
                    None if target is None else _copy_read_only(target),
                    task_id=self.id,
                    split=split,
                    pair=index,
                )
                for index, (input_grid, target) in enumerate(getattr(self, split))
            ]
            object.__setattr__(self, split, puzzles)

    def __repr__(self) -> str:
        name = "" if self.name == self.id else f" ({self.name})"
        return f"<ArcTask {self.id}{name}: {len(self.train)} train, {len(self.test)} test>"

    def get_pairs(self, split: str) -> list[Puzzle]:
        """Return the puzzles of a split, all with targets.

        Args:
            split: "train" or "test".

        Raises:
            ValueError: If ``split`` is "test" and a target is withheld.
        """
        if split == "test" and any(puzzle.target is None for puzzle in self.test):
            raise ValueError(
                f"task {self.id} has no test answer, so it cannot be scored; "
                "add its 'output' or its solutions file, or use split='train'"
            )
        return self.train if split == "train" else self.test

    def matches_puzzle(self, puzzle: Puzzle) -> bool:
        """Return whether one of this task's pairs has the input and the target of ``puzzle``."""
        return self.label_puzzle(puzzle).pair >= 0

    def label_puzzle(self, puzzle: Puzzle) -> Puzzle:
        """Return this task's pair that equals ``puzzle``, or else its grids with this task's id."""
        for pair in self.train + self.test:
            if all(map(np.array_equal, pair, puzzle, strict=True)):
                return pair
        return Puzzle(puzzle.input, puzzle.target, self.id)

    def compute_target(self, input_grid: GridLike) -> NoReturn:
        """Raise ``ValueError``: unlike a generated task, a real task has no executable rule."""
        raise ValueError(f"task {self.id} has no rule to supply a target; give a target too")

    def to_json(self) -> dict[str, JsonValue]:
        """Return ARC's JSON object with the keys "id" and "name" added, for ``load_tasks``."""
        return {
            "id": self.id,
            "name": self.name,
            "train": list(map(_serialize_pair, self.train)),
            "test": list(map(_serialize_pair, self.test)),
        }

    def _repr_png_(self) -> bytes:
        from o2arc_gym.render.pictures import encode_png, render_task

        return encode_png(render_task(self.train, self.test, self.name))


def parse_task(record: object, task_id: str, name: str, answers: object = None) -> ArcTask:
    """Parse an ARC JSON object.

    Args:
        record: The object, with the keys "train" and "test".
        task_id: The task's id.
        name: The task's title.
        answers: The task's entry in a Kaggle solutions file, which replaces the test outputs.

    Raises:
        ValueError: If ``record`` is malformed, has no pairs or lacks a train output, or if
            ``answers`` does not have one grid for each test input.
    """
    fields = parse_object(record, "the task")
    train = _parse_pairs(fields.get("train"), "train")
    test = _parse_pairs(fields.get("test"), "test")
    if not train and not test:
        raise ValueError("it has no pairs")
    for index, pair in enumerate(train):
        if pair.target is None:
            raise ValueError(f"train pair {index} has no 'output'")
    if answers is not None:
        solutions = parse_list(answers, "its solutions")
        if len(solutions) != len(test):
            raise ValueError(f"it has {len(test)} test inputs, but {len(solutions)} solutions")
        test = [
            Puzzle(pair.input, parse_answer(solutions[index], f"solution {index}"))
            for index, pair in enumerate(test)
        ]
    return ArcTask(task_id, name, train, test)


def _parse_pairs(records: object, split: str) -> list[Puzzle]:
    pairs = []
    for index, record in enumerate(parse_list(records, repr(split))):
        name = f"{split} pair {index}"
        fields = parse_object(record, name)
        input_grid = parse_grid(fields.get("input"), f"{name}'s input")
        target = parse_answer(fields.get("output"), f"{name}'s output")
        pairs.append(Puzzle(input_grid, target))
    return pairs


def _serialize_pair(puzzle: Puzzle) -> dict[str, JsonValue]:
    output = None if puzzle.target is None else puzzle.target.tolist()
    return {"input": puzzle.input.tolist(), "output": output}


def _copy_read_only(value: GridLike) -> Grid:
    grid = validate_grid(value).copy()
    grid.flags.writeable = False
    return grid
