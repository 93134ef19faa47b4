"""Keeping processes that share a store from computing one key at the same time."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from askonce.store.sql.store import Store

_POLL_SECONDS = 0.02


class _Awaited(NamedTuple):
    """A key that another process is computing."""

    id: str
    deadline: float
    then: Callable[[], None]


class ProcessLocks:
    """The keys that this process has locked in the store."""

    def __init__(self, store: Store, wait: float) -> None:
        self._store, self._wait = store, wait
        self._held: set[str] = set()
        self._overdue: set[str] = set()
        self._awaited: list[_Awaited] = []  # one thread watches them all, while there are any
        self._lock = threading.Lock()

    def take(self, id: str) -> Callable[[], None] | None:
        """What to call when the computation is over; None if another process is at it."""
        # An outdated flight of this process may still hold it; a holder that took too long is ignored once.
        if id in self._held or id in self._overdue:
            self._overdue.discard(id)
            return lambda: None
        if (release := self._store.claim(id)) is None:
            return None
        self._held.add(id)

        def unlock() -> None:
            release()
            self._held.discard(id)

        return unlock

    def when_free(self, id: str, then: Callable[[], None]) -> None:
        """In the background: the holder has finished, died, or taken too long."""
        with self._lock:
            if not self._awaited:
                threading.Thread(target=self._watch, name="askonce-claims", daemon=True).start()
            self._awaited.append(_Awaited(id, time.monotonic() + self._wait, then))

    def _watch(self) -> None:
        watching = True
        while watching:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                awaited = list(self._awaited)
            over = [each for each in awaited if self._is_over(each)]
            with self._lock:
                for each in over:
                    self._awaited.remove(each)
                watching = bool(self._awaited)
            for each in over:
                each.then()

    def _is_over(self, awaited: _Awaited) -> bool:
        if release := self._store.claim(awaited.id):
            release()
            return True
        if overdue := time.monotonic() >= awaited.deadline:
            self._overdue.add(awaited.id)
        return overdue
