"""What one request requires of an entry, beyond its key."""

from collections.abc import Callable
from typing import NamedTuple

from askonce.core.entry import Entry


class Demands(NamedTuple):
    """The request directives of HTTP (RFC 9111 section 5.2.1), and a caller's own test."""

    no_cache: bool = False
    max_age: float | None = None
    max_stale: float | None = None  # None: the entry's own stale window decides
    unusable: Callable[[Entry], str | None] | None = None
    private: bool = False  # it must leave no text in any record
    tags: tuple[str, ...] = ()  # its end users, for those records

    def objection(self, entry: Entry) -> str | None:
        if self.max_age is not None and (entry.age > self.max_age or not self.max_age):
            return f"the entry is {entry.age:.0f} s old, and the request allows {self.max_age:g}"
        if entry.ttl is not None and entry.freshness != "fresh":
            if self.max_stale is None and entry.freshness == "expired":
                return f"the entry has expired: it is {entry.age:.0f} s old and its ttl is {entry.ttl:g} s"
            if self.max_stale is not None and entry.age - entry.ttl >= self.max_stale:
                overdue = entry.age - entry.ttl
                return f"the entry has been stale for {overdue:.0f} s, and the request allows {self.max_stale:g}"
        return self.unusable(entry) if self.unusable else None


NONE = Demands()
