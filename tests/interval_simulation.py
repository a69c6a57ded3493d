"""Simulated benchmarks with a known true mean, for the coverage of intervals.

``python tests/interval_simulation.py`` prints the coverage table of ``docs/baselines.md``.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from agents.benchmarking.comparison import Comparison
from agents.benchmarking.experiments.tables import format_markdown_table
from agents.benchmarking.scores import Scores
from agents.benchmarking.suites import SUITES, list_score_labels


@dataclass(frozen=True)
class Scenario:
    """A probit model: a run solves a puzzle if its skill exceeds the puzzle's difficulty.

    The standard deviations are in probits; 0.25 is about 10 points at a rate of 50%.

    Attributes:
        rate: The true mean.
        seed_counts: The number of seeds of each task.
        run_std: The standard deviation of a seed's effect on one task.
        seed_std: The standard deviation of a seed's effect on all tasks.
        task_std: The standard deviation of a task's effect, resampled in each simulation.
        puzzle_correlation: The correlation of a puzzle's difficulties for two seeds.
        suite: The suite that supplies the labels and the puzzle count.
    """

    rate: float = 0.5
    seed_counts: tuple[int, ...] = (3,)
    run_std: float = 0.25
    seed_std: float = 0.0
    task_std: float = 0.0
    puzzle_correlation: float = 0.5
    suite: str = "stitch-v0"

    def simulate_scores(
        self, rng: np.random.Generator, task_effects: NDArray[np.float64]
    ) -> Scores:
        """Simulate one method's benchmark, given a standard normal effect for each task."""
        shape = (len(self.seed_counts), max(self.seed_counts))
        total_std = np.linalg.norm([1, self.run_std, self.seed_std, self.task_std])
        skills = ndtri(self.rate) * total_std + rng.normal(0, self.run_std, shape)
        skills += rng.normal(0, self.seed_std, shape[1])
        skills += self.task_std * task_effects[:, None]
        puzzle_count = SUITES[self.suite][0].puzzle_count
        shared_std = self.puzzle_correlation**0.5
        private_std = (1 - self.puzzle_correlation) ** 0.5
        difficulties = rng.normal(0, private_std, (*shape, puzzle_count))
        difficulties += rng.normal(0, shared_std, (shape[0], 1, puzzle_count))
        rates = (skills[..., None] > difficulties).mean(axis=2).tolist()
        tasks = zip(list_score_labels(self.suite), rates, self.seed_counts, strict=False)
        return Scores(self.suite, {task: runs[:count] for task, runs, count in tasks})


@dataclass(frozen=True)
class Coverage:
    """How often intervals contained the true value, and their mean width."""

    rate: float
    mean_width: float


_UNSEEN = Scenario(seed_counts=(3,) * 79, task_std=2, suite="unseen-v0")
SCENARIOS = {
    "one task, 3 seeds": Scenario(),
    "one task, 5 seeds": Scenario(seed_counts=(5,)),
    "8 tasks, independent seed effects": Scenario(seed_counts=(3,) * 8),
    "8 tasks that a seed moves together": Scenario(seed_counts=(3,) * 8, run_std=0, seed_std=0.25),
    "the same, with 2 to 5 seeds a task": Scenario(
        seed_counts=(2, 2, 3, 3, 3, 5, 5, 5), run_std=0, seed_std=0.25
    ),
    "identical seeds, shared puzzles": Scenario(run_std=0, puzzle_correlation=1),
    "true rate 0%": Scenario(rate=0),
    "true rate 0.2%": Scenario(rate=0.002),
    "true rate 3%": Scenario(rate=0.03),
    "true rate 3%, 8 tasks moved together": Scenario(0.03, (3,) * 8, run_std=0, seed_std=0.25),
    "true rate 99%": Scenario(rate=0.99),
    "unseen, 79 sampled tasks": _UNSEEN,
    "unseen, true rate 2%": replace(_UNSEEN, rate=0.02),
    "unseen, a seed moves all tasks": replace(_UNSEEN, seed_std=0.5),
}
BIMODAL_SCENARIOS = {
    f"bimodal, {count} seeds": Scenario(rate=0.7, seed_counts=(count,), run_std=100)
    for count in (3, 5, 10)
}
"""A run scores 100% with probability 0.7, and otherwise 0%."""


def measure_coverage(scenario: Scenario, simulation_count: int) -> dict[str, Coverage]:
    """Measure ``interval``, and ``difference`` from a method with 80% of the true rate."""
    rng = np.random.default_rng(0)
    weaker = replace(scenario, rate=0.8 * scenario.rate)
    intervals = []
    differences = []
    for _ in range(simulation_count):
        task_effects = rng.normal(size=len(scenario.seed_counts))
        first = replace(scenario.simulate_scores(rng, task_effects), method="first")
        second = replace(weaker.simulate_scores(rng, task_effects), method="second")
        intervals.append(first.interval)
        differences.append(Comparison([first, second], 2).difference("first", "second")[1:])
    return {
        "interval": summarize_intervals(intervals, scenario.rate),
        "difference": summarize_intervals(differences, scenario.rate - weaker.rate),
    }


def summarize_intervals(intervals: list[tuple[float, float]], true_value: float) -> Coverage:
    """Return the coverage of ``true_value`` by ``intervals``."""
    lows, highs = np.transpose(intervals)
    is_covered = (lows <= true_value) & (true_value <= highs)
    return Coverage(float(is_covered.mean()), float(np.mean(highs - lows)))


if __name__ == "__main__":
    rows = []
    for name, scenario in (SCENARIOS | BIMODAL_SCENARIOS).items():
        results = measure_coverage(scenario, simulation_count=1000).values()
        rows.append(
            [
                name,
                *(f"{coverage.rate:.1%}, {100 * coverage.mean_width:.1f}" for coverage in results),
            ]
        )
    print(format_markdown_table(["case", "`interval`", "`difference`"], rows))
