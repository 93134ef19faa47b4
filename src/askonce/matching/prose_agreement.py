"""How nearly two answers in prose say the same: 0 where they conflict, and about 1 where they agree."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import TYPE_CHECKING

from askonce.matching.guards import ALL
from askonce.matching.guards.pair import Pair
from askonce.matching.operator_key import operator_key
from askonce.matching.reading import form_of
from askonce.matching.text import language, layout
from askonce.matching.text.stems import stem
from askonce.matching.text.tokens import Token, tokenize

if TYPE_CHECKING:
    from askonce.matching.embedder import Embedder
    from askonce.matching.verifier import Verifier

_READ_LENGTH = 4000
_VERIFIED_TOKENS = 100
_UNRELATED = 0.35
_ENTAILMENT_WEIGHT, _CONTRADICTION_WEIGHT, _OVERLAP_WEIGHT = 0.3, 0.15, 0.3
_MOST_IF_REWORDED = 0.9
_SURE_CONTRADICTION = 0.97
# Texts that share this much of their wording differ on purpose where they differ.
_EDITED, _EDIT_ENTAILMENT, _EDIT_CONTEXT = 0.65, 0.85, 4
_EDIT_GUARDS = (
    "numbers",
    "units",
    "dates",
    "identifiers",
    "negation",
    "opposites",
    "comparatives",
    "added name",
    "roles",
    "qualifiers",
)
_VERDICT = re.compile(r"\W*(yes|no)\b\s*(?:[,.!:;—-]|$)", re.IGNORECASE)
_FENCED = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)

Tokens = tuple[Token, ...]


def score(one: str, other: str, embedder: "Embedder", verifier: "Verifier | None") -> float:
    if _in_form(one) == _in_form(other):
        return 1.0
    verdicts = [found[1].lower() for found in map(_VERDICT.match, (one, other)) if found]
    programs = [["".join(block.split()) for block in _FENCED.findall(text)] for text in (one, other)]
    # Whether two different programs do the same is beyond these models.
    if len(set(verdicts)) > 1 or programs[0] != programs[1] or (cosine := embedder.cosine(one, other)) < _UNRELATED:
        return 0.0
    one, other = _where_they_part(one, other)
    pair = Pair(one, tokenize(one), other, tokenize(other))
    if any(language.unreadable(side.tokens) for side in (pair.one, pair.other)) or _particulars_clash(pair):
        return 0.0
    edits = SequenceMatcher(None, pair.one.words, pair.other.words, autojunk=False)
    if edits.ratio() >= _EDITED:
        return (1.0 if pair.same_content else _MOST_IF_REWORDED) * _edits_are_harmless(pair, edits, verifier)

    entailment, contradiction = (0.3, 0.0) if verifier is None else _infer(verifier, pair.one.tokens, pair.other.tokens)
    if contradiction >= _SURE_CONTRADICTION:
        return 0.0
    ours, theirs = ({token.stem for token in side.tokens if token.is_content} for side in (pair.one, pair.other))
    overlap = 2 * len(ours & theirs) / max(1, len(ours) + len(theirs))
    weighed = (
        cosine + _ENTAILMENT_WEIGHT * entailment - _CONTRADICTION_WEIGHT * contradiction + _OVERLAP_WEIGHT * overlap
    )
    return min(weighed, _MOST_IF_REWORDED)


def _in_form(text: str) -> list[str]:
    return [layout.without_form(word) for word in layout.prose_words(text)]


def _where_they_part(one: str, other: str) -> tuple[str, str]:
    """A bounded piece of each, from a little before their first difference."""
    same = next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    start = max(0, same - _READ_LENGTH // 4)
    return one[start : start + _READ_LENGTH], other[start : start + _READ_LENGTH]


def _particulars_clash(pair: Pair) -> bool:
    """Each gives a number, unit or name that the other lacks, or one undoes the other's action."""
    kinds = [
        {"name" if token.capitalised else token.kind for token in extras if token.text not in ("1", "1st")}
        for extras in pair.extras
    ]
    ours, theirs = ({token.stem for token in extras} for extras in pair.extras)
    undone = {stem(token.text[2:]) for extras in pair.extras for token in extras if token.text.startswith("un")}
    return bool((kinds[0] & kinds[1]) - {"word"} or ALL["units"](pair) or (undone & (ours | theirs) & _actions(pair)))


def _actions(pair: Pair) -> set[str]:
    return {stem(action) for side in (pair.one, pair.other) for action in operator_key(side.tokens).actions}


def _edits_are_harmless(pair: Pair, edits: "SequenceMatcher[str]", verifier: "Verifier | None") -> bool:
    if any(ALL[name](pair) for name in _EDIT_GUARDS) or pair.differ(lambda side: operator_key(side.tokens).actions):
        return False
    if pair.same_content:
        return not ALL["order"](pair)
    return verifier is not None and all(
        _infer(verifier, ours, theirs)[0] >= _EDIT_ENTAILMENT for ours, theirs in _changed_passages(pair, edits)
    )


def _changed_passages(pair: Pair, edits: "SequenceMatcher[str]") -> Iterator[tuple[Tokens, Tokens]]:
    for group in edits.get_grouped_opcodes(_EDIT_CONTEXT):
        ours, theirs = pair.one.tokens[group[0][1] : group[-1][2]], pair.other.tokens[group[0][3] : group[-1][4]]
        if form_of(ours) != form_of(theirs):
            yield ours, theirs


def _infer(verifier: "Verifier", one: Tokens, other: Tokens) -> tuple[float, float]:
    texts = (
        "".join(
            (". " if token.opens_sentence else " ") * bool(at) + token.text
            for at, token in enumerate(side[:_VERIFIED_TOKENS])
        )
        + "."
        for side in (one, other)
    )
    return verifier.infer(*texts)
