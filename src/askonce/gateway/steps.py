"""What an exchange asks of its driver. The exchange is a generator of these, and does no I/O itself."""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from askonce.gateway.call import Call

T = TypeVar("T")


class Work(NamedTuple):
    """Run this where blocking does no harm, and send back its result."""

    run: Callable[[], Any]


class Start(NamedTuple):
    """Make this call in the background."""

    call: Call


Step = Work | Start | Future[Any]
Steps = Generator[Step, Any, T]


def work(run: Callable[[], T]) -> Steps[T]:
    result: T = yield Work(run)
    return result
