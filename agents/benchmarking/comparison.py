"""Comparing scores, with intervals and the descriptive statistics of Agarwal et al. 2021."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from tabulate import tabulate

from agents.benchmarking.baselines import load_baseline_scores
from agents.benchmarking.scores import TRACKS, Scores
from agents.benchmarking.suites import list_score_labels, resolve_suite_name
from agents.benchmarking.table import Table
from o2arc_gym.evaluation.intervals import compute_paired_margins
from o2arc_gym.io.extras import require_package
from o2arc_gym.io.files import PathLike, atomic_write

_MAX_PRINTED_TASKS = 8


def compare(
    *results: Scores | PathLike, suite: str | None = None, baselines: bool = True
) -> Comparison:
    """Compare scores with each other and with the stored baselines, on their common tasks.

    Args:
        *results: ``Scores``, or paths of their files.
        suite: The suite to show. It is required without ``results``, and must match them otherwise.
        baselines: Whether to add the stored baselines, which exist for the test split only.

    Returns:
        The comparison, with ``results`` first.

    Raises:
        ValueError: If the suites or splits differ, or no finished task is common to all scores.
    """
    user_scores = [
        result if isinstance(result, Scores) else Scores.load(result) for result in results
    ]
    for field_name in ("suite", "split"):
        values = sorted({getattr(scores, field_name) for scores in user_scores})
        if len(values) > 1:
            raise ValueError(f"the scores differ in their {field_name}: {', '.join(values)}")
    if not user_scores and suite is None:
        raise ValueError("no scores and no suite were given; pass scores, their files, or a suite")
    suite = user_scores[0].suite if suite is None else resolve_suite_name(suite)
    if user_scores and user_scores[0].suite != suite:
        raise ValueError(f"suite is {suite!r}, but the scores are for {user_scores[0].suite!r}")
    split = user_scores[0].split if user_scores else "test"

    labels = list_score_labels(suite, split)
    for scores in user_scores:
        finished_rates = scores.rates
        labels = [label for label in labels if label in finished_rates]
    all_scores = list(user_scores)
    if baselines and split == "test":
        stored_scores = load_baseline_scores(suite)
        all_scores += [scores for scores in stored_scores if scores.rates.keys() >= set(labels)]
    if not labels or not all_scores:
        raise ValueError(f"the scores have no finished task of {suite} in common")
    restricted_scores = [
        dataclasses.replace(scores, per_task={label: scores.per_task[label] for label in labels})
        for scores in all_scores
    ]
    return Comparison(restricted_scores, len(user_scores))


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison:
    """The scores of several methods on the same tasks.

    Attributes:
        scores: The user's scores, followed by those of the baselines.
        user_count: How many of ``scores`` are the user's.
    """

    scores: Sequence[Scores]
    user_count: int

    @property
    def names(self) -> list[str]:
        """The method names. A repeated name gets a suffix, as in "IQL (2)"."""
        methods = [" ".join(scores.method.split()) for scores in self.scores]
        names = []
        for index, method in enumerate(methods):
            repeat_count = methods[:index].count(method)
            names.append(f"{method} ({repeat_count + 1})" if repeat_count else method)
        return names

    @property
    def probability_of_improvement(self) -> dict[str, dict[str, float]]:
        """``[a][b]``: the probability that a run of a scores above a run of b on a random task.

        Ties count half. It describes the observed runs, and is not a significance test: use
        ``difference`` for that.
        """
        scores_by_name = dict(zip(self.names, self.scores, strict=True))
        return {
            name: {
                other_name: _compute_improvement_probability(scores, other_scores)
                for other_name, other_scores in scores_by_name.items()
                if other_name != name
            }
            for name, scores in scores_by_name.items()
        }

    def difference(self, first: str, second: str) -> tuple[float, float, float]:
        """Estimate how far one method's mean is above another's.

        Args:
            first: One of ``names``.
            second: The method whose mean is subtracted.

        Returns:
            The difference, and the lower and upper limits of its 95% interval. The limits are -1
            and 1 if either method has a task with one seed, whose seed variance is unknown.

        Raises:
            ValueError: If ``first`` or ``second`` is not in ``names``.
        """
        unknown_names = {first, second} - set(self.names)
        if unknown_names:
            raise ValueError(f"there is no method {min(unknown_names)!r}; choose from {self.names}")
        first_scores = self.scores[self.names.index(first)]
        second_scores = self.scores[self.names.index(second)]
        difference = first_scores.mean - second_scores.mean
        first_estimate = first_scores.estimate
        second_estimate = second_scores.estimate
        if first_estimate.seed_margins is None or second_estimate.seed_margins is None:
            return difference, -1.0, 1.0
        if first_scores.is_task_sample:
            margins = compute_paired_margins(
                [np.mean(runs) for runs in first_scores.rates.values()],
                [np.mean(runs) for runs in second_scores.rates.values()],
            )
        else:  # Scores contain no per-puzzle outcomes to pair.
            margins = first_estimate.sample_margins.combine(second_estimate.sample_margins.negate())
        margins = margins.combine(first_estimate.seed_margins)
        margins = margins.combine(second_estimate.seed_margins.negate())
        return difference, *margins.to_interval(difference, minimum=-1.0)

    def compute_profiles(self, thresholds: ArrayLike) -> dict[str, list[float]]:
        """Compute each method's performance profile.

        Args:
            thresholds: (T,) success rates.

        Returns:
            For each name, the T fractions of runs above the thresholds, averaged over tasks.
        """
        profiles = {}
        for name, scores in zip(self.names, self.scores, strict=True):
            task_profiles = [
                np.greater.outer(rates, thresholds).mean(axis=0) for rates in scores.rates.values()
            ]
            profiles[name] = np.mean(task_profiles, axis=0).tolist()
        return profiles

    def rank_methods(self) -> dict[str, Scores]:
        """Return the scores by name, sorted by track and then by descending mean."""
        items = zip(self.names, self.scores, strict=True)
        return dict(sorted(items, key=lambda item: (TRACKS.index(item[1].track), -item[1].mean)))

    def build_table(self, include_tasks: bool = True) -> Table:
        """Tabulate the success rates in percent, in the order of ``rank_methods``.

        Args:
            include_tasks: Add a column for each task.

        Returns:
            One row for each method. If there are user scores, the last column is the first
            method's probability of improvement.
        """
        labels = list(self.scores[0].rates) if include_tasks else []
        first_name = self.names[0]
        probabilities = self.probability_of_improvement[first_name]
        header = ["method", "track", "seeds", "mean (95% interval)", *labels]
        if self.user_count:
            header.append(f"P({first_name} is better)")
        rows = []
        for name, scores in self.rank_methods().items():
            rates = scores.rates
            row = [name, scores.track, str(len(scores.seeds)), scores.estimate.format_percent()]
            row += [f"{100 * np.mean(rates[label]):.1f}" for label in labels]
            if self.user_count:
                row.append("-" if name == first_name else f"{probabilities[name]:.2f}")
            rows.append(row)
        return Table(header, rows)

    def to_json(self) -> dict[str, object]:
        """Return each method's scores, and the probabilities of improvement, as JSON values."""
        methods = {name: scores.to_json() for name, scores in self.rank_methods().items()}
        return {"methods": methods, "probability_of_improvement": self.probability_of_improvement}

    def save_plot(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a PNG of the means with their intervals, and of the performance profiles.

        Args:
            path: The destination.
            overwrite: Replace ``path`` if it exists.

        Raises:
            FileExistsError: If ``path`` exists and ``overwrite`` is False.
        """
        require_package("matplotlib", "experiments", "Plotting")
        from matplotlib.figure import Figure

        figure = Figure((10, max(3.2, 0.35 * len(self.scores))), layout="constrained")
        mean_axes, profile_axes = figure.subplots(1, 2)
        thresholds = np.linspace(0, 1, 201)
        profiles = self.compute_profiles(thresholds)
        labels = []
        for rank, (name, scores) in enumerate(self.rank_methods().items()):
            is_standard = scores.track == "standard"
            label = name if is_standard else f"{name} ({scores.track})"
            line_style = "-" if is_standard else ":"
            (line,) = profile_axes.step(100 * thresholds, profiles[name], line_style, where="post")
            color = line.get_color()
            if scores.estimate.seed_margins is None:
                label += ", one seed"
            else:
                limits = np.multiply(100, scores.interval)
                mean_axes.plot(limits, [-rank, -rank], line_style, color=color)
            mean_axes.plot(100 * scores.mean, -rank, "o", color=color)
            labels.append(label)
        mean_axes.set_yticks(range(0, -len(labels), -1), labels, parse_math=False)
        mean_axes.set(xlim=(-2, 102), xlabel="mean solved, %, with its 95% interval")
        mean_axes.set_title(f"{self.scores[0].suite}, {self.scores[0].split} split")
        profile_axes.set(
            xlabel="solved, %", ylabel="share of runs above", title="performance profile"
        )
        with atomic_write(path, overwrite) as file:
            figure.savefig(file, format="png", dpi=100)

    def __repr__(self) -> str:
        table = self.build_table(include_tasks=len(self.scores[0].rates) <= _MAX_PRINTED_TASKS)
        header, *rows = (
            ["".join(filter(str.isprintable, str(cell))) for cell in row]
            for row in [table.header, *table.rows]
        )
        return tabulate(rows, header, "plain", disable_numparse=True)


def _compute_improvement_probability(scores: Scores, other_scores: Scores) -> float:
    other_rates = other_scores.rates
    task_probabilities = []
    for label, rates in scores.rates.items():
        signs = np.sign(np.subtract.outer(rates, other_rates[label]))
        task_probabilities.append((signs.mean() + 1) / 2)
    return float(np.mean(task_probabilities))
