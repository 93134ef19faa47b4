"""The threads that match and store for the gateway, and what is left undone when they cannot keep up."""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress

from askonce.config.settings import Settings
from askonce.core import forking
from askonce.core.budget import Budget, OutOfTimeError
from askonce.core.results import Lookup
from askonce.core.signals import new_signal
from askonce.core.work_queue import WorkQueue

# So many lookups of short questions may be waiting. A longer prompt counts once more for each _UNIT_LENGTH.
MAX_LOOKUPS, _UNIT_LENGTH = 64, 4000
OVERLOAD_SECONDS = 1.0
_GAP_SECONDS = 0.02
MAX_WRITE_BYTES = 256 * 2**20
_FEW_WRITES = 8
_MOST_MODEL_THREADS, _NETWORK_THREADS = 4, 16


class Workers:
    """The queues of one engine. Each has threads of its own, so that no kind of work waits behind another."""

    def __init__(self, settings: Settings, store_is_local: bool) -> None:
        calls_out = settings.verify or callable(settings.embedder) or not store_is_local
        self.lookups = LookupQueue(_NETWORK_THREADS if calls_out else min(os.cpu_count() or 1, _MOST_MODEL_THREADS))
        # SQLite takes one writer at a time, so more threads would only wait.
        self.writes = WorkQueue("write", 1 if store_is_local else 4, MAX_WRITE_BYTES, lambda: self.lookups.overloaded)
        # For answers that are also compared with another, by the models or the user's `judge`.
        self.audits = WorkQueue("audit", 4, MAX_WRITE_BYTES)

    @property
    def under_pressure(self) -> bool:
        return self.lookups.overloaded or len(self.writes) > _FEW_WRITES

    def close(self) -> None:
        for queue in (self.lookups, self.writes, self.audits):
            queue.close()


class LookupQueue:
    """Lookups by meaning. When too many are waiting, all are given up, since each is holding up a call.

    For OVERLOAD_SECONDS after that nothing waits: a lookup runs only if it comes alone, and until the next comes.
    """

    _open: dict[Future[Lookup | None], Budget]

    def __init__(self, threads: int) -> None:
        self._queue = WorkQueue("lookup", threads, MAX_LOOKUPS)
        self._overloaded_until = self._last_arrival = -math.inf
        self._reset()
        forking.in_forked_child(self, LookupQueue._reset)

    def __len__(self) -> int:
        return len(self._open)

    @property
    def overloaded(self) -> bool:
        return time.monotonic() < self._overloaded_until

    def submit(self, look_up: Callable[[], Lookup], length: int, budget: Budget) -> Future[Lookup | None]:
        """The result is None if it was given up. `length` is that of the prompt."""
        outcome, now = new_signal(), time.monotonic()
        alone, self._last_arrival = now - self._last_arrival > _GAP_SECONDS, now

        def run() -> None:
            found: Lookup | Exception | None = None
            try:
                with suppress(OutOfTimeError), budget.applied():
                    found = look_up() if budget.left else None
            except Exception as fault:
                found = fault
            self._end(outcome, found)

        if self.overloaded:
            self._give_up_all()
            if not alone:
                outcome.set_result(None)
                return outcome
        with self._lock:
            self._open[outcome] = budget
        if not self._queue.submit(run, min(1 + length // _UNIT_LENGTH, MAX_LOOKUPS // 8)):
            self.note_overload()
        return outcome

    def note_overload(self) -> None:
        """Too many lookups are waiting, or too many calls for the event loop."""
        self._overloaded_until = time.monotonic() + OVERLOAD_SECONDS
        self._give_up_all()

    def close(self) -> None:
        self._give_up_all()
        self._queue.close()

    def _give_up_all(self) -> None:
        with self._lock:
            open, self._open = self._open, {}
        for outcome, budget in open.items():
            budget.cancel()
            self._end(outcome, None)

    def _end(self, outcome: Future[Lookup | None], found: Lookup | Exception | None) -> None:
        with self._lock:
            self._open.pop(outcome, None)
        with suppress(InvalidStateError):  # only the first ending counts
            outcome.set_exception(found) if isinstance(found, Exception) else outcome.set_result(found)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._open = {}
