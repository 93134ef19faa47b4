"""The library's front end for asyncio. Disk and model work runs in threads."""

import asyncio
import functools
import inspect
import logging
import os
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from askonce.cache import CLOSE_WAIT_SECONDS, Cache, FetchOptions
from askonce.client import Params
from askonce.core.results import Lookup
from askonce.engine import fetch
from askonce.engine.engine import Clock
from askonce.engine.fetch import Plan
from askonce.engine.singleflight import Flight
from askonce.engine.tracing import traced
from askonce.memoize import CallKey, reusable

log = logging.getLogger("askonce")

P = ParamSpec("P")
T = TypeVar("T")
Compute = Callable[[], Awaitable[str] | str]


def _in_thread(
    method: Callable[Concatenate[Cache, P], T],
) -> Callable[Concatenate["AsyncCache", P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: "AsyncCache", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, self._cache, *args, **kwargs)

    return call


class AsyncCache:
    """`Cache` with coroutines for methods; it makes the same decisions with the same code."""

    def __init__(self, store: str | os.PathLike[str] | None = None, clock: Clock = time.time, **settings: Any) -> None:
        self._cache = Cache(store, clock, **settings)
        self.internal = self._cache.internal
        self._engine, self._flights = self.internal.engine, self.internal.engine.flights
        self._tasks: set[asyncio.Task[Lookup]] = set()

    set = _in_thread(Cache.set)
    get = _in_thread(Cache.get)
    lookup = _in_thread(Cache.lookup)
    explain = _in_thread(Cache.explain)
    reject = _in_thread(Cache.reject)
    confirm = _in_thread(Cache.confirm)
    correct = _in_thread(Cache.correct)
    reviews = _in_thread(Cache.reviews)
    mark = _in_thread(Cache.mark)
    query = _in_thread(Cache.query)
    related = _in_thread(Cache.related)
    entry = _in_thread(Cache.entry)
    entries = _in_thread(Cache.entries)
    invalidate = _in_thread(Cache.invalidate)
    stats = _in_thread(Cache.stats)
    clear = _in_thread(Cache.clear)
    check = _in_thread(Cache.check)

    async def get_or_compute(
        self, model: str, prompt: str, compute: Compute, params: Params = None, **options: Unpack[FetchOptions]
    ) -> str:
        """As `Cache.get_or_compute`. A cancelled caller stops the computation only if nobody shares it."""
        return (await self.fetch(model, prompt, compute, params, **options)).response or ""

    @traced
    async def fetch(
        self, model: str, prompt: str, compute: Compute, params: Params = None, **options: Unpack[FetchOptions]
    ) -> Lookup:
        """`get_or_compute`, saying where the answer (`.response`) came from."""
        decision = self.internal.decide_fetch(model, prompt, compute, params, **options)
        while True:
            served, lead, follow = await self._plan(functools.partial(fetch.plan, self._engine, decision))
            if served:
                if lead:
                    self._start(lead, compute).add_done_callback(_report_unawaited)
                return served
            if lead:
                task = self._start(lead, compute)
                try:
                    return await asyncio.shield(task)
                except asyncio.CancelledError:
                    task.add_done_callback(_report_unawaited)
                    if not lead.followers:
                        task.cancel()
                    raise
                except Exception:
                    if (held_back := fetch.fall_back(self._engine, lead)) is None:
                        raise
                    return held_back
            if follow and (result := await self._follow(follow)) is not None:
                return fetch.shared(self._engine, decision, result)

    def memoize(
        self, model: str, params: Params = None, *, ignore: Collection[str] = (), **options: Unpack[FetchOptions]
    ) -> Callable[[Callable[P, Awaitable[str]]], Callable[P, Coroutine[Any, Any, str]]]:
        """As `Cache.memoize`, for a coroutine function."""

        ignore, options = reusable(ignore, options)

        def decorate(function: Callable[P, Awaitable[str]]) -> Callable[P, Coroutine[Any, Any, str]]:
            call_key = CallKey(function, params, ignore)

            @functools.wraps(function)
            async def cached(*args: P.args, **kwargs: P.kwargs) -> str:
                prompt, keyed = call_key(*args, **kwargs)
                return await self.get_or_compute(model, prompt, lambda: function(*args, **kwargs), keyed, **options)

            return cached

        return decorate

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=CLOSE_WAIT_SECONDS)
        await asyncio.to_thread(self._cache.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _follow(self, flight: Flight) -> Lookup | None:
        try:
            return await asyncio.wrap_future(flight.outcome)
        except asyncio.CancelledError:
            self._flights.leave(flight)
            raise

    async def _plan(self, make_plan: Callable[[], Plan]) -> Plan:
        planning = asyncio.ensure_future(asyncio.to_thread(make_plan))
        try:
            return await asyncio.shield(planning)
        except asyncio.CancelledError:
            # The thread runs on, and may come back as a leader with nobody to compute for it.
            planning.add_done_callback(self._abandon_plan)
            raise

    def _abandon_plan(self, planning: asyncio.Future[Plan]) -> None:
        if not planning.cancelled() and not planning.exception() and (lead := planning.result().lead):
            self._flights.finish(lead)

    def _start(self, flight: Flight, compute: Compute) -> asyncio.Task[Lookup]:
        task = asyncio.create_task(self._lead(flight, compute))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # A task cancelled before its first step never runs its own clean-up.
        task.add_done_callback(lambda _: self._flights.finish(flight))
        return task

    async def _lead(self, flight: Flight, compute: Compute) -> Lookup:
        with self._flights.leading(flight):
            result = compute()
            text = await result if inspect.isawaitable(result) else result
            return await asyncio.to_thread(self.internal.complete, flight, text)


def _report_unawaited(task: asyncio.Task[Lookup]) -> None:
    if not task.cancelled() and (error := task.exception()):
        log.warning("askonce: a computation in the background failed: %s", type(error).__name__)


def sync_cache(given: Cache | AsyncCache) -> Cache:
    return given._cache if isinstance(given, AsyncCache) else given
