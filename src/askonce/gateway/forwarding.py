"""Steps that every kind of exchange takes on the way to the provider and back."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from askonce.engine.engine import Engine
from askonce.engine.fetch import Plan
from askonce.gateway.broadcast import Subscriber
from askonce.gateway.call import HttpCall
from askonce.gateway.headers import forwarded_headers
from askonce.gateway.steps import Start, Steps, Work, settle
from askonce.gateway.types import NoReplyError, RefusedError, Reply
from askonce.rules.modes import Mode
from askonce.rules.request import RequestDirectives


def require_permission(mode: Mode, directives: RequestDirectives, reason: str) -> None:
    """Raises the error for a request that may not be forwarded. `reason` says why it was not served."""
    if mode.offline:
        raise RefusedError(404, f"{reason}, and nothing is forwarded in replay mode")
    if directives.only_if_cached:
        raise RefusedError(504, f"only-if-cached, and {reason}", "askonce; fwd=miss; detail=only-if-cached")


def planned(engine: Engine, make_plan: Callable[[], Plan]) -> Steps[Plan]:
    """If the caller goes away meanwhile, a flight that the plan opens is closed again."""
    plan: Future[Plan] = Future()

    def abandon(done: Future[Plan]) -> None:
        if not done.exception() and (lead := done.result().lead):
            engine.flights.finish(lead)

    try:
        yield Work(partial(settle, plan, make_plan))
    except GeneratorExit:
        plan.add_done_callback(abandon)
        raise
    return plan.result()


def until_head(reader: Subscriber, start: Start | None = None, whole: bool = False) -> Steps[None]:
    """Wait for the reply's head, or its end. A caller who goes away meanwhile stops being a reader."""
    broadcast = reader.broadcast
    try:
        if start:
            yield start
        while change := broadcast.unless(lambda: broadcast.head and not whole):
            yield change
    except GeneratorExit:
        reader.close()
        raise


def bypassed(body: bytes, reason: str, denied: str = "") -> Steps[Reply]:
    """The provider's reply, of which nothing is kept."""
    return relayed((yield from opened(HttpCall(body))), "bypass", reason, denied)


def opened(call: HttpCall) -> Steps[Subscriber]:
    """Make the call, and wait for the head of its reply."""
    reader = call.broadcast.subscribe()
    assert reader is not None
    call.broadcast.needs_readers = True
    yield from until_head(reader, Start(call))
    return reader


def relayed(reader: Subscriber, why: str, reason: str, denied: str = "", mark: str | None = None) -> Reply:
    """The provider's reply as it comes. If there was none, this raises what kept it from coming."""
    head = reader.broadcast.head
    if head is None:
        reader.close()
        error = reader.broadcast.error or RefusedError(502, "the provider sent no reply")
        raise error if isinstance(error, RefusedError) else NoReplyError(error)
    # What an askonce further upstream says of its own entries would be taken for this one's.
    theirs = [(name, value) for name, value in head.headers if not name.startswith("x-askonce-")]
    return Reply(head.status, [*theirs, *forwarded_headers(why, head.status, reason, denied, mark)], reader)
