"""The tables of the stored baselines, for ``docs/baselines.md`` and the README."""

import json
from dataclasses import dataclass

from agents.benchmarking.baselines import RESULTS_DIRECTORY, load_baseline_scores
from agents.benchmarking.comparison import compare
from agents.benchmarking.suites import SUITES
from agents.benchmarking.table import Table
from o2arc_gym.evaluation.intervals import compute_cluster_margins


@dataclass(frozen=True)
class SuiteLayout:
    """The layout of a suite's own table.

    Attributes:
        include_tasks: Show each task's score.
        is_transposed: Show the methods as columns.
    """

    include_tasks: bool = True
    is_transposed: bool = False


@dataclass(frozen=True)
class Headline:
    """The description of a suite in the README.

    Attributes:
        ability: What the suite measures.
        tuning_data: The data on which its baselines were tuned.
    """

    ability: str
    tuning_data: str


SUITE_LAYOUTS = {
    "stitch-v0": SuiteLayout(),
    "draw-v0": SuiteLayout(),
    "rearc-v0": SuiteLayout(is_transposed=True),
    "unseen-v0": SuiteLayout(include_tasks=False),
}
"""The suites that have a table of their own. All others share the table "suites"."""

HEADLINES = {
    "unseen-v0": Headline(
        ability="new ARC tasks, from three demonstrations",
        tuning_data=(
            "Mini-ARC's demonstrations and ARC-AGI-1's training set, which holds these tasks"
        ),
    ),
}
"""The suites in the README's table and plot."""

CHECK_SUITES = ("all-v0", "low-data-v0", "mixed-v0", "size-v0")
"""The columns of the table "suite-tasks"."""


def build_suite_tables() -> dict[str, Table]:
    """Return each table that depends only on the stored scores, by name."""
    tables = {}
    for suite, layout in SUITE_LAYOUTS.items():
        table = compare(suite=suite).build_table(layout.include_tasks)
        tables[suite] = table.transpose() if layout.is_transposed else table
    tables["headlines"] = _build_headline_table()
    tables["arc-eval"] = _build_arc_eval_table()
    tables["suites"] = _build_shared_table([name for name in SUITES if name not in SUITE_LAYOUTS])
    return tables


def load_check_rates() -> list[dict[str, list[float]]]:
    """Return the ``rates`` of the default baseline of each of ``CHECK_SUITES``."""
    return [load_baseline_scores(suite)[0].rates for suite in CHECK_SUITES]


def _build_shared_table(suites: list[str]) -> Table:
    tables = {suite: compare(suite=suite).build_table(include_tasks=False) for suite in suites}
    rows = [[suite, *row] for suite, table in tables.items() for row in table.rows]
    return Table(["suite", *tables[suites[0]].header], rows)


def _build_headline_table() -> Table:
    rows = []
    for suite, headline in HEADLINES.items():
        lines = []
        for name, scores in compare(suite=suite).rank_methods().items():
            suffix = ", open track" if scores.track == "open" else ""
            lines.append(f"{name} {scores.estimate.format_percent()}{suffix}")
        rows.append([f"`{suite}`", headline.ability, "<br>".join(lines), headline.tuning_data])
    return Table(["suite", "measures", "solved, % (95% interval)", "tuned on"], rows)


def _build_arc_eval_table() -> Table:
    """Tabulate the outputs of ``o2arc score arc-agi-1-eval --json``, named RUN-PROPOSERS.json."""
    rows = []
    for path in sorted((RESULTS_DIRECTORY / "arc-agi-1-eval").glob("*.json")):
        report = json.loads(path.read_bytes())
        task_scores = list(report["per_task"].values())
        low, high = compute_cluster_margins(task_scores).to_interval(report["score"])
        score = f"{100 * report['score']:.1f} ({100 * low:.1f}-{100 * high:.1f})"
        rows.append([*path.stem.split("-"), f"{sum(task_scores):g}", score])
    return Table(["run", "proposers", "tasks, of 400", "score, % (95% interval)"], rows)
