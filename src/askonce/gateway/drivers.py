"""Carrying out an exchange's steps with httpx2: on threads, or on an event loop."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import closing
from typing import Any

import httpx2

from askonce.gateway.call import HOLD_SECONDS, Call
from askonce.gateway.messages import Headers, Reply
from askonce.gateway.relay import Tap
from askonce.gateway.steps import Start, Steps, Work

Send = Callable[[bytes], httpx2.Response]
AsyncSend = Callable[[bytes], Awaitable[httpx2.Response]]

_GIVEN_UP = "the call was given up"


def headers_of(response: httpx2.Response) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in response.headers.raw]


class Driver:
    def __init__(self) -> None:
        self._threads: set[threading.Thread] = set()

    def run(self, steps: Steps[Reply], send: Send) -> Reply:
        result = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(result)
                except StopIteration as done:
                    reply: Reply = done.value
                    return reply
                if isinstance(step, Start):
                    thread = threading.Thread(target=contextvars.copy_context().run, args=(self._pump, step.call, send))
                    thread.daemon = True
                    thread.start()
                result = step.run() if isinstance(step, Work) else step.result() if isinstance(step, Future) else None

    def drain(self, seconds: float) -> None:
        for thread in list(self._threads):
            thread.join(seconds)

    def _pump(self, call: Call, send: Send) -> None:
        self._threads.add(threading.current_thread())
        try:
            with closing(send(call.body)) as response:
                call.begin(response.status_code, headers_of(response))
                for chunk in response.iter_bytes():
                    _hold(call, call.feed(chunk))
                    if call.relay.deserted:
                        raise httpx2.ReadError(_GIVEN_UP)
            _hold(call, call.finish())
        except Exception as error:
            call.fail(error)
        finally:
            self._threads.discard(threading.current_thread())


class AsyncDriver:
    def __init__(self, executor: Executor | None = None) -> None:
        self._executor = executor
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, steps: Steps[Reply], send: AsyncSend) -> Reply:
        result = None
        with closing(steps):
            while True:
                try:
                    step = steps.send(result)
                except StopIteration as done:
                    reply: Reply = done.value
                    return reply
                if isinstance(step, Start):
                    result = self._start(step.call, send)
                elif isinstance(step, Work):
                    result = await asyncio.get_running_loop().run_in_executor(self._executor, step.run)
                else:
                    result = await asyncio.wrap_future(step)

    async def drain(self, seconds: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def _start(self, call: Call, send: AsyncSend) -> Any:
        task = asyncio.create_task(self._pump(call, send))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # Cancelled, perhaps before its first step. A call that has ended ignores this.
        task.add_done_callback(lambda _: call.fail(httpx2.ReadError(_GIVEN_UP)))
        call.relay.on_deserted = lambda: task.done() or task.get_loop().call_soon_threadsafe(task.cancel)

    async def _pump(self, call: Call, send: AsyncSend) -> None:
        try:
            response = await send(call.body)
            try:
                call.begin(response.status_code, headers_of(response))
                async for chunk in response.aiter_bytes():
                    await _hold_async(call, call.feed(chunk))
                await _hold_async(call, call.finish())
            finally:
                await response.aclose()
        except Exception as error:
            call.fail(error)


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
