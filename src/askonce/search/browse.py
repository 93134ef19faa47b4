"""The operator's search. It reads every entry, so that it finds whatever can still be served, and counts nothing."""

import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

from askonce.core import context
from askonce.core.entry import Entry
from askonce.core.keys import OwnerFilter, key_id
from askonce.engine.engine import Engine
from askonce.engine.stored_replies import other_texts
from askonce.engine.wanted_words import WantedWords
from askonce.store.records import Selector

# `fallback`: expired, and yet served while the provider is down. `withheld`: marked wrong, or its sources changed.
STATES = ("fresh", "stale", "fallback", "expired", "withheld")
MAX_BY_MEANING = 500
_MIN_SIMILARITY = 0.3  # "30 days" is hardly nearer than this to a few sentences that say "one month"
_ID_PREFIX = re.compile(r"[0-9a-f]{6,32}")
_BY_ID = 3  # above any rank of the words


class Filters(NamedTuple):
    """What narrows a search."""

    owners: OwnerFilter
    model: str | None = None
    tag: str | None = None
    state: str | None = None

    @property
    def selectors(self) -> list[Selector]:
        return [Selector(by, value) for by, value in (("model", self.model), ("tag", self.tag)) if value]


def state_of(engine: Engine, entry: Entry) -> str:
    if entry.marked_wrong or engine.source_change(entry):
        return "withheld"
    overdue = entry.age - (entry.ttl or 0)
    falls_back = entry.freshness == "expired" and entry.principal and overdue < engine.settings.stale_if_error
    return "fallback" if falls_back else entry.freshness


def texts_of(entry: Entry) -> list[tuple[str, str]]:
    """All that is kept as text, each with its name."""
    turns = (("earlier turn", turn.text) for turn in context.unpack(entry.context).turns if turn.text)
    return [("answer", entry.response), *other_texts(entry), ("prompt", entry.prompt), *turns]


def by_words(engine: Engine, filters: Filters, text: str) -> list[str]:
    """The versions' ids, one for each key: by the start of an id, then with the words in a row; the newest first."""
    words, start = WantedWords(text), text.strip().lower()
    ranked: dict[str, tuple[int, str]] = {}
    for entry in engine.store.walk(filters.owners, filters.selectors, engine.clock()):
        by_id = entry.id.startswith(start) and (not start or _ID_PREFIX.fullmatch(start))
        rank = _BY_ID if by_id else words.rank([each for _, each in texts_of(entry)])
        if rank and (filters.state is None or state_of(engine, entry) == filters.state):
            ranked.setdefault(entry.id, (rank, entry.version_id))
    return [id for _, id in sorted(ranked.values(), key=lambda each: -each[0])]


def delete(engine: Engine, filters: Filters, text: str, cascade: bool, dry_run: bool) -> list[str]:
    if not dry_run and filters.state in (None, "fresh"):  # an answer that is not stored yet cannot be searched
        engine.store.void_under_way(filters.owners, next(iter(filters.selectors), Selector("all")))
    ids = [key_id(id) for id in by_words(engine, filters, text)]
    # The history may hold the words for an entry that was evicted, or never stored. It knows no entry's tags.
    holds = None if filters.selectors or filters.state else WantedWords(text).rank
    return engine.store.invalidate_ids(filters.owners, ids, cascade, dry_run, holds)


def by_meaning(engine: Engine, filters: Filters, text: str) -> Iterator[tuple[Entry, float]]:
    """The entries and their similarities, nearest first. Raises ModelUnavailableError."""
    embedder, spaces = engine.indexer.embedder(engine.settings.model_wait)
    vector, searched, seen = embedder.embed(text), (spaces.prompts, spaces.responses), set()
    engine.indexer.catch_up(searched)
    streams = [  # at time 0 nothing has expired
        engine.store.nearest(space.name, vector, filters.owners, None, _MIN_SIMILARITY, 2 * MAX_BY_MEANING, 0)
        for space in searched
    ]
    for id, similarity in heapq.merge(*streams, key=lambda pair: -pair[1]):
        entry = None if id in seen else engine.store.read(id, engine.clock())
        seen.add(id)
        if entry and _passes(engine, filters, entry):
            yield entry, similarity


def _passes(engine: Engine, filters: Filters, entry: Entry) -> bool:
    labelled = filters.model in (None, entry.model) and filters.tag in (None, *entry.tags)
    return labelled and (filters.state is None or state_of(engine, entry) == filters.state)
