"""Invalidating entries, and the log that lets running computations detect it."""

import json
from collections.abc import Sequence

from askonce.core.errors import InvalidInputError
from askonce.core.keys import ALL_OWNERS, Key, OwnerFilter, key_id
from askonce.store.records import REPLY_KIND, EntryOptions, Selector, Spared, StoreVersion
from askonce.store.sql import entries, graph, locking, quotes, withdrawals
from askonce.store.sql.dialect import Connection

# A result is not stored if more invalidations than this happened while it was computed.
LOG_LENGTH = 10_000
# Deleted entries share records, or a large purge would cost every answer that is under way.
_IDS_IN_A_RECORD, _ID_START = 250, 12
_FEW = 1000


def find(
    connection: Connection, owners: OwnerFilter, selector: Selector, cascade: bool, also: Sequence[Selector] = ()
) -> list[str]:
    """An id selects every version of its key."""
    by_id = selector.by == "id"
    named = graph.with_versions(connection, [selector.value]) if by_id else graph.tombstones(connection, selector)
    roots = entries.existing(connection, owners, named) if by_id else entries.select_ids(connection, owners, selector)
    for each in also:
        fitting = set(entries.select_ids(connection, owners, each))
        roots = [id for id in roots if id in fitting]
    return _with_descendants(connection, owners, roots, [] if also else named) if cascade else roots


def find_keys(connection: Connection, owners: OwnerFilter, ids: Sequence[str], cascade: bool) -> list[str]:
    roots = entries.existing(connection, owners, named := graph.with_versions(connection, ids))
    return _with_descendants(connection, owners, roots, named) if cascade else roots


def _with_descendants(
    connection: Connection, owners: OwnerFilter, roots: list[str], tombstones: list[str]
) -> list[str]:
    """A tombstone's descendants must go too. It has no owner, so each of them is checked against `owners`."""
    below = entries.existing(connection, owners, graph.descendants(connection, roots + tombstones))
    return list(dict.fromkeys(roots + below))


def delete(connection: Connection, ids: Sequence[str], spare: Spared = "nothing") -> list[str]:
    if not ids:
        return []
    locking.require_alone(connection)
    if len(ids) > _FEW:  # for a few, a server that has stopped answering is still given up on
        connection.allow_long_transaction()
    if spare != "everything":
        quotes.delete_of_entries(connection, ids, REPLY_KIND if spare == "conversations" else None)
    removed = entries.remove(connection, ids)
    graph.detach_tombstones(connection, removed)
    starts = [id[:_ID_START] for id in removed]
    lists = (" ".join(starts[at : at + _IDS_IN_A_RECORD]) for at in range(0, len(starts), _IDS_IN_A_RECORD))
    _log(connection, [(*ALL_OWNERS, "ids", each) for each in lists])
    return removed


def delete_replaced(connection: Connection, key: Key, options: EntryOptions, now: float) -> None:
    """Delete the versions that a new entry corrects, with all that was derived from them."""
    locking.require_alone(connection)
    owners = OwnerFilter(*key.owner)
    for id in options.replaces:
        if not entries.select_ids(connection, owners, Selector("id", id)):
            raise InvalidInputError(f"replaces names an unknown entry: {key_id(id)!r}")
    wrong = [*options.replaces, *graph.descendants(connection, options.replaces)]
    for id in set(wrong).intersection(options.parents):
        raise InvalidInputError(f"derived_from names {key_id(id)}, which replaces would delete")
    withdrawals.record(connection, owners, (), delete(connection, wrong), now)


def record(connection: Connection, owners: OwnerFilter, selectors: Sequence[Selector]) -> None:
    _log(connection, [(*owners, *selector) for selector in selectors])


def _log(connection: Connection, rows: Sequence[Sequence[object]]) -> None:
    if rows:
        locking.require_alone(connection)
        connection.insert_many("invalidations (namespace, principal, kind, value)", rows)
        connection.execute(f"DELETE FROM invalidations WHERE id <= (SELECT max(id) FROM invalidations) - {LOG_LENGTH}")


def version(connection: Connection, key: Key, parents: Sequence[str]) -> StoreVersion:
    """Raises InvalidInputError for an unknown parent or a cycle."""
    invalidation, entry, of_key, secret = connection.execute(
        """SELECT (SELECT max(id) FROM invalidations), (SELECT max(revision) FROM entries),
                  (SELECT max(revision + 0) FROM entries
                   WHERE id IN (SELECT id FROM versions WHERE key_id = :id UNION ALL SELECT CAST(:id AS text))),
                  (SELECT digest_of(secret) FROM state)""",
        {"id": key.id},
    ).fetchone()
    parent_digests = graph.parent_digests(connection, key, parents)
    return StoreVersion(invalidation or 0, entry or 0, parent_digests, key.id, of_key or 0, secret)


def outdated(connection: Connection, key: Key, options: EntryOptions, then: StoreVersion) -> bool:
    """Whether the key was invalidated or set, or a parent changed, since `then`."""
    try:
        now = version(connection, key, options.parents)
    except InvalidInputError:
        return True
    if now.secret_digest != then.secret_digest:  # the store was replaced, or took an import's secret
        return True
    if now.parents != then.parents or now.last_invalidation - then.last_invalidation > LOG_LENGTH:
        return True
    if now.last_of_key > (then.last_of_key if then.key_id == key.id else then.last_entry):
        return True
    row = connection.execute(
        f"""SELECT 1 FROM invalidations
           WHERE id > :last_invalidation
             AND coalesce(namespace, :namespace) = :namespace AND :principal LIKE coalesce(principal, '%')
             AND CASE kind WHEN 'id' THEN value = :id
                           WHEN 'ids' THEN value LIKE '%' || substr(:id, 1, {_ID_START}) || '%'
                           WHEN 'model' THEN value = :model
                           WHEN 'tag' THEN value IN (SELECT tags.value FROM json_each(:tags) AS tags)
                           ELSE 1 = 1 END
           LIMIT 1""",
        {"id": key.id, "model": key.model, "tags": json.dumps(options.tags), **key.owner._asdict(), **then._asdict()},
    ).fetchone()
    return row is not None
