"""What an entry keeps about the text around its question."""

import json
from functools import lru_cache
from typing import NamedTuple


class Turn(NamedTuple):
    """An earlier turn of a conversation that has content."""

    role: str  # "user", "assistant", or "other" for tools, images and later system text
    digest: str
    text: str = ""  # empty where it is not kept
    unrelated: bool = False  # part of the stored format, and no longer read


class Passage(NamedTuple):
    """A retrieved passage, without its text."""

    digest: str
    sketch: tuple[int, ...] = ()  # this and the next are part of the stored format, and no longer read
    used: bool = True


class Context(NamedTuple):
    """An entry's surroundings. It is stored and exported as JSON, so these names are format."""

    question: str = ""  # empty where that is the whole prompt
    groups: tuple[str, ...] = ()  # the params of each further key under which it is found by meaning
    turns: tuple[Turn, ...] = ()
    passages: tuple[Passage, ...] = ()
    cites_positions: bool = False
    # The words that the answer took from text outside the match. The asker must have sent them too.
    details: tuple[str, ...] = ()
    # Within a scope, the answer's words that its request lacked. Instructions that hold one may bear on the answer.
    unprompted: tuple[str, ...] = ()
    schema: str = ""  # as JSON: what the request demands of its answer, and so of a correction. `null` for nothing
    why_exact: str = ""  # why the answer is for this very request only, where the request alone does not say so

    def packed(self) -> str:
        kept = {name: value for name, value in self._asdict().items() if value}
        return json.dumps(kept, separators=(",", ":")) if kept else ""


@lru_cache(maxsize=256)
def unpack(packed: str) -> Context:
    """Raises ValueError or TypeError for what `packed` did not write."""
    found = Context(**json.loads(packed or "{}"))
    return Context(
        _text(found.question),
        tuple(map(_text, found.groups)),
        tuple(Turn(_text(role), _text(name), _text(text), bool(aside)) for role, name, text, aside in found.turns),
        tuple(Passage(_text(name), tuple(map(int, sketch)), bool(used)) for name, sketch, used in found.passages),
        bool(found.cites_positions),
        tuple(map(_text, found.details)),
        tuple(map(_text, found.unprompted)),
        _text(found.schema),
        _text(found.why_exact),
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("text was expected")
    return value
