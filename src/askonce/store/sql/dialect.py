"""What the shared SQL needs from a database. Placeholders are `?` and `:name`; `json_each` unpacks an array."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from askonce.store.cipher import Cipher
from askonce.store.records import Point

Arguments = Sequence[Any] | Mapping[str, Any]

LOCK_WAIT_SECONDS = 30.0
LISTED = "IN (SELECT value FROM json_each(?))"
LISTED_NUMBERS = "IN (SELECT CAST(value AS bigint) FROM json_each(?))"
HOLDS = "LIKE ? ESCAPE '!'"


class NotAloneError(Exception):
    """A parallel transaction was rolled back, and must be run again with the store to itself."""


@dataclass(slots=True)
class Parallel:
    """The state of a transaction that runs beside others. `locking.py` has the rules."""

    lock: Callable[[str], None]
    deferred: list[tuple[str, Arguments]] = field(default_factory=list)
    added_entries: Counter[str] = field(default_factory=Counter)  # by namespace
    added_bytes: Counter[str] = field(default_factory=Counter)
    has_totals: bool = False  # it holds the lock on their row, so no other entry is committed before it ends


class Rows(Protocol):
    """The part of a DB-API cursor that the shared SQL uses."""

    @property
    def rowcount(self) -> int: ...
    def fetchone(self) -> Any: ...
    def fetchall(self) -> list[Any]: ...
    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    """The connection interface that both SQL backends implement."""

    cipher: Cipher  # every bytes argument and result passes through it, so users' text must go in as bytes

    @property
    def parallel(self) -> Parallel | None: ...
    def execute(self, sql: str, arguments: Arguments = ..., /) -> Rows: ...
    def executemany(self, sql: str, arguments: Iterable[Arguments], /) -> Rows: ...
    def commit(self) -> None: ...

    def batch(self) -> AbstractContextManager[object]:
        """The block's statements go to the server together. Read their results after it."""

    def insert_many(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        """The quickest way to add rows. `table` may be followed by a list of its columns."""

    def index_words(self, texts: Iterable[tuple[int, str]]) -> None:
        """Add texts to the word index, each under its revision."""

    def unindex_words(self, revisions: Sequence[int], texts: Iterable[tuple[int, str]]) -> None:
        """`texts` are those that were indexed. Only an index that needs them reads them."""

    def indexed_revisions(self) -> Iterator[int]: ...
    def has_words(self, text: str) -> bool:
        """Whether indexing this text would put its revision among the indexed."""

    def clear_words(self) -> None: ...
    def purge_words(self, most: int) -> bool:
        """Physically remove deleted entries' words, from `most` pages of the index or from all. True once done."""

    def add_vectors(self, space: int, revision: int, points: Sequence[Point]) -> None: ...
    def allow_long_transaction(self) -> None:
        """Lift the timeout: this transaction may take minutes."""


class Database(Protocol):
    """A source of connections and transactions. Each method turns the driver's errors into StoreError."""

    def rows(self, sql: str, arguments: Sequence[object] = ()) -> list[Any]: ...
    def connection(self) -> AbstractContextManager[Connection]: ...
    def reading(self) -> AbstractContextManager[Connection]: ...
    def writing(self, wait: float = LOCK_WAIT_SECONDS) -> AbstractContextManager[Connection]:
        """A transaction that has the store to itself."""

    def writing_in_parallel(self, locks: Sequence[str], wait: float) -> AbstractContextManager[Connection] | None:
        """One that waits only for those which are alone or hold one of these locks. None if the database has none."""

    def close(self) -> None: ...


def holding(text: str) -> str:
    """The argument for `HOLDS`."""
    return "%" + re.sub(r"[!%_]", r"!\g<0>", text) + "%"


def count_rows(connection: Connection, rows: str, arguments: Arguments = ()) -> int:
    return int(connection.execute(f"SELECT count(*) FROM {rows}", arguments).fetchone()[0])


def in_pages(values: Sequence[object], size: int = 1000) -> Iterator[tuple[str]]:
    """Arguments for `LISTED`, where the rows of all the values might not fit in memory."""
    return ((json.dumps(values[start : start + size]),) for start in range(0, len(values), size))


def paged(connection: Connection, select: str, key: str, size: int, *arguments: object) -> Iterator[list[Any]]:
    """A result that a driver would hold whole. `select` starts with the columns of `key`, and ends in a WHERE."""
    later, last = "", list[object]()
    while rows := connection.execute(f"{select} {later} ORDER BY {key} LIMIT {size}", [*arguments, *last]).fetchall():
        yield rows
        last = rows[-1][: key.count(",") + 1]
        later = f"AND ({key}) > ({placeholders(len(last))})"


def placeholders(count: int) -> str:
    return ", ".join("?" * count)
