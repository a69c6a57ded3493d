"""``reproduce``: running the experiments of the docs, and writing their tables and plots."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gymnasium.error import DependencyNotInstalled

from agents.benchmarking.executor import execute_runs
from agents.benchmarking.experiments.layouts import build_tables
from agents.benchmarking.experiments.plans import list_runs
from agents.benchmarking.experiments.plots import write_plots
from agents.benchmarking.experiments.runs_file import RunsFile
from agents.benchmarking.experiments.tables import fill_docs
from agents.benchmarking.runs import Record
from o2arc_gym.io.result_file import ResultNotSavedError
from o2arc_gym.registry import get_short_name, resolve_env_id


@dataclass(frozen=True, repr=False)
class Reproduction:
    """The results of the requested experiments.

    Attributes:
        rows: One row of ``runs.jsonl`` for each run.
        tables: Markdown tables, by name.
    """

    rows: list[Record]
    tables: dict[str, str]

    def __repr__(self) -> str:
        return "\n\n".join(f"{name}\n{table}" for name, table in self.tables.items())


def reproduce(
    names: Sequence[str],
    output_directory: Path,
    *,
    task: str | None = None,
    reference_directory: Path | None = None,
    docs_directory: Path | None = None,
    device: str = "cpu",
    jobs: int = -1,
    dask: str | None = None,
    progress: bool = False,
) -> Reproduction:
    """Execute the runs that ``output_directory`` lacks, and write the plots there.

    The plots and the docs also show the stored results of experiments that were not requested.

    Args:
        names: Keys of ``plans.EXPERIMENTS``; empty for all.
        output_directory: The directory of ``runs.jsonl``, the checkpoints and the plots.
        task: Execute only the runs of this task.
        reference_directory: The directory of the authors' test sets and of human logs.
        docs_directory: Update the tables in the Markdown files of this directory.
        device: A PyTorch device.
        jobs: The number of concurrent runs; -1 is one for each core.
        dask: The address of a Dask scheduler, or None for local processes.
        progress: Show a progress bar.

    Returns:
        The rows and tables of the requested runs.

    Raises:
        ValueError: If an argument is invalid, a run fails, or ``runs.jsonl`` is invalid.
        FileNotFoundError: If a given directory, or a file of the reference data, is missing.
        ResultNotSavedError: If all runs finished but an output could not be written. Its
            ``result`` attribute is the return value.
    """
    for directory in (reference_directory, docs_directory):
        if directory is not None and not directory.is_dir():
            raise FileNotFoundError(f"there is no directory {directory}")
    runs = list_runs(names, get_short_name(resolve_env_id(task)) if task else None)
    store = RunsFile(output_directory, device, reference_directory)
    execute_runs(runs, store, device=device, jobs=jobs, dask=dask, progress=progress)

    requested_rows = {row["id"]: row for row in map(store.find_row, runs) if row is not None}
    reproduction = Reproduction(list(requested_rows.values()), build_tables(requested_rows))
    store.save_final(store.results, reproduction)
    try:
        all_rows = store.find_newest_rows(list_runs()) | requested_rows
        if docs_directory is not None:
            fill_docs(docs_directory, build_tables(all_rows))
        write_plots(all_rows, output_directory)
    except (OSError, ValueError, DependencyNotInstalled) as cause:
        error = ResultNotSavedError(str(cause))
        error.result = reproduction
        raise error from cause
    return reproduction
