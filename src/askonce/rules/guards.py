"""Differences between two questions that a rule is sure of, and a model is bad at. Each returns its own, or None."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from askonce.reading.lexicon import CONJUNCTIONS, MONTHS, NEGATORS, PREPOSITIONS, WEEKDAYS, words
from askonce.reading.pair import Pair, Side, contrast
from askonce.reading.quantities import UNITS
from askonce.reading.tokens import Kind, Token
from askonce.reading.words import normalised

# Each spelling of a month or a day of the week, with the name that it stands for.
_DATES = {
    spelling: name
    for name in {*MONTHS, *WEEKDAYS} - {"may"}
    for spelling in {name, f"{name}s", name[:3]} - words("mar wed sat sun")
}
_BEFORE_MONTH = words("in of for since until by")

_SYNTAX = re.compile(r"[=<>{}\[\]|\\]|\w\((?!s\))|&&|^--?[A-Za-z]|^\$\w*[A-Za-z]|^(?:SELECT|FROM|WHERE)$")
_SYNTAX_MARGIN = 3
_SIZE_UNIT = re.compile(r"(?<![A-Za-z])(?:[KMGT]i?[bB](?:ps)?|[mM][WVA]|m[mM])\b")
_OTHER_WORD_IN_CAPITALS = words("us it who co polish turkey china")
_PARTICLES, _LIMITS = words("up down out off"), words("only except unless")
# Small words that say something of their own. Each class is one meaning.
_LINKS = words("of for to from by with in into on at about as via per 's and so then")
_TELLING = [
    *map(words, "what which,who whom,whose,when,where,why,how,was were did had,will,should,must".split(",")),
    *map(words, "he him his,she her hers,they them their,only,except".split(",")),
    *map(words, (PREPOSITIONS | CONJUNCTIONS) - _LINKS),
]
_SPEAKERS = (words("i me my mine we us our"), words("you your yours"))
_IDENTIFIER = re.compile(r"\b\w*(?:_|[a-z][A-Z]|\w[./]\w\w)[\w./]*(?<!\.)|`[^`]+`|\b[IVX]{2,}\b", re.ASCII)
# From two to twelve. "One" is as often an article.
_COUNTING = {
    "de": "zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
    "es": "dos tres cuatro cinco seis siete ocho nueve diez once doce",
    "fr": "deux trois quatre cinq six sept huit neuf dix onze douze",
    "pt": "dois|duas três quatro cinco seis sete oito nove dez onze doze",
    "zh": "二|两 三 四 五 六 七 八 九 十 十一 十二",
    "ja": "二 三 四 五 六 七 八 九 十 十一 十二",
}
_VALUES = {
    language: {word: str(value) for value, forms in enumerate(counting.split(), 2) for word in forms.split("|")}
    for language, counting in _COUNTING.items()
}
_NUMBER_OR_WORD = re.compile(r"(\d+(?:[.,:]\d+)*|(?!一[^十百千万])[一二两三四五六七八九十百千万]+)|([a-zà-ü]+)")


def numbers(pair: Pair) -> str | None:
    """Numbers and versions: "two" equals "2", and 3.1 does not equal 3.10."""
    return added_number(pair) if _is_sure(pair, "number") else None


def added_number(pair: Pair) -> str | None:
    return pair.differ(lambda side: (token.text for token in side.tokens if token.kind == "number"))


def units(pair: Pair) -> str | None:
    cased = [set(_SIZE_UNIT.findall(side.text)) for side in pair.sides]
    recased = cased[0] != cased[1] and len({frozenset(map(str.lower, each)) for each in cased}) == 1
    if recased and not (pair.one.text.isupper() or pair.other.text.isupper()):
        return contrast(*cased)  # Mb and MB
    # A unit may go unsaid on one side ("at 18"), but not be another.
    return pair.differ(_measured) if any(_measured(pair.one)) and any(_measured(pair.other)) else None


def dates(pair: Pair) -> str | None:
    """A freer rewording may name the days that the other calls the weekend, but may not name others."""
    one, other = (set(_dated(side)) for side in pair.sides)
    return added_date(pair) if pair.is_small_edit or (one and other) else None


def added_date(pair: Pair) -> str | None:
    return pair.differ(lambda side: set(_dated(side)))


def capitals(pair: Pair) -> str | None:
    """Case is form, save for the few words it turns into others, and then only if both writers use it."""
    if not all(side.text[:1].isupper() and any(t.raw.islower() for t in side.tokens) for side in pair.sides):
        return None
    one, other = (
        {t.text: t.raw for t in side.tokens if t.text in _OTHER_WORD_IN_CAPITALS and not t.opens_sentence}
        for side in pair.sides
    )
    differing = [word for word in one.keys() & other.keys() if one[word] != other[word]]
    return contrast(map(one.__getitem__, differing), map(other.__getitem__, differing)) if differing else None


def identifiers(pair: Pair) -> str | None:
    """Identifiers, paths, URLs, symbols and quoted text, letter for letter."""
    for a in pair.one.tokens:
        for b in pair.other.tokens if _has_inner_capital(a) else ():
            if a.text == b.text and a.raw != b.raw and _has_inner_capital(b):
                return contrast([a.raw], [b.raw])
    return added_identifier(pair) if _is_sure(pair, "literal") else None


def added_identifier(pair: Pair) -> str | None:
    return pair.differ(lambda side: (token.text for token in side.tokens if token.kind == "literal"))


def code(pair: Pair) -> str | None:
    """Around code that is not fenced, even small words, case and punctuation count."""
    if pair.one.text.replace(" ", "") == pair.other.text.replace(" ", "") and '"' not in pair.one.text:
        return None
    return pair.differ(_code_span)


def negation(pair: Pair) -> str | None:
    """The same number of negations, on the same words."""
    one, other = list(_negated(pair.one)), list(_negated(pair.other))
    shared = pair.one.stems & pair.other.stems
    targets = [{target.stem for _, target in side} & shared for side in (one, other)]
    if len(one) == len(other) and not (all(targets) and targets[0] != targets[1]):
        return None
    return contrast(*([" ".join(dict.fromkeys((a.text, b.text))) for a, b in side] for side in (one, other)))


def lookalikes(pair: Pair) -> str | None:
    """Two real words a letter apart, which a model that forgives typos takes for one: nitrite and nitrate."""
    one, other = ([t for t in side.without(rest.words) if t.is_content] for side, rest in pair.both_ways)
    if not (len(one) == len(other) == 1 and one[0].known and other[0].known):
        return None
    short, long = sorted((one[0].text, other[0].text), key=len)
    inflected = one[0].stem == other[0].stem and long != f"{short}e"
    alike = len(short) > 4 and not inflected and not _shortened(short).isdisjoint(_shortened(long))
    return contrast([one[0].text], [other[0].text]) if alike else None


def particles(pair: Pair) -> str | None:
    """Where next to nothing else differs, to zoom out is not to zoom, and "only" narrows a question."""
    telling = _LIMITS | (_PARTICLES if pair.same_content else frozenset())
    return pair.differ(lambda side: telling.intersection(side.words)) if pair.is_small_edit else None


def punctuation(pair: Pair) -> str | None:
    """A comma cuts a negation off from what follows: "no, refund it" is not "no refund"."""
    one, other = (
        {(a.text, b.text): b.after_break for a, b in pairwise(side.tokens) if a.text in ("no", "not") and b.is_content}
        for side in pair.sides
    )
    for both in sorted(one.keys() & other.keys()):
        if one[both] != other[both]:
            return contrast(*([(", " if side[both] else " ").join(both)] for side in (one, other)))
    return None


def small_words(pair: Pair) -> str | None:
    """Where little else differs, why is not when, was is not is, before is not after, and my is not your."""
    speakers = () if "how" in pair.one.words + pair.other.words else _SPEAKERS  # "how do I" is "how do you"
    telling, speaking = _own_words(pair, _TELLING), _own_words(pair, speakers)
    if pair.same_content and (pair.one.words[-1:] == ["do"]) != (pair.other.words[-1:] == ["do"]):
        return "only one asks what something does"  # at the end, "do" is no auxiliary
    found = telling if any(telling) else speaking if all(speaking) else None
    return contrast(*found) if found and (pair.same_content or all(found)) else None


def foreign_numbers(pair: Pair, language: str) -> str | None:
    def numbers_of(side: Side) -> Iterator[str]:
        for number, word in _NUMBER_OR_WORD.findall(normalised(side.text).lower()):
            if value := _VALUES[language].get(number or word, number):
                yield value

    return pair.differ(numbers_of)


def foreign_identifiers(pair: Pair) -> str | None:
    return pair.differ(lambda side: _IDENTIFIER.findall(side.text))


def _own_words(pair: Pair, classes: Sequence[frozenset[str]]) -> list[set[str]]:
    """Each side's words from the classes that the other side has no word of."""
    return [
        {word for each in classes if each.isdisjoint(rest.words) for word in each.intersection(side.words)}
        for side, rest in pair.both_ways
    ]


def _is_sure(pair: Pair, kind: Kind) -> bool:
    """A freer rewording may spell out what the other gives as a number or a symbol, but may not give another."""
    return pair.is_small_edit or all(any(token.kind == kind for token in extras) for extras in pair.extras)


def _measured(side: Side) -> Iterator[str]:
    for number, unit in pairwise(side.tokens):
        if number.kind == "number" and unit.text in UNITS:
            yield f"{number.text} {UNITS[unit.text]}"


def _dated(side: Side) -> Iterator[str]:
    yield from (_DATES[word] for word in side.words if word in _DATES)
    for before, word in pairwise(side.tokens):
        if word.text == "may" and (before.kind == "number" or before.text in _BEFORE_MONTH):
            yield "may"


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


def _negated(side: Side) -> Iterator[tuple[Token, Token]]:
    for at, token in enumerate(side.tokens):
        if token.text in NEGATORS and side.words[max(0, at - 1) :] != ["or", "not"]:
            yield token, next((later for later in side.tokens[at + 1 :] if later.is_content), token)


def _shortened(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(len(word) + 1)}
