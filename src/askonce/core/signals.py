"""A one-time event that threads and event loops can both wait for."""

from concurrent.futures import Future


def new_signal() -> Future[None]:
    signal: Future[None] = Future()
    signal.set_running_or_notify_cancel()  # so that no waiter can cancel it for the rest
    return signal
