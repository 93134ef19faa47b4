"""The text of a search: its terms, its identifiers, and signs that a related entry answers another question."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from askonce.core import words
from askonce.core.entry import Entry
from askonce.reading.lexicon import AUXILIARIES, FRAMING, FUNCTION_WORDS
from askonce.reading.words import stem

_MAX_TERMS, _MAX_LITERALS = 24, 8
_QUERY_LENGTH, _ENTRY_LENGTH = 4000, 40_000  # so much of each is read for terms
_PASSAGE_LENGTH, _PROMPT_LENGTH = 1000, 300
_STOP_WORDS = FUNCTION_WORDS | FRAMING

_WORD = re.compile(r"\w+(?:(?:[./:-]|::)\w+)*")
_NAME = r"_|[a-z][A-Z]|\w\w[./:]+\w\w"  # snake_case, camelCase, a.b or a/b
_CODE_NAME = re.compile(_NAME)
# Those, letters with digits, a long number, or a long run of capitals.
_IDENTIFIER = re.compile(rf"{_NAME}|[^\W\d]-?\d|\d[^\W\d]{{3}}|\d{{5}}|[A-Z]{{5}}")
_QUOTED = re.compile(r"`([^`\n]{2,200})`|\"([^\"\n]* [^\"\n]*)\"")
_VALUE = re.compile(r"(?<!\w)'[^'\n]*'")  # as error messages quote the value at fault
_MESSAGE = re.compile(r'"([^"\n]{12,300})"')
_PLACEHOLDER = re.compile(rf"{_VALUE.pattern}|\{{[^{{}}]*\}}|<[^<>]*>|%(?:\(\w+\))?[a-z]|\.\.\.")
_LEAST_MESSAGE_WORDS = 3
_CALL_ON_VARIABLE = re.compile(r"(?<![\w.])[a-z_]\w*\.(\w{4,})")
_METHOD = re.compile(r"\b[A-Z]\w*\.(\w+)")


class Query:
    """What a search is for."""

    def __init__(self, text: str) -> None:
        self.text, self._start = text, text[:_QUERY_LENGTH]
        self.plain = self._start.replace("`", "")

    @cached_property
    def terms(self) -> dict[str, str]:
        """Each term, with a word of the query that has it."""
        return dict(list({_term(word): word for word in _content_words(self._start)}.items())[:_MAX_TERMS])

    @cached_property
    def literals(self) -> list[str]:
        """What an entry may hold letter for letter: identifiers, quoted text, and the query as an error message."""
        listed = _WORD.findall(self._start)
        found = [word for word in listed if len(listed) == 1 or _IDENTIFIER.search(word)]
        found += ["".join(groups) for groups in _QUOTED.findall(self._start)]
        whole = [self._start.strip(" \n.?!\"'")] if len(self.terms) > 2 else []
        return [*list(dict.fromkeys(found))[:_MAX_LITERALS], *whole]

    @property
    def is_topic(self) -> bool:
        """Whether it only names a subject, as in "lost password", so that anything about that will do."""
        asks = "?" in self._start or not AUXILIARIES.isdisjoint(self._start.lower().split())
        return not (asks or _IDENTIFIER.search(self._start))

    def names_missing_from(self, text: str) -> bool:
        """Whether it names code that the text does not. A method is often written without its class."""
        names = filter(_CODE_NAME.search, _WORD.findall(_VALUE.sub("", self._start)))
        held = text.lower()
        return any(re.split(r"[./:]+", name)[-1].lower() not in held for name in names)

    def share_held_in_part(self, entry: Entry) -> float:
        """The share of it that is an error message which the entry quotes with other values, or a method that the
        entry names by its class, as `Context.forward` for `ctx.forward`."""
        text, asked = f"{entry.prompt}\n{entry.response[:_ENTRY_LENGTH]}", self._start.strip()
        fixed = (piece.strip(" .:()") for quoted in _MESSAGE.findall(text) for piece in _PLACEHOLDER.split(quoted))
        held = {piece for piece in fixed if len(piece.split()) >= _LEAST_MESSAGE_WORDS and piece in asked}
        if methods := set(_CALL_ON_VARIABLE.findall(asked)):
            held |= methods.intersection(_METHOD.findall(text))
        return min(1.0, sum(map(len, held)) / max(len(asked), 1))

    def resembles(self, prompt: str, held: Counter[str]) -> bool:
        """Whether it has the prompt's frame, so that a relevance score may overlook what sets the two apart."""
        asked, stored = self.terms.keys(), count_terms(prompt).keys()
        shared = len(asked & stored)
        only_frame = not (asked & held.keys()) - stored and 2 * shared >= len(asked)
        return bool(shared) and (only_frame or 2 * shared >= len(asked | stored))

    def passage(self, entry: Entry, weights: Mapping[str, float]) -> str:
        """The entry's prompt, and the stretch of its response that has most of the query."""
        response = entry.response[:_ENTRY_LENGTH]
        starts = range(0, max(1, len(response) - _PASSAGE_LENGTH // 2), _PASSAGE_LENGTH // 2)
        stretches = [response[start : start + _PASSAGE_LENGTH] for start in starts]

        def share(text: str) -> float:
            return sum(weights.get(term, 0) * count / (count + 1) for term, count in count_terms(text).items())

        best = max(stretches, key=share)
        return f"{entry.prompt[:_PROMPT_LENGTH]} {best}"


def count_terms(text: str) -> Counter[str]:
    return Counter(map(_term, _content_words(text[:_ENTRY_LENGTH])))


def _term(word: str) -> str:
    """`cookies` and `cookie` have the stems `cooky` and `cooki`."""
    stemmed = stem(word)
    return stemmed[:-1] + "i" if stemmed.endswith("y") else stemmed


def _content_words(text: str) -> list[str]:
    found = map(str.lower, words.WORD.findall(text) + words.pieces(text))
    return [word for word in found if word not in _STOP_WORDS and (len(word) > 1 or word.isdigit())]
