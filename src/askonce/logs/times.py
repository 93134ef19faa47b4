"""Times as logs and spreadsheets write them."""

import math
import re
from datetime import UTC, datetime

from askonce.providers.base import MalformedError

_MILLISECONDS_FROM = 1e11  # as seconds, that would be the year 5138
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d\d?)([/.-])(\d\d?)\2\d\d(\d\d)?\b")
_COMMENT = re.compile(r"\s*\([^()]*\)$")  # the zone's name, which JavaScript adds
_MAX_CHARS = 80


def parse_time(value: object, day_first: bool | None = None) -> float | None:
    """Gives seconds since the epoch. A time without a zone is in UTC. `day_first` says how to read 01/02/2026."""
    if value is None or not (text := str(value).strip()):
        return None
    try:
        seconds = float(re.sub(r"^(\d{9,}),(\d+)$", r"\1.\2", text))
    except ValueError:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _written_date(text, day_first)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(seconds):
        raise MalformedError("its time is not a finite number")
    while seconds > _MILLISECONDS_FROM:  # or micro-, or nanoseconds
        seconds /= 1000
    return seconds


def _written_date(text: str, day_first: bool | None) -> datetime:
    from dateutil import parser

    shown, numeric = f"its time, {text[:40]!r},", _DAY_AND_MONTH.search(text[:_MAX_CHARS])
    if numeric and day_first is None:
        day_first = numeric[2] == "."
        first, second = int(numeric[1]), int(numeric[3])
        if not day_first and first != second and max(first, second) <= 12:
            advice = "give --dates day-first or --dates month-first"
            raise MalformedError(f"{shown} may have the day or the month first; {advice}")

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise MalformedError(f"{shown} names a zone, {name}, that may mean several; write an offset such as +01:00")
        return offset

    # In "GMT+0100" the library would reverse the sign, as POSIX does.
    plain = re.sub(r"(GMT|UTC)(?=[+-]\d)", "", _COMMENT.sub("", text[:_MAX_CHARS]))
    try:
        # What the text leaves out is taken from the default, so two defaults show whether the date is whole.
        one, other = (
            parser.parse(plain, default=default, dayfirst=bool(numeric and day_first), tzinfos=zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
        if one == other and len(text) <= _MAX_CHARS:
            return one
    except (ValueError, OverflowError):
        pass
    raise MalformedError(f"{shown} is neither seconds since the epoch nor a whole date, such as 2026-03-02 10:00")
