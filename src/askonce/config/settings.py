"""Every setting: the keys of the config file, the ASKONCE_* variables and `Cache(**settings)`."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from askonce.config import catalog, fields, profiles
from askonce.config.fields import setting
from askonce.config.limits import Size, check_namespace_limits
from askonce.config.masks import check_masks
from askonce.config.profiles import Profile, check_max_error
from askonce.core import template, validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import ALL_NAMESPACES

MODES = ("live", "shadow", "record", "replay")
LOG_LEVELS = ("debug", "info", "warning", "error")

# Few programs need these patterns, so they are compiled when they are used.
_URL = r"https?://(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?(?:/[^\s?#]*)?"

_TRACING_IDS = (
    *("*trace_id", "*span_id", "*correlation_id", "*observation_id", "traceparent", "tracestate", "sentry_trace"),
    *("request_id", "req_id", "x_request_id", "run_id", "parent_run_id", "generation_id", "timestamp"),
)

_ORIGIN = r"(?a)[a-z][a-z\d+.-]*://(?:[\w.-]+|\[[\da-f:.]+\])(?::\d{1,5})?"
_UPSTREAM_NAME = r"(?a)[A-Za-z0-9][\w.-]{0,63}"

EmbedFunction = Callable[[list[str]], Any]


class Upstream(NamedTuple):
    """A provider that the proxy reaches under a name."""

    api: str
    url: str  # as that API's SDK takes it
    local: bool = False  # it sends no bill


def location(what: str, value: object) -> str:
    spelled = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(spelled, str) or not spelled or "\0" in spelled:
        raise validation.refuse(what, "a path or name", value)
    return spelled


def _model(what: str, value: object) -> str | None:
    off = value is None or value is False or (isinstance(value, str) and value.lower() in ("off", "false"))
    return None if off else location(what, value)


def _embedder(what: str, value: object) -> str | EmbedFunction | None:
    return value if callable(value) else _model(what, value)


def _function(what: str, value: object, takes: str) -> object:
    """A function, or its name as `module:function`."""
    from pkgutil import resolve_name

    try:
        function = resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInputError(f"{what} {value!r} cannot be imported: {error}") from None
    if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
        raise validation.refuse(what, f"a plain function of {takes}", value)
    return function


def _verbs(what: str, value: object) -> tuple[str, ...]:
    verbs = validation.names(what, _listed(value))
    for verb in verbs:
        if not verb.isalpha():
            raise validation.refuse(f"each of {what}", "one word", verb)
    return verbs


def _lower_case_names(what: str, value: object) -> tuple[str, ...]:
    return tuple(name.lower() for name in validation.names(what, _listed(value)))


def _listed(value: object) -> object:
    return re.findall(r"[^,\s]+", value) if isinstance(value, str) else value


def _token(what: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[!-~]+", value):  # never repeated in a message
        raise InvalidInputError(f"{what} must be printable ASCII without spaces")
    return value


def _encryption_key(what: str, value: object) -> str | None:
    if value is None:
        return None
    if not isinstance(value, str) or not re.fullmatch(r"[\da-fA-F]{64}", value.strip(), re.ASCII):  # never repeated
        raise InvalidInputError(f"{what} must be 64 hex digits; make one with `openssl rand -hex 32`")
    return value.strip()


def _tokens(what: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"{what} must be a table of namespace to token (in a variable, a JSON object)")
    tokens = {namespace(f"each key of {what}", name): _token(f"each of {what}", each) for name, each in value.items()}
    if len(set(tokens.values())) < len(tokens):
        raise InvalidInputError(f"{what} gives two namespaces the same token")
    return tokens


def _upstream_keys(what: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"{what} must be a table of upstream name to key (in a variable, a JSON object)")
    return {
        validation.name(f"each name in {what}", name): _token(f"each of {what}", key) for name, key in value.items()
    }


def _origins(what: str, value: object) -> tuple[str, ...]:
    """As a browser spells them in its Origin header."""
    origins = tuple(each.removesuffix("/") for each in _lower_case_names(what, value))
    for origin in origins:
        if not re.fullmatch(_ORIGIN, origin):
            raise validation.refuse(f"each of {what}", "a scheme and a host, such as https://app.example.com", origin)
    return tuple(each.removesuffix(":443" if each.startswith("https:") else ":80") for each in origins)


def _log_level(what: str, value: object) -> str:
    return validation.choice(what, value.lower() if isinstance(value, str) else value, LOG_LEVELS)


def _base_url(what: str, value: object) -> str:
    parts = re.fullmatch(_URL, value) if isinstance(value, str) else None
    if parts is None or int(parts["port"] or 0) > 65535:
        raise InvalidInputError(f"{what} must be an http:// or https:// URL, without credentials or a query")
    return parts[0].rstrip("/")


def _upstreams(what: str, value: object) -> dict[str, Upstream]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"{what} must be a table of upstreams by name (in a variable, a JSON object)")
    for name in value:
        if not (
            isinstance(name, str) and re.fullmatch(_UPSTREAM_NAME, name)
        ):  # not repeated: it may be a URL with a key
            raise InvalidInputError(f"each name in {what} must be 1 to 64 letters, digits, dots, - or _")
    return {name: _upstream(f"{what}.{name}", each) for name, each in value.items()}


def _upstream(what: str, value: object) -> Upstream:
    """A table, or `API:URL`."""
    if isinstance(value, str) and not re.match(_URL, value):
        value = dict(zip(("api", "url"), value.split(":", 1), strict=False))
    if not isinstance(value, Mapping) or not value.keys() >= {"api", "url"}:
        raise InvalidInputError(f"{what} must give an api and a url, such as ollama:http://127.0.0.1:11434")
    for unknown in value.keys() - Upstream._fields:
        raise InvalidInputError(fields.unknown_key(str(unknown), Upstream._fields, f"{what}."))
    api, url = validation.name(f"{what}.api", value["api"]), _base_url(f"{what}.url", value["url"])
    return Upstream(api, url, validation.flag(f"{what}.local", value.get("local", False)))


def namespace(what: str, value: object) -> str:
    if value == ALL_NAMESPACES:
        raise validation.refuse(what, "the name of one namespace", value)
    return validation.name(what, value)


# A repr would show the token, and generating methods for so many fields would slow every start.
@dataclass(frozen=True, repr=False, init=False, eq=False)
class Settings:
    """The checked settings of one cache."""

    project: Path
    store: str = setting("", location, trusted_only=True, text=True)
    namespace: str = setting("default", namespace, trusted_only=True, text=True)
    encryption_key: str | None = setting(None, _encryption_key, trusted_only=True, text=True)
    previous_encryption_key: str | None = setting(None, _encryption_key, trusted_only=True, text=True)

    ttl: float | None = setting(86_400, fields.lifetime)
    stale_while_revalidate: float = setting(0, validation.seconds)
    flight_wait: float = setting(120, validation.seconds)
    max_entries: int = setting(100_000, validation.count)
    max_bytes: int = setting(2**30, validation.count)
    namespace_limits: Mapping[str, Size] = setting({}, check_namespace_limits)
    should_store: Callable[[str, str], object] | None = setting(
        None, partial(_function, takes="a prompt and its answer"), trusted_only=True, text=True
    )

    default_profile: str = setting("default", validation.name, text=True)
    profiles: Mapping[str, Profile] = setting({}, profiles.check_tables)

    strict: bool = setting(False, validation.flag)
    audit_rate: float = setting(0, validation.fraction)
    max_error: float | None = setting(None, check_max_error)
    seed: int | None = setting(None, partial(validation.count, low=0))
    judge: Callable[[str, str], bool | None] | None = setting(
        None, partial(_function, takes="two answers"), trusted_only=True, text=True
    )
    verify: Callable[[str, str, str], object] | None = setting(
        None, partial(_function, takes="a stored prompt, an asked one and an answer"), trusted_only=True, text=True
    )
    verify_later: bool = setting(False, validation.flag, trusted_only=True)
    operator_verbs: tuple[str, ...] = setting((), _verbs)

    embedder: str | EmbedFunction | None = setting(catalog.EMBEDDER, _embedder, trusted_only=True, text=True)
    verifier: str | None = setting(catalog.VERIFIER_BASE, _model, trusted_only=True, text=True)
    reranker: str | None = setting(catalog.RERANKER, _model, trusted_only=True, text=True)
    multilingual_embedder: str | EmbedFunction | None = setting(
        catalog.MULTILINGUAL_EMBEDDER, _embedder, trusted_only=True, text=True
    )
    multilingual_verifier: str | None = setting(
        catalog.MULTILINGUAL_VERIFIER_BASE, _model, trusted_only=True, text=True
    )
    # How long a semantic call waits for a model's download. None: until it is done.
    model_wait: float | None = setting(None, validation.lifetime)
    # How long matching by meaning may hold up a call through the gateway. None: until it is done.
    match_timeout: float | None = setting(2, fields.lifetime)

    trace_content: bool = setting(False, validation.flag, trusted_only=True)

    mode: str = setting("live", partial(validation.choice, options=MODES), trusted_only=True, text=True)
    recordings: str | None = setting(None, location, trusted_only=True, text=True)
    mask: tuple[str, ...] = setting((), check_masks)
    mask_is_from_file: bool = False  # then it is for the project's recordings, and no mistake in live mode
    stale_if_error: float = setting(0, validation.seconds)
    share_credentials: bool = setting(False, validation.flag, trusted_only=True)
    share_end_users: bool = setting(False, validation.flag, trusted_only=True)
    variables: tuple[str, ...] = setting((), template.check_variables, trusted_only=True)
    key_headers: tuple[str, ...] = setting((), _lower_case_names)
    ignore_headers: tuple[str, ...] = setting((), _lower_case_names, trusted_only=True)
    ignore_metadata: tuple[str, ...] = setting(_TRACING_IDS, _lower_case_names, trusted_only=True)
    ignore_cookies: tuple[str, ...] = setting((), _lower_case_names, trusted_only=True)
    ignore_no_store: bool = setting(False, validation.flag, trusted_only=True)
    url_ttl: float | None = setting(0, fields.lifetime)

    breakpoints: bool = setting(False, validation.flag)
    fan_out: bool = setting(False, validation.flag)
    fan_out_wait: float = setting(10, validation.seconds)
    compress: bool = setting(False, validation.flag)
    provider_rules: str | None = setting(None, location, trusted_only=True, text=True)
    local_upstream: bool = setting(False, validation.flag)
    history: bool = setting(True, validation.flag)
    history_bytes: int = setting(16 * 2**20, validation.count)
    history_seconds: float = setting(2 * 86_400, validation.seconds)

    host: str = setting("127.0.0.1", validation.name, trusted_only=True, text=True)
    port: int = setting(7350, partial(validation.count, low=0, high=65535), trusted_only=True)
    tls_cert: str | None = setting(None, location, trusted_only=True, text=True)
    tls_key: str | None = setting(None, location, trusted_only=True, text=True)  # unless it is in the same file
    workers: int = setting(1, partial(validation.count, high=256), trusted_only=True)
    log_level: str = setting("warning", _log_level, trusted_only=True, text=True)
    token: str | None = setting(None, _token, trusted_only=True, text=True)
    tokens: Mapping[str, str] = setting({}, _tokens, trusted_only=True)  # by the namespace each is bound to
    openai_upstream: str | None = setting(None, _base_url, trusted_only=True, text=True)
    anthropic_upstream: str | None = setting(None, _base_url, trusted_only=True, text=True)
    upstreams: Mapping[str, Upstream] = setting({}, _upstreams, trusted_only=True)
    openai_key: str | None = setting(None, _token, trusted_only=True, text=True)
    anthropic_key: str | None = setting(None, _token, trusted_only=True, text=True)
    upstream_keys: Mapping[str, str] = setting({}, _upstream_keys, trusted_only=True)
    allowed_origins: tuple[str, ...] = setting((), _origins, trusted_only=True)
    min_threshold: float | None = setting(None, validation.fraction, trusted_only=True)
    max_body_bytes: int = setting(32 * 2**20, validation.count)

    def __init__(self, project: Path, **values: Any) -> None:
        vars(self).update(fields.defaults_of(Settings), project=project, **values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and vars(self) == vars(other)

    @property
    def needs_token(self) -> bool:
        return bool(self.token or self.tokens)

    def profile(self, name: object = None) -> Profile:
        chosen = self.default_profile if name is None else validation.choice("profile", name, self.profiles)
        return self.profiles[chosen]
