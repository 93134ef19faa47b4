"""Reading a store's rows as the records of an export, and the secret that travels with them."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from askonce.core.entry import VOUCHER, Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import ALL_OWNERS, Owner, OwnerFilter
from askonce.store.records import Answer, EntryOptions, ExportedEntry, ExportRecord, Lineage, Rejection, Secret
from askonce.store.sql import entries, graph, journal, stored_text, verdicts
from askonce.store.sql.dialect import Connection, paged

_PAGE = 5000
RECORDED = "recorded:"  # a recording's owners are made without the secret
_GONE = "NOT EXISTS (SELECT 1 FROM entries AS living WHERE living.id = parent)"


def dump(connection: Connection, owners: OwnerFilter) -> Iterator[ExportRecord]:
    condition, arguments = entries.where(owners)
    if _uses_secret(connection, owners):
        yield Secret(_secret(connection))

    listing = f"SELECT revision, searchable FROM entries WHERE {condition}"
    for revision, searchable in each_row(connection, listing, "revision", *arguments):
        if entry := entries.find(connection, "revision = ?", revision):  # `check` reports one that has lost its text
            yield as_exported(connection, entry, bool(searchable))

    tombstones = f"""WITH RECURSIVE above (id, namespace, principal) AS (
            SELECT parent, namespace, principal FROM lineage JOIN entries ON id = child WHERE {condition} AND {_GONE}
            UNION SELECT parent, namespace, principal FROM lineage JOIN above ON child = above.id WHERE {_GONE}
        ) SELECT id, namespace, principal FROM above WHERE 1 = 1"""
    for id, *owner in each_row(connection, tombstones, "id", *arguments):
        yield lineage_of(connection, id, Owner(*owner))

    rejections = f"SELECT prompt, id, response, namespace, principal FROM rejections WHERE {condition}"
    for prompt, id, response, *owner in each_row(connection, rejections, "prompt, id, response", *arguments):
        yield Rejection(prompt, id, response, Owner(*owner))
    yield from verdicts.read(connection, owners, with_marks=True)


def each_row(connection: Connection, select: str, key: str, *arguments: object) -> Iterator[Any]:
    return chain.from_iterable(paged(connection, select, key, _PAGE, *arguments))


def as_exported(connection: Connection, entry: Entry, searchable: bool) -> ExportedEntry:
    id = entry.version_id
    origins = lineage_of(connection, id, entry.owner) if entry.watched else Lineage(id, entry.owner, {}, ())
    parents, sources = origins.parents, origins.fingerprints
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


def lineage_of(connection: Connection, id: str, owner: Owner) -> Lineage:
    parents = dict(sorted(connection.execute("SELECT parent, parent_digest FROM lineage WHERE child = ?", (id,))))
    sources = tuple(graph.fingerprints(connection, id, inherited=False))
    return Lineage(id, owner, parents, sources, graph.labels(connection, id))


def adopt_secret(connection: Connection, secret: bytes) -> bool:
    """Take an import's secret. False if the store has it already."""
    if secret == _secret(connection):
        return False
    if _uses_secret(connection, ALL_OWNERS):
        raise InvalidInputError(
            "the file and this store both hold entries of gateway callers, who are known by hashes under "
            "different secrets, and a store has only one. Import into another store, or first run "
            "`askonce cache clear --all-namespaces` on this one"
        )
    connection.execute("UPDATE state SET secret = ?", (secret,))
    journal.delete(connection, "principal != ''")  # under the new secret, nobody could erase an end user from these
    return True


def _secret(connection: Connection) -> bytes:
    return stored_text.decode(connection.execute("SELECT secret FROM state").fetchone()[0])


def needs_secret(owner: Owner) -> bool:
    return owner.principal not in ("", VOUCHER) and not owner.principal.startswith(RECORDED)


def _uses_secret(connection: Connection, owners: OwnerFilter) -> bool:
    condition, arguments = entries.where(owners)
    keyed = f"{condition} AND principal NOT IN ('', '{VOUCHER}') AND principal NOT LIKE ?"
    return any(
        connection.execute(f"SELECT 1 FROM {table} WHERE {keyed} LIMIT 1", [*arguments, f"{RECORDED}%"]).fetchall()
        for table in ("entries", "rejections", "verdicts")
    )
