"""Reading a store's rows as the records of an export, a page at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

from askonce.core.entry import VOUCHER, Entry
from askonce.core.keys import Owner, OwnerFilter
from askonce.store.records import (
    Answer,
    EntryOptions,
    ExportedEntry,
    ExportRecord,
    Fingerprint,
    Lineage,
    Rejection,
    Secret,
)
from askonce.store.sql import entries, graph, stored_text, verdicts
from askonce.store.sql.dialect import Connection

_PAGE = 5000
RECORDED = "recorded:"  # a recording's owners are made without the secret
_GONE = "NOT EXISTS (SELECT 1 FROM entries AS living WHERE living.id = parent)"


def dump(connection: Connection, owners: OwnerFilter) -> Iterator[ExportRecord]:
    condition, arguments = entries.where(owners)
    if uses_secret(connection, owners):
        yield Secret(secret_of(connection))

    listing = f"SELECT revision, searchable FROM entries WHERE {condition}"
    for revision, searchable in pages(connection, listing, arguments, {"revision": 0}):
        row = connection.execute(f"{entries.SELECT} WHERE revision = ?", (revision,)).fetchone()
        if row:  # `check` reports an entry that has lost its text
            yield as_exported(connection, entries.from_row(row, 0), bool(searchable))

    tombstones = f"""WITH RECURSIVE above (id, namespace, principal) AS (
            SELECT parent, namespace, principal FROM lineage JOIN entries ON id = child WHERE {condition} AND {_GONE}
            UNION SELECT parent, namespace, principal FROM lineage JOIN above ON child = above.id WHERE {_GONE}
        ) SELECT id, namespace, principal FROM above WHERE 1 = 1"""
    for id, *owner in pages(connection, tombstones, arguments, {"id": ""}):
        yield Lineage(
            id, Owner(*owner), parents_of(connection, id), sources_of(connection, id), graph.labels(connection, id)
        )

    rejections = f"SELECT prompt, id, response, namespace, principal FROM rejections WHERE {condition}"
    start = {"prompt": "", "id": "", "response": ""}
    for prompt, id, response, *owner in pages(connection, rejections, arguments, start):
        yield Rejection(prompt, id, response, Owner(*owner))
    yield from verdicts.read(connection, owners, with_marks=True)


def pages(connection: Connection, select: str, arguments: list[object], start: Mapping[str, object]) -> Iterator[Any]:
    """The rows in the order of their first columns, which `start` names. A driver may hold a whole result."""
    columns, marks, after = ", ".join(start), ", ".join("?" * len(start)), list(start.values())
    sql = f"{select} AND ({columns}) > ({marks}) ORDER BY {columns} LIMIT {_PAGE}"
    while rows := connection.execute(sql, [*arguments, *after]).fetchall():
        yield from rows
        after = rows[-1][: len(start)]


def as_exported(connection: Connection, entry: Entry, searchable: bool) -> ExportedEntry:
    id = entry.version_id
    parents, sources = (parents_of(connection, id), sources_of(connection, id)) if entry.watched else ({}, ())
    tokens = None if entry.tokens_estimated else entry.tokens
    return ExportedEntry(
        entry.key._replace(id=id),
        Answer(entry.response, tokens, 0, entry.exact_only, entry.wire, "now" if searchable else "never", entry.bill),
        EntryOptions(entry.ttl, entry.stale_while_revalidate, tuple(entry.tags), tuple(parents), sources),
        parents,
        entry.created_at,
        entry.last_accessed_at,
        entry.hit_count,
    )


def parents_of(connection: Connection, id: str) -> dict[str, str]:
    return dict(sorted(connection.execute("SELECT parent, parent_digest FROM lineage WHERE child = ?", (id,))))


def sources_of(connection: Connection, id: str) -> tuple[Fingerprint, ...]:
    return tuple(graph.decode_fingerprints(connection.execute("SELECT fingerprints FROM sources WHERE id = ?", (id,))))


def secret_of(connection: Connection) -> bytes:
    return stored_text.decode(connection.execute("SELECT secret FROM state").fetchone()[0])


def needs_secret(owner: Owner) -> bool:
    return owner.principal not in ("", VOUCHER) and not owner.principal.startswith(RECORDED)


def uses_secret(connection: Connection, owners: OwnerFilter) -> bool:
    condition, arguments = entries.where(owners)
    keyed = f"{condition} AND principal NOT IN ('', '{VOUCHER}') AND principal NOT LIKE ?"
    return any(
        connection.execute(f"SELECT 1 FROM {table} WHERE {keyed} LIMIT 1", [*arguments, f"{RECORDED}%"]).fetchall()
        for table in ("entries", "rejections", "verdicts")
    )
