"""The running count of entries and bytes, in all and for each namespace, which the limits are checked against."""

from collections import Counter
from collections.abc import Iterable

from askonce.config.limits import Size
from askonce.store.records import StoreLimits
from askonce.store.sql import locking
from askonce.store.sql.dialect import Connection

_ADD_TO_ALL = "UPDATE state SET entries = entries + ?, bytes = bytes + ?"
_ADD_TO_NAMESPACE = """INSERT INTO namespace_totals AS kept VALUES (?, ?, ?) ON CONFLICT (namespace)
    DO UPDATE SET entries = kept.entries + excluded.entries, bytes = kept.bytes + excluded.bytes"""
_RETURNING = " RETURNING entries, bytes"
COUNTED_BY_NAMESPACE = """SELECT namespace, sum(number), sum(size) FROM (
        SELECT namespace, 1 AS number, size FROM entries UNION ALL SELECT namespace, 0, size FROM prompts
    ) AS sizes GROUP BY namespace"""


def add(connection: Connection, namespace: str, entries: int, size: int) -> None:
    if (parallel := connection.parallel) and not parallel.has_totals:
        parallel.added_entries[namespace] += entries
        parallel.added_bytes[namespace] += size
    else:
        connection.execute(_ADD_TO_ALL, (entries, size))
        connection.execute(_ADD_TO_NAMESPACE, (namespace, entries, size))


def subtract(connection: Connection, removed: Iterable[tuple[str, int, int]]) -> None:
    """Each is a namespace, with a number of entries and of bytes."""
    numbers, sizes = Counter[str](), Counter[str]()
    for namespace, number, size in removed:
        numbers[namespace] -= number
        sizes[namespace] -= size
    for namespace, size in sizes.items():
        add(connection, namespace, numbers[namespace], size)


def read(connection: Connection, namespace: str | None) -> Size:
    """Of one namespace, or of the whole store."""
    if namespace is None:
        return Size(*connection.execute("SELECT entries, bytes FROM state").fetchone())
    row = connection.execute("SELECT entries, bytes FROM namespace_totals WHERE namespace = ?", (namespace,)).fetchone()
    return Size(*row or (0, 0))


def exceed(connection: Connection, namespace: str | None, limit: Size) -> bool:
    size = read(connection, namespace)
    if (parallel := connection.parallel) and not parallel.has_totals:
        if size.exceeds(limit):  # a limit was lowered, and each writer would evict the whole surplus
            locking.require_alone(connection)
        entries, added = (
            each.total() if namespace is None else each[namespace]
            for each in (parallel.added_entries, parallel.added_bytes)
        )
        size = Size(size.entries + entries, size.bytes + added)
    return size.exceeds(limit)


def settle(connection: Connection, limits: StoreLimits) -> bool:
    """A parallel writer's last step: it locks the totals, adds its own, and runs what it has deferred.

    Returns whether it must evict after all, because another writer has taken the room that it counted on.
    """
    if not (parallel := connection.parallel):
        return False
    parallel.has_totals = True
    entries, added = parallel.added_entries, parallel.added_bytes
    with connection.batch():
        totals = [(connection.execute(_ADD_TO_ALL + _RETURNING, (entries.total(), added.total())), limits.whole)]
        for name in added:
            rows = connection.execute(_ADD_TO_NAMESPACE + _RETURNING, (name, entries[name], added[name]))
            totals.append((rows, limits.of(name)))
        for statement in parallel.deferred:
            connection.execute(*statement)
    return any(Size(*rows.fetchone()).exceeds(limit) for rows, limit in totals)


def recount_namespaces(connection: Connection) -> None:
    connection.execute("DELETE FROM namespace_totals")
    connection.execute(f"INSERT INTO namespace_totals {COUNTED_BY_NAMESPACE}")
