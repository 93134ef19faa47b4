"""Searching entries: ranking the candidates, cutting off the noise, and marking those that answer the query.

The weights and limits were chosen on the agent benchmark's tuning questions.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import OwnerFilter
from askonce.core.results import Match, Outdated
from askonce.engine import outdated, semantic
from askonce.engine.engine import Engine
from askonce.models.reranker import Reranker
from askonce.reading.question import read
from askonce.search.candidates import Candidate, Candidates
from askonce.search.keywords import Keywords
from askonce.search.query import Query
from askonce.search.voice import roles_differ

USUAL_FLOOR = 0.3
MAX_OUTDATED = 3
# Relevance is the reranker's log-odds, plus similarity and the keyword score times these.
_FOR_SIMILARITY, _FOR_KEYWORDS = 10.0, 3.0
_FOR_PROMPT = 10.0  # times the prompt's similarity: it orders the entries, but says little about whether one answers
_RELEVANT = 0.5
_ANSWERS, _MAX_LEAD = 14.5, 8.0  # for the relevance plus the lead over the next best
_MARGIN = 4.0  # what is this far behind the best is noise
_FOR_DOUBT = 7.0  # taken off for the cut, where the query has words that the entry lacks
_FRAME_GAP = 0.2  # a doubted prompt that is this much more similar than its response shares only its frame
_SAME_TOPIC = 0.6  # a prompt this similar is relevant, whatever its response says
_MOSTLY_LITERAL = 0.5
_SHORT_RESPONSE = 80
# The reranker reads at least so many, and goes on until so many in a row were noise.
_LEAST_RERANKED, _NOISE_IN_A_ROW, _MAX_RERANKED = 4, 2, 20
_LEAST_COVERAGE = 0.6  # for keywords alone to make a match, without the reranker
_LEAST_LITERAL_BONUS = 0.15
# Well below any threshold, since greetings and typos in a query lower its similarity.
_WORTH_CHECKING = 0.5
_AFFIRMED = 0.5


class Found(NamedTuple):
    """What a search found: current entries, and apart from them those whose sources have changed."""

    matches: list[Match]
    outdated: list[Outdated]


class _Judged(NamedTuple):
    """A candidate with its verdict."""

    candidate: Candidate
    relevance: float
    relevant: bool = False
    answers: bool = False
    look_alike: bool = False  # it scores well, but for another question

    @property
    def rank(self) -> float:
        return self.relevance + _FOR_PROMPT * self.candidate.by_prompt


def query(
    engine: Engine,
    owners: OwnerFilter,
    text: str,
    top_k: int,
    floor: float,
    file: str | None = None,
    with_outdated: bool = False,
) -> Found:
    """With `file`, only entries made from it are searched; with that and no text, they are listed."""
    candidates = Candidates(engine, owners, top_k, with_outdated)
    if file is not None:
        candidates.add_by_file(file)
    judged = [_Judged(each, 0) for each in candidates.found.values()]
    if text.strip():
        judged = _Search(engine, owners, Query(text), floor).run(candidates, narrowed=file is not None)
    current = [each for each in judged if not each.candidate.changes]
    best = current[:top_k]
    if top_k > 1 and not any(each.candidate.literal for each in best):
        best[-1:] = next(([each] for each in current if each.candidate.literal), best[-1:])
    changed = [each.candidate for each in judged if each.candidate.changes][: MAX_OUTDATED if file is None else top_k]
    return Found(
        [_match(engine, each, text) for each in best],
        [Outdated(each.entry, list(map(str, each.changes))) for each in changed],
    )


def _match(engine: Engine, judged: _Judged, text: str) -> Match:
    found, entry = judged.candidate, judged.candidate.entry
    worth_checking = found.by_prompt >= _WORTH_CHECKING or entry.prompt == text
    reusable = worth_checking and semantic.reusable(engine, entry, text, engine.settings.profile())
    sources = outdated.source_names(engine, entry)
    return Match(entry, found.similarity, bool(found.literal), reusable, reusable or judged.answers, sources)


def _marking_best(ranked: Sequence[_Judged]) -> list[_Judged]:
    """A passage that only mentions the subject can score well too, so at most the best keeps its mark."""
    best = next((each for each in ranked if not each.candidate.changes), None)
    rival = max((each.relevance for each in ranked if each is not best), default=-math.inf)
    marked = best if best and best.relevance + min(best.relevance - rival, _MAX_LEAD) >= _ANSWERS else None
    return [each._replace(answers=each.answers and each is marked) for each in ranked]


def _without_noise(ranked: Sequence[_Judged]) -> Iterator[_Judged]:
    """An entry that holds the query's identifier stays, unless that is a passing word and a better one holds it too."""
    least, literal_found = -math.inf, False
    for each in ranked:
        found = each.candidate
        by_score = each.relevance >= least and each.relevant and not each.look_alike
        if by_score or found.literal >= _MOSTLY_LITERAL or (found.literal and not literal_found):
            yield each
        if not found.changes:
            # What ranks below a look-alike is further still from the question.
            least = max(least, each.relevance - (0 if each.look_alike else _MARGIN))
            literal_found = literal_found or bool(found.literal)


class _Search:
    """One search by text."""

    def __init__(self, engine: Engine, owners: OwnerFilter, query: Query, floor: float) -> None:
        self._engine, self._query, self._floor = engine, query, floor
        self._keywords = Keywords(engine, owners, query)

    def run(self, candidates: Candidates, narrowed: bool) -> list[_Judged]:
        """Best first. A floor above the usual one holds for keywords too; one below it lets the noise through."""
        if not narrowed:
            candidates.add_by_words(self._query, self._keywords)
        unavailable = candidates.add_by_meaning(self._query.text, None if narrowed else self._floor)
        candidates.note_partial_literals(self._query)
        ordered = sorted(candidates.found.values(), key=lambda each: -self._fused(each))
        if self._floor > USUAL_FLOOR:
            ordered = [each for each in ordered if each.literal or each.similarity >= self._floor]
        if ordered and not unavailable and (reranker := self._reranker()):
            return self._rerank(ordered, reranker)
        plain = [_Judged(each, self._fused(each)) for each in ordered if self._is_plain_match(each)]
        if unavailable and not plain:
            raise unavailable
        return plain

    def _fused(self, each: Candidate) -> float:
        bonus = max(each.literal, _LEAST_LITERAL_BONUS) if each.literal else 0
        return (each.by_prompt + each.by_response + each.similarity) / 3 + self._keywords.score(each.terms) / 2 + bonus

    def _is_plain_match(self, each: Candidate) -> bool:
        by_meaning = each.similarity != 0 and each.similarity >= self._floor
        return bool(each.literal) or by_meaning or self._keywords.coverage(each.terms) >= _LEAST_COVERAGE

    def _reranker(self) -> Reranker | None:
        """It reads English questions. Where a query brings its own code or text, that must match instead."""
        asked = read(self._query.plain)
        if not asked.material and (self._query.literals or not asked.form_only) and asked.tokens:
            with suppress(ModelUnavailableError):
                return self._engine.models.reranker.get(self._engine.settings.model_wait)
        return None

    def _rerank(self, ordered: Sequence[Candidate], reranker: Reranker) -> list[_Judged]:
        judged: list[_Judged] = []
        noise, best = 0, -math.inf
        for each in ordered[:_MAX_RERANKED]:
            if len(judged) >= _LEAST_RERANKED and noise >= _NOISE_IN_A_ROW:
                break
            judged.append(self._judge(each, reranker))
            best = best if each.changes else max(best, judged[-1].relevance)
            noise = 0 if judged[-1].relevant and judged[-1].relevance >= best - _MARGIN else noise + 1
        ranked = _marking_best(sorted(judged, key=lambda each: -each.rank))
        unread = [_Judged(each, -math.inf) for each in ordered[len(judged) :] if self._is_plain_match(each)]
        if self._floor < USUAL_FLOOR:
            return ranked + unread
        if not noise:  # the reranker stopped before the noise began
            return [*_without_noise(ranked), *unread]
        return list(_without_noise([*ranked, *(each for each in unread if each.candidate.literal)]))

    def _judge(self, each: Candidate, reranker: Reranker) -> _Judged:
        query = self._query
        relevance = reranker.score(query.plain, query.passage(each.entry, self._keywords.weights))
        similarity = max(each.by_response, each.by_prompt - USUAL_FLOOR)
        relevance += _FOR_SIMILARITY * similarity + _FOR_KEYWORDS * self._keywords.score(each.terms)
        # A short response, such as "Yes", gives the reranker too little to tell noise by.
        on_topic = (query.is_topic or len(each.entry.response) < _SHORT_RESPONSE) and self._is_plain_match(each)
        if relevance < _RELEVANT and each.by_prompt < _SAME_TOPIC and not on_topic:
            return _Judged(each, relevance)
        if not self._is_doubted(each):
            return _Judged(each, relevance, True, relevance >= _ANSWERS - _MAX_LEAD and self._may_answer(each))
        lacks_words = not (on_topic or query.terms.keys() <= each.terms.keys())
        only_frame = each.by_prompt - each.by_response > _FRAME_GAP
        look_alike = lacks_words and (only_frame or relevance < _RELEVANT + _FOR_DOUBT)
        return _Judged(each, relevance, True, look_alike=look_alike)

    def _is_doubted(self, each: Candidate) -> bool:
        query, entry = self._query, each.entry
        sources = (
            [source.source for source in self._engine.store.fingerprints(entry.version_id)] if entry.watched else []
        )
        if query.names_missing_from(" ".join([entry.prompt, entry.response, *sources])):
            return True
        return query.resembles(entry.prompt, each.terms) and not self._asks_the_same(entry.prompt.replace("`", ""))

    def _asks_the_same(self, prompt: str) -> bool:
        try:
            verifier = self._engine.models.verifier.get(None if self._engine.settings.model_wait is None else 0)
        except ModelUnavailableError:
            return prompt == self._query.plain
        one, other = read(prompt), read(self._query.plain)
        return verifier.score(one.text, other.text) >= _AFFIRMED and not roles_differ(one, other)

    def _may_answer(self, each: Candidate) -> bool:
        search = semantic.for_entry(self._engine, each.entry, self._query.text, self._engine.settings.profile())
        return search is not None and not search.read(each.entry.prompt).material
