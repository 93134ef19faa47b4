"""What an answer shows of itself, in any language: whether it is data, and whether it holds a passing value."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import islice, pairwise
from typing import NamedTuple

from askonce.core.words import UNSPACED
from askonce.reading import language
from askonce.reading.labels import MAX_LENGTH, Label, classify
from askonce.reading.lexicon import MONTHS
from askonce.reading.tokens import tokenize
from askonce.reading.words import plain_words, sentences, split

_READ_LENGTH, _SHORT, _MOST_TERSE_WORDS = 20_000, 300, 4
_THOUGHTS = re.compile(r"\A\s*+<(think\w*+)>.*?</\1>", re.DOTALL)
_FAILED = re.compile(r'[.…]*+\Z|null\Z|\{\s*+"error"\s*+:\s*+(?:"[^"]|\{)')
_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_MARKUP = re.compile(r"\*\*|^[ \t]*(?:[-*•]|\d+[.)]) +", re.MULTILINE)
_QUOTED = re.compile(r"""`[^`\n]*`|"[^"\n]*"|(?<!\w)'[^'\n]*'""")
_STRUCTURED = re.compile(r"""\{.*\}|\[\s*+(?:[\[{"'].*|[-\d\s,.]*+)\]|<(\w++).*</\1>""", re.DOTALL)
_QUERY = re.compile(r"(?:SELECT|WITH|INSERT|UPDATE|DELETE|CREATE|ALTER|DROP)\s|select\s.*\sfrom\s|insert into", re.S)
_COMMAND = re.compile(r"(?:[a-z$./(\[]|[A-Z_]+=|[A-Z][a-z]+-[A-Z]).*?(?:\s--?\w|[|$*<>=\\]|&&|\s[.~]?/|\w\()")
_FIELD = re.compile(r"[-* ]*+[\w ]{1,30}+\**+[:=]\**+\s*+\S++(?: \S++){0,2}")
_SCORE = re.compile(r"\d+(?:\.\d+)? ?(?:/|out of) ?(?:5|10|100)\b|[a-z]+(?:_[a-z\d]+)+|[A-Z]+(?:_[A-Z\d]+)+")
_PROSE = re.compile(rf"(?:\b[^\W\d_]+,? ){{3}}[^\W\d_]|[{UNSPACED}]{{6}}")

_MONTHS = [name[:3] for name in MONTHS]
_DATE = re.compile(
    r"(?<!\d)(?:(?P<year>20\d\d)[-/.年년] ?(\d\d?)[-/.月월] ?(\d\d?)|(\d\d?)[-/.](\d\d?)[-/.](?P<last>20\d\d)"
    r"|(?:\b([^\W\d_]{3,12})\.? )?(\d\d?)(?:st|nd|rd|th|er|\.)?,? "
    r"(?:(?:of |de )?([^\W\d_]{3,12})\.?,? (?:de )?)?(20\d\d))(?!\d)"
)
_TIME = re.compile(r"(?<![\d:.])([01]?\d|2[0-3])(?::|h|時|点|\.(?=\d\d ?(?:Uhr|uur)))([0-5]\d)(?!\d)")
_URL = re.compile(r"\w://\S+")
_UUID = re.compile(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_VALUE = re.compile(r"(?<![!-~])(?=[!-~]*?\d)[!-~]{10,200}(?![!-~])")
_CODE = re.compile(r"(?<![\w.,-])(?=[A-Z-]*\d)[\dA-Z]{3,8}(?:[ -][\dA-Z]{3,4})?(?![\w-]|[.,]\d)")
_LEAST_SWITCHES = 3  # between letters and digits, in a value that looks random


class Sign(NamedTuple):
    """Something in an answer that may not hold the next time."""

    label: Label
    what: str
    sure: bool  # otherwise the question must point the same way
    is_telling: bool = False  # it is enough where the question is not read, or cannot be


def without_thoughts(answer: str) -> str:
    return _THOUGHTS.sub("", answer).strip()


def is_data(answer: str) -> bool:
    """JSON or markup, code with no prose, a query, a command, fields with values, or a score."""
    text = without_thoughts(answer)
    if is_structured(text):
        return True
    text = text[:_READ_LENGTH]
    if _PROSE.search(_QUOTED.sub(" ", outside := _FENCED.sub(" ", text))) and text.endswith(tuple(".!?。")):
        return _QUERY.match(text) is not None
    bare = text.strip("`* .")
    if outside != text or text.startswith("`"):
        return not _PROSE.search(_QUOTED.sub(" ", outside))
    if _QUERY.match(bare) or _COMMAND.match(bare[:_SHORT]) or _SCORE.fullmatch(bare[:_SHORT]):
        return True
    lines = filter(None, map(str.strip, text.replace(":\n", ": ").splitlines()))
    return 0 < len(text) <= _SHORT and "://" not in text and all(map(_FIELD.fullmatch, lines))


def is_structured(answer: str) -> bool:
    return bool(_STRUCTURED.fullmatch(without_thoughts(answer).removeprefix("```json").removesuffix("```").strip()))


def is_terse(answer: str) -> bool:
    """A word or a few: a fact such as "Paris", or a label."""
    text = without_thoughts(answer)
    return len(text) < _SHORT and sum(word[0].isalnum() for word in split(text)) <= _MOST_TERSE_WORDS


def declines(answer: str, classified: bool) -> bool:
    """An apology, a refusal or a request to try again. A long one says so in its first sentence too."""
    text = without_thoughts(answer)
    start = text[:MAX_LENGTH]
    read = [*(sentences(start)[:1] if start != text else ()), text]  # The shorter costs less, and mostly settles it.
    if not (classified and all(Label.NO_ANSWER in classify("assistant", each).sure for each in read)):
        return bool(_FAILED.match(text))
    # One telling word beside a small one is too little for the classifier.
    can_tell = sum(word[0].isalnum() for word in split(start)) > 2 or len(plain_words(start)) > 1
    return can_tell or bool(_FAILED.match(text))


def statements(answer: str) -> list[str]:
    """The sentences and list items of the prose, without their markup. Headings state nothing."""
    said = sentences(_MARKUP.sub("", _FENCED.sub("\n", answer[:_READ_LENGTH])))
    return [each for each in said if not each.startswith("#") and any(map(str.isalpha, each))]


def is_foreign(answer: str) -> bool:
    return not is_terse(answer) and language.seems_foreign(tokenize(without_thoughts(answer)[:_SHORT]))


def signs(answer: str, now: float, request_text: Callable[[], str], classified: bool = True) -> Iterator[Sign]:
    """The sure ones first. What the request holds too is no sign; its text is put together only if need be."""
    answer = without_thoughts(answer)
    text, short = _URL.sub(" ", answer[:_READ_LENGTH]), len(answer) <= _SHORT
    moments = [datetime.fromtimestamp(now, UTC), datetime.fromtimestamp(now, UTC).astimezone()]
    if _holds_date(text, moments) and not _holds_date(request_text(), moments):
        yield Sign(Label.LIVE, "today's date", True)
    times = [found for found in islice(_TIME.finditer(text), 8) if found[0] not in request_text()]
    if any(_is_now(int(found[1]), int(found[2]), moments, short) for found in times):
        yield Sign(Label.LIVE, "the time of day", True)
    values = [each for each in (found.strip("`*\"'.,") for found in _VALUE.findall(text)) if _looks_random(each)][:8]
    if values := [each for each in values if each not in request_text()]:
        # Within a long answer it is more often an example, unless it stands by itself.
        alone = {line.strip("`*\"' ") for line in text.split("\n")}
        yield Sign(Label.RANDOM, "a random-looking value", short or not alone.isdisjoint(values))
    if codes := [code for code in _CODE.findall(text if short else "") if len(code) > 3 and code not in request_text()]:
        yield Sign(Label.RANDOM, "a code", False, any(len(code) >= 6 and not code.endswith("00") for code in codes))
    if short and "\n" not in answer and not answer.endswith(tuple(".!?。")):
        yield Sign(Label.RANDOM, "a bare value", False)
    if short and times:
        yield Sign(Label.LIVE, "a time of day", False, any(int(found[2]) % 5 for found in times))
    if classified and any(Label.LIVE in classify("assistant", each).sure for each in sentences(text[:_SHORT])[:2]):
        yield Sign(Label.LIVE, "a report on the present", False)


def _holds_date(text: str, moments: list[datetime]) -> bool:
    for found in _DATE.finditer(text) if str(moments[0].year) in text else ():
        _, month, day, first, second, _, before, named_day, after, year = found.groups()
        for moment in moments:
            today = (moment.month, moment.day)
            if int(found["year"] or found["last"] or year) != moment.year:
                continue
            if named_day:  # a month in another language counts unless it is plainly another month
                name = (after or before or "")[:3].lower()
                if int(named_day) == moment.day and name and name not in set(_MONTHS) - {_MONTHS[moment.month - 1]}:
                    return True
            elif (numbers := (int(month or first), int(day or second))) == today or (first and numbers == today[::-1]):
                return True
    return False


def _is_now(hour: int, minute: int, moments: list[datetime], short: bool) -> bool:
    """Opening hours fall on round minutes. A short answer may give the time in any zone."""
    if (moments[0].minute - minute + 1) % 60 > 3 or minute % 15 == 0:
        return False
    return any(hour % 12 == moment.hour % 12 for moment in moments) or (short and minute % 5 != 0)


def _looks_random(value: str) -> bool:
    def switches(piece: str) -> int:
        return sum(one.isdigit() != other.isdigit() for one, other in pairwise(filter(str.isalnum, piece)))

    # Versions, file names and formulas are short pieces between marks.
    pieces = (piece for piece in re.split(r"[-_./,()=:\[\]]", value) if len(piece) >= 10)
    return _UUID.search(value) is not None or any(switches(piece) >= _LEAST_SWITCHES for piece in pieces)
