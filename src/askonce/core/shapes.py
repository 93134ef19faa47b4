"""Results as JSON, in the one shape that the MCP tools and `--json` share.

Lone surrogates become `?`, since strict JSON writers and readers refuse them.
"""

import json
import re
from dataclasses import fields, is_dataclass
from typing import Any

# On Python 3.11, pydantic takes only this TypedDict.
from typing_extensions import TypedDict

from askonce.core.entry import Entry
from askonce.core.reports import Match, Related, Stats
from askonce.core.results import Check, Lookup
from askonce.core.text import well_formed

_PREVIEW_CHARS = 120
_ROUNDED = ("similarity", "weight")


class EntryJson(TypedDict):
    """A cached entry."""

    id: str
    namespace: str
    model: str
    prompt: str
    response: str
    params: dict[str, Any]
    tags: list[str]
    createdAt: int  # epoch milliseconds, as is lastAccessedAt
    lastAccessedAt: int
    hitCount: int
    ageSeconds: float
    ttlSeconds: float | None
    fresh: bool
    stale: bool
    truncated: bool  # the prompt or the response was cut
    responseLength: int  # characters in the whole response


def entry_json(entry: Entry, max_chars: int | None = None) -> EntryJson:
    """With `max_chars`, the prompt and the response are each cut to that length."""
    prompt, response = entry.prompt[:max_chars], entry.response[:max_chars]
    return {
        "id": entry.id,
        "namespace": entry.namespace,
        "model": entry.model,
        "prompt": well_formed(prompt),
        "response": well_formed(response),
        "params": json.loads(well_formed(json.dumps(entry.params, ensure_ascii=False))),
        "tags": entry.tags,
        "createdAt": round(entry.created_at * 1000),
        "lastAccessedAt": round(entry.last_accessed_at * 1000),
        "hitCount": entry.hit_count,
        "ageSeconds": round(entry.age, 3),
        "ttlSeconds": entry.ttl,
        "fresh": entry.freshness == "fresh",
        "stale": entry.freshness == "stale",
        "truncated": len(prompt) < len(entry.prompt) or len(response) < len(entry.response),
        "responseLength": len(entry.response),
    }


def camel_cased(value: Any, max_chars: int | None = None) -> Any:
    """A result as JSON: the fields that its repr shows, in camelCase, after those of its `entry` if it has one."""
    if isinstance(value, Entry):
        return entry_json(value, max_chars)
    if is_dataclass(value):
        shown = {_camel_case(each.name): getattr(value, each.name) for each in fields(value) if each.repr}
        shown |= {name: round(shown[name], 4) for name in _ROUNDED if shown.get(name)}
        entry = camel_cased(shown.pop("entry", {}), max_chars)
        return entry | camel_cased(shown, max_chars)
    if isinstance(value, Check):
        value = value._asdict()
    if isinstance(value, dict):
        return {camel_cased(name): camel_cased(each, max_chars) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [camel_cased(each, max_chars) for each in value]
    return well_formed(value) if isinstance(value, str) else value


def lookup_json(found: Lookup) -> Any:
    """What does not apply is left out."""
    members: dict[str, object] = {"hit": found.hit, "reason": found.reason, "kind": found.kind}
    members |= {"similarity": found.similarity and round(found.similarity, 4), "refusedBy": found.refused_by}
    members |= {"freshness": found.entry.freshness, "entry": found.entry} if found.entry else {}
    return camel_cased({name: value for name, value in members.items() if value is not None})


def stats_json(stats: Stats) -> Any:
    return camel_cased(stats, _PREVIEW_CHARS)


def _camel_case(name: str) -> str:
    return re.sub(r"_(\w)", lambda found: found[1].upper(), name)


def _shape_of(result: Any) -> Any:
    """The type of what `camel_cased` makes of this class, for an MCP tool's schema. Inner results are plain objects."""
    members: dict[str, Any] = {}
    for each in fields(result):
        if each.type is Entry:
            members |= EntryJson.__annotations__
        elif each.repr:
            kind = list[EntryJson] if each.type == list[Entry] else each.type
            members[_camel_case(each.name)] = dict[str, Any] if is_dataclass(kind) else kind
    return TypedDict(f"{result.__name__}Json", members)  # type: ignore[operator]


MatchJson: Any = _shape_of(Match)
RelatedJson: Any = _shape_of(Related)
StatsJson: Any = _shape_of(Stats)
