"""How surely two answers in prose say the same: 0 where they conflict, and 1 where they differ in form alone."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from askonce.models.verifier import Verifier
from askonce.reading import words
from askonce.reading.answer import statements
from askonce.reading.material import prose_form
from askonce.reading.pair import Pair
from askonce.reading.tokens import tokenize
from askonce.rules import guards, order

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder

_UNRELATED, _ONE_MATTER = 0.45, 0.8
_SHORT = 700  # characters of both answers, up to which the verifier reads them whole
_COUNTERPART, _MOST_COMPARED, _MOST_STATEMENTS = 0.55, 24, 80
_CONFLICT = 0.9
# Statements that share this much of their wording differ on purpose where they differ.
_EDITED = 0.8
_FENCED = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_GUARDS = (guards.negation, guards.numbers, guards.units, guards.dates, guards.identifiers, order.order)


def score(one: str, other: str, embedder: "Embedder", verifier: Verifier | None) -> float:
    if prose_form(one) == prose_form(other):
        return 1.0
    programs = [["".join(block.split()) for block in _FENCED.findall(text)] for text in (one, other)]
    # Whether two different programs do the same is beyond these models.
    if (all(programs) and programs[0] != programs[1]) or (cosine := embedder.cosine(one, other)) < _UNRELATED:
        return 0.0
    if verifier is None:
        return float(words.roots(words.plain_words(one)) == words.roots(words.plain_words(other)))
    if len(one) + len(other) <= _SHORT:
        same, conflict = verifier.compare(one, other)
        if conflict >= _CONFLICT or same < 0.1:
            return 0.0 if conflict >= _CONFLICT else same
    elif (same := 0.5 + (cosine - _ONE_MATTER) * 2) < 0.3:
        return max(same, 0.01)
    for ours, theirs in _counterparts(one, other, embedder):
        if _is_changed(ours, theirs) or verifier.compare(ours, theirs)[1] >= _CONFLICT:
            return 0.0
    return same


def _counterparts(one: str, other: str, embedder: "Embedder") -> Iterator[tuple[str, str]]:
    """Each statement that only one answer has, with the other's nearest. The closest pairs come first."""
    ours, theirs = (dict.fromkeys(statements(text)) for text in (one, other))
    sides = [
        [each for each in own if each not in rest][:_MOST_STATEMENTS] for own, rest in ((ours, theirs), (theirs, ours))
    ]
    cosines = {(a, b): embedder.cosine(a, b) for a in sides[0] for b in sides[1]}
    nearest: dict[tuple[int, str], tuple[str, str]] = {}
    for pair in sorted(cosines, key=lambda pair: -cosines[pair]):
        for side in enumerate(pair) if cosines[pair] >= _COUNTERPART else ():
            nearest.setdefault(side, pair)
    yield from list(dict.fromkeys(nearest.values()))[:_MOST_COMPARED]


def _is_changed(one: str, other: str) -> bool:
    pair = Pair(one, tokenize(one), other, tokenize(other))
    is_edit = SequenceMatcher(None, pair.one.words, pair.other.words, autojunk=False).ratio() >= _EDITED
    return is_edit and any(guard(pair) for guard in _GUARDS)
