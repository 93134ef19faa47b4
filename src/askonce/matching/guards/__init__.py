"""Cheap, named checks on what embeddings flatten. Each returns the difference it found, or None."""

from collections.abc import Callable

from askonce.matching.guards import additions, asking, order, polarity, values
from askonce.matching.guards.pair import Pair

Guard = Callable[[Pair], str | None]

GUARDS: dict[str, Guard] = {
    "numbers": values.numbers,
    "units": values.units,
    "dates": values.dates,
    "identifiers": values.identifiers,
    "code": values.code,
    "negation": polarity.negation,
    "opposites": polarity.opposites,
    "comparatives": polarity.comparatives,
    "output": asking.output,
    "names": values.names,
    "capitals": values.capitals,
    "lookalikes": values.lookalikes,
    "punctuation": polarity.punctuation,
    "roles": order.roles,
    "order": order.order,
    "question": asking.question,
    "person": asking.person,
    "mood": asking.mood,
    "lists": additions.lists,
    "particles": additions.particles,
    "workings": additions.workings,
}

# What these find is often only wording, so they refuse unless the verifier is sure that the two agree.
DOUBTS: dict[str, Guard] = {
    "added name": values.added_name,
    "limits": polarity.limits,
    "angle": asking.angle,
    "qualifiers": asking.qualifiers,
}

# These see what tokens leave out, so they apply even when the tokens are equal.
ON_FORM = ("units", "identifiers", "code", "capitals", "punctuation")

ALL = GUARDS | DOUBTS

PARTICULARS = (
    "numbers", "units", "dates", "identifiers", "code", "negation", "opposites", "comparatives", "output",
    "added name", "roles", "order",
)  # fmt: skip
