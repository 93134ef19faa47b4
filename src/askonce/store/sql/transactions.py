"""The ways in which a store reads and writes: alone or beside others, and with the counts that wait in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Concatenate, ParamSpec, TypeVar

from askonce.core import forking
from askonce.store.counters import Batch, CounterBuffer
from askonce.store.records import StoreLimits
from askonce.store.sql import entries, journal, usage
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS, Connection, Database, NotAloneError

P = ParamSpec("P")
T = TypeVar("T")


class Transactions:
    """What the parts of a store have in common."""

    def __init__(self, database: Database, limits: StoreLimits, clock: Callable[[], float]) -> None:
        self._database, self._limits, self._clock = database, limits, clock
        self._buffer = buffer = CounterBuffer(self._write_buffer)
        # These never wait for the disk, and this process's next write or listing sees what they add.
        self.count, self.count_all = buffer.count, buffer.count_all
        self.record_hit, self.add_tags = buffer.record_hit, buffer.add_tags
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


def reads(
    function: Callable[[], Callable[Concatenate[Connection, P], T]], one_state: bool = False, with_counts: bool = False
) -> Callable[Concatenate[Transactions, P], T]:
    """A method that lends the function a connection. `with_counts` first writes those that wait, if it can."""

    def method(store: Transactions, /, *arguments: P.args, **options: P.kwargs) -> T:
        if with_counts:
            store._buffer.flush(wait=0)
        with store._database.reading() if one_state else store._database.connection() as connection:
            return function()(connection, *arguments, **options)

    return method


def writes(
    function: Callable[[], Callable[Concatenate[Connection, P], T]], wait: float = LOCK_WAIT_SECONDS
) -> Callable[Concatenate[Transactions, P], T]:
    """A method that runs the function in a transaction with the store to itself."""

    def method(store: Transactions, /, *arguments: P.args, **options: P.kwargs) -> T:
        with store._writing(wait) as connection:
            return function()(connection, *arguments, **options)

    return method
