"""What kind of change made two texts differ."""

import os
import re
from collections import Counter
from typing import NamedTuple

from askonce.core.text import to_bytes

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}}"
)
_EPOCH = r"\b1[6-9]\d{8}(?:\d{3}|\.\d+)?\b"
_TIME = re.compile(
    rf"(?:{_DATE})(?:[T ,]+{_CLOCK})?|{_CLOCK}|{_EPOCH}|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b", re.I
)
_TIME_OF_DAY = re.compile(f"{_CLOCK}|{_EPOCH}", re.I)
_MIDNIGHT = re.compile(r"[0:.,]+|12[0:.,]+ ?am", re.I)
_ZONE_SECONDS = 900  # each zone's midnight is a multiple of this since the epoch
_UUID = r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
_REQUEST_LABEL = r"(?:request|req|trace|correlation|run|span|nonce)[ _-]?(?:id)?"
_ID = re.compile(
    rf"{_UUID}|\b[0-9a-f]{{16,}}\b|\b{_REQUEST_LABEL}\W{{1,4}}[\w-]*\d[\w-]*|\b[a-z]+_(?=[a-z]*\d)[a-z0-9]{{10,}}\b",
    re.I,
)
_PERSON = r"(?:user|customer|session|account|tenant|member|client|visitor|conversation)"
_PERSONAL = re.compile(
    rf"""\b{_PERSON}(?:'s)?[ _-]?(?:id|name|email|number)?["']?(?:\s*[:=\#]|\ is\b|[ _-](?=[\w-]*\d))[^\n,;]{{1,60}}
    |\b(?:talking|speaking|chatting)\ (?:to|with)\ [^\n,.;]{{1,40}}
    |\b(?:assisting|helping|logged\ in\ as|signed\ in\ as)\ [^\n,.;]{{1,40}}
    |\b{_PERSON}\ (?-i:[A-Z])\w+|[\w.+-]{{1,64}}@[\w-]+\.[\w.]+""",
    re.I | re.X,
)
# With one request alone, only what plainly differs from call to call.
_VOLATILE = {
    "per-user": re.compile(rf"\b{_PERSON}[ _-]?id[\"']?\s*(?:[:=]|is)\s*[\"']?[\w-]*\d[\w-]*", re.I),
    "timestamp": re.compile(
        rf"(?:{_DATE})[T ,]+(?:at )?{_CLOCK}"
        rf"|\b(?:current (?:date|time)|today|now|timestamp)\b[^\n.]{{0,24}}?(?:{_DATE}|{_CLOCK}|{_EPOCH})",
        re.I,
    ),
    "unique-id": re.compile(rf"{_UUID}|\b{_REQUEST_LABEL}[\"']?\s*[:=]\s*[\"']?[\w-]*\d[\w-]{{4,}}", re.I),
}
_WINDOW = 100
_CONTEXT = 40

DESCRIPTIONS = {
    "timestamp": "a timestamp",
    "unique-id": "a unique id",
    "per-user": "a user's or session's details",
    "key-order": "the same items in another order",
    "conditional-section": "a section that is not always there",
    "tool-list": "a different list of tools",
    "prefix-changed": "a change",
}


class Difference(NamedTuple):
    """The kind and position of the first difference between two texts."""

    code: str
    at: int  # the first differing character


def classify(before: str, after: str, in_system: bool) -> Difference:
    at = len(os.path.commonprefix([before, after]))  # noqa: RUF071 - these are texts, not paths
    if (
        Counter(re.findall(r"\w+", before)) == Counter(words := re.findall(r"\w+", after))
        and re.findall(r"\w+", before) != words
    ):
        return Difference("key-order", at)
    lines, other_lines = set(before.splitlines()) - {""}, set(after.splitlines()) - {""}
    if in_system and (lines < other_lines or other_lines < lines):
        return Difference("conditional-section", at)
    for code, pattern in (("timestamp", _TIME), ("per-user", _PERSONAL), ("unique-id", _ID)):
        if _covers(pattern, before, at) and _covers(pattern, after, at):
            return Difference(code, at)
    return Difference("conditional-section" if in_system and _is_section(before, after, at) else "prefix-changed", at)


def find_volatile(text: str) -> Difference | None:
    found = [Difference(code, match.start()) for code, pattern in _VOLATILE.items() if (match := pattern.search(text))]
    return min(found, key=lambda each: each.at, default=None)


def may_vary(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_TIME, _ID, _VOLATILE["per-user"]))


def clocks_in(text: str, near: int = _CONTEXT) -> set[str]:
    """The times of day, but for midnight, which only stands for the day. `near` is in bytes."""
    at = len(to_bytes(text)[:near].decode(errors="ignore"))
    found = _TIME_OF_DAY.findall(text, max(0, at - _CONTEXT), at + _CONTEXT)
    return {each for each in found if not _MIDNIGHT.fullmatch(each) and (":" in each or float(each) % _ZONE_SECONDS)}


def in_context(text: str, at: int) -> str:
    start, end = max(0, at - _CONTEXT), at + _CONTEXT
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def _covers(pattern: re.Pattern[str], text: str, at: int) -> bool:
    return any(
        match.start() <= at <= match.end() for match in pattern.finditer(text, max(0, at - _WINDOW), at + _WINDOW)
    )


def _is_section(before: str, after: str, at: int) -> bool:
    """Several words came or went in one piece, or one sentence stands in for another."""
    tail = len(os.path.commonprefix([before[at:][::-1], after[at:][::-1]]))  # noqa: RUF071
    lengths = sorted(len(text[at : len(text) - tail].split()) for text in (before, after))
    return lengths[1] >= 3 and (not lengths[0] or before[:at].rstrip(" ")[-1:] in ("", "\n", "."))
