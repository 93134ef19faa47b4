"""Guards on a small addition that asks for something else, and that the verifier reads as no change."""

import re
from itertools import pairwise

from askonce.matching.guards.pair import Pair, Side, contrast
from askonce.matching.text.lexicon import DETERMINERS, words

_JOINING = words("and or")
_PARTICLES = words("up down out off")
_ASKS_WORKINGS = re.compile(r"what do(?:es)? (?!i |you |we ).+ do|how do(?:es)? .+ work")
_ASKS_DEFINITION = re.compile(r"what (?:is|are) ")


def lists(pair: Pair) -> str | None:
    """One list is the other with a further item: A and B is not A, B and C."""
    for side, rest, added in pair.covering():
        if added and len(joints := _joints(side)) > len(_joints(rest)):
            for token in added:
                if any(token.stem in beside for beside in joints):
                    return contrast([token.text], [])
    return None


def particles(pair: Pair) -> str | None:
    """Where nothing else differs, to zoom out is not to zoom."""
    if not pair.same_content:
        return None
    one, other = (
        {word for word, after in pairwise([*side.words, ""]) if word in _PARTICLES and after != "of"} - {*rest.words}
        for side, rest in pair.both_ways
    )
    return contrast(one, other) if one or other else None


def workings(pair: Pair) -> str | None:
    """What a thing is, is not what it does or how it works."""
    for side, rest, _ in pair.covering():
        acts = _ASKS_WORKINGS.fullmatch(" ".join(side.words)) and side.tokens[-1].stem not in rest.stems
        if acts and _ASKS_DEFINITION.match(" ".join(rest.words)):
            return contrast([f"{side.words[0]} … {side.words[-1]}"], [" ".join(rest.words[:2])])
    return None


def _joints(side: Side) -> list[set[str]]:
    """The words on either side of each "and", "or", and comma that one of those follows."""
    kept = [(at, token) for at, token in enumerate(side.tokens) if token.text not in DETERMINERS]
    last = max((at for at, token in kept if token.text in _JOINING), default=0)
    joints: list[set[str]] = []
    for (at, left), (next_at, right) in pairwise(kept):
        first = side.tokens[at + 1]
        if left.text in _JOINING and joints:
            joints[-1].add(right.stem)
        elif right.text in _JOINING or (first.after_break and not first.opens_sentence and next_at < last):
            joints.append({left.stem, right.stem})
    return joints
