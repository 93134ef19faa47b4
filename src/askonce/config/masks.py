"""The `mask` setting: what to overlook in a request when it is matched with a recording."""

import re
from collections.abc import Iterable

from askonce.core import validation
from askonce.core.errors import InvalidInputError

MONTH = (
    "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    "|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:s|nes|rs|ur)?(?:day)?,? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
_DATES = (
    r"\d{4}([-/])\d\d\1\d\d",
    r"\d\d?([/.])\d\d?\2\d{4}",
    rf"{_DAY} {MONTH},? \d{{4}}",
    rf"{MONTH} +{_DAY},? \d{{4}}",
)
NAMED = {
    "@date": rf"\b{_WEEKDAY}(?:{'|'.join(_DATES)})(?:[T ]{_TIME})?(?!\d)",
    "@time": rf"(?<![\d:]){_TIME}",
    "@uuid": r"(?i)(?<![0-9a-f])[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?![0-9a-f])",
}
# What names a day in a reply, and so may have been worked out from a masked date.
CALENDAR = (
    rf"{NAMED['@date']}|\b(?:{MONTH}\.? {_DAY}|{_DAY} (?:of )?{MONTH}|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
    r"|the \d\d?(?:st|nd|rd|th)|\d\d?/\d\d?|\d\d-\d\d|20\d{6}|1\d{9}(?:\d{3})?)(?!\d)"
)


def check_masks(what: str, value: object) -> tuple[str, ...]:
    given = [value] if isinstance(value, str | re.Pattern) else validation.items(what, value)
    for each in given:
        if not isinstance(each, str | re.Pattern) or not each:
            raise validation.refuse(f"each of {what}", "a regular expression", each)
    patterns = tuple(each if isinstance(each, str) else _with_flags(each) for each in given)
    for pattern in patterns:
        if re.fullmatch(r"@[a-z]+", pattern) and pattern not in NAMED:
            raise InvalidInputError(f"{what} has no pattern named {pattern}; there are {', '.join(NAMED)}")
        try:
            compiled([pattern])
        except (re.error, RecursionError, OverflowError) as error:
            raise InvalidInputError(f"{what} {pattern!r} is not a regular expression: {error}") from None
    return patterns


def _with_flags(pattern: re.Pattern[str]) -> str:
    letters = "".join(letter for letter in "aimsx" if pattern.flags & getattr(re, letter.upper()))
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern


def compiled(patterns: Iterable[str]) -> list[re.Pattern[str]]:
    return [re.compile(NAMED.get(pattern, pattern)) for pattern in patterns]
