"""How entries are used: counters, hit counts, and the evictions that follow from them."""

import json
from collections import Counter
from collections.abc import Iterable

from askonce.config.limits import Size
from askonce.core.keys import Owner, OwnerFilter
from askonce.store.counters import Batch, counter_principal
from askonce.store.records import EntryCounts, StoreLimits, Totals
from askonce.store.sql import entries, graph, locking, running_totals
from askonce.store.sql.dialect import LISTED, Connection

_ADD = """INSERT INTO counters VALUES (?, ?, ?, ?)
          ON CONFLICT (namespace, principal, name) DO UPDATE SET value = counters.value + excluded.value"""


def write_batch(connection: Connection, batch: Batch) -> None:
    stored_name = connection.cipher.encrypt_name
    counters = [(*owner, stored_name(name), amount) for (*owner, name), amount in batch.counters.items()]
    connection.executemany(_ADD, counters)
    if (locked := locking.for_entries(connection, "NO KEY UPDATE")) and (ids := [*batch.hits, *batch.tags]):
        connection.execute(f"SELECT 1 FROM entries WHERE id {LISTED} ORDER BY revision {locked}", (json.dumps(ids),))
    connection.executemany(
        """UPDATE entries SET hits = hits + :hits,
               accessed_at = CASE WHEN accessed_at > :last THEN accessed_at ELSE :last END,
               priority = (SELECT priority_floor FROM state) + (hits + :hits + 1) * worth
           WHERE id = :id""",
        [{"id": id, "hits": hits, "last": last} for id, (hits, last) in batch.hits.items()],
    )


def add(connection: Connection, namespace: str, principal: str, name: str, amount: int = 1) -> None:
    locking.defer(connection, _ADD, (namespace, counter_principal(principal), name, amount))


def evict(connection: Connection, limits: StoreLimits, namespaces: Iterable[str], keep_id: str, now: float) -> int:
    """Evict until these namespaces are within their limits, each at its own cost, and then the whole store."""
    limited = [(name, limit) for name in namespaces if (limit := limits.of(name)) != limits.whole]
    return sum(_evict(connection, name, limit, keep_id, now) for name, limit in [*limited, (None, limits.whole)])


def _evict(connection: Connection, namespace: str | None, limit: Size, keep_id: str, now: float) -> int:
    """Expired entries go first, then those least worth keeping."""
    evicted, free = 0, locking.for_entries(connection, "UPDATE", skip_locked=True)
    select = "SELECT id, namespace, principal, priority FROM entries WHERE id != :keep"
    select += "" if namespace is None else " AND namespace = :namespace"
    given = {"keep": keep_id, "namespace": namespace, "now": now}
    while running_totals.exceed(connection, namespace, limit):
        expired = f"{select} AND expires_at <= :now ORDER BY expires_at LIMIT 1 {free}"
        if (victim := connection.execute(expired, given).fetchone()) is None:
            victim = connection.execute(f"{select} ORDER BY priority, revision LIMIT 1 {free}", given).fetchone()
            if victim is None:
                locking.require_alone(connection)  # other writers may hold all the rest
                break  # the totals are off, which `check` repairs
            raise_floor = "UPDATE state SET priority_floor = :floor WHERE priority_floor < :floor"
            locking.defer(connection, raise_floor, {"floor": victim[3]})
        graph.require_alone_if_related(connection, victim[0])
        graph.save_labels(connection, victim[0])
        if not entries.remove(connection, [victim[0]]):
            break
        add(connection, victim[1], victim[2], "evictions")
        evicted += 1
    return evicted


def entry_counts(connection: Connection, owners: OwnerFilter, pending: Batch, now: float) -> EntryCounts:
    condition, arguments = entries.where(owners)
    sums = connection.execute(
        f"""SELECT count(*), sum(CASE WHEN expires_at <= ? THEN 1 END), sum(size),
                   sum((SELECT count(*) FROM links WHERE a = revision)),
                   sum(CASE WHEN watched = 1 THEN (SELECT count(*) FROM lineage JOIN entries AS above
                                                   ON above.id = parent WHERE child = entries.id) END)
            FROM entries WHERE {condition}""",
        [now, *arguments],
    ).fetchone()
    total, expired, size, similar, derived = (int(each or 0) for each in sums)
    size += int(connection.execute(f"SELECT sum(size) FROM prompts WHERE {condition}", arguments).fetchone()[0] or 0)
    return EntryCounts(total - expired, expired, similar // 2 + derived, size, _counters(connection, owners, pending))


def totals(connection: Connection, namespace: str | None, pending: Batch) -> Totals:
    counters = _counters(connection, OwnerFilter(namespace, None), pending)
    return Totals(*running_totals.read(connection, namespace), counters)


def _counters(connection: Connection, owners: OwnerFilter, pending: Batch) -> Counter[str]:
    condition, arguments = entries.where(owners)
    rows = connection.execute(f"SELECT name, sum(value) FROM counters WHERE {condition} GROUP BY name", arguments)
    counters = Counter({connection.cipher.decrypt_name(name): int(value) for name, value in rows})
    for (namespace, principal, name), amount in list(pending.counters.items()):
        if owners.covers(Owner(namespace, principal)):
            counters[name] += amount
    return counters
