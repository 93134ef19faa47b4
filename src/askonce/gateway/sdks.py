"""Copying each vendor's SDK client so that it sends through the gateway.

No SDK has a public way to read a client's HTTP client, so this is where askonce depends on their private members.
"""

import copy
import logging
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

from askonce.core.errors import InvalidInputError
from askonce.gateway import cloud_auth, identity
from askonce.gateway.transport import AsyncTransport, Transport, Wrapping
from askonce.providers.base import Vendor
from askonce.providers.registry import VENDORS

log = logging.getLogger("askonce")

_KEPT = ("auth", "params", "headers", "cookies", "timeout", "follow_redirects", "base_url")
_CLOUD_MODULE = re.compile(r"(?:anthropic|openai)\..*(?:bedrock|vertex|aws|google)")


class Sdk(NamedTuple):
    """How the clients of one SDK are read and copied."""

    http_client_of: Callable[[Any], Any]
    headers_of: Callable[[Any], Mapping[str, object]]  # those that it adds to its HTTP client's
    copy: Callable[[Any, Wrapping], Any]


def identify(client: object) -> tuple[Vendor, Sdk]:
    """Raises InvalidInputError for a client whose calls cannot be cached."""
    modules = [f"{each.__module__}." for each in type(client).__mro__]
    for vendor in VENDORS.values():
        if vendor.package and any(module.startswith(f"{vendor.package}.") for module in modules):
            sdk = _SDKS.get(vendor.package, _GENERATED)
            if _library_of(sdk.http_client_of(client)) is None:
                raise InvalidInputError(
                    f"wrap needs the {vendor.package} client itself, sending with httpx or httpx2 as it does by default"
                )
            return vendor, sdk
    packages = ", ".join(vendor.package for vendor in VENDORS.values() if vendor.package)
    raise InvalidInputError(f"wrap takes a client from one of the packages {packages}, not {type(client).__name__}")


def own_headers(client: object, sdk: Sdk) -> dict[str, str]:
    sent = {**sdk.http_client_of(client).headers, **sdk.headers_of(client)}
    return {name.lower(): value for name, value in sent.items() if isinstance(value, str)}


def always_sent(client: Any) -> tuple[str, dict[str, str]] | None:
    """The URL and headers of an HTTP client, an SDK's client or a part of one. None unless they show who is calling."""
    if _library_of(client):
        return None if client.auth else (str(client.base_url), dict(client.headers))
    for each in (client, _http_client_of(client)):
        for sdk in (_GENERATED, _SDKS["google.genai"]):
            if sent := _library_of(http_client := sdk.http_client_of(each)) and always_sent(http_client):
                headers, url = own_headers(each, sdk), getattr(each, "base_url", sent[0])
                # A cloud's client adds its proof to each request. Ollama's needs none.
                needs_proof = sdk is not _GENERATED or hasattr(each, "auth_headers")
                return None if needs_proof and not identity.credentials(headers) else (str(url), headers)
    return None


def _library_of(http_client: object) -> ModuleType | None:
    loaded = filter(None, map(sys.modules.get, ("httpx2", "httpx")))
    return next((http for http in loaded if isinstance(http_client, http.Client | http.AsyncClient)), None)


def _in_front_of(inner: Any, wrapping: Wrapping) -> Any:
    """An HTTP client that sends through the gateway. `inner` still makes every real call."""
    http, kept = _library_of(inner), {name: getattr(inner, name) for name in _KEPT}
    assert http
    if isinstance(inner, http.Client):
        return http.Client(transport=Transport(wrapping, http, inner), trust_env=False, **kept)
    return http.AsyncClient(transport=AsyncTransport(wrapping, http, inner), trust_env=False, **kept)


def _http_client_of(client: Any) -> Any:
    return getattr(client, "_client", None)


def _generated_headers(client: Any) -> Mapping[str, object]:
    return {**getattr(client, "auth_headers", {}), **getattr(client, "default_headers", {})}


def _copy_generated(client: Any, wrapping: Wrapping) -> Any:
    kind: Any = type(client)
    outer = _in_front_of(_http_client_of(client), wrapping)
    if not (getattr(client, "_provider", None) or any(_CLOUD_MODULE.match(each.__module__) for each in kind.__mro__)):
        return client.copy(http_client=outer)
    wrapped = _copy_whole(kind, client, http_client=outer)
    wrapped.__class__ = _cloud_class(kind)
    return wrapped


def _copy_whole(kind: Any, client: Any, **options: Any) -> Any:
    """In anthropic 0.x, a copy of a Bedrock client loses its HTTP client and its AWS profile."""
    copied = kind.copy(client, **options | {"http_client": options.get("http_client") or _http_client_of(client)})
    has_credentials = options.keys() & {"api_key", "aws_access_key", "aws_profile"}
    if getattr(client, "aws_profile", None) and not has_credentials:
        copied.aws_profile = client.aws_profile
    return copied


@cache
def _cloud_class(kind: Any) -> type:
    """A subclass whose requests name their client. Its copies may have other credentials, and share its transport."""

    def prepare_request(client: Any, request: Any) -> Any:
        request.extensions[cloud_auth.MAKER] = client
        return getattr(kind, "_prepare_request")(client, request)  # noqa: B009

    def copied(client: Any, **options: Any) -> Any:
        return _copy_whole(kind, client, **options)

    members = {"_prepare_request": prepare_request, "copy": copied, "with_options": copied}
    return type(kind.__name__, (kind,), members | {"__module__": kind.__module__})


def _copy_ollama(client: Any, wrapping: Wrapping) -> Any:
    wrapped = copy.copy(client)
    vars(wrapped)["_client"] = _in_front_of(_http_client_of(client), wrapping)
    return wrapped


def _genai_state(client: Any) -> dict[str, Any]:
    """The members of the object that sends for a `Client` and for its `aio`."""
    is_client = type(client).__name__.endswith("Client") or hasattr(client, "aio")
    api = getattr(client, "__dict__", {}).get("_api_client")
    return vars(api) if is_client and api else {}


def _copy_genai(client: Any, wrapping: Wrapping) -> Any:
    api = copy.copy(vars(client)["_api_client"])
    # The SDK closes a client that is collected, and the original must outlive that.
    state, wrapping = vars(api), wrapping._replace(maker=api, closes_original=False)
    options = state["_http_options"]
    # Given as the user's own, they are used in place of aiohttp.
    given = {"httpx_client": _in_front_of(state["_httpx_client"], wrapping)}
    if state["_async_httpx_client"] is None or getattr(options, "aiohttp_client", None):
        log.warning("askonce: this client's async calls go through its aiohttp session, and will not be cached")
    else:
        given["httpx_async_client"] = _in_front_of(state["_async_httpx_client"], wrapping)
        state |= {"_async_httpx_client": given["httpx_async_client"], "_use_aiohttp": lambda: False}
    if getattr(api, "_use_google_auth_sync", lambda: False)():
        log.warning("askonce: this client's sync calls go through google-auth for mutual TLS, and will not be cached")
        del given["httpx_client"]
    state["_httpx_client"] = given.get("httpx_client", state["_httpx_client"])
    state["_http_options"] = options.model_copy(update=given)
    if not hasattr(client, "aio"):
        return type(client)(api)
    wrapped = object.__new__(type(client))
    vars(wrapped).update(vars(client), _get_api_client=lambda **_: api)
    sys.modules["google.genai"].Client.__init__(wrapped)  # which builds each of its parts around `api`
    return wrapped


_GENERATED = Sdk(_http_client_of, _generated_headers, _copy_generated)  # openai and anthropic
_SDKS = {
    "ollama": Sdk(_http_client_of, lambda client: {}, _copy_ollama),
    "google.genai": Sdk(
        lambda client: _genai_state(client).get("_httpx_client"),
        lambda client: _genai_state(client)["_http_options"].headers or {},
        _copy_genai,
    ),
}
