"""A method's success rates on a suite, their statistics, and their file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy  # imports its slow `stats` submodule on first use
from tabulate import tabulate

import o2arc_gym
from agents.benchmarking.suites import SUITES, list_score_labels, resolve_suite_name
from o2arc_gym.evaluation.intervals import (
    Estimate,
    Margins,
    compute_binomial_margins,
    compute_cluster_margins,
    compute_seed_margins,
)
from o2arc_gym.io.documents import parse_int, parse_list, parse_object, read_json
from o2arc_gym.io.files import PathLike, atomic_write

FORMAT_VERSION = 1
SPLITS = ("test", "validation")
TRACKS = ("standard", "open", "floor")
_MAX_BYTES = 10_000_000


@dataclass(frozen=True, repr=False)
class Scores:
    """A method's success rates on a suite.

    Attributes:
        suite: The suite's full name.
        per_task: For each label, the success rate of each seed from 0; None for an unfinished run.
        method: The name in tables.
        track: One of ``TRACKS``.
        split: One of ``SPLITS``.
        version: The package version that produced the scores.
        notes: JSON values from ``benchmark``: a baseline's settings, each run's seconds of
            training, the file's history, and the last error.
    """

    suite: str
    per_task: Mapping[str, Sequence[float | None]]
    method: str = "mine"
    track: str = "standard"
    split: str = "test"
    version: str = o2arc_gym.__version__
    notes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.split not in SPLITS:
            raise ValueError(f"split is {self.split!r}; expected one of {', '.join(SPLITS)}")
        if self.track not in TRACKS:
            raise ValueError(f"track is {self.track!r}; expected one of {', '.join(TRACKS)}")

    @property
    def rates(self) -> dict[str, list[float]]:
        """The rates of the finished runs, for each label that has any, in the suite's order."""
        return {label: list(runs.values()) for label, runs in self._collect_finished_runs().items()}

    @property
    def seeds(self) -> list[int]:
        """The seeds that are finished for every label in ``rates``."""
        seed_sets = [set(runs) for runs in self._collect_finished_runs().values()]
        return sorted(set.intersection(*seed_sets)) if seed_sets else []

    @property
    def mean(self) -> float:
        """The main metric: the mean over tasks of the mean over seeds."""
        return float(np.mean([np.mean(rates) for rates in self.rates.values()]))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of ``mean``, over seeds and puzzles; in ``unseen``, over tasks too.

        It is (0, 1) if a task has only one seed, which leaves the seed variance unknown.
        """
        return self.estimate.interval

    @property
    def is_task_sample(self) -> bool:
        """Whether the suite's tasks are a sample, so that ``mean`` is a claim about new tasks."""
        return any(task.is_task_sample for task in SUITES[self.suite])

    @property
    def estimate(self) -> Estimate:
        """``mean`` with its sampling error and its seed error.

        Raises:
            ValueError: If no run is finished.
        """
        if not self.rates:
            raise ValueError(f"method {self.method!r} has no finished run on {self.suite}")
        task_runs = list(self._collect_finished_runs().values())
        return Estimate(self.mean, self._compute_sample_margins(), compute_seed_margins(task_runs))

    def _collect_finished_runs(self) -> dict[str, dict[int, float]]:
        """Return the rate of each finished seed, for each label that has any."""
        finished_runs = {}
        for label in list_score_labels(self.suite, self.split):
            rates = self.per_task.get(label, ())
            rates_by_seed = {seed: rate for seed, rate in enumerate(rates) if rate is not None}
            if rates_by_seed:
                finished_runs[label] = rates_by_seed
        return finished_runs

    def _compute_sample_margins(self) -> Margins:
        rates = self.rates
        if self.is_task_sample:
            return compute_cluster_margins([np.mean(runs) for runs in rates.values()])
        # All seeds and all labels of a task share its input grids, so each grid counts once.
        inverse_count = 0.0
        for task in SUITES[self.suite]:
            weight = len(rates.keys() & task.list_labels(self.split)) / len(rates)
            inverse_count += weight**2 / task.puzzle_count
        return compute_binomial_margins(self.mean, 1 / inverse_count)

    @property
    def iqm(self) -> float:
        """The interquartile mean of all runs, which is insensitive to the hardest tasks."""
        return float(scipy.stats.trim_mean(np.concatenate(list(self.rates.values())), 0.25))

    def to_json(self) -> dict[str, object]:
        """Return the contents of the file: the statistics, followed by the fields."""
        record: dict[str, object] = {"o2arc_scores": FORMAT_VERSION}
        if self.rates:
            record.update(seeds=self.seeds, mean=self.mean, interval=self.interval, iqm=self.iqm)
        return record | vars(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the scores as JSON, atomically.

        Args:
            path: The destination.
            overwrite: Replace ``path`` if it exists.

        Raises:
            FileExistsError: If ``path`` exists and ``overwrite`` is False.
        """
        with atomic_write(path, overwrite) as file:
            file.write(json.dumps(self.to_json(), indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that ``benchmark`` or ``save`` wrote.

        Args:
            path: The JSON file.

        Returns:
            The scores.

        Raises:
            ValueError: If the file is invalid, or has a newer format version.
            OSError: If the file cannot be read.
        """
        document = read_json(Path(path).expanduser(), _MAX_BYTES)
        try:
            return cls._parse_record(parse_object(document, "the top-level value"))
        except (ValueError, TypeError, KeyError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            raise ValueError(f"cannot read {path} as scores from benchmark: {cause}") from None

    @classmethod
    def _parse_record(cls, record: Mapping[str, Any]) -> Self:
        format_version = parse_int(record.get("o2arc_scores"), "o2arc_scores")
        if format_version > FORMAT_VERSION:
            raise ValueError(f"its format version is {format_version}; upgrade o2arc-gym")
        empty_scores = cls(
            resolve_suite_name(record["suite"]),
            per_task={},
            method=str(record["method"]),
            track=str(record["track"]),
            split=str(record["split"]),
            version=str(record["version"]),
        )
        labels = list_score_labels(empty_scores.suite, empty_scores.split)
        labels_by_key = {label.lower(): label for label in labels}
        per_task = {
            labels_by_key[key]: [_parse_rate(rate) for rate in parse_list(rates, key)]
            for key, rates in parse_object(record["per_task"], "per_task").items()
        }
        notes = parse_object(record.get("notes", {}), "notes")
        return replace(empty_scores, per_task=per_task, notes=notes)

    def __repr__(self) -> str:
        if not self.rates:
            return f"{self.suite}: no run of {self.method} is finished"
        label_count = len(list_score_labels(self.suite, self.split))
        rows = [(task, f"{np.mean(rates):.1%}") for task, rates in self.rates.items()]
        table = tabulate(rows, tablefmt="plain", colalign=("left", "right"), disable_numparse=True)
        scope = f"{self.split} split, {len(rows)} of {label_count} tasks, seeds {self.seeds}"
        estimate = self.estimate
        if estimate.seed_margins is None:
            low, high = estimate.sample_margins.to_interval(self.mean)
            interval = f"this seed only: {low:.1%} to {high:.1%}; a 95% interval needs 2+ seeds"
        else:
            low, high = estimate.interval
            interval = f"95% interval {low:.1%} to {high:.1%}"
        return f"{table}\n{self.suite}, {scope}: mean {self.mean:.1%} ({interval})"


def _parse_rate(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, int | float | str) or not 0 <= float(value) <= 1:
        raise ValueError(f"a success rate is {value!r}; expected a number from 0 to 1")
    return float(value)
