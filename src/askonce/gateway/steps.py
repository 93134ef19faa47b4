"""What an exchange asks of its driver. The exchange is a generator of these, and does no I/O itself."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeVar

from askonce.core.budget import Budget
from askonce.core.signals import first_of
from askonce.gateway.call import HttpCall

T = TypeVar("T")


class Work(NamedTuple):
    """A step: run this where blocking does no harm."""

    run: Callable[[], None]


class Start(NamedTuple):
    """A step: make this call in the background."""

    call: HttpCall


class Pause(NamedTuple):
    """A step: wait for this, but no longer than so many seconds."""

    until: Future[None]
    seconds: float


class Get(NamedTuple):
    """A step: read this URL of the provider's, with the request's own credentials."""

    url: str
    result: Future[tuple[int, bytes]]  # the status and the body; or ConnectionError, or whatever else went wrong


Step = Work | Start | Pause | Get | Future[Any]
Steps = Generator[Step, None, T]


def within(budget: Budget, future: Future[Any]) -> Steps[bool]:
    """Wait for it. False if the time ran out."""
    for seconds in budget.waits_for(future):
        yield Pause(first_of(future), seconds)
    return future.done()


def work(run: Callable[[], T], quick: bool = False) -> Steps[T]:
    """What `run` raises is raised here, among the steps, where the gateway can fail open.

    What is `quick` takes less time than the way to a thread and back, and is run on the spot.
    """
    if quick:
        return run()
    outcome: Future[T] = Future()
    yield Work(partial(settle, outcome, run))
    return outcome.result()


def settle(outcome: Future[T], run: Callable[[], T]) -> None:
    try:
        outcome.set_result(run())
    except Exception as fault:
        outcome.set_exception(fault)
