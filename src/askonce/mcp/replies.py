"""What the tools return: every field by default, or with `--compact` only what an agent acts on."""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from askonce.core import shapes
from askonce.core.entry import Freshness
from askonce.core.reports import Outdated
from askonce.core.text import well_formed
from askonce.store.sources.fingerprints import read_time

T = TypeVar("T")
Shape = TypeVar("Shape", bound=shapes.EntryJson)

DEFAULT_MODEL = "agent"
# A list of entries must be small enough for an agent's context.
MAX_TEXT_CHARS, _MIN_TEXT_CHARS, _MAX_DETAIL_CHARS, _MAX_TOTAL_CHARS = 2_000, 100, 300, 24_000
_OVERHEAD_CHARS = 600  # an entry's other fields
_MAX_NAMES, _COMPACT_SOURCES, _COMPACT_PROMPT_CHARS = 20, 4, 200
_MORE = re.compile(r"and (\d+) more")
_COMPACT_ENTRY = ("id", "prompt", "response", "answers", "relation", "direction", "sources", "changes", "diff")
_COMPACT_IF_SET = ("params", "stale", "truncated")
_COMPACT_LEFT_OUT = ("linkedTo", "evicted", "freshness", "similarity", "refusedBy")


class Entry(shapes.EntryJson):
    """An entry with its sources. An outdated one also says how they changed."""

    sources: NotRequired[list[str]]
    changes: NotRequired[list[str]]
    diff: NotRequired[str]
    readAt: NotRequired[float]


class Brief(TypedDict):
    """An entry that is named but not served."""

    id: str
    prompt: str
    changes: NotRequired[list[str]]


class Got(TypedDict):
    """The result of an exact lookup."""

    hit: bool
    freshness: NotRequired[Freshness]
    entry: NotRequired[Entry]
    reason: NotRequired[str]


class Looked(Got):
    """The result of a lookup by meaning."""

    kind: NotRequired[Literal["exact", "semantic"]]
    similarity: NotRequired[float]
    refusedBy: NotRequired[str]
    readAt: NotRequired[float]


class Stored(TypedDict):
    """The result of a write."""

    id: str
    linkedTo: int
    evicted: int
    duplicates: NotRequired[list[Brief]]
    changes: NotRequired[list[str]]
    readAt: NotRequired[float]
    next: NotRequired[str]


class Queried(TypedDict):
    """The entries found by a search."""

    matches: list[shapes.MatchJson]
    omitted: NotRequired[int]
    outdated: NotRequired[list[Brief]]
    readAt: NotRequired[float]


class Linked(TypedDict):
    """The entries linked to one entry."""

    related: list[shapes.RelatedJson]
    omitted: NotRequired[int]


class Rejected(TypedDict):
    """The id of the rejected entry."""

    rejected: str


class Confirmed(TypedDict):
    """The id of the entry that is current again."""

    confirmed: str


class Deleted(TypedDict):
    """The ids of the deleted entries."""

    deleted: list[str]


def brief(id: str, prompt: str) -> Brief:
    return {"id": id, "prompt": well_formed(prompt[:_COMPACT_PROMPT_CHARS])}


def outdated_brief(found: Outdated) -> Brief:
    return {**brief(found.entry.id, found.entry.prompt), "changes": first_names(found.changes, _COMPACT_SOURCES)}


def first_names(names: Sequence[str], limit: int = _MAX_NAMES) -> list[str]:
    """A list that was cut already keeps its count."""
    cut = _MORE.fullmatch(names[-1]) if len(names) == _MAX_NAMES + 1 else None
    total = _MAX_NAMES + int(cut[1]) if cut else len(names)
    more = [f"and {total - limit} more"] if total > limit else []
    return [*map(well_formed, names[:limit]), *more]


def read_at() -> float:
    return math.ceil(read_time() * 100) / 100


def fit_to_budget(items: Sequence[T], to_json: Callable[[T, int], Shape], max_chars: int) -> list[Shape]:
    """The leading items that fit, their texts cut shorter the more there are. The first is always kept."""
    share = (_MAX_TOTAL_CHARS // max(len(items), 1) - _OVERHEAD_CHARS) // 2
    text_chars = min(max(share, _MIN_TEXT_CHARS), max_chars)
    kept: list[Shape] = []
    room = _MAX_TOTAL_CHARS
    for item in items:
        shape = drop_large_fields(to_json(item, text_chars))
        room -= _size(shape)
        if room < 0 and kept:
            break
        kept.append(shape)
    return kept


def drop_large_fields(shape: Shape) -> Shape:
    """Large params or tags are left out whole: a part could be mistaken for the whole."""
    if _size(shape["params"]) > _MAX_DETAIL_CHARS:
        shape["params"], shape["truncated"] = {}, True
    if _size(shape["tags"]) > _MAX_DETAIL_CHARS:
        shape["tags"], shape["truncated"] = [], True
    return shape


def _size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False))


def compacted(reply: dict[str, Any]) -> dict[str, Any]:
    short = {name: value for name, value in reply.items() if name not in _COMPACT_LEFT_OUT}
    if "createdAt" in reply:
        return _compact_entry(reply) | {name: reply[name] for name in ("readAt",) if name in reply}
    if "entry" in reply:
        short["entry"] = _compact_entry(reply["entry"])
    if "related" in reply:
        short["related"] = [_compact_entry(each, whole=False) for each in reply["related"]]
    if "matches" in reply:
        matches = reply["matches"]
        if matches and matches[0]["answers"]:  # there is no need for background
            matches = [each for each in matches if each["answers"]]
        short["matches"] = [_compact_entry(each, whole=not at) for at, each in enumerate(matches)]
    return short


def _compact_entry(entry: dict[str, Any], whole: bool = True) -> dict[str, Any]:
    """Unless `whole`, it has only what it takes to decide whether to read it."""
    short = {name: entry[name] for name in _COMPACT_ENTRY if entry.get(name, []) != []}
    if not whole:
        heading = {name: short[name] for name in short if name not in ("response", "sources")}
        return {**heading, **brief(entry["id"], entry["prompt"])}
    if "sources" in short:
        short["sources"] = first_names(short["sources"], _COMPACT_SOURCES)
    model = {} if entry["model"] == DEFAULT_MODEL else {"model": entry["model"]}
    return short | model | {name: entry[name] for name in _COMPACT_IF_SET if entry[name]}
