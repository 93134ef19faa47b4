"""One computation for each key at a time, shared by threads, event loops and processes."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from askonce.core import forking
from askonce.core.results import Audit, Lookup
from askonce.core.signals import new_signal
from askonce.core.validation import MAX_LIST_LENGTH
from askonce.engine.process_locks import ProcessLocks
from askonce.rules.admit import Decision
from askonce.store.records import EntryOptions, StoreVersion
from askonce.store.sql.store import Store

MAX_WAIT_SECONDS = 120  # for another process's flight

# The flights that the current call is inside of: joining one of them would be waiting for itself.
_enclosing: ContextVar[tuple["Flight", ...]] = ContextVar("askonce_flights", default=())


@dataclass(eq=False)
class Flight:
    """A computation under way, made by its leader and awaited by its followers."""

    decision: Decision
    reason: str  # why it is made
    options: EntryOptions | None = None  # None: the result is not to be stored
    version: StoreVersion | None = None
    started: float = 0
    call: Any = None  # the gateway's HTTP call, which followers read as it arrives
    audit: Audit | None = None  # the answer that the result is to be compared with
    followers: int = 0
    write_failed: bool = False
    stored_as: str = ""  # another id than its key's, if the answer could not be shared
    outcome: Future[Lookup | None] = field(default_factory=new_signal)  # None: the leader gave up

    @property
    def id(self) -> str:
        """Requests that share an entry but differ in what they send may need different answers."""
        return self.decision.request.own_key.id

    @property
    def replaces_entry(self) -> bool:
        """Whether its result is stored. A hit in shadow mode is only compared with it."""
        return self.options is not None and (self.decision.serves or self.audit is None)

    @property
    def can_fall_back(self) -> bool:
        """Whether it replaces a hit that may still be served, should the call fail."""
        return self.audit is not None and self.audit.purpose == "audit"

    def options_with(self, follower: "Flight") -> EntryOptions:
        """With the follower's tags, or a purge by one of those would miss the answer that it is waiting for."""
        assert self.options is not None
        tags = tuple(dict.fromkeys((*self.options.tags, *follower.decision.request.options.get("tags", ()))))
        return replace(self.options, tags=tags[: max(MAX_LIST_LENGTH, len(self.options.tags))])


class SingleFlight:
    """The flights under way in this process, by key."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._reset()
        forking.in_forked_child(self, SingleFlight._reset)

    def join(self, own: Flight, is_current: Callable[[Flight], bool]) -> Flight:
        """The flight to follow; or `own`, which the caller then leads."""
        while True:
            other = self.active.get(own.id)
            if other in _enclosing.get():
                own.reason, own.options = "the computation asked for its own key", None
                return own
            if other and is_current(other):
                with self._lock:
                    other.followers += 1
                    other.options = other.options_with(own)
                return other
            with self._lock:
                if self.active.get(own.id) is other:
                    self.active[own.id] = own
                    return own

    def claim(self, flight: Flight) -> bool:
        """Whether the leader may go ahead. If another process is computing the key, the flight ends when that does."""
        if any(each.id == flight.id for each in _enclosing.get()):
            return True  # that other process would be this very call
        if (release := self._locks.take(flight.id)) is None:
            self._locks.when_free(flight.id, lambda: self.finish(flight))
            return False
        flight.outcome.add_done_callback(lambda _: release())
        return True

    @contextmanager
    def leading(self, flight: Flight) -> Iterator[None]:
        """Compute within this, and followers are released however it ends."""
        token = _enclosing.set((*_enclosing.get(), flight))
        try:
            yield
        except Exception as error:
            # Without the audit its followers would have had a hit, so they look again.
            self.finish(flight, None if flight.can_fall_back else error)
            raise
        finally:
            _enclosing.reset(token)
            self.finish(flight)

    def leave(self, flight: Flight) -> None:
        """A follower has stopped waiting."""
        with self._lock:
            flight.followers -= 1

    def finish(self, flight: Flight, outcome: Lookup | Exception | None = None) -> None:
        """Only the first outcome counts. With none, the followers look again."""
        with self._lock:
            if self.active.get(flight.id) is flight:
                del self.active[flight.id]
            if flight.outcome.done():
                return
            if isinstance(outcome, Exception):
                flight.outcome.set_exception(outcome)
            else:
                flight.outcome.set_result(outcome)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._locks = ProcessLocks(self._store, MAX_WAIT_SECONDS)
        self.active: dict[str, Flight] = {}
