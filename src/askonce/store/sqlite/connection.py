"""A SQLite connection, with the parts of the store that are particular to SQLite."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from askonce.store.cipher import NO_CIPHER, Cipher
from askonce.store.records import Point
from askonce.store.sql.dialect import placeholders

STORED_AS = "<f2"
RETRY_SECONDS = 0.001


class Connection(sqlite3.Connection):
    """A SQLite connection that also maintains the full-text index."""

    cipher = NO_CIPHER
    parallel = None
    read_wait = 2.0  # seconds; a read waits only for a recovery, or for a program that has locked everyone out

    def batch(self) -> AbstractContextManager[object]:
        return nullcontext()

    def insert_many(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self.executemany(f"INSERT INTO {table} VALUES ({placeholders(len(rows[0]))})", rows)

    def index_words(self, texts: Iterable[tuple[int, str]]) -> None:
        rows = ((revision, self.cipher.indexed(text)) for revision, text in texts)
        self.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)

    def unindex_words(self, revisions: Sequence[int], texts: Iterable[tuple[int, str]]) -> None:
        rows = ((revision, self.cipher.indexed(text)) for revision, text in texts)
        self.executemany("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", rows)

    def indexed_revisions(self) -> Iterator[int]:
        # The index keeps no list of its rows, so this goes through every occurrence of every word.
        self.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.occurrences USING fts5vocab(main, words, instance)")
        return (revision for (revision,) in self.execute("SELECT DISTINCT doc FROM occurrences"))

    def has_words(self, text: str) -> bool:
        """Only the tokenizer knows what it takes for a word."""
        self.execute(
            """CREATE VIRTUAL TABLE IF NOT EXISTS temp.trial USING fts5(text, tokenize="unicode61 tokenchars '_'")"""
        )
        self.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.trial_words USING fts5vocab(trial, row)")
        self.execute("REPLACE INTO trial (rowid, text) VALUES (1, ?)", (self.cipher.indexed(text),))
        return bool(self.execute("SELECT 1 FROM trial_words LIMIT 1").fetchall())

    def clear_words(self) -> None:
        self.execute("INSERT INTO words (words) VALUES ('delete-all')")

    def purge_words(self, most: int) -> bool:
        if not most:
            self.execute("INSERT INTO words (words) VALUES ('optimize')")
            return True
        before = self.total_changes
        self.execute("INSERT INTO words (words, rank) VALUES ('merge', ?)", (-most,))
        return self.total_changes - before < 2  # FTS5's sign that there was nothing to merge

    def add_vectors(self, space: int, revision: int, points: Sequence[Point]) -> None:
        super().executemany(  # never encrypted: a search reads them all
            "INSERT INTO vectors (space, revision, grouping, vector) VALUES (?, ?, ?, ?)",
            [(space, revision, group, vector.astype(STORED_AS).tobytes()) for group, vector in points],
        )

    def allow_long_transaction(self) -> None:
        """SQLite statements have no timeout to lift."""

    def empty_log(self) -> bool:
        """SQLite waits for readers by itself, but gives up at once while another connection is checkpointing."""
        deadline = time.monotonic() + self.read_wait
        while self.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(RETRY_SECONDS)
        return True

    def retry_while_busy(self, sql: str, wait: float) -> None:
        """SQLite's own waiting backs off to 100 ms, which starves a writer among busy ones."""
        deadline = time.monotonic() + wait
        self.execute("PRAGMA busy_timeout = 0")
        try:
            while True:
                try:
                    self.execute(sql).fetchall()
                    return
                except sqlite3.OperationalError as error:
                    if primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                        raise
                time.sleep(RETRY_SECONDS)
        finally:
            self.execute(f"PRAGMA busy_timeout = {int(self.read_wait * 1000)}")


class EncryptingConnection(Connection):
    """A connection that encrypts every bytes argument and decrypts every bytes result."""

    def use(self, cipher: Cipher) -> None:
        self.cipher, self.row_factory = cipher, lambda cursor, row: cipher.decrypt_row(row)

    def execute(self, sql: str, arguments: Any = (), /) -> sqlite3.Cursor:
        return super().execute(sql, self._encrypted(arguments))

    def executemany(self, sql: str, arguments: Iterable[Any], /) -> sqlite3.Cursor:
        return super().executemany(sql, map(self._encrypted, arguments))

    def _encrypted(self, arguments: Any) -> Any:
        if isinstance(arguments, Mapping):
            return {name: self.cipher.encrypt(value) for name, value in arguments.items()}
        return [self.cipher.encrypt(value) for value in arguments]


def digest_of(response: object) -> str:
    """As `core.text.digest` of the text that these bytes hold."""
    return hashlib.sha256(response).hexdigest()[:32] if isinstance(response, bytes) else ""


def primary_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
