"""A bounded queue of jobs, run in order by a fixed number of threads."""

import contextvars
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from askonce.core import budget, forking

_MAX_DELAY_SECONDS, _POLL_SECONDS = 2.0, 0.05
_MAX_PROMPT_JOBS, _STUCK_SECONDS = 16, 1.0


class WorkQueue:
    """Jobs for a few threads, which start when they are first needed. A program's exit waits for the jobs."""

    def __init__(self, name: str, threads: int, capacity: int, gives_way: Callable[[], bool] = lambda: False) -> None:
        """`capacity` bounds the total size of the unfinished jobs. A single job may be larger.

        While `gives_way()`, jobs are put off, each by _MAX_DELAY_SECONDS at most.
        """
        self._gives_way = gives_way
        self._name, self._threads, self._capacity = name, threads, capacity
        self._reset()
        forking.in_forked_child(self, WorkQueue._reset)

    def __len__(self) -> int:
        return len(self._unfinished)

    @property
    def is_prompt(self) -> bool:
        """Whether the latest job is worth waiting for: few are ahead of it, and none is stuck or put off."""
        with self._lock:
            oldest = next(iter(self._unfinished.values()), math.inf)
        return len(self) <= _MAX_PROMPT_JOBS and budget.now() - oldest < _STUCK_SECONDS and not self._gives_way()

    @property
    def is_ending(self) -> bool:
        """Whether the queue is closed, or the program is waiting for it in order to exit."""
        try:
            self._executor.submit(int)
        except RuntimeError:
            return True
        return False

    def submit(self, job: Callable[[], object], size: int = 1) -> bool:
        """False if there is no room. The job must catch its own errors."""
        ticket, first_run, context = object(), threading.Lock(), contextvars.copy_context()
        with self._lock:
            if self._size and self._size + size > self._capacity:
                return False
            self._size += size
            self._unfinished[ticket] = budget.now()

        latest = time.monotonic() + _MAX_DELAY_SECONDS

        def run() -> None:
            if first_run.acquire(blocking=False):
                try:
                    while self._gives_way() and time.monotonic() < latest:
                        time.sleep(_POLL_SECONDS)
                    context.run(job)
                finally:
                    with self._lock:
                        self._size -= size
                        del self._unfinished[ticket]

        try:
            self._executor.submit(run)
        except RuntimeError:  # no thread can be started, or the program is ending; it may be queued all the same
            run()
        return True

    def close(self) -> None:
        """The threads end when the jobs are done."""
        self._executor.shutdown(wait=False)

    def _reset(self) -> None:
        self._lock, self._size = threading.Lock(), 0
        self._unfinished: dict[object, float] = {}
        self._executor = ThreadPoolExecutor(self._threads, f"askonce-{self._name}")
