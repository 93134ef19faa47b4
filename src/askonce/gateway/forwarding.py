"""Steps that every kind of exchange takes on the way to the provider and back."""

import threading
from collections.abc import Callable

from askonce.engine.flights import Flights, Plan
from askonce.gateway import status
from askonce.gateway.call import Call
from askonce.gateway.controls import Controls
from askonce.gateway.messages import NoReplyError, RefusedError, Reply
from askonce.gateway.relay import Tap
from askonce.gateway.steps import Start, Steps, work


def require_permission(controls: Controls, reason: str) -> None:
    if controls.only_if_cached:
        raise RefusedError(504, f"only-if-cached, and {reason}", "askonce; fwd=miss; detail=only-if-cached")


def planned(flights: Flights, make_plan: Callable[[], Plan]) -> Steps[Plan]:
    """If the caller goes away meanwhile, a flight that the plan opens is closed again."""
    lock, plans, gone = threading.Lock(), list[Plan](), False

    def abandon() -> None:
        with lock:
            if gone and plans and plans[0].lead:
                flights.abandon(plans[0].lead)

    def plan() -> None:
        plans.append(make_plan())
        abandon()

    try:
        yield from work(plan)
    except GeneratorExit:
        gone = True
        abandon()
        raise
    return plans[0]


def until_head(tap: Tap, start: Start | None = None, whole: bool = False) -> Steps[None]:
    """Wait for the reply's head, or its end. A caller who goes away meanwhile stops being a reader."""
    relay = tap.relay
    try:
        if start:
            yield start
        while change := relay.unless(lambda: relay.head and not whole):
            yield change
    except GeneratorExit:
        tap.close()
        raise


def opened(call: Call) -> Steps[Tap]:
    """Make the call, and wait for the head of its reply."""
    tap = call.relay.tap()
    assert tap is not None
    call.relay.may_be_deserted = True
    yield from until_head(tap, Start(call))
    return tap


def relayed(tap: Tap, why: str, reason: str, *marks: str) -> Reply:
    """The provider's reply as it comes. If there was none, this raises what kept it from coming."""
    head = tap.relay.head
    if head is None:
        tap.close()
        error = tap.relay.error or RefusedError(502, "the provider sent no reply")
        raise error if isinstance(error, RefusedError) else NoReplyError(error)
    # What an askonce further upstream says of its own entries would be taken for this one's.
    theirs = [(name, value) for name, value in head.headers if not name.startswith("x-askonce-")]
    return Reply(head.status, [*theirs, *status.forwarded(why, reason, head.status, *marks)], tap)
