"""One upstream reply on its way to any number of readers, in threads or on event loops."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any, NamedTuple

from askonce.core.signals import new_signal
from askonce.gateway.messages import Headers


class Head(NamedTuple):
    status: int
    headers: Headers


def first_of(*futures: Future[Any]) -> Future[None]:
    signal = new_signal()

    def wake(_: object) -> None:
        with suppress(InvalidStateError):
            signal.set_result(None)

    for future in futures:
        future.add_done_callback(wake)
    return signal


class Relay:
    def __init__(self) -> None:
        self.head: Head | None = None
        self.chunks: list[bytes] = []
        self.ended = False
        self.error: Exception | None = None
        self.may_be_deserted = False  # a refresh goes on with nobody reading
        self.deserted = False  # every reader has left
        self.on_deserted: Callable[[], object] | None = None
        self._readers = 0
        self._lock = threading.Lock()
        self._change: Future[None] | None = None

    def tap(self) -> "Tap | None":
        """A new reader, from the start. None if the call has been given up."""
        with self._lock:
            if self.deserted:
                return None
            self._readers += 1
        return Tap(self)

    def publish(
        self, *chunks: bytes, head: Head | None = None, end: bool = False, error: Exception | None = None
    ) -> None:
        with self._lock:
            if self.ended:
                return
            self.head = head or self.head
            self.chunks += filter(None, chunks)
            self.error = error
            self.ended = end or error is not None
            change, self._change = self._change, None
        if change:
            change.set_result(None)

    def unless(self, ready: Callable[[], object]) -> Future[None] | None:
        """None if the relay has ended or `ready()`; else what to wait for before asking again."""
        with self._lock:
            if self.ended or ready():
                return None
            self._change = self._change or new_signal()
            return self._change

    def leave(self) -> None:
        with self._lock:
            self._readers -= 1
            self.deserted = deserted = not self._readers and self.may_be_deserted and not self.ended
        if deserted and self.on_deserted:
            self.on_deserted()


class Tap:
    def __init__(self, relay: Relay) -> None:
        self.relay = relay
        self._position = 0
        self._closed = False

    def read(self) -> bytes | Future[None] | None:
        """The next chunk, or what to wait for, or None at the end. A broken reply raises where it broke."""
        relay = self.relay
        if waiting := relay.unless(lambda: self._position < len(relay.chunks)):
            return waiting
        if self._position < len(relay.chunks):
            self._position += 1
            return relay.chunks[self._position - 1]
        if relay.error:
            raise relay.error
        return None

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.relay.leave()
