"""How entries are used: counters, hit counts, and the evictions that follow from them."""

from collections import Counter
from sqlite3 import Connection

from askonce.core.keys import Reach
from askonce.store.records import Bounds, Census
from askonce.store.sqlite import entries
from askonce.store.tally import Batch, counted_as


def write_batch(connection: Connection, batch: Batch) -> None:
    for (namespace, principal, name), amount in batch.counters.items():
        add(connection, namespace, principal, name, amount)
    connection.executemany(
        """UPDATE entries SET hits = hits + :hits, accessed_at = max(accessed_at, :last),
               priority = (SELECT priority_floor FROM state) + (hits + :hits + 1) * worth
           WHERE id = :id""",
        [{"id": id, "hits": hits, "last": last} for id, (hits, last) in batch.hits.items()],
    )


def add(connection: Connection, namespace: str, principal: str, name: str, amount: int = 1) -> None:
    connection.execute(
        """INSERT INTO counters VALUES (?, ?, ?, ?)
           ON CONFLICT (namespace, principal, name) DO UPDATE SET value = value + excluded.value""",
        (namespace, counted_as(principal), name, amount),
    )


def evict(connection: Connection, bounds: Bounds, spare: str, now: float) -> int:
    """Make the bounds hold: expired entries go first, then those least worth keeping."""
    evicted = 0
    while connection.execute("SELECT 1 FROM state WHERE entries > ? OR bytes > ?", bounds[:2]).fetchone():
        select = "SELECT id, namespace, principal, priority FROM entries WHERE id != ?"
        victim = connection.execute(
            f"{select} AND expires_at <= ? ORDER BY expires_at LIMIT 1", (spare, now)
        ).fetchone()
        if victim is None:
            victim = connection.execute(f"{select} ORDER BY priority, revision LIMIT 1", (spare,)).fetchone()
            if victim is None:
                break  # the totals are off, which `check` repairs
            connection.execute("UPDATE state SET priority_floor = max(priority_floor, ?)", (victim[3],))
        if not entries.remove(connection, [victim[0]]):
            break
        add(connection, victim[1], victim[2], "evictions")
        evicted += 1
    return evicted


def census(connection: Connection, reach: Reach, pending: Batch, now: float) -> Census:
    condition, arguments = entries.where(reach)
    total, expired, size, similar, derived = connection.execute(
        f"""SELECT count(*), total(expires_at <= ?), total(size),
                   total((SELECT count(*) FROM similar WHERE a = revision)),
                   total(CASE WHEN watched THEN (SELECT count(*) FROM lineage JOIN entries AS above
                                                 ON above.id = parent WHERE child = entries.id) END)
            FROM entries WHERE {condition}""",
        [now, *arguments],
    ).fetchone()
    rows = connection.execute(f"SELECT name, sum(value) FROM counters WHERE {condition} GROUP BY name", arguments)
    counters = Counter[str](dict(rows))
    for (namespace, principal, name), amount in list(pending.counters.items()):
        if reach.namespace in (None, namespace) and reach.principal in (None, principal):
            counters[name] += amount
    return Census(total - int(expired), int(expired), int(similar / 2 + derived), int(size), counters)
