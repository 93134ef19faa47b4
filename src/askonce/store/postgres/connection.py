"""A PostgreSQL connection that speaks the shared SQL, and gives up on a server that has stopped answering."""

import json
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

import psycopg

from askonce.core.words import WORD
from askonce.store.cipher import Cipher
from askonce.store.records import Point, Vector
from askonce.store.sql import locking
from askonce.store.sql.dialect import LISTED_NUMBERS, Arguments, Parallel, Rows, placeholders

REPLY_TIMEOUT_SECONDS = 3.0
MAX_INDEXED_DIMENSIONS = 4000  # pgvector's limit; beyond it, every search is exact
_MAX_WORD_LENGTH = 100
_COPY_FROM_ROWS = 100  # it takes more round trips than INSERT

_PLACEHOLDER = re.compile(r"'[^']*'|(\?)|(?<!:):(\w+)")


class NoAnswerError(psycopg.OperationalError):
    """The server took too long, and the connection was given up."""


class Session(psycopg.Connection[Any]):
    """A psycopg connection with a client-side timeout."""

    reply_timeout: float | None = REPLY_TIMEOUT_SECONDS

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """A frozen server still acknowledges packets, so no socket timeout would ever notice it."""
        try:
            return super().wait(
                gen if self.reply_timeout is None else _with_timeout(gen, self.reply_timeout), *arguments, **options
            )
        except TimeoutError:
            self.pgconn.finish()
            raise NoAnswerError(f"no answer within {self.reply_timeout:g} s") from None


class Connection:
    """Runs the shared SQL on Postgres, translating it from SQLite's dialect."""

    def __init__(self, session: Session, cipher: Cipher, reconnect: Callable[[], Session] | None = None) -> None:
        self.session, self.cipher, self._reconnect = session, cipher, reconnect
        self.parallel: Parallel | None = None

    def execute(self, sql: str, arguments: Arguments = (), /) -> Rows:
        translated, names = _translate(sql)
        return self.run(lambda: self._cursor().execute(translated, self._bind(arguments, names)))

    def run(self, statement: Callable[[], psycopg.Cursor[Any]]) -> psycopg.Cursor[Any]:
        """Only the first statement shows that a server or a proxy closed the session while it was idle.

        That one reads, or begins a transaction, and so it can be sent again.
        """
        reconnect, self._reconnect = self._reconnect, None
        try:
            return statement()
        except psycopg.Error as error:
            if not (reconnect and self.session.closed) or isinstance(error, NoAnswerError):
                raise
        timeout, self.session = self.session.reply_timeout, reconnect()
        self.session.reply_timeout = timeout
        return statement()

    def executemany(self, sql: str, arguments: Iterable[Arguments], /) -> Rows:
        translated, names = _translate(sql)
        cursor = self._cursor()
        if rows := [self._bind(each, names) or [] for each in arguments]:
            cursor.executemany(translated, rows)
        return cursor

    def batch(self) -> AbstractContextManager[object]:
        return self.session.pipeline()

    def insert_many(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if len(rows) >= _COPY_FROM_ROWS:
            with self.session.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(self._bind(row, ()) or ())
        elif rows:
            self.executemany(f"INSERT INTO {table} VALUES ({placeholders(len(rows[0]))})", rows)

    def commit(self) -> None:
        self.session.commit()

    def allow_long_transaction(self) -> None:
        self.session.reply_timeout = None
        self.execute("SET LOCAL work_mem = '256MB'")

    def index_words(self, texts: Iterable[tuple[int, str]]) -> None:
        rows = {revision: distinct_words(self.cipher.indexed(text)) for revision, text in texts}
        self.execute(
            "INSERT INTO words SELECT CAST(key AS bigint), stems_of(value) FROM json_each_text(CAST(? AS json))",
            (json.dumps(rows, ensure_ascii=False),),
        )

    def unindex_words(self, revisions: Sequence[int], texts: Iterable[tuple[int, str]]) -> None:
        self.execute(f"DELETE FROM words WHERE revision {LISTED_NUMBERS}", (json.dumps(revisions),))

    def indexed_revisions(self) -> Iterator[int]:
        return (revision for (revision,) in self.execute("SELECT revision FROM words"))

    def has_words(self, text: str) -> bool:
        return True  # a text without any gets its row too

    def clear_words(self) -> None:
        self.execute("DELETE FROM words")

    def purge_words(self, most: int) -> bool:
        return True

    def add_vectors(self, space: int, revision: int, points: Sequence[Point]) -> None:
        if points and self.execute("SELECT to_regclass(?)", (f"vectors_{space}",)).fetchone() == (None,):
            self.index_space(space, len(points[0].vector))
        for group, vector in points:
            self.execute(
                """INSERT INTO vectors (space, revision, grouping, namespace, principal, vector)
                   SELECT ?, revision, ?, namespace, principal, CAST(? AS halfvec) FROM entries WHERE revision = ?""",
                (space, group, literal(vector), revision),
            )

    def index_space(self, space: int, dimensions: int) -> None:
        if dimensions <= MAX_INDEXED_DIMENSIONS:
            locking.require_alone(self)
            self.session.reply_timeout = None
            self.execute(
                f"""CREATE INDEX IF NOT EXISTS vectors_{space:d} ON vectors
                    USING hnsw ((vector::halfvec({dimensions:d})) halfvec_ip_ops) WHERE space = {space:d}"""
            )

    def _cursor(self) -> psycopg.RawCursor[Any]:
        decrypting = (lambda cursor: self.cipher.decrypt_row) if self.cipher.has_keys else None
        return psycopg.RawCursor(self.session, row_factory=decrypting or self.session.row_factory)

    def _bind(self, arguments: Arguments, names: Sequence[str]) -> list[Any] | None:
        values = [arguments[name] for name in names] if isinstance(arguments, Mapping) else arguments
        return [int(value) if isinstance(value, bool) else self.cipher.encrypt(value) for value in values] or None


def literal(vector: Vector) -> str:
    return "[" + ",".join(["%.5g"] * len(vector)) % tuple(vector.tolist()) + "]"


def distinct_words(text: str) -> str:
    """As `stems_of` takes them. An index entry is limited in length, and the caller checks the real text."""
    distinct = " ".join(set(text.lower().split()))
    return " ".join({word[:_MAX_WORD_LENGTH] for word in WORD.findall(distinct)})


@lru_cache(maxsize=1024)
def _translate(sql: str) -> tuple[str, tuple[str, ...]]:
    names: list[str] = []

    def number(found: re.Match[str]) -> str:
        if not found.lastindex:
            return found[0]
        if (name := found[2] or f"?{len(names)}") not in names:
            names.append(name)
        return f"${names.index(name) + 1}"

    return _PLACEHOLDER.sub(number, sql).replace("json_each(", "each_of("), tuple(names)


def _with_timeout(steps: Generator[Any, Any, Any], seconds: float) -> Generator[Any, Any, Any]:
    deadline = time.monotonic() + seconds
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                deadline = time.monotonic() + seconds
            elif time.monotonic() > deadline:
                raise TimeoutError
            wanted = steps.send(ready)
    except StopIteration as done:
        return done.value
