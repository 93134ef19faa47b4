"""Values that do not change an answer, such as a name: masking them, and filling them in on a hit."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from askonce.core import template
from askonce.core.words import HANGUL, UNSPACED, UNSPACED_RUN
from askonce.reading import spelling
from askonce.reading.lexicon import FUNCTION_WORDS, MONTHS, WEEKDAYS
from askonce.reading.words import addressed, plain_words, split, without_accents

T = TypeVar("T")

# Members that say what a part of a reply is, and hold no text of the model's.
_STRUCTURAL = frozenset(
    "id type object role model status finish_reason stop_reason done_reason finishReason modelVersion responseId "
    "system_fingerprint service_tier call_id tool_call_id tool_use_id created_at".split()
)
_SPACED_LETTER = rf"[^\W{UNSPACED}{HANGUL}]"
_DAY_OR_MONTH = "|".join(name for name in (*MONTHS, *WEEKDAYS) if name != "may")
_DATE = re.compile(
    rf"(?i:\b(?:{_DAY_OR_MONTH}|jan|feb|aug|sept|oct|nov|dec)\b)|\b(?:May|Mar|Apr|Jun|Jul|Sep)\b"
    r"|\b\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b|\b\d{1,2}/\d{1,2}\b|\b\d{1,2}(?:st|nd|rd|th)\b"
)
_GREETING = r"(?i)\b(?:hi|hello|hey|dear|thanks|thank you),? "
_LEAST_DIGITS, _MAX_ENDING, _LEAST_IN_LOGIN = 4, 3, 4
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


class Variables:
    """One request's values, by name."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)
        self._marks = {value: f"{{{{{name}}}}}" for name, value in values.items()}
        self._any_value = re.compile("|".join(map(_whole, sorted(self._marks, key=len, reverse=True))) or "(?!)")
        self._any_mark = re.compile(r"\{\{(" + ("|".join(values) or "(?!)") + r")\}\}")

    def clash_with(self, value: object) -> bool:
        """Whether it already holds what would be read as a masked value."""
        return any(map(self._any_mark.search, strings_in(value)))

    def mask(self, value: T) -> T:
        """Takes text or JSON."""
        return _changed(value, lambda text: self._any_value.sub(lambda found: self._marks[found[0]], text))

    def mask_answer(self, answer: T, request_text: str) -> T | None:
        """None if something of a value would be left in it. `request_text` is masked already."""
        masked = self.mask(answer)
        if self.clash_with(answer) or any(map(self._is_ambiguous, strings_in(answer))):
            return None
        left = self._any_mark.sub("-", "\n".join(map(_unescaped, strings_in(masked))))
        return None if self.shown_in(left, request_text) or greeted_strangers(left, request_text) else masked

    def shown_in(self, text: str, request_text: str) -> list[str]:
        """The names of those whose value the text gives away, even in part."""
        return [name for name, value in self._values.items() if _shows_through(value, text, request_text)]

    def fill(self, value: T) -> T:
        return _changed(value, self._filled)

    def _filled(self, text: str) -> str:
        if "{{" not in text:
            return text
        values = self._values
        if _parsed(text) is not None:  # structured output, or a tool's arguments
            values = {name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in values.items()}
        return self._any_mark.sub(lambda found: values[found[1]], text)

    def _is_ambiguous(self, text: str) -> bool:
        """Whether a value stands where it may be an ordinary word or number, or may be another variable's."""
        for found in self._any_value.finditer(text):
            value, before, after = found[0], text[max(0, found.start() - 12) : found.start()], text[found.end() :][:2]
            if list(self._values.values()).count(value) > 1 or (len(value) < _LEAST_DIGITS and value[0].isdigit()):
                return True
            if value.isalpha() and value.isascii() and spelling.is_word(value.lower()):
                opens_sentence = not before.strip() or before.rstrip(" *#-")[-1:] in ("", ".", "!", "?", ":", "\n")
                in_doubt = value.islower() or opens_sentence or _DATE.fullmatch(value) or after[1:].isupper()
                if in_doubt and not (after[:1] in (",", "!") and (opens_sentence or addressed(before + value + after))):
                    return True
        return False


def found_in(text: str, templates: Sequence[str]) -> dict[str, str]:
    """The values that the `variables` setting picks out of a text."""
    matches = (template.pattern(each).search(text) for each in templates)
    return {name: value.strip() for found in matches if found for name, value in found.groupdict().items()}


def greeted_strangers(answer: str, request_text: str) -> set[str]:
    """Names for the reader that the request lacks. A nickname or a transliteration has nothing in common with it."""
    strangers = addressed(answer) - plain_words(request_text)
    return {word for word in strangers if not spelling.is_word(word) or _is_greeted(word, answer)}


def greeted(text: str) -> set[str]:
    """The plain words that follow a greeting and have a capital."""
    return plain_words(" ".join(word for word in re.findall(rf"{_GREETING}(\w\w+)", text) if word[0].isupper()))


def has_date(text: str) -> bool:
    return _DATE.search(text) is not None


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        for name, member in value.items():
            if name not in _STRUCTURAL:
                yield from strings_in(member)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)


def _changed(value: T, change: Callable[[str], str]) -> T:
    found: Any = value
    if isinstance(value, str):
        found = change(value)
    elif isinstance(value, Mapping):
        found = {name: each if name in _STRUCTURAL else _changed(each, change) for name, each in value.items()}
    elif isinstance(value, list | tuple):
        found = [_changed(each, change) for each in value]
    return cast(T, found)


def _whole(value: str) -> str:
    """A pattern for the value where it is no part of a longer word or number."""
    opens, closes = (re.match(_SPACED_LETTER, edge) for edge in (value[0], value[-1]))
    before = rf"(?<!{_SPACED_LETTER})(?<!\d[.,])" if opens else ""
    return before + re.escape(value) + (rf"(?!{_SPACED_LETTER}|[.,]\d)" if closes else "")


def _parsed(text: str) -> object:
    body = text.strip().removeprefix("```json").removesuffix("```").lstrip()
    with suppress(ValueError, RecursionError):
        return json.loads(body) if body[:1] in ("{", "[") else None
    return None


def _unescaped(text: str) -> str:
    parsed = _parsed(text) if "\\" in text else None
    return text if parsed is None else json.dumps(parsed, ensure_ascii=False).replace("\\n", " ")


def _shows_through(value: str, text: str, request_text: str) -> bool:
    """Whether the text has a part of the value, or the value in another form."""
    if has_date(value) and not _dates(text) <= _dates(request_text):
        return True  # another spelling of the date, or one that was worked out from it
    digits = re.sub(r"\D", "", value)
    runs = {*re.findall(r"\d{3,}", value), *([digits[-_LEAST_DIGITS:]] if len(digits) >= _LEAST_DIGITS else [])}
    if any(run in re.sub(r"(?<=\d)[ ().,-]{1,2}(?=\d)", "", text) for run in runs):
        return True
    if any(character in text for character in "".join(UNSPACED_RUN.findall(value))):
        return True
    name, _, host = value.partition("@")
    if name and host and host.lower() in text.lower() and host.lower() not in request_text.lower():
        return True
    parts = re.findall(r"[^\W\d_]{2,}", without_accents(name or value).casefold())
    if not parts:
        return without_accents(value).casefold() in without_accents(text).casefold() and not value.isalnum()
    spelled_out = re.findall(r"[^\W\d_]{2,}", without_accents(name.lower().translate(_UMLAUTS)))
    said = set(split(re.sub(r"[\d_'’]", " ", without_accents(text))))
    if any(_is_form_of(part, word) for part in {*parts, *spelled_out} for word in said):
        return True
    initials = r"\. ?".join(re.escape(part[0].upper()) for part in parts)
    is_joined = "".join(parts) in without_accents(text).casefold()
    return len(parts) > 1 and (is_joined or re.search(rf"\b{initials}\b", text) is not None)


def _dates(text: str) -> set[str]:
    return {each.lower() for each in _DATE.findall(text)}


def _is_form_of(part: str, word: str) -> bool:
    folded = word.casefold()
    if part in FUNCTION_WORDS or len(part) < 3:
        return folded == part and (word[0].isupper() or part not in FUNCTION_WORDS)
    if len(part) >= _LEAST_IN_LOGIN and part in folded and not spelling.is_word(folded):  # as in a login
        return True
    if folded == part or len(folded) > len(part) + _MAX_ENDING:
        return folded == part
    # An ending may be added or replaced. A word of the dictionary that only begins alike is not the name.
    is_name = folded == part + "s" or (word[0].isupper() and folded.startswith(part[:-1]))
    return folded.startswith(part[: max(3, len(part) - 2)]) and (is_name or not spelling.is_word(folded))


def _is_greeted(word: str, text: str) -> bool:
    return re.search(rf"{_GREETING}(?:\w+\.? )?{word}\b", text) is not None
