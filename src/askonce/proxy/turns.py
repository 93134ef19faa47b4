"""Sharing the rounds of the event loop among a burst of requests."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable

_CROWD = 48


class Turns:
    """Lets tasks go on one at a time, with a look at the sockets in between.

    The loop runs all that is ready before it reads again, so an exact hit would wait for every miss that came with it.
    """

    def __init__(self, rounds: int = 1, on_crowd: Callable[[], None] = lambda: None, wait: float = math.inf) -> None:
        """A turn lasts so many `rounds` of the loop. `on_crowd` is called while many wait, or one past `wait`."""
        self._rounds, self._on_crowd, self._long_wait = rounds, on_crowd, wait
        self._waiting: deque[tuple[float, asyncio.Future[None]]] = deque()
        self.taken = False

    async def take(self) -> None:
        """Returns at once unless another has just had its turn."""
        if self.taken:
            self._waiting.append((time.monotonic(), turn := asyncio.get_running_loop().create_future()))
            await turn
        self.note_taken()

    def note_taken(self) -> None:
        if not self.taken:
            self._pass_on(self._rounds)

    def _pass_on(self, rounds: int) -> None:
        if self._waiting and (len(self._waiting) > _CROWD or time.monotonic() > self._waiting[0][0] + self._long_wait):
            self._on_crowd()
        while not rounds and self._waiting:
            if not (turn := self._waiting.popleft()[1]).done():  # its task may have been cancelled
                turn.set_result(None)
                rounds = self._rounds
        self.taken = bool(rounds)
        if rounds:
            asyncio.get_running_loop().call_soon(self._pass_on, rounds - 1)


class OncePerRound(threading.local):
    """Gives the tasks that are ready on the loop one result of a function, such as whether the store has changed.

    Their requests all arrived before it was called, so the result is as recent as any of them can expect.
    """

    def __init__(self, read: Callable[[], object]) -> None:
        self._read = read
        self._result: list[object] = []

    def __call__(self) -> object:
        if not self._result:
            try:
                loop = asyncio.get_running_loop()
            except RuntimeError:  # on a worker thread
                return self._read()
            self._result.append(self._read())
            loop.call_soon(self._result.clear)
        return self._result[0]
