"""Whether two answers say the same thing, however they are worded."""

import json
import logging
import math
import re
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from cachetools import LRUCache

from askonce.config.settings import Settings
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.core.keys import canonical_json
from askonce.core.shared_cache import SharedCache
from askonce.core.text import digest
from askonce.models.loading import Models
from askonce.review import prose_agreement

log = logging.getLogger("askonce")

# How often the built-in judge errs at most. docs/benchmarks.md has the method.
FALSE_ALARMS, MISSED_CHANGES = 0.3, 0.55

AGREES, SURELY = 0.5, 0.75
_PLAINLY = 0.1  # a score this near to either end needs no further wording
_MAX_WORDINGS, _REMEMBERED = 3, 100_000
_FENCED = re.compile(r"\s*```\w*\n(.*)\n```\s*", re.DOTALL)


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
            return prose_agreement.score(
                one, other, embedder, verifier.get(wait) if verifier.name else None, bool(language)
            )
        except ModelUnavailableError:
            return None


def _value_of(answer: str) -> str | None:
    """Structured output, in one spelling."""
    text = (fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer).strip()
    try:
        return canonical_json(json.loads(text)) if text[:1] in ("{", "[") else None
    except (ValueError, RecursionError, AskonceError):
        return None
