"""Every setting: the keys of the config file, the ASKONCE_* variables and `Cache(**settings)`."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from askonce.config import catalog, fields
from askonce.config.fields import Count, Flag, Lifetime, OptionalFraction, Seconds, Trusted, optional, table
from askonce.config.limits import Size, check_size
from askonce.config.masks import check_masks
from askonce.config.profiles import ErrorTarget, Profile, check_tables
from askonce.core import template, validation
from askonce.core.errors import InvalidInputError
from askonce.core.keys import ALL_NAMESPACES

# Few programs need these patterns, so they are compiled when they are used.
_URL = r"https?://(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::(?P<port>\d{1,5}))?(?:/[^\s?#]*)?"
_ORIGIN = r"(?a)[a-z][a-z\d+.-]*://(?:[\w.-]+|\[[\da-f:.]+\])(?::\d{1,5})?"

_TRACING_IDS = (
    *("*trace_id", "*span_id", "*correlation_id", "*observation_id", "traceparent", "tracestate", "sentry_trace"),
    *("request_id", "req_id", "x_request_id", "run_id", "parent_run_id", "generation_id", "timestamp"),
)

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


def namespace(what: str, value: object) -> str:
    if value == ALL_NAMESPACES:
        raise validation.refuse(what, "the name of one namespace", value)
    return validation.name(what, value)


def _model(what: str, value: object) -> str | None:
    off = value is None or value is False or (isinstance(value, str) and value.lower() in ("off", "false"))
    return None if off else location(what, value)


def _embedder(what: str, value: object) -> str | EmbedFunction | None:
    return value if callable(value) else _model(what, value)


def _function(takes: str, what: str, value: object) -> object:
    """A function, or its name as `module:function`."""
    from pkgutil import resolve_name

    try:
        function = resolve_name(value) if isinstance(value, str) else value
    except (ImportError, AttributeError, ValueError) as error:
        raise InvalidInputError(f"{what} {value!r} cannot be imported: {error}") from None
    if function is not None and (not callable(function) or inspect.iscoroutinefunction(function)):
        raise validation.refuse(what, f"a plain function of {takes}", value)
    return function


def _names(what: str, value: object) -> tuple[str, ...]:
    return validation.names(what, re.findall(r"[^,\s]+", value) if isinstance(value, str) else value)


def _lower_case_names(what: str, value: object) -> tuple[str, ...]:
    return tuple(name.lower() for name in _names(what, value))


def _verbs(what: str, value: object) -> tuple[str, ...]:
    for verb in (verbs := _names(what, value)):
        if not verb.isalpha():
            raise validation.refuse(f"each of {what}", "one word", verb)
    return verbs


def _origins(what: str, value: object) -> tuple[str, ...]:
    """As a browser spells them in its Origin header."""
    origins = tuple(each.removesuffix("/") for each in _lower_case_names(what, value))
    for origin in origins:
        if not re.fullmatch(_ORIGIN, origin):
            raise validation.refuse(f"each of {what}", "a scheme and a host, such as https://app.example.com", origin)
    return tuple(each.removesuffix(":443" if each.startswith("https:") else ":80") for each in origins)


def _unquoted(pattern: str, wanted: str, what: str, value: object) -> str:
    """The error does not repeat the value, which may hold a secret."""
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise InvalidInputError(f"{what} must be {wanted}")
    return value.strip()


_token = partial(_unquoted, r"[!-~]+", "printable ASCII without spaces")
_encryption_key = partial(_unquoted, r"\s*[0-9a-fA-F]{64}\s*", "64 hex digits; make one with `openssl rand -hex 32`")
_upstream_name = partial(_unquoted, r"(?a)[A-Za-z0-9][\w.-]{0,63}", "1 to 64 letters, digits, dots, - or _")


def _tokens(what: str, value: object) -> object:
    tokens = table("namespace to token", namespace, lambda _, each: _token(f"each of {what}", each))(what, value)
    if len(set(tokens.values())) < len(tokens):
        raise InvalidInputError(f"{what} gives two namespaces the same token")
    return tokens


def _upstream_keys(what: str, value: object) -> object:
    return table("upstream name to key", validation.name, lambda _, each: _token(f"each of {what}", each))(what, value)


def _log_level(what: str, value: object) -> str:
    levels = ("debug", "info", "warning", "error")
    return validation.choice(what, value.lower() if isinstance(value, str) else value, levels)


def _base_url(what: str, value: object) -> str:
    parts = re.fullmatch(_URL, value) if isinstance(value, str) else None
    if parts is None or int(parts["port"] or 0) > 65535:
        raise InvalidInputError(f"{what} must be an http:// or https:// URL, without credentials or a query")
    return parts[0].rstrip("/")


def _upstream(what: str, value: object) -> Upstream:
    """A table, or `API:URL`."""
    if isinstance(value, str) and not re.match(_URL, value):
        value = dict(zip(("api", "url"), value.split(":", 1), strict=False))
    if not isinstance(value, Mapping) or not value.keys() >= {"api", "url"}:
        raise InvalidInputError(f"{what} must give an api and a url, such as ollama:http://127.0.0.1:11434")
    return Upstream(**fields.record(what, value, {"api": validation.name, "url": _base_url, "local": validation.flag}))


_Name = Annotated[str, validation.name]
_Namespace = Annotated[str, namespace]
_Names = Annotated[tuple[str, ...], _lower_case_names]
_File = Trusted[Annotated[str | None, location]]
_Key = Trusted[Annotated[str | None, optional(_encryption_key)]]
_Token = Trusted[Annotated[str | None, optional(_token)]]
_Url = Trusted[Annotated[str | None, _base_url]]
_Model = Trusted[Annotated[str | None, _model]]
_Embedder = Trusted[Annotated[str | EmbedFunction | None, _embedder]]
_Keeper = Annotated[Callable[[str, str], object] | None, partial(_function, "a prompt and its answer")]
_Judge = Annotated[Callable[[str, str], bool | None] | None, partial(_function, "two answers")]
_Verify = Annotated[
    Callable[[str, str, str], object] | None, partial(_function, "a stored prompt, an asked one and an answer")
]
_Mode = Annotated[str, partial(validation.choice, options=("live", "shadow", "record", "replay"))]
_Limits = Annotated[Mapping[str, Size], table("limits by namespace", validation.name, check_size)]
_Upstreams = Annotated[Mapping[str, Upstream], table("upstreams by name", _upstream_name, _upstream)]


# A repr would show the token, and generating methods for so many fields would slow every start.
@dataclass(frozen=True, repr=False, init=False, eq=False)
class Settings:
    """The checked settings of one cache. `make docs` makes the manual's reference from their comments."""

    project: Path
    mask_is_from_file: bool = False  # then it is for the project's recordings, and no mistake in live mode

    # == The store
    # The store's folder, or a `postgresql://` URL; by default one for each project, in the user's cache folder.
    store: Trusted[Annotated[str, location]] = ""
    namespace: Trusted[_Namespace] = "default"  # The namespace of calls that name none.
    encryption_key: _Key = None  # 64 hex digits, with which the store is encrypted.
    previous_encryption_key: _Key = None  # The key that the store has now, to change or remove it.
    ttl: Lifetime = 86_400  # How long an entry without sources is fresh, or `"never"` to expire.
    stale_while_revalidate: Seconds = 0  # How long it is served as stale after that.
    max_entries: Count = 100_000  # The entries in the store before eviction.
    max_bytes: Count = 2**30  # The bytes of text before eviction; vectors and indexes come on top.
    # A table of `max_entries` and `max_bytes` by namespace, where `*` stands for each that is not named.
    namespace_limits: _Limits = field(default_factory=dict)
    # A quick function of a prompt and its answer; a false result or an exception keeps a computed answer out.
    should_store: Trusted[_Keeper] = None

    # == Matching
    default_profile: _Name = "default"  # The profile of calls that name none.
    profiles: Annotated[Mapping[str, Profile], check_tables] = field(default_factory=dict)  # Profile options by name.
    # Templates, such as `"The customer is {name}."`, that find values which do not change the answer.
    variables: Trusted[Annotated[tuple[str, ...], template.check_variables]] = ()
    strict: Flag = False  # Give every prompt an operator key, whatever its verb, as the profile `strict` does.
    operator_verbs: Annotated[tuple[str, ...], _verbs] = ()  # Verbs to add to the operator key.
    audit_rate: OptionalFraction = None  # The profile option of this name, for every profile.
    max_error: ErrorTarget = None  # The profile option of this name, for every profile.
    seed: Annotated[int | None, partial(validation.count, low=0)] = None  # Makes the draw of audits repeatable.
    judge: Trusted[_Judge] = None  # Your own function that says whether two answers agree, in place of the models.
    # Your own function of the stored prompt, the asked one and the answer: true serves, false refuses, None abstains.
    verify: Trusted[_Verify] = None
    verify_later: Trusted[Flag] = False  # Run `verify` in the background; its verdict holds from the next lookup.
    match_timeout: Lifetime = 2  # How long matching by meaning may hold up a call through the proxy or `wrap`.

    # == Models
    embedder: _Embedder = catalog.EMBEDDER  # A Hugging Face name, a folder, `"off"`, or a function of a list of texts.
    verifier: _Model = catalog.VERIFIER_BASE  # A folder with a copy of that model, or `"off"`.
    reranker: _Model = catalog.RERANKER  # For searches: a Hugging Face name, a folder or `"off"`.
    multilingual_embedder: _Embedder = catalog.MULTILINGUAL_EMBEDDER  # As `embedder`, for other languages.
    multilingual_verifier: _Model = catalog.MULTILINGUAL_VERIFIER_BASE  # As `verifier`, for other languages.
    # How long a call waits for a model's first download; if unset, until it is done, but 0 under `askonce serve`.
    model_wait: Annotated[float | None, validation.lifetime] = None

    # == The proxy and wrapped clients
    mode: Trusted[_Mode] = "live"  # `live`, `shadow` (which also applies to `get_or_compute`), `record` or `replay`.
    # In `record` and `replay`, the folder of the recording; `store` is then not used.
    recordings: Trusted[Annotated[str | None, optional(location)]] = None
    # What to overlook in the requests of a recording: regular expressions, `@date`, `@time` or `@uuid`.
    mask: Annotated[tuple[str, ...], check_masks] = ()
    stale_if_error: Seconds = 0  # How long past its lifetime an entry is served when the provider fails.
    share_credentials: Trusted[Flag] = False  # Callers with different API keys share entries; a hit needs no valid key.
    share_end_users: Trusted[Flag] = False  # Different end users share entries.
    key_headers: _Names = ()  # Request headers that join the key, though they are left out by default.
    # The keys of `metadata` that do not keep requests apart; `*` is any text, and your list replaces this one.
    ignore_metadata: Trusted[_Names] = _TRACING_IDS
    ignore_headers: Trusted[_Names] = ()  # Request headers that do not change an answer; never an API key or version.
    ignore_cookies: Trusted[_Names] = ()  # Further cookies that are not credentials.
    ignore_no_store: Trusted[Flag] = False  # Store a reply even if the provider sends `Cache-Control: no-store`.
    url_ttl: Lifetime = 0  # The longest lifetime of an answer about an image or file given by URL; 0 bypasses.
    breakpoints: Flag = False  # Mark reused prefixes for the provider's prompt cache.
    fan_out: Flag = False  # Hold requests back, for 10 seconds at most, while one warms their prefix.
    compress: Flag = False  # Shorten each miss, which changes what the model reads.
    provider_rules: _File = None  # A file that overrides the rules of the providers' prompt caches.
    local_upstream: Flag = False  # No upstream sends a bill, so count seconds and tokens instead of dollars.
    history: Flag = True  # Keep recent requests, with their text, for the doctor and for reviews.
    history_bytes: Count = 16 * 2**20  # The most that the history holds.
    history_seconds: Seconds = 2 * 86_400  # How long the history keeps a request.
    trace_content: Trusted[Flag] = False  # Spans include the question and the answer, in the library too.

    # == The server
    host: Trusted[_Name] = "127.0.0.1"  # The address that `askonce serve` listens on.
    port: Trusted[Annotated[int, partial(validation.count, low=0, high=65535)]] = 7350  # Its port; 0 takes a free one.
    tls_cert: _File = None  # A certificate in PEM, for HTTPS.
    tls_key: _File = None  # The certificate's key, without a password, unless it is in the same file.
    workers: Trusted[Annotated[int, partial(validation.count, high=256)]] = 1  # How many processes answer, up to 256.
    log_level: Trusted[Annotated[str, _log_level]] = "warning"  # `debug`, `info`, `warning` or `error`.
    token: _Token = None  # The operator's access token; it or `tokens` is required on any address but loopback.
    # A table of namespace to token, each bound to its namespace.
    tokens: Trusted[Annotated[Mapping[str, str], _tokens]] = field(default_factory=dict)
    openai_upstream: _Url = None  # The base URL, as OpenAI's SDK takes it; any upstream switches off the vendors' own.
    anthropic_upstream: _Url = None  # The base URL, as Anthropic's SDK takes it.
    # Named upstreams, each a table with `api`, `url` and optionally `local`.
    upstreams: Trusted[_Upstreams] = field(default_factory=dict)
    openai_key: _Token = None  # The OpenAI key that the server holds, for callers who send a token as their API key.
    anthropic_key: _Token = None  # The same, for Anthropic.
    # The same, as a table of upstream name to key.
    upstream_keys: Trusted[Annotated[Mapping[str, str], _upstream_keys]] = field(default_factory=dict)
    allowed_origins: Trusted[Annotated[tuple[str, ...], _origins]] = ()  # The web pages that may call the server.
    # The lowest threshold that a caller may ask for; if unset, callers can only tighten.
    min_threshold: Trusted[OptionalFraction] = None
    max_body_bytes: Count = 32 * 2**20  # A larger request gets 413.

    def __init__(self, project: Path, **values: Any) -> None:
        vars(self).update({key: rule.default for key, rule in RULES.items()}, project=project, **values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and vars(self) == vars(other)

    @property
    def needs_token(self) -> bool:
        return bool(self.token or self.tokens)

    def profile(self, name: object = None) -> Profile:
        chosen = self.default_profile if name is None else validation.choice("profile", name, self.profiles)
        return self.profiles[chosen]


RULES = fields.rules_of(Settings)
