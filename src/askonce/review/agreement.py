"""Whether two answers say the same thing, however they are worded."""

import json
import logging
import re
import threading
from collections.abc import Sequence
from functools import lru_cache

from cachetools import LRUCache

from askonce.config.settings import Settings
from askonce.core import forking
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.core.keys import canonical_json
from askonce.core.text import digest
from askonce.models.loading import Models
from askonce.reading.lexicon import FRAMING, FUNCTION_WORDS, words
from askonce.review import prose_agreement

log = logging.getLogger("askonce")

_NEAR_FIXED, _NEAR_ONE_OF_SEVERAL, _NEAR_ONE, _NEAR_ALL = 0.95, 0.85, 0.8, 0.66
_FIXED_AFTER, _MAX_WORDINGS = 5, 5
_REMEMBERED = 100_000
_FENCED = re.compile(r"\s*```\w*\n(.*)\n```\s*", re.DOTALL)

# What a model says when it has no answer, or only acknowledges.
_STOCK = words(
    """yes yeah yep sure ok okay course certainly absolutely definitely correct right true false unfortunately sorry
    apologize apologise apologies afraid thanks thank welcome problem done great understood noted maybe depends
    assist assistance answer answers provide information enough understand question questions request rephrase clarify
    try again later contact support team customer service agent human representative ai assistant language model
    access comply fulfill fulfil unable cannot happy glad else further more details moment time hello hi today reach
    error occurred wrong went things topic matter outside scope"""
)
_EMPTY = FUNCTION_WORDS | FRAMING | _STOCK
_MIN_TELLING_WORDS = 2
_DECLINES = re.compile(
    r"\W*(?:(?:i am|i'm|so|very|sorry|unfortunately|i apologi[sz]e|i'm afraid|as an ai(?: language model)?|but)\W+)*"
    r"i(?: (?:can ?not|can't|do not|don't|won't)|(?: am|'m) (?:not|unable))(?: able)?(?: to)? "
    r"(?:help|assist|answer|know|sure|understand|provide|comply|have (?:that|any|enough|access|information))",
    re.IGNORECASE,
)


def is_informative(answer: str) -> bool:
    """ "Yes." and "I can't help with that" fit countless questions, so they show nothing about any two."""
    return _is_informative(answer[:1000].replace("’", "'"))


@lru_cache(maxsize=4096)
def _is_informative(start: str) -> bool:
    telling = {
        word
        for word in re.findall(r"[^\W_]+", start.lower())
        if word not in _EMPTY and (len(word) > 2 or word.isdigit())
    }
    return len(telling - words("don doesn isn won didn")) >= _MIN_TELLING_WORDS and not _DECLINES.match(start)


class Judge:
    """Decides whether two answers agree, and remembers the pairs that it has compared."""

    def __init__(self, models: Models, settings: Settings) -> None:
        self._models, self._settings = models, settings
        self._scores = LRUCache[str, float](_REMEMBERED)
        self._reset()
        forking.in_forked_child(self, Judge._reset)

    def agree(self, one: str, other: str) -> bool | None:
        """None if there is no telling: a model is missing, or the user's judge failed."""
        return self.agrees_with_any(one, [other])

    def agrees_with_any(self, answer: str, wordings: Sequence[str], lenient: bool = False) -> bool | None:
        """`wordings` all say one thing. Being fairly near to several counts as much as being very near to one.

        `lenient` lets fairly near to one suffice, for a caller that would otherwise raise an alarm.
        """
        if answer in wordings:
            return True
        distinct, scores = list(dict.fromkeys(wordings))[:_MAX_WORDINGS], []
        # An answer that keeps coming word for word is not one that the model rewords.
        fixed = len(distinct) == 1 and len(wordings) >= _FIXED_AFTER
        enough = _NEAR_FIXED if fixed else _NEAR_ONE_OF_SEVERAL if len(distinct) > 1 else _NEAR_ONE
        for other in distinct:
            if (score := self._score(answer, other)) is None:
                return None
            if score >= enough:
                return True
            scores.append(score)
        return (len(scores) > 1 or (lenient and not fixed)) and sum(scores) / len(scores) >= _NEAR_ALL

    def agreeing_group(self, answer: str, others: Sequence[str]) -> list[str]:
        """The answer, and each of the others that agrees with it or with an answer already in the group."""
        members, rest = [answer], list(others)
        while (joining := next((each for each in rest if self.agrees_with_any(each, members)), None)) is not None:
            members.append(joining)
            rest.remove(joining)
        return members

    def _score(self, one: str, other: str) -> float | None:
        pair = "".join(sorted(map(digest, (one, other))))
        with self._lock:
            score = self._scores.get(pair)
        if score is None and (score := self._decide(*sorted((one, other)))) is not None:
            with self._lock:
                self._scores[pair] = score
        return score

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def _decide(self, one: str, other: str) -> float | None:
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
            wait = None if self._settings.model_wait is None else 0
            verifier = self._models.verifier.get(wait) if self._settings.verifier else None
            return prose_agreement.score(one, other, self._models.embedder.get(wait), verifier)
        except ModelUnavailableError:
            return None


def _value_of(answer: str) -> str | None:
    """Structured output, in one spelling."""
    text = (fenced[1] if (fenced := _FENCED.fullmatch(answer)) else answer).strip()
    try:
        return canonical_json(json.loads(text)) if text[:1] in ("{", "[") else None
    except (ValueError, RecursionError, AskonceError):
        return None
