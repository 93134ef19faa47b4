"""Where requests go. Only the settings decide that, never a request."""

from collections.abc import AsyncIterator, Iterable, Mapping
from urllib.parse import unquote

import httpx2

from askonce.config.settings import Settings
from askonce.gateway.messages import CONTROL_PREFIX, HOP_BY_HOP, RefusedError
from askonce.wire.api import Vendor

_DEFAULTS: dict[Vendor, str] = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
# Models think for minutes; the caller's own timeout, by hanging up, ends a call sooner.
_TIMEOUT = httpx2.Timeout(3600, connect=10).as_dict()
_NOT_FORWARDED = HOP_BY_HOP | {"host", "expect", "origin", "referer"}


def base_urls(settings: Settings) -> dict[Vendor, str]:
    """Naming one vendor's upstream switches off the other's default."""
    named: dict[Vendor, str | None] = {"openai": settings.openai_upstream, "anthropic": settings.anthropic_upstream}
    return {vendor: url for vendor, url in named.items() if url} or _DEFAULTS


class Upstreams:
    def __init__(self, settings: Settings) -> None:
        self._replaying = settings.mode == "replay"
        # Each vendor's SDK has its own idea of a base URL.
        self._roots = {
            vendor: url + ("" if vendor == "openai" else "/v1") for vendor, url in base_urls(settings).items()
        }
        self._client = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32))

    def url(self, vendor: Vendor, route: str) -> str:
        if self._replaying:
            return route
        if vendor not in self._roots:
            raise RefusedError(404, f"no upstream is set for this API; start the server with --{vendor}-upstream")
        return self._roots[vendor] + route

    def passing_url(self, vendor: Vendor, route: str) -> str:
        if self._replaying:
            raise RefusedError(404, "this route is not recorded, and nothing is forwarded in replay mode")
        if ".." in unquote(unquote(route)).replace("\\", "/").replace(";", "/").split("/"):
            raise RefusedError(400, "the path must stay below /v1/")
        return self.url(vendor, route)

    async def send(
        self,
        method: str,
        url: str,
        query: str,
        headers: Iterable[tuple[bytes, bytes]],
        body: bytes | AsyncIterator[bytes],
    ) -> httpx2.Response:
        request = httpx2.Request(
            method,
            f"{url}?{query}" if query else url,
            headers=list(headers),
            content=body,
            extensions={"timeout": _TIMEOUT},
        )
        return await self._client.send(request, stream=True)

    async def close(self) -> None:
        await self._client.aclose()


def vendor_of(route: str, headers: Mapping[str, str]) -> Vendor:
    """For routes that are not cached, some of which both vendors have."""
    return "anthropic" if route.startswith("/messages") or "anthropic-version" in headers else "openai"


def forwarded_headers(raw: Iterable[tuple[bytes, bytes]], connection: str, *dropped: str) -> list[tuple[bytes, bytes]]:
    unwanted = _NOT_FORWARDED | {name.strip() for name in connection.lower().split(",")} | set(dropped)
    return [
        (name, value)
        for name, value in raw
        if (spelled := name.decode("latin-1")) not in unwanted and not spelled.startswith(CONTROL_PREFIX)
    ]
