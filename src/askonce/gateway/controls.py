"""What a caller asks of the cache, in `Cache-Control` and the `X-Askonce-*` headers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from askonce.config import fields
from askonce.config.profiles import Profile
from askonce.config.settings import Settings
from askonce.config.settings import namespace as check_namespace
from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.engine.writes import WriteOptions
from askonce.gateway.messages import CONTROL_PREFIX

_NAMES = ("profile", "threshold", "namespace", "ttl", "tags", "sample", "token", "skip")
_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


@dataclass(slots=True)
class Controls:
    profile: Profile
    namespace: str
    options: WriteOptions
    stale_if_error: float
    sample: int | None = None
    skip: bool = False
    no_cache: bool = False
    no_store: bool = False
    only_if_cached: bool = False
    max_age: float | None = None
    max_stale: float | None = None
    remark: str = ""  # what was asked for and not granted


def read_controls(headers: Mapping[str, str], settings: Settings, trusted: bool) -> Controls:
    """A `trusted` caller is the operator, and may loosen the matching at will."""
    controls = Controls(settings.profile(), settings.namespace, {}, settings.stale_if_error)
    if directives := headers.get("cache-control"):
        _read_cache_control(controls, directives)
    if given := {
        name[len(CONTROL_PREFIX) :]: value for name, value in headers.items() if name.startswith(CONTROL_PREFIX)
    }:
        for unknown in given.keys() - _NAMES:
            raise InvalidInputError(f"X-Askonce-{unknown.title()}: {fields.unknown_key(unknown, _NAMES)}")
        _read_own(controls, given)
        _read_matching(controls, given, settings, trusted)
    return controls


def _read_cache_control(controls: Controls, header: str) -> None:
    """As in HTTP, unknown directives are ignored, and one that cannot be read counts at its strictest."""
    for directive in header.lower().split(","):
        name, has_value, value = (part.strip(' \t"') for part in directive.partition("="))
        seconds = float(value) if value.isascii() and value.isdigit() else 0.0
        if name in ("no-cache", "no-store", "only-if-cached"):
            setattr(controls, name.replace("-", "_"), True)
        elif name == "max-age":
            controls.max_age = seconds
        elif name == "max-stale":
            controls.max_stale = seconds if has_value else math.inf
        elif name == "stale-if-error":
            controls.stale_if_error = seconds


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
        controls.skip = _TRUTH[validation.choice("X-Askonce-Skip", given["skip"].lower(), _TRUTH)]


def _read_matching(controls: Controls, given: Mapping[str, str], settings: Settings, trusted: bool) -> None:
    default = controls.profile
    if "profile" in given:
        chosen = settings.profiles[validation.choice("X-Askonce-Profile", given["profile"], settings.profiles)]
        if trusted or chosen.configured or not chosen.is_looser_than(default, settings.min_threshold):
            controls.profile = chosen
        else:
            controls.remark = f"the profile {chosen.name} is looser than this server allows"
    if "threshold" in given:
        wanted = validation.fraction("X-Askonce-Threshold", _number(given["threshold"]))
        if (configured := controls.profile.threshold) is not None:
            lowest = 0 if trusted else min(configured, 1 if settings.min_threshold is None else settings.min_threshold)
            controls.profile = replace(controls.profile, threshold=max(wanted, lowest))
            if wanted < lowest:
                controls.remark = f"this server allows no threshold below {lowest:g}"


def _number(text: str) -> object:
    """The number, or else the text, for the check that follows to name."""
    try:
        return int(text) if text.isdigit() else float(text)
    except ValueError:
        return text
