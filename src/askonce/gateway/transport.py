"""The gateway inside a program: the transports that the vendors' SDKs send through.

An SDK uses httpx2, or the httpx that it was forked from. The two have the same interface and share no class, so
every object here is made with the SDK's own library. The annotations name httpx2 for both.
"""

import logging
from collections.abc import Callable, Mapping
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import httpx2

from askonce.cache import CLOSE_WAIT_SECONDS
from askonce.gateway import cloud_auth, routing
from askonce.gateway.drivers import (
    BODY_HEADERS,
    GET_SECONDS,
    OWN_AGENT,
    AsyncDriver,
    Driver,
    SubscriberStream,
    headers_of,
)
from askonce.gateway.handler import Gateway
from askonce.gateway.steps import Steps
from askonce.gateway.types import CONTROL_PREFIX, Incoming, RefusedError, Reply
from askonce.providers.base import Vendor

log = logging.getLogger("askonce")


class Wrapping(NamedTuple):
    """What the transports of one wrapped client share."""

    gateway: Gateway
    vendor: Vendor
    on_close: Callable[[], None]
    original: object  # kept alive, since some SDKs close their HTTP client when they are collected
    maker: object = None  # holds the credentials of a request that does not name the client which made it
    closes_original: bool = True


class _TransportBase:
    """What the two transports share."""

    def __init__(self, wrapping: Wrapping, http: ModuleType) -> None:
        self._wrapping, self._gateway, self._vendor, self._http = wrapping, wrapping.gateway, wrapping.vendor, http
        self._has_warned = False

    def _cached(self, request: httpx2.Request) -> routing.Route | None:
        return routing.find(self._vendor, request.method, _address(request), request.url.query.decode())

    def _respond(self, request: httpx2.Request, route: routing.Route) -> Steps[Reply]:
        query = request.url.query.decode()
        return self._gateway.respond(route.incoming(self._vendor, query, self._headers(request), request.content))

    def _other_route(self, request: httpx2.Request) -> Steps[Reply | Incoming]:
        query, headers = request.url.query.decode(), self._headers(request)
        incoming = Incoming(self._vendor, request.url.path, _address(request), query, headers, request.content)
        return self._gateway.on_other_route(request.method, incoming)

    def _headers(self, request: httpx2.Request) -> Mapping[str, str]:
        maker = request.extensions.get(cloud_auth.MAKER, self._wrapping.maker)
        headers = dict(request.headers)
        if (host := headers.get("host")) and host != request.url.netloc.decode():  # an ingress picks its backend by it
            headers["virtual-host"] = host
        return cloud_auth.with_lasting_identity(headers, maker)

    def _uncached(self, request: httpx2.Request) -> httpx2.Response | None:
        """None if the request may be passed through."""
        try:
            self._gateway.refuse_if_offline(request.method, request.url.path)
        except RefusedError as refusal:
            return self._response(refusal.reply(self._vendor))
        if request.method == "POST" and not self._has_warned:
            self._has_warned = True
            log.warning("askonce: %s is not a cached route, so its calls go straight through", request.url.path)
        return None

    def _copied(self, response: httpx2.Response) -> httpx2.Response:
        """A response belongs to the client that got it, so the outer client is given one of its own."""
        if response.is_stream_consumed:  # by one of the client's hooks, and so decoded too
            headers = [pair for pair in headers_of(response) if pair[0] not in ("content-encoding", "content-length")]
            return self._response(Reply(response.status_code, headers, response.content))
        copy: httpx2.Response = self._http.Response(
            response.status_code, headers=response.headers, stream=response.stream, extensions=response.extensions
        )
        return copy

    def _response(self, reply: Reply) -> httpx2.Response:
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.headers]
        kind = self._http.ByteStream if isinstance(reply.body, bytes) else _stream_class(self._http)
        response: httpx2.Response = self._http.Response(reply.status, headers=headers, stream=kind(reply.body))
        return response


class Transport(_TransportBase, httpx2.BaseTransport):
    """The gateway for a sync client."""

    def __init__(self, wrapping: Wrapping, http: ModuleType, client: httpx2.Client) -> None:
        super().__init__(wrapping, http)
        self._client, self._driver = client, Driver(http)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        sender = _Sender(self._client, _Outgoing(self._http, request))
        if (route := self._cached(request)) is None:
            body = None
            if self._gateway.handles(request.method, request.url.path):
                request.read()
                outcome = self._driver.run(self._other_route(request), sender, _read_timeout(request))
                if isinstance(outcome, Reply):
                    return self._response(outcome)
                body = outcome.body or None
            return self._uncached(request) or self._copied(sender.post(body))
        request.read()
        return self._response(self._driver.run(self._respond(request, route), sender, _read_timeout(request)))

    def close(self) -> None:
        self._driver.drain(CLOSE_WAIT_SECONDS)
        if self._wrapping.closes_original:
            self._client.close()
        self._wrapping.on_close()


class AsyncTransport(_TransportBase, httpx2.AsyncBaseTransport):
    """The gateway for an async client."""

    def __init__(self, wrapping: Wrapping, http: ModuleType, client: httpx2.AsyncClient) -> None:
        super().__init__(wrapping, http)
        self._client, self._driver = client, AsyncDriver(http=http)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        sender = _AsyncSender(self._client, _Outgoing(self._http, request))
        if (route := self._cached(request)) is None:
            body = None
            if self._gateway.handles(request.method, request.url.path):
                await request.aread()
                outcome = await self._driver.run(self._other_route(request), sender, _read_timeout(request))
                if isinstance(outcome, Reply):
                    return self._response(outcome)
                body = outcome.body or None
            return self._uncached(request) or self._copied(await sender.post(body))
        await request.aread()
        return self._response(await self._driver.run(self._respond(request, route), sender, _read_timeout(request)))

    async def aclose(self) -> None:
        await self._driver.drain(CLOSE_WAIT_SECONDS)
        if self._wrapping.closes_original:
            await self._client.aclose()
        self._wrapping.on_close()


class _Outgoing(NamedTuple):
    """Makes the requests that go to the provider from the one that the SDK made."""

    http: ModuleType
    request: httpx2.Request

    def with_body(self, body: bytes | None) -> tuple[httpx2.Request, Callable[[httpx2.Request], Any] | None]:
        """None keeps the body. With the request comes what must sign it, if a change has broken its signature."""
        request, sign = self.request, None
        dropped: tuple[str, ...] = () if body is None else ("content-length", "transfer-encoding")
        if cloud_auth.is_signed(request.headers) and (maker := request.extensions.get(cloud_auth.MAKER)):
            same_body = body is None or body == request.content
            if not same_body or any(name.startswith(CONTROL_PREFIX) for name in request.headers):
                sign, dropped = getattr(maker, "_prepare_request"), dropped + cloud_auth.SIGNATURE_HEADERS  # noqa: B009
        content = {"stream": request.stream} if body is None else {"content": body}
        return self._made(request.method, request.url, dropped, extensions=request.extensions, **content), sign

    def to_read(self, url: str) -> httpx2.Request:
        extensions = {**self.request.extensions, "timeout": self.http.Timeout(GET_SECONDS).as_dict()}
        request = self._made("GET", url, BODY_HEADERS, extensions=extensions)
        request.headers.update([OWN_AGENT])
        return request

    def _made(self, method: str, url: object, dropped: tuple[str, ...], **rest: Any) -> httpx2.Request:
        unwanted = (CONTROL_PREFIX, *dropped)
        headers = [pair for pair in self.request.headers.raw if not pair[0].decode().lower().startswith(unwanted)]
        made: httpx2.Request = self.http.Request(method, url, headers=headers, **rest)
        return made


class _Sender(NamedTuple):
    """Sends with the SDK's own HTTP client, so that its proxies, certificates and hooks apply."""

    client: httpx2.Client
    outgoing: _Outgoing

    def post(self, body: bytes | None) -> httpx2.Response:
        request, sign = self.outgoing.with_body(body)
        if sign:
            sign(request)
        return self.client.send(request, stream=True, auth=None, follow_redirects=False)

    def get(self, url: str) -> httpx2.Response:
        return self.client.send(self.outgoing.to_read(url), stream=True, auth=None, follow_redirects=False)


class _AsyncSender(NamedTuple):
    """The same for an async client."""

    client: httpx2.AsyncClient
    outgoing: _Outgoing

    async def post(self, body: bytes | None) -> httpx2.Response:
        request, sign = self.outgoing.with_body(body)
        if sign:
            await sign(request)
        return await self.client.send(request, stream=True, auth=None, follow_redirects=False)

    async def get(self, url: str) -> httpx2.Response:
        return await self.client.send(self.outgoing.to_read(url), stream=True, auth=None, follow_redirects=False)


@cache
def _stream_class(http: ModuleType) -> type:
    """A client checks that a body is of its own library's classes."""
    return type("SubscriberStream", (SubscriberStream, http.SyncByteStream, http.AsyncByteStream), {})


def _address(request: httpx2.Request) -> str:
    return str(request.url.copy_with(userinfo=b"", query=None))


def _read_timeout(request: httpx2.Request) -> float | None:
    seconds: float | None = request.extensions.get("timeout", {}).get("read")
    return seconds
