"""One upstream reply on its way to any number of readers, in threads or on event loops."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from askonce.core.signals import new_signal


class Head(NamedTuple):
    """The status and headers of a reply."""

    status: int
    headers: list[tuple[str, str]]


class Broadcast:
    """A reply that is kept as it arrives, so that each reader gets all of it."""

    def __init__(self) -> None:
        self.head: Head | None = None
        self.chunks: list[bytes] = []
        self.ended = False
        self.error: Exception | None = None
        self.needs_readers = False  # a refresh goes on with nobody reading
        self.abandoned = False  # every reader has left
        self.on_abandoned: Callable[[], object] | None = None
        self._readers = 0
        self._lock = threading.Lock()
        self._change: Future[None] | None = None

    def subscribe(self) -> "Subscriber | None":
        """A new reader, from the start. None if the call has been given up."""
        with self._lock:
            if self.abandoned:
                return None
            self._readers += 1
        return Subscriber(self)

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
        """None if the reply has ended or `ready()`; else what to wait for before asking again."""
        with self._lock:
            if self.ended or ready():
                return None
            self._change = self._change or new_signal()
            return self._change

    def leave(self) -> None:
        with self._lock:
            self._readers -= 1
            self.abandoned = abandoned = not self._readers and self.needs_readers and not self.ended
        if abandoned and self.on_abandoned:
            self.on_abandoned()


class Subscriber:
    """One reader's position in a broadcast."""

    def __init__(self, broadcast: Broadcast) -> None:
        self.broadcast = broadcast
        self.edit: Callable[[bytes], bytes] | None = None  # it is given whole lines
        self._position, self._rest = 0, b""
        self._closed = False

    def read(self) -> bytes | Future[None] | None:
        """The next chunk, or what to wait for, or None at the end. A broken reply raises where it broke."""
        broadcast = self.broadcast
        while not (waiting := broadcast.unless(lambda: self._position < len(broadcast.chunks))):
            if self._position == len(broadcast.chunks):
                break
            chunk, self._position = broadcast.chunks[self._position], self._position + 1
            if not self.edit:
                return chunk
            lines, end, self._rest = (self._rest + chunk).rpartition(b"\n")
            if end:
                return self.edit(lines + end)
        if waiting:
            return waiting
        if rest := self._rest:
            self._rest = b""
            return rest
        if broadcast.error:
            raise broadcast.error
        return None

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.broadcast.leave()
