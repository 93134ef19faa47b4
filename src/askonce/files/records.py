"""What the readers of every format share: records, columns, lines and faults."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

MAX_RECORD_CHARS = 64 * 2**20
TOO_LONG = f"the record is over the limit of {MAX_RECORD_CHARS:,} characters"
HEADER_WITHIN_LINES = 100

_SPACING = re.compile(r"[\s_\-?:\ufeff]+")
_MAX_NAMED = 60


class BadLineError(Exception):
    """A parse error at a known line of a file."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


# The line it starts on, and its value. A fault that the reading goes on after comes in place of a value.
Record = tuple[int, object]


class RepeatedKeys(dict[str, Any]):
    """An object or a row in which a name stands twice, which a plain dict would hide."""

    names: list[str]


def object_of(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        members = RepeatedKeys(members)
        members.names = [name for name, _ in pairs]
    return members


class Unread:
    """What a reading passed over, so that the user can be told."""

    def __init__(self) -> None:
        self.columns: dict[str, None] = {}
        self.sheets: dict[str, None] = {}
        self.rows: dict[str, None] = {}  # the places of headings, notes and questions without an answer
        self.records: Counter[str] = Counter()  # by the reason
        self.code_pages: dict[str, str] = {}  # of the files that are not in Unicode, and so may be misread

    def add_columns(self, record: Mapping[str, Any], used: Collection[str]) -> None:
        for name, value in record.items():
            if name not in used and not is_blank(value) and len(self.columns) < _MAX_NAMED:
                self.columns[name] = None


class Columns:
    """The caller's columns, each known by its name and then by its aliases, in any case or spacing."""

    def __init__(self, spellings: Mapping[str, Sequence[str]], optional: Collection[str] = ()) -> None:
        """`spellings` has the headings that each column may have, best first."""
        self._spellings = spellings
        self.required = [name for name in spellings if name not in optional]
        self._found = lru_cache(maxsize=64)(self._find)  # most records of a file have the same names

    def find(self, headings: Iterable[str], line: int) -> dict[str, str]:
        """The heading of each column that is there."""
        try:
            return self._found(tuple(headings.names if isinstance(headings, RepeatedKeys) else headings))
        except ValueError as error:
            raise BadLineError(line, str(error)) from None

    def _find(self, headings: tuple[str, ...]) -> dict[str, str]:
        plain, found = [normalised(heading) for heading in headings], {}
        for name, spellings in self._spellings.items():
            if spelling := next((each for each in map(normalised, spellings) if each in plain), None):
                if plain.count(spelling) > 1:
                    raise ValueError(f"{spelling!r} is there twice; rename or remove one")
                found[name] = headings[plain.index(spelling)]
        return found

    def missing(self, found: Collection[str]) -> str:
        """The required columns that were not found, with their spellings. Empty if there are none."""
        return " and ".join(self.spelled(name) for name in self.required if name not in found)

    def spelled(self, name: str) -> str:
        first, *others = self._spellings[name]
        return first + (f" (or {', '.join(others)})" if others else "")


class HeaderSearch:
    """Looks for the row that names the columns, below any titles, and explains it if there is none."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._nearest: tuple[tuple[int, int], int, dict[str, str], list[str]] | None = None

    def accepts(self, cells: list[str], line: int) -> bool:
        found, headings = self._columns.find(cells, line), [cell for cell in cells if cell.strip()]
        # Until a column is recognised, the first row with several cells is the likeliest header.
        rank = len(found), min(len(headings), 2)
        if headings and (self._nearest is None or rank > self._nearest[0]):
            self._nearest = rank, line, found, headings
        return not self._columns.missing(found)

    def fail(self) -> None:
        """Raises, unless every row was empty."""
        if self._nearest:
            _, line, found, headings = self._nearest
            seen = ", ".join(repr(heading[:30]) for heading in headings[:12])
            cause = f"a header row must name the columns, and none names {self._columns.missing(found)}"
            raise BadLineError(line, f"{cause}; this row has {seen}")


class Caption:
    """In place of a record: a section's heading or a note, alone in its row."""


def records_under(header: list[str], rows: Iterable[tuple[int, list[str]]], columns: Columns) -> Iterator[Record]:
    first = next(at for at, name in enumerate(header) if name.strip())
    for line, cells in rows:
        filled = [at for at, cell in enumerate(cells) if cell.strip()]
        if len(filled) == 1 and filled[0] <= first and columns.missing(columns.find([header[filled[0]]], line)):
            yield line, Caption
        elif filled and cells != header:
            yield line, object_of(list(zip_longest(header, cells, fillvalue="")))


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value in (None, [], {})


def normalised(heading: str) -> str:
    return _SPACING.sub("", heading).casefold()
