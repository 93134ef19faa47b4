"""Checks on callers' arguments. Each returns the value it accepts."""

import math
import reprlib
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

from askonce.core.errors import InvalidInputError
from askonce.core.text import to_bytes, well_formed

MAX_TEXT_BYTES = 32 * 1024 * 1024
MAX_NAME_LENGTH = 1024
MAX_LIST_LENGTH = 10_000


def refuse(what: str, wanted: str, value: object) -> InvalidInputError:
    return InvalidInputError(f"{what} must be {wanted}, not {reprlib.repr(value)}")


def text(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{what} must be text, not {type(value).__name__}")
    # A character is one to four bytes, so most texts need no encoding to be measured.
    if len(value) * 4 > MAX_TEXT_BYTES and (len(value) > MAX_TEXT_BYTES or len(to_bytes(value)) > MAX_TEXT_BYTES):
        raise InvalidInputError(f"{what} is over the limit of 32 MiB")
    return value


def name(what: str, value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_NAME_LENGTH:
        raise refuse(what, f"text of 1 to {MAX_NAME_LENGTH} characters", value)
    if well_formed(value) != value or "\0" in value:
        raise refuse(what, "valid Unicode, without NUL or a lone surrogate", value)
    return value


def items(what: str, value: object) -> list[Any]:
    # A bare string is iterable too, and would be taken letter by letter.
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise refuse(what, "a list", value)
    listed = list(islice(value, MAX_LIST_LENGTH + 1))
    if len(listed) > MAX_LIST_LENGTH:
        raise InvalidInputError(f"{what} is over the limit of {MAX_LIST_LENGTH} items")
    return listed


def names(what: str, value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name(f"each of {what}", item) for item in items(what, value)))


def number(what: str, value: object, low: float, high: float, wanted: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise refuse(what, wanted, value)
    return value


def seconds(what: str, value: object) -> float:
    return number(what, value, 0, 1e15, "a finite number of seconds, zero or more")


def lifetime(what: str, value: object) -> float | None:
    return None if value is None or value == math.inf else seconds(what, value)


def fraction(what: str, value: object) -> float:
    return number(what, value, 0, 1, "a number from 0 to 1")


def count(what: str, value: object, low: int = 1, high: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        bounds = f"of at least {low}" if high == 2**62 else f"from {low} to {high}"
        raise refuse(what, f"a whole number {bounds}", value)
    return value


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise refuse(what, "true or false", value)
    return value


def choice(what: str, value: object, options: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise refuse(what, "one of " + ", ".join(options), value)
    return value
