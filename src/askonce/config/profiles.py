"""Profiles: how freely each type of request may be answered by meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

from askonce.config import fields
from askonce.config.fields import Flag, Fraction, Lifetime, OptionalFraction, Seconds, optional
from askonce.core import template, validation
from askonce.core.errors import ConfigError, InvalidInputError

# A threshold below the first asks for far matches, on the verifier's word alone.
CLOSE_THRESHOLD, FAR_THRESHOLD = 0.92, 0.45


def _neighbours(what: str, value: object) -> int:
    return 0 if value == 0 else validation.count(what, value, 2, 32)


_Template = Annotated[str | None, optional(template.check)]
ErrorTarget = Annotated[
    float | None, optional(partial(validation.number, low=1e-6, high=0.5, wanted="a share above 0 and at most 0.5"))
]


@dataclass(frozen=True)
class Profile:
    """The matching settings for one kind of request. `make docs` makes the manual's reference from their comments."""

    name: str
    configured: bool = False  # the operator has written a table for it
    floor: float = FAR_THRESHOLD  # for hits that evidence or a reviewer allows; a threshold that was given replaces it
    is_closed: bool = False  # its questions are known to repeat: groups get more trust, and pairs must still be close

    # The least similarity, 0 to 1, or none for exact matches only; below 0.92, fewer checks apply.
    threshold: Annotated[float | None, optional(validation.fraction)] = CLOSE_THRESHOLD
    confidence: Fraction = 0.85  # The least score from the verifier, 0 to 1.
    multilingual: Flag = False  # Match other languages than English by meaning too.
    strict: Flag = False  # Give every prompt an operator key, whatever its verb, and earn no hits.
    template: _Template = None  # The shape of the prompts, with `{question}` once.
    max_edit: Fraction = 0  # The share of a document's words that may change.
    neighbours: Annotated[int, _neighbours] = 3  # So many answers, 2 to 32, must agree to earn hits; 0 for never.
    # The share of hits by meaning that is computed afresh and compared; if unset, only some earned hits are.
    audit_rate: OptionalFraction = None
    max_error: ErrorTarget = None  # The target for wrong answers per hit, above 0 and at most 0.5; it needs audits.
    # Whether repeats that ask for variety get new answers (`fresh`) or one answer (`shared`).
    samples: Annotated[str, partial(validation.choice, options=("fresh", "shared"))] = "fresh"
    ttl: Lifetime = 86_400  # How long an entry without sources is fresh, unless the call gives a lifetime.
    stale_while_revalidate: Seconds = 0  # How long it is served as stale after that.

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

RULES = fields.rules_of(Profile)
_CHECKS = {key: rule.check for key, rule in RULES.items()} | {"extends": validation.name}


def check_tables(what: str, tables: object) -> object:
    checked = fields.table("profiles", validation.name, partial(fields.record, checks=_CHECKS))(what, tables)
    # Code that asks for this profile relies on what its name says.
    if checked.get("exact", {}).get("threshold") is not None:
        raise InvalidInputError(f"{what}.exact.threshold cannot be set: that profile never matches by meaning")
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
