"""Cutting text into words and sentences, and finding the names and ids among them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

from askonce.core.words import HANGUL, UNSPACED, UNSPACED_RUN
from askonce.reading.lexicon import FRAMING, FUNCTION_WORDS, synonyms

Reader = TypeVar("Reader", bound=Callable[..., Any])

SHORT_TEXT = 4000
_LETTER = rf"(?:[^\W{UNSPACED}]|[\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0dff])"
_WORD = re.compile(rf"\d+(?:[.,:]\d+)+|{_LETTER}+(?:['’]{_LETTER}+)*|\S")
_UNSPACED_PAIR = re.compile(rf"(?=([{UNSPACED}{HANGUL}]{{2}}))")
_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+|(?<=\d[!?])\s+|(?<=\d\d\.)\s+|(?<=[。！？])|\n")
_ID = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,64}(?:\.[\w-]{1,64}){1,4}|\b[A-Za-z-]{0,12}\d[\w-]{3,64}")
_LONG_NUMBER = re.compile(r"^(?!(?:19|20)\d\d$)(?:\D*\d){4}")
_TYPOGRAPHY = str.maketrans(
    {"‘": "'", "’": "'", "´": "'", "“": '"', "”": '"', "„": '"', "«": '"', "»": '"', "−": "-", "‑": "-", "\u200b": ""}
    | dict.fromkeys("。、؟،।", ", ")
    | {"—": " , ", "…": "...", "¿": " ", "¡": " ", "\ufeff": ""}
    | {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width ASCII
)
_SAYS_NOTHING = FUNCTION_WORDS | FRAMING
_ROOT_LENGTH = 6
_IRREGULAR = synonyms(
    """buy bought, sell sold, pay paid, send sent, lend lent, spend spent, lose lost, win won, find found,
    make made, take took taken, give gave given, get got gotten, go went gone goes, come came, see saw seen,
    write wrote written, choose chose chosen, freeze froze frozen, unfreeze unfroze unfrozen, steal stole stolen,
    break broke broken, forget forgot forgotten, withdraw withdrew withdrawn, keep kept, hold held, build built,
    bring brought, teach taught, think thought, tell told, say said, know knew known, eat ate eaten, run ran,
    begin began begun, drive drove driven, fly flew flown, grow grew grown, hide hid hidden, show shown,
    speak spoke spoken, mean meant, feel felt, meet met, use used using uses, child children, man men,
    woman women, person people, foot feet, tooth teeth, mouse mice, life lives, die died dying, news,
    evening evenings, accounting, marketing, bearing bearings, wedding weddings, housing"""
)


def remembered(texts: int, longest: int = SHORT_TEXT) -> Callable[[Reader], Reader]:
    """A decorator that keeps the readings of short texts only, so that the memory is bounded."""

    def decorate(read: Reader) -> Reader:
        cached = lru_cache(texts)(read)
        return cast(Reader, lambda text, *rest: (cached if len(text) <= longest else read)(text, *rest))

    return decorate


def split(text: str) -> list[str]:
    """Words, numbers and single marks, in order. A script without spaces comes a character at a time."""
    return _WORD.findall(text)


def sentences(text: str) -> list[str]:
    """A line break ends a sentence too."""
    return [stripped for each in _SENTENCE_END.split(text) if (stripped := each.strip())]


def normalised(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_TYPOGRAPHY)


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    letters = (each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each))
    return unicodedata.normalize("NFC", "".join(letters))  # which puts Hangul syllables together again


def plain_words(text: str) -> set[str]:
    """All that a text says, in lower case and without accents. A script without spaces comes in pairs of characters."""
    text = without_accents(normalised(text)).lower()
    said = (word for word in split(text) if word[0].isalnum() and (len(word) > 1 or not UNSPACED_RUN.match(word)))
    spaced = {word.partition("'")[0] for word in said}
    return (spaced - _SAYS_NOTHING) | ids(text) | set(() if text.isascii() else _UNSPACED_PAIR.findall(text))


def roots(plain: Iterable[str]) -> set[str]:
    """Long words count by their start, so that "diabetic" is found in "diabetes"."""
    return {stem(word)[:_ROOT_LENGTH] if word.isalpha() else word for word in plain}


def roots_of(text: str) -> set[str]:
    return roots(plain_words(text))


def names(text: str) -> set[str]:
    """The plain words that have a capital where no sentence begins."""
    inner = (word for sentence in sentences(text) for word in split(sentence)[1:])
    return plain_words(" ".join(word for word in inner if word[0].isupper() and len(word) > 1))


def addressed(answer: str, surely: bool = False) -> set[str]:
    """The plain words that may be the reader's name: they are set off by a mark, at either end of a sentence.

    "Open Settings, then" looks so too, so `surely` takes only the end of a sentence with one comma.
    """
    found: list[str] = []
    for first, *rest in map(split, sentences(answer)):
        mark = next((at for at, word in enumerate(rest[:4]) if not word[0].isalnum()), None)
        if mark is not None and not surely and (rest[mark] in ",!" or rest[mark:] == ["."]):
            found += [word for word in rest[:mark] or [first] if word[0].isupper()]
        if rest[-3:-2] == [","] and rest[-2][0].isupper() and not (surely and rest.count(",") > 1):
            found.append(rest[-2])
    return plain_words(" ".join(found))


def ids(text: str) -> set[str]:
    """E-mail addresses, and codes or numbers of some length."""
    return {each.lower() for each in _ID.findall(text) if "@" in each or _LONG_NUMBER.search(each)}


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """One form for a word's inflections. Derivation is left alone: an employer is not an employee."""
    word = _IRREGULAR.get(word) or _uninflected(word)
    if len(word) > 4 and word.endswith("e"):
        word = word[:-1]
    return word[:-1] if len(word) > 4 and word[-1] == word[-2] and word[-1] in "lr" else word


def _uninflected(word: str) -> str:
    if len(word) > 4 and word.endswith(("ies", "ied")):
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes")):
        return word[:-2]
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for suffix in ("ing", "ed"):
        root = word.removesuffix(suffix)
        if root != word and len(root) > 2 and set(root) & set("aeiouy") and not word.endswith("eed"):
            if root[-1] == root[-2] and root[-1] not in "lsfz" and len(root) > 3:
                return root[:-1]  # stopped
            short = len(root) == 3 and root[1] in "aeiou" and root[2] not in "aeiouwxy" and root[0] not in "aeiou"
            return root + "e" if short else root  # saved
    return word
