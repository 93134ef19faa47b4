"""Recent events with their text, bounded in number, size and age; and counts by the hour."""

import json
from collections.abc import Mapping, Sequence
from sqlite3 import Connection

from askonce.core.keys import Owner, Reach
from askonce.store.records import MAX_NOTES, TIMELINE_COUNTERS, TIMELINE_HOURS, Bounds, Note
from askonce.store.sqlite import entries


def append(connection: Connection, notes: Sequence[Note], bounds: Bounds, now: float) -> None:
    connection.executemany(
        "INSERT INTO journal (kind, namespace, principal, at, tags, size, body) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [(note.kind, *note.owner, note.at, json.dumps(note.tags), len(note.body), note.body) for note in notes],
    )
    connection.execute("DELETE FROM journal WHERE at < ?", (now - bounds.history_seconds,))
    for kind in {note.kind for note in notes}:
        count, size = connection.execute("SELECT count(*), total(size) FROM journal WHERE kind = ?", (kind,)).fetchone()
        doomed = []
        for id, length in connection.execute("SELECT id, size FROM journal WHERE kind = ? ORDER BY id", (kind,)):
            if count <= MAX_NOTES and size <= bounds.history_bytes:
                break
            doomed.append((id,))
            count, size = count - 1, size - length
        connection.executemany("DELETE FROM journal WHERE id = ?", doomed)


def read(connection: Connection, reach: Reach, kind: str, since: float) -> list[Note]:
    condition, arguments = entries.where(reach)
    rows = connection.execute(
        f"SELECT namespace, principal, at, tags, body FROM journal WHERE kind = ? AND at >= ? AND {condition} ORDER BY id",
        [kind, since, *arguments],
    )
    return [
        Note(kind, Owner(space, principal), at, tuple(json.loads(tags)), body)
        for space, principal, at, tags, body in rows
    ]


def add_to_timeline(connection: Connection, counters: Mapping[tuple[str, str, str], int], now: float) -> None:
    hour = int(now // 3600)
    if rows := [(hour, *name, amount) for name, amount in counters.items() if name[2] in TIMELINE_COUNTERS]:
        connection.executemany(
            """INSERT INTO timeline VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (hour, namespace, principal, name) DO UPDATE SET value = value + excluded.value""",
            rows,
        )
        connection.execute("DELETE FROM timeline WHERE hour < ?", (hour - TIMELINE_HOURS,))


def timeline(connection: Connection, reach: Reach) -> list[tuple[int, str, int]]:
    condition, arguments = entries.where(reach)
    sql = f"SELECT hour, name, sum(value) FROM timeline WHERE {condition} GROUP BY hour, name ORDER BY hour"
    return connection.execute(sql, arguments).fetchall()
