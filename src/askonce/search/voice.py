"""Whether two wordings give things different roles, where one of them may be in the passive voice."""

from collections.abc import Sequence

from askonce.reading.lexicon import BE
from askonce.reading.pair import Pair
from askonce.reading.question import Question
from askonce.reading.tokens import Token
from askonce.rules import order


def roles_differ(one: Question, other: Question) -> bool:
    """The guards on order refuse any change of voice, so there the agent is compared instead."""
    verbs = [_participle(each.tokens) for each in (one, other)]
    if (verbs[0] is None) == (verbs[1] is None):
        pair = Pair(one.text, one.tokens, other.text, other.tokens)
        return bool(order.roles(pair) or order.order(pair))
    passive, active, at = (one, other, verbs[0]) if verbs[1] is None else (other, one, verbs[1])
    assert at is not None
    stems, verb = [token.stem for token in active.tokens], passive.tokens[at].stem
    # What the passive has before its verb is acted on, so the active must not have it there.
    patients = [token.stem for token in passive.tokens[:at] if token.is_content]
    return verb in stems and bool(patients) and patients[-1] in stems[: stems.index(verb)]


def _participle(tokens: Sequence[Token]) -> int | None:
    """Where the verb of a passive is."""
    for at, token in enumerate(tokens):
        inflected = token.is_content and token.text != token.stem and token.text.endswith(("ed", "en", "t", "wn", "de"))
        if inflected and any(each.text in BE for each in tokens[:at]):
            return at
    return None
