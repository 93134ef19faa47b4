"""Guards on the particulars of a question: numbers, units, dates, names, identifiers and code."""

import re
from collections.abc import Iterator
from itertools import pairwise

from askonce.matching.guards.axes import Axes
from askonce.matching.guards.pair import Pair, Side, contrast
from askonce.matching.guards.places import PLACES
from askonce.matching.text.lexicon import ARTICLES, words
from askonce.matching.text.quantities import UNITS
from askonce.matching.text.tokens import Token

AMOUNTS = Axes("half / quarter / double twice / triple thrice / dozen / second 2nd", inflected=False)
DATES = Axes(
    """
    january jan / february feb / march / april apr / june jun / july jul / august aug / september sep sept /
    october oct / november nov / december dec;
    monday mon / tuesday tue tues / wednesday / thursday thu thurs / friday fri / saturday / sunday / weekend / weekday;
    spring / summer / autumn / winter; morning / noon midday / afternoon / evening / night / midnight
    """
)
_PERIODS = Axes("hour hourly / day daily / week weekly / month monthly / quarterly / year yearly annual annually")
_MEASURES = Axes(" / ".join(sorted({unit for unit in UNITS.values() if unit not in ("am", "second", "stone", "bit")})))

_SYNTAX = re.compile(r"[=<>{}\[\]|\\]|\w\((?!s\))|&&|^--?[A-Za-z]|^\$\w*[A-Za-z]|^(?:SELECT|FROM|WHERE)$")
_SYNTAX_MARGIN = 3
_FEW_DIFFERENCES = 3
_SIZE_UNIT = re.compile(r"(?<![A-Za-z])(?:[KMGT]i?[bB](?:ps)?|[mM][WVA]|m[mM])\b")
_OTHER_WORD_IN_CAPITALS = words("us it who co polish turkey china")
_KEYWORDS = words("for while if with do let get where in and or not")
_TAKES_KEYWORD = words("loop statement clause keyword block operator request method")


def numbers(pair: Pair) -> str | None:
    """Numbers and versions: "two" equals "2", and 3.1 does not equal 3.10."""
    found = pair.differ(lambda side: (t.text for t in side.tokens if t.kind == "number" and t.text != "2nd"))
    return found or AMOUNTS.unequal(pair)


def units(pair: Pair) -> str | None:
    cased = [set(_SIZE_UNIT.findall(side.text)) for side in (pair.one, pair.other)]
    recased = cased[0] != cased[1] and len({frozenset(map(str.lower, each)) for each in cased}) == 1
    if recased and not (pair.one.text.isupper() or pair.other.text.isupper()):
        return contrast(*cased)  # Mb and MB
    # A unit may go unsaid on one side ("at 18"), but not be another.
    measured = pair.differ(_measured) if any(_measured(pair.one)) and any(_measured(pair.other)) else None
    return measured or _MEASURES.opposed(pair) or _PERIODS.opposed(pair)


def dates(pair: Pair) -> str | None:
    return DATES.unequal(pair) or pair.differ(_month_of_may)


def names(pair: Pair) -> str | None:
    """A capitalised word, a lone letter, or any word the dictionary lacks, gave way to another word."""
    lettered = any(len(token.text) == 1 for extras in pair.extras for token in extras)  # a 5 is not a 5S
    return (added_name(pair) if all(pair.extras) or lettered else None) or PLACES.opposed(pair)


def capitals(pair: Pair) -> str | None:
    """Case is form, save for the few words it turns into others, and then only if both writers use it."""
    if not all(
        side.text[:1].isupper() and any(t.raw.islower() for t in side.tokens) for side in (pair.one, pair.other)
    ):
        return None
    one, other = (
        {t.text: t.raw for t in side.tokens if t.text in _OTHER_WORD_IN_CAPITALS and not t.opens_sentence}
        for side in (pair.one, pair.other)
    )
    differing = [word for word in one.keys() & other.keys() if one[word] != other[word]]
    return contrast(map(one.__getitem__, differing), map(other.__getitem__, differing)) if differing else None


def lookalikes(pair: Pair) -> str | None:
    """Two real words a letter apart, which the models take for one: nitrite and nitrate, plan and plane."""
    one, other = (
        {t.text: t.stem for t in side.tokens if t.kind == "word" and t.is_content and t.text not in rest.words}
        for side, rest in pair.both_ways
    )
    if len(one) + len(other) > _FEW_DIFFERENCES:
        return None  # among many differences, a rhyme is chance
    for a in one:
        for b in other:
            if a + "e" == b or b + "e" == a or (one[a] != other[b] and _one_letter_changed(a, b)):
                return contrast([a], [b])
    return None


def added_name(pair: Pair) -> str | None:
    one, other = ([token.raw for token in extras if _is_name(token)] for extras in pair.extras)
    return contrast(one, other) if one or other else None


def identifiers(pair: Pair) -> str | None:
    """Identifiers, paths, URLs, symbols and quoted text, letter for letter."""
    for a in pair.one.tokens:
        for b in pair.other.tokens if _has_inner_capital(a) else ():
            if a.text == b.text and a.raw != b.raw and _has_inner_capital(b):
                return contrast([a.raw], [b.raw])
    return pair.differ(lambda side: (t.text for t in side.tokens if t.kind == "literal")) or _other_keyword(pair)


def code(pair: Pair) -> str | None:
    """Around code that is not fenced, even small words, case and punctuation count."""
    if pair.one.text.replace(" ", "") == pair.other.text.replace(" ", "") and '"' not in pair.one.text:
        return None
    return pair.differ(_code_span)


def _one_letter_changed(word: str, other: str) -> bool:
    word, other = sorted((word, other), key=len)
    if len(word) > 3 and other[:-1] == word:
        return other[-1] not in "dlnrsty"  # mute and mutex; those letters only derive a word
    if len(word) != len(other) or len(word) < 4:
        return False
    changes = [{a, b} for a, b in zip(word, other, strict=True) if a != b]
    return len(changes) == 1 and not changes[0] <= set("csz")  # licence and license


def _other_keyword(pair: Pair) -> str | None:
    """A small word that names a construct (a for loop, a get request) is missing from the other."""
    for side, rest in pair.both_ways:
        for (article, word), (_, noun) in pairwise(pairwise(side.words)):
            if article in ARTICLES and word in _KEYWORDS and noun in _TAKES_KEYWORD and word not in rest.words:
                return contrast([f"{word} {noun}"], [])
    return None


def _measured(side: Side) -> Iterator[str]:
    for number, unit in pairwise(side.tokens):
        if number.kind == "number" and unit.text in UNITS:
            yield f"{number.text} {UNITS[unit.text]}"


def _month_of_may(side: Side) -> Iterator[str]:
    for before, word in pairwise(side.tokens):
        if word.text == "may" and (
            before.kind == "number" or before.text in ("in", "of", "for", "since", "until", "by")
        ):
            yield "may"


def _is_name(token: Token) -> bool:
    return token.kind == "word" and (token.capitalised or not token.known or len(token.text) == 1)


def _has_inner_capital(token: Token) -> bool:
    return token.kind == "word" and not token.raw.isupper() and token.raw[1:] != token.raw[1:].lower()


def _code_span(side: Side) -> list[str]:
    chunks = side.text.rstrip("?. ").split()
    marked = [at for at, chunk in enumerate(chunks) if _SYNTAX.search(chunk) and "://" not in chunk]
    if not marked:
        return []
    start = max(0, marked[0] - (_SYNTAX_MARGIN if len(chunks[marked[0]]) <= 3 or chunks[marked[0]][0] == "-" else 0))
    span = chunks[start : marked[-1] + 1 + _SYNTAX_MARGIN]
    return [" ".join([span[0].lower() if start == 0 < marked[0] else span[0], *span[1:]])]
