"""Long prompts, each stored and indexed once for all the entries of one owner that have it.

Every turn of a tool loop has the same prompt. Owners share nothing, so none can tell what another has stored.
"""

import json
from collections.abc import Sequence

from askonce.core.keys import Key
from askonce.core.text import digest, to_bytes
from askonce.store.sql import locking, running_totals, stored_text, word_index
from askonce.store.sql.dialect import LISTED_NUMBERS, Connection

SHARED_FROM_BYTES = 2048


def share(connection: Connection, key: Key) -> int:
    """The id of the row with this key's prompt, which is added if it is new."""
    name = digest(json.dumps(key.owner) + key.prompt)
    locking.lock(connection, name)
    if row := connection.execute("SELECT id FROM prompts WHERE digest = ?", (name,)).fetchone():
        return int(row[0])
    prompt = to_bytes(key.prompt)
    [(id,)] = connection.execute(
        "INSERT INTO prompts (digest, namespace, principal, size, body) VALUES (?, ?, ?, ?, ?) RETURNING id",
        (name, *key.owner, len(prompt), stored_text.encode(prompt)),
    ).fetchall()
    connection.index_words([(-id, word_index.searchable(key.prompt))])
    running_totals.add(connection, key.owner.namespace, 0, len(prompt))
    return int(id)


def release(connection: Connection, ids: Sequence[int]) -> None:
    """Delete the prompts that no entry has any longer."""
    listed, these = (json.dumps(ids),), f"FROM prompts WHERE id {LISTED_NUMBERS}"
    for (name,) in connection.execute(f"SELECT digest {these} ORDER BY id", listed).fetchall():
        locking.lock(connection, name)
    unused = f"{these} AND NOT EXISTS (SELECT 1 FROM entries WHERE shared_prompt = prompts.id)"
    if rows := connection.execute(f"SELECT -id, namespace, size {unused}", listed).fetchall():
        word_index.remove(connection, [number for number, *_ in rows])
        connection.execute(f"DELETE {unused}", listed)
        running_totals.subtract(connection, [(namespace, 0, size) for _, namespace, size in rows])
