"""Whether two answers say the same thing, however they are worded."""

import json
import logging
import math
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache

from askonce.config.settings import Settings
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.core.keys import canonical_json
from askonce.core.shared_cache import SharedCache
from askonce.core.text import digest
from askonce.models.loading import Models
from askonce.models.verifier import Verifier
from askonce.reading import answer as answers
from askonce.reading import words
from askonce.reading.labels import Label, classify
from askonce.reading.material import prose_form
from askonce.reading.pair import Pair
from askonce.reading.tokens import tokenize
from askonce.rules import guards, order
from askonce.rules.operator_key import compare_keys, is_operator

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder

log = logging.getLogger("askonce")

# How often the built-in judge errs at most. docs/benchmarks.md has the method.
FALSE_ALARMS, MISSED_CHANGES = 0.3, 0.55

AGREES, SURELY = 0.5, 0.75
_PLAINLY = 0.1  # a score this near to either end needs no further wording
_MAX_WORDINGS, _REMEMBERED = 3, 100_000
_FENCED = re.compile(r"\s*```\w*\n(.*)\n```\s*", re.DOTALL)

_UNRELATED, _ALL_BUT_EQUAL = 0.35, 0.95
# Up to so many characters in all, the verifier reads both answers whole. A cosine above _LEVEL adds to its log-odds,
# but by _MOST_ADDED at most, since a changed fact leaves the cosine as it was.
_SHORT, _LEVEL, _MULTILINGUAL_LEVEL, _WEIGHT, _MOST_ADDED = 700, 0.52, 0.66, 10.5, 1.0
# Longer ones are on one matter from this cosine on, and are compared statement by statement.
_ONE_MATTER, _COUNTERPART, _FEW, _MOST_COMPARED, _MOST_STATEMENTS = 0.8, 0.55, 4, 24, 80
# Answers that share this much of their wording differ on purpose where they differ, so less conflict will do.
_EDITED, _CONFLICT, _CONFLICT_IF_EDITED = 0.85, 0.88, 0.25
_CLOSE = 0.65  # statements this similar say one thing, unless a name or an action differs
_PROGRAM = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_GUARDS = (guards.negation, guards.numbers, guards.units, guards.dates, guards.identifiers, order.order)


class Agreement(NamedTuple):
    """How an answer stands to several that say one thing."""

    score: float  # NaN if there is no telling: a model is missing, or the user's judge failed
    conflicting: list[str]  # those that it contradicts

    @property
    def agrees(self) -> bool | None:
        return None if math.isnan(self.score) else self.score >= AGREES


class Judge:
    """Decides whether two answers agree, and remembers the pairs that it has compared."""

    def __init__(self, models: Models, settings: Settings) -> None:
        self._models, self._settings = models, settings
        self._scores = SharedCache(LRUCache[str, float](_REMEMBERED))

    def agree(self, one: str, other: str, language: str | None = None) -> bool | None:
        return self.compare(one, [other], language).agrees

    def compare(self, answer: str, wordings: Sequence[str], language: str | None = None) -> Agreement:
        """`language` is given for answers to questions that the multilingual models read."""
        scores = {answer: 1.0} if answer in wordings else {}
        for other in [] if scores else list(dict.fromkeys(wordings))[:_MAX_WORDINGS]:
            if (score := self._score(answer, other, language)) is None:
                return Agreement(math.nan, [])
            scores[other] = score
            if fmean(scores.values()) > 1 - _PLAINLY or (len(scores) > 1 and fmean(scores.values()) < 3 * _PLAINLY):
                break
        return Agreement(fmean(scores.values()), [text for text, score in scores.items() if not score])

    def _score(self, one: str, other: str, language: str | None) -> float | None:
        pair = "".join(sorted(map(digest, (one, other))))
        score = self._scores.get(pair)
        if score is None and (score := self._decide(min(one, other), max(one, other), language)) is not None:
            self._scores.put(pair, score)
        return score

    def _decide(self, one: str, other: str, language: str | None) -> float | None:
        if self._settings.judge:
            try:
                verdict = self._settings.judge(one, other)
            except Exception as error:  # theirs may well be a model call
                log.warning("askonce: the judge failed: %s", type(error).__name__)
                return None
            if not isinstance(verdict, bool | None):
                log.warning("askonce: the judge must return True, False or None, not %s", type(verdict).__name__)
                return None
            return verdict
        values = [_value_of(each) for each in (one, other)]
        if any(values):
            return values[0] == values[1]
        try:
            wait, verifier = None if self._settings.model_wait is None else 0, self._models.verifier_for(language)
            embedder = self._models.embedder_for(language).get(wait)
            return prose_score(one, other, embedder, verifier.get(wait) if verifier.name else None, bool(language))
        except ModelUnavailableError:
            return None


def _value_of(answer: str) -> str | None:
    """Structured output, in one spelling."""
    text = (fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer).strip()
    try:
        return canonical_json(json.loads(text)) if text[:1] in ("{", "[") else None
    except (ValueError, RecursionError, AskonceError):
        return None


def prose_score(one: str, other: str, embedder: "Embedder", verifier: Verifier | None, multilingual: bool) -> float:
    """How surely two answers say the same: 0 where they conflict, and 1 where they differ in form alone."""
    if prose_form(one) == prose_form(other):
        return 1.0
    programs = [["".join(block.split()) for block in _PROGRAM.findall(text)] for text in (one, other)]
    # Whether two different programs do the same is beyond these models.
    if (all(programs) and programs[0] != programs[1]) or (cosine := embedder.cosine(one, other)) < _UNRELATED:
        return 0.0
    ours, theirs = _with_content(one), _with_content(other)
    if ours and ours == theirs:
        return _ALL_BUT_EQUAL
    if verifier is None:
        return float(words.roots_of(" ".join(ours)) == words.roots_of(" ".join(theirs)))
    our_words, their_words = (" ".join(each).split()[:2000] for each in (ours, theirs))
    is_edit = SequenceMatcher(None, our_words, their_words).ratio() >= _EDITED
    # Answers from one template are many, and the rules tell them apart at a fraction of the verifier's cost.
    if is_edit and any(_is_changed(*pair) for pair in _counterparts(ours, theirs, embedder)):
        return 0.0
    if is_short := len(one) + len(other) <= _SHORT:
        same, conflict = verifier.compare(one, other)
        level = _MULTILINGUAL_LEVEL if multilingual else _LEVEL
        odds = math.log(same / (1 - same)) + min(_WEIGHT * (cosine - level), _MOST_ADDED)
        found = 0.0 if conflict >= _CONFLICT else 1 / (1 + math.exp(-odds))
    else:
        found = min(max(0.5 + 3 * (cosine - _ONE_MATTER), 0.01), _ALL_BUT_EQUAL)
    pairs = _counterparts(ours, theirs, embedder) if found >= 0.3 and (is_edit or not is_short) else []
    # Among many statements some seem to conflict by chance, so the odds that are needed grow with their number.
    least = _CONFLICT_IF_EDITED if is_edit else _CONFLICT / (_CONFLICT + (1 - _CONFLICT) * _FEW / max(_FEW, len(pairs)))
    if any(verifier.compare(*pair)[1] >= least for pair in pairs):
        return 0.0
    close = _counterparts(ours, theirs, embedder, _CLOSE) if is_short and found >= 0.3 and not multilingual else []
    return 0.0 if any(_is_other_matter(*pair, one, other) for pair in close) else found


def _with_content(answer: str) -> list[str]:
    said = dict.fromkeys(answers.statements(answer))
    return [each for each in said if Label.SMALL_TALK not in classify("assistant", each).sure][:_MOST_STATEMENTS]


def _counterparts(
    ours: list[str], theirs: list[str], embedder: "Embedder", least: float = _COUNTERPART
) -> list[tuple[str, str]]:
    """Each statement that only one answer has, with the other's nearest. The closest pairs come first."""
    cosines = {(a, b): embedder.cosine(a, b) for a in ours if a not in theirs for b in theirs if b not in ours}
    nearest: dict[tuple[int, str], tuple[str, str]] = {}
    for pair in sorted(cosines, key=lambda pair: -cosines[pair]):
        for side in enumerate(pair) if cosines[pair] >= least or len(cosines) == 1 else ():
            nearest.setdefault(side, pair)
    return list(dict.fromkeys(nearest.values()))[:_MOST_COMPARED]


def _is_other_matter(ours: str, theirs: str, one: str, other: str) -> bool:
    """Whether each statement has a name, or an opposed action, that the other answer lacks."""
    pair, said = Pair(ours, tokenize(ours), theirs, tokenize(theirs)), map(words.roots_of, (other, one))
    own = [[x for x in side if not words.roots_of(x.raw) <= rest] for side, rest in zip(pair.extras, said, strict=True)]
    acts = all(any(is_operator(x, ()) for x in side) for side in own) and compare_keys(pair, (), False).conflict
    return acts or all(any(x.capitalised for x in side) for side in own)


def _is_changed(one: str, other: str) -> bool:
    pair = Pair(one, tokenize(one), other, tokenize(other))
    return any(guard(pair) for guard in _GUARDS) or all(any(each.is_name for each in side) for side in pair.extras)
