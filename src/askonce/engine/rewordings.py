"""Hits by meaning that this process has verified, and what each rests on."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from askonce.config.profiles import Profile
from askonce.core import forking
from askonce.core.entry import Entry
from askonce.core.keys import Key, OwnerFilter
from askonce.core.results import Lookup
from askonce.core.text import digest
from askonce.rules.admit import Decision
from askonce.store.records import JournalRecord, Vector
from askonce.store.sql.store import Store

_MOST_BYTES, _BYTES_EACH = 64 * 2**20, 6000


class Probe(NamedTuple):
    """A search of the index, and as much of its result as the lookup took. None marks the result's end."""

    space: str
    query: tuple[Vector, OwnerFilter, str, float, int]
    taken: list[tuple[str, float] | None]

    def run(self, store: Store, now: float) -> Iterator[tuple[str, float]]:
        for each in store.nearest(self.space, *self.query, now):
            self.taken.append(each)
            yield each
        self.taken.append(None)

    def finds_the_same(self, store: Store, now: float) -> bool:
        if store.has_backlog(self.space):
            return False
        found = islice(store.nearest(self.space, *self.query, now), len(self.taken))
        return [*found, None][: len(self.taken)] == self.taken


@dataclass(slots=True)
class Grounds:
    """What one lookup read from the store."""

    mark: object = None  # the store's `index_mark` before the probes
    sheet: float | None = None  # when a vouched row was last written
    probes: list[Probe] = field(default_factory=list)
    entries: dict[str, int] = field(default_factory=dict)  # by version: its `state_of`
    born: float = math.inf  # when the oldest of them was made
    expires: float = math.inf  # and when the first turns stale
    watched: set[str] = field(default_factory=set)
    names: list[str] = field(default_factory=list)  # under which a verdict or rejection would be filed
    groups: dict[str, tuple[int, int] | None] = field(default_factory=dict)  # by version: its group's number and size
    is_alone: bool = False  # as of the mark, the request had no entry of its own, and its namespace no sheet
    lasting: bool = True  # False: something had a say that can change with no trace in the store

    def add(self, entry: Entry) -> None:
        self.entries[entry.version_id], self.born = state_of(entry), min(self.born, entry.created_at)
        self.expires = min(self.expires, math.inf if entry.ttl is None else entry.created_at + entry.ttl)
        self.watched |= {entry.version_id} if entry.watched else set()


class Rewording(NamedTuple):
    """A verified hit."""

    version_id: str
    hit: Lookup  # without its entry
    matched: Key
    profile: Profile  # as it was tightened
    grounds: Grounds
    review: JournalRecord | None
    size: int


class Rewordings:
    """The latest, by request."""

    def __init__(self) -> None:
        self._reset()
        forking.in_forked_child(self, Rewordings._reset)

    def get(self, decision: Decision) -> Rewording | None:
        variants = self._known.get(decision.request.key.id)
        return variants.get(_variant(decision)) if variants else None

    def put(self, decision: Decision, rewording: Rewording | None) -> None:
        id = decision.request.key.id
        if not (rewording or id in self._known):
            return
        variant = _variant(decision)
        with self._lock:
            variants = self._known.pop(id, {})
            self._bytes -= _size(variants.pop(variant, None))
            if rewording:
                variants[variant] = rewording
                self._bytes += _size(rewording)
            if variants:
                self._known[id] = variants
            while self._bytes > _MOST_BYTES:
                self._bytes -= sum(map(_size, self._known.pop(next(iter(self._known))).values()))

    def _reset(self) -> None:
        self._lock, self._bytes = threading.Lock(), 0
        self._known: dict[str, dict[object, Rewording]] = {}


def state_of(entry: Entry) -> int:
    return hash((entry.response, entry.created_at, entry.ttl, entry.context, entry.exact_only, entry.marked_wrong))


def _size(rewording: Rewording | None) -> int:
    return rewording.size + _BYTES_EACH if rewording else 0


def _variant(decision: Decision) -> object:
    """All that the rules see of a request beside its key, which may leave some of it out."""
    request = decision.request
    prompt = request.hinted.whole if request.hinted else request.prompt
    own_key, earlier = request.hinted and request.hinted.own_key.id, request.earlier and request.earlier.key.id
    said = prompt and digest(repr((prompt._replace(key_of=None), request.traits, request.formats, request.system)))  # type: ignore[arg-type]
    sources = tuple(map(str, request.options.get("sources", ()))), bool(request.options.get("derived_from"))
    flags = request.automatic, request.can_compute, decision.keeps_history, tuple(request.traits)
    return request.profile, said, own_key, earlier, sources, flags, request.end_users, request.key.context
