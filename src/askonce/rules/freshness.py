"""Whether an entry may be served to a caller, whatever its prompt says."""

import re
from collections.abc import Sequence

from askonce.core.entry import Entry, Freshness
from askonce.rules.request import EarlierKey, RequestDirectives

_JSON_TOKEN = r'[{}]|"((?:[^"\\\n]|\\.)*+)"?(\s*+:)?'  # a brace, a string, or a member's name


def freshness_at(age: float, ttl: float | None, stale_while_revalidate: float) -> Freshness:
    """As in HTTP (RFC 9111 section 4.2, RFC 5861): fresh while the age is below the lifetime."""
    if ttl is None or age < ttl:
        return "fresh"
    return "stale" if age < ttl + stale_while_revalidate else "expired"


def objection(entry: Entry, asked: RequestDirectives) -> str | None:
    """Why the entry may not be served to a caller with these directives."""
    if entry.marked_wrong:
        return "a reviewer marked the entry's answer as wrong, or preferred another"
    if asked.max_age is not None and (entry.age > asked.max_age or not asked.max_age):
        return f"the entry is {entry.age:.0f} s old, and the request allows {asked.max_age:g}"
    if asked.min_fresh and entry.ttl is not None and (left := entry.ttl - entry.age) < asked.min_fresh:
        return f"the entry stays fresh for {max(left, 0):.0f} s, and the request asks for {asked.min_fresh:g}"
    if entry.ttl is not None and entry.freshness != "fresh":
        if asked.max_stale is None and entry.freshness == "expired":
            return f"the entry has expired: it is {entry.age:.0f} s old and its ttl is {entry.ttl:g} s"
        if asked.max_stale is not None and (overdue := entry.age - entry.ttl) >= asked.max_stale:
            return f"the entry has been stale for {overdue:.0f} s, and the request allows {asked.max_stale:g}"
    return asked.unusable(entry) if asked.unusable else None


def for_earlier_key(earlier: EarlierKey, asked: RequestDirectives) -> RequestDirectives:
    reason = "an earlier version stored it for a request that may differ from this one"
    return asked.refusing(lambda entry: None if earlier.fits(entry) else reason)


def follows_orders(orders: Sequence[Sequence[str]], entry: Entry) -> bool:
    """Whether each JSON object in an answer, if it has any, has the order of a schema that lists all its members."""
    open_objects: list[list[str]] = []
    for token in re.finditer(_JSON_TOKEN, entry.response):
        if token[0] == "{":
            open_objects.append([])
        elif token[2] and open_objects:
            open_objects[-1].append(token[1])
        elif token[0] == "}" and open_objects:
            written = open_objects.pop()
            listed = [[name for name in order if name in written] for order in orders if set(written) <= set(order)]
            if listed and written not in listed:
                return False
    return True
