"""What the gateway needs to know of a vendor and of each of its APIs."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, ParamSpec, Protocol, TypeVar

from askonce.rules.request import NO_FORMATS, Formats, ParsedReply, Traits

P = ParamSpec("P")
T = TypeVar("T")

Json = dict[str, Any]
Framing = Literal["json", "stream", "stream with usage", "array"]  # the last is a stream of one JSON array's items

# The methods of an API that read what a caller or a provider sent, by what they read.
_READERS = {
    "the request": ("parse_request",),
    "the reply": ("parse_reply", "with_text", "answer_only", "unfold"),
    "the stream": ("fold", "reframe", "with_members"),
}


class MalformedError(Exception):
    """A request or reply that is not shaped as its API says. It is passed on, and never cached."""


def reads(what: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Lets a reader index into its input freely: a missing member or a wrong type becomes MalformedError."""

    def decorate(reader: Callable[P, T]) -> Callable[P, T]:
        def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return reader(*args, **kwargs)
            except (LookupError, TypeError, AttributeError, ValueError, RecursionError) as error:
                raise MalformedError(f"{what} is not shaped as its API says") from error

        return guarded

    return decorate


class Event(NamedTuple):
    """One event of a stream."""

    name: str | None
    data: str


class ParsedRequest(NamedTuple):
    """A request for an answer, split for the cache."""

    model: str
    question: str  # the last user text; empty if there is none
    # All else that can change the answer, by the name a person would look for. The question's place
    # is marked, and framing, cache markers and end-user ids are left out.
    fields: Json
    system: str  # every system and developer text
    end_users: tuple[str, ...]
    framing: Framing  # requests with equal framing can be sent the same bytes
    traits: Traits
    metadata: object = None  # as sent; which of it is in the key is a setting
    formats: Formats = NO_FORMATS
    echo: Json = {}  # what is not in the key and yet is repeated in the reply
    earlier_fields: Json = {}  # those that version 1 spelled otherwise
    turns_field: str = ""  # the field that holds the conversation as plain turns


class Folded(NamedTuple):
    """A stream put together into one reply."""

    reply: Json
    faithful: bool  # False if the stream held something that the reply does not


class Terms(NamedTuple):
    """How a call was served, where that changes its price. Each is empty if it was not said."""

    tier: str = ""
    speed: str = ""
    region: str = ""

    def otherwise(self, other: "Terms") -> "Terms":
        return Terms(*(ours or theirs for ours, theirs in zip(self, other, strict=True)))


class Usage(NamedTuple):
    """A reply's token counts. `read`, `written` and `written_long` are parts of `prompt`, and do not overlap."""

    prompt: int
    output: int
    read: int = 0
    written: int = 0  # to the prefix cache, for its default lifetime
    written_long: int = 0  # for the longer one
    terms: Terms = Terms()
    web_searches: int = 0
    file_searches: int = 0
    iterations: tuple["Usage", ...] = ()  # the runs of a model that are billed, if they differ from the counts above
    model: str = ""  # of an iteration that names its own
    media: tuple[tuple[str, int], ...] = ()  # the tokens among those that are not text, by the price list's names

    @property
    def parts(self) -> tuple["Usage", ...]:
        """The token counts that are billed."""
        return self.iterations or (self,)


class EmbeddingInputs(NamedTuple):
    """A request for embeddings, split for the cache."""

    model: str
    inputs: list[Any]  # as sent: each a text or an array of tokens
    texts: list[str]  # a key for each input
    fields: Json
    end_users: tuple[str, ...]


class Embedding(NamedTuple):
    """One input's answer. It is stored as a JSON array, so the order of these fields is format."""

    embedding: list[float] | str  # numbers or base64, as the provider sent it
    model: str
    tokens: int  # its share of the batch's usage, by length
    extras: Json  # whatever else the provider said of it


class Vendor(NamedTuple):
    """What the APIs behind one base URL share."""

    name: str  # also that of its prices
    default_url: str  # as its SDK takes it
    key_headers: tuple[str, ...]  # carry the API key
    error_body: Callable[[int, str], Json]  # from a status and a message, in the shape that the SDK expects
    sdk_prefix: str = ""  # what the SDK puts between its base URL and an API's path
    account_headers: tuple[str, ...] = ()  # say whose account is used
    version_headers: tuple[str, ...] = ()  # change the answer
    package: str = ""  # of its SDK, if it has its own
    base_url_variable: str = ""  # from which the SDK reads its base URL
    own_paths: str = ""  # a regular expression that finds the paths which only its clients ask for
    also_serves: tuple[str, ...] = ()  # the vendors whose APIs it copies
    deployment_is_model: bool = False  # where a body names none
    key_parameter: str = ""  # carries the API key in a query, in place of the first of `key_headers`
    local: bool = False  # it sends no bill


class Api(Protocol):
    """One cached route. Every method of an API raises MalformedError, and nothing else, for input it cannot read."""

    name: str
    vendor: Vendor
    path: str  # how its URL ends, and its name in keys
    # A regular expression for the URL's end, where that varies. It has the groups `model` and, if the URL
    # says whether to stream, `stream`. The request is then parsed as if it had members of those names.
    pattern: str = ""

    def __init__(self) -> None:
        for what, names in _READERS.items():
            vars(self).update({name: reads(what)(getattr(self, name)) for name in names if hasattr(self, name)})

    def usage(self, reply: Json) -> Usage | None:
        """Gives None if the reply counts no prompt tokens, as a chat stream does unless asked to."""


class AnswerApi(Api, Protocol):
    """An API that answers a prompt, whole or as a stream."""

    keeps_replies: bool = False  # a later request may name a reply by its id
    stream_type: str = "text/event-stream"  # one of `streams.FORMATS`
    stream_query: str = ""  # the query parameter that selects that type, where a stream is an array without it
    has_terminal_event: bool = True  # or else a stream is whole only when its body ends

    def parse_request(self, request: Json) -> ParsedRequest: ...

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply: ...

    def blank(self, model: str, id: str, at: int) -> Json:
        """A reply that cost no tokens, for `with_text` to fill in. `at` is in seconds since the epoch."""

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        """A finished reply that says this instead, with no reasoning, citations or tokens of the old answer."""

    def answer_only(self, reply: Json, new_id: Callable[[], str]) -> Json:
        """Keeps only what is known to belong to the answer, so that the reply can serve another prompt.

        Anything else may retell the first prompt, judge it or be signed for it, as reasoning and filter results do.
        """

    def with_members(self, events: Sequence[Event], members: Json) -> list[Event]:
        """A stream whose reply has these members, for an API whose streams repeat the request."""
        return list(events)

    def is_terminal(self, event: Event) -> bool:
        """Whether a stream ends here, well or badly."""

    def fold(self, events: Sequence[Event]) -> Folded:
        """The reply that the same request would have got unstreamed. A failed or cut stream is malformed."""

    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        """The reply as a stream; None if no stream can carry it whole."""

    def reframe(self, events: Sequence[Event], framing: str) -> list[Event]:
        """A stored stream in another stream framing, for an API that has several."""
        return list(events)


class EmbeddingApi(Api, Protocol):
    """An API that embeds a list of inputs, each of which is cached apart."""

    input_field: str = "input"  # the member of a request that holds the inputs

    def parse_request(self, request: Json) -> EmbeddingInputs: ...

    def parse_reply(self, reply: Json, texts: Sequence[str]) -> list[Embedding]:
        """Gives the items in the order of the inputs, whichever order they were answered in."""

    def join(self, items: Sequence[Embedding], reply: Json | None) -> Json:
        """`reply` is the provider's answer for those of the items that had to be asked for."""
