"""The records of a user's file, in whichever format it is, one at a time. A bad one need not end the reading."""

import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from askonce.files.delimited import read_delimited
from askonce.files.json_records import read_json
from askonce.files.records import BadLineError, Caption, Columns, Unread
from askonce.files.text import open_text

STDIN = "-"

_TABLES, _JSON, _YAML = (".csv", ".tsv"), (".json", ".jsonl", ".ndjson", ".har"), (".yaml", ".yml")
_CASSETTE = re.compile(r"(---\s+)?(http_)?interactions:")
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class LogRecord(NamedTuple):
    """One record of a log file, or the reason it could not be read."""

    file: str
    line: int | None  # where it starts; None if the whole file is at fault
    value: object = None
    problem: str | None = None  # why there is no value

    @property
    def where(self) -> str:
        return self.file if self.line is None else f"{self.file}, line {self.line}"


def read_log(path: str, columns: Columns, unread: Unread, likely_table: bool = True) -> Iterator[LogRecord]:
    """Every record of the file, or of standard input for `-`. One that cannot be read comes with its `problem`.

    `columns` tell a table's header from its titles. `likely_table` decides where neither name nor start does.
    """
    name = "standard input" if path == STDIN else path
    try:
        with ExitStack() as stack:
            for file, line, value in _records(stack, path, name, columns, unread, likely_table):
                if value is Caption:
                    unread.rows[LogRecord(file, line).where] = None
                elif isinstance(value, BadLineError):
                    yield LogRecord(file, line, problem=str(value))
                else:
                    yield LogRecord(file, line, value)
    except BadLineError as error:
        yield LogRecord(name, error.line, problem=str(error))
    except UnicodeError as error:
        yield LogRecord(name, None, problem=f'{error}; save it as UTF-8 (in a spreadsheet, "CSV UTF-8")')
    except (OSError, EOFError, zlib.error) as error:
        yield LogRecord(name, None, problem=f"it cannot be read: {getattr(error, 'strerror', None) or error}")


def _records(
    stack: ExitStack, path: str, name: str, columns: Columns, unread: Unread, likely_table: bool
) -> Iterator[tuple[str, int, object]]:
    data: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if path == STDIN or not data.seekable():
        pipe, data = data, stack.enter_context(TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, data)
        data.seek(0)
    if path.lower().endswith(".gz"):
        data = gzip.GzipFile(fileobj=data, mode="rb")
    if data.peek(4).startswith(_OLD_WORKBOOK):
        raise BadLineError(1, 'this is an .xls or encrypted workbook; save the sheet as .xlsx or "CSV UTF-8"')
    if data.peek(4).startswith(_ZIP):
        from askonce.files.workbook import read_workbook

        for sheet, line, row in read_workbook(data, columns, unread):
            yield f"{name}, sheet {sheet!r}" if sheet else name, line, row
        return
    file, suffix = stack.enter_context(open_text(data)), Path(path.lower().removesuffix(".gz")).suffix
    if not file.encoding.lower().startswith("utf"):
        unread.code_pages[name] = file.encoding
    start = file.read(4096).lstrip()
    file.seek(0)
    is_table = suffix in _TABLES or (likely_table and suffix not in _JSON and not start.startswith("["))
    if suffix in _YAML or _CASSETTE.match(start):
        from askonce.files.cassettes import read_cassette

        records = read_cassette(file)
    elif is_table and not start.startswith("{"):  # a sheet's title may start with a square bracket
        records = read_delimited(file, columns)
    else:
        file.reconfigure(newline=None)
        records = read_json(file)
    yield from ((name, line, value) for line, value in records)
