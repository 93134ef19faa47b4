"""One wording for the many ways to ask how to do something.

The verifier takes "how do you" and "how do I" for a contradiction, and "the best way to" for a narrower question.
"""

import re

from askonce.matching.guards.pair import Tokens

_HOW_TO = re.compile(
    r"how (?:do|does|can|could|should|would) (?P<who>i|you|we|one) "
    r"|how to "
    r"|(?:what|which) (?:is|are) (?:some of )?(?:(?:the|a|some) )?(?:best |good )?ways? to "
)
_PLAIN = ("how", "do", "i")
_OWN = {"you": {"you": "i", "your": "my"}, "we": {"we": "i", "our": "my"}}
_LONGEST_OPENING = 8


def opened_alike(one: Tokens, other: Tokens) -> tuple[Tokens, Tokens]:
    """Both as "how do I", if both ask how. Rewording only one of them would push the two apart."""
    plain_one, plain_other = _as_how_do_i(one), _as_how_do_i(other)
    return (plain_one, plain_other) if plain_one and plain_other else (one, other)


def _as_how_do_i(tokens: Tokens) -> Tokens | None:
    opening = _HOW_TO.match("".join(f"{token.text} " for token in tokens[:_LONGEST_OPENING]))
    if opening is None:
        return None
    own, rest = _OWN.get(opening["who"], {}), tokens[opening[0].count(" ") :]
    return (
        *map(tokens[0].respelled, _PLAIN),
        *(token.respelled(own[token.text]) if token.text in own else token for token in rest),
    )
