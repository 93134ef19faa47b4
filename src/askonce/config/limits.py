"""Limits on how much each namespace may store."""

from collections.abc import Mapping
from typing import NamedTuple

from askonce.config import fields
from askonce.core import validation
from askonce.core.errors import InvalidInputError

UNBOUNDED = 2**62


class Size(NamedTuple):
    """A number of entries and of bytes: what is stored, or the most that may be."""

    entries: int
    bytes: int

    def exceeds(self, limit: "Size") -> bool:
        return self.entries > limit.entries or self.bytes > limit.bytes


def check_size(what: str, value: object) -> Size:
    if not isinstance(value, Mapping) or not value:
        raise InvalidInputError(f"{what} must be a table with max_entries, max_bytes or both")
    given = fields.record(what, value, {"max_entries": validation.count, "max_bytes": validation.count})
    return Size(given.get("max_entries", UNBOUNDED), given.get("max_bytes", UNBOUNDED))
