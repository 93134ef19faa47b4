"""Time limits on work that the cache can do without. The work checks its limit between steps."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from askonce.core import forking

_LEAST_WAIT_SECONDS, _MOST_WAIT_SECONDS = 0.005, 3600


class OutOfTimeError(Exception):
    """The budget of the work in hand is spent. It never reaches a user."""


class _Clock:
    """Monotonic time that stands still while something is loaded for the first time."""

    def __init__(self) -> None:
        self._stood = self._stopped_at = 0.0
        self._reset()
        forking.in_forked_child(self, _Clock._reset)

    def now(self) -> float:
        with self._lock:
            return (self._stopped_at if self._stops else time.monotonic()) - self._stood

    @contextmanager
    def stopped(self) -> Iterator[None]:
        with self._lock:
            self._stopped_at = self._stopped_at if self._stops else time.monotonic()
            self._stops += 1
        try:
            yield
        finally:
            with self._lock:
                self._stops -= 1
                self._stood += 0 if self._stops else time.monotonic() - self._stopped_at

    def _reset(self) -> None:
        self._lock, self._stops = threading.Lock(), 0


_clock = _Clock()
_current: ContextVar["Budget | None"] = ContextVar("askonce_budget", default=None)

# Around the loading of a model or a list, so that a first call has the same outcome as a later one.
loading = _clock.stopped
now = _clock.now


class Budget:
    """So many seconds from now, or no limit for None."""

    def __init__(self, seconds: float | None) -> None:
        self._deadline = math.inf if seconds is None else _clock.now() + seconds
        self._cancelled = False

    @property
    def left(self) -> float:
        return 0.0 if self._cancelled else max(0.0, self._deadline - _clock.now())

    def cancel(self) -> None:
        self._cancelled = True

    def lift(self) -> None:
        if self._cancelled:
            raise OutOfTimeError
        self._deadline = math.inf

    def waits_for(self, future: Future[Any]) -> Iterator[float]:
        """How long to wait for it, again and again until it is done or the time is up."""
        while not future.done() and (left := self.left):
            yield min(max(left, _LEAST_WAIT_SECONDS), _MOST_WAIT_SECONDS)

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def check() -> None:
    """Before a costly step."""
    if (budget := _current.get()) and not budget.left:
        raise OutOfTimeError


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """As `with lock`, waiting no longer than the budget lasts."""
    if not lock.acquire(timeout=min(budget.left, threading.TIMEOUT_MAX) if (budget := _current.get()) else -1):
        raise OutOfTimeError
    try:
        yield
    finally:
        lock.release()


def is_applied() -> bool:
    return _current.get() is not None


def lift() -> None:
    """Before the last steps, which are waited for however long they take. Raises if nobody waits any more."""
    if budget := _current.get():
        budget.lift()
