"""Going through all entries, expired ones too, for an operator who must miss none."""

import json
from collections.abc import Iterator, Sequence

from askonce.core.entry import Entry
from askonce.core.keys import OwnerFilter
from askonce.store.records import Selector
from askonce.store.sql import entries
from askonce.store.sql.dialect import HOLDS, LISTED_NUMBERS, Connection, Database, count_rows, holding, in_pages


def walk(database: Database, owners: OwnerFilter, selectors: Sequence[Selector], now: float) -> Iterator[Entry]:
    """No transaction stays open between pages."""
    condition, arguments = entries.where(owners, selectors)
    listed = database.rows(f"SELECT revision FROM entries WHERE {condition} ORDER BY revision DESC", arguments)
    for page in in_pages([revision for (revision,) in listed], 250):
        rows = database.rows(f"{entries.SELECT} WHERE revision {LISTED_NUMBERS} ORDER BY revision DESC", page)
        yield from (entries.from_row(row, now) for row in rows)


def watching(connection: Connection, owners: OwnerFilter, text: str, limit: int) -> list[str]:
    """Ids of entries whose own fingerprints hold this text, such as a path; newest first."""
    condition, arguments = entries.where(owners)
    rows = connection.execute(
        f"""SELECT id FROM sources JOIN entries USING (id) WHERE fingerprints {HOLDS} AND {condition}
            ORDER BY revision DESC LIMIT ?""",
        [holding(json.dumps(text)[1:-1]), *arguments, limit],
    )
    return [id for (id,) in rows]


def count_up_to(connection: Connection, owners: OwnerFilter, limit: int) -> int:
    condition, arguments = entries.where(owners)
    return count_rows(connection, f"(SELECT 1 FROM entries WHERE {condition} LIMIT ?) AS some_of", [*arguments, limit])


def count(connection: Connection, owners: OwnerFilter, selectors: Sequence[Selector]) -> int:
    condition, arguments = entries.where(owners, selectors)
    return count_rows(connection, f"entries WHERE {condition}", arguments)


def labels(connection: Connection, limit: int) -> dict[str, list[str]]:
    """The commonest models and tags."""

    def commonest(column: str, rows: str) -> list[str]:
        select = f"SELECT {column} FROM {rows} GROUP BY {column} ORDER BY count(*) DESC, {column} LIMIT ?"
        return sorted(name for (name,) in connection.execute(select, (limit,)))

    return {"models": commonest("model", "entries"), "tags": commonest("tag", "tags WHERE tag NOT LIKE 'end-user:%'")}


def namespaces(connection: Connection) -> list[str]:
    """Those that have entries or counters."""
    rows = connection.execute("SELECT namespace FROM counters UNION SELECT namespace FROM entries")
    return sorted(name for (name,) in rows if name)  # the server counts its own requests under an empty name
