"""Hits by meaning that this process has verified, and what each rests on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from askonce.core.entry import Entry
from askonce.core.keys import Key, OwnerFilter
from askonce.core.results import Lookup
from askonce.core.shared_cache import SharedCache
from askonce.store.records import Group, JournalRecord, Vector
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

    sheet: float | None = None  # when a vouched row was last written
    probes: list[Probe] = field(default_factory=list)
    mark: object = None  # the index as it stood when the probes last found the same, and the request had no entry
    entries: dict[str, int] = field(default_factory=dict)  # by version: its `state_of`
    groups: dict[str, Group | None] = field(default_factory=dict)  # by version
    names: set[str] = field(default_factory=set)  # under which a verdict or rejection would be filed
    lasting: bool = True  # False: something had a say that can change with no trace in the store

    def has_same_groups(self, store: Store, now: float) -> bool:
        """Each by its number and size."""
        found = store.groups_of(list(self.groups), now)
        return all((was and was[:2]) == (found[id][:2] if id in found else None) for id, was in self.groups.items())


class Rewording(NamedTuple):
    """A verified hit."""

    version_id: str
    hit: Lookup  # without its entry
    matched: Key
    variant: object  # the request and the profile that it holds for
    grounds: Grounds
    review: JournalRecord | None


def memory() -> SharedCache[str, Rewording]:
    """For the latest, by the id of the request's own key."""
    return SharedCache(LRUCache(_MOST_BYTES, _size))


def _size(known: Rewording) -> int:
    hit, key = known.hit, known.matched
    texts = (key.prompt, key.params, hit.response, *hit.neighbour_answers, known.review and known.review.body)
    return _BYTES_EACH + sum(len(each or "") for each in texts)


def state_of(entry: Entry) -> int:
    return hash((entry.response, entry.created_at, entry.freshness, entry.context, entry.exact_only))
