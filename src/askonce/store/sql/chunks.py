"""The bodies of long journal records, in compressed chunks that one owner's records of one kind share.

Each request of a conversation repeats the one before, so only its last chunks are new.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from askonce.store.records import JournalRecord
from askonce.store.sql import stored_text
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection

CHUNK_BYTES = 4096
USE_BYTES = 24  # what naming a chunk adds to a record's size
JSON_STRING = rb'"(?:[^"\\]++|\\.)*+"'


def split(body: bytes) -> list[bytes]:
    """A long JSON string is a chunk of its own, and so is found again wherever it moves to."""
    cuts = [0]
    for found in re.finditer(JSON_STRING, body):
        start, end = found.span()
        if end - start >= CHUNK_BYTES:
            cuts += [start, end]
        elif end - cuts[-1] >= CHUNK_BYTES:
            cuts.append(end)
    return [body[start:end] for start, end in zip(cuts, [*cuts[1:], len(body)], strict=True) if end > start]


def add(connection: Connection, id: int, record: JournalRecord, pieces: Sequence[bytes]) -> None:
    scope = json.dumps([record.kind, *record.owner]).encode()
    names = [hashlib.sha256(scope + piece).hexdigest()[:32] for piece in pieces]
    new = dict(zip(names, pieces, strict=True))
    for (name,) in connection.execute(f"SELECT digest FROM chunks WHERE digest {LISTED}", (json.dumps(names),)):
        del new[name]
    bodies = ((name, stored_text.encode(piece, compressed=True)) for name, piece in new.items())
    rows = [(name, record.kind, len(body), body) for name, body in bodies]
    connection.insert_many("chunks (digest, kind, size, body)", rows)
    connection.executemany(
        "INSERT INTO chunk_uses SELECT ?, ?, id FROM chunks WHERE digest = ?",
        [(id, place, name) for place, name in enumerate(names)],
    )


def stored(connection: Connection, rows: Sequence[Sequence[Any]]) -> dict[int, list[bytes]]:
    """The chunks, still compressed, of those rows of the journal that have any. A row starts with its id and body."""
    of_record = defaultdict(list)
    if chunked := [id for id, body, *_ in rows if not body]:
        listed, uses = (json.dumps(chunked),), f"FROM chunk_uses WHERE record {LISTED_NUMBERS}"
        bodies = dict(connection.execute(f"SELECT id, body FROM chunks WHERE id IN (SELECT chunk {uses})", listed))
        for record, chunk in connection.execute(f"SELECT record, chunk {uses} ORDER BY record, place", listed):
            of_record[record].append(bodies[chunk])
    return of_record


def joined(body: bytes, pieces: Sequence[bytes]) -> bytes:
    """A record's text, from its row's body or else from its chunks."""
    return stored_text.decode(body) or b"".join(stored_text.decode(each, compressed=True) for each in pieces)


def release(connection: Connection, records: Sequence[int]) -> int:
    """Delete the chunks that only these records had. Returns their size."""
    uses = f"DELETE FROM chunk_uses WHERE record {LISTED_NUMBERS} RETURNING chunk"
    if not (used := {chunk for (chunk,) in connection.execute(uses, (json.dumps(records),)).fetchall()}):
        return 0
    deleted = connection.execute(
        f"""DELETE FROM chunks WHERE id {LISTED_NUMBERS}
            AND NOT EXISTS (SELECT 1 FROM chunk_uses WHERE chunk = chunks.id) RETURNING size""",
        (json.dumps(list(used)),),
    )
    return sum(size for (size,) in deleted.fetchall())
