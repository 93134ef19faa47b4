"""Guards on what is wanted: the kind of question, about whom, when, how narrowly, and in what shape."""

import re

from askonce.matching.guards.axes import Axes
from askonce.matching.guards.pair import Pair, Side, contrast
from askonce.matching.text.lexicon import AUXILIARIES, BE, PREPOSITIONS, QUESTION_WORDS, words

_SYNONYMS = {
    "which": "what",
    "whom": "who",
    "what time": "when",
    "what date": "when",
    "what day": "when",
    "how come": "why",
    "how many": "how much",
    "how soon": "how long",
    "how quickly": "how long",
    "how fast": "how long",
}
_DEGREES = words("much long often far old big")
_POLITE = re.compile(
    r"(?:can|could|would|will|do) you (?!have|offer|accept|charge|support|sell)|(?:can|could|may) i (?:ask|know)"
)

_ASKS_HOW = re.compile(
    r"(?:\w+ ){0,4}?(?:what (?:is|are)|is there) (?:\w+ ){0,5}ways? (?:to|of|i|for|that) "
    r"|what (?:can|should|do) (?:i|you) (?:(?:have|need) to )?do to "
    r"|what (?:is it like|does it feel like) "
)

_PERSONS = Axes(
    "i me my mine we us our / you your yours / he him his / she her hers / they them their", inflected=False
)
# "How long will it take" is "how long does it take", but who will be king is not who is.
_TENSES = Axes("was were did had / is are am do does has have will; is are am / will", inflected=False)
_MODALS = Axes("can could may able possible / should ought / must need", inflected=False)

_LANGUAGES = """english french spanish german italian portuguese dutch russian chinese mandarin cantonese japanese
    korean arabic hindi bengali urdu turkish swedish norwegian danish finnish greek hebrew latin vietnamese indonesian
    ukrainian thai czech hungarian romanian persian swahili tamil
    python java javascript typescript rust ruby php perl swift kotlin scala haskell bash powershell sql matlab"""
FORMATS = Axes(
    " / ".join(_LANGUAGES.split())
    + """; json / xml / yaml / csv / html / markdown / latex / pdf / bullet bulleted / paragraph / sentence / diagram /
    poem / haiku / sonnet / limerick / rhyme / essay / tweet / song / story / joke / example;
    brief briefly concise concisely / detail detailed thorough thoroughly depth / simple simply layman /
    formal formally / casual casually informal / polite politely / funny humorous"""
)
_SHAPE = re.compile(r"\b(?:as|in|into) (?:a |an )?(table|list|chart|graph|email|letter|code|steps)\b|\bstep by step\b")


def question(pair: Pair) -> str | None:
    """Why is not when, and "can I" is not "how do I"."""
    one, other = _asked(pair.one), _asked(pair.other)
    # "What" stands in for the others given a noun to lean on: what is the reason, the price.
    pointed = not (one | other) & {"what", "whether"} and not (one <= other or other <= one)
    return angle(pair) if pair.same_content or pointed else None


def angle(pair: Pair) -> str | None:
    """The question words differ at all."""
    one, other = _asked(pair.one), _asked(pair.other)
    return contrast(one, other) if one and other and one != other else None


def person(pair: Pair) -> str | None:
    """My name is not your name. "How do I" is "how do you", though."""
    impersonal = any("how" in side.words or _POLITE.match(" ".join(side.words)) for side in (pair.one, pair.other))
    generic = impersonal and not words("he him his she her hers") & {*pair.one.words, *pair.other.words}
    if pair.same_content and pair.one.words[:1] == pair.other.words[:1] == ["who"]:
        one, other = (words("i me we us").intersection(side.words) for side in (pair.one, pair.other))
        if one | other in ({"i", "me"}, {"we", "us"}) and one.isdisjoint(other):
            return contrast(one, other)  # who owes me, and who do I owe
    # In "how do you clean your oven", the oven is anyone's.
    anyone = any(side.words[:3:2] == ["how", "you"] for side in (pair.one, pair.other)) and generic
    return (None if anyone else _owners(pair)) or (
        _PERSONS.opposed(pair) if pair.same_content and not generic else None
    )


def mood(pair: Pair) -> str | None:
    """Where nothing else differs, was is not is, and can is not must."""
    if not pair.same_content:
        return None
    asks_whether = _asked(pair.one) == _asked(pair.other) == {"whether"}
    return _TENSES.opposed(pair) or (_MODALS.opposed(pair) if asks_whether else None)


def qualifiers(pair: Pair) -> str | None:
    """One question is the other narrowed down: by an added modifier, phrase or circumstance."""
    for side, _, added in pair.covering():
        for at, token in enumerate(side.tokens):
            if token in added and _narrows(side, at):
                return contrast([token.text], [])
    return None


def output(pair: Pair) -> str | None:
    """The language, format, length or tone that the answer is to have."""
    return FORMATS.unequal(pair) or pair.differ(
        lambda side: {m[1] or m[0] for m in _SHAPE.finditer(" ".join(side.words))}
    )


def _asked(side: Side) -> set[str]:
    if _ASKS_HOW.match(" ".join(side.words)):
        return {"how"}
    kinds = set()
    for at, word in enumerate(side.words):
        phrase = " ".join(side.words[at : at + 2])
        # Later in a clause, these mostly join clauses: "the fee when I pay", "people who code".
        leads = (
            not at or side.tokens[at].after_break or side.words[at - 1] in PREPOSITIONS | words("and me know explain")
        )
        if word in QUESTION_WORDS and (leads or word in ("how", "why", "what")):
            degree = word == "how" and phrase[4:] in _DEGREES
            kinds.add(_SYNONYMS.get(phrase) or (phrase if degree else _SYNONYMS.get(word, word)))
    if not kinds and side.words[:1] and side.words[0] in AUXILIARIES and not _POLITE.match(" ".join(side.words)):
        kinds.add("whether")
    return kinds


def _owners(pair: Pair) -> str | None:
    one, other = (
        {
            noun.stem: owner
            for owner, noun in zip(side.words, side.tokens[1:], strict=False)
            if owner in words("my your his her their")
        }
        for side in (pair.one, pair.other)
    )
    for noun in sorted(one.keys() & other.keys()):
        if one[noun] != other[noun]:
            return contrast([f"{one[noun]} {noun}"], [f"{other[noun]} {noun}"])
    return None


def _narrows(side: Side, at: int) -> bool:
    """Whether the word is anything but a verb, which mostly retells the occasion for asking."""
    before = side.words[at - 1] if at else ""
    return before in BE or not (before in AUXILIARIES or before in words("i we you to"))
