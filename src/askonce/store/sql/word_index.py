"""What the word index holds: each entry's own text under its revision, and each shared prompt under minus its id."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from askonce.core import words
from askonce.core.text import from_bytes, well_formed
from askonce.store.cipher import UndecryptableError
from askonce.store.sql import stored_text
from askonce.store.sql.dialect import LISTED_NUMBERS, Connection, paged

_PAGE = 100


def searchable(*texts: str) -> str:
    """Deleting from the index needs the same text again, so a change here needs a migration."""
    text = words.spaced(well_formed("\n".join(texts)).replace("\0", " "))
    return " ".join([text, *words.pieces(text)])


def remove(connection: Connection, numbers: Sequence[int]) -> None:
    """Call this while the texts are still stored. They are all entries' or all prompts'."""
    connection.unindex_words(numbers, _readable(_stored(connection, numbers)))


def is_consistent(connection: Connection) -> bool:
    """Whether the index holds every text that has words, and nothing else."""
    indexed = set(connection.indexed_revisions())
    rows = connection.execute("SELECT revision FROM entries UNION ALL SELECT -id FROM prompts")
    held = {number for (number,) in rows}
    missing = (text for number in held - indexed for _, text in list(_readable(_stored(connection, [number]))))
    return indexed <= held and not any(map(connection.has_words, missing))


def rebuild(connection: Connection) -> None:
    connection.clear_words()
    for page in pages(connection):
        connection.index_words(page)


def pages(connection: Connection) -> Iterator[list[tuple[int, str]]]:
    """All that the index should hold."""
    own = "SELECT revision, prompt, response FROM entries JOIN texts USING (revision) WHERE 1 = 1"
    for select, key, sign in ((own, "revision", 1), ("SELECT id, body FROM prompts WHERE 1 = 1", "id", -1)):
        for rows in paged(connection, select, key, _PAGE):
            yield [(sign * number, text) for number, text in _readable(rows)]


def _readable(rows: Iterable[Sequence[Any]]) -> Iterator[tuple[int, str]]:
    for number, *stored in rows:
        with suppress(UndecryptableError):  # a damaged entry can still be deleted; `check` removes its words
            yield number, searchable(*(from_bytes(stored_text.decode(each)) for each in stored))


def _stored(connection: Connection, numbers: Sequence[int]) -> Iterator[Sequence[Any]]:
    """Nothing is read until a row is asked for."""
    own, shared = "revision, prompt, response FROM texts WHERE revision", "-id, body FROM prompts WHERE id"
    listed = json.dumps([abs(number) for number in numbers])
    yield from connection.execute(f"SELECT {own if numbers[0] > 0 else shared} {LISTED_NUMBERS}", (listed,))
