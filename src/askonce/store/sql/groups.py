"""Groups of entries whose answers agree. An entry without a row is in none, and its row goes when it does."""

import json
from collections.abc import Sequence

from askonce.core.keys import OwnerFilter
from askonce.store.records import Group
from askonce.store.sql import entries
from askonce.store.sql.dialect import LISTED, LISTED_NUMBERS, Connection

_ADD = "INSERT INTO agreements (revision, group_number, strikes)"
_MEMBERS = "agreements JOIN entries USING (revision)"
_COUNTS = f"expires_at > ? AND exact_only = 0 AND NOT {entries.MARKED_WRONG}"


def of_entries(connection: Connection, ids: Sequence[str], now: float) -> dict[str, Group]:
    """A member that no longer counts has an empty group."""
    select = f"SELECT id, CASE WHEN {_COUNTS} THEN group_number ELSE 0 END FROM {_MEMBERS} WHERE id {LISTED}"
    own = dict(connection.execute(select, (now, json.dumps(ids))))
    numbers = [json.dumps(list(set(own.values())))]
    found = _described(connection, f"group_number {LISTED_NUMBERS}", numbers, now) if own else []
    by_number = {group.number: group for group in found}
    return {id: by_number.get(number, Group(0, 0, 0, 0)) for id, number in own.items()}


def of_owners(connection: Connection, owners: OwnerFilter, now: float) -> list[Group]:
    """The largest first."""
    return _described(connection, *entries.where(owners), now)


def members(connection: Connection, number: int) -> list[str]:
    select = f"SELECT id FROM {_MEMBERS} WHERE group_number = ? ORDER BY hits DESC, revision"
    return [id for (id,) in connection.execute(select, (number,))]


def join(connection: Connection, revision: int, agreeing: Sequence[str], conflicting: Sequence[str]) -> None:
    """Make one group of an entry and the groups of those that agree with it. The conflicting ones leave theirs."""
    if not connection.execute("SELECT 1 FROM entries WHERE revision = ?", (revision,)).fetchone():
        return  # the entry is gone, or has another answer
    apart = f"revision IN (SELECT revision FROM entries WHERE id {LISTED})"
    connection.execute(f"DELETE FROM agreements WHERE {apart}", (json.dumps(conflicting),))
    rows = connection.execute(
        f"""SELECT revision, group_number FROM entries LEFT JOIN agreements USING (revision)
            WHERE id {LISTED} OR revision = ?""",
        (json.dumps(agreeing), revision),
    ).fetchall()
    numbers = [number for _, number in rows if number is not None]
    number = min((each for each in numbers if each > 0), default=revision)
    merged = f"UPDATE agreements SET group_number = ?, strikes = 0 WHERE group_number {LISTED_NUMBERS}"
    connection.execute(merged, (number, json.dumps(numbers)))
    connection.executemany(f"{_ADD} VALUES (?, ?, 0)", [(x, number) for x, its in rows if its is None])


def set_strikes(connection: Connection, id: str, strikes: int) -> None:
    """For the entry's whole group. One that has none gets a group of its own, under a number that no other can have."""
    alone = f"{_ADD} SELECT revision, -revision, 0 FROM entries WHERE id = ? ON CONFLICT DO NOTHING"
    connection.execute(alone, (id,))
    its_group = f"group_number = (SELECT group_number FROM {_MEMBERS} WHERE id = ?)"
    connection.execute(f"UPDATE agreements SET strikes = ? WHERE {its_group}", (strikes, id))


def _described(connection: Connection, condition: str, arguments: Sequence[object], now: float) -> list[Group]:
    rows = connection.execute(
        f"""SELECT group_number, count(*), CAST(sum(hits) AS bigint), max(strikes) FROM {_MEMBERS}
            WHERE {condition} AND {_COUNTS} GROUP BY group_number ORDER BY count(*) DESC, group_number""",
        [*arguments, now],
    )
    return [Group(*row) for row in rows]
