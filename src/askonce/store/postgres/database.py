"""A pool of connections that fails fast while the server is down, and reconnects when it is back."""

import logging
import re
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from askonce.core import forking
from askonce.core.errors import ConfigError, StoreBusyError, StoreError
from askonce.core.text import to_bytes
from askonce.store.cipher import Cipher
from askonce.store.postgres import migration
from askonce.store.postgres.connection import REPLY_TIMEOUT_SECONDS, Connection, Session
from askonce.store.sql import encryption
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS, NotAloneError, Parallel

log = logging.getLogger("askonce")
# The pool warns of each closed connection that it replaces. That is routine, and an outage has its own warning.
logging.getLogger("psycopg.pool").addFilter(lambda said: not any(isinstance(each, Session) for each in said.args or ()))

POOL_SIZE = 10
_PARALLEL_WRITERS = 5  # in one process
# A parallel writer that waits this long for a row may be in a deadlock, and tries again alone.
_ROW_WAIT_MILLISECONDS = 500
_PROBE_SECONDS = 0.5
# Retrying would not fix these.
_PERMANENT_ERRORS = ("authentication", "does not exist", "pg_hba", "no password")
# Part of such a password would be taken for the host or the database, which messages name.
_STRAY_AT = re.compile(r"[^@/]*[@/][^?]*@")

_SESSION = """
SELECT set_config('search_path', concat_ws(', ', 'askonce',
    (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'), 'public'), false);
SET jit = off;
-- Every statement here goes by an index, however small the table was when it was planned.
SET enable_seqscan = off;
SET hnsw.iterative_scan = relaxed_order; SET hnsw.ef_search = 100; SET hnsw.max_scan_tuples = 100000;
-- A node that vanishes must not keep its locks.
SET idle_in_transaction_session_timeout = '30s';
SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
"""


class Database:
    """A pool of Postgres connections, with transactions and outage handling."""

    _outage: str | None  # the error, while the server is considered down

    def __init__(self, url: str, read_only: bool, cipher: Cipher) -> None:
        try:
            parts = conninfo_to_dict(url)
        except psycopg.Error:  # its message would repeat the URL, password and all
            raise ConfigError("store is not a valid postgresql:// URL") from None
        if _STRAY_AT.match(url.partition("://")[2]):
            raise ConfigError("store is not a valid postgresql:// URL: in a password, write @ as %40 and / as %2F")
        port = f":{parts['port']}" if "port" in parts else ""
        self.location = f"postgresql://{parts.get('host', '')}{port}/{parts.get('dbname', '')}"
        self._url, self._read_only, self._closed = url, read_only, False
        self.cipher = cipher
        self._options: dict[str, Any] = {
            "autocommit": True,
            "client_encoding": "UTF8",
            "connect_timeout": parts.get("connect_timeout", 2),
        }
        self._inherited: list[object] = []
        self._pool: ConnectionPool[Session] | None = None
        self._reset()
        forking.in_forked_child(self, Database._reset)
        try:
            self._open()
        except psycopg.Error as error:
            if not isinstance(error, psycopg.OperationalError) or any(each in str(error) for each in _PERMANENT_ERRORS):
                raise StoreError(self._describe(error)) from None
            self._mark_down(error)

    def rows(self, sql: str, arguments: Sequence[object] = ()) -> list[Any]:
        with self.connection() as connection:
            return connection.execute(sql, arguments).fetchall()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        pool = self._usable_pool()
        try:
            session = pool.getconn(REPLY_TIMEOUT_SECONDS)
        except psycopg.Error as error:
            self._mark_down(error, pool)
            raise StoreError(self._describe(error)) from error
        session.reply_timeout = REPLY_TIMEOUT_SECONDS
        connection = Connection(session, self.cipher, self.connect)
        try:
            yield connection
        except psycopg.Error as error:
            if connection.session.closed:
                self._mark_down(error, pool)
            is_busy = isinstance(error, psycopg.errors.LockNotAvailable)
            raise (StoreBusyError if is_busy else StoreError)(self._describe(error)) from error
        finally:
            with suppress(psycopg.Error):
                connection.session.rollback()
            if connection.session is not session:  # it stood in for a closed one, which the pool now replaces
                connection.session.close()
            pool.putconn(session)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self.connection() as connection:
            connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            yield connection
            connection.commit()

    def writing(self, wait: float = LOCK_WAIT_SECONDS) -> AbstractContextManager[Connection]:
        return self._transaction(self._write_lock, f"SELECT pg_advisory_xact_lock({migration.WRITE_LOCK})", wait)

    @contextmanager
    def writing_in_parallel(self, locks: Sequence[str], wait: float) -> Iterator[Connection]:
        statements = [
            f"SELECT pg_advisory_xact_lock_shared({migration.WRITE_LOCK})",
            *sorted(map(_lock_statement, locks)),  # all writers take them in the same order
            f"SET LOCAL lock_timeout = {_ROW_WAIT_MILLISECONDS}",
        ]
        with self._transaction(self._parallel_slots, "; ".join(statements), wait) as connection:

            def lock(name: str) -> None:
                connection.session.execute(_lock_statement(name), prepare=False)

            connection.parallel = Parallel(lock)
            try:
                yield connection
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected) as error:
                raise NotAloneError from error

    @contextmanager
    def _transaction(self, queue: threading.Semaphore, locks: str, wait: float) -> Iterator[Connection]:
        if self._read_only:
            raise StoreError("nothing is written in replay mode")
        # Writers queue here, so that they cannot take the pool from readers.
        if not queue.acquire(timeout=wait):
            raise StoreBusyError(f"{self.location} is locked by another writer")
        try:
            with self.connection() as connection:
                connection.session.reply_timeout = wait + REPLY_TIMEOUT_SECONDS
                # Each statement must see what was committed while it waited for a lock, whatever the server's default.
                begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {max(1, int(wait * 1000))}"
                script = f"{begin}; {locks}; {encryption.KEY_ID}"
                results = connection.run(lambda: connection.session.execute(script, prepare=False))
                while results.nextset():
                    pass
                encryption.require_key(results.fetchall()[0][0], self.cipher, self.location)
                yield connection
                connection.commit()
        finally:
            queue.release()

    def connect(self) -> Session:
        """A connection outside the pool."""
        pool = self._usable_pool()
        try:
            session = Session.connect(self._url, **self._options)
            _set_up(session)
        except psycopg.errors.ConnectionTimeout as error:  # or each caller in turn would wait as long
            self._mark_down(error, pool)
            raise
        return session

    def close(self) -> None:
        self._closed = True
        if self._pool:
            self._pool.close(timeout=1)

    def _open(self) -> None:
        with Session.connect(self._url, **self._options) as session:
            self.cipher = migration.migrate(session, self.location, self._read_only, self.cipher)
        self._pool = ConnectionPool(
            self._url, connection_class=Session, kwargs=self._options, configure=_set_up,
            min_size=1, max_size=POOL_SIZE, num_workers=2, reconnect_timeout=REPLY_TIMEOUT_SECONDS, open=True,
        )  # fmt: skip
        self._outage = None

    def _usable_pool(self) -> ConnectionPool[Session]:
        if self._closed:
            raise StoreError("the cache is closed")
        if self._pool is None and self._outage is None:  # in a forked child
            try:
                with self._state_lock:
                    if self._pool is None:
                        self._open()
            except psycopg.Error as error:
                self._mark_down(error)
        if (pool := self._pool) is None:
            raise StoreError(self._outage or f"{self.location} is not answering")
        return pool

    def _mark_down(self, error: psycopg.Error, pool: ConnectionPool[Session] | None = None) -> None:
        """After a restart every pooled connection is dead, so the whole pool is replaced."""
        with self._state_lock:
            if self._outage is not None or self._pool is not pool or self._closed:
                return
            self._pool, self._outage = None, self._describe(error)
        log.warning("askonce: %s; caching resumes when it is back", self._outage)
        threading.Thread(target=self._reconnect, args=(pool,), daemon=True).start()

    def _reconnect(self, lost: ConnectionPool[Session] | None) -> None:
        if lost:
            lost.close(timeout=1)
        while not self._closed:
            try:
                self._open()
                if self._closed:
                    self.close()
                return
            except (psycopg.Error, StoreError) as error:
                self._outage = self._describe(error)
            time.sleep(_PROBE_SECONDS)

    def _describe(self, error: Exception) -> str:
        return f"{self.location}: {(str(error).strip().splitlines() or [type(error).__name__])[0]}"

    def _reset(self) -> None:
        self._inherited.append(self._pool)  # a parent's connections must be neither used nor closed
        self._pool = None
        self._outage = None
        self._write_lock, self._parallel_slots = threading.Semaphore(), threading.Semaphore(_PARALLEL_WRITERS)
        self._state_lock = threading.Lock()


def _lock_statement(name: str) -> str:
    """Two numbers name a lock apart from those named by one, as claims are. A collision only costs a wait."""
    return f"SELECT pg_advisory_xact_lock({migration.WRITE_LOCK}, {zlib.crc32(to_bytes(name)) >> 1})"


def _set_up(session: Session) -> None:
    session.execute(_SESSION)
