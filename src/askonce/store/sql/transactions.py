"""The ways in which a store writes: alone or beside others, and with the counts that are waiting in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from askonce.core import forking
from askonce.store.counters import Batch, CounterBuffer
from askonce.store.records import (
    StoreLimits,
)
from askonce.store.sql import (
    entries,
    journal,
    usage,
)
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS, Connection, Database, NotAloneError

T = TypeVar("T")


class Transactions:
    """What the parts of a store have in common."""

    def __init__(self, database: Database, limits: StoreLimits, clock: Callable[[], float]) -> None:
        self._database, self._limits, self._clock = database, limits, clock
        self._buffer = CounterBuffer(self._write_buffer)
        self._secret: bytes | None = None
        self._write_failed_at = -math.inf
        forking.in_forked_child(self, type(self)._reset)

    @contextmanager
    def _writing(self, wait: float = LOCK_WAIT_SECONDS, adds: bool = True) -> Iterator[Connection]:
        """A transaction with the store to itself. It writes pending counts first, so eviction sees recent hits."""
        with self._database.writing(wait) as connection, self._buffer.drain() as batch:
            self._write_batch(connection, batch)
            yield connection
            if adds:
                self._require_room(connection)
            connection.commit()

    def _require_room(self, connection: Connection) -> None:
        """Raises StoreFullError if a commit would leave too little of the disk for a purge."""

    def _write_beside_others(self, locks: Sequence[str], wait: float, work: Callable[[Connection], T]) -> T:
        """`work` is rolled back and run again if it turns out to need the store to itself."""
        if parallel := self._database.writing_in_parallel(locks, wait):
            if self._buffer.pending.hits or self._buffer.pending.tags:
                self._buffer.flush(wait=0)
            with suppress(NotAloneError), parallel as connection:
                return work(connection)
        with self._writing(wait) as connection:
            return work(connection)

    def _write_batch(self, connection: Connection, batch: Batch) -> None:
        if batch:
            usage.write_batch(connection, batch)
            for id, tags in batch.tags.items():
                entries.add_tags(connection, id, tags)
            journal.append(connection, batch.records, self._limits, self._clock())
            journal.add_to_timeline(connection, batch.counters, self._clock())

    @contextmanager
    def _counter_snapshot(self) -> Iterator[tuple[Connection, Batch]]:
        """A read transaction, and the buffered counts that it does not include."""
        self._buffer.flush(wait=0)
        with self._database.reading() as connection:
            with self._buffer.snapshot() as pending:
                connection.execute("SELECT 1 FROM state").fetchall()  # the first read starts the snapshot
            yield connection, pending

    def _write_buffer(self, wait: float) -> None:
        if parallel := self._database.writing_in_parallel(["counters and journal"], wait):
            with suppress(NotAloneError), parallel as connection, self._buffer.drain() as batch:
                self._write_batch(connection, batch)
                connection.commit()
                return
        with self._writing(wait):
            pass

    def _reset(self) -> None:
        self._buffer.reset()
