"""Guards on the particulars of a question: numbers, units, dates, names, identifiers and code."""

import re
from collections.abc import Iterator
from itertools import pairwise

from askonce.matching.guards.axes import Axes
from askonce.matching.guards.pair import Pair, Side, contrast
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
_SIZE_UNIT = re.compile(r"\b\d*(?:[KMG]i?[bB](?:ps)?|[mM][WVA])\b")


def numbers(pair: Pair) -> str | None:
    """Numbers and versions: "two" equals "2", and 3.1 does not equal 3.10."""
    found = pair.differ(lambda side: (t.text for t in side.tokens if t.kind == "number" and t.text != "2nd"))
    return found or AMOUNTS.unequal(pair)


def units(pair: Pair) -> str | None:
    cased = [set(_SIZE_UNIT.findall(side.text)) for side in (pair.one, pair.other)]
    if all(cased) and cased[0] != cased[1] and not (pair.one.text.isupper() or pair.other.text.isupper()):
        return contrast(*cased)  # Mb and MB
    # A unit may go unsaid on one side ("at 18"), but not be another.
    measured = pair.differ(_measured) if any(_measured(pair.one)) and any(_measured(pair.other)) else None
    return measured or _MEASURES.opposed(pair) or _PERIODS.opposed(pair)


def dates(pair: Pair) -> str | None:
    return DATES.unequal(pair) or pair.differ(_month_of_may)


def names(pair: Pair) -> str | None:
    """A capitalised word, a lone letter, or any word the dictionary lacks, gave way to another word."""
    lettered = any(len(token.text) == 1 for extras in pair.extras for token in extras)  # a 5 is not a 5S
    return added_name(pair) if all(pair.extras) or lettered else None


def added_name(pair: Pair) -> str | None:
    one, other = ([token.raw for token in extras if _is_name(token)] for extras in pair.extras)
    return contrast(one, other) if one or other else None


def identifiers(pair: Pair) -> str | None:
    """Identifiers, paths, URLs, symbols and quoted text, letter for letter."""
    for a in pair.one.tokens:
        for b in pair.other.tokens if _has_inner_capital(a) else ():
            if a.text == b.text and a.raw != b.raw and _has_inner_capital(b):
                return contrast([a.raw], [b.raw])
    return pair.differ(lambda side: (token.text for token in side.tokens if token.kind == "literal"))


def code(pair: Pair) -> str | None:
    """Around code that is not fenced, even small words, case and punctuation count."""
    if pair.one.text.replace(" ", "") == pair.other.text.replace(" ", "") and '"' not in pair.one.text:
        return None
    return pair.differ(_code_span)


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
