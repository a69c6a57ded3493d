"""Calling many functions at once, on local cores or a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Integral

import joblib
from tqdm.auto import tqdm

from o2arc_gym.io.extras import require_package


@contextmanager
def open_pool(jobs: int, dask: str | None = None) -> Iterator[joblib.Parallel]:
    """Validate ``jobs`` and connect to the cluster, before any work is submitted.

    Args:
        jobs: The number of concurrent calls; -1 is one for each core.
        dask: The address of a Dask scheduler, or None for local processes.

    Yields:
        The pool to pass to ``run_calls``.

    Raises:
        ValueError: If ``jobs`` is not a non-zero integer.
        OSError: If the scheduler is unreachable.
    """
    if not isinstance(jobs, Integral) or jobs == 0:
        raise ValueError(f"jobs is {jobs!r}; expected a positive integer, or -1 for all cores")
    with ExitStack() as stack:
        if dask is not None:
            require_package("distributed", "experiments", "A Dask cluster")
            from distributed import Client

            stack.enter_context(Client(dask, timeout=10))
            stack.enter_context(joblib.parallel_config("dask"))
        job_count = int(jobs) if dask is None or jobs != 1 else -1
        yield joblib.Parallel(job_count, return_as="generator_unordered", batch_size=1)


def run_calls[Result](
    pool: joblib.Parallel, calls: Sequence[Callable[[], Result]], progress: bool, name: str = "runs"
) -> Iterator[Result]:
    """Run ``calls`` on a pool.

    Args:
        pool: From ``open_pool``.
        calls: Functions without arguments.
        progress: Show a progress bar.
        name: The progress bar's label.

    Yields:
        Each call's result, in order of completion.
    """
    results = pool(joblib.delayed(call)() for call in calls)
    yield from tqdm(results, name, len(calls), leave=False, disable=not progress)
