"""One-time events that threads and event loops can both wait for."""

from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any


class _Signal(Future[Any]):
    """A plain future keeps its callbacks for ever, and so ties a finished call and its bodies into a cycle."""

    def add_done_callback(self, fn: Callable[[Future[Any]], object]) -> None:
        once = [fn]
        super().add_done_callback(lambda done: once.pop()(done))


def new_signal() -> Future[Any]:
    signal = _Signal()
    signal.set_running_or_notify_cancel()  # so that no waiter can cancel it for the rest
    return signal


def first_of(*futures: Future[Any]) -> Future[None]:
    signal = new_signal()

    def wake(_: object) -> None:
        with suppress(InvalidStateError):
            signal.set_result(None)

    for future in futures:
        future.add_done_callback(wake)
    return signal
