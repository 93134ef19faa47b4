"""Carrying out an exchange's steps with an HTTP client: on threads, or on an event loop."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import aclosing, closing, contextmanager
from types import ModuleType
from typing import Protocol, TypeVar, cast

import httpx2

from askonce.core.budget import Budget
from askonce.gateway.broadcast import Subscriber
from askonce.gateway.call import HOLD_SECONDS, HttpCall
from askonce.gateway.steps import Get, Pause, Start, Steps, Work
from askonce.gateway.types import Headers

T = TypeVar("T")
Sent = TypeVar("Sent", covariant=True)
_Turn = Callable[[], Awaitable[None]]

GET_SECONDS = 2.0
BODY_HEADERS = ("content-length", "content-type", "content-encoding", "transfer-encoding")
OWN_AGENT = (b"user-agent", b"askonce")  # so that a server's log shows whose request that was
_HEAD_START_SECONDS = 0.001
_GIVEN_UP = "the call was given up"
_TIMED_OUT = "timed out waiting for an identical call that was under way"


class Sender(Protocol[Sent]):
    """Sends to the provider with one request's headers. A response is returned before its body is read."""

    def post(self, body: bytes) -> Sent:
        """The request itself, with this body."""

    def get(self, url: str) -> Sent:
        """Another URL of the provider's, as OWN_AGENT, without BODY_HEADERS and within GET_SECONDS."""


SyncSender = Sender[httpx2.Response]
AsyncSender = Sender[Awaitable[httpx2.Response]]


def headers_of(response: httpx2.Response) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw]


class _ActiveCalls:
    """The calls under way, each until its answer is stored."""

    def __init__(self) -> None:
        self._calls: set[HttpCall] = set()

    def add(self, call: HttpCall) -> None:
        self._calls.add(call)
        call.ended.add_done_callback(lambda _: self._calls.discard(call))
        call.started.set_result(None)

    def worth_waiting_for(self) -> list[Future[None]]:
        return [call.ended for call in self._calls.copy() if call.arrived or not call.broadcast.abandoned]


class Driver:
    """Carries out steps on threads."""

    def __init__(self, http: ModuleType = httpx2) -> None:
        """`http` is the library whose errors the caller expects: httpx2, or the httpx that it was forked from."""
        self._http, self._calls = http, _ActiveCalls()

    def run(self, steps: Steps[T], send: SyncSender, timeout: float | None = None) -> T:
        """`timeout` bounds each wait for another's call. One's own call has its own timeouts."""
        with closing(steps):
            while True:
                try:
                    step = next(steps)
                except StopIteration as done:
                    return cast(T, done.value)
                if isinstance(step, Start):
                    timeout = None
                    self._start(step.call, send)
                elif isinstance(step, Work):
                    step.run()
                elif isinstance(step, Get):
                    with _reporting(step, self._http), closing(send.get(step.url)) as response:
                        step.result.set_result((response.status_code, response.read()))
                elif isinstance(step, Pause):
                    wait([step.until], step.seconds)
                elif wait([step], timeout).not_done:
                    raise self._http.ReadTimeout(_TIMED_OUT)

    def drain(self, seconds: float) -> None:
        wait(self._calls.worth_waiting_for(), seconds)

    def _start(self, call: HttpCall, send: SyncSender) -> None:
        self._calls.add(call)
        try:
            threading.Thread(target=contextvars.copy_context().run, args=(self._pump, call, send), daemon=True).start()
        except RuntimeError:  # no thread can be started, so the reply is read whole before it is passed on
            self._pump(call, send)

    def _pump(self, call: HttpCall, send: SyncSender) -> None:
        try:
            with closing(send.post(call.body)) as response:
                call.begin(response.status_code, headers_of(response))
                for chunk in response.iter_bytes():
                    _wait_for_write(call, call.feed(chunk))
                    if call.broadcast.abandoned:
                        raise self._http.ReadError(_GIVEN_UP)
            _wait_for_write(call, call.finish())
        except Exception as error:
            call.fail(error, given_up=isinstance(error, self._http.ReadTimeout))


async def _at_once() -> None:
    pass


class AsyncDriver:
    """Carries out steps on an event loop."""

    def __init__(self, http: ModuleType = httpx2, executor: Executor | None = None, turn: _Turn | None = None) -> None:
        """`turn` is awaited between pieces of work that could come in crowds."""
        self._executor, self._http, self._take_turn = executor, http, turn or _at_once
        self._calls = _ActiveCalls()
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop keeps only weak references

    async def run(self, steps: Steps[T], send: AsyncSender, timeout: float | None = None) -> T:
        with closing(steps):
            while True:
                try:
                    step = next(steps)
                except StopIteration as done:
                    return cast(T, done.value)
                if isinstance(step, Start):
                    timeout = None
                    self._start(step.call, send)
                elif isinstance(step, Work):
                    await asyncio.get_running_loop().run_in_executor(self._executor, step.run)
                elif isinstance(step, Get):
                    with _reporting(step, self._http):
                        async with aclosing(await send.get(step.url)) as response:
                            step.result.set_result((response.status_code, await response.aread()))
                elif isinstance(step, Pause):
                    await asyncio.wait([asyncio.wrap_future(step.until)], timeout=step.seconds)
                    await self._take_turn()
                else:
                    try:
                        await asyncio.wait_for(asyncio.wrap_future(step), timeout)
                    except TimeoutError:
                        raise self._http.ReadTimeout(_TIMED_OUT) from None

    async def drain(self, seconds: float) -> None:
        if writes := self._calls.worth_waiting_for():
            await asyncio.wait(map(asyncio.wrap_future, writes), timeout=seconds)

    def _start(self, call: HttpCall, send: AsyncSender) -> None:
        task = asyncio.create_task(self._pump(call, send))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # Cancelled, perhaps before its first step. A call that has ended ignores this.
        task.add_done_callback(lambda _: call.fail(self._http.ReadError(_GIVEN_UP), given_up=True))
        call.broadcast.on_abandoned = lambda: task.done() or task.get_loop().call_soon_threadsafe(task.cancel)
        self._calls.add(call)

    async def _pump(self, call: HttpCall, send: AsyncSender) -> None:
        try:
            async with aclosing(await send.post(call.body)) as response:
                call.begin(response.status_code, headers_of(response))
                async for chunk in response.aiter_bytes():
                    first = not call.broadcast.chunks
                    await _wait_for_write_async(call, call.feed(chunk))
                    if first and call.broadcast.chunks:  # the readers get their first bytes out before more is parsed
                        await asyncio.sleep(_HEAD_START_SECONDS)
                    await self._take_turn()
                await _wait_for_write_async(call, call.finish())
        except Exception as error:
            call.fail(error, given_up=isinstance(error, self._http.ReadTimeout))


class SubscriberStream:
    """A broadcast as the body of a response."""

    def __init__(self, reader: Subscriber) -> None:
        self._reader = reader

    def __iter__(self) -> Iterator[bytes]:
        with closing(self._reader):
            while (next_up := self._reader.read()) is not None:
                if isinstance(next_up, bytes):
                    yield next_up
                else:
                    next_up.result()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with closing(self._reader):
            while (next_up := self._reader.read()) is not None:
                if isinstance(next_up, bytes):
                    yield next_up
                else:
                    await asyncio.wrap_future(next_up)

    def close(self) -> None:
        self._reader.close()

    async def aclose(self) -> None:
        self._reader.close()


@contextmanager
def _reporting(step: Get, http: ModuleType) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not step.result.done():
            down = isinstance(error, http.ConnectError | http.ConnectTimeout)
            step.result.set_exception(ConnectionError() if down else error)


def _wait_for_write(call: HttpCall, write: Future[None] | None) -> None:
    if write:
        for seconds in Budget(HOLD_SECONDS).waits_for(write):
            wait([write], seconds)
        call.release()


async def _wait_for_write_async(call: HttpCall, write: Future[None] | None) -> None:
    if write:
        for seconds in Budget(HOLD_SECONDS).waits_for(write):
            await asyncio.wait([asyncio.wrap_future(write)], timeout=seconds)
        call.release()
