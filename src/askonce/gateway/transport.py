"""The gateway inside a program: the transports that the vendors' SDKs send through.

An SDK uses httpx2, or the httpx that it was forked from. The two have the same interface and share no class, so
every object here is made with the SDK's own library. The annotations name httpx2 for both.
"""

import logging
from collections.abc import Callable, Mapping
from functools import cache, partial
from types import ModuleType
from typing import Any, NamedTuple

import httpx2

from askonce.cache import CLOSE_WAIT_SECONDS
from askonce.gateway import cloud_auth, drivers, routing
from askonce.gateway.drivers import AsyncDriver, Driver, SubscriberStream, headers_of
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

    def _steps(self, request: httpx2.Request) -> Callable[[], Steps[Reply | Incoming]] | None:
        """What to do once the body has been read. None if it is passed through unread."""
        method, path, query = request.method, request.url.path, request.url.query.decode()
        address, gateway = str(request.url.copy_with(userinfo=b"", query=None)), self._gateway
        if route := routing.find(self._vendor, method, address, query):
            return lambda: gateway.respond(route.incoming(self._vendor, query, self._headers(request), request.content))
        if not gateway.handles(method, path):
            return None
        incoming = partial(Incoming, self._vendor, path, address, query, self._headers(request))
        return lambda: gateway.on_other_route(method, incoming(request.content))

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
        sender, body = _Sender(self._http, self._client, request), None
        if steps := self._steps(request):
            request.read()
            if isinstance(outcome := self._driver.run(steps(), sender, sender.read_timeout), Reply):
                return self._response(outcome)
            body = outcome.body or None
        return self._uncached(request) or self._copied(sender.post(body))

    def close(self) -> None:
        self._driver.drain(CLOSE_WAIT_SECONDS)
        if self._wrapping.closes_original:
            self._client.close()
        self._wrapping.on_close()


class AsyncTransport(_TransportBase, httpx2.AsyncBaseTransport):
    """The gateway for an async client."""

    def __init__(self, wrapping: Wrapping, http: ModuleType, client: httpx2.AsyncClient) -> None:
        super().__init__(wrapping, http)
        self._client, self._driver = client, AsyncDriver(http)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        sender, body = _AsyncSender(self._http, self._client, request), None
        if steps := self._steps(request):
            await request.aread()
            if isinstance(outcome := await self._driver.run(steps(), sender, sender.read_timeout), Reply):
                return self._response(outcome)
            body = outcome.body or None
        return self._uncached(request) or self._copied(await sender.post(body))

    async def aclose(self) -> None:
        await self._driver.drain(CLOSE_WAIT_SECONDS)
        if self._wrapping.closes_original:
            await self._client.aclose()
        self._wrapping.on_close()


class _Sender(NamedTuple):
    """Sends an SDK's request with the SDK's own HTTP client, so that its proxies, certificates and hooks apply."""

    http: ModuleType
    client: httpx2.Client | httpx2.AsyncClient
    request: httpx2.Request

    @property
    def read_timeout(self) -> float | None:
        seconds: float | None = self.request.extensions.get("timeout", {}).get("read")
        return seconds

    def post(self, body: bytes | None) -> Any:
        request, sign = self._with_body(body)
        if sign:
            sign(request)
        return self._send(request)

    def get(self, url: str) -> Any:
        extensions = {**self.request.extensions, "timeout": self.http.Timeout(drivers.GET_SECONDS).as_dict()}
        request = self._made("GET", url, drivers.BODY_HEADERS, extensions=extensions)
        request.headers.update([drivers.OWN_AGENT])
        return self._send(request)

    def _send(self, request: httpx2.Request) -> Any:
        return self.client.send(request, stream=True, auth=None, follow_redirects=False)

    def _with_body(self, body: bytes | None) -> tuple[httpx2.Request, Callable[[httpx2.Request], Any] | None]:
        """None keeps the body. With the request comes what must sign it, if a change has broken its signature."""
        request, sign = self.request, None
        dropped: tuple[str, ...] = () if body is None else ("content-length", "transfer-encoding")
        if cloud_auth.is_signed(request.headers) and (maker := request.extensions.get(cloud_auth.MAKER)):
            same_body = body is None or body == request.content
            if not same_body or any(name.startswith(CONTROL_PREFIX) for name in request.headers):
                sign, dropped = getattr(maker, "_prepare_request"), dropped + cloud_auth.SIGNATURE_HEADERS  # noqa: B009
        content = {"stream": request.stream} if body is None else {"content": body}
        return self._made(request.method, request.url, dropped, extensions=request.extensions, **content), sign

    def _made(self, method: str, url: object, dropped: tuple[str, ...], **rest: Any) -> httpx2.Request:
        unwanted = (CONTROL_PREFIX, *dropped)
        headers = [pair for pair in self.request.headers.raw if not pair[0].decode().lower().startswith(unwanted)]
        made: httpx2.Request = self.http.Request(method, url, headers=headers, **rest)
        return made


class _AsyncSender(_Sender):
    """The same for an async client."""

    async def post(self, body: bytes | None) -> Any:
        request, sign = self._with_body(body)
        if sign:
            await sign(request)
        return await self._send(request)


@cache
def _stream_class(http: ModuleType) -> type:
    """A client checks that a body is of its own library's classes."""
    return type("SubscriberStream", (SubscriberStream, http.SyncByteStream, http.AsyncByteStream), {})
