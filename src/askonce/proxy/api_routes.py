"""The providers' routes, as plain ASGI: a framework's request objects would cost a hit a fifth of its time."""

import asyncio
import logging
import math
from collections.abc import AsyncIterable, Coroutine, Mapping
from contextlib import aclosing, closing
from functools import partial
from typing import Any, NamedTuple, TypeVar

import httpx2
from starlette.types import Receive, Scope, Send

from askonce.gateway.drivers import BODY_HEADERS, GET_SECONDS, OWN_AGENT, AsyncDriver, SubscriberStream, headers_of
from askonce.gateway.handler import Gateway
from askonce.gateway.headers import forwarded_headers
from askonce.gateway.steps import Step, Steps
from askonce.gateway.types import HOP_BY_HOP, Headers, Incoming, RefusedError, Reply
from askonce.proxy import descriptors, websocket
from askonce.proxy.access import Caller
from askonce.proxy.clients import Clients
from askonce.proxy.credentials import check_destination
from askonce.proxy.provider_keys import HeldKey, ProviderKeys
from askonce.proxy.turns import Turns
from askonce.proxy.upstreams import Destination, Upstreams, outgoing_headers

log = logging.getLogger("askonce")

T = TypeVar("T")

DESTINATION = "askonce.destination"  # in the scope, for the log
# Models think for minutes; the caller's own timeout, by hanging up, ends a call sooner.
_TIMEOUT = httpx2.Timeout(3600, connect=10)
_LONG_WAIT = 0.01  # of `match_timeout`; a call waits for several turns
_UNREACHABLE = (httpx2.HTTPError, httpx2.InvalidURL)


class _Sender(NamedTuple):
    """Sends one caller's request to its destination."""

    clients: Clients
    turns: Turns
    scope: Scope
    headers: Mapping[str, str]
    destination: Destination
    query: str
    held: HeldKey | None = None

    def with_key(self, held: HeldKey) -> "_Sender":
        headers = held.in_headers(
            (name.decode("latin-1"), value.decode("latin-1")) for name, value in self.scope["headers"]
        )
        scope = {**self.scope, "headers": _encoded(headers)}
        return self._replace(scope=scope, headers=dict(headers), query=held.in_query(self.query), held=held)

    @property
    def url(self) -> str:
        return f"{self.destination.url}?{self.query}" if self.query else self.destination.url

    def check(self) -> None:
        (vendor, _, _), url, route = self.destination
        check_destination(url, self.query, self.headers, route is not None, vendor.name)

    async def post(self, body: bytes) -> httpx2.Response:
        # Uncompressed, since the reply has to be read here and a compressor may hold a stream back.
        headers = [*self.passed_on("content-length", "accept-encoding"), (b"accept-encoding", b"identity")]
        return await self.send(self.scope["method"], self.url, headers, body)

    async def get(self, url: str) -> httpx2.Response:
        headers = [*self.passed_on("user-agent", *BODY_HEADERS), OWN_AGENT]
        return await self.send("GET", url, headers, b"", httpx2.Timeout(GET_SECONDS))

    def passed_on(self, *dropped: str) -> list[tuple[bytes, bytes]]:
        return outgoing_headers(self.scope["headers"], self.headers.get("connection", ""), *dropped)

    async def send(
        self, method: str, url: str, headers: list[tuple[bytes, bytes]], body: bytes, timeout: httpx2.Timeout = _TIMEOUT
    ) -> httpx2.Response:
        self.check()
        await self.turns.take()
        request = httpx2.Request(method, url, headers=headers, content=body, extensions={"timeout": timeout.as_dict()})
        response = await descriptors.when_available(partial(self.clients.send, request))
        return await _concealed(response, self.held) if self.held and response.status_code >= 300 else response


async def _concealed(response: httpx2.Response, held: HeldKey) -> httpx2.Response:
    async with aclosing(response):
        body = await response.aread()
    headers = [each for each in headers_of(response) if each[0] not in ("content-length", "content-encoding")]
    status, headers, safe = held.concealed(Reply(response.status_code, headers, body))
    assert isinstance(safe, bytes)
    return httpx2.Response(status, headers=_encoded(headers), stream=httpx2.ByteStream(safe))


class ApiRoutes:
    """The providers' routes: the cached ones go to the gateway, and the rest are passed through."""

    def __init__(self, gateway: Gateway, upstreams: Upstreams, driver: AsyncDriver) -> None:
        self._gateway, self._upstreams, self._driver = gateway, upstreams, driver
        self._keys = ProviderKeys(gateway.engine.settings)
        # Setting up a call takes several rounds of the loop. Calls queue for it only when the loop cannot keep up.
        wait = (gateway.engine.settings.match_timeout or math.inf) * _LONG_WAIT
        self._arrivals, self._turns = Turns(), Turns(4, gateway.engine.workers.lookups.note_crowd, wait)
        self._max_body = gateway.engine.settings.max_body_bytes
        self._clients = Clients()

    async def handle(
        self, caller: Caller, scope: Scope, headers: Mapping[str, str], receive: Receive, send: Send
    ) -> None:
        """Raises RefusedError, before anything is sent, for a request that it will not forward."""
        path, query = scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1")
        destination = self._upstreams.destination(scope.get("method", "GET"), path, query, headers)
        (vendor, _, name), url, route = scope[DESTINATION] = destination
        sender = _Sender(self._clients, self._turns, scope, headers, destination, query)
        # The gateway goes on seeing the token, so entries are the token's and outlast a change of the held key.
        if held := self._keys.held_for(caller, scope.get("method", ""), destination):
            sender = sender.with_key(held)
        if scope["type"] == "websocket":
            self._gateway.refuse_if_offline("WebSocket", path)
            sender.check()
            denial = await websocket.relay(sender.url, sender.scope, headers, receive, send, self._max_body)
            return await send_whole(send, held.concealed(denial) if held else denial) if denial else None
        if (body := await self._read_body(headers, receive)) is None:
            return None
        if route is None:
            incoming = Incoming(vendor, path, url, query, headers, body, upstream_name=name)
            return await _while_connected(self._pass_through(sender, incoming, send), receive)
        incoming = route.incoming(vendor, query, headers, body, name)
        if self._arrivals.taken and not self._gateway.is_repeat(incoming):
            await self._arrivals.take()
        steps = self._gateway.respond(incoming)
        try:
            first = next(steps)
        except StopIteration as done:  # a hit: no task, no thread
            return await send_whole(send, done.value)
        self._arrivals.note_taken()
        return await _while_connected(self._exchange(sender, _prepend_step(first, steps), send), receive)

    async def close(self) -> None:
        await self._clients.close()

    async def _exchange(self, sender: _Sender, steps: Steps[Reply], send: Send) -> None:
        await _send_reply(send, await self._driver.run(steps, sender))

    async def _pass_through(self, sender: _Sender, incoming: Incoming, send: Send) -> None:
        method, dropped = sender.scope["method"], []
        if self._gateway.handles(method, incoming.route):
            outcome = await self._driver.run(self._gateway.on_other_route(method, incoming), sender)
            if isinstance(outcome, Reply):
                return await _send_reply(send, outcome)
            incoming, dropped = outcome, ["content-length"]
        self._gateway.refuse_if_offline(method, incoming.route)
        response = await sender.send(method, sender.url, sender.passed_on(*dropped), incoming.body)
        async with aclosing(response):
            kept = [(name, value) for name, value in headers_of(response) if name not in HOP_BY_HOP]
            cache_headers = forwarded_headers("bypass", response.status_code, "this route is not cached")
            return await _send_stream(send, response.status_code, kept + cache_headers, response.aiter_raw())

    async def _read_body(self, headers: Mapping[str, str], receive: Receive) -> bytes | None:
        """None if the caller hung up."""
        chunks, size = [], 0
        declared = headers.get("content-length", "")
        while size <= self._max_body and not (declared.isdigit() and int(declared) > self._max_body):
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if not message.get("more_body") and size <= self._max_body:
                return b"".join(chunks)
        raise RefusedError(413, f"the body is over the limit of {self._max_body} bytes (max_body_bytes)")


async def send_whole(send: Send, reply: Reply) -> None:
    assert isinstance(reply.body, bytes)
    await _send_head(send, reply.status, [*reply.headers, ("content-length", str(len(reply.body)))])
    await send({"type": "http.response.body", "body": reply.body})


async def _send_reply(send: Send, reply: Reply) -> None:
    if isinstance(reply.body, bytes):
        return await send_whole(send, reply)
    with closing(reply.body):
        return await _send_stream(send, reply.status, reply.headers, SubscriberStream(reply.body))


async def _send_head(send: Send, code: int, headers: Headers) -> None:
    await send({"type": "http.response.start", "status": code, "headers": _encoded(headers)})


def _encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


async def _send_stream(send: Send, code: int, headers: Headers, chunks: AsyncIterable[bytes]) -> None:
    await _send_head(send, code, headers)
    try:
        async for chunk in chunks:
            await send({"type": "http.response.body", "body": chunk, "more_body": True})
    except httpx2.HTTPError as error:
        # Left unfinished, the response breaks for the caller as it broke here.
        log.warning("askonce: the provider's reply broke off: %s", type(error).__name__)
        return
    await send({"type": "http.response.body", "body": b""})


async def _while_connected(responding: Coroutine[Any, Any, None], receive: Receive) -> None:
    """Stop answering when the caller hangs up, so that a call nobody is reading can be given up.

    Raises RefusedError if the provider cannot be reached.
    """
    task, disconnect = asyncio.ensure_future(responding), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([task, disconnect], return_when=asyncio.FIRST_COMPLETED)
    finally:
        disconnect.cancel()
        task.cancel()
    try:
        if task.done():
            task.result()
    except _UNREACHABLE as error:  # before a reply began, since `_send_stream` lets none of them out
        raise RefusedError.unreachable(error) from None


def _prepend_step(first: Step, steps: Steps[Reply]) -> Steps[Reply]:
    """The steps, with the one that was already taken put back."""
    with closing(steps):
        yield first
        return (yield from steps)
