"""The sheets of an .xlsx workbook, as text."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, time
from itertools import islice
from typing import IO, Any

import openpyxl

from askonce.files.records import HEADER_WITHIN_LINES, BadLineError, Columns, HeaderSearch, Unread, records_under

_MAX_PART_BYTES = 512 * 2**20
_MAX_ROWS = 2**20  # as in Excel
_NOT_A_WORKBOOK = 'this is a workbook or an archive that cannot be read; save the sheet as .xlsx or "CSV UTF-8"'
# A number's format: what stands before the digits, the digits, the decimals, and what follows.
_NUMBER = re.compile(r'((?:"[^"]*"|\[[^\]]*\]|[^#0"\[])*)([#0,]+)(?:\.([0#]+))?((?:"[^"]*"|\[[^\]]*\]|[^#0?"\[/])*)')
_LITERAL = re.compile(r'"([^"]*)"|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].|\\(.)')


def read_workbook(data: IO[bytes], columns: Columns, unread: Unread) -> Iterator[tuple[str, int, object]]:
    """The rows of each visible sheet that has the columns, with the sheet's name if there are several."""
    try:
        if any(part.file_size > _MAX_PART_BYTES for part in zipfile.ZipFile(data).infolist()):
            raise BadLineError(1, 'a part of this workbook is over the limit of 512 MiB; save it as "CSV UTF-8"')
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        yield from _sheets(book.worksheets, columns, unread)
    except BadLineError:
        raise
    except Exception as error:  # the library lets through whatever its zip and XML readers raise
        raise BadLineError(1, f"{_NOT_A_WORKBOOK} ({type(error).__name__})") from None


def _sheets(sheets: list[Any], columns: Columns, unread: Unread) -> Iterator[tuple[str, int, object]]:
    search, any_header = HeaderSearch(columns), False
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs write them wrong
        rows = ((line, [_text(cell) for cell in row]) for line, row in enumerate(islice(sheet.rows, _MAX_ROWS), 1))
        above = islice(rows, HEADER_WITHIN_LINES if sheet.sheet_state == "visible" else 0)
        header = next((cells for line, cells in above if search.accepts(cells, line)), None)
        if header is None:
            unread.sheets[sheet.title] = None
            continue
        any_header = True
        for line, record in records_under(header, rows, columns):
            yield sheet.title if len(sheets) > 1 else "", line, record
    if not any_header:
        search.fail()


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #N/A
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float):
        return _as_shown(value, cell.number_format or "")
    return str(value).replace("_x000D_", "\r")


def _as_shown(number: float, pattern: str) -> str:
    """An answer typed as $5.00 or 15% is kept as a bare number, and its format."""
    if not (parts := _NUMBER.fullmatch(pattern[:200].partition(";")[0])):
        return f"{number:.15g}"
    before, digits, decimals, after = parts.groups("")
    width = digits.count("0") + len(decimals) + bool(decimals)
    shown = f"{abs(number) * (100 if '%' in after else 1):0{width}{',' * (',' in digits)}.{len(decimals)}f}"
    before, after = (_LITERAL.sub(lambda found: "".join(found.groups("")), part) for part in (before, after))
    return f"{'-' * (number < 0)}{before}{shown}{after}".strip()
