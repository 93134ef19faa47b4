"""The text of a search: its terms, its identifiers, and the part of an entry that bears on it."""

import re
import textwrap
from collections import Counter
from functools import cached_property

from askonce.core import words
from askonce.core.entry import Entry
from askonce.reading.lexicon import FRAMING, FUNCTION_WORDS
from askonce.reading.words import sentences, stem

_MAX_TERMS, _MAX_LITERALS = 24, 8
_QUERY_LENGTH, _ENTRY_LENGTH = 4000, 40_000  # so much of each is read for terms
_PASSAGE_LENGTH, _PROMPT_LENGTH, _SENTENCE_LENGTH, _LEAST_ROOM = 560, 200, 280, 20
_STOP_WORDS = FUNCTION_WORDS | FRAMING
_LAST_LATIN = "\u024f"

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

    @cached_property
    def in_another_script(self) -> bool:
        """Whether most of its letters are not Latin."""
        letters = list(filter(str.isalpha, self._start))
        return 2 * sum(each > _LAST_LATIN for each in letters) > len(letters)

    def names_missing_from(self, text: str) -> bool:
        """Whether it has code, or words that no model here reads, that the text lacks. A method may lack its class."""
        asked = _VALUE.sub("", self._start)
        names = [*filter(_CODE_NAME.search, _WORD.findall(asked)), *words.UNSPACED_RUN.findall(asked)]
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

    def passage(self, prompt: str, response: str) -> str:
        """What the reranker reads of an entry: its prompt, and the sentences that add most of the query's terms."""
        pieces = [
            piece
            for each in sentences(response[:_ENTRY_LENGTH])[: _ENTRY_LENGTH // _LEAST_ROOM]
            for piece in (textwrap.wrap(each, _SENTENCE_LENGTH) if len(each) > _SENTENCE_LENGTH else [each])
        ]
        held = [self.terms.keys() & count_terms(piece).keys() for piece in pieces]
        weights = {term: count**-0.5 for term, count in Counter(term for each in held for term in each).items()}
        left, chosen, room = dict(enumerate(held)), set[int](), _PASSAGE_LENGTH
        while left and room > 0:
            # Among equals, what follows a chosen sentence often finishes its thought; after that, the earliest.
            at = max(left, key=lambda at: (sum(map(weights.__getitem__, sorted(left[at]))), at - 1 in chosen, -at))
            weights |= {term: weights[term] / 3 for term in left.pop(at)}
            chosen.add(at)
            room -= max(len(pieces[at]), _LEAST_ROOM)
        return " ".join([prompt[:_PROMPT_LENGTH], *(pieces[at] for at in sorted(chosen))])


def count_terms(text: str) -> Counter[str]:
    return Counter(map(_term, _content_words(text[:_ENTRY_LENGTH])))


def _term(word: str) -> str:
    """`cookies` and `cookie` have the stems `cooky` and `cooki`."""
    stemmed = stem(word)
    return stemmed[:-1] + "i" if stemmed.endswith("y") else stemmed


def _content_words(text: str) -> list[str]:
    found = map(str.lower, words.WORD.findall(words.paired(text)) + words.pieces(text))
    return [word for word in found if word not in _STOP_WORDS and (len(word) > 1 or word.isdigit())]
