"""Keyword search. The store finds the entries that hold each word, and BM25 is computed here, alike for every store."""

import math
from collections import Counter

from askonce.core.keys import OwnerFilter
from askonce.engine.engine import Engine
from askonce.search.query import Query

MAX_MENTIONS = 200  # a word that more entries hold counts as held by so many
_MAX_ENTRIES = 10_000
_K1, _B, _USUAL_TERMS = 1.2, 0.75, 60


class Keywords:
    """A query's terms, weighted by how rare each is among one owner's entries."""

    def __init__(self, engine: Engine, owners: OwnerFilter, query: Query) -> None:
        store, now = engine.store, engine.clock()
        holders = {term: store.search_words(word, owners, MAX_MENTIONS, now) for term, word in query.terms.items()}
        total = store.count_up_to(owners, _MAX_ENTRIES)
        rarity = {
            term: math.log(1 + (max(total - len(ids), 0) + 0.5) / (len(ids) + 0.5)) for term, ids in holders.items()
        }
        self.weights = {term: each / sum(rarity.values()) for term, each in rarity.items()}
        self.shares: Counter[str] = Counter()  # by version id
        for term, ids in holders.items():
            self.shares.update(dict.fromkeys(ids, self.weights[term]))

    def score(self, held: Counter[str]) -> float:
        """BM25, scaled so that a text of the usual length with each term once scores 1."""
        damping = _K1 * (1 - _B + _B * min(held.total() / _USUAL_TERMS, 4))
        return sum(weight * held[term] * (_K1 + 1) / (held[term] + damping) for term, weight in self.weights.items())

    def coverage(self, held: Counter[str]) -> float:
        return sum(weight for term, weight in self.weights.items() if term in held)
