"""JSON read one record at a time: JSON Lines, an array, indented objects, or a list inside an envelope."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, TextIO

from askonce.files.records import MAX_RECORD_CHARS, TOO_LONG, BadLineError, Record, object_of

_CHUNK_CHARS = 2**16
_LONG_LINE_CHARS = 2**20  # a longer first line may be the whole file
_CONTENT = re.compile(r"[^\s\ufeff]")
_ARRAY = re.compile(r"\s*\[\s*([{\]]|$)")
_HAR_LOG = re.compile(r'\{\s*"(version|entries|creator|pages|browser)"')
_DECODER = json.JSONDecoder(object_pairs_hook=object_of)

# Where HAR files, cassettes and pages of an API's results keep their records, and what else they hold.
_LISTS = ("entries", "interactions", "http_interactions", "data", "observations")
_ENVELOPE = frozenset(
    "log version creator browser pages comment recorded_with trace scores meta object total page page_size "
    "total_pages has_more first_id last_id".split()
).union(_LISTS)


def read_json(file: TextIO) -> Iterator[Record]:
    line, first = 1, file.readline(_LONG_LINE_CHARS)
    while first.isspace():
        line, first = line + first.endswith("\n"), file.readline(_LONG_LINE_CHARS)
    if _ARRAY.match(first):
        return _array(_Cursor(file, first, line))
    is_long = len(first) == _LONG_LINE_CHARS and not first.endswith("\n")
    if is_long or (first.lstrip().startswith("{") and first.rstrip()[-1] in "{[,"):
        return _objects(_Cursor(file, first, line))
    return _lines(file, first, line)


def _lines(file: TextIO, first: str, start: int) -> Iterator[Record]:
    for line, text in enumerate(chain([first], iter(lambda: file.readline(MAX_RECORD_CHARS + 1), "")), start):
        if len(text) > MAX_RECORD_CHARS:
            while text and not text.endswith("\n"):
                text = file.readline(_CHUNK_CHARS)
            yield line, BadLineError(line, TOO_LONG)
        elif text := text.removeprefix("\ufeff").strip():
            try:
                value = _DECODER.decode(text)
            except (ValueError, RecursionError) as error:
                value = BadLineError(line, f"{cause_of(error)}; JSON Lines has one whole object on each line")
            if isinstance(value, dict) and value.keys() <= _ENVELOPE:
                yield from _object(_Cursor(None, text, line))
            else:
                yield line, value


def _array(cursor: "_Cursor") -> Iterator[Record]:
    try:
        yield from cursor.items()
    except BadLineError as error:
        raise BadLineError(error.line, f"{error}; the array is not read past this point") from None
    if cursor.peek():
        raise BadLineError(cursor.line, "there is more after the array; give one array, or one object on each line")


def _objects(cursor: "_Cursor") -> Iterator[Record]:
    while cursor.peek():
        try:
            yield from _object(cursor)
        except BadLineError as error:
            yield error.line, error
            cursor.skip_to("\n{")


def _object(cursor: "_Cursor", inner: bool = False) -> Iterator[Record]:
    """The records in an envelope, or else the object itself."""
    line, listed, in_envelope, members = cursor.line, False, True, list[tuple[str, Any]]()
    cursor.take("{")
    while cursor.peek() != "}":
        if not isinstance(name := cursor.value(), str):
            raise BadLineError(cursor.line, "this is not valid JSON (a member's name must be in double quotes)")
        cursor.take(":")
        in_envelope &= name in _ENVELOPE or name.startswith("_")  # HAR's custom fields
        if in_envelope and name in _LISTS and cursor.peek() == "[":
            listed = True
            yield from cursor.items()
        elif in_envelope and name == "log" and not inner and cursor.starts_with(_HAR_LOG):
            listed = True
            yield from _object(cursor, inner=True)
        else:
            members.append((name, cursor.value()))
        if cursor.peek() != "}":
            cursor.take(",")
    cursor.take("}")
    if not listed or (not in_envelope and not inner):
        yield line, object_of(members)


class _Cursor:
    """A place in a JSON text of which only a part is in memory."""

    def __init__(self, file: TextIO | None, text: str, line: int) -> None:
        """`text` is what has been read of the file."""
        self._file, self._text, self._at, self.line = file, text, 0, line

    def peek(self) -> str:
        """Move to the next character that is not a space, and return it; empty at the end."""
        while not (found := _CONTENT.search(self._text, self._at)):
            self._move(len(self._text))
            if not self._read_more():
                return ""
        self._move(found.start())
        return found[0]

    def starts_with(self, pattern: re.Pattern[str]) -> bool:
        self.peek()
        if len(self._text) - self._at < 1000:
            self._read_more()
        return bool(pattern.match(self._text, self._at))

    def take(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            cause = f"expected {mark!r}, not {found!r}" if found else "a bracket is not closed"
            raise BadLineError(self.line, f"this is not valid JSON ({cause})")
        self._move(self._at + 1)

    def skip_to(self, mark: str) -> None:
        while (found := self._text.find(mark, max(0, self._at - 1))) < 0:
            self._move(max(self._at, len(self._text) - 1))
            if not self._read_more():
                return self._move(len(self._text))
        return self._move(found + 1)

    def items(self) -> Iterator[Record]:
        self.take("[")
        while self.peek() != "]":
            yield self.line, self.value()
            if self.peek() != "]":
                self.take(",")
        self.take("]")

    def value(self) -> object:
        self.peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                if len(self._text) - self._at > MAX_RECORD_CHARS:
                    raise BadLineError(self.line, f"{TOO_LONG}, or {cause_of(error)}") from None
                if not (_may_be_cut(error) and self._read_more()):
                    raise BadLineError(self.line, cause_of(error)) from None
            else:
                # A number may go on in the part that has not been read.
                if len(self._text) - end > 2 or not self._read_more():
                    self._move(end)
                    return value

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Doubling what is held keeps the work on a long value linear."""
        more = self._file.read(max(_CHUNK_CHARS, len(self._text) - self._at)) if self._file else ""
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


def _may_be_cut(error: Exception) -> bool:
    """No token spans lines, so a fault with a line break after it is not for want of more text."""
    return isinstance(error, json.JSONDecodeError) and error.doc.find("\n", error.pos) < 0


def cause_of(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deep"
    return f"this is not valid JSON ({error.msg if isinstance(error, json.JSONDecodeError) else error})"
