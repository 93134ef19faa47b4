"""Opening the database, and lending out its connections and transactions."""

import logging
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from askonce.core import forking
from askonce.core.errors import StoreBusyError, StoreError, StoreFullError
from askonce.store.cipher import Cipher
from askonce.store.sql import encryption
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS
from askonce.store.sqlite import conversion, environment, schema
from askonce.store.sqlite.connection import RETRY_SECONDS, Connection, EncryptingConnection, digest_of, primary_code
from askonce.store.sqlite.pool import Pool, gate
from askonce.store.sqlite.reserve import Reserve

log = logging.getLogger("askonce")

FILE_NAME = "askonce.db"
_REMOVAL_SECONDS = 0.2
_CORRUPTION_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_OUT_OF_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_WRITE")  # a quota gives the last


class Database:
    """The SQLite file: its connections, transactions and corruption handling."""

    def __init__(self, folder: Path, read_only: bool, cipher: Cipher) -> None:
        environment.require_sqlite()
        self.path, self.cipher = folder / FILE_NAME, cipher
        self._network = None if read_only else environment.network_file_system(folder)
        self._read_only, self.reserve = read_only, Reserve(self.path)
        self._opened = self.path  # or the upgraded copy of a recording
        self._pool = Pool(self._connect)
        self._write_lock = threading.Lock()
        self._corruption: str | None = None
        self._name = str(self.path)
        self._file: tuple[int, int] | None = None  # the one that the connections are to, once it is open for writing
        self.on_replaced: Callable[[], None] = lambda: None
        forking.in_forked_child(self, Database._renew_lock)
        try:
            if read_only:
                self._open_recording()
                return
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Closing any handle on a file drops this process's locks on it, so never touch one in use.
            with gate:
                if not self.path.exists():
                    os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            opened = _file_at(self._name)
            self.reserve.make_room_to_open()
            if Path(f"{self.path}-wal").exists():
                self._check_version_read_only()
            with self.connection() as connection:
                conversion.bring_up_to_date(connection, self.path, self._network)
            self._file = opened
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
        if self._corruption:
            raise StoreError(self._corruption)
        if self._read_only:
            raise StoreError("nothing is written in replay mode")
        deadline = time.monotonic() + wait
        lock = self._write_lock
        if not lock.acquire(timeout=wait):
            raise StoreBusyError(f"{self.path} is locked by another writer")
        try:
            with self.connection() as connection:
                connection.retry_while_busy("BEGIN IMMEDIATE", deadline - time.monotonic())
                encryption.require_key(connection.execute(encryption.KEY_ID).fetchone()[0], self.cipher, self.path)
                yield connection
                connection.commit()
        finally:
            lock.release()

    def change_mark(self) -> object:
        """`data_version` counts the writes of other connections, and is each connection's own."""
        with self.connection() as connection:
            return connection, connection.execute("PRAGMA data_version").fetchall(), connection.total_changes

    def is_present(self) -> bool:
        return self._file is None or _file_at(self._name) == self._file

    def follow_file(self) -> None:
        """Open connections would go on using a file that was removed or replaced, which nobody else can reach."""
        if self.is_present():
            return
        with gate:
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
            time.sleep(RETRY_SECONDS)
        for suffix in () if self.path.exists() else ("-wal", "-shm"):
            with suppress(OSError):
                Path(self._name + suffix).unlink()

    def _open_recording(self) -> None:
        """It may be under version control, so it keeps its key, and an older format is upgraded in a copy."""
        if not self.path.is_file():
            raise StoreError(f"there is no store in {self.path.parent} to replay; make one with --mode record")
        with self.reading() as connection:
            version, key_id = conversion.format_of(connection, self.path)
            self.cipher = encryption.cipher_for(key_id, self.cipher, self.path)
            if version < schema.VERSION:
                folder, remove = environment.scratch_folder()
                weakref.finalize(self, remove)
                self._opened = folder / FILE_NAME
                with closing(sqlite3.connect(self._opened)) as copy:
                    connection.backup(copy)
                Database(folder, False, self.cipher).close()
        self._pool.retire_all()

    def _check_version_read_only(self) -> None:
        """Closing a writable connection checkpoints the WAL, which would modify a file we then refuse."""
        try:
            with gate, closing(self._connect("ro")) as connection:
                connection.execute("BEGIN")
                conversion.format_of(connection, self.path)
        except sqlite3.Error as error:
            if primary_code(error) in _CORRUPTION_CODES:  # the writable connection will report other errors
                raise self._store_error(error) from error

    def _borrow(self) -> Connection:
        if _file_at(self._name) != self._file:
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
            timeout=Connection.read_wait,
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
        if primary_code(error) in _CORRUPTION_CODES:
            return self.mark_corrupt(str(error))
        if primary_code(error) == sqlite3.SQLITE_BUSY:
            return StoreBusyError(f"{self.path}: {error}")
        is_full = getattr(error, "sqlite_errorname", "") in _OUT_OF_ROOM
        return (StoreFullError if is_full else StoreError)(f"{self.path}: {error}")


def _file_at(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)  # noqa: PTH116 (before every read, so without a Path's cost)
    except OSError:
        return None
    return found.st_dev, found.st_ino
