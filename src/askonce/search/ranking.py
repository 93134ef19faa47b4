"""Searching entries: ranking the candidates, cutting off the noise, and marking those that answer the query.

The weights and limits were chosen on the agent benchmark's tuning questions and on notes held out from training.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import OwnerFilter
from askonce.core.reports import Match, Outdated
from askonce.engine import outdated, semantic
from askonce.engine.engine import Engine
from askonce.models.reranker import Reranker, adapted_on_disk
from askonce.reading.question import read
from askonce.search.candidates import Candidate, Candidates
from askonce.search.keywords import Keywords
from askonce.search.query import Query
from askonce.search.voice import roles_differ

USUAL_FLOOR = 0.3
MAX_OUTDATED = 3
# The reranker reads so many at most, and none that is this far behind the best fused score.
_MAX_RERANKED, _WORTH_READING = 3, 0.15
# In its log-odds: an entry is on the subject, may well answer, or is likely to.
_RELEVANT, _WORTH_NAMING, _LIKELY = -1.0, 0.3, 1.0
_LOG_ODDS_WEIGHT = 0.03  # on the scale of the fused score
_ANSWERS = 1.9  # for `_evidence`
# A prompt this similar may be a look-alike, which the verifier tells from a rewording better than the reranker does.
_LOOK_ALIKE, _SAME_QUESTION = 0.8, 0.85
_MARGIN = 0.2  # what is this far behind the best fused score is noise
_MOSTLY_LITERAL = 0.5
_LEAST_COVERAGE = 0.6  # for keywords alone to make a match
_LEAST_LITERAL_BONUS = 0.15
_LEAST_KEYWORD_SCORE = 0.2
# Well below any threshold, since greetings and typos in a query lower its similarity.
_WORTH_CHECKING = 0.5


class Found(NamedTuple):
    """What a search found: current entries, and apart from them those whose sources have changed."""

    matches: list[Match]
    outdated: list[Outdated]


class _Judged(NamedTuple):
    """A candidate with its scores."""

    candidate: Candidate
    fused: float = 0  # of meaning, keywords and identifiers
    log_odds: float | None = None  # if the reranker has read it
    answers: bool = False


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
    judged = [_Judged(each) for each in candidates.found.values()]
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


def worth_naming(engine: Engine, owners: OwnerFilter, text: str) -> list[Candidate]:
    """The entries that may well answer a text, outdated ones too.

    This is for a process that lives for one prompt. It finds by keywords, loads the reranker only to read what they
    found, and downloads nothing. Without that model an entry must hold most of the text.
    """
    query, candidates = Query(text), Candidates(engine, owners, _MAX_RERANKED, with_outdated=True)
    keywords = Keywords(engine, owners, query)
    candidates.add_by_words(query, keywords)
    best = [
        each.candidate for each in _ranked(candidates, keywords)[:_MAX_RERANKED] if each.fused >= _LEAST_KEYWORD_SCORE
    ]
    name = engine.settings.reranker
    reranker = adapted_on_disk(name) if best and name and _is_readable(query) else None
    if reranker:
        return [each for each in best if _log_odds(reranker, query, each) >= _WORTH_NAMING]
    return [each for each in best if len(query.terms) > 1 and keywords.coverage(each.terms) >= _LEAST_COVERAGE]


def _match(engine: Engine, judged: _Judged, text: str) -> Match:
    found, entry = judged.candidate, judged.candidate.entry
    worth_checking = found.by_prompt >= _WORTH_CHECKING or entry.prompt == text
    reusable = worth_checking and semantic.reusable(engine, entry, text, engine.settings.profile())
    sources = outdated.source_names(engine, entry)
    return Match(entry, found.similarity, bool(found.literal), reusable, reusable or judged.answers, sources)


def _ranked(candidates: Candidates, keywords: Keywords) -> list[_Judged]:
    scored = (_Judged(each, _fused(each, keywords)) for each in candidates.found.values())
    return sorted(scored, key=lambda each: -each.fused)


def _fused(each: Candidate, keywords: Keywords) -> float:
    bonus = max(each.literal, _LEAST_LITERAL_BONUS) if each.literal else 0
    return (each.by_prompt + each.by_response + each.similarity) / 3 + keywords.score(each.terms) / 2 + bonus


def _is_readable(query: Query) -> bool:
    """The reranker reads English questions. Where a query brings its own code or text, that must match instead."""
    asked = read(query.plain)
    return bool(not asked.material and (query.literals or not asked.form_only) and asked.tokens)


def _log_odds(reranker: Reranker, query: Query, each: Candidate) -> float:
    return reranker.score(query.plain, query.passage(each.entry.prompt, each.entry.response))


def _evidence(each: Candidate, log_odds: float, query: Query) -> float:
    """That an entry answers, by a logistic fit. A long query shares much with any neighbour, so it needs more."""
    alike = 5 * each.by_prompt + 4 * each.by_response + 9 * min(each.literal, _MOSTLY_LITERAL)
    return log_odds + alike - 3.5 * math.log(max(len(query.terms), 3))


class _Search:
    """One search by text."""

    def __init__(self, engine: Engine, owners: OwnerFilter, query: Query, floor: float) -> None:
        self._engine, self._query, self._floor = engine, query, floor
        self._keywords = Keywords(engine, owners, query)

    def run(self, candidates: Candidates, narrowed: bool) -> list[_Judged]:
        """Best first. A floor above the usual one holds for keywords too; one below it lets the noise through."""
        if not narrowed:
            candidates.add_by_words(self._query, self._keywords)
        unavailable = candidates.add_by_meaning(self._query, None if narrowed else self._floor)
        candidates.note_partial_literals(self._query)
        found = _ranked(candidates, self._keywords)
        if self._floor > USUAL_FLOOR:
            found = [each for each in found if each.candidate.literal or each.candidate.similarity >= self._floor]
        if found and not unavailable and _is_readable(self._query):
            with suppress(ModelUnavailableError):
                found = self._reranked(found, self._engine.models.reranker.get(self._engine.settings.model_wait))
        found = [each for each in found if self._is_on_the_subject(each)]
        if unavailable and not found:
            raise unavailable
        return found if self._floor < USUAL_FLOOR else list(_without_noise(found))

    def _reranked(self, found: Sequence[_Judged], reranker: Reranker) -> list[_Judged]:
        """It reads until a current entry answers. A mark rests on that entry and the query, never on its rivals."""
        ranked: list[tuple[float, _Judged]] = []
        for each in takewhile(lambda each: each.fused >= found[0].fused - _WORTH_READING, found[:_MAX_RERANKED]):
            log_odds = _log_odds(reranker, self._query, each.candidate)
            answers = reranker.adapted and self._answers(each.candidate, log_odds)
            ranked.append((each.fused + _LOG_ODDS_WEIGHT * log_odds, each._replace(log_odds=log_odds, answers=answers)))
            if answers:
                break
        ranked.sort(key=lambda pair: (not pair[1].answers, -pair[0]))
        return [*(each for _, each in ranked), *found[len(ranked) :]]

    def _is_on_the_subject(self, judged: _Judged) -> bool:
        each = judged.candidate
        if each.literal or (judged.log_odds is not None and judged.log_odds >= _RELEVANT):
            return True
        by_meaning = each.similarity != 0 and each.similarity >= self._floor
        return by_meaning or self._keywords.coverage(each.terms) >= _LEAST_COVERAGE

    def _answers(self, each: Candidate, log_odds: float) -> bool:
        engine, entry = self._engine, each.entry
        if self._query.in_another_script or (not each.literal and read(self._query.plain).form_only):
            return False  # what is not English may be an error message, but then the entry holds it
        if each.by_prompt >= _LOOK_ALIKE:
            if log_odds < _RELEVANT or not self._asks_the_same(entry.prompt.replace("`", "")):
                return False
        elif log_odds < _LIKELY or _evidence(each, log_odds, self._query) < _ANSWERS:
            return False
        # The reranker knows nothing of rejections, of entries for one prompt alone, or of names that the entry lacks.
        search = (
            None if each.changes else semantic.for_entry(engine, entry, self._query.text, engine.settings.profile())
        )
        if search is None or search.read(entry.prompt).material:
            return False
        return not self._query.names_missing_from(
            " ".join([entry.prompt, entry.response, *outdated.source_names(engine, entry)])
        )

    def _asks_the_same(self, prompt: str) -> bool:
        try:
            verifier = self._engine.models.verifier.get(None if self._engine.settings.model_wait is None else 0)
        except ModelUnavailableError:
            return False
        one, other = read(prompt), read(self._query.plain)
        return verifier.score(one.text, other.text) >= _SAME_QUESTION and not roles_differ(one, other)


def _without_noise(ranked: Sequence[_Judged]) -> Iterator[_Judged]:
    """The best current entry always stays, and so does the first that holds an identifier of the query."""
    least, literal_found = 0.0, False
    for each in ranked:
        found = each.candidate
        if each.fused >= least or found.literal >= _MOSTLY_LITERAL or (found.literal and not literal_found):
            yield each
        if not found.changes:
            least, literal_found = max(least, each.fused - _MARGIN), literal_found or bool(found.literal)
