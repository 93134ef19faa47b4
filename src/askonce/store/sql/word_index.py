"""What the word index holds: each entry's own text under its revision, and each shared prompt under minus its id."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from askonce.core import words
from askonce.core.text import from_bytes, well_formed
from askonce.store.cipher import UndecryptableError
from askonce.store.sql import stored_text
from askonce.store.sql.dialect import LISTED_NUMBERS, Connection, Rows

_TEXTS = """SELECT revision, prompt, response FROM entries JOIN texts USING (revision)
            WHERE revision > ? ORDER BY revision LIMIT ?"""
_PROMPTS = "SELECT id, body FROM prompts WHERE id > ? ORDER BY id LIMIT ?"
_PAGE = 100


def searchable(*texts: str) -> str:
    """Deleting from the index needs the same text again, so this must never change."""
    text = well_formed("\n".join(texts)).replace("\0", " ")
    return " ".join([text, *words.pieces(text)])


def of_stored(*stored: bytes) -> str:
    return searchable(*(from_bytes(stored_text.decode(each)) for each in stored))


def remove(connection: Connection, numbers: Sequence[int]) -> None:
    """Call this while the texts are still stored. They are all entries' or all prompts'."""

    def texts() -> Iterator[tuple[int, str]]:
        for number, *stored in _stored(connection, numbers):
            with suppress(UndecryptableError):  # a damaged entry can still be deleted; `check` removes its words
                yield number, of_stored(*stored)

    connection.unindex_words(numbers, texts())


def is_consistent(connection: Connection) -> bool:
    """Whether the index holds every text that has words, and nothing else."""
    indexed = set(connection.indexed_revisions())
    held = {
        number for (number,) in connection.execute("SELECT revision FROM entries UNION ALL SELECT -id FROM prompts")
    }
    return indexed <= held and not any(_has_words(connection, number) for number in held - indexed)


def rebuild(connection: Connection) -> None:
    connection.purge_words(everything=True)
    for page, sign in ((_TEXTS, 1), (_PROMPTS, -1)):
        last = 0
        while rows := connection.execute(page, (last, _PAGE)).fetchall():
            connection.index_words([(sign * number, of_stored(*texts)) for number, *texts in rows])
            last = rows[-1][0]


def _has_words(connection: Connection, number: int) -> bool:
    return any(connection.has_words(of_stored(*stored)) for _, *stored in _stored(connection, [number]).fetchall())


def _stored(connection: Connection, numbers: Sequence[int]) -> Rows:
    own, shared = "revision, prompt, response FROM texts WHERE revision", "-id, body FROM prompts WHERE id"
    listed = json.dumps([abs(number) for number in numbers])
    return connection.execute(f"SELECT {own if numbers[0] > 0 else shared} {LISTED_NUMBERS}", (listed,))
