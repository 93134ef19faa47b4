"""Where a request's key has changed since format 2. An entry that was stored under the former key is still used."""

from collections.abc import Callable

from askonce.core.entry import Entry
from askonce.engine.engine import Engine
from askonce.gateway import keys
from askonce.gateway.headers import Controls
from askonce.gateway.types import Incoming
from askonce.providers import tool_calls
from askonce.providers.anthropic import without_eager_streaming
from askonce.providers.base import ParsedRequest
from askonce.rules.request import Request


def request_of(
    engine: Engine,
    incoming: Incoming,
    controls: Controls,
    parsed: ParsedRequest,
    unusable: Callable[[Entry], str | None] | None = None,
) -> Request:
    former = keys.request_of(engine, incoming, controls, parsed, unusable)
    headers, fields = without_eager_streaming(incoming.headers, parsed.fields)
    if (turns := tool_calls.numbered(fields.get(parsed.turns_field))) is not fields.get(parsed.turns_field):
        fields = fields | {parsed.turns_field: turns}
    is_same = headers is incoming.headers and fields is parsed.fields
    if is_same or engine.exact(former.key, earlier=former.earlier).entry:
        return former
    changed = incoming._replace(headers=headers), controls, parsed._replace(fields=fields)
    return keys.request_of(engine, *changed, unusable)
