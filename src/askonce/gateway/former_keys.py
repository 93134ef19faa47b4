"""Where a request's key has changed since format 2. An entry that was stored under the former key is still used."""

from collections.abc import Callable, Sequence

from askonce.core.entry import Entry
from askonce.core.keys import hash_key
from askonce.engine.engine import Engine
from askonce.gateway import identity, keys
from askonce.gateway.headers import Controls
from askonce.gateway.types import Incoming
from askonce.providers.anthropic import without_eager_streaming
from askonce.providers.base import ParsedRequest
from askonce.providers.parsing import omit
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

    def is_stored(request: Request) -> bool:
        key = request.key
        sought = [hash_key(key.owner, key.model, text, key.params) for text in inputs] or [key]
        return all(engine.exact(each, earlier=request.earlier).entry for each in sought)

    request = former = keys.request_of(engine, incoming, controls, parsed, unusable)
    headers, fields = without_eager_streaming(incoming.headers, parsed.fields)
    if incoming.deployment and engine.mode.recording:  # whose keys leave the URL out
        fields = fields | {"deployment": incoming.deployment}
    if not ((headers is incoming.headers and fields is parsed.fields) or is_stored(former)):
        changed = incoming._replace(headers=headers), controls, parsed._replace(fields=fields)
        request = keys.request_of(engine, *changed, unusable)
    # Keys used to leave unknown headers out. Only a replay trusts such an entry to be this request's.
    if engine.mode.offline and (unknown := identity.separating(headers, engine.settings)) and not is_stored(request):
        bare = incoming._replace(headers=omit(dict(incoming.headers), *unknown))
        return found if is_stored(found := request_of(engine, bare, controls, parsed, unusable, inputs)) else request
    return request
