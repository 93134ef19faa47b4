"""Where a request's key has changed since format 2. An entry that was stored under the former key is still used."""

from collections.abc import Callable, Sequence

from askonce.core.entry import Entry
from askonce.core.keys import hash_key
from askonce.engine.engine import Engine
from askonce.gateway import keys
from askonce.gateway.headers import Controls
from askonce.gateway.types import Incoming
from askonce.providers.anthropic import without_eager_streaming
from askonce.providers.base import ParsedRequest
from askonce.rules.request import Request


def request_of(
    engine: Engine,
    incoming: Incoming,
    controls: Controls,
    parsed: ParsedRequest,
    unusable: Callable[[Entry], str | None] | None = None,
    inputs: Sequence[str] = (),
) -> Request:
    """`inputs` are the texts of a batch of embeddings, each of which has an entry."""
    former = keys.request_of(engine, incoming, controls, parsed, unusable)
    headers, fields = without_eager_streaming(incoming.headers, parsed.fields)
    if incoming.deployment and engine.mode.recording:  # whose keys leave the URL out
        fields = fields | {"deployment": incoming.deployment}
    if headers is incoming.headers and fields is parsed.fields:
        return former
    key = former.key
    sought = [hash_key(key.owner, key.model, text, key.params) for text in inputs] or [key]
    if all(engine.exact(each, earlier=former.earlier).entry for each in sought):
        return former
    return keys.request_of(
        engine, incoming._replace(headers=headers), controls, parsed._replace(fields=fields), unusable
    )
