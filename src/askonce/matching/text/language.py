"""Whether a text is English, the one language that the guards and the verifier know."""

import unicodedata
from collections.abc import Sequence

from askonce.matching.text import spelling
from askonce.matching.text.lexicon import FUNCTION_WORDS, IMPERATIVES, words
from askonce.matching.text.tokens import Token

# Small words of other languages in Latin script. A dictionary of English holds many of them.
_FOREIGN_GRAMMAR = words(
    """el la los las un una de del en que qué como cómo mi por para con sin es y se le les une des du est et je mon
    ma mes pas ne pour avec sans dans sur au il der die das den ein eine ich ist und nicht mein wie mit von zu het
    een ik mijn niet hoe wat van op di che non sono mio um uma não meu com em"""
)
_ALSO_FOREIGN = words("a i an in is was me do am as on no so to of we he her will also die")


def unreadable(tokens: Sequence[Token]) -> str | None:
    """Why the guards cannot be trusted with this text; None if they can."""
    for token in tokens:
        for character in "" if token.text.isascii() else token.text:
            foreign_letter = character.isalpha() and not unicodedata.name(character, "").startswith("LATIN")
            if foreign_letter or (unicodedata.category(character) == "So" and character != "°"):
                return f"the guards and the verifier know only English, and cannot read {character!r}"
    if _seems_foreign([token for token in tokens if token.kind == "word"]):
        return "it does not seem to be English, the one language that the guards and the verifier know"
    return None


def _seems_foreign(spoken: list[Token]) -> bool:
    # A word that may be a typo is half a sign of another language.
    strange = sum(0.5 if spelling.corrections(token.text) else 1 for token in spoken if not token.known)
    foreign = sum(token.text in _FOREIGN_GRAMMAR and not token.capitalised for token in spoken)
    english = sum(
        token.text in FUNCTION_WORDS | IMPERATIVES and token.text not in _ALSO_FOREIGN | _FOREIGN_GRAMMAR
        for token in spoken
    )
    if foreign > english and (foreign + strange > 1 or foreign * 4 > len(spoken)):
        return True
    if english and not foreign:  # jargon, held together by English
        return strange > 0.6 * len(spoken) or (english * 8 < len(spoken) and strange > 0.3 * len(spoken))
    grammar = sum(token.text in FUNCTION_WORDS and len(token.text) > 1 for token in spoken)
    return strange > 0.4 * len(spoken) or (strange >= 1 and grammar * 6 < len(spoken) and strange > 0.15 * len(spoken))
