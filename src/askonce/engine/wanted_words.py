"""The words of an operator's search, found in the text itself: an index of words knows no Chinese and no passages."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from askonce.core.errors import InvalidInputError

MAX_TERMS = 64
_BEFORE, _LENGTH = 40, 240  # of a passage

_TERM = re.compile(r'["“”„]([^"“”„]+)["“”„]|(\S+)')
_PIECE = re.compile(r"\d+|[^\W\d_]+|[^\s_*-]")
_GAP = r"[\s_*-]"  # "30 days", "30-day" and "**30** days" are written alike
_PUNCTUATION = "\"'“”„.,;:!?()。、؟"
# Unicode does not decompose a letter with a stroke or a hook, but names it after the plain one.
_VARIANT = re.compile(r" WITH .*| (?:BAR|WASLA)$|(?:DOTLESS|BARRED) ")
# The combining classes that are spelling, and never left out: kana's voicing, viramas and the vowels of South Asia.
_SPELLING = frozenset({0, 8, 9, 84, 91, 103, 118, 129, 130, 132})
_UNREAD = re.compile("TATWEEL|VARIATION SELECTOR")
# From here on, scripts join words or their particles without a space.
_FIRST_UNSPACED = "\u0590"
_LETTER = rf"[^\W\d_{_FIRST_UNSPACED}-\U0010ffff]"
_SHORTEST_STEM = 3

Runs = list[tuple[str, bool]]  # pieces of a text, and whether each is wanted


class WantedWords:
    """Words and quoted phrases, all of which must occur. Case, marks and the ending of a word do not count."""

    def __init__(self, text: str) -> None:
        given = [phrase or word.strip(_PUNCTUATION) or word for phrase, word in _TERM.findall(_folded(text))]
        if text.strip() and not given:  # or it would find everything
            raise InvalidInputError("a search must have a word, and this one has only marks")
        terms = [_PIECE.findall(each) or [each] for each in given]
        if sum(map(len, terms)) > MAX_TERMS * 8 or len(terms) > MAX_TERMS:
            raise InvalidInputError(f"a search can have up to {MAX_TERMS} words")
        self._stems = [_stem(piece) for pieces in terms for piece in pieces]
        self._terms = [re.compile(_pattern(pieces)) for pieces in terms]
        self._in_a_row = re.compile(_pattern([piece for pieces in terms for piece in pieces]))
        self._any = re.compile("|".join(each.pattern for each in (self._in_a_row, *self._terms)))

    def rank(self, texts: Sequence[str]) -> int:
        """2 if the words stand in a row, 1 if they all occur, or else 0."""
        text = _folded("\0".join(texts))
        if not all(map(text.__contains__, self._stems)):  # far quicker than the patterns
            return 0
        return 2 if self._in_a_row.search(text) else int(all(term.search(text) for term in self._terms))

    def share_in(self, text: str) -> int:
        """To choose among the texts of one entry."""
        text = _folded(text)
        return sum(bool(each.search(text)) for each in (self._in_a_row, *self._terms))

    def passage(self, text: str) -> Runs:
        """The text as it is, around the best match or else from its start."""
        folded = _folded(text) if self._terms else ""
        found = self._in_a_row.search(folded) or self._any.search(folded)
        # Where each character ends in the folded text.
        ends = list(accumulate(len(_FOLDS[ord(each)]) for each in text)) if found else []
        first = bisect_right(ends, found.start()) if found else 0
        start = max(0, first - _BEFORE)
        if start and (space := text.find(" ", start, first)) >= 0:
            start = space + 1
        runs, at, stop = [("…" * (start > 0), False)], start, start + _LENGTH
        for each in self._any.finditer(folded, ends[start - 1] if start else 0) if found else ():
            if (begin := max(at, bisect_right(ends, each.start()))) >= stop:
                break
            end = min(stop, bisect_right(ends, ends[bisect_left(ends, each.end())]))  # with its last letter's marks
            runs += [(text[at:begin], False), (text[begin:end], True)]
            at = end
        runs.append((text[at:stop] + "…" * (stop < len(text)), False))
        return [run for run in runs if run[0]]


class _Folds(dict[int, str]):
    """What each character counts as, worked out from Unicode's data when it is first met."""

    def __missing__(self, code: int) -> str:
        apart = "_" * (unicodedata.category(chr(code)) == "No")  # 10² is not 102
        self[code] = apart + "".join(map(_plain, unicodedata.normalize("NFKD", chr(code))))
        return self[code]


_FOLDS = _Folds()


def _folded(text: str) -> str:
    return text.lower() if text.isascii() else text.translate(_FOLDS)


def _plain(character: str) -> str:
    kind, name = unicodedata.category(character), unicodedata.name(character, "")
    if kind == "Cf" or unicodedata.combining(character) not in _SPELLING or _UNREAD.search(name):
        return ""
    if kind == "Nd":
        return str(int(character))
    if kind.startswith("L"):
        with suppress(KeyError):
            character = unicodedata.lookup(_VARIANT.sub("", name))
    return "-" if kind == "Pd" else character.casefold()


def _stem(word: str) -> str:
    """Without an English plural ending, or the `y` that one replaces."""
    stem = re.sub(r"(?:ies|(?<=[^aeou])y|(?<=[sxh])es|(?<!s)s)$", "", word)
    return stem if len(stem) > _SHORTEST_STEM or (word == f"{stem}s" and len(stem) == _SHORTEST_STEM) else word


def _pattern(pieces: Sequence[str]) -> str:
    return f"{_GAP}{{0,4}}".join(map(_piece_pattern, pieces)) or "(?!)"


def _piece_pattern(piece: str) -> str:
    if piece.isdecimal():  # 30 is not in 300
        return rf"(?<!\d){piece}(?!\d)"
    if not piece.isalpha() or piece[0] >= _FIRST_UNSPACED:
        return re.escape(piece)
    ending = f"{_LETTER}*+" if len(piece) >= _SHORTEST_STEM else rf"(?!{_LETTER})"
    return f"(?<!{_LETTER}){_stem(piece)}{ending}"
