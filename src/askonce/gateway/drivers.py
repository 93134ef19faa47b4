"""Carrying out an exchange's steps with httpx2: on threads, or on an event loop."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing

import httpx2

from askonce.gateway.call import HOLD_SECONDS, Call
from askonce.gateway.messages import Headers, Reply
from askonce.gateway.relay import Tap
from askonce.gateway.steps import Pause, Start, Steps, Work

Send = Callable[[bytes], httpx2.Response]
AsyncSend = Callable[[bytes], Awaitable[httpx2.Response]]

_HEAD_START_SECONDS = 0.001
_GIVEN_UP = "the call was given up"
_OUT_OF_PATIENCE = "timed out waiting for an identical call that was under way"


def headers_of(response: httpx2.Response) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw]


class _Calls:
    """The calls under way, each until its answer is stored."""

    def __init__(self) -> None:
        self._calls: set[Call] = set()

    def add(self, call: Call) -> None:
        self._calls.add(call)
        call.settled.add_done_callback(lambda _: self._calls.discard(call))
        call.started.set_result(None)

    def worth_waiting_for(self) -> list[Future[None]]:
        return [call.settled for call in self._calls.copy() if call.recorded or not call.relay.deserted]


class Driver:
    def __init__(self) -> None:
        self._calls = _Calls()

    def run(self, steps: Steps[Reply], send: Send, patience: float | None = None) -> Reply:
        """`patience` bounds each wait for another's call. One's own call has its own timeouts."""
        with closing(steps):
            while True:
                try:
                    step = next(steps)
                except StopIteration as done:
                    reply: Reply = done.value
                    return reply
                if isinstance(step, Start):
                    patience = None
                    self._start(step.call, send)
                elif isinstance(step, Work):
                    step.run()
                elif isinstance(step, Pause):
                    wait([step.until], step.seconds)
                elif wait([step], patience).not_done:
                    raise httpx2.ReadTimeout(_OUT_OF_PATIENCE)

    def drain(self, seconds: float) -> None:
        wait(self._calls.worth_waiting_for(), seconds)

    def _start(self, call: Call, send: Send) -> None:
        self._calls.add(call)
        try:
            threading.Thread(target=contextvars.copy_context().run, args=(self._pump, call, send), daemon=True).start()
        except RuntimeError:  # no thread to be had: the reply comes late and in one piece, but it comes
            self._pump(call, send)

    def _pump(self, call: Call, send: Send) -> None:
        try:
            with closing(send(call.body)) as response:
                call.begin(response.status_code, headers_of(response))
                for chunk in response.iter_bytes():
                    _hold(call, call.feed(chunk))
                    if call.relay.deserted:
                        raise httpx2.ReadError(_GIVEN_UP)
            _hold(call, call.finish())
        except Exception as error:
            call.fail(error, given_up=isinstance(error, httpx2.ReadTimeout))


class AsyncDriver:
    def __init__(self, executor: Executor | None = None) -> None:
        self._executor = executor
        self._calls = _Calls()
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop keeps only weak references

    async def run(self, steps: Steps[Reply], send: AsyncSend, patience: float | None = None) -> Reply:
        with closing(steps):
            while True:
                try:
                    step = next(steps)
                except StopIteration as done:
                    reply: Reply = done.value
                    return reply
                if isinstance(step, Start):
                    patience = None
                    self._start(step.call, send)
                elif isinstance(step, Work):
                    await asyncio.get_running_loop().run_in_executor(self._executor, step.run)
                elif isinstance(step, Pause):
                    await asyncio.wait([asyncio.wrap_future(step.until)], timeout=step.seconds)
                else:
                    try:
                        await asyncio.wait_for(asyncio.wrap_future(step), patience)
                    except TimeoutError:
                        raise httpx2.ReadTimeout(_OUT_OF_PATIENCE) from None

    async def drain(self, seconds: float) -> None:
        if landings := self._calls.worth_waiting_for():
            await asyncio.wait(map(asyncio.wrap_future, landings), timeout=seconds)

    def _start(self, call: Call, send: AsyncSend) -> None:
        task = asyncio.create_task(self._pump(call, send))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # Cancelled, perhaps before its first step. A call that has ended ignores this.
        task.add_done_callback(lambda _: call.fail(httpx2.ReadError(_GIVEN_UP), given_up=True))
        call.relay.on_deserted = lambda: task.done() or task.get_loop().call_soon_threadsafe(task.cancel)
        self._calls.add(call)

    async def _pump(self, call: Call, send: AsyncSend) -> None:
        try:
            response = await send(call.body)
            try:
                call.begin(response.status_code, headers_of(response))
                async for chunk in response.aiter_bytes():
                    first = not call.relay.chunks
                    await _hold_async(call, call.feed(chunk))
                    if first and call.relay.chunks:  # the readers get their first bytes out before more is parsed
                        await asyncio.sleep(_HEAD_START_SECONDS)
                await _hold_async(call, call.finish())
            finally:
                await response.aclose()
        except Exception as error:
            call.fail(error, given_up=isinstance(error, httpx2.ReadTimeout))


class TapStream(httpx2.SyncByteStream, httpx2.AsyncByteStream):
    def __init__(self, tap: Tap) -> None:
        self._tap = tap

    def __iter__(self) -> Iterator[bytes]:
        with closing(self._tap):
            while (next_up := self._tap.read()) is not None:
                if isinstance(next_up, bytes):
                    yield next_up
                else:
                    next_up.result()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with closing(self._tap):
            while (next_up := self._tap.read()) is not None:
                if isinstance(next_up, bytes):
                    yield next_up
                else:
                    await asyncio.wrap_future(next_up)

    def close(self) -> None:
        self._tap.close()

    async def aclose(self) -> None:
        self._tap.close()


def _hold(call: Call, landing: Future[None] | None) -> None:
    if landing:
        wait([landing], HOLD_SECONDS)
        call.release()


async def _hold_async(call: Call, landing: Future[None] | None) -> None:
    if landing:
        await asyncio.wait([asyncio.wrap_future(landing)], timeout=HOLD_SECONDS)
        call.release()
