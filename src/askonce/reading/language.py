"""Whether a text is English, and which other language it is in."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from askonce.core import budget
from askonce.reading import spelling
from askonce.reading.lexicon import FUNCTION_WORDS, IMPERATIVES, words
from askonce.reading.tokens import Token
from askonce.reading.words import normalised

# Those that the multilingual verifier was trained and measured on.
SUPPORTED = words("de es fr pt zh ja")
# Short texts in the major languages are often taken for these relatives of theirs.
_RARE_RELATIVES = words("an ext lij pcm wuu")
# In log-likelihood: the lead needed over English and the other supported languages, and the lag allowed behind others.
_LEAST_LEAD, _MOST_LAG = 3.0, 2.0
_SHORT_HAN_LENGTH = 8

# Small words of other languages in Latin script. A dictionary of English holds many of them.
_FOREIGN_GRAMMAR = words(
    """el la los las un una de del en que qué como cómo mi por para con sin es y se le les une des du est et je mon
    ma mes pas ne pour avec sans dans sur au il der die das den ein eine ich ist und nicht mein wie mit von zu het
    een ik mijn niet hoe wat van op di che non sono mio um uma não meu com em"""
)
_ALSO_FOREIGN = words("a i an in is was me do am as on no so to of we he her will also die")
_ONLY_ENGLISH = (FUNCTION_WORDS | IMPERATIVES) - _ALSO_FOREIGN - _FOREIGN_GRAMMAR


def unreadable(tokens: Sequence[Token]) -> str | None:
    """Why the guards cannot be trusted with this text; None if they can."""
    for token in tokens:
        for character in "" if token.text.isascii() else token.text:
            foreign_letter = character.isalpha() and not unicodedata.name(character, "").startswith("LATIN")
            if foreign_letter or (unicodedata.category(character) == "So" and character != "°"):
                return f"{character!r} is not English, nor plainly of another language that this profile knows"
    if seems_foreign(tokens):
        return "it does not seem to be English, nor plainly another language that this profile knows"
    return None


@lru_cache(maxsize=2048)
def identify(text: str) -> str | None:
    """The supported language that a text is plainly in, if any. No model here reads emoji."""
    if any(unicodedata.category(character) == "So" and character != "°" for character in text):
        return None
    identifier, least_lead = _identifier()
    ranked = [each for each in identifier.rank(f" {bare(text)} ") if each[0] not in _RARE_RELATIVES]
    (best, likelihood), (_, rival), *_ = (each for each in ranked if each[0] in SUPPORTED or each[0] == "en")
    plain = best in SUPPORTED and likelihood - rival >= least_lead and ranked[0][1] - likelihood <= _MOST_LAG
    return best if plain and not (best == "zh" and _may_be_japanese(bare(text))) else None


def bare(text: str) -> str:
    """Without case and punctuation."""
    return " ".join(re.findall(r"[\w']+", normalised(text).lower()))


def _may_be_japanese(text: str) -> bool:
    """A few kanji with no kana are taken for Chinese. Simplified Chinese would not be written with these."""
    japanese, simplified = (text.encode(each, "replace").count(b"?") == 0 for each in ("euc_jp", "gb2312"))
    return len(text) <= _SHORT_HAN_LENGTH and japanese and not simplified


@cache
@budget.loading()
def _identifier() -> tuple[Any, float]:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    if hasattr(LanguageIdentifier, "from_model_file"):
        return LanguageIdentifier.from_model_file(MODEL_FILE), _LEAST_LEAD
    # The last version for NumPy 1 has an older model, which more often takes one language for its neighbour.
    return LanguageIdentifier.from_pickled_model(MODEL_FILE), 4 * _LEAST_LEAD


def seems_foreign(tokens: Sequence[Token]) -> bool:
    spoken = [token for token in tokens if token.kind == "word"]
    # A word that may be a typo is half a sign of another language.
    strange = sum(0.5 if spelling.corrections(token.text) else 1 for token in spoken if not token.known)
    foreign = sum(token.text in _FOREIGN_GRAMMAR and not token.capitalised for token in spoken)
    english = sum(token.text in _ONLY_ENGLISH for token in spoken)
    if foreign > english and (foreign + strange > 1 or foreign * 4 >= len(spoken)):
        return True
    if english and not foreign:  # jargon, held together by English
        return strange > 0.6 * len(spoken) or (english * 8 < len(spoken) and strange > 0.3 * len(spoken))
    grammar = sum(token.text in FUNCTION_WORDS and len(token.text) > 1 for token in spoken)
    return strange > 0.4 * len(spoken) or (strange >= 1 and grammar * 6 < len(spoken) and strange > 0.15 * len(spoken))
