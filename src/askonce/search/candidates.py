"""The entries that a search considers: by meaning, by keyword, by identifier and by source file."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from askonce.config import catalog
from askonce.core.entry import Entry
from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import OwnerFilter, key_id
from askonce.core.words import UNSPACED_RUN
from askonce.engine import outdated
from askonce.engine.engine import Engine
from askonce.rules.freshness import objection
from askonce.rules.request import NO_DIRECTIVES
from askonce.search.keywords import MAX_MENTIONS, Keywords
from askonce.search.query import Query, count_terms
from askonce.store.records import Fingerprint
from askonce.store.sources.fingerprints import Change, pieces

MIN_SHORTLIST = 256
_SPARE = 5  # each way of searching offers so many more than are wanted
_MAX_PASSED_OVER = 1000
_PATH = re.compile(r"(?=.*\w)(?=.*[./])[^ \0\ud800-\udfff]+")  # `./` would name every source


@dataclass
class Candidate:
    """An entry, with what a search has found out about it."""

    entry: Entry
    changes: list[Change]  # none if it is current
    literal: float = 0  # the share of the query that it holds letter for letter
    by_prompt: float = 0  # similarity
    by_response: float = 0

    @property
    def similarity(self) -> float:
        return max(self.by_prompt, self.by_response)

    @cached_property
    def terms(self) -> Counter[str]:
        asked = count_terms(self.entry.prompt)
        return asked + asked + count_terms(self.entry.response)


class Candidates:
    """Gathers one search's candidates, one for each key."""

    def __init__(self, engine: Engine, owners: OwnerFilter, wanted: int, with_outdated: bool) -> None:
        self._engine, self._owners, self._with_outdated = engine, owners, with_outdated
        self._wanted = wanted + _SPARE
        self._seen: dict[str, Candidate | None] = {}
        self.found: dict[str, Candidate] = {}

    def add_by_file(self, file: str) -> None:
        for each in self._resolved(watching(self._engine, self._owners, file)):
            self.found[each.entry.id], each.literal = each, 1.0

    def add_by_words(self, query: Query, keywords: Keywords) -> None:
        engine = self._engine
        for literal in query.literals:
            ids = engine.store.search_words(literal, self._owners, MAX_MENTIONS, engine.clock())
            holders = self._resolved(sorted(ids, key=lambda id: -keywords.shares[id]))
            # The word index ignores punctuation and inflection, which count here.
            held = list(islice((each for each in holders if _holds(each.entry, literal)), self._wanted))
            if not held and _PATH.fullmatch(literal):
                held = list(self._resolved(watching(engine, self._owners, literal, users=False)))
            for each in held:
                self.found[each.entry.id] = each
                each.literal = min(1.0, each.literal + len(literal) / len(query.text.strip()))
        self._add(id for id, _ in keywords.shares.most_common())

    def add_by_meaning(self, query: Query, floor: float | None) -> ModelUnavailableError | None:
        """Also gives each candidate its similarities. With no floor, it does only that."""
        engine, store = self._engine, self._engine.store
        # To the default model, any two texts in an unspaced script are alike.
        text = UNSPACED_RUN.sub(" ", query.text) if engine.settings.embedder == catalog.EMBEDDER else query.text
        try:
            embedder, spaces = engine.indexer.embedder(engine.settings.model_wait)
            vector = embedder.embed(text)
        except ModelUnavailableError as error:
            return error
        if text != query.text and query.in_another_script:
            return None
        searched = (spaces.prompts, spaces.responses)
        engine.indexer.catch_up(searched)
        if floor is not None:
            shortlist, now = max(MIN_SHORTLIST, 4 * self._wanted), engine.clock()
            streams = [store.nearest(each.name, vector, self._owners, None, floor, shortlist, now) for each in searched]
            self._add(id for id, _ in heapq.merge(*streams, key=lambda pair: -pair[1]))
        for each in self.found.values():
            each.by_prompt, each.by_response = (
                store.similarity(space.name, vector, each.entry.version_id) for space in searched
            )
        return None

    def note_partial_literals(self, query: Query) -> None:
        for each in self.found.values():
            each.literal = each.literal or query.share_held_in_part(each.entry)

    def _add(self, ids: Iterable[str]) -> None:
        """Outdated entries do not use up the places of current ones."""
        left = {True: self._wanted, False: _SPARE}
        for each in self._resolved(islice(ids, self._wanted + _MAX_PASSED_OVER)):
            if left[current := not each.changes]:
                left[current] -= 1
                self.found[each.entry.id] = each
            if not left[True]:
                return

    def _resolved(self, version_ids: Iterable[str]) -> Iterator[Candidate]:
        given = set()
        for id in map(key_id, version_ids):
            if id not in self._seen:
                self._seen[id] = self._resolve(id)
            if id not in given and (candidate := self._seen[id]):
                given.add(id)
                yield candidate

    def _resolve(self, id: str) -> Candidate | None:
        entry, change = self._engine.choose_version(id)
        if entry is None or not self._owners.covers(entry.owner):
            return None
        if change is None:
            return None if objection(entry, NO_DIRECTIVES) else Candidate(entry, [])
        closest = outdated.closest(self._engine, self._owners, id) if self._with_outdated else None
        return Candidate(*closest) if closest else None


def watching(engine: Engine, owners: OwnerFilter, source: str, users: bool = True) -> Iterator[str]:
    """The entries made from this file, folder or part of a file. Then, with `users`, those whose symbols use it."""
    [name] = engine.sources.names([source])
    path, part = engine.sources.split(name)
    inside, later = "" if path == "." else f"{path}/", []

    def overlaps(each: Fingerprint) -> bool:
        """A whole file or a range may hold the symbol, and a class holds its methods, though its outline does not."""
        both = each.is_symbol and each.part != "::*" and part.startswith("::")
        nested = f"{each.part}.".startswith((f"{part}.", f"{part} (")) or part.startswith(f"{each.part}.")
        return (nested or not both) and any(file == path or file.startswith(inside) for file in each.files)

    for id in engine.store.watching(owners, inside and path, _MAX_PASSED_OVER):
        own = engine.store.fingerprints(id, inherited=False)
        cited = [each.source == whole.source for whole in own for each in pieces(whole) if overlaps(each)]
        if any(cited):
            yield id
        elif cited and users:
            later.append(id)
    yield from later


def _holds(entry: Entry, literal: str) -> bool:
    return any(literal.lower() in text.lower() for text in (entry.prompt, entry.response))
