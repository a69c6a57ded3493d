"""95% confidence intervals of success rates. ``docs/baselines.md`` describes the method."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy  # which loads `special` on first use
from numpy.typing import ArrayLike, NDArray

_UPPER_QUANTILE = 0.975


@dataclass(frozen=True)
class Margins:
    """The distances from an estimate to the limits of its interval.

    Attributes:
        lower: The estimate minus the lower limit.
        upper: The upper limit minus the estimate.
    """

    lower: float
    upper: float

    def combine(self, other: Self) -> Self:
        """Return the margins of the sum of two independent errors (the MOVER method)."""
        lower = math.hypot(self.lower, other.lower)
        upper = math.hypot(self.upper, other.upper)
        return replace(self, lower=lower, upper=upper)

    def negate(self) -> Self:
        """Return the margins of the negated estimate."""
        return replace(self, lower=self.upper, upper=self.lower)

    def to_interval(self, estimate: float, minimum: float = 0.0) -> tuple[float, float]:
        """Return the limits around ``estimate``, clipped to the range from ``minimum`` to 1."""
        return max(minimum, estimate - self.lower), min(1.0, estimate + self.upper)


@dataclass(frozen=True)
class Estimate:
    """A mean success rate with its two sources of error.

    Attributes:
        mean: The success rate, from 0 to 1.
        sample_margins: The error from sampling the test puzzles or tasks.
        seed_margins: The error from the training seeds; None if there is only one seed.
    """

    mean: float
    sample_margins: Margins
    seed_margins: Margins | None

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of ``mean``; (0, 1) if the seed variance is unknown."""
        if self.seed_margins is None:
            return 0.0, 1.0
        return self.sample_margins.combine(self.seed_margins).to_interval(self.mean)

    def format_percent(self, decimal_count: int = 1) -> str:
        """Format the mean and its interval as percentages.

        Args:
            decimal_count: The number of decimals of the mean.

        Returns:
            Text such as ``73.6 (64.1-81.2)``. With one seed, the interval covers only the sampling
            error, and is labeled "this seed only".
        """
        low, high = self.interval
        caveat = ""
        if self.seed_margins is None:
            low, high = self.sample_margins.to_interval(self.mean)
            caveat = "this seed only: "
        return f"{100 * self.mean:.{decimal_count}f} ({caveat}{100 * low:.1f}-{100 * high:.1f})"


def compute_binomial_margins(rate: float, trial_count: float) -> Margins:
    """Compute the Clopper-Pearson margins of a success rate.

    Args:
        rate: The observed success rate, from 0 to 1.
        trial_count: The positive number of independent trials; it may be fractional.

    Returns:
        The margins around ``rate``.
    """

    def compute_upper_margin(value: float) -> float:
        if value >= 1:
            return 0.0
        alpha = value * trial_count + 1
        beta = (1 - value) * trial_count
        return float(scipy.special.betaincinv(alpha, beta, _UPPER_QUANTILE)) - value

    return Margins(compute_upper_margin(1 - rate), compute_upper_margin(rate))


def compute_cluster_margins(rates: ArrayLike, sizes: ArrayLike = 1) -> Margins:
    """Compute the margins of a mean over clusters, such as tasks, sampled from a population.

    This is the Bayesian bootstrap over clusters, with one extra cluster at 0 for the lower limit
    and at 1 for the upper limit (Gaffke's bound). A beta distribution with the same mean and
    variance replaces the resampling. For equal clusters with rates of 0 or 1 it is Clopper-Pearson.

    Args:
        rates: Each cluster's success rate, from 0 to 1. There is at least one.
        sizes: Each cluster's weight in the mean; by default they are equal.

    Returns:
        The margins around the weighted mean of ``rates``.
    """
    values = np.asarray(rates, dtype=float)
    weights = np.broadcast_to(np.asarray(sizes, dtype=float), values.shape)
    weights = weights / weights.sum()
    return Margins(
        lower=_compute_upper_cluster_margin(1 - values, weights),
        upper=_compute_upper_cluster_margin(values, weights),
    )


def _compute_upper_cluster_margin(
    rates: NDArray[np.float64], weights: NDArray[np.float64]
) -> float:
    if np.allclose(rates, 1, rtol=0, atol=1e-12):
        return 0.0
    extended_rates = np.append(rates, 1)
    extended_weights = np.append(weights, weights @ weights)
    extended_weights /= extended_weights.sum()
    mean = extended_weights @ extended_rates
    effective_count = 1 / (extended_weights @ extended_weights)
    variance = np.sum((extended_weights * (extended_rates - mean)) ** 2)
    variance *= effective_count / (effective_count + 1)
    concentration = mean * (1 - mean) / variance - 1
    alpha = mean * concentration
    limit = scipy.special.betaincinv(alpha, concentration - alpha, _UPPER_QUANTILE)
    return max(0.0, float(limit - weights @ rates))


def compute_paired_margins(first_rates: ArrayLike, second_rates: ArrayLike) -> Margins:
    """Compute the margins of a mean difference over the same sampled clusters.

    Args:
        first_rates: One method's success rate on each cluster.
        second_rates: Another method's, in the same order.

    Returns:
        The margins around the mean of ``first_rates - second_rates``.
    """
    differences = np.subtract(first_rates, second_rates)
    rescaled = compute_cluster_margins((differences + 1) / 2)
    return Margins(2 * rescaled.lower, 2 * rescaled.upper)


def compute_seed_margins(task_runs: Sequence[Mapping[int, float]]) -> Margins | None:
    """Compute the margins that the training seeds give a mean over tasks.

    The sample is each seed's mean over tasks, so a seed may move all tasks together. Tasks with
    different seeds form separate groups, whose errors are added as if perfectly correlated.

    Args:
        task_runs: For each task, its success rate by seed.

    Returns:
        The margins around the mean of the tasks' means, or None if a task has only one seed.
    """
    groups = defaultdict(list)
    for runs in task_runs:
        seeds = tuple(sorted(runs))
        groups[seeds].append([runs[seed] for seed in seeds])
    if min(map(len, groups)) < 2:
        return None
    lower = 0.0
    upper = 0.0
    for rates in groups.values():
        margins = _compute_score_margins(np.mean(rates, axis=0))
        weight = len(rates) / len(task_runs)
        lower += weight * margins.lower
        upper += weight * margins.upper
    return Margins(lower, upper)


def _compute_score_margins(rates: NDArray[np.float64]) -> Margins:
    """Compute Student's t interval in Wilson's form, for a variance proportional to p(1 - p).

    The symmetric t interval undercovers near 0 and 1, where rates are skewed.
    """
    mean = float(rates.mean())
    if not 0 < mean < 1:
        return Margins(0.0, 0.0)
    critical_value = scipy.special.stdtrit(len(rates) - 1, _UPPER_QUANTILE)
    squared_margin = float(critical_value**2 * rates.var(ddof=1) / len(rates))
    dispersion = squared_margin / (mean * (1 - mean))
    shift = dispersion * (0.5 - mean) / (1 + dispersion)
    half_width = math.sqrt(squared_margin + dispersion**2 / 4) / (1 + dispersion)
    return Margins(half_width - shift, half_width + shift)
