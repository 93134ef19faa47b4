"""The ASGI application: access rules in front of every route."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import anyio
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from askonce.cache import CLOSE_WAIT_SECONDS, Cache
from askonce.config.settings import namespace as check_namespace
from askonce.core import budget, lazy
from askonce.core.errors import InvalidInputError
from askonce.dashboard.routes import Dashboard
from askonce.gateway.drivers import AsyncDriver
from askonce.gateway.handler import Gateway
from askonce.gateway.headers import NAMESPACE_HEADER, outcome_of
from askonce.gateway.types import RefusedError
from askonce.ledger import prices
from askonce.models.loading import load_reading
from askonce.proxy import access, logs, purging, websocket
from askonce.proxy.api_routes import DESTINATION, ApiRoutes, send_whole
from askonce.proxy.mcp_route import McpRoute
from askonce.proxy.metrics import Metrics
from askonce.proxy.turns import OncePerRound, Turns
from askonce.proxy.upstreams import PREFIX, Upstreams, is_for_provider

_PROBES = ("/healthz", "/readyz")
_MCP = ("/mcp", "/mcp/")
_METRICS = "/metrics"


class App:
    """The server: the proxy, MCP, the dashboard, metrics and probes."""

    def __init__(self, cache: Cache, on_warm: Callable[[], None] = lambda: None) -> None:
        """The cache is closed when the application shuts down. `on_warm` runs once all is loaded."""
        self._on_warm, self._is_warm = on_warm, False
        self._cache, self._engine, self._settings = cache, cache.internal.engine, cache.internal.engine.settings
        self._upstreams = Upstreams(self._settings)
        self._driver = AsyncDriver(executor=ThreadPoolExecutor(thread_name_prefix="askonce"), turn=Turns().take)
        gateway = Gateway(self._engine, trusted=False, change_mark=OncePerRound(self._engine.store.change_mark))
        self._api = ApiRoutes(gateway, self._upstreams, self._driver)
        self._tokens, self._metrics, self._mcp = access.Tokens(self._settings), Metrics(self._engine), McpRoute(cache)
        self._dashboard, self._has_prices = Dashboard(self._engine), self._engine.mode.recording
        routes = [
            Route("/healthz", JSONResponse({"status": "ok"}), methods=["GET"]),
            Route("/readyz", self._readiness),
            Route(_METRICS, self._metrics.page),
            *self._dashboard.routes(),
        ]
        self._pages = Starlette(routes=routes, lifespan=self._lifespan)
        self._across_origins = CORSMiddleware(
            self._respond,
            self._settings.allowed_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._pages(scope, receive, send)
        if self._settings.allowed_origins and self._is_from_allowed_page(scope):
            return await self._across_origins(scope, receive, send)
        return await self._respond(scope, receive, send)

    def _is_from_allowed_page(self, scope: Scope) -> bool:
        origin = dict(scope["headers"]).get(b"origin", b"").decode("latin-1")
        return origin in self._settings.allowed_origins and (is_for_provider(scope["path"]) or scope["path"] in _MCP)

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        path = scope["path"]
        is_api, is_socket = is_for_provider(path), scope["type"] == "websocket"
        if is_socket:
            send = websocket.as_denial(send)
        if is_api or path in _MCP:
            send = self._observed(scope, send)
        try:
            access.check_origin(headers, self._settings, for_clients=is_api or path in _MCP)
            if path not in _PROBES:  # load testers speak HTTP/1.0 too, so on a provider's routes that is no sign
                access.check_direct(headers, self._settings, None if is_api else scope.get("http_version"))
            if is_socket and not is_api:
                raise RefusedError(404, "only a provider's routes take WebSockets")
            if not is_api and (path in _PROBES or self._dashboard.is_shell(scope["method"], path)):
                return await self._pages(scope, receive, send)
            if is_api:
                caller = self._tokens.identify_client(headers, scope["query_string"].decode("latin-1"))
            else:
                caller = self._tokens.identify(headers, bearer=path in (*_MCP, _METRICS, purging.PATH))
            if caller.namespace is not None:
                # Before anything reads the headers: the gateway also remembers requests by them.
                headers[NAMESPACE_HEADER] = caller.namespace
            if is_api:
                return await self._api.handle(caller, scope, headers, receive, send)
            if path in _MCP:
                return await self._mcp.handle(self._namespace(headers), scope, receive, send)
            if path == purging.PATH:
                return await purging.handle(self._engine, scope, headers, receive, send)
            if not caller.is_operator:
                raise RefusedError(403, f"a token bound to a namespace reaches only /v1, /u, /mcp and {purging.PATH}")
        except RefusedError as refusal:
            return await send_whole(send, refusal.reply(self._upstreams.vendor_for(path, headers)))
        return await self._pages(scope, receive, send)

    def _namespace(self, headers: Mapping[str, str]) -> str:
        try:
            return check_namespace("X-Askonce-Namespace", headers.get(NAMESPACE_HEADER, self._settings.namespace))
        except InvalidInputError as error:
            raise RefusedError(400, str(error)) from None

    def _observed(self, scope: Scope, send: Send) -> Send:
        """Counts and logs the request as its reply begins, and notes where an upload is to go on."""
        began, path = time.perf_counter(), scope["path"]

        def observing(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                seconds, code = time.perf_counter() - began, message["status"]
                said = dict(message.get("headers", ()))
                if upload_url := said.get(b"x-goog-upload-url"):
                    self._upstreams.note_upload(scope[DESTINATION].upstream, upload_url.decode("latin-1"))
                outcome = "mcp" if path in _MCP and code < 400 else outcome_of(code, said.get(b"cache-status", b""))
                self._metrics.observe(outcome, seconds)
                if logs.requests.isEnabledFor(logging.INFO):
                    fields = {"status": code, "outcome": outcome, "ms": round(seconds * 1000, 2)}
                    logs.requests.info("request", extra={"fields": _logged_route(scope) | fields})
            return send(message)

        return observing

    async def _readiness(self, request: Request) -> JSONResponse:
        waiting = [] if self._engine.mode.recording else self._engine.models.missing()
        waiting = waiting if self._has_prices else [*waiting, "prices"]
        waiting = waiting if waiting or self._is_warm else ["warm-up"]
        status, code = ("loading", 503) if waiting else ("ready", 200)
        return JSONResponse({"status": status, "waitingFor": waiting}, code)

    def _warm_up(self, ending: threading.Event) -> None:
        lazy.import_all()
        if not self._engine.mode.recording:
            with budget.loading():  # first, since the models may take a download
                prices.load()
                if self._engine.models.match_by_meaning:
                    load_reading()
            self._has_prices = True
            self._engine.models.warm_up(ending)
            try:
                self._engine.indexer.warm_up()
            except Exception:  # it only saves the first calls some time, and must not keep the server from being ready
                logs.log.warning("the warm-up failed", exc_info=True)
        anyio.run(anyio.sleep, 0)  # the client for providers would import its backend during the first call
        self._on_warm()
        self._is_warm = True

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        ending = threading.Event()
        warming = threading.Thread(target=self._warm_up, args=(ending,))
        warming.start()
        try:
            yield
        finally:
            ending.set()
        await self._mcp.close()
        await self._driver.drain(CLOSE_WAIT_SECONDS)
        await self._api.close()
        await asyncio.to_thread(self._cache.close)


def _logged_route(scope: Scope) -> dict[str, str]:
    """In the server's own words, never the caller's."""
    if scope["path"] in _MCP or DESTINATION not in scope:
        return {"route": scope["path"] if scope["path"] in _MCP else "other"}
    upstream, _, route = scope[DESTINATION]
    if upstream.name:
        return {"upstream": upstream.name, "route": route.api.path if route else "other"}
    return {"route": PREFIX + route.api.path if route else "other"}
