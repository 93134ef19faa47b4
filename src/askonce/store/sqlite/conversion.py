"""Bringing a database up to date as it is opened: its format, its key and its kind of journal."""

import logging
import sqlite3
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

from askonce.core.errors import StoreError, StoreFullError
from askonce.store.cipher import Cipher
from askonce.store.sql import encryption
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS
from askonce.store.sqlite import schema
from askonce.store.sqlite.connection import Connection
from askonce.store.sqlite.reserve import PAGE_BYTES, free_bytes

log = logging.getLogger("askonce")

# The free disk that is needed, in sizes of the store: a little over the peaks that were measured.
_ROOM_FOR_KEY, _ROOM_FOR_FORMAT_1 = 2.3, 1.1


class Opening(Protocol):
    """A database that is not in use yet."""

    path: Path
    cipher: Cipher
    network: str | None  # the type of its file system, if that is shared

    def connection(self) -> AbstractContextManager[Connection]: ...
    def reading(self) -> AbstractContextManager[Connection]: ...
    def locked(self, wait: float) -> AbstractContextManager[Connection]: ...
    def writing(self) -> AbstractContextManager[Connection]: ...


def migrate(database: Opening) -> None:
    with database.reading() as connection:
        version = schema.version(connection, database.path)
        key_id = key_id_of(connection, version)
    encryption.cipher_for(key_id, database.cipher, database.path)
    if database.network:
        _leave_wal(database)
    if (version, key_id) == (schema.VERSION, database.cipher.key_id):
        return
    _require_room(database, version, key_id)
    with database.connection() as connection:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        connection.retry_while_busy("PRAGMA auto_vacuum = INCREMENTAL", deadline)
        if not database.network:
            connection.retry_while_busy("PRAGMA journal_mode = WAL", deadline)
    with database.locked(LOCK_WAIT_SECONDS) as connection:
        schema.upgrade(connection, database.path)
        encryption.convert(connection, database.path)


def rewrite_if_converted(database: Opening) -> None:
    """Free pages and the log still hold the values from before a conversion."""
    with database.connection() as connection:
        if not connection.execute(encryption.NEEDS_REWRITE).fetchall():
            return
        try:
            connection.retry_while_busy("VACUUM", time.monotonic() + LOCK_WAIT_SECONDS)
            obstacle = None if connection.empty_log() else "another process is reading it"
        except sqlite3.OperationalError as error:  # a writer or a full disk; the store is usable as it is
            obstacle = str(error)
    if obstacle:
        encryption.warn_not_rewritten(database.path, obstacle)
        return
    with database.writing() as connection:
        connection.execute(encryption.REWRITTEN)


def _leave_wal(database: Opening) -> None:
    """The log's index is in shared memory, which two machines do not share. A rollback journal needs only locks."""
    where = f"{database.path.parent} is on a network file system ({database.network})"
    advice = "Put the store on a local disk, or share it through PostgreSQL"
    with database.connection() as connection:
        try:
            connection.retry_while_busy("PRAGMA journal_mode = DELETE", time.monotonic() + Connection.read_wait)
        except sqlite3.OperationalError as error:
            raise StoreError(
                f"{where}, where its write-ahead log is unsafe, and the log cannot be turned off ({error}). "
                f"Close the other programs that use it. {advice}"
            ) from error
    log.warning(
        "askonce: %s, so it has no write-ahead log: it is slower, and needs working file locks. %s", where, advice
    )


def _require_room(database: Opening, version: int, key_id: str) -> None:
    """Or the work would fill the disk for every other program too, only to be rolled back."""
    rekeying = version and key_id != database.cipher.key_id
    with database.connection() as connection:
        size = connection.execute("PRAGMA page_count").fetchone()[0] * PAGE_BYTES
    needed = size * (_ROOM_FOR_KEY if rekeying else _ROOM_FOR_FORMAT_1 if version == 1 else 0)
    if (free := free_bytes(database.path.parent)) < needed:
        work = "changing the encryption of" if rekeying else "upgrading"
        raise StoreFullError(
            f"{work} {database.path} needs {needed / 1e6:.1f} MB of free disk, and there are {free / 1e6:.1f}. "
            "It was left untouched. Make room, or move its folder to a larger disk"
        )


def key_id_of(connection: Connection, version: int) -> str:
    return connection.execute(encryption.KEY_ID).fetchone()[0] if version > 1 else ""
