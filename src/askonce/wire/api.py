"""What the gateway needs to know of an API. Nothing here does I/O or keeps state."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

Json = dict[str, Any]
Vendor = Literal["openai", "anthropic"]


class MalformedError(Exception):
    """A request or reply is not shaped as its API says. It is passed on, and never cached."""


class Event(NamedTuple):
    """One server-sent event."""

    name: str | None
    data: str


class Ask(NamedTuple):
    """A request, split for the cache."""

    model: str
    question: str  # the last user text; empty if there is none
    # All else that can change the answer, by the name a person would look for. The question's place
    # is marked, and framing, cache markers and end-user ids are left out.
    fields: Json
    system: str  # every system and developer text
    end_users: tuple[str, ...]
    # How the reply is to be framed. Requests with equal framing can be sent the same bytes.
    framing: Literal["json", "stream", "stream with usage"]
    ends_with_question: bool  # and not with a tool's result
    bypass: str | None  # why it must not be cached at all
    exact_only: str | None  # why it must not be matched by meaning


class Verdict(NamedTuple):
    """Whether a whole reply may be stored. A refusal is kept only in a recording."""

    use: Literal["any", "exact", "refusal", "none"]
    reason: str
    text: str  # what a person would call the answer
    output_tokens: int | None


class Folded(NamedTuple):
    reply: Json
    faithful: bool  # False if the stream held something that the reply does not


class Api(Protocol):
    """Each method raises MalformedError, and nothing else, for input it cannot read."""

    name: str
    vendor: Vendor
    path: str  # below /v1

    def split(self, request: Json) -> Ask: ...

    def judge(self, reply: Json) -> Verdict: ...

    def is_terminal(self, event: Event) -> bool:
        """Whether a stream ends here, well or badly."""

    def fold(self, events: Sequence[Event]) -> Folded:
        """The reply that the same request would have got unstreamed. A failed or cut stream is malformed."""

    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        """The reply as a stream; None if no stream can carry it whole."""

    def reframe(self, events: Sequence[Event], framing: str) -> list[Event]:
        """A recorded stream for a request with the other stream framing."""
