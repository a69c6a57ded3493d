"""The file in which ``score`` stores a solver's answers."""

import hashlib
import json
from pathlib import Path
from typing import override

from o2arc_gym.arc.task import ArcTask
from o2arc_gym.evaluation.attempts import Answer
from o2arc_gym.io.documents import parse_grid, parse_int, parse_list, parse_object, read_json
from o2arc_gym.io.files import atomic_write
from o2arc_gym.io.result_file import Contents, History, ResultFile

FORMAT_VERSION = 1
_MAX_BYTES = 1_000_000_000

type Answers = dict[str, Answer]


def compute_pair_keys(task: ArcTask) -> list[str]:
    """Compute the keys under which a task's answers are stored.

    Args:
        task: The task.

    Returns:
        For each test input, the task's id, the pair's index, and a hash of the solver's arguments.
    """
    demonstrations = [[grid.tolist() for grid in pair] for pair in task.train]
    keys = []
    for index, pair in enumerate(task.test):
        digest = hashlib.sha256(repr([demonstrations, pair.input.tolist()]).encode())
        keys.append(f"{task.id} {index} {digest.hexdigest()[:16]}")
    return keys


class AnswersFile(ResultFile[Answers]):
    """A JSON file of answers, indexed by the keys from ``compute_pair_keys``."""

    @override
    def read_contents(self, path: Path) -> Contents[Answers]:
        """Parse the JSON file at ``path``. Raise ``ValueError`` if it is invalid or too new."""
        document = read_json(path, _MAX_BYTES)
        try:
            record = parse_object(document, "the top-level value")
            version = parse_int(record.get("o2arc_answers"), "o2arc_answers")
            if version > FORMAT_VERSION:
                raise ValueError(
                    f"its format version is {version}, but the latest supported version is "
                    f"{FORMAT_VERSION}; upgrade o2arc-gym"
                )
            settings = {
                "solver": record.get("solver"),
                "attempts": parse_int(record.get("attempts"), "attempts"),
                "version": record.get("version"),
            }
            if "settings" in record:  # release 0.2.0 did not record them
                settings["settings"] = record["settings"]
            answers = dict(map(_parse_answer, parse_list(record.get("answers"), "answers")))
            return Contents(settings, History.from_json(record), answers)
        except ValueError as error:
            raise ValueError(f"cannot read {path} as answers from score: {error}") from None

    @override
    def write_contents(self, path: Path, contents: Contents[Answers]) -> None:
        """Replace the file at ``path`` with ``contents``, atomically."""
        answers = [
            {"pair": key, "grids": [grid.tolist() for grid in answer.grids], "error": answer.error}
            for key, answer in contents.results.items()
        ]
        record = {
            "o2arc_answers": FORMAT_VERSION,
            **contents.settings,
            **contents.history.to_json(),
            "answers": answers,
        }
        with atomic_write(path, overwrite=True) as file:
            file.write(json.dumps(record).encode())

    @override
    def merge_results(self, stored: Answers, new: Answers) -> Answers:
        """Return the union of ``stored`` and ``new``. A stored answer with a grid is kept."""
        finished = {key: answer for key, answer in stored.items() if answer.grids}
        return stored | new | finished


def _parse_answer(entry: object) -> tuple[str, Answer]:
    record = parse_object(entry, "an answer")
    grids = [parse_grid(grid, "a grid") for grid in parse_list(record.get("grids"), "grids")]
    return str(record.get("pair")), Answer(grids, str(record.get("error") or ""))
