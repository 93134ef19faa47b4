"""A request and a reply as the rules see them. Front ends report facts here, and draw no conclusions."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypedDict

from askonce.config import fields
from askonce.config.profiles import Profile
from askonce.core import validation
from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import Key

if TYPE_CHECKING:
    from askonce.reading.request import Prompt

Trait = Literal[
    "provider state",  # it names something that the provider keeps, such as an earlier response
    "warm-up",  # it asks for no answer, only that its prefix be cached
    "tools",  # it offers some
    "server tool",
    "audio",
    "undescribed",  # a framework hides some of its settings
    "unknown weights",  # its server lists the digests of its models, and gave none for this one
    "continuation",  # its prompt is a text to go on with, not a question
    "tool result",  # it ends in one
    "several answers",
    "no text",  # in its last user turn
    "embedding",
    "reports on prompt",  # the reply has a verdict on the prompt's own text, or its tokens
    "linked content",  # an image or a file that the provider fetches from a URL
    "signed reasoning",  # in a reply: it is valid only after this very prompt, and cannot be taken out
    "no usage",  # in a reply that should have counted its tokens
    "usage missing",  # in a reply that counts no tokens, though its model's earlier replies did
    "no-store",  # in a reply's headers
    "varies",  # in a reply's headers: it depends on something that is not in the key
    "later sample",  # it asks for variety, and was sent before in this run
]
Traits = Mapping[Trait, str]  # each with a detail for the reason, such as a field's name
Ending = Literal["finished", "cut", "refused", "unfinished"]


class WriteOptions(TypedDict, total=False):
    """What a caller may say about an entry to be stored."""

    ttl: float | None
    stale_while_revalidate: float
    derived_from: Iterable[str]
    sources: Iterable[str | os.PathLike[str]]
    tags: Iterable[str]


_CHECKS = {
    "ttl": validation.lifetime,
    "stale_while_revalidate": validation.seconds,
    "derived_from": validation.names,
    "sources": validation.items,
    "tags": validation.names,
}


def checked_options(options: Mapping[str, object]) -> WriteOptions:
    """A validated copy, in which every iterable can be read more than once."""
    for unknown in options.keys() - _CHECKS.keys():
        raise InvalidInputError(fields.unknown_key(unknown, _CHECKS))
    return {name: _CHECKS[name](name, value) for name, value in options.items()}  # type: ignore[return-value]


class RequestDirectives(NamedTuple):
    """What one caller asks of the cache: the request directives of HTTP (RFC 9111 section 5.2.1), and two more."""

    skip: bool = False
    no_cache: bool = False
    no_store: bool = False
    only_if_cached: bool = False
    max_age: float | None = None
    min_fresh: float = 0
    max_stale: float | None = None  # None: the entry's own stale window decides
    stale_if_error: float = 0
    unusable: Callable[[Entry], str | None] | None = None  # why the front end could not deliver an entry

    def refusing(self, objection: Callable[[Entry], str | None]) -> "RequestDirectives":
        """These directives with one more objection, which is heard first."""
        earlier = self.unusable
        return self._replace(unusable=lambda entry: objection(entry) or (earlier(entry) if earlier else None))


NO_DIRECTIVES = RequestDirectives()


class EarlierKey(NamedTuple):
    """A key that is read when the request's own has no entry: the one from version 1, or the one with no masks."""

    key: Key
    fits: Callable[[Entry], bool]  # that key was shared by requests that are now told apart
    by_meaning: bool = True


class Formats(NamedTuple):
    """What a request demands of its answer: JSON, as schemas, and a length. An empty schema allows any JSON."""

    text: object = None  # None: free text
    tools: Mapping[str, object] = {}  # for each function's input, by its name
    limit: int = 0  # the most tokens that it allows; 0 if it sets no limit
    other: bool = False  # it demands something else in place of prose, such as a tool's call or an image


NO_FORMATS = Formats()


class Hints(NamedTuple):
    """What the application knows about its request."""

    question: str | None = None
    scope: str | None = None
    variables: Mapping[str, str] = {}
    shared: bool = False


NO_HINTS = Hints()


class Hinted(NamedTuple):
    """A request whose key leaves some of it out."""

    own_key: Key  # leaves nothing out; for an answer that cannot be shared
    whole: "Prompt"  # with its variables masked
    variables: Mapping[str, str]


class Request(NamedTuple):
    """One call to the cache, from any front end."""

    key: Key
    profile: Profile
    options: WriteOptions = {}
    directives: RequestDirectives = NO_DIRECTIVES
    can_compute: bool = False  # on a miss, the cache has the model called and sees its answer
    automatic: bool = False  # the cache sits under an SDK or a framework, so nobody chose this call for caching
    system: str = ""  # its instructions, where the key's params hold only their hash
    traits: Traits = {}
    end_users: tuple[str, ...] = ()
    earlier: EarlierKey | None = None
    prompt: "Prompt | None" = None  # None: the key's prompt is all the text there is
    hinted: Hinted | None = None
    formats: Formats = NO_FORMATS

    @property
    def own_key(self) -> Key:
        """It tells apart the requests that share an entry only through their variables or a scope."""
        return self.hinted.own_key if self.hinted else self.key

    def produced(self, entry: Entry) -> bool:
        """With variables or a scope, even the key's own entry may have been made for another prompt."""
        return entry.id in (self.earlier and self.earlier.key.id, None if self.hinted and self.earlier else self.key.id)


class Choice(NamedTuple):
    """One of the answers in a reply."""

    text: str
    ending: Ending = "finished"
    tool_calls: Sequence[str] = ()  # each as `name(arguments)`


class ParsedReply(NamedTuple):
    """What a model answered, in any API."""

    choices: Sequence[Choice]  # none in an error
    output_tokens: int | None = None
    traits: Traits = {}
