"""A thread pool for the vector env. numba's threads use OpenMP, which aborts forked children."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import pairwise
from queue import SimpleQueue

type Job = Callable[[int, int], None]
"""Processes the rows in ``range(start, stop)``."""
type _Request = tuple[Sequence[Job], SimpleQueue[Exception | None]]
"""Jobs, and the queue for the reply: the exception that they raised, or None."""
type _RequestQueue = SimpleQueue[_Request | None]
"""None stops the worker."""


class ThreadPool:
    """Runs jobs on equal row ranges: the first on the calling thread, the others on workers.

    Workers start on first use, and again in a forked process or an unpickled copy.

    Args:
        thread_count: The number of threads, including the calling one.
        row_count: The number of rows to divide among them.
    """

    def __init__(self, thread_count: int, row_count: int) -> None:
        self._thread_count = min(thread_count, row_count)
        self._row_count = row_count
        self._request_queues: list[_RequestQueue] = []
        self._owner_pid: int | None = None
        self._has_pending_jobs = False
        weakref.finalize(self, _stop_workers, self._request_queues)

    def __reduce__(self) -> tuple[type[ThreadPool], tuple[int, int]]:
        return ThreadPool, (self._thread_count, self._row_count)

    def run_jobs(self, *jobs: Job) -> None:
        """Run ``jobs`` in order on each row range, and wait until all threads have finished.

        Args:
            *jobs: Functions that are called as ``job(start, stop)``.

        Raises:
            Exception: The first exception that a job raised.
        """
        if self._thread_count > 1:
            if self._owner_pid != os.getpid():  # Threads do not survive a fork.
                self._start_workers()
            # One queue per call; otherwise a call after Ctrl-C would read the previous replies.
            reply_queue = SimpleQueue[Exception | None]()
            self._has_pending_jobs = True
            for request_queue in self._request_queues:
                request_queue.put((jobs, reply_queue))
        for job in jobs:
            job(0, self._row_count // self._thread_count)
        if self._has_pending_jobs:
            replies = [reply_queue.get() for _ in self._request_queues]
            self._has_pending_jobs = False
            for error in filter(None, replies):
                raise error

    def wait_until_idle(self) -> None:
        """Block until the workers have finished the jobs of an interrupted ``run_jobs``."""
        if self._has_pending_jobs:
            self.run_jobs()

    def _start_workers(self) -> None:
        self.close()
        boundaries = [
            self._row_count * index // self._thread_count
            for index in range(1, self._thread_count + 1)
        ]
        for start, stop in pairwise(boundaries):
            request_queue: _RequestQueue = SimpleQueue()
            self._request_queues.append(request_queue)
            arguments = (request_queue, start, stop)
            threading.Thread(target=_run_worker, args=arguments, daemon=True).start()
        self._owner_pid = os.getpid()

    def close(self) -> None:
        """Stop the workers."""
        self._owner_pid = None
        _stop_workers(self._request_queues)


def _run_worker(request_queue: _RequestQueue, start: int, stop: int) -> None:
    # No variable refers to a request while the worker is idle, so its env can be garbage-collected.
    while _handle_request(request_queue.get(), start, stop):
        pass


def _handle_request(request: _Request | None, start: int, stop: int) -> bool:
    """Run the request's jobs and reply. Return False if the worker must stop."""
    if request is None:
        return False
    jobs, reply_queue = request
    try:
        for job in jobs:
            job(start, stop)
        reply_queue.put(None)
    except Exception as error:
        reply_queue.put(error)
    return True


def _stop_workers(request_queues: list[_RequestQueue]) -> None:
    while request_queues:
        request_queues.pop().put(None)
