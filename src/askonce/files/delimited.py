"""CSV and TSV, as spreadsheets save them."""

import csv
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from askonce.files.records import (
    HEADER_WITHIN_LINES,
    MAX_RECORD_CHARS,
    TOO_LONG,
    BadLineError,
    Columns,
    HeaderSearch,
    Record,
    records_under,
)

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^"\r\n])', re.IGNORECASE)


def read_delimited(file: TextIO, columns: Columns) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))  # one limit for the whole process
    lines, separators, search = _lines_of(file), _SEPARATORS, HeaderSearch(columns)
    for number, text in islice(lines, HEADER_WITHIN_LINES):
        if declared := _DECLARED.match(text):
            separators = declared[1]
            continue
        for separator in separators:
            if search.accepts(header := next(csv.reader([text], delimiter=separator, skipinitialspace=True)), number):
                # Spaces after a separator are padding only in a file whose header has them too.
                rows = _rows(lines, separator, f"{separator} " in text, len(header))
                yield from records_under(header, rows, columns)
                return
    search.fail()


def _lines_of(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD_CHARS + 1), ""), 1):
        if len(line) > MAX_RECORD_CHARS:
            raise BadLineError(number, TOO_LONG)
        yield number, line


def _rows(
    lines: Iterator[tuple[int, str]], separator: str, padded: bool, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Many programs write TSV with no quoting. So where a TSV row makes no sense as quoted, its quotes are text."""
    again, taken = deque[tuple[int, str]](), list[tuple[int, str]]()

    def take() -> str:
        taken.append(again.popleft() if again else next(lines, (0, "")))
        return taken[-1][1]

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(iter(take, ""), delimiter=separator, skipinitialspace=padded, strict=True), None)
        except csv.Error as error:
            cells = []
            if separator != "\t":
                cause = f"a quote is not closed, or one inside a cell is not doubled ({error})"
                raise BadLineError(taken[0][0], cause) from None
        if cells is None:
            return
        line, text = taken[0]
        are_rows = {each.count("\t") + 1 for _, each in taken if each.strip()} == {width} and width > 1
        spans = len(cells) < width == text.count("\t") + 1 or (are_rows and len(taken) > 1)
        if separator == "\t" and (spans or not cells):
            cells = text.rstrip("\r\n").split("\t")
            again.extendleft(reversed(taken[1:]))
        if any(cell.strip() for cell in cells[width:]):
            cause = f"there are {len(cells)} cells under {width} headings; quote text that holds {separator!r}"
            raise BadLineError(line, cause)
        yield line, cells[:width]
