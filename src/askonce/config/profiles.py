"""Profiles: how freely each type of request may be answered by meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from askonce.config import fields
from askonce.config.fields import setting
from askonce.core import template, validation
from askonce.core.errors import ConfigError

# A threshold below the first asks for far matches, on the verifier's word alone.
CLOSE_THRESHOLD, FAR_THRESHOLD = 0.92, 0.45
DEFAULT_CONFIDENCE = 0.85


def _threshold(what: str, value: object) -> float | None:
    return None if value is None else validation.fraction(what, value)


def _neighbours(what: str, value: object) -> int:
    return 0 if value == 0 else validation.count(what, value, 2, 32)


def check_max_error(what: str, value: object) -> float | None:
    return None if value is None else validation.number(what, value, 1e-6, 0.5, "a share above 0 and at most 0.5")


def _template(what: str, value: object) -> str | None:
    return None if value is None else template.check(what, validation.text(what, value))


@dataclass(frozen=True)
class Profile:
    """The matching settings for one kind of request."""

    name: str
    configured: bool = False  # the operator has written a table for it
    floor: float = FAR_THRESHOLD  # for hits that evidence or a reviewer allows; a threshold that was given replaces it
    is_closed: bool = (
        False  # its questions are known to repeat: groups get more trust, and pairs keep a close threshold
    )
    threshold: float | None = setting(CLOSE_THRESHOLD, _threshold)  # None: exact matches only
    confidence: float = setting(DEFAULT_CONFIDENCE, validation.fraction)  # the least score from the verifier
    multilingual: bool = setting(False, validation.flag)
    strict: bool = setting(False, validation.flag)  # every prompt has an operator key, whatever its verb
    template: str | None = setting(None, _template)
    max_edit: float = setting(0, validation.fraction)  # the share of a document's words that may change
    neighbours: int = setting(3, _neighbours)  # so many answers must agree before far hits are earned; 0 for never
    audit_rate: float | None = setting(None, validation.fraction)  # None: only earned hits are audited
    max_error: float | None = setting(None, check_max_error)
    samples: str = setting("fresh", partial(validation.choice, options=("fresh", "shared")))
    ttl: float | None = setting(86_400, fields.lifetime)
    stale_while_revalidate: float = setting(0, validation.seconds)

    def pairwise(self) -> "Profile":
        """For one prompt against another: a threshold that counts on neighbours does not hold without them."""
        if not self.is_closed or self.threshold is None:
            return self
        return replace(self, threshold=max(self.threshold, CLOSE_THRESHOLD))


BUILT_IN: dict[str, dict[str, Any]] = {
    "default": {},
    "exact": {"threshold": None},
    "code": {},
    "chat": {"threshold": 0.95},
    "strict": {"extends": "default"},
    "paraphrase": {"threshold": FAR_THRESHOLD, "confidence": 0.7},
    "multilingual": {"extends": "default", "multilingual": True},
    "conversation": {"extends": "default"},
    "retrieval": {"extends": "conversation"},
    "document": {"max_edit": 0.02},
    "faq": {"threshold": FAR_THRESHOLD, "is_closed": True, "neighbours": 2, "samples": "shared"}
    | {"audit_rate": 0.05, "max_error": 0.02},
}

_RULES = fields.rules_of(Profile) | {"extends": fields.Rule(validation.name)}


def check_tables(what: str, tables: object) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, Mapping):
        raise validation.refuse(what, "a table of profiles", tables)
    checked: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        path = f"{what}.{validation.name('a profile name', name)}"
        if not isinstance(table, Mapping):
            raise validation.refuse(path, "a table", table)
        for key in table.keys() - _RULES.keys():
            raise ConfigError(fields.unknown_key(str(key), _RULES, f"{path}."))
        checked[name] = {key: _RULES[key].check(f"{path}.{key}", value) for key, value in table.items()}
    # Code that asks for this profile relies on what its name says.
    if checked.get("exact", {}).get("threshold") is not None:
        raise ConfigError(f"{what}.exact.threshold cannot be set: that profile never matches by meaning")
    return checked


def build_profiles(
    tables: Mapping[str, Mapping[str, Any]], shared: Mapping[str, Any], origins: Mapping[str, str]
) -> dict[str, Profile]:
    """Resolve `extends`. `shared` holds the top-level settings that every profile starts from."""
    names = [*BUILT_IN, *(name for name in tables if name not in BUILT_IN)]

    def parent_of(name: str) -> Any:
        return tables.get(name, {}).get("extends", BUILT_IN.get(name, {"extends": "default"}).get("extends"))

    def build(name: str) -> Profile:
        chain = [name]
        while parent := parent_of(chain[-1]):
            where = f"{origins.get(chain[-1], 'built in')}: profiles.{chain[-1]}.extends"
            if parent in chain:
                raise ConfigError(f"{where} goes in a circle: {' -> '.join([*chain, parent])}")
            if parent not in names:
                raise ConfigError(f"{where} names no profile: {parent!r} is not one of {', '.join(names)}")
            chain.append(parent)
        values = dict(shared)
        for link in reversed(chain):
            built_in = {key: value for key, value in BUILT_IN.get(link, {}).items() if key not in shared}
            if link == "strict" and (inherited := values.get("threshold", 0)) is not None:
                # It is never looser than its name says, whatever the profile that it extends.
                built_in |= {"threshold": max(inherited, CLOSE_THRESHOLD), "strict": True}
            values |= built_in | dict(given := tables.get(link, {}))
            if given.get("threshold") is not None or link == "strict":
                values["floor"] = values["threshold"] or 0
        values.pop("extends", None)
        values |= {"neighbours": 0} if values.get("strict") else {}
        return Profile(name, name in tables, **values)

    return {name: build(name) for name in names}
