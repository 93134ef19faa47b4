"""The ASGI application: access rules in front of every route."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from askonce.cache import CLOSE_WAIT_SECONDS, Cache
from askonce.gateway.drivers import AsyncDriver
from askonce.gateway.gateway import Gateway
from askonce.gateway.messages import RefusedError
from askonce.ledger import prices
from askonce.proxy import access
from askonce.proxy.api_routes import PREFIX, ApiRoutes, send_whole, vendor_for
from askonce.proxy.upstreams import Upstreams

_PROBES = ("/healthz", "/readyz")


class App:
    def __init__(self, cache: Cache) -> None:
        """The cache is closed when the application shuts down."""
        self._cache, self._engine, self._settings = cache, cache._engine, cache._engine.settings
        self._upstreams = Upstreams(self._settings)
        self._driver = AsyncDriver(ThreadPoolExecutor(thread_name_prefix="askonce"))
        self._api = ApiRoutes(Gateway(self._engine, cache._flights, trusted=False), self._upstreams, self._driver)
        routes = [Route("/healthz", self._health), Route("/readyz", self._readiness)]
        self._pages = Starlette(routes=routes, lifespan=self._lifespan)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._pages(scope, receive, send)
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        try:
            access.check_origin(headers, self._settings)
            if scope["path"] not in _PROBES:
                access.check_token(headers, self._settings)
            if scope["path"].startswith(f"{PREFIX}/"):
                return await self._api.handle(scope, headers, receive, send)
        except RefusedError as refusal:
            return await send_whole(send, refusal.reply(vendor_for(scope, headers)))
        return await self._pages(scope, receive, send)

    async def _health(self, request: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    async def _readiness(self, request: Request) -> JSONResponse:
        waiting = [] if self._settings.is_recording else self._engine.models.missing()
        return JSONResponse(
            {"status": "loading" if waiting else "ready", "waitingFor": waiting}, 503 if waiting else 200
        )

    def _warm_up(self, ending: threading.Event) -> None:
        if self._settings.mode != "replay":  # first, since the models may take a download
            prices.load()
        if not self._settings.is_recording:
            self._engine.models.warm_up(ending)

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        ending = threading.Event()
        warming = threading.Thread(target=self._warm_up, args=(ending,))
        warming.start()
        try:
            yield
        finally:
            ending.set()
        await self._driver.drain(CLOSE_WAIT_SECONDS)
        await self._upstreams.close()
        await asyncio.to_thread(self._cache.close)
