"""Who may talk to the server."""

import hashlib
import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.gateway.types import RefusedError
from askonce.proxy.credentials import api_keys

TOKEN_HEADER = "x-askonce-token"
# The names of the headers by which proxies, tunnels and CDNs tell of themselves or of the real client.
_RELAYED = re.compile(
    r"forwarded|(?:(?<!user)-|client)ip$|^(?:via$|cdn-loop$|x-original-(?:ur[il]|host|for$|proto|remote)|x-envoy-)"
)
_is_relayed = lru_cache(256)(_RELAYED.search)


class Caller(NamedTuple):
    """An authenticated client of the proxy."""

    namespace: str | None  # the only one it may reach; None for the operator, who may name any
    # What it gave as its API key. "only token" is a token there and none in X-Askonce-Token.
    api_key: Literal["own", "none", "token", "only token"] = "own"

    @property
    def is_operator(self) -> bool:
        return self.namespace is None


OPERATOR = Caller(None)


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(settings: Settings) -> None:
    if not is_loopback(settings.host) and not settings.needs_token:
        raise ConfigError(
            f"refusing to listen on {settings.host} without an access token: set ASKONCE_TOKEN, "
            "and have clients send it as X-Askonce-Token"
        )


def check_direct(headers: Mapping[str, str], settings: Settings, http_version: str | None) -> None:
    """Without a token every caller is the operator, and a reverse proxy on this machine would let in anyone."""
    if settings.needs_token:
        return
    # Unless it is told otherwise, nginx adds no header and rewrites Host, but it speaks HTTP/1.0.
    if sign := "HTTP/1.0" if http_version == "1.0" else next(filter(_is_relayed, headers), None):
        raise RefusedError(
            403,
            f"this request seems to have come through a proxy ({sign}), which needs an access token: "
            "set ASKONCE_TOKEN, and have clients send it as X-Askonce-Token",
        )


def check_origin(headers: Mapping[str, str], settings: Settings, for_clients: bool) -> None:
    """A web page can reach loopback too: under its own name by DNS rebinding, or across origins.

    The allowed origins reach the routes that are `for_clients`, and never the operator's.
    """
    host = headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) and not settings.needs_token:
        raise RefusedError(403, "the Host header must name this machine; other names need an access token")
    origin = headers.get("origin")
    if for_clients and origin in settings.allowed_origins:
        return
    foreign = origin is not None and origin.lower().partition("://")[2] != host
    if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        unless = ", unless they are in allowed_origins" if for_clients else ""
        raise RefusedError(403, f"requests from web pages of other origins are refused{unless}")


class Tokens:
    """The proxy's access tokens, and the caller that each one identifies."""

    def __init__(self, settings: Settings) -> None:
        # By hash, so that the time a lookup takes says nothing of a token.
        self._callers = {_hashed(token): Caller(namespace) for namespace, token in settings.tokens.items()}
        if settings.token:
            self._callers[_hashed(settings.token)] = OPERATOR

    def identify(self, headers: Mapping[str, str], bearer: bool = False) -> Caller:
        """Who is calling: on a server without tokens, the operator. `bearer` accepts the token in Authorization too."""
        if not self._callers:
            return OPERATOR
        given = headers.get(TOKEN_HEADER, "")
        if bearer and not given:
            scheme, _, credentials = headers.get("authorization", "").partition(" ")
            given = credentials.strip() if scheme.lower() == "bearer" else ""
        if (caller := self._callers.get(_hashed(given))) is None:
            also = " (or Authorization: Bearer)" if bearer else ""
            challenge = f'{"Bearer" if bearer else "X-Askonce-Token"} realm="askonce"'
            raise RefusedError(401, f"the X-Askonce-Token header{also} is missing or wrong", www_authenticate=challenge)
        return caller

    def identify_client(self, headers: Mapping[str, str], query: str) -> Caller:
        """The same on a provider's routes, where a token may stand in as the API key."""
        if not self._callers:
            return OPERATOR
        keys = api_keys(headers, query)
        by_key = next(filter(None, (self._callers.get(_hashed(key)) for key in keys)), None)
        if TOKEN_HEADER in headers:
            caller = self.identify(headers)
            return caller if keys and not by_key else Caller(caller.namespace, "token" if by_key else "none")
        if by_key is None:
            message = "the X-Askonce-Token header is missing, and the API key is not one of this server's tokens"
            raise RefusedError(401, message, www_authenticate='X-Askonce-Token realm="askonce"')
        return Caller(by_key.namespace, "only token")


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
