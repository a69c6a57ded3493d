"""Executing runs on local cores or a Dask cluster, and storing each result as it arrives.

Workers need no shared disk: a run is sent its input files, and its output files are sent back.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from agents.benchmarking.runs import Record, RunFailedError, Runnable, Workspace
from o2arc_gym.io.files import atomic_write
from o2arc_gym.io.parallel import open_pool, run_calls
from o2arc_gym.io.result_file import ResultFile
from o2arc_gym.registry import resolve_env_id

type Files = Mapping[str, bytes]
"""File contents, by relative POSIX path."""


@dataclass(frozen=True)
class Outcome:
    """What a worker returns for one run.

    Attributes:
        run_id: The run's ``id``.
        measurements: The result of its ``execute``.
        output_files: The files that it added to its workspace.
        traceback: The formatted exception if the run failed, and otherwise None.
    """

    run_id: str
    measurements: Record = field(default_factory=dict)
    output_files: Files = field(default_factory=dict)
    traceback: str | None = None


class RunStore[RunT: Runnable, Results](ResultFile[Results]):
    """A resumable file of finished runs. Subclasses define its format.

    Attributes:
        results: The stored results and those that were added since ``open_results``.
    """

    results: Results

    @abstractmethod
    def open_results(self) -> None:
        """Create or resume the file with ``open``, and set ``results``."""

    @abstractmethod
    def has_result(self, run: RunT) -> bool:
        """Return whether ``results`` contains a result that is valid for ``run``."""

    @abstractmethod
    def add_result(self, run: RunT, outcome: Outcome) -> None:
        """Add the successful ``outcome`` of ``run`` to ``results``."""

    def read_input_files(self, run: RunT) -> Files:
        """Return the files that ``run`` needs in its workspace."""
        return {}

    def record_failure(self, run: RunT) -> str:
        """Record that ``run`` failed, if the format can, and return the error message."""
        return f"run {run.id!r} failed"


def execute_runs[RunT: Runnable, Results](
    runs: Iterable[RunT],
    store: RunStore[RunT, Results],
    *,
    device: str,
    jobs: int,
    dask: str | None,
    progress: bool,
) -> None:
    """Open ``store``, and execute the runs for which it has no result.

    The file is updated after each run. A failed update is only a warning, so the caller must
    finish with ``store.save_final``.

    Args:
        runs: The runs. Those with equal ids are executed once.
        store: Receives the results.
        device: The PyTorch device of the workers.
        jobs: The number of concurrent runs; -1 is one for each core.
        dask: The address of a Dask scheduler, or None for local processes.
        progress: Show a progress bar.

    Raises:
        ValueError: If a run fails, ``jobs`` is invalid, or ``store`` cannot be resumed.
        OSError: If the scheduler is unreachable, or ``store`` cannot be opened.
    """
    runs_by_id = {run.id: run for run in runs}
    with open_pool(jobs, dask) as pool:  # first, so that invalid arguments change no file
        store.open_results()
        pending_runs = [run for run in runs_by_id.values() if not store.has_result(run)]
        independent_runs = [run for run in pending_runs if not run.dependencies]
        dependent_runs = [run for run in pending_runs if run.dependencies]
        try:
            for stage in (independent_runs, dependent_runs):
                calls = [_create_call(run, store.read_input_files(run), device) for run in stage]
                for outcome in run_calls(pool, calls, progress) if calls else ():
                    run = runs_by_id[outcome.run_id]
                    if outcome.traceback is not None:
                        raise ValueError(f"{store.record_failure(run)}. {outcome.traceback}")
                    store.add_result(run, outcome)
                    store.save_progress(store.results)
        except BaseException:
            store.save_progress(store.results)
            raise


def read_files(directory: Path, paths: Iterable[Path]) -> dict[str, bytes]:
    """Read those of ``paths`` that are files, keyed by their path relative to ``directory``."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file()
    }


def write_files(directory: Path, files: Files) -> None:
    """Write each of ``files`` atomically under ``directory``, replacing any existing file."""
    for relative_path, contents in files.items():
        with atomic_write(directory / relative_path, overwrite=True) as file:
            file.write(contents)


def _create_call(run: Runnable, input_files: Files, device: str) -> partial[Outcome]:
    env_ids = [resolve_env_id(name) for name in run.env_names]
    return partial(
        _execute_on_worker,
        env_ids,
        run,
        expected_settings=run.get_settings(),
        input_files=input_files,
        device=device,
    )


def _execute_on_worker(
    env_ids: Sequence[str],
    run: Runnable,
    *,
    expected_settings: Record,
    input_files: Files,
    device: str,
) -> Outcome:
    """Execute ``run`` in a temporary directory. Unpickling ``env_ids`` registers users' tasks."""
    if run.get_settings() != expected_settings:
        raise ValueError(
            f"a worker has other versions, defaults or shipped agents for run {run.id!r}; "
            "install the same release of o2arc-gym on every worker"
        )
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        write_files(directory, input_files)
        try:
            measurements = run.execute(Workspace(directory, device))
        except RunFailedError as error:
            # Returned, because after an exception the pool discards the results in its queue.
            return Outcome(run.id, traceback=str(error))
        files = read_files(directory, directory.rglob("*"))
    output_files = {path: contents for path, contents in files.items() if path not in input_files}
    return Outcome(run.id, measurements, output_files)
