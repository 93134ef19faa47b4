"""The parts in which real requests differ, and the change that would let each differ."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from askonce.config.settings import Settings
from askonce.providers.base import Json, ParsedRequest
from askonce.reading.layout import split_system, split_user
from askonce.reading.variables import Variables, found_in, has_date

_LEAST_VALUES, _MAX_COMPARED, _MAX_VALUE_WORDS, _LEAD_WORDS, _MAX_FRAME_WORDS = 4, 40, 6, 4, 1500
_TOKEN = re.compile(r"\n|[^\s.,;:!?()\"]+(?:[.,:][^\s.,;:!?()\"]+)*|[^\s]")


class Change(NamedTuple):
    """One thing to change, and what must be true for that to be safe."""

    part: str  # of the requests, which separates them
    safe_if: str
    settings: dict[str, Any] = {}
    sends_scope: bool = False


def as_settings(changes: Sequence[Change]) -> dict[str, Any]:
    """In the shape of the config file."""
    return {name: value for change in changes for name, value in change.settings.items()}


def candidates(requests: Sequence[tuple[ParsedRequest, Json]], settings: Settings) -> list[Change]:
    """Each request comes with what its key holds beside its fields."""
    changes, parsed = [], [each for each, _ in requests]
    if not settings.share_end_users and len({each.end_users for each in parsed}) > 1:
        changes.append(Change("the end user's id", "no answer is about one user's own data", {"share_end_users": True}))
    values = Counter(
        name for name, _ in {(name, repr(value)) for _, noted in requests for name, value in noted.items()}
    )
    plain = filter(re.compile(r"@[\w.-]+").fullmatch, values)  # the settings would read any other as a pattern
    changing = sorted(name.lower() for name in plain if values[name] >= _LEAST_VALUES)
    for part, prefix in (("metadata", "@metadata."), ("headers", "@header.")):
        if names := [name.removeprefix(prefix) for name in changing if name.startswith(prefix)]:
            ignored = {f"ignore_{part}": tuple(dict.fromkeys([*getattr(settings, f"ignore_{part}"), *names]))}
            safe_if = "no answer is about the person, session or tenant that it names"
            changes.append(Change(f"{part} ({', '.join(names)})", safe_if, ignored))
    frames = [split_system(each.system).frame for each in parsed if each.system]
    if templates := _templates(frames, settings.variables):
        part = "a value in the system text, such as a name or the date"
        changes.append(Change(part, "it does not change the answer", {"variables": (*settings.variables, *templates)}))
    if len({_around(each) for each in parsed}) > 1:
        safe_if = 'the application sends "askonce": {"question", "scope"}, with a new scope when its knowledge changes'
        changes.append(Change("the rest of the prompt", safe_if, sends_scope=True))
    return changes


def _around(parsed: ParsedRequest) -> int:
    layout = split_user(parsed.question, None)
    return hash(repr((parsed.system, parsed.fields.get(parsed.turns_field), layout.frame, layout.passages)))


def _templates(frames: Sequence[str], known: Sequence[str]) -> list[str]:
    """Short runs of words that vary in the commonest system text, each with the words around it.

    A value with only a few spellings is left alone, unless it is a date: a plan or a language changes the answer.
    """
    masked = (Variables(values).mask(each) if (values := found_in(each, known)) else each for each in frames)
    distinct = [each for each, _ in Counter(masked).most_common(_MAX_COMPARED)]
    if len(distinct) < 2:
        return []
    usual, places = distinct[0], list(_TOKEN.finditer(distinct[0]))[:_MAX_FRAME_WORDS]
    varying: set[int] = set()
    for other in distinct[1:]:
        edits = SequenceMatcher(None, [each[0] for each in places], _TOKEN.findall(other)[:_MAX_FRAME_WORDS], False)
        for tag, start, end, other_start, other_end in edits.get_opcodes() if edits.ratio() > 0.5 else ():
            if tag == "replace" and max(end - start, other_end - other_start) <= _MAX_VALUE_WORDS:
                varying.update(range(start, end))
    templates: list[str] = []
    for start, end in _runs(places, varying):
        name = _name_for(usual[places[start].start() : places[end - 1].end()], " ".join([*known, *templates]))
        template = _template(usual, places, start, end, varying, name)
        spellings = {found_in(each, [template]).get(name) for each in distinct} - {None} if template else set()
        if len(spellings) >= (2 if name.startswith("date") else _LEAST_VALUES):
            templates.append(template)
    return templates


def _runs(places: Sequence[re.Match[str]], varying: set[int]) -> list[tuple[int, int]]:
    """A run takes in capitalised words and numbers beside it, such as a month that has not varied yet."""
    for at in [*range(len(places)), *reversed(range(len(places)))]:
        word, opens = places[at][0], at == 0 or places[at - 1][0] in ".!?\n"
        inner_comma = word == "," and at + 1 < len(places) and places[at + 1][0].isdigit()
        if {at - 1, at + 1} & varying and (word.isdigit() or inner_comma or (word.istitle() and not opens)):
            varying.add(at)
    starts = sorted(at for at in varying if at - 1 not in varying)
    return list(zip(starts, sorted(at + 1 for at in varying if at + 1 not in varying), strict=True))


def _template(text: str, places: Sequence[re.Match[str]], start: int, end: int, varying: set[int], name: str) -> str:
    """Empty if no fixed text leads up to the value."""
    first = start
    while first > max(0, start - _LEAD_WORDS) and first - 1 not in varying and places[first - 1][0] not in ".!?\n":
        first -= 1
    lead = text[places[first].start() : places[start].start()]
    trail = text[places[end - 1].end() : places[end].end()] if end < len(places) and places[end][0] != "\n" else ""
    return f"{lead}{{{name}}}{trail}" if lead.strip() and not re.search(r"[{}\0]", lead + trail) else ""


def _name_for(value: str, taken: str) -> str:
    kind = "date" if has_date(value) else "email" if "@" in value else "name" if value.istitle() else "value"
    return next(name for number in range(1, 1000) if f"{{{(name := kind + str(number) * (number > 1))}}}" not in taken)
