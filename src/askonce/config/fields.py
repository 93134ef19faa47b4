"""Declaring a setting once: its annotation gives its check, and says who may set it.

pydantic would do this too, but importing it nearly doubles the time to a new process's first hit.
"""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args

from askonce.core import validation
from askonce.core.errors import ConfigError, InvalidInputError

T = TypeVar("T")
Check = Callable[[str, Any], Any]


class Rule(NamedTuple):
    """How one setting is validated, and where its value may come from."""

    check: Check
    default: Any = None
    trusted_only: bool = False
    text: bool = False  # in a variable the value is plain text; every other kind is read as JSON

    def apply(self, key: str, value: object, origin: str) -> Any:
        try:
            return self.check(key, value)
        except InvalidInputError as error:
            raise ConfigError(f"{origin}: {error}") from None

    def parse(self, variable: str) -> object:
        if self.text:
            return variable
        try:
            return json.loads(variable if variable.lstrip()[:1] in "[{" else variable.lower())
        except (ValueError, RecursionError):
            return variable  # its check says what was wanted


def rules_of(settings_class: type[Any]) -> dict[str, Rule]:
    rules = {}
    for each in fields(settings_class):
        if hasattr(each.type, "__metadata__"):
            kind, check, *marks = get_args(each.type)
            is_text = str in (get_args(kind) if isinstance(kind, UnionType) else [kind])
            default = {} if each.default is MISSING else each.default
            rules[each.name] = Rule(check, default, "trusted" in marks, is_text)
    return rules


def optional(check: Check) -> Check:
    return lambda what, value: None if value is None else check(what, value)


def table(of: str, check_key: Check, check_value: Check) -> Check:
    """The check of a table whose keys the user chooses."""

    def check(what: str, value: object) -> dict[str, Any]:
        if not isinstance(value, Mapping):  # the value is not repeated, since it may be a secret
            raise InvalidInputError(f"{what} must be a table of {of} (in a variable, a JSON object)")
        return {
            check_key(f"each key of {what}", key): check_value(f"{what}.{key}", each) for key, each in value.items()
        }

    return check


def record(what: str, value: object, checks: Mapping[str, Check]) -> dict[str, Any]:
    """The checked members of a table whose keys are fixed."""
    if not isinstance(value, Mapping):
        raise validation.refuse(what, "a table", value)
    for unknown in value.keys() - checks.keys():
        raise InvalidInputError(unknown_key(str(unknown), checks, f"{what}."))
    return {key: checks[key](f"{what}.{key}", each) for key, each in value.items()}


def unknown_key(key: str, known: Collection[str], prefix: str = "") -> str:
    from difflib import get_close_matches

    close = get_close_matches(key.lower(), known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else "known keys: " + ", ".join(sorted(known))
    return f"unknown key {prefix + key!r}; {hint}"


def without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON lets the last of two equal keys win silently; TOML refuses them."""
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} is given twice")
        members[key] = value
    return members


def lifetime(what: str, value: object) -> float | None:
    """TOML has no null, so "never" says that entries do not expire."""
    never = isinstance(value, str) and value.lower() == "never"
    return None if never else validation.lifetime(what, value)


# A config file that was merely found may be a stranger's, so `found.screen` decides on the settings with this mark.
Trusted: TypeAlias = Annotated[T, "trusted"]
Flag = Annotated[bool, validation.flag]
Count = Annotated[int, validation.count]
Seconds = Annotated[float, validation.seconds]
Lifetime = Annotated[float | None, lifetime]
Fraction = Annotated[float, validation.fraction]
OptionalFraction = Annotated[float | None, validation.fraction]
