"""Hit counts and counters, gathered in memory so that a read never takes the write lock."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from askonce.core.entry import Entry
from askonce.core.errors import StoreBusyError, StoreError
from askonce.core.keys import Owner
from askonce.store.records import MAX_JOURNAL_RECORDS, JournalRecord

log = logging.getLogger("askonce")

FLUSH_SECONDS = 1.0
_LOCK_WAIT_SECONDS = 2.0


def counter_principal(principal: str) -> str:
    """Gateway callers share one set of counters, which would otherwise grow with, and identify, each end user."""
    return principal and "gateway"


@dataclass(slots=True)
class Batch:
    """Counters, hits, tags and journal records that are waiting to be written."""

    # By namespace, principal and counter.
    counters: defaultdict[tuple[str, str, str], int] = field(default_factory=lambda: defaultdict(int))
    hits: dict[str, tuple[int, float]] = field(default_factory=dict)  # by id: how many, and the last
    records: list[JournalRecord] = field(default_factory=list)
    tags: defaultdict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))  # to add, by id

    def __bool__(self) -> bool:
        return bool(self.counters or self.hits or self.records or self.tags)


class CounterBuffer:
    """Buffers counts in memory and flushes them each second; a killed process loses at most that second."""

    def __init__(self, flush: Callable[[float], None]) -> None:
        """`flush` writes what is pending, waiting up to the given seconds for the write lock."""
        self._flush = flush
        self.reset()

    def reset(self) -> None:
        """Start empty, as a forked child must: its parent will write what was pending."""
        self.pending = Batch()
        self._lock = threading.Lock()
        self._flush_lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def discard(self) -> None:
        with self._lock:
            self.pending = Batch()

    def discard_history(self) -> None:
        with self._lock:
            self.pending.records, self.pending.hits = [], {}

    def count(self, owner: Owner, counter: str, amount: int = 1) -> None:
        self.count_all(owner, {counter: amount})

    def count_all(self, owner: Owner, amounts: Mapping[str, int]) -> None:
        namespace, principal = owner.namespace, counter_principal(owner.principal)
        with self._lock:
            counters = self.pending.counters
            for counter, amount in amounts.items():
                counters[namespace, principal, counter] += amount
            self._schedule()

    def append_journal(self, record: JournalRecord) -> None:
        with self._lock:
            self.pending.records.append(record)
            del self.pending.records[: -5 * MAX_JOURNAL_RECORDS]  # bounds memory during a long outage
            self._schedule()

    def add_tags(self, id: str, tags: Iterable[str]) -> None:
        with self._lock:
            self.pending.tags[id] |= dict.fromkeys(tags)
            self._schedule()

    def record_hit(self, entry: Entry, counter: str, now: float) -> None:
        namespace, principal = entry.namespace, counter_principal(entry.principal)
        with self._lock:
            counters, hits = self.pending.counters, self.pending.hits
            counters[namespace, principal, counter] += 1
            counters[namespace, principal, "tokens_served"] += entry.tokens
            if entry.tokens_estimated:
                counters[namespace, principal, "tokens_estimated"] += entry.tokens
            id = entry.version_id
            hits[id] = (hits[id][0] + 1 if id in hits else 1, now)
            self._schedule()
        entry.hit_count += 1
        entry.last_accessed_at = now

    @contextmanager
    def drain(self) -> Iterator[Batch]:
        """Take what is pending, and put it back unless the block, which must commit it, succeeds."""
        with self._flush_lock:
            with self._lock:
                batch, self.pending = self.pending, Batch()
            try:
                yield batch
            except BaseException:
                with self._lock:
                    self.pending.records[:0] = batch.records
                    for id, tags in batch.tags.items():
                        self.pending.tags[id] |= tags
                    for name, amount in batch.counters.items():
                        self.pending.counters[name] += amount
                    for id, (hits, last) in batch.hits.items():
                        later_hits, later = self.pending.hits.get(id, (0, last))
                        self.pending.hits[id] = (hits + later_hits, later)
                raise

    @contextmanager
    def snapshot(self) -> Iterator[Batch]:
        """The pending counters and records. Within the block, each is either among them or in the store."""
        with self._flush_lock:
            with self._lock:
                counters, records = self.pending.counters.copy(), self.pending.records.copy()
            yield Batch(counters, records=records)

    def flush(self, wait: float = _LOCK_WAIT_SECONDS) -> None:
        """Never raises StoreError: if the store is busy or full, the counts stay pending."""
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
        try:
            if self.pending:
                self._flush(wait)
            elif self._flush_lock.acquire(timeout=wait):  # another writer may have taken them, and not yet committed
                self._flush_lock.release()
        except StoreError as error:
            log.debug("counters not written: %s", error)
            if wait < _LOCK_WAIT_SECONDS or isinstance(error, StoreBusyError):  # the timer tries again
                with self._lock:
                    self._schedule()

    def _schedule(self) -> None:
        if self._timer is None:
            self._timer = threading.Timer(FLUSH_SECONDS, self.flush)
            self._timer.daemon = True
            self._timer.start()
