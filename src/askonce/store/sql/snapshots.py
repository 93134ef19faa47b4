"""Rows of source texts. Entries share them, and the last entry that uses one takes it along."""

import json
from collections.abc import Mapping, Sequence

from askonce.store.sql import locking, stored_text
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection

_LOCK = "snapshots"


def add(connection: Connection, revision: int, texts: Mapping[str, bytes], max_bytes: int) -> None:
    """Past `max_bytes` in all, the oldest go."""
    if not texts:
        return
    locking.lock(connection, _LOCK)
    connection.executemany("INSERT INTO snapshot_uses VALUES (?, ?)", [(revision, digest) for digest in texts])
    for digest, text in texts.items():
        if not connection.execute("SELECT 1 FROM snapshots WHERE digest = ?", (digest,)).fetchone():
            body = stored_text.encode(text, compressed=True)
            connection.execute("INSERT INTO snapshots VALUES (?, ?, ?, ?)", (digest, revision, len(body), body))
    connection.execute(
        """DELETE FROM snapshots WHERE revision <= (
               SELECT max(revision) FROM (
                   SELECT revision, sum(size) OVER (ORDER BY revision DESC) AS total FROM snapshots
               ) AS sizes WHERE total > ?)""",
        (max_bytes,),
    )


def read(connection: Connection, digest: str) -> bytes | None:
    row = connection.execute("SELECT body FROM snapshots WHERE digest = ?", (digest,)).fetchone()
    return stored_text.decode(row[0], compressed=True) if row else None


def release(connection: Connection, revisions: Sequence[int]) -> None:
    uses = f"DELETE FROM snapshot_uses WHERE revision {LISTED_NUMBERS} RETURNING digest"
    if used := [digest for (digest,) in connection.execute(uses, (json.dumps(revisions),)).fetchall()]:
        locking.lock(connection, _LOCK)
        unused = "NOT EXISTS (SELECT 1 FROM snapshot_uses WHERE digest = snapshots.digest)"
        connection.execute(f"DELETE FROM snapshots WHERE digest {LISTED} AND {unused}", (json.dumps(used),))
