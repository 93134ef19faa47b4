"""The rows of a user's file, under the names of the columns that the caller wants."""

import os
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from askonce.core.errors import InvalidInputError
from askonce.files.logs import read_log
from askonce.files.records import BadLineError, Columns, Unread, is_blank

_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a file, with its location for error messages."""

    where: str
    line: int  # where it starts
    values: dict[str, Any]  # text from a table, any value from JSON; a column that is blank is left out

    def text(self, column: str) -> str:
        """The column's text, without the spaces around it, which nobody sees in a sheet. It may not be blank."""
        value = self.values.get(column, "")
        if not isinstance(value, str):
            raise self.error(f"{column} must be text, not {reprlib.repr(value)}")
        if not (text := value.strip(_PADDING)):
            raise self.error(f"{column} is empty")
        return text

    def error(self, cause: str) -> InvalidInputError:
        return InvalidInputError(f"{self.where}: {cause}")


def read_rows(
    path: str | os.PathLike[str],
    columns: Mapping[str, Sequence[str]],
    optional: Collection[str] = (),
    unread: Unread | None = None,
) -> Iterator[Row]:
    """Stream the rows. `columns` maps each name to its aliases, best first; other columns are added to `unread`."""
    wanted, unread = Columns({name: (name, *others) for name, others in columns.items()}, optional), unread or Unread()
    for record in read_log(os.fspath(path), wanted, unread):
        row = Row(record.where, record.line or 1, {})
        if record.problem:
            raise row.error(record.problem)
        if not isinstance(record.value, dict):
            raise row.error(f"each record must be a JSON object with {', '.join(wanted.required)}")
        try:
            found = wanted.find(record.value, row.line)
        except BadLineError as error:
            raise row.error(str(error)) from None
        if missing := wanted.missing(found):
            raise row.error(f"the object has no {missing}")
        unread.add_columns(record.value, found.values())
        row.values.update({name: record.value[at] for name, at in found.items() if not is_blank(record.value[at])})
        yield row
