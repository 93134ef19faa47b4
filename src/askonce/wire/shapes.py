"""Reading JSON that may have any shape at all."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from askonce.wire.api import Event, Json, MalformedError

P = ParamSpec("P")
T = TypeVar("T")

_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object", int: "a whole number", bool: "true or false"}
BLANKS: tuple[object, ...] = (None, "", [], {})


def reads(what: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Lets a reader index into its input freely: a missing member or a wrong type becomes MalformedError."""

    def decorate(reader: Callable[P, T]) -> Callable[P, T]:
        @wraps(reader)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return reader(*args, **kwargs)
            except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
                raise MalformedError(f"{what} is not shaped as its API says") from error

        return guarded

    return decorate


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise MalformedError(f"{what} must be {_KINDS[kind]}")
    return value


def omit(members: Json, *names: str) -> Json:
    return {name: value for name, value in members.items() if name not in names}


def pick(members: Json, *names: str) -> Json:
    return {name: members[name] for name in names if name in members}


def payload_of(event: Event) -> Json:
    return expect(json.loads(event.data), dict, "an event's data")


def event_of(payload: Json) -> Event:
    """Named after its type, if it has one."""
    return Event(payload.get("type"), compact(payload))


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def kind_of(event: Event) -> str | None:
    """An event's name or, where a server leaves names out, the type in its data."""
    if event.name:
        return event.name
    try:
        payload = payload_of(event)
    except (MalformedError, ValueError, RecursionError):
        return None
    kind = "error" if payload.get("error") else payload.get("type")
    return kind if isinstance(kind, str) else None
