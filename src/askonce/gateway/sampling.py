"""Giving a request that asks for variety its sample's number, and taking it back if the call yields no answer."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from askonce.core.budget import Budget
from askonce.core.errors import StoreError
from askonce.core.work_queue import WorkQueue
from askonce.engine.engine import Engine
from askonce.engine.samples import Runs, Sample
from askonce.gateway.exchange import Exchange
from askonce.gateway.steps import Steps, settle, within, work
from askonce.gateway.types import Reply
from askonce.rules.request import Request

_MAX_WAITING = 1000


class Sampling:
    """The samples of one gateway's callers."""

    def __init__(self, engine: Engine, in_server: bool) -> None:
        self._engine, self._runs = engine, Runs(engine, in_server)
        # One thread, so that a number is given back before the retry asks for one.
        self._queue = WorkQueue("samples", 1, _MAX_WAITING)

    def respond(self, request: Request, start: Callable[[int], Reply | Exchange], quick: bool) -> Steps[Reply]:
        """`start` is given the sample's number. Without one in time this raises, and the provider is asked."""
        taken, answered, flight = Future[Sample](), False, None
        try:
            is_queued = self._run(partial(settle, taken, partial(self._runs.take, request)))
            if not (is_queued and (yield from within(Budget(self._engine.settings.match_timeout), taken))):
                raise TimeoutError("a sample could not be numbered in time")
            started = yield from work(partial(start, taken.result().number), quick)
            reply = started if isinstance(started, Reply) else (yield from started.respond())
            answered = reply.status == 200
            flight = started.flight if answered and isinstance(started, Exchange) else None
            return reply
        finally:
            if flight:  # a stream may yet break off, or its answer be refused
                flight.outcome.add_done_callback(lambda done: self._end(taken, done.result() is not None))
            else:
                self._end(taken, answered)

    def _end(self, taken: Future[Sample], answered: bool) -> None:
        now = self._engine.clock()

        def end() -> None:
            with suppress(StoreError):  # the number stays taken, which costs one call at most
                self._runs.end(taken.result(), answered, now)

        taken.add_done_callback(lambda _: self._run(end))

    def _run(self, job: Callable[[], None]) -> bool:
        if self._runs.in_store:
            return self._queue.submit(job)
        job()
        return True
