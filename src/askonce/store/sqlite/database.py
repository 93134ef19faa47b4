"""Opening the database, and lending out connections and transactions.

No connection crosses a fork. SQLite tracks its file locks in process memory, so a child that inherited one would
believe it held its parent's locks, and wait for ever on any that a parent's thread was using.
"""

import logging
import os
import shutil
import sqlite3
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from askonce.core import forking
from askonce.core.errors import StoreError
from askonce.store.cipher import Cipher
from askonce.store.sql import encryption
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS
from askonce.store.sqlite import environment, schema
from askonce.store.sqlite.connection import Connection, EncryptingConnection, digest_of

log = logging.getLogger("askonce")

FILE_NAME = "askonce.db"
# A read waits only for a recovery, or for a program that has locked everyone out.
_READ_WAIT_SECONDS = 2.0
_RETRY_SECONDS = 0.001
_FORK_WAIT_SECONDS = 10.0
_REMOVAL_SECONDS = 0.2
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

# Held to open, lend or close any connection, and across a fork.
_gate = threading.RLock()
_pools: weakref.WeakSet["_Pool"] = weakref.WeakSet()


class Database:
    """The SQLite file: its connections, transactions and corruption handling."""

    def __init__(self, folder: Path, read_only: bool, cipher: Cipher) -> None:
        environment.require_sqlite()
        self.path, self.cipher = folder / FILE_NAME, cipher
        self._network = None if read_only else environment.network_file_system(folder)
        self._read_only = read_only
        self._opened = self.path  # or the upgraded copy of a recording
        self._pool = _Pool(self._connect)
        self._write_lock = threading.Lock()
        self._corruption: str | None = None
        self._name = str(self.path)
        self._file: tuple[int, int] | None = None  # the one that the connections are to, once it is open for writing
        self.on_replaced: Callable[[], None] = lambda: None
        forking.in_forked_child(self, Database._renew_lock)
        try:
            if read_only:
                self._open_recording()
                self._keep_key()
                return
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing any handle on a file drops this process's locks on it, so never touch one in use.
            with _gate:
                if not self.path.exists():
                    os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            opened = _file_at(self._name)
            self._migrate()
            self._file = opened
            self._rewrite_if_converted()
        except OSError as error:
            raise StoreError(f"cannot open a store in {folder}: {error.strerror or error}") from error
        except BaseException:
            self.close()
            raise

    def rows(self, sql: str, arguments: Sequence[object] = ()) -> list[Any]:
        """One statement, without the cost of a transaction."""
        connection = self._borrow()
        try:
            return connection.execute(sql, arguments).fetchall()
        except sqlite3.Error as error:
            raise self._store_error(error) from error
        finally:
            self._pool.give_back(connection)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self._borrow()
        try:
            yield connection
        except sqlite3.Error as error:
            raise self._store_error(error) from error
        finally:
            try:
                connection.rollback()
            finally:
                self._pool.give_back(connection)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Several statements that see one state."""
        with self.connection() as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self, wait: float = LOCK_WAIT_SECONDS) -> Iterator[Connection]:
        with self._locked(wait) as connection:
            encryption.require_key(connection.execute(encryption.KEY_ID).fetchone()[0], self.cipher, self.path)
            yield connection

    @contextmanager
    def _locked(self, wait: float) -> Iterator[Connection]:
        if self._corruption:
            raise StoreError(self._corruption)
        if self._read_only:
            raise StoreError("nothing is written in replay mode")
        deadline = time.monotonic() + wait
        lock = self._write_lock
        if not lock.acquire(timeout=wait):
            raise StoreError(f"{self.path} is locked by another writer")
        try:
            with self.connection() as connection:
                _retry_while_busy(connection, "BEGIN IMMEDIATE", deadline)
                yield connection
                connection.commit()
        finally:
            lock.release()

    def change_mark(self) -> object:
        """`data_version` counts the writes of other connections, and is each connection's own."""
        connection = self._borrow()
        try:
            return connection, connection.execute("PRAGMA data_version").fetchall(), connection.total_changes
        except sqlite3.Error as error:
            raise self._store_error(error) from error
        finally:
            self._pool.give_back(connection)

    def is_present(self) -> bool:
        return self._file is None or _file_at(self._name) == self._file

    def follow_file(self) -> None:
        """Open connections would go on using a file that was removed or replaced, which nobody else can reach."""
        if self.is_present():
            return
        with _gate:
            if self._pool.closed or self.is_present():
                return
            if not self.path.exists():
                self._let_removal_finish()
            Database(self.path.parent, False, self.cipher).close()
            self._pool.retire_all()
            self._file, self._corruption = _file_at(self._name) or self._file, None
            self.on_replaced()
        log.warning("askonce: %s was removed or replaced, and has been opened anew", self.path)

    def writing_in_parallel(self, locks: Sequence[str], wait: float) -> None:
        """SQLite has one writer at a time."""

    def shrink(self) -> bool:
        """Whether the log could be emptied. Until then, the files hold what was deleted."""
        with self.connection() as connection:
            connection.executescript("PRAGMA incremental_vacuum;")
            return _empty_log(connection)

    def mark_corrupt(self, detail: str) -> StoreError:
        """From here on nothing is written, so that whatever can be salvaged stays as it is."""
        self._corruption = (
            f"{self.path} is damaged ({detail}) and was left untouched. "
            "Restore it from a backup, or move its folder away to start an empty cache."
        )
        return StoreError(self._corruption)

    def close(self) -> None:
        self._pool.close()

    def _let_removal_finish(self) -> None:
        """`rm -r` would take the new files too, or fail. If only the database went, its log must not outlive it."""
        deadline = time.monotonic() + _REMOVAL_SECONDS
        while self.path.parent.exists() and not self.path.exists() and time.monotonic() < deadline:
            time.sleep(_RETRY_SECONDS)
        for suffix in () if self.path.exists() else ("-wal", "-shm"):
            with suppress(OSError):
                Path(self._name + suffix).unlink()

    def _open_recording(self) -> None:
        """One in an older format may be under version control, so a temporary copy is upgraded and read instead."""
        if not self.path.is_file():
            raise StoreError(f"there is no store in {self.path.parent} to replay; make one with --mode record")
        with self.reading() as connection:
            if (version := schema.version(connection, self.path)) == schema.VERSION:
                return
            cipher = encryption.cipher_for(_key_id(connection, version), self.cipher, self.path)
            folder = Path(tempfile.mkdtemp(prefix="askonce-"))
            weakref.finalize(self, _remove_copy, folder, os.getpid())
            with closing(sqlite3.connect(folder / FILE_NAME)) as copy:
                connection.backup(copy)
        Database(folder, False, cipher).close()
        self._pool.close()
        self._opened, self._pool = folder / FILE_NAME, _Pool(self._connect)

    def _keep_key(self) -> None:
        """A recording is read under the key that it has, or under none, since it cannot be converted."""
        self.cipher = encryption.cipher_for(self.rows(encryption.KEY_ID)[0][0], self.cipher, self.path)
        self._pool.close()
        self._pool = _Pool(self._connect)

    def _rewrite_if_converted(self) -> None:
        """Free pages and the log still hold the values from before a conversion."""
        with self.connection() as connection:
            if not connection.execute(encryption.NEEDS_REWRITE).fetchall():
                return
            try:
                _retry_while_busy(connection, "VACUUM", time.monotonic() + LOCK_WAIT_SECONDS)
                obstacle = None if _empty_log(connection) else "another process is reading it"
            except sqlite3.OperationalError as error:  # a writer or a full disk; the store is usable as it is
                obstacle = str(error)
        if obstacle:
            encryption.warn_not_rewritten(self.path, obstacle)
            return
        with self.writing() as connection:
            connection.execute(encryption.REWRITTEN)

    def _migrate(self) -> None:
        if Path(f"{self.path}-wal").exists():
            self._check_version_read_only()
        with self.reading() as connection:
            version = schema.version(connection, self.path)
            key_id = _key_id(connection, version)
        encryption.cipher_for(key_id, self.cipher, self.path)
        if self._network:
            self._leave_wal()
        if (version, key_id) == (schema.VERSION, self.cipher.key_id):
            return
        with self.connection() as connection:
            deadline = time.monotonic() + LOCK_WAIT_SECONDS
            _retry_while_busy(connection, "PRAGMA auto_vacuum = INCREMENTAL", deadline)
            if not self._network:
                _retry_while_busy(connection, "PRAGMA journal_mode = WAL", deadline)
        with self._locked(LOCK_WAIT_SECONDS) as connection:
            schema.upgrade(connection, self.path)
            encryption.convert(connection, self.path)

    def _leave_wal(self) -> None:
        """The log's index is in shared memory, which two machines do not share. A rollback journal needs only locks."""
        where = f"{self.path.parent} is on a network file system ({self._network})"
        advice = "Put the store on a local disk, or share it through PostgreSQL"
        with self.connection() as connection:
            try:
                _retry_while_busy(connection, "PRAGMA journal_mode = DELETE", time.monotonic() + _READ_WAIT_SECONDS)
            except sqlite3.OperationalError as error:
                raise StoreError(
                    f"{where}, where its write-ahead log is unsafe, and the log cannot be turned off ({error}). "
                    f"Close the other programs that use it. {advice}"
                ) from error
        log.warning(
            "askonce: %s, so it has no write-ahead log: it is slower, and needs working file locks. %s", where, advice
        )

    def _check_version_read_only(self) -> None:
        """Closing a writable connection checkpoints the WAL, which would modify a file we then refuse."""
        try:
            with _gate, closing(self._connect("ro")) as connection:
                connection.execute("BEGIN")
                schema.version(connection, self.path)
        except sqlite3.Error as error:
            if _primary_code(error) in _CORRUPTION_CODES:  # the writable connection will report other errors
                raise self._store_error(error) from error

    def _borrow(self) -> Connection:
        self.follow_file()
        try:
            return self._pool.borrow()
        except sqlite3.Error as error:
            raise self._store_error(error) from error

    def _connect(self, mode: str = "rw") -> Connection:
        if self._pool.closed:
            raise StoreError("the cache is closed")
        if self._read_only:
            # Unless a writer has left a log, not even SQLite's own side files are made.
            mode = "ro" if Path(f"{self._opened}-wal").exists() else "ro&immutable=1"
        connection = sqlite3.connect(
            f"{self._opened.as_uri()}?mode={mode}",
            uri=True,
            timeout=_READ_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=EncryptingConnection if self.cipher.has_keys else Connection,
        )
        if isinstance(connection, EncryptingConnection):
            connection.use(self.cipher)
        connection.create_function("digest_of", 1, digest_of)
        try:
            # In WAL mode NORMAL survives any death of the process; a power cut may lose the last writes.
            connection.executescript(
                f"PRAGMA synchronous = {'FULL' if self._network else 'NORMAL'}; PRAGMA cache_size = -16384;"
                "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = ON;"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _renew_lock(self) -> None:
        self._write_lock = threading.Lock()

    def _store_error(self, error: sqlite3.Error) -> StoreError:
        if _primary_code(error) in _CORRUPTION_CODES:
            return self.mark_corrupt(str(error))
        return StoreError(f"{self.path}: {error}")


class _Pool:
    """A fork-safe pool of SQLite connections."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self._retired: set[Connection] = set()
        self.closed = False
        with _gate:
            _pools.add(self)

    def borrow(self) -> Connection:
        with _gate:
            connection = self._idle.pop() if self._idle else self._connect()
            while connection in self._retired:
                self._retired.remove(connection)
                connection.close()
                connection = self._idle.pop() if self._idle else self._connect()
            self._lent.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        # Without the gate, which a fork holds while it waits for this.
        self._idle.append(connection)
        self._lent.discard(connection)
        if self.closed:
            self.close()

    def retire_all(self) -> None:
        """Those that are lent are not lent again."""
        with _gate:
            self._retired |= self._lent.copy()
            self._close_idle()

    def close(self) -> None:
        with _gate:
            self.closed = True
            self._close_idle()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _before_fork() -> None:
    _gate.acquire()
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    for pool in _pools:
        while pool._lent and time.monotonic() < deadline:
            time.sleep(0.001)
        pool._close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_gate.release, after_in_child=_gate.release)


def _file_at(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)  # noqa: PTH116 (before every read, so without a Path's cost)
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _key_id(connection: Connection, version: int) -> str:
    return connection.execute(encryption.KEY_ID).fetchone()[0] if version > 1 else ""


def _remove_copy(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)


def _primary_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _empty_log(connection: Connection) -> bool:
    """SQLite waits for readers by itself, but gives up at once while another connection is checkpointing."""
    deadline = time.monotonic() + _READ_WAIT_SECONDS
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            return False
        time.sleep(_RETRY_SECONDS)
    return True


def _retry_while_busy(connection: Connection, sql: str, deadline: float) -> None:
    """SQLite's own waiting backs off to 100 ms, which starves a writer among busy ones."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                connection.execute(sql).fetchall()
                return
            except sqlite3.OperationalError as error:
                if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            time.sleep(_RETRY_SECONDS)
    finally:
        connection.execute(f"PRAGMA busy_timeout = {int(_READ_WAIT_SECONDS * 1000)}")
