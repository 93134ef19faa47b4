"""Recent events with their text, bounded in number, size and age; and counts by the hour."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, groupby

from askonce.core.keys import Owner, OwnerFilter
from askonce.store.cipher import UndecryptableError
from askonce.store.records import ENTRY_TAG, MAX_JOURNAL_RECORDS, REPLY_KIND, TIMELINE_HOURS, JournalRecord, StoreLimits
from askonce.store.sql import chunks, entries, stored_text, withdrawals
from askonce.store.sql.dialect import HOLDS, LISTED_NUMBERS, Connection, holding

_LONGEST_CALL_SECONDS = 86_400
# Replies are looked up by tag to continue a conversation, so they get so many times the usual records and bytes.
_ROOM_FOR_REPLIES = 25, 4
entries_in = re.compile(f'"{ENTRY_TAG}(\\w+)"').findall  # takes a row's tags
_TAGGED = f"kind = ? AND namespace = ? AND principal = ? AND tags {HOLDS}"
# A request that was under way when its end user was erased must not bring their text back.
_INSERT = """INSERT INTO journal (kind, namespace, principal, at, tags, size, body)
    SELECT * FROM (SELECT ? AS kind, ? AS space, ? AS caller, ? AS began, ? AS tags, ? AS size, ? AS body) AS n
    WHERE NOT EXISTS (SELECT 1 FROM erasures WHERE at > began AND coalesce(namespace, space) = space
                      AND caller LIKE coalesce(principal, '%') AND tags LIKE '%' || coalesce(tag, '') || '%')"""


def append(connection: Connection, records: Sequence[JournalRecord], limits: StoreLimits, now: float) -> None:
    """A long record has an empty body, and its text in chunks."""
    for are_short, run in groupby(_current(connection, records), lambda record: len(record.body) < chunks.CHUNK_BYTES):
        if are_short:
            connection.executemany(_INSERT, [_row(each, len(each.body), stored_text.encode(each.body)) for each in run])
            continue
        for record in run:
            pieces = chunks.split(record.body)
            row = _row(record, len(pieces) * chunks.USE_BYTES, b"")
            for (id,) in connection.execute(f"{_INSERT} RETURNING id", row).fetchall():
                chunks.add(connection, id, record, pieces)
    delete(connection, "at < ?", now - limits.history_seconds)
    for kind in {record.kind for record in records}:
        _trim(connection, kind, *room_for(kind, limits))


def _current(connection: Connection, records: Sequence[JournalRecord]) -> list[JournalRecord]:
    """A record that was still in a process's memory when its entry was deleted must not bring the text back."""
    named = [entries_in(json.dumps(record.tags)) for record in records]
    deleted = withdrawals.deleted_at(connection, chain(*named))
    return [each for each, ids in zip(records, named, strict=True) if all(deleted[id] <= each.at for id in ids)]


def _row(record: JournalRecord, size: int, body: bytes) -> tuple[object, ...]:
    return record.kind, *record.owner, record.at, json.dumps(record.tags), size, body


def _trim(connection: Connection, kind: str, most_records: int, most_bytes: int) -> None:
    """The oldest go first. A chunk counts once, until the last record that has it goes."""
    count, size = connection.execute(
        """SELECT count(*), coalesce(sum(size), 0) + (SELECT coalesce(sum(size), 0) FROM chunks WHERE kind = :kind)
           FROM journal WHERE kind = :kind""",
        {"kind": kind},
    ).fetchone()
    oldest = "SELECT id, size, length(body) FROM journal WHERE kind = ? ORDER BY id LIMIT 100"
    while count and (count > most_records or size > most_bytes):
        surplus = []
        for id, length, own_length in connection.execute(oldest, (kind,)).fetchall():
            if count > most_records or size > most_bytes:
                surplus.append(id)
                count, size = count - 1, size - length - (0 if own_length else chunks.release(connection, [id]))
        connection.execute(f"DELETE FROM journal WHERE id {LISTED_NUMBERS}", (json.dumps(surplus),))


def delete(connection: Connection, condition: str, *arguments: object) -> None:
    if deleted := connection.execute(f"DELETE FROM journal WHERE {condition} RETURNING id", arguments).fetchall():
        chunks.release(connection, [id for (id,) in deleted])


def room_for(kind: str, limits: StoreLimits) -> tuple[int, int]:
    """In records and in bytes."""
    records, size = _ROOM_FOR_REPLIES if kind == REPLY_KIND else (1, 1)
    return records * MAX_JOURNAL_RECORDS, size * limits.history_bytes


def find(connection: Connection, owner: Owner, kind: str, tag: str, since: float) -> bytes | None:
    select = f"SELECT id, body FROM journal WHERE {_TAGGED} AND at >= ? ORDER BY id DESC LIMIT 1"
    row = connection.execute(select, (kind, *owner, holding(json.dumps(tag)), since)).fetchone()
    return chunks.joined(row[1], chunks.stored(connection, [row])[row[0]]) if row else None


def delete_tagged(connection: Connection, owner: Owner, kind: str, tag: str) -> None:
    delete(connection, _TAGGED, kind, *owner, holding(json.dumps(tag)))


def delete_numbered(connection: Connection, ids: Sequence[int]) -> None:
    delete(connection, f"id {LISTED_NUMBERS}", json.dumps(ids))


def rewrite(connection: Connection, ids: Sequence[int], change: Callable[[bytes], bytes]) -> None:
    """Each body is then held whole, without chunks. One that cannot be decrypted is left as it is."""
    rows = connection.execute(f"SELECT id, body FROM journal WHERE id {LISTED_NUMBERS}", (json.dumps(ids),)).fetchall()
    pieces, changed = chunks.stored(connection, rows), {}
    for id, body in rows:
        with suppress(UndecryptableError):
            changed[id] = change(chunks.joined(body, pieces[id]))
    update = "UPDATE journal SET size = ?, body = ? WHERE id = ?"
    connection.executemany(update, [(len(body), body, id) for id, body in changed.items()])
    chunks.release(connection, list(changed))


def erase(connection: Connection, owners: OwnerFilter, tag: str | None, most: int) -> bool:
    """Only `most` records, unless that is 0. True if none is left."""
    condition, arguments = entries.where(owners)
    select = f"SELECT id FROM journal WHERE {condition} AND tags LIKE ?"
    ids = [id for (id,) in connection.execute(select, [*arguments, f"%{tag or ''}%"])]
    delete_numbered(connection, part := ids[-most:])
    return len(part) == len(ids)


def note_erasure(connection: Connection, owners: OwnerFilter, tag: str | None, now: float) -> None:
    """Records of calls that began before now are no longer added."""
    connection.execute("DELETE FROM erasures WHERE at < ?", (now - _LONGEST_CALL_SECONDS,))
    connection.execute("INSERT INTO erasures VALUES (?, ?, ?, ?)", (now, *owners, tag))


def read(
    connection: Connection, owners: OwnerFilter, kind: str, since: float, last: int | None
) -> Iterator[JournalRecord]:
    """The result needs no connection. Together the bodies can be many times the journal's size, so it is lazy."""
    condition, arguments = entries.where(owners)
    rows = connection.execute(
        f"""SELECT id, body, at, tags, namespace, principal FROM journal
            WHERE {condition} AND kind = ? AND at >= ? ORDER BY at, id""",
        [*arguments, kind, since],
    ).fetchall()[-(last or 0) :]
    pieces = chunks.stored(connection, rows)
    return (
        JournalRecord(kind, Owner(*owner), at, tuple(json.loads(tags)), chunks.joined(body, pieces[id]))
        for id, body, at, tags, *owner in rows
    )


def add_to_timeline(connection: Connection, counters: Mapping[tuple[str, str, str], int], now: float) -> None:
    hour = int(now // 3600)
    if rows := [(hour, *name, amount) for name, amount in counters.items() if amount]:
        connection.executemany(
            """INSERT INTO timeline VALUES (?, ?, ?, ?, ?)
               ON CONFLICT (hour, namespace, principal, name) DO UPDATE SET value = timeline.value + excluded.value""",
            [(*row, connection.cipher.encrypt_name(name), amount) for *row, name, amount in rows],
        )
        connection.execute("DELETE FROM timeline WHERE hour < ?", (hour - TIMELINE_HOURS,))


def timeline(connection: Connection, owners: OwnerFilter, since: int) -> list[tuple[int, str, int]]:
    """From the hour `since` on: the hour since the epoch, a counter, and its count in that hour."""
    condition, arguments = entries.where(owners)
    select = f"SELECT hour, name, sum(value) FROM timeline WHERE {condition} AND hour >= ? GROUP BY 1, 2 ORDER BY hour"
    rows = connection.execute(select, [*arguments, since])
    return [(hour, connection.cipher.decrypt_name(name), int(value)) for hour, name, value in rows]
