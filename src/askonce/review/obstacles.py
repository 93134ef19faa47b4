"""Which parts of real requests keep them from sharing answers, and the changes that would lift each."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from askonce.config.settings import Settings
from askonce.core.keys import Key, Owner, canonical_json, hash_key
from askonce.providers.base import ParsedRequest
from askonce.reading.labels import Label
from askonce.reading.layout import split_system
from askonce.reading.question import read
from askonce.reading.request import Prompt, Reading, may_be
from askonce.reading.variables import Variables, found_in, has_date

SAMPLE = 2000  # requests
_LEAST_VALUES, _MAX_COMPARED, _MAX_VALUE_WORDS, _LEAD_WORDS, _MAX_FRAME_WORDS = 4, 40, 6, 4, 1500
_TOKEN = re.compile(r"\n|[^\s.,;:!?()\"]+(?:[.,:][^\s.,;:!?()\"]+)*|[^\s]")


class Sample(NamedTuple):
    """One request of the traffic."""

    caller: str
    parsed: ParsedRequest


class Change(NamedTuple):
    """One thing to change, and what must be true for that to be safe."""

    part: str  # of the requests, which separates them
    safe_if: str
    settings: dict[str, Any] = {}
    sends_scope: bool = False


class Advice(NamedTuple):
    """The changes that are worth making."""

    hits_now: int
    hits_after: int
    gains: list[tuple[Change, int]]  # the hits that each adds when the others are made too


def advise(samples: Sequence[Sample], settings: Settings, count_hits: Callable[[Sequence[Change]], int]) -> Advice:
    """Obstacles hide behind each other, so each change is measured with all the others in place."""
    changes = _candidates(samples, settings)
    by_settings = [each for each in changes if not each.sends_scope]
    if not changes:
        return Advice(0, 0, [])
    now = count_hits([])
    best = count_hits(by_settings) if by_settings else now
    if best <= now:
        by_settings, best = [], now
    others = ([other for other in by_settings if other is not each] for each in by_settings)
    gains = [(each, best - (count_hits(rest) if rest else now)) for each, rest in zip(by_settings, others, strict=True)]
    kept = sorted((each for each in gains if each[1] > 0), key=lambda each: -each[1])
    if len(kept) < len(gains):
        best = count_hits([each for each, _ in kept]) if kept else now
    for change in changes:
        if change.sends_scope and (gain := count_hits([*(each for each, _ in kept), change]) - best) > 0:
            kept.append((change, gain))
    return Advice(now, best, kept)


def as_settings(changes: Sequence[Change]) -> dict[str, Any]:
    """In the shape of the config file."""
    return {name: value for change in changes for name, value in change.settings.items()}


def as_json(advice: Advice, requests: int) -> dict[str, Any]:
    return {
        "requests": requests,
        "hitsNow": advice.hits_now,
        "hitsAfter": advice.hits_after,
        "changes": [{"part": each.part, "hits": hits, "safeIf": each.safe_if} for each, hits in advice.gains],
        "settings": _as_toml([each for each, _ in advice.gains]),
    }


def _as_toml(changes: Sequence[Change]) -> str:
    return "\n".join(f"{key} = {json.dumps(each, ensure_ascii=False)}" for key, each in as_settings(changes).items())


def count_repeats(samples: Sequence[Sample], settings: Settings, changes: Sequence[Change]) -> int:
    """Without a model: the requests that ask in the same words as an earlier one with surroundings that could match."""
    changed = as_settings(changes)
    scoped, seen = any(each.sends_scope for each in changes), set()
    for caller, parsed in samples:
        values = found_in(parsed.system or parsed.question, changed.get("variables", settings.variables))
        reading = _reading(parsed, Variables(values) if values else None)
        around, asked, leans = reading.around, read(reading.asked), may_be(reading.asked, Label.FOLLOW_UP)
        seen.add(
            (
                (caller, parsed.model, asked.form, asked.material),
                () if changed.get("share_end_users", settings.share_end_users) else parsed.end_users,
                () if scoped else (around.opening.params, around.frame),
                () if scoped else frozenset(around.passages),
                () if scoped and not leans else tuple(turn.digest for turn in around.turns),
            )
        )
    return len(samples) - len(seen)


def _candidates(samples: Sequence[Sample], settings: Settings) -> list[Change]:
    requests, changes = [each.parsed for each in samples], []
    arounds = [_reading(each, None).around for each in requests]
    if not settings.share_end_users and len({each.end_users for each in requests}) > 1:
        changes.append(Change("the end user's id", "no answer is about one user's own data", {"share_end_users": True}))
    if names := _changing_metadata(requests):
        ignored = {"ignore_metadata": [*dict.fromkeys([*settings.ignore_metadata, *names])]}
        changes.append(Change(f"metadata ({', '.join(names)})", "it names no person or tenant", ignored))
    frames = [split_system(each.system).frame for each in requests if each.system]
    if templates := _templates(frames, settings.variables):
        part = "a value in the system text, such as a name or the date"
        changes.append(Change(part, "it does not change the answer", {"variables": [*settings.variables, *templates]}))
    if len({each.group for each in arounds}) > 1:
        safe_if = 'the application sends "askonce": {"question", "scope"}, with a new scope when its knowledge changes'
        changes.append(Change("the rest of the prompt", safe_if, sends_scope=True))
    return changes


def _reading(parsed: ParsedRequest, variables: Variables | None) -> Reading:
    def key_of(prompt: Prompt) -> Key:
        return hash_key(Owner(""), parsed.model, prompt.text, canonical_json(prompt.fields))

    text, fields = parsed.question, parsed.fields
    if variables:
        text, fields = variables.mask(text), variables.mask(fields)
    prompt = Prompt(text, fields, key_of, parsed.turns_field)
    return Reading(prompt.key(), prompt, system=parsed.system)


def _changing_metadata(requests: Sequence[ParsedRequest]) -> list[str]:
    given = [each.metadata for each in requests if isinstance(each.metadata, dict)]
    values = Counter(name for name, _ in {(name, repr(value)) for each in given for name, value in each.items()})
    return sorted(name.lower() for name, count in values.items() if count >= _LEAST_VALUES and name != "user_id")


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
