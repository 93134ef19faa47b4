"""Which key a store is under, and converting it to another. An unencrypted store's key has an empty id."""

import logging
from collections.abc import Iterator
from typing import Any

from askonce.core.errors import StoreError
from askonce.store.cipher import MARK, Cipher
from askonce.store.sql import stored_text, word_index
from askonce.store.sql.dialect import Connection, paged

log = logging.getLogger("askonce")

# Every table with bytes, other than vectors: the columns that name a row, and those that are encrypted.
ENCRYPTED = {
    "state": ("key_id", "secret"),
    "texts": ("revision", "params, prompt, response, wire, context"),
    "prompts": ("id", "body"),
    "snapshots": ("digest", "body"),
    "journal": ("id", "body"),
    "chunks": ("id", "body"),
    "verdicts": ("number", "body"),
    "lessons": ("namespace, topic", "content"),
}
KEY_ID = "SELECT key_id FROM state"
NEEDS_REWRITE = "SELECT 1 FROM state WHERE needs_rewrite = 1"
REWRITTEN = "UPDATE state SET needs_rewrite = 0"
_PAGE = 50


def cipher_for(key_id: str, given: Cipher, location: object) -> Cipher:
    """The cipher that reads a store under this key."""
    if found := given.for_key(key_id):
        return found
    problem = "with another key than the one in" if given.key_id else "and its key is not in"
    raise StoreError(f"{location} is encrypted {problem} ASKONCE_ENCRYPTION_KEY. It was left untouched.")


def require_key(key_id: str, given: Cipher, location: object) -> None:
    """Each write asks, or a process that was running during a conversion would go on writing as before."""
    if key_id != given.key_id:
        raise StoreError(
            f"the encryption of {location} has changed since it was opened. Restart with its ASKONCE_ENCRYPTION_KEY"
        )


def convert(connection: Connection, location: object) -> None:
    """Put the store under the connection's key, in the caller's transaction, which has the store to itself.

    The former values stay in the database's free space until the caller has rewritten its files.
    """
    cipher, (former,) = connection.cipher, connection.execute(KEY_ID).fetchone()
    if former == cipher.key_id:
        return
    cipher_for(former, cipher, location)
    if connection.execute("SELECT 1 FROM entries LIMIT 1").fetchone():
        log.warning("askonce: %s %s", "encrypting" if cipher.key_id else "decrypting", location)
    for table, (keys, columns) in ENCRYPTED.items():
        update = f"UPDATE {table} SET {columns.replace(',', ' = ?,')} = ? WHERE {keys.replace(',', ' = ? AND')} = ?"
        for page in _pages(connection, table):
            connection.executemany(
                update, [(*(each and stored_text.decode(each) for each in values), *key) for key, values in page]
            )
    for table in ("counters", "timeline"):
        _rename_counters(connection, table)
    word_index.rebuild(connection)
    connection.execute("UPDATE state SET key_id = ?, needs_rewrite = 1", (cipher.key_id,))


def warn_not_rewritten(location: object, reason: object) -> None:
    log.warning(
        "askonce: the files of %s may still hold text from before its key changed (%s). Opening it again retries",
        location,
        reason,
    )


def problems(connection: Connection) -> list[str]:
    """Decryption authenticates a value, so it finds any damage."""
    found = []
    for table in ENCRYPTED if connection.cipher.key_id else ():
        rows = (values for page in _pages(connection, table) for _, values in page)
        if damaged := sum(any(each and each.startswith(MARK) for each in values) for values in rows):
            found.append(f"rows of {table} that cannot be decrypted: {damaged}")
    return found


def _rename_counters(connection: Connection, table: str) -> None:
    """In one pass over the table, which has no index by name."""
    cipher = connection.cipher
    names = [name for (name,) in connection.execute(f"SELECT DISTINCT name FROM {table}")]
    connection.execute("CREATE TEMP TABLE renamed (former text PRIMARY KEY, present text)")
    connection.executemany(
        "INSERT INTO renamed VALUES (?, ?)", [(name, cipher.encrypt_name(cipher.decrypt_name(name))) for name in names]
    )
    connection.execute(f"UPDATE {table} SET name = (SELECT present FROM renamed WHERE former = name)")
    connection.execute("DROP TABLE renamed")


def _pages(connection: Connection, table: str) -> Iterator[list[tuple[Any, Any]]]:
    """Each row's key and its decrypted values."""
    keys, columns = ENCRYPTED[table]
    width = keys.count(",") + 1
    for rows in paged(connection, f"SELECT {keys}, {columns} FROM {table} WHERE 1 = 1", keys, _PAGE):
        yield [(row[:width], row[width:]) for row in rows]
