"""The tables of each experiment, built from the rows of ``runs.jsonl``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from statistics import mean
from typing import NamedTuple

from agents.benchmarking.experiments.evaluation import FAILURE_CAUSES
from agents.benchmarking.experiments.plans import EXPERIMENTS, Cell
from agents.benchmarking.experiments.suite_tables import (
    CHECK_SUITES,
    build_suite_tables,
    load_check_rates,
)
from agents.benchmarking.experiments.tables import format_markdown_table
from agents.benchmarking.runs import Record
from agents.benchmarking.table import Table
from o2arc_gym.evaluation.intervals import Estimate, compute_binomial_margins, compute_seed_margins
from o2arc_gym.tasks import ALL_TASKS, PAPER_TASKS

type CellRows = dict[Cell, list[Record]]
"""For each finished cell of an experiment, the row of each seed."""

PUBLISHED_RESULTS = {
    "No DT": ("0.00", "0.00", "0.00", "-"),
    "BC": ("-", "80.85", "50.01", "64.43"),
    "BC+PnP": ("72.37", "91.28", "59.15", "79.26"),
    "DT": ("76.51", "71.51", "46.72", "69.98"),
    "DT+PnP": ("89.96", "83.80", "59.00", "86.41"),
}
"""Table 2 of Park et al. 2023, in the order of ``PAPER_TASKS``."""

_PROTOCOLS = ("env", "imagined")
_EXTERNAL_METRICS = {
    "real pairs": "real {protocol}",
    "authors' test set": "authors {protocol}",
    "its test-split part": "authors {protocol}, test split",
}


class Counts(NamedTuple):
    """The outcome of one or more evaluations.

    Attributes:
        success_count: The number of solved puzzles.
        episode_count: The number of attempted puzzles.
    """

    success_count: int
    episode_count: int

    @property
    def percent(self) -> float:
        """The success rate in percent."""
        return 100 * self.success_count / self.episode_count


def collect_finished_cells(experiment: str, rows: Mapping[str, Record]) -> CellRows:
    """Return the cells of ``experiment`` whose runs all have an id in ``rows``."""
    return {
        cell: [rows[run.id] for run in runs]
        for cell, runs in EXPERIMENTS[experiment].items()
        if all(run.id in rows for run in runs)
    }


def sum_counts(rows: Iterable[Record], metric: str = "env") -> Counts:
    """Sum the counts of ``metric`` over those of ``rows`` that have it."""
    counts = [Counts(*row[metric]) for row in rows if metric in row]
    return Counts(
        success_count=sum(count.success_count for count in counts),
        episode_count=sum(count.episode_count for count in counts),
    )


def _format_percentages(rows: Sequence[Record], metrics: Sequence[str] = ("env",)) -> str:
    totals = (sum_counts(rows, metric) for metric in metrics)
    return " / ".join(f"{total.percent:.2f}" if total.episode_count else "-" for total in totals)


def _format_fraction(rows: Sequence[Record], metric: str) -> str:
    total = sum_counts(rows, metric)
    return f"{total.success_count}/{total.episode_count}"


def _format_estimate(rows: Sequence[Record], metric: str = "env") -> str:
    """Format the mean and 95% interval of ``rows``, which are seeds that share their puzzles."""
    total = sum_counts(rows, metric)
    rate = total.success_count / total.episode_count
    seed_rates = {seed: row[metric][0] / row[metric][1] for seed, row in enumerate(rows)}
    sample_margins = compute_binomial_margins(rate, total.episode_count / len(rows))
    estimate = Estimate(rate, sample_margins, compute_seed_margins([seed_rates]))
    return estimate.format_percent(decimal_count=2)


def _format_seconds(rows: Sequence[Record]) -> str:
    return f"{mean(row['seconds'] for row in rows):.0f}" if rows else "-"


def _format_failure_counts(rows: Sequence[Record]) -> str:
    counts = (sum(row["failures"][cause]["count"] for row in rows) for cause in FAILURE_CAUSES)
    return " / ".join(map(str, counts))


def _format_mean_and_seeds(rows: Sequence[Record]) -> str:
    if not rows:
        return "-"
    seed_percentages = ", ".join(_format_percentages([row]).removesuffix("0") for row in rows)
    return f"{float(_format_percentages(rows)):.1f} ({seed_percentages})"


def _tabulate_paper_tasks(
    cells: CellRows, format_cell: Callable[[Sequence[Record]], str], first_header: str = ""
) -> Table:
    """Build a table with a column for each of the paper's tasks."""
    table_rows = []
    for title in dict.fromkeys(cell.title for cell in cells):
        task_rows = (cells.get(Cell(title, task)) for task in PAPER_TASKS)
        table_rows.append([title, *(format_cell(rows) if rows else "-" for rows in task_rows)])
    return Table([first_header, *PAPER_TASKS], table_rows)


def _build_table2_tables(cells: CellRows) -> dict[str, Table]:
    imagined = _tabulate_paper_tasks(cells, partial(_format_estimate, metric="imagined"), "agent")
    published_rows = [[f"{name}, published", *row] for name, row in PUBLISHED_RESULTS.items()]
    external_rows = []
    for cell, rows in cells.items():
        for title, template in _EXTERNAL_METRICS.items():
            metrics = [template.format(protocol=protocol) for protocol in _PROTOCOLS]
            if metrics[0] in rows[0]:
                fractions = [_format_fraction(rows, metric) for metric in metrics]
                external_rows.append([cell.task_name, title, *fractions])
    # "No DT" predicts a grid and no actions, so its failures have only one cause.
    action_cells = {cell: rows for cell, rows in cells.items() if cell.title != "No DT"}
    return {
        "imagined": Table(imagined.header, [*imagined.rows, *published_rows]),
        "env": _tabulate_paper_tasks(cells, _format_estimate, "agent"),
        "seconds": _tabulate_paper_tasks(cells, _format_seconds, "agent"),
        "outside": Table(["task", "puzzles", "in the env", "imagined"], external_rows),
        "failures": _tabulate_paper_tasks(action_cells, _format_failure_counts, "agent"),
    }


def _build_percentage_tables(
    cells: CellRows, *, name: str, metrics: Sequence[str] = ("env",)
) -> dict[str, Table]:
    return {name: _tabulate_paper_tasks(cells, partial(_format_percentages, metrics=metrics))}


def _build_suites_tables(cells: CellRows) -> dict[str, Table]:
    """Tabulate the stored baselines, and the ``all-v0`` agents on their real tasks' pairs."""
    suite_rates = load_check_rates()
    table_rows = []
    all_rows = []
    for task in ALL_TASKS:
        rows = cells.get(Cell("real", task), [])
        all_rows += rows
        percentages = [
            f"{100 * mean(rates[task]):.1f}" if task in rates else "-" for rates in suite_rates
        ]
        table_rows.append(
            [task, *percentages, _format_fraction(rows, "real env"), _format_seconds(rows)]
        )
    empty_cells = [""] * len(CHECK_SUITES)
    table_rows.append(["all tasks", *empty_cells, _format_fraction(all_rows, "real env"), ""])
    task_table = Table(["task", *CHECK_SUITES, "real pairs", "training, s"], table_rows)
    return build_suite_tables() | {"suite-tasks": task_table}


def _build_features_tables(cells: CellRows) -> dict[str, Table]:
    table_rows = []
    for task in dict.fromkeys(cell.task_name for cell in cells):
        columns = (cells.get(Cell(title, task), []) for title in ("with", "without"))
        table_rows.append([task, *map(_format_mean_and_seeds, columns)])
    return {"features": Table(["task", "with the task features", "without"], table_rows)}


def _collect_study_tables(cells: CellRows) -> dict[str, Table]:
    return {
        name: Table(*table) for (row,) in cells.values() for name, table in row["tables"].items()
    }


_TABLE_BUILDERS: dict[str, Callable[[CellRows], dict[str, Table]]] = {
    "table2": _build_table2_tables,
    "pnp": partial(_build_percentage_tables, name="pnp"),
    "ablations": partial(_build_percentage_tables, name="ablations", metrics=_PROTOCOLS),
    "tiers": partial(_build_percentage_tables, name="tiers"),
    "suites": _build_suites_tables,
    "features": _build_features_tables,
    "objects": _collect_study_tables,
    "prompted": _collect_study_tables,
    "solve": _collect_study_tables,
}


def build_tables(rows: Mapping[str, Record]) -> dict[str, str]:
    """Build the tables of every experiment that has a finished cell.

    Args:
        rows: Valid rows of ``runs.jsonl``, by id.

    Returns:
        Markdown tables, by name.
    """
    tables: dict[str, Table] = {}
    for experiment, build_experiment_tables in _TABLE_BUILDERS.items():
        cells = collect_finished_cells(experiment, rows)
        if cells:
            tables |= build_experiment_tables(cells)
    return {name: format_markdown_table(table.header, table.rows) for name, table in tables.items()}
