"""How nearly two answers in prose say the same: 0 where they conflict, and 1 where they differ in form alone."""

import re
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from askonce.models.verifier import Verifier
from askonce.reading import language
from askonce.reading.material import prose_form
from askonce.reading.pair import Pair
from askonce.reading.tokens import tokenize
from askonce.reading.words import sentences
from askonce.rules import guards, order

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder

_UNRELATED = 0.35
_MOST_IF_REWORDED = 0.9
_VERIFIER_WEIGHT = 0.5
# Texts that share this much of their wording differ on purpose where they differ.
_EDITED, _LEAST_FOR_AN_EDIT = 0.65, 0.5
_READ_SENTENCES, _READ_LENGTH, _MAX_CHANGES = 200, 450, 6
_VERDICT = re.compile(r"\W*(yes|no)\b\s*(?:[,.!:;—-]|$)", re.IGNORECASE)
_FENCED = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)
_GUARDS = (guards.negation, guards.added_date, guards.numbers, guards.identifiers, order.order)


def score(one: str, other: str, embedder: "Embedder", verifier: Verifier | None) -> float:
    if prose_form(one) == prose_form(other):
        return 1.0
    verdicts = {found[1].lower() for found in map(_VERDICT.match, (one, other)) if found}
    programs = [["".join(block.split()) for block in _FENCED.findall(text)] for text in (one, other)]
    # Whether two different programs do the same is beyond these models.
    if len(verdicts) > 1 or programs[0] != programs[1] or (cosine := embedder.cosine(one, other)) < _UNRELATED:
        return 0.0
    ours, theirs = sentences(one), sentences(other)
    shared = set(ours) & set(theirs)
    ours, theirs = ([each for each in side if each not in shared][:_READ_SENTENCES] for side in (ours, theirs))
    if not (ours and theirs):  # one only adds to the other
        return min(cosine, _MOST_IF_REWORDED)
    changes = [(ours, theirs)]
    if shared and len(ours) == len(theirs) <= _MAX_CHANGES:
        changes = [([a], [b]) for a, b in zip(ours, theirs, strict=True)]
    return min(_of_change(" ".join(a), " ".join(b), cosine, verifier) for a, b in changes)


def _of_change(one: str, other: str, cosine: float, verifier: Verifier | None) -> float:
    # The verifier reads a bounded piece of each, from a little before their first difference.
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    start = max(0, same - _READ_LENGTH // 4)
    one, other = (text[start : start + 10 * _READ_LENGTH] for text in (one, other))
    pair = Pair(one, tokenize(one), other, tokenize(other))
    numbers = [{token.text for token in extras if token.kind == "number"} - {"1", "1st"} for extras in pair.extras]
    if all(numbers) or guards.units(pair) or any(language.unreadable(side.tokens) for side in (pair.one, pair.other)):
        return 0.0
    verified = verifier.score(one[:_READ_LENGTH], other[:_READ_LENGTH]) if verifier else None
    if SequenceMatcher(None, pair.one.words, pair.other.words, autojunk=False).ratio() >= _EDITED:
        harmless = pair.same_content if verified is None else verified >= _LEAST_FOR_AN_EDIT
        return _MOST_IF_REWORDED * (harmless and not any(guard(pair) for guard in _GUARDS))
    return min(cosine + _VERIFIER_WEIGHT * ((verified or 0.0) - 0.1), _MOST_IF_REWORDED)
