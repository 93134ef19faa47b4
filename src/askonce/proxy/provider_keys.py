"""The providers' keys that the server holds, for callers whose API key is an access token."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.gateway.types import Headers, RefusedError, Reply
from askonce.providers.base import Vendor
from askonce.proxy.access import Caller
from askonce.proxy.credentials import KEY_HEADERS, KEY_PARAMETER
from askonce.proxy.upstreams import Destination, Upstream, configured
from askonce.rules.modes import MODES
from askonce.rules.reads import is_read

# Routes that run a model or list the models. The rest reach what the account keeps for all who share its key.
_SHARED_READS = re.compile(r"/models(?:/[^/]+){0,2}$|/api/(?:tags|version|ps)$")
_SHARED_CALLS = re.compile(
    r"/(?:images/(?:generations|edits|variations)|audio/(?:speech|transcriptions|translations)|responses/compact)$"
    r"|/models/[^/]+:(?:streamGenerateContent|predict)$"
)
_SHARED_SOCKETS = re.compile(r"/realtime$|\.BidiGenerateContent$")
_BY_ITS_ID = re.compile(r"/responses/[\w-]+(?:/input_items|/cancel)?$")


class HeldKey(NamedTuple):
    """What goes to a provider in place of a caller's token."""

    vendor: Vendor
    key: str  # empty for a local upstream that takes none

    def __repr__(self) -> str:
        return f"HeldKey({self.vendor.name})"

    def in_headers(self, headers: Iterable[tuple[str, str]]) -> Headers:
        """The caller may not choose which of the key's organisations or projects pays."""
        dropped, name = (*KEY_HEADERS, *self.vendor.account_headers), self.vendor.key_headers[0]
        kept = [header for header in headers if header[0] not in dropped]
        return [*kept, (name, f"Bearer {self.key}" if name == "authorization" else self.key)] if self.key else kept

    def in_query(self, query: str) -> str:
        return "&".join(each for each in query.split("&") if unquote(each.partition("=")[0]) != KEY_PARAMETER)

    def concealed(self, error: Reply) -> Reply:
        """A provider's error may quote the key. A 401 quotes only its ends, so nothing of that one is kept."""
        assert isinstance(error.body, bytes)
        if not self.key:
            return error
        if error.status == 401:
            message = "askonce: the provider refused the key that this server holds; tell the server's operator"
            body = json.dumps(self.vendor.error_body(401, message)).encode()
            return Reply(401, [("content-type", "application/json")], body)
        headers = [(name, value.replace(self.key, "[key]")) for name, value in error.headers]
        return Reply(error.status, headers, error.body.replace(self.key.encode(), b"[key]"))


class ProviderKeys:
    """Decides whether a request goes out with its caller's key or with the server's."""

    def __init__(self, settings: Settings) -> None:
        upstreams, self._forwards_nothing = configured(settings), MODES[settings.mode].offline
        self._keys = {_setting_of(each): key for each in upstreams if (key := _key_of(each, settings))}
        given = [f"upstream_keys.{name}" for name in settings.upstream_keys]
        given += [name for name in ("openai_key", "anthropic_key") if getattr(settings, name)]
        for name in given:
            if name not in self._keys:
                raise ConfigError(f"{name} is set, and the server has no such upstream")
            if not settings.needs_token:
                raise ConfigError(f"{name} needs ASKONCE_TOKEN or tokens, or whoever reaches the server could spend it")
            if self._keys[name] in (settings.token, *settings.tokens.values()):
                raise ConfigError(f"{name} must differ from every access token, since callers know those")

    def held_for(self, caller: Caller, method: str, destination: Destination) -> HeldKey | None:
        """None if the request goes as it came. `method` is empty for a WebSocket."""
        if caller.api_key == "own":
            return None
        upstream = destination.upstream
        key = self._keys.get(_setting_of(upstream), "")
        if not key and caller.api_key != "only token":
            return None
        if not key and not (upstream.vendor.local or self._forwards_nothing):
            raise RefusedError(
                401,
                f"the server holds no key for this upstream ({_setting_of(upstream)}); "
                "send the token as X-Askonce-Token, and your own key as the API key",
                www_authenticate='X-Askonce-Token realm="askonce"',
            )
        if method == "TRACE":  # its reply is the request, key and all
            raise RefusedError(405, "TRACE is not forwarded with the server's key")
        path = unquote(destination.url.removeprefix(upstream.url))
        if not (caller.is_operator or destination.route or _is_shared(method, path)):
            raise RefusedError(
                403,
                "with the server's key, a bound token may call models and list them; "
                "this route needs your own key, or the operator's token",
            )
        return HeldKey(upstream.vendor, key)


def _is_shared(method: str, path: str) -> bool:
    if not method:
        return bool(_SHARED_SOCKETS.search(path))
    if method == "POST" and (is_read(method, path) or _SHARED_CALLS.search(path)):
        return True
    return bool(_BY_ITS_ID.search(path) or (method == "GET" and _SHARED_READS.search(path)))


def _setting_of(upstream: Upstream) -> str:
    return f"upstream_keys.{upstream.name}" if upstream.name else f"{upstream.vendor.name}_key"


def _key_of(upstream: Upstream, settings: Settings) -> str | None:
    return settings.upstream_keys.get(upstream.name) if upstream.name else getattr(settings, _setting_of(upstream))
