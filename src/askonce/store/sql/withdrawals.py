"""What was invalidated or corrected, and when, so that importing an older export does not bring it back."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from askonce.core.keys import Key, Owner, OwnerFilter, key_id
from askonce.store.records import Selector
from askonce.store.sql import entries
from askonce.store.sql.dialect import Connection

MAX_RECORDS = 100_000

Uses = Mapping[Selector, Sequence[tuple[OwnerFilter, float]]]  # for whom each selector was used, and when last


def record(
    connection: Connection, owners: OwnerFilter, selectors: Sequence[Selector], removed: Sequence[str], now: float
) -> None:
    """The selectors come last, so that the ids of a large purge do not push them out."""
    connection.insert_many(
        "withdrawals (namespace, principal, kind, value, at)",
        [(*owners, *each, now) for each in dict.fromkeys([*(("id", key_id(id)) for id in removed), *selectors])],
    )
    connection.execute("DELETE FROM withdrawals WHERE id <= (SELECT max(id) FROM withdrawals) - ?", (MAX_RECORDS,))


def record_replaced(connection: Connection, key: Key, answer: str, now: float) -> None:
    record(connection, OwnerFilter(*key.owner), [Selector("answer", key.id + answer)], (), now)


def selectors_of(key: Key, answer: str, tags: Sequence[str]) -> list[Selector]:
    """Those that would have withdrawn an entry with the answer of this digest."""
    id = key_id(key.id)
    named = [Selector("id", id), Selector("answer", id + answer), Selector("model", key.model)]
    return named + [Selector("tag", tag) for tag in tags]


def find(connection: Connection, selectors: Iterable[Selector]) -> Uses:
    rows = connection.execute(
        """SELECT kind, value, namespace, principal, max(at) FROM withdrawals
           WHERE value IN (SELECT wanted.value FROM json_each(?) AS wanted) GROUP BY 1, 2, 3, 4""",
        (json.dumps(list({value for _, value in selectors})),),
    )
    found = defaultdict(list)
    for kind, value, *owners, at in rows:
        found[Selector(kind, value)].append((OwnerFilter(*owners), at))
    return found


def cover(uses: Uses, selectors: Iterable[Selector], owner: Owner, created_at: float) -> bool:
    """Whether something made at that time has been withdrawn since, by one of these selectors."""
    return any(at >= created_at and owners.covers(owner) for each in selectors for owners, at in uses.get(each, ()))


def deleted_at(connection: Connection, ids: Iterable[str]) -> defaultdict[str, float]:
    """When each key's entry was last deleted."""
    times = defaultdict[str, float](lambda: -math.inf)
    for (by, id), uses in find(connection, [Selector("id", id) for id in ids]).items():
        if by == "id":
            times[id] = max(at for _, at in uses)
    return times


def forget(connection: Connection, owners: OwnerFilter, most: int) -> bool:
    """A store that was cleared takes a backup whole. Only `most` records go, unless that is 0. True if none is left."""
    condition, arguments = entries.where(owners)
    some = f"SELECT id FROM withdrawals WHERE {condition} LIMIT {most or MAX_RECORDS + 1}"
    return connection.execute(f"DELETE FROM withdrawals WHERE id IN ({some})", arguments).rowcount < (most or math.inf)
