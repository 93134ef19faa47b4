"""One call to the provider: passing its reply on as it comes, and handing it over to be stored."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from askonce.core.signals import new_signal
from askonce.core.work_queue import WorkQueue
from askonce.gateway.broadcast import Broadcast, Head
from askonce.gateway.replay import RawReply
from askonce.gateway.types import HOP_BY_HOP, Headers, RefusedError
from askonce.providers import streams
from askonce.providers.base import Event, Json
from askonce.providers.failures import UnreadReply

log = logging.getLogger("askonce")

# The end of a reply waits this long for the write, so that whoever has read it all finds it stored.
HOLD_SECONDS = 0.5
_LEAST_SIZE = 16 * 1024  # about what a queued call takes beside its bodies
_QUEUE_FULL = "too many answers were waiting to be written"
OVERTAKEN = "its key was invalidated or set during the call"
WRITE_FAILED = "the write failed, and the log says why"
_REFRAMED = HOP_BY_HOP | {"content-length", "content-encoding"}


class Arrival(NamedTuple):
    """What to do with a whole reply: what its readers get, and the bookkeeping that follows."""

    body: bytes
    record: Callable[[], str | None] | None = None  # returns why nothing was stored after all
    stores: bool = False  # whether that is to make an entry of it
    refusal: str | None = None  # if not, why


class Hooks(NamedTuple):
    """What a call's maker does with its outcome. A call drops them as it ends, or the two would form a cycle."""

    arrive: Callable[[RawReply], Arrival] = lambda raw: Arrival(raw.body)  # for a whole reply of status 200
    on_unread: Callable[[UnreadReply], None] | None = None  # for each call that leaves nothing else to record
    on_end: Callable[[], None] = lambda: None  # however the call ends; it may run twice


class HttpCall:
    """One HTTP call to the provider, whose reply is broadcast as it arrives.

    A driver sets `started` and sends `body`, then reports with `begin`, `feed`, `finish` and `fail`.

    Where `feed` or `finish` returns a future, it waits up to HOLD_SECONDS for it, then calls `release`.
    """

    def __init__(
        self,
        body: bytes,
        framing: str = "unknown",
        is_terminal: Callable[[Event], bool] | None = lambda event: False,
        queue: WorkQueue | None = None,
    ) -> None:
        """Without `is_terminal`, a stream ends with its body. The bookkeeping is done in `queue`, if there is one."""
        self.body, self.framing, self.queue = body, framing, queue
        self.broadcast = Broadcast()
        self.arrived = False  # the whole reply is here
        self.mark: str | None = None  # what Cache-Status says of the write; a stream's head leaves before it
        self.refusal: str | None = None
        self.is_random = False  # so identical calls under way need answers of their own
        self.echo: Json = {}  # the caller's own fields, which the reply repeats
        self.given_up = False  # it failed because its caller stopped waiting, which others need not
        self.started, self.concluded, self.ended = new_signal(), new_signal(), new_signal()
        self.begun: Future[bool] = new_signal()  # true at the first byte of an answer; false if none is to come
        self._is_terminal, self.hooks = is_terminal, Hooks()
        self.head, self.head_at = Head(0, []), 0.0
        self._format: streams.Format | None = None
        self._parser: streams.Parser | None = None
        self._received: list[bytes] = []
        self._held = b""
        self._held_head: Head | None = None
        self._finished = False

    def begin(self, status: int, headers: Headers) -> None:
        kept = [(name.lower(), value) for name, value in headers if name.lower() not in _REFRAMED]
        self.head, self.head_at = Head(status, kept), time.time()
        self._format = streams.format_of(dict(kept).get("content-type", ""), self.framing if status == 200 else "")
        if self._format:
            self._parser = self._format.parser()
            self.broadcast.publish(head=self.head)

    def feed(self, chunk: bytes) -> Future[None] | None:
        self._mark_begun(self.head.status == 200)
        if not (concluded := self.concluded.done()):
            self._received.append(chunk)
        if self._parser is None:
            return None
        if not concluded and self._ends_with(self._parser, chunk):
            self._held = chunk[-2:]  # the blank line, without which a reader does not see the last event
            self.broadcast.publish(chunk[:-2])
            return self._conclude(self._take_whole)
        self.broadcast.publish(chunk)
        return None

    def finish(self) -> Future[None] | None:
        self._finished = True
        if self._parser:  # if its terminal event has not come by now, it was cut short
            return self._conclude(None if self._is_terminal else self._take_whole)
        arrival = self._take_whole()
        status, headers = self.head
        self._held, self._held_head = arrival.body, Head(status, [*headers, ("content-length", str(len(arrival.body)))])
        self.mark, self.refusal = "detail=storing" if arrival.stores else None, arrival.refusal
        return self._conclude(lambda: arrival)

    def release(self) -> None:
        held, self._held = self._held, b""
        self.broadcast.publish(held, head=self._held_head, end=self._finished)

    def fail(self, error: Exception, given_up: bool = False) -> None:
        if self.broadcast.ended:
            return
        self.given_up = given_up
        # If `finish` itself failed, the reply must not end as if it were whole.
        self._finished &= bool(self.broadcast.head or self._held_head)
        self.release()
        self._conclude(None, broken=True)
        self.broadcast.publish(error=error)

    def _mark_begun(self, ok: bool) -> None:
        if not self.begun.done():
            self.begun.set_result(ok)

    def _ends_with(self, parser: streams.Parser, chunk: bytes) -> bool:
        try:
            return self._is_terminal is not None and any(map(self._is_terminal, parser.feed(chunk)))
        except Exception as fault:
            log.warning("askonce: a reply was passed on unread: %s", type(fault).__name__)
            self._conclude(None)
            return False

    def _body(self) -> bytes:
        body = b"".join(self._received)
        return self._format.to_sse(body) if self._format else body

    def _is_answer(self) -> bool:
        # A server may ignore `stream`; a reply in the wrong framing is not what was asked for.
        return self.head.status == 200 and (self._parser is None) == (self.framing == "json")

    def _take_whole(self) -> Arrival:
        body = self._body()
        if not self._is_answer():
            return Arrival(body)
        try:
            return self.hooks.arrive(RawReply(self.framing, body))
        except RefusedError:
            raise
        except Exception as fault:
            log.warning("askonce: a reply was passed on unread: %s: %s", type(fault).__name__, fault)
            return Arrival(body)

    def _conclude(self, take: Callable[[], Arrival] | None, broken: bool = False) -> Future[None] | None:
        """`take` is given for a whole reply. It runs in the queue, since reading a long stream takes a while."""
        if not self.concluded.done():
            self.arrived = take is not None and self._is_answer()
            self.concluded.set_result(None)
            self._mark_begun(False)
            if not self.arrived:
                self.hooks.on_end()  # at once, or a retry could join the call that has just failed
            record, queue = partial(self._record, take, broken), self.queue
            if queue is None:
                record()
            elif not queue.submit(record, _LEAST_SIZE + len(self.body) + sum(map(len, self._received))):
                log.warning("askonce: an answer was not stored: %s", _QUEUE_FULL)
                self._end(_QUEUE_FULL)
            elif queue.is_prompt:
                return self.ended
        self.release()
        return None

    def _record(self, take: Callable[[], Arrival] | None, broken: bool) -> None:
        refusal: str | None = WRITE_FAILED
        try:
            if take and (record := take().record):
                refusal = record()
            elif on_unread := self.hooks.on_unread:
                on_unread(UnreadReply(self.head.status, self._body(), broken, self.given_up))
        except Exception as fault:
            log.warning("askonce: an answer was not stored: %s", fault)
        finally:
            self._end(refusal)

    def _end(self, refusal: str | None) -> None:
        if self.mark:
            self.refusal, self.mark = refusal, None if refusal else "stored"
        try:
            self.hooks.on_end()
        finally:
            self._received, self.hooks = [], Hooks()
            self.ended.set_result(None)
