"""Who may talk to the server."""

import hmac
import ipaddress
from collections.abc import Mapping

from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.gateway.messages import RefusedError

TOKEN_HEADER = "x-askonce-token"


def is_loopback(host: str) -> bool:
    if host in ("127.0.0.1", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_exposure(settings: Settings) -> None:
    if not is_loopback(settings.host) and not settings.token:
        raise ConfigError(
            f"refusing to listen on {settings.host} without an access token: set ASKONCE_TOKEN, "
            "and have clients send it as X-Askonce-Token"
        )


def check_origin(headers: Mapping[str, str], settings: Settings) -> None:
    """A web page can reach loopback too: under its own name by DNS rebinding, or across origins."""
    host = headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if not is_loopback(name) and not settings.token:
        raise RefusedError(403, "the Host header must name this machine; other names need an access token")
    origin = headers.get("origin")
    foreign = origin is not None and origin.lower().partition("://")[2] != host
    if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise RefusedError(403, "requests from web pages of other origins are refused")


def check_token(headers: Mapping[str, str], settings: Settings) -> None:
    given = headers.get(TOKEN_HEADER, "").encode("latin-1")
    if settings.token and not hmac.compare_digest(given, settings.token.encode()):
        raise RefusedError(401, "the X-Askonce-Token header is missing or wrong")
