"""Changing one top-level member of a JSON object, and no other byte: providers cache by prefix."""

import json
import re
from typing import NamedTuple

from askonce.providers.base import MalformedError, reads
from askonce.providers.parsing import compact, expect

_OPEN = re.compile(r"(?:\xef\xbb\xbf)?[ \t\r\n]*\{[ \t\r\n]*")
_COLON = re.compile(r"[ \t\r\n]*:[ \t\r\n]*")
_NEXT = re.compile(r"[ \t\r\n]*(?:(,)[ \t\r\n]*|\})")
_DECODER = json.JSONDecoder()


class _Member(NamedTuple):
    """Where a member of the object lies in its text."""

    name: str
    start: int
    value_start: int
    end: int


@reads("the body")
def without_field(body: bytes, name: str) -> bytes:
    """A name that is given twice goes both times."""
    _, members = _scan(body)
    if not members:
        return body
    pieces: list[bytes] = []
    for place, member in enumerate(members):
        if member.name != name:  # each member but the first to stay keeps the comma before it
            pieces.append(body[members[place - 1].end if pieces else member.start : member.end])
    return b"".join([body[: members[0].start], *pieces, body[members[-1].end :]])


@reads("the body")
def with_field(body: bytes, name: str, value: object) -> bytes:
    """The member keeps its place; a new one goes last."""
    inside, members = _scan(body)
    written = compact(value).encode()
    pieces, position = [], 0
    for member in members:
        if member.name == name:
            pieces.append(body[position : member.value_start])
            position = member.end
    if pieces:
        return written.join([*pieces, body[position:]])
    end, comma = (members[-1].end, b",") if members else (inside, b"")
    return b"".join([body[:end], comma, compact(name).encode(), b":", written, body[end:]])


def _scan(body: bytes) -> tuple[int, list[_Member]]:
    """Where the object's inside starts, and its members."""
    text = body.decode("latin-1")  # one character a byte, so that positions are the body's own
    inside = position = _match(_OPEN, text, 0).end()
    members: list[_Member] = []
    more = not text.startswith("}", inside)
    while more:
        name_end = _DECODER.raw_decode(text, position)[1]
        value_start = _match(_COLON, text, name_end).end()
        end = _DECODER.raw_decode(text, value_start)[1]
        name = expect(json.loads(body[position:name_end]), str, "a member's name")
        members.append(_Member(name, position, value_start, end))
        following = _match(_NEXT, text, end)
        position, more = following.end(), bool(following[1])
    return inside, members


def _match(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    if found := pattern.match(text, position):
        return found
    raise MalformedError("the body is not a JSON object in UTF-8")
