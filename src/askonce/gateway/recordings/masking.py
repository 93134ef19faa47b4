"""Masks: each distinct value of a request gets a placeholder, and a replayed reply gets this run's values."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from typing import Any

from askonce.config import masks
from askonce.core.text import digest
from askonce.gateway.recordings.pieces import Span, map_texts, members, replace_across
from askonce.providers.base import Json
from askonce.providers.parsing import compact, pick, text_at

# A recorded placeholder is a value like any other, so a mask can be added after the recording was made.
_PLACEHOLDER = re.compile(r"<masked \d+>")
# A model's name may end in a date, and the provider refuses signed reasoning that was changed.
_SPARED = ("model", "thinking", "signature", "thoughtSignature", "encrypted_content")
_DATE, _TIME = masks.compiled(["@date", "@time"])
_WORD = re.compile(r"[^\W_]+")
_ESCAPED = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')
# So many characters tell a value wherever it stands, and a part of one.
_WHOLE, _PART = 6, 4


class UnfitError(Exception):
    """Why a recorded reply does not hold for this run."""


class Masked:
    """A request with placeholders, and the values that they stand for."""

    def __init__(self, request: Json, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns, self._found = [_PLACEHOLDER, *patterns], set[str]()
        self.names: dict[str, str] = {}  # the placeholder of each value

        def note(text: str) -> str:
            self._found.update(found[0] for each in self._patterns for found in each.finditer(text) if found[0])
            return text

        def name(value: str) -> str:
            return self.names.setdefault(value, f"<masked {len(self.names) + 1}>")

        def mask(text: str) -> str:
            replace_across([(holder := [text], 0)], lambda whole: self._spans(whole, name))
            return holder[0]

        parts = map_texts(pick(request, "query", "body"), note, _SPARED)
        if long := sorted((each for each in self._found if len(each) >= _WHOLE), key=len, reverse=True):
            self._patterns.append(re.compile(rf"(?<!\d)(?:{'|'.join(map(re.escape, long))})(?!\d)"))
        self.request: Json = request | map_texts(parts, mask, _SPARED)
        self._found = set(self.names)
        self.digest = digest(compact(list(self.names)))[:12] if self.names else None

    def _spans(self, text: str, new: Callable[[str], str]) -> Iterator[Span]:
        found = (each for pattern in self._patterns for each in pattern.finditer(text) if each[0] in self._found)
        end = 0
        for each in sorted(found, key=lambda each: (each.start(), -each.end())):
            if each.start() >= end:
                yield each.start(), (end := each.end()), new(each[0])

    def in_reply(self, response: Json) -> Json:
        """The response with placeholders. A stream may cut a value anywhere, so its events are read as one."""
        if not self.names:
            return response
        response = deepcopy(response)
        is_array = isinstance(response.get("body"), list) and "contents" in self.request.get("body", ())
        texts: defaultdict[object, list[tuple[Any, Any]]] = defaultdict(list)
        for event in response["body"] if is_array else response.get("events", [response]):
            seen, kind = Counter[object](), text_at(event, "data", "type")
            for name, indexes, holder, place in members(event):
                if isinstance(holder[place], str) and name not in (*_SPARED, "contentType", "base64"):
                    seen[name, indexes] += 1
                    texts[kind, name, indexes, seen[name, indexes]].append((holder, place))
        for places in texts.values():
            replace_across(places, lambda text: self._spans(text, self.names.__getitem__))
        return response

    def ties(self, said: str) -> dict[str, list[str]]:
        """By placeholder, the facts of a value that a masked reply rests on: it has a part of it, or another date."""
        said = _ESCAPED.sub(lambda found: json.loads(f'"{found[0]}"'), said)
        said, asked = re.sub(rf"{_PLACEHOLDER.pattern}|\\[nrt]", " ", said), compact(self.request)
        lower, ties = said.lower(), dict[str, list[str]]()
        words = set(_WORD.findall(lower))
        days = {value: _day(value) for value in self.names if _DATE.search(value)}
        named = {_day(each[0]) for each in re.finditer(masks.CALENDAR, said) if each[0] not in asked}
        has_time = any(each[0] not in asked for each in _TIME.finditer(said))
        for value, name in self.names.items():
            own, is_moment = _WORD.findall(value.lower()), value in days or _TIME.search(value)
            flat = "".join(own)
            parts = {each for each in words if (each in flat if len(each) >= _PART else each in own and not is_moment)}
            parts |= {part for at in range(len(flat) - _WHOLE + 1) if (part := flat[at : at + _WHOLE]) in lower}
            # A year, or the word in "order-17", holds for each value that has it too.
            facts = {each for each in parts if each in own and (is_moment or each.isalpha())}
            if any(not any(each in fact for fact in facts) for each in parts) or (has_time and _TIME.search(value)):
                facts.add(digest(value)[:12])
            if value in days and (days[value] in named or named - set(days.values())):
                facts.add(days[value])
            elif value in days:
                facts |= _traces(days[value], re.sub(masks.CALENDAR, " ", said).lower(), asked.lower())
            if facts and not _PLACEHOLDER.fullmatch(value):
                ties[name] = sorted(facts)
        return ties

    def filled(self, response: Json, ties: Mapping[str, Sequence[str]], said: str) -> Json:
        """The masked response with this request's values. Raises UnfitError."""
        for value, name in self.names.items():
            facts = {digest(value)[:12], *_WORD.findall(value.lower())}
            lacks = set(ties.get(name, ())) - facts
            breaks_json = name in said and "{" in said and _NEEDS_ESCAPE.search(value)
            if breaks_json or (lacks and lacks - {_day(value), _day(value)[:7]}):
                raise UnfitError(f"its reply uses what is now {value[:60]!r} in a form that cannot be put back")
        return self.unmasked(response)

    def unmasked(self, response: Json) -> Json:
        values = {name: value for value, name in self.names.items()}
        filled: Json = map_texts(response, lambda text: _PLACEHOLDER.sub(lambda at: values.get(at[0], at[0]), text))
        return filled


def _traces(day: str, said: str, asked: str) -> set[str]:
    """The day or its month, if a text has its numbers side by side in any form, or its names."""
    if "-" not in day:
        return set()
    at, gap = datetime.fromisoformat(day), r"\D{1,14}"
    pairs = (str(at.year), r"\d\d?"), (f"0?{at.month}", f"0?{at.day}")
    numbers = "|".join(f"{one}{gap}{other}|{other}{gap}{one}" for one, other in pairs)
    weekday, month = at.ctime().lower().split()[:2]  # in English, whatever the locale
    forms = {day: rf"(?<!\d)(?:{numbers})(?!\d)|\b{weekday}(?:[a-z]*day)?\b", day[:7]: rf"\b(?={month}){masks.MONTH}\b"}
    return {fact for fact, form in forms.items() if any(each not in asked for each in re.findall(f"(?i){form}", said))}


def _day(text: str) -> str:
    from dateutil import parser

    with suppress(ValueError, OverflowError):
        return parser.parse(text, default=datetime(2000, 1, 1), fuzzy=True, ignoretz=True).date().isoformat()
    return digest(text)[:12]
