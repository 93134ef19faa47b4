"""Declaring a setting once: its default, its check, and who may set it."""

import json
from collections.abc import Callable, Collection
from dataclasses import field, fields
from typing import Any, NamedTuple, TypeVar

from askonce.core import validation
from askonce.core.errors import ConfigError, InvalidInputError

T = TypeVar("T")


class Rule(NamedTuple):
    """How one setting is validated, and where its value may come from."""

    check: Callable[[str, Any], Any]
    # A config file that was merely found may be a stranger's, so `found.screen` decides on these.
    trusted_only: bool = False
    # In a variable the value is plain text; every other kind is read as JSON.
    text: bool = False

    def apply(self, key: str, value: object, origin: str) -> Any:
        try:
            return self.check(key, value)
        except (InvalidInputError, ConfigError) as error:
            raise ConfigError(f"{origin}: {error}") from None

    def parse(self, variable: str) -> object:
        if self.text:
            return variable
        try:
            return json.loads(variable if variable.lstrip()[:1] in "[{" else variable.lower())
        except (ValueError, RecursionError):
            return variable  # its check says what was wanted


def setting(default: T, check: Callable[[str, Any], Any], *, trusted_only: bool = False, text: bool = False) -> T:
    return field(default_factory=lambda: default, metadata={"rule": Rule(check, trusted_only, text)})


def rules_of(settings_class: type[Any]) -> dict[str, Rule]:
    return {each.name: each.metadata["rule"] for each in fields(settings_class) if each.metadata}


def defaults_of(settings_class: type[Any]) -> dict[str, Any]:
    return {each.name: each.default_factory() for each in fields(settings_class) if callable(each.default_factory)}


def unknown_key(key: str, known: Collection[str], prefix: str = "") -> str:
    from difflib import get_close_matches

    close = get_close_matches(key.lower(), known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else "known keys: " + ", ".join(sorted(known))
    return f"unknown key {prefix + key!r}; {hint}"


def without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """JSON lets the last of two equal keys win silently; TOML refuses them."""
    table: dict[str, object] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} is given twice")
        table[key] = value
    return table


def lifetime(what: str, value: object) -> float | None:
    """TOML has no null, so "never" says that entries do not expire."""
    never = isinstance(value, str) and value.lower() == "never"
    return None if never else validation.lifetime(what, value)
