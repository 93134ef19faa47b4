"""A SQLite connection, with the parts of the store that are particular to SQLite."""

import hashlib
import sqlite3
from collections.abc import Sequence

from askonce.store.records import Point

STORED_AS = "<f2"


class Connection(sqlite3.Connection):
    def index_words(self, revision: int, text: str) -> None:
        self.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (revision, text))

    def unindex_words(self, revision: int, text: str) -> None:
        self.execute("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", (revision, text))

    def purge_words(self, everything: bool) -> None:
        self.execute("INSERT INTO words (words) VALUES (?)", ("delete-all" if everything else "optimize",))

    def add_vectors(self, space: int, revision: int, points: Sequence[Point]) -> None:
        self.executemany(
            "INSERT INTO vectors (space, revision, grouping, vector) VALUES (?, ?, ?, ?)",
            [(space, revision, group, vector.astype(STORED_AS).tobytes()) for group, vector in points],
        )

    def take_long(self) -> None:
        """Nothing here times a statement."""


def digest_of(response: object) -> str:
    """As `core.text.digest` of the text that these bytes hold."""
    return hashlib.sha256(response).hexdigest()[:32] if isinstance(response, bytes) else ""
