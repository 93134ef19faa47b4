"""Whether a call failed, and what usage it reported before it did."""

from contextlib import suppress
from typing import Literal, NamedTuple

from askonce.providers import sse
from askonce.providers.base import AnswerApi, Json, MalformedError
from askonce.providers.parsing import objects_at, parse_object, pick

# A call that is `rejected` got an error status or never reached the provider, so no model is known to have run.
Outcome = Literal["answered", "failed", "rejected"]

_BILLED_BY = ("model", "service_tier", "timings", "system_fingerprint", "usageMetadata")


class UnreadReply(NamedTuple):
    """All that came of a call that gave no answer that could be read."""

    status: int  # 0 if none came
    body: bytes
    broken: bool  # the connection failed or was closed
    given_up: bool  # by the caller, so the provider may have gone on


def outcome_of(reply: Json) -> Outcome:
    """The reply has status 200, or is one event of such a reply."""
    errors = any(each.get("error") for each in (reply, *objects_at(reply, "choices")))
    return "failed" if errors or reply.get("type") == "error" or reply.get("status") == "failed" else "answered"


def salvage(unread: UnreadReply, api: AnswerApi | None = None) -> tuple[Json, Outcome]:
    """Gives as much of a reply as is needed to bill it. `api` is needed for a stream."""
    try:
        reply = parse_object(unread.body)
        whole = outcome_of(reply) == "answered" and "usage" in reply
    except MalformedError:
        reply, whole = _from_stream(unread.body, api) if api else ({}, False)
    if unread.status != 200:
        return reply, "failed" if unread.given_up and not unread.status else "rejected"
    return reply, "answered" if whole and not unread.broken else "failed"


def _from_stream(body: bytes, api: AnswerApi) -> tuple[Json, bool]:
    """Counts are cumulative in every API's stream, so the last of each stands."""
    reply: Json = {"usage": {}}
    events = sse.parse(body)
    whole = any(map(api.is_terminal, events))
    for event in events:
        whole &= event.name != "error"
        with suppress(MalformedError, ValueError, RecursionError):
            payload = sse.payload_of(event)
            for part in (payload, payload.get("message"), payload.get("response")):
                if isinstance(part, dict):
                    whole &= outcome_of(part) == "answered"
                    reply |= _known(pick(part, *_BILLED_BY))
                    reply["usage"] |= _known(part.get("usage"))
    return reply, whole


def _known(members: object) -> Json:
    return {name: value for name, value in members.items() if value is not None} if isinstance(members, dict) else {}
