"""Results as JSON, in the one shape that the MCP tools and `--json` share.

Lone surrogates become `?`, since strict JSON writers and readers refuse them.
"""

import json
import re
from dataclasses import asdict, fields
from typing import Any, Literal, NotRequired, cast

# On Python 3.11, pydantic takes only this TypedDict.
from typing_extensions import TypedDict

from askonce.core.entry import Entry, Freshness
from askonce.core.reports import Explanation, Match, Related, Review, Stats, Stored
from askonce.core.results import Direction, Lookup, Relation
from askonce.core.text import well_formed

PREVIEW_CHARS = 120

Kind = Literal["exact", "semantic"]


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


class MatchJson(EntryJson):
    """An entry found by a search."""

    similarity: float
    literal: bool
    reusable: bool  # the guards found that its prompt asks the same as the query
    answers: bool
    sources: list[str]


class RelatedJson(EntryJson):
    """An entry reached through links."""

    relation: Relation
    direction: Direction
    weight: float
    depth: int


class LookupJson(TypedDict):
    """The result of a lookup."""

    hit: bool
    reason: str
    kind: NotRequired[Kind]
    similarity: NotRequired[float]
    freshness: NotRequired[Freshness]
    entry: NotRequired[EntryJson]
    refusedBy: NotRequired[str]  # the check that turned down the nearest entry


class CheckJson(TypedDict):
    """The result of one check on a pair of prompts."""

    name: str
    passed: bool
    detail: str


class ExplanationJson(TypedDict):
    """Why two prompts do or do not match."""

    hit: bool
    reason: str
    similarity: float
    profile: str
    checks: list[CheckJson]


class StoredJson(TypedDict):
    """The result of a write."""

    id: str
    linkedTo: int
    evicted: int


class StatsJson(TypedDict):
    """The cache's size and counters."""

    entries: int
    expired: int
    edges: int
    hits: int
    exactHits: int
    semanticHits: int
    misses: int
    sets: int
    hitRate: float
    queryHits: int
    queryMisses: int
    tokensServed: int
    tokensEstimated: int  # the part of tokensServed that was estimated from length
    evictions: int
    bytesStored: int
    topEntries: list[EntryJson]
    refusals: dict[str, int]
    splits: dict[str, int]
    exactOnly: dict[str, int]
    missReasons: dict[str, int]
    bypassReasons: dict[str, int]
    bypasses: int
    spend: dict[str, float | None]
    audits: dict[str, float | None]
    tightened: dict[str, int]
    shadow: dict[str, Any]
    earned: dict[str, Any]
    builtInJudge: bool
    store: str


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


def match_json(match: Match, max_chars: int | None = None) -> MatchJson:
    return {
        **entry_json(match.entry, max_chars),
        "similarity": round(match.similarity, 4),
        "literal": match.literal,
        "reusable": match.reusable,
        "answers": match.answers,
        "sources": list(map(well_formed, match.sources)),
    }


def related_json(related: Related, max_chars: int | None = None) -> RelatedJson:
    return {
        **entry_json(related.entry, max_chars),
        "relation": related.relation,
        "direction": related.direction,
        "weight": round(related.weight, 4),
        "depth": related.depth,
    }


def lookup_json(found: Lookup) -> LookupJson:
    shape: LookupJson = {"hit": found.hit, "reason": well_formed(found.reason)}
    if found.kind is not None:
        shape["kind"] = found.kind
    if found.similarity is not None:
        shape["similarity"] = round(found.similarity, 4)
    if found.entry is not None:
        shape["freshness"] = found.entry.freshness
        shape["entry"] = entry_json(found.entry)
    if found.refused_by is not None:
        shape["refusedBy"] = found.refused_by
    return shape


def explanation_json(explanation: Explanation) -> ExplanationJson:
    return {
        "hit": explanation.hit,
        "reason": well_formed(explanation.reason),
        "similarity": round(explanation.similarity, 4),
        "profile": explanation.profile,
        "checks": [
            {"name": name, "passed": passed, "detail": well_formed(detail)}
            for name, passed, detail in explanation.checks
        ],
    }


def stored_json(stored: Stored) -> StoredJson:
    return {"id": stored.id, "linkedTo": stored.linked_to, "evicted": stored.evicted}


def camel_cased(result: Any) -> dict[str, Any]:
    """A dataclass as a dict, with its top-level field names in camelCase."""
    return {re.sub(r"_(\w)", lambda found: found[1].upper(), name): value for name, value in asdict(result).items()}


def review_json(review: Review) -> dict[str, Any]:
    shown = (value for value, field in zip(camel_cased(review).items(), fields(review), strict=True) if field.repr)
    return {name: well_formed(value) if isinstance(value, str) else value for name, value in shown}


def stats_json(stats: Stats) -> StatsJson:
    converted = {
        "topEntries": [entry_json(entry, PREVIEW_CHARS) for entry in stats.top_entries],
        "spend": camel_cased(stats.spend),
        "earned": camel_cased(stats.earned),
        "store": well_formed(stats.store),
    }
    return cast(StatsJson, camel_cased(stats) | converted)
