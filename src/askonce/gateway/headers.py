"""What a caller asks of the cache in its headers, and what the reply's headers say was done (RFC 9211)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import formatdate, mktime_tz, parsedate_tz
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from askonce.config import fields
from askonce.config.profiles import Profile
from askonce.config.settings import Settings
from askonce.config.settings import namespace as check_namespace
from askonce.core import validation
from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.gateway.identity import misses_variant
from askonce.gateway.types import CONTROL_PREFIX, Headers
from askonce.rules import loosening
from askonce.rules.request import NO_HINTS, Hints, RequestDirectives, Trait, Traits, WriteOptions

NAMESPACE_HEADER = f"{CONTROL_PREFIX}namespace"
_NAMES = ("profile", "threshold", "namespace", "ttl", "tags", "sample", "token", "skip")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_MAX_REASON, _MAX_AGE = 400, 2**31
_CLOCK_SKEW = 60  # a Date that is off by less is taken for a difference between two clocks
_PRINTABLE = bytes(range(0x20, 0x7F)).decode().replace("%", "")


@dataclass(slots=True)
class Controls:
    """What `Cache-Control` and the `X-Askonce-*` headers ask for."""

    profile: Profile
    namespace: str
    options: WriteOptions
    directives: RequestDirectives
    sample: int | None = None
    denied: str = ""  # begins the reason: what was asked for and not granted, and which sample this is
    hints: Hints = NO_HINTS  # from the body


def read_controls(headers: Mapping[str, str], settings: Settings, trusted: bool) -> Controls:
    """A `trusted` caller is the operator's own program."""
    asked = {"stale_if_error": settings.stale_if_error, **read_cache_control(headers.get("cache-control", ""))}
    controls = Controls(settings.profiles[settings.default_profile], settings.namespace, {}, RequestDirectives(**asked))
    if given := {
        name[len(CONTROL_PREFIX) :]: value for name, value in headers.items() if name.startswith(CONTROL_PREFIX)
    }:
        for unknown in given.keys() - _NAMES:
            raise InvalidInputError(f"X-Askonce-{unknown.title()}: {fields.unknown_key(unknown, _NAMES)}")
        _read_own(controls, given)
        _read_matching(controls, given, settings, trusted)
    return controls


def read_cache_control(header: str) -> dict[str, Any]:
    """As in HTTP, unknown directives are ignored, and one that cannot be read counts at its strictest."""
    found: dict[str, Any] = {}
    for directive in header.lower().split(",") if header else ():
        name, has_value, value = (part.strip(' \t"') for part in directive.partition("="))
        if name in ("no-cache", "no-store", "only-if-cached"):
            found[name.replace("-", "_")] = True
        elif name == "max-stale" and not has_value:
            found["max_stale"] = math.inf
        elif name in ("max-age", "max-stale", "stale-if-error", "min-fresh"):
            strictest = math.inf if name == "min-fresh" else 0.0
            found[name.replace("-", "_")] = float(value) if value.isascii() and value.isdigit() else strictest
    return found


def read_reply_headers(headers: Headers, received_at: float, settings: Settings) -> tuple[Traits, float]:
    """What the provider says of storing, and the age that its reply already has (RFC 9111 section 4.2.3).

    `received_at` is by the wall clock, which is the one that the provider's Date can be compared with.
    """
    named, age = dict(headers), 0.0
    if (stated := named.get("age", "").strip()).isascii() and stated.isdigit():
        age = min(float(stated), _MAX_AGE)
    if (date := parsedate_tz(named.get("date", ""))) and (apparent := received_at - mktime_tz(date)) > _CLOCK_SKEW:
        age = max(age, min(apparent, _MAX_AGE))
    directives = read_cache_control(",".join(value for name, value in headers if name == "cache-control"))
    traits: dict[Trait, str] = {"no-store": ""} if directives.get("no_store") else {}
    varied = (each.strip() for name, value in headers if name == "vary" for each in value.lower().split(","))
    if any(misses_variant(name, settings) for name in varied):
        traits["varies"] = ""
    return traits, age


def hit_headers(
    entry: Entry, reason: str, denied: str = "", similarity: float | None = None, forwarded: str | None = None
) -> Headers:
    """`similarity` is given for a hit by meaning; `forwarded` where the provider was tried first."""
    status = f"askonce; {forwarded or 'hit'}"
    if entry.ttl is not None:
        status += f"; ttl={math.floor(entry.ttl - int(entry.age))}"
    headers = [("age", str(int(entry.age))), ("date", _date(int(entry.created_at))), ("x-askonce-entry", entry.id)]
    headers.append(reason_header(reason, denied))
    if similarity is not None:
        status += "; detail=semantic"
        headers.append(("x-askonce-similarity", f"{similarity:.4f}"))
    return [("cache-status", status), *headers]


def stale_headers(entry: Entry, status: int | None, denied: str) -> Headers:
    """For an entry that is served because the provider failed, with this status if it gave one."""
    failure = f"the provider answered {status}" if status else "the provider could not be reached"
    forwarded = "fwd=stale" + (f"; fwd-status={status}" if status else "") + "; detail=stale-if-error"
    return hit_headers(entry, f"{failure}, so a stale answer was served", denied, forwarded=forwarded)


def forwarded_headers(why: str, status: int, reason: str, denied: str = "", mark: str | None = None) -> Headers:
    said = f"askonce; fwd={why}; fwd-status={status}" + (f"; {mark}" if mark else "")
    return [("cache-status", said), reason_header(reason, denied)]


def outcome_of(code: int, cache_status: bytes) -> str:
    """The outcome of a request, from its status code and Cache-Status header."""
    ours = cache_status.rpartition(b"askonce; ")[2]
    if ours.startswith(b"hit"):
        return "semantic_hit" if ours.endswith(b"detail=semantic") else "exact_hit"
    if ours.endswith(b"detail=refused"):
        return "refused"
    if code >= 400:
        return "error"
    if b"collapsed" in ours:
        return "collapsed"
    return "bypass" if ours.startswith(b"fwd=bypass") else "miss"


@lru_cache(maxsize=1024)
def _date(seconds: int) -> str:
    return formatdate(max(seconds, 0), usegmt=True)


def reason_header(text: str, denied: str = "") -> tuple[str, str]:
    """A reason may quote a prompt, so all that is not printable ASCII is percent-encoded."""
    text = (f"{denied}; {text}" if denied else text)[:_MAX_REASON].strip()
    plain = text.isascii() and text.isprintable()
    return "x-askonce-reason", text if plain else quote(text, _PRINTABLE, errors="replace")


def _read_own(controls: Controls, given: Mapping[str, str]) -> None:
    if "namespace" in given:
        controls.namespace = check_namespace("X-Askonce-Namespace", given["namespace"])
    if "ttl" in given:
        controls.options["ttl"] = fields.lifetime("X-Askonce-TTL", _number(given["ttl"]))
    if "tags" in given:
        controls.options["tags"] = validation.names(
            "X-Askonce-Tags", filter(None, map(str.strip, given["tags"].split(",")))
        )
    if "sample" in given:
        controls.sample = validation.count("X-Askonce-Sample", _number(given["sample"]), 0)
    if "skip" in given:
        skip = _TRUTH[validation.choice("X-Askonce-Skip", given["skip"].lower(), _TRUTH)]
        controls.directives = controls.directives._replace(skip=skip)


def _read_matching(controls: Controls, given: Mapping[str, str], settings: Settings, trusted: bool) -> None:
    name = threshold = None
    if "profile" in given:
        name = validation.choice("X-Askonce-Profile", given["profile"], settings.profiles)
    if "threshold" in given:
        threshold = validation.fraction("X-Askonce-Threshold", _number(given["threshold"]))
    controls.profile, controls.denied = loosening.grant(settings, name, threshold, trusted)


def _number(text: str) -> object:
    """The number, or else the text, for the check that follows to name."""
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text
