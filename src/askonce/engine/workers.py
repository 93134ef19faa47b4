"""The threads that match and store for the gateway, and what is left undone when they cannot keep up."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from askonce.config.settings import Settings
from askonce.core import forking
from askonce.core.budget import Budget, OutOfTimeError, now
from askonce.core.results import Lookup
from askonce.core.signals import new_signal
from askonce.core.work_queue import WorkQueue

# So many lookups of short questions may be waiting. A longer prompt counts once more for each _UNIT_LENGTH.
MAX_LOOKUPS, _UNIT_LENGTH = 64, 4000
# A lookup may expect to wait for this share of its time limit.
_WAIT, _WAIT_IF_OVERLOADED, _USUAL_SECONDS = 0.1, 0.025, 0.01
OVERLOAD_SECONDS, _BUSY_SECONDS, _CROWD_SECONDS = 1.0, 0.5, 0.2
MAX_WRITE_BYTES = 256 * 2**20
_FEW_WRITES = 8
_MODEL_THREADS, _NETWORK_THREADS = min(os.cpu_count() or 1, 4), 16


class Workers:
    """The queues of one engine. Each has threads of its own, so that no kind of work waits behind another."""

    def __init__(self, settings: Settings, store_is_local: bool) -> None:
        calls_out = settings.verify or callable(settings.embedder) or not store_is_local
        self.lookups = LookupQueue(_NETWORK_THREADS if calls_out else _MODEL_THREADS)
        # SQLite takes one writer at a time, so more threads would only wait.
        self.writes = WorkQueue("write", 1 if store_is_local else 4, MAX_WRITE_BYTES, lambda: self.lookups.overloaded)
        # For answers that are also compared with another, by the models or the user's `judge`.
        self.audits = WorkQueue("audit", 4, MAX_WRITE_BYTES)
        self.counts = WorkQueue("count", 1, _FEW_WRITES)  # for statistics that take a search

    @property
    def under_pressure(self) -> bool:
        return self.lookups.overloaded or len(self.writes) > _FEW_WRITES

    def close(self) -> None:
        for queue in (self.lookups, self.writes, self.audits, self.counts):
            queue.close()


class LookupQueue:
    """Lookups by meaning. One is admitted only if it can start soon, since it holds up a call while it waits."""

    _open: dict[Future[Lookup | None], tuple[Budget, int]]  # with their sizes

    def __init__(self, threads: int) -> None:
        self._threads, self._queue = threads, WorkQueue("lookup", threads, sys.maxsize)
        self._busy_at = self._refused_at = self._crowded_at = -math.inf
        self._seconds = _USUAL_SECONDS  # a moving average, for one unit of size
        self._reset()
        forking.in_forked_child(self, LookupQueue._reset)

    def __len__(self) -> int:
        return len(self._open)

    @property
    def overloaded(self) -> bool:
        """Whether one was turned away just now."""
        return time.monotonic() < self._refused_at + OVERLOAD_SECONDS

    @property
    def busy(self) -> bool:
        """Whether there were more of them than cores just now."""
        return time.monotonic() < self._busy_at + _BUSY_SECONDS or self.overloaded

    @property
    def queueing(self) -> bool:
        return len(self) > self._threads or self.overloaded

    def submit(self, look_up: Callable[[], Lookup], length: int, budget: Budget) -> Future[Lookup | None]:
        """The result is None if it was turned away or given up. `length` is that of the prompt."""
        outcome, size = new_signal(), min(1 + length // _UNIT_LENGTH, MAX_LOOKUPS // 8)

        def run() -> None:
            found = self._attempt(look_up, size, budget) if budget.left else None
            with self._lock:
                self._open.pop(outcome, None)
            _settle(outcome, found)

        with self._lock:
            if admitted := self._has_room(budget):
                self._open[outcome] = budget, size
        if len(self) > _MODEL_THREADS:
            self._busy_at = time.monotonic()
        if admitted:
            self._queue.submit(run)
        else:
            self._refused_at = time.monotonic()
            outcome.set_result(None)
        return outcome

    def note_crowd(self) -> None:
        """The event loop cannot keep up with the calls themselves, and any lookup would slow it further."""
        self._crowded_at = self._refused_at = time.monotonic()
        self._give_up_all()

    def close(self) -> None:
        self._give_up_all()
        self._queue.close()

    def _has_room(self, budget: Budget) -> bool:
        """A burst may form a queue. One that has overflowed is kept short, since length adds nothing but delay."""
        if time.monotonic() < self._crowded_at + _CROWD_SECONDS:
            return False
        if len(self) < self._threads:
            return True
        ahead = sum(size for _, size in self._open.values())
        wait = (ahead - self._threads + 1) * self._seconds / self._threads
        return ahead < MAX_LOOKUPS and wait <= budget.left * (_WAIT_IF_OVERLOADED if self.overloaded else _WAIT)

    def _attempt(self, look_up: Callable[[], Lookup], size: int, budget: Budget) -> Lookup | Exception | None:
        began = now()
        try:
            with budget.applied():
                return look_up()
        except OutOfTimeError:
            return None
        except Exception as fault:
            return fault
        except BaseException as fault:  # a user's function may raise one, and its place must be freed all the same
            return RuntimeError(f"a lookup ended with {type(fault).__name__}")
        finally:
            # One that is slow by chance, such as the first of its kind, must not shut the others out.
            self._seconds += (min((now() - began) / size, 4 * self._seconds) - self._seconds) / 16

    def _give_up_all(self) -> None:
        """Each keeps its place until its thread is free, or new ones would be admitted only to wait behind it."""
        with self._lock:
            open = self._open.copy()
        for outcome, (budget, _) in open.items():
            budget.cancel()
            _settle(outcome, None)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._open = {}


def _settle(outcome: Future[Lookup | None], found: Lookup | Exception | None) -> None:
    with suppress(InvalidStateError):  # only the first ending counts
        outcome.set_exception(found) if isinstance(found, Exception) else outcome.set_result(found)
