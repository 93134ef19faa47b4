"""The export format: a header, one record a line, and an end line with their count. See docs/reference/formats.md."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from askonce.config.fields import optional
from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.engine.transfer_records import SHAPES, Json, Member, Shape, json_object, matching
from askonce.files.json_records import cause_of
from askonce.files.text import open_text
from askonce.store.records import ExportedEntry, ExportRecord, Lineage, Rejection, ReviewVerdict, Secret

FORMAT, VERSION = "askonce-export", 3
MAX_LINE_BYTES = 512 * 2**20
_TOO_LONG = "the record is over the limit of 512 MiB"
_TYPES = {ExportedEntry: "entry", Lineage: "gone", Rejection: "rejection", ReviewVerdict: "verdict"}
_TYPE = Member("type", partial(validation.choice, options=[*SHAPES, "end"]))
_END = Shape(dict, records=Member("records", partial(validation.count, low=0)))
_HEADER = Shape(dict, secret=Member("secret", optional(partial(matching, "[0-9a-f]{64}")), default=None))


class Writer:
    """Writes an export."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lines = file, 0
        self.entries, self.has_secret = 0, False

    def add(self, record: ExportRecord) -> None:
        if isinstance(record, Secret):
            self.has_secret = True
            self._start(secret=record.value.hex())
        else:
            self._start()
            kind = _TYPES[type(record)]
            self._write(SHAPES[kind].put(record, {"type": kind}))
            self.entries += isinstance(record, ExportedEntry)

    def end(self) -> None:
        self._start()
        self._write({"type": "end", "records": self._lines - 1})

    def _start(self, **more: str) -> None:
        if not self._lines:
            self._write({"format": FORMAT, "version": VERSION, **more})

    def _write(self, fields: Json) -> None:
        line = json.dumps(fields, separators=(",", ":")).encode() + b"\n"
        if len(line) > MAX_LINE_BYTES:
            raise InvalidInputError(f"{fields['id']} cannot be exported: {_TOO_LONG}")
        self._file.write(line)
        self._lines += 1


def is_export(path: Path) -> bool:
    """One that has lost its header counts, so that it is refused and not taken for a sheet."""
    start = ""
    with path.open("rb") as file, suppress(UnicodeError):
        start = open_text(file).read(4096)
    return bool(re.match(rf'\s*[\[{{].*?("format":\s*"{FORMAT}"|"type":\s*"entry")', start, re.DOTALL))


def read(path: Path) -> Iterator[tuple[int, ExportRecord]]:
    line, records, started, ended = 0, 0, False, False
    try:
        with path.open("rb") as saved, open_text(saved) as file:
            for line, data in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), ""), 1):
                if (members := _parsed(data)) is None:
                    continue
                if ended:
                    raise InvalidInputError("there is more after the end line; import each export on its own")
                if not started:
                    started = True
                    if secret := _secret_in_header(members):
                        yield line, Secret(bytes.fromhex(secret))
                elif (kind := _TYPE.take(members)) == "end":
                    ended = True
                    if (stated := _END.read("", members)["records"]) != records:
                        raise InvalidInputError(f"the end line counts {stated} records, but the file has {records}")
                else:
                    records += 1
                    yield line, SHAPES[kind].read("", members)
        if not ended:
            raise InvalidInputError("the file is cut short: it has no end line")
    except (InvalidInputError, UnicodeError) as error:
        raise InvalidInputError(f"{path}, line {line}: {error}") from None


def _parsed(data: str) -> Json | None:
    if len(data) > MAX_LINE_BYTES:
        raise InvalidInputError(_TOO_LONG)
    try:
        text = data.strip()
        value = json.loads(text) if text else None
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(cause_of(error)) from None
    return json_object("each line", value) if text else None


def _secret_in_header(members: Json) -> str | None:
    if members.pop("format", None) != FORMAT:
        raise InvalidInputError("the export's header line is missing")
    if (version := Member("version", validation.count).take(members)) > VERSION:
        raise InvalidInputError(f"this is format {version}, and this askonce reads up to {VERSION}; upgrade askonce")
    secret: str | None = _HEADER.read("", members)["secret"]
    return secret
