"""Where requests go. Only the settings decide that, never a request."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

from cachetools import FIFOCache

from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.gateway import routing
from askonce.gateway.types import CONTROL_PREFIX, HOP_BY_HOP, RefusedError
from askonce.providers.base import Vendor
from askonce.providers.registry import APIS, VENDORS
from askonce.proxy.credentials import issuer_of
from askonce.rules.modes import MODES

PREFIX, NAMED = "/v1", "/u/"

# These have a flag of their own, and share the routes below /v1. The first gets those that the other does not claim.
_AT_ROOT = [VENDORS["openai"], VENDORS["anthropic"]]
_ROOT_APIS = {path: api for path, api in APIS.items() if api.vendor in _AT_ROOT and not api.pattern}
_OTHERS = [(vendor, re.compile(vendor.own_paths)) for vendor in VENDORS.values() if vendor.own_paths]
_UPLOAD_ID = re.compile(r"\bupload_id=([^&]+)")
_NOT_FORWARDED = HOP_BY_HOP | {"host", "expect", "origin", "referer"}


class Upstream(NamedTuple):
    """A provider that requests may go to."""

    vendor: Vendor
    url: str  # as the vendor's SDK takes it
    name: str = ""  # none for those at the root

    @property
    def base_path(self) -> str:
        """What follows the proxy's address in a client's base URL."""
        return NAMED + self.name if self.name else PREFIX.removesuffix(self.vendor.sdk_prefix)

    def url_of(self, path: str) -> str:
        """A base URL may have /v1 at its end or not, both the client's and the upstream's."""
        if path.startswith(f"{PREFIX}{PREFIX}/"):
            path = path.removeprefix(PREFIX)
        if _root_api_of(path) == self.vendor.name:
            path = self.vendor.sdk_prefix + path
        return self.url.removesuffix(PREFIX) + path if path.startswith(f"{PREFIX}/") else self.url + path


class Destination(NamedTuple):
    """Where one request goes."""

    upstream: Upstream
    url: str  # without the query
    route: routing.Route | None  # None if it is passed through


def configured(settings: Settings) -> list[Upstream]:
    """Giving any upstream switches off the defaults. Nothing is forwarded in replay mode, so there they stay."""
    given = {vendor: getattr(settings, f"{vendor.name}_upstream") for vendor in _AT_ROOT}
    defaults = MODES[settings.mode].offline or not (settings.upstreams or any(given.values()))
    upstreams = [Upstream(vendor, url or vendor.default_url) for vendor, url in given.items() if url or defaults]
    for name, (api, url, local) in settings.upstreams.items():
        if api not in VENDORS:
            raise ConfigError(f"the API of the upstream {name} must be one of {', '.join(VENDORS)}, not {api!r}")
        upstreams.append(Upstream(VENDORS[api]._replace(local=True) if local else VENDORS[api], url, name))
    return upstreams


def is_for_provider(path: str) -> bool:
    """True also for a path that no upstream serves, so that its client is told what to change."""
    return path.startswith((f"{PREFIX}/", NAMED)) or bool(_root_api_of(path) or _other_vendor_of(path))


class Upstreams:
    """The providers that the settings name."""

    def __init__(self, settings: Settings) -> None:
        upstreams = configured(settings)
        self._named = {each.name: each for each in upstreams if each.name}
        self._at_root = {each.vendor.name: each for each in upstreams if not each.name}
        self._uploads: FIFOCache[str, Upstream] = FIFOCache(1024)  # by their ids
        # Worked out once, for the sake of a hit's latency. These depend on neither the query nor the headers.
        self._usual: dict[str, Destination] = {}
        for upstream in upstreams:
            for path in (upstream.base_path + upstream.vendor.sdk_prefix + each for each in _ROOT_APIS):
                with suppress(RefusedError):
                    if (found := self.destination("POST", path, "", {})).route:
                        self._usual[path] = found

    def vendor_for(self, path: str, headers: Mapping[str, str]) -> Vendor:
        """Whose shape an error should have."""
        if path.startswith(NAMED):
            name, path = _split_name(path)
            if name in self._named:
                return self._named[name].vendor
        return _other_vendor_of(path) or _root_vendor_of(_without_prefix(path), headers)

    def destination(self, method: str, path: str, query: str, headers: Mapping[str, str]) -> Destination:
        """`path` is as it was sent. Raises RefusedError where there is none."""
        if method == "POST" and path in self._usual:
            return self._usual[path]
        if ".." in unquote(unquote(path)).replace("\\", "/").replace(";", "/").split("/") or "#" in path:
            raise RefusedError(400, "the path must stay below the upstream's base URL")
        if uploading := self._by_upload(path, query):
            return Destination(uploading, uploading.url_of(path), None)
        upstream, below = self._by_name(path) if path.startswith(NAMED) else self._by_route(path, headers)
        url = upstream.url_of(below)
        cached = upstream.name or below in _ROOT_APIS or below.removeprefix(PREFIX) in _ROOT_APIS
        route = routing.find(upstream.vendor, method, url, query) if cached else None
        if route and route.deployment and "/deployments/" in upstream.url:  # a recording leaves that URL out
            route = route._replace(deployment="")
        return Destination(upstream, url, route)

    def note_upload(self, upstream: Upstream, upload_url: str) -> None:
        if found := _UPLOAD_ID.search(upload_url):
            self._uploads[found[1]] = upstream

    def _by_upload(self, path: str, query: str) -> Upstream | None:
        """Gemini's SDKs send a file to the path that Google named, at their base URL's host, and so without /u/NAME."""
        if not (path.startswith("/upload/") and (found := _UPLOAD_ID.search(query))):
            return None
        # Another worker may have seen it begin. Vertex takes no uploads.
        takers = {each.url: each for each in self._named.values() if each.vendor.name == "gemini"}
        others = [each for url, each in takers.items() if "aiplatform." not in url]
        return self._uploads.get(found[1], others[0] if len(others) == 1 else None)

    def _by_name(self, path: str) -> tuple[Upstream, str]:
        name, below = _split_name(path)
        if name not in self._named:
            known = f"the known ones are {', '.join(self._named)}" if self._named else "there are no named upstreams"
            raise RefusedError(404, f"no upstream has that name; {known}. Add one with --upstream NAME=API:URL")
        return self._named[name], below

    def _by_route(self, path: str, headers: Mapping[str, str]) -> tuple[Upstream, str]:
        below = _without_prefix(path)
        vendor, other = _root_vendor_of(below, headers), _other_vendor_of(path)
        if vendor.name not in self._at_root or (other and below == path):
            raise RefusedError(404, self._how_to_reach(other or vendor))
        if below == path and not _root_api_of(path):
            raise RefusedError(400, f"the path must begin with {PREFIX}/")
        return self._at_root[vendor.name], vendor.sdk_prefix + below

    def _how_to_reach(self, vendor: Vendor) -> str:
        flag = f"--upstream {vendor.name}={vendor.name}:{vendor.default_url}"
        advice = f"start the server with {flag}, and end the client's base URL in {NAMED}{vendor.name}"
        if vendor in _AT_ROOT:
            advice = f"start the server with --{vendor.name}-upstream {vendor.default_url}"
        if paths := [each.base_path for each in self._named.values() if each.vendor.name == vendor.name]:
            advice = f"end the client's base URL in {' or '.join(paths)}, or {advice}"
        return f"no upstream is set for this route of the {vendor.name} API; {advice}"


def _split_name(path: str) -> tuple[str, str]:
    name, slash, rest = path.removeprefix(NAMED).partition("/")
    return name, slash + rest


def _without_prefix(path: str) -> str:
    """Anthropic's SDK adds /v1 to its base URL, which may end in /v1 already."""
    for prefix in (PREFIX * 2, PREFIX):
        if path.startswith(f"{prefix}/"):
            return path.removeprefix(prefix)
    return path


def _root_api_of(path: str) -> str | None:
    """The vendor that has a cached route at or above this path, which comes without /v1."""
    return next((api.vendor.name for route, api in _ROOT_APIS.items() if f"{path}/".startswith(f"{route}/")), None)


def _other_vendor_of(path: str) -> Vendor | None:
    return next((vendor for vendor, own_paths in _OTHERS if own_paths.search(path)), None)


def _root_vendor_of(route: str, headers: Mapping[str, str]) -> Vendor:
    """Some routes that are not cached belong to both vendors."""
    if name := _root_api_of(route):
        return VENDORS[name]
    issuer = (issuer_of(headers) or "").lower()
    by_version = (vendor for vendor in _AT_ROOT if f"{vendor.name}-version" in headers)
    return next(chain(by_version, (vendor for vendor in _AT_ROOT if vendor.name == issuer), _AT_ROOT))


def outgoing_headers(raw: Iterable[tuple[bytes, bytes]], connection: str, *dropped: str) -> list[tuple[bytes, bytes]]:
    unwanted = _NOT_FORWARDED | {name.strip() for name in connection.lower().split(",")} | set(dropped)
    return [
        (name, value)
        for name, value in raw
        if (spelled := name.decode("latin-1")) not in unwanted and not spelled.startswith(CONTROL_PREFIX)
    ]
