"""Drawing labelled pairs from families, in all four corners: near or far in wording, same or other answer."""

import random
import re
from collections import defaultdict
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from training.families import Family, Intent

_SAME_SHARE = 0.45
_SMALL_EDIT_SHARE, _FAR_SHARE = 0.28, 0.5
_OTHER_FAMILY_SHARE, _SWAP_SHARE = 0.1, 0.04
# Wordings of two families that overlap more than this may be one intent, written twice.
_MOST_OVERLAP_ACROSS_FAMILIES = 0.3
_AFTER_SMALL_WORD = re.compile(r"\b(?:the|a|an|my|to|from|of|in|than|for|into|with) (\w{3,})\b")
_SYMMETRIC = re.compile(r"\b(?:and|or|vs|versus|between|compared?|differ\w*|same|mix|together|with)\b")


class Example(NamedTuple):
    """Two questions or two answers. A label that is None is not known."""

    one: str
    other: str
    same: bool | None  # one answer serves both questions, or the two answers say the same
    certain: bool = True  # not across families, where one intent may have been written twice
    conflict: bool | None = None  # they differ on a fact
    of_answers: bool = False

    @property
    def labels(self) -> tuple[bool | None, bool | None]:
        return self.same, self.conflict


class Sampler:
    """Draws examples from one set of families."""

    def __init__(self, families: list[Family], intents_recur: bool = False) -> None:
        """Where the same intents recur in many families, no pair is drawn across families."""
        self._other_family_share = 0 if intents_recur else _OTHER_FAMILY_SHARE
        self._intents = [(family, intent) for family in families for intent in family if len(intent) > 1]
        # An intent is drawn as often as it has pairs of wordings.
        self._weights = list(accumulate(len(intent) * (len(intent) - 1) for _, intent in self._intents))
        self._by_word: defaultdict[str, list[tuple[Family, str]]] = defaultdict(list)
        for family, intent in self._intents:
            for wording in intent:
                for word in _long_words(wording):
                    self._by_word[word].append((family, wording))

    def draw(self, chance: random.Random) -> Example:
        family, intent = chance.choices(self._intents, cum_weights=self._weights)[0]
        same = chance.random() < _SAME_SHARE
        certain, one = True, chance.choice(intent)
        if same:
            one, other = intent[:2] if chance.random() < _SMALL_EDIT_SHARE else chance.sample(intent, 2)
        elif chance.random() < self._other_family_share and (stranger := self._from_other_family(family, one, chance)):
            other, certain = stranger, False
        else:
            one, other = self._different(family, intent, chance)
        return Example(_roughened(one, chance), _roughened(other, chance), same, certain)

    def _different(self, family: Family, intent: Intent, chance: random.Random) -> tuple[str, str]:
        one = chance.choice(intent)
        if chance.random() < _SWAP_SHARE and (swapped := _with_roles_swapped(one, chance)):
            return one, swapped
        siblings = [each for each in family if each is not intent]
        if chance.random() < _SMALL_EDIT_SHARE:
            one, others = chance.choice(intent[:2]), [wording for each in siblings for wording in each[:2]]
        else:
            others = [wording for each in siblings for wording in each]
        # Retrieval offers the nearest first, but with those alone, a far wording would mean the same answer.
        power = 0 if chance.random() < _FAR_SHARE else 3
        weights = [(0.05 + overlap(one, each)) ** power * (each != one) + 1e-9 for each in others]
        return one, chance.choices(others, weights)[0]

    def _from_other_family(self, family: Family, one: str, chance: random.Random) -> str | None:
        sharing = [each for word in _long_words(one) if len(self._by_word[word]) < 200 for each in self._by_word[word]]
        others = [wording for its, wording in chance.sample(sharing, min(20, len(sharing))) if its is not family]
        apart = [each for each in others if overlap(one, each) < _MOST_OVERLAP_ACROSS_FAMILIES]
        return max(apart, key=lambda each: overlap(one, each), default=None)


def _long_words(text: str) -> list[str]:
    return sorted(set(re.findall(r"\w{4,}", text.lower())))


@cache
def _grams(text: str) -> frozenset[str]:
    size = 2 if any(character > "\u2e80" for character in text) else 3
    return frozenset(text.lower()[at : at + size] for at in range(len(text)))


def overlap(one: str, other: str) -> float:
    return len(_grams(one) & _grams(other)) / len(_grams(one) | _grams(other))


def _with_roles_swapped(text: str, chance: random.Random) -> str | None:
    nouns = list(_AFTER_SMALL_WORD.finditer(text))
    if len(nouns) < 2 or _SYMMETRIC.search(text):
        return None
    first, second = sorted(chance.sample(nouns, 2), key=re.Match.start)
    if first[1] == second[1]:
        return None
    return text[: first.start(1)] + second[1] + text[first.end(1) : second.start(1)] + first[1] + text[second.end(1) :]


def _roughened(text: str, chance: random.Random) -> str:
    """Case, the closing mark and a slip of the finger must say nothing about the label."""
    kind = chance.random()
    if kind < 0.12:
        text = text.lower().rstrip("?.!？。")
    elif kind < 0.2:
        text = text[0].upper() + text[1:]
    long_words = list(re.finditer(r"\b[a-z]{6,}\b", text))
    if long_words and chance.random() < 0.06:
        word = chance.choice(long_words)
        at = chance.randrange(word.start() + 1, word.end() - 2)
        text = text[:at] + chance.choice([text[at + 1] + text[at], text[at + 1]]) + text[at + 2 :]
    return text
