"""A logged call, and askonce's own record of one: a body, or `{"request", "response", "time"}`."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from askonce.logs.times import parse_time
from askonce.providers.base import Json, MalformedError


class Seen(TypedDict):
    """What the gateway knew of a call beyond its prompt, so that the decision can be made again with other settings."""

    namespace: str
    caller: str  # a keyed hash, as is each of the users
    users: list[str]
    params: Json  # of its key, where text is hashed
    traits: Any
    hints: Json
    profile: str
    threshold: float | None  # if the caller gave one
    directives: Json
    options: Any
    answer: str  # empty if it was not to be stored
    refusal: str | None
    exact_only: str | None


class LoggedCall(NamedTuple):
    """A request read from a log, with its response and timing if they were logged."""

    request: Json
    response: Json | None = None
    time: float | None = None
    began: float | None = None  # when the reply began
    api: str | None = None
    scope: str = ""  # requests in different scopes cannot share a provider's cache
    plain: bool = False  # the log has only texts, and the two bodies were made from them
    seen: Seen | None = None  # only in the gateway's history


class LeftOutError(Exception):
    """A sound record that is not a model's answer to a request. The message names its kind, for a count."""


FAILED = "failed calls"
OTHER_REQUESTS = "not Chat Completions, Responses or Messages calls"


def read_record(record: object, day_first: bool | None = None) -> LoggedCall:
    if isinstance(record, LoggedCall):
        return record
    if not isinstance(record, Mapping):
        raise MalformedError("it is not a JSON object")
    named = {str(name).strip().lower(): value for name, value in record.items()}
    if "request" not in named:
        return LoggedCall(dict(record))
    request = json_object(named["request"])
    if request is None:
        raise MalformedError("its `request` is not a JSON object")
    return LoggedCall(
        request,
        json_object(named.get("response")),
        parse_time(named.get("time", named.get("timestamp")), day_first),
        parse_time(named.get("first_token_time"), day_first),
    )


def json_object(value: Any) -> Json | None:
    value = unquoted(value)
    return value if isinstance(value, dict) else None


def with_integers(value: Any) -> Any:
    """Makes counts integers again: a pass through a data frame or a CSV file turns 20 into 20.0 or "20"."""
    if isinstance(value, dict):
        return {name: with_integers(inner) for name, inner in value.items()}
    found = re.fullmatch(r"([0-9]{1,15})(\.0+)?", str(value)) if isinstance(value, str | float) else None
    return int(found[1]) if found else value


def unquoted(value: Any) -> Any:
    """Loggers often keep JSON as text, and a CSV export may quote that text again."""
    for _ in range(2):
        if isinstance(value, str | bytes) and value.lstrip()[:1] in ("{", "[", '"', b"{"):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                break
    return value
