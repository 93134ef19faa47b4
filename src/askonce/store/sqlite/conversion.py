"""Bringing a database up to date as it is opened: its format, its key and its kind of journal."""

import logging
import sqlite3
from pathlib import Path

from askonce.core.errors import StoreError, StoreFullError
from askonce.store.sql import encryption, migration
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS, count_rows
from askonce.store.sqlite import schema
from askonce.store.sqlite.connection import Connection
from askonce.store.sqlite.reserve import PAGE_BYTES, free_bytes

log = logging.getLogger("askonce")

# The free disk that is needed, in sizes of the store: a little over the peaks that were measured.
_ROOM_FOR_KEY, _ROOM_FOR_FORMAT_1 = 2.3, 1.1


def format_of(connection: Connection, path: Path) -> tuple[int, str]:
    """The database's version and the id of its key. Call this within a transaction."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if (count_rows(connection, "sqlite_master") or version) and application != schema.APPLICATION_ID:
        raise StoreError(f"{path} is not an askonce store, and was left untouched")
    if version > schema.VERSION:
        raise StoreError(
            f"{path} was written by a newer askonce (format {version}; this one reads up to "
            f"{schema.VERSION}) and was left untouched. Upgrade askonce to open it."
        )
    return version, connection.execute(encryption.KEY_ID).fetchone()[0] if version > 1 else ""


def bring_up_to_date(connection: Connection, path: Path, network: str | None) -> None:
    """`network` is the type of the file system, if that is shared."""
    connection.execute("BEGIN")
    version, key_id = format_of(connection, path)
    connection.rollback()
    encryption.cipher_for(key_id, connection.cipher, path)
    if network:
        _leave_wal(connection, path, network)
    if (version, key_id) != (schema.VERSION, connection.cipher.key_id):
        _require_room(connection, path, version, key_id)
        connection.retry_while_busy("PRAGMA auto_vacuum = INCREMENTAL", LOCK_WAIT_SECONDS)
        if not network:
            connection.retry_while_busy("PRAGMA journal_mode = WAL", LOCK_WAIT_SECONDS)
        _convert(connection, path)
    if connection.execute(encryption.NEEDS_REWRITE).fetchall():
        _rewrite(connection, path)


def _convert(connection: Connection, path: Path) -> None:
    connection.retry_while_busy("BEGIN IMMEDIATE", LOCK_WAIT_SECONDS)
    version, _ = format_of(connection, path)  # asked again under the lock: another process may have been first
    for script in schema.MIGRATIONS[version:]:
        for statement in script.split(";\n"):
            connection.execute(statement)
    migration.convert_rows(connection, version)
    connection.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {schema.VERSION}")
    encryption.convert(connection, path)
    connection.commit()


def _rewrite(connection: Connection, path: Path) -> None:
    """Free pages and the log still hold the values from before a conversion."""
    try:
        connection.retry_while_busy("VACUUM", LOCK_WAIT_SECONDS)
        if connection.empty_log():
            rewritten = f"{encryption.REWRITTEN} WHERE key_id = '{connection.cipher.key_id}'"
            connection.retry_while_busy(rewritten, LOCK_WAIT_SECONDS)
        else:
            encryption.warn_not_rewritten(path, "another process is reading it")
    except sqlite3.OperationalError as error:  # a writer or a full disk; the store is usable as it is
        encryption.warn_not_rewritten(path, error)


def _leave_wal(connection: Connection, path: Path, network: str) -> None:
    """The log's index is in shared memory, which two machines do not share. A rollback journal needs only locks."""
    where = f"{path.parent} is on a network file system ({network})"
    advice = "Put the store on a local disk, or share it through PostgreSQL"
    try:
        connection.retry_while_busy("PRAGMA journal_mode = DELETE", Connection.read_wait)
    except sqlite3.OperationalError as error:
        raise StoreError(
            f"{where}, where its write-ahead log is unsafe, and the log cannot be turned off ({error}). "
            f"Close the other programs that use it. {advice}"
        ) from error
    log.warning(
        "askonce: %s, so it has no write-ahead log: it is slower, and needs working file locks. %s", where, advice
    )


def _require_room(connection: Connection, path: Path, version: int, key_id: str) -> None:
    """Or the work would fill the disk for every other program too, only to be rolled back."""
    rekeying = version and key_id != connection.cipher.key_id
    size = connection.execute("PRAGMA page_count").fetchone()[0] * PAGE_BYTES
    needed = size * (_ROOM_FOR_KEY if rekeying else _ROOM_FOR_FORMAT_1 if version == 1 else 0)
    if (free := free_bytes(path.parent)) < needed:
        work = "changing the encryption of" if rekeying else "upgrading"
        raise StoreFullError(
            f"{work} {path} needs {needed / 1e6:.1f} MB of free disk, and there are {free / 1e6:.1f}. "
            "It was left untouched. Make room, or move its folder to a larger disk"
        )
