"""A span for each request to a cached route, under OpenTelemetry's GenAI conventions."""

import logging
import re
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from askonce.config.settings import Settings
from askonce.engine import tracing
from askonce.gateway.broadcast import Broadcast
from askonce.gateway.headers import NAMESPACE_HEADER, outcome_of
from askonce.gateway.replay import RawReply
from askonce.gateway.steps import Steps
from askonce.gateway.types import Incoming, Reply
from askonce.providers import streams
from askonce.providers.base import Json, MalformedError, Usage
from askonce.providers.parsing import parse_object, text_at
from askonce.providers.registry import ANSWER_APIS, APIS, EMBEDDING_APIS

if TYPE_CHECKING:
    from opentelemetry.trace import Span

log = logging.getLogger("askonce")

# The conventions' names, where they differ from askonce's. A provider is known by its URL, since many sell one API.
_PROVIDERS = {
    "aws.bedrock": r"//[^/]*\bbedrock-|/model/.+/invoke",
    "gcp.vertex_ai": r"aiplatform\.[^/]*googleapis\.com|/publishers/|/projects/[^/]+/locations/",
    "gcp.gemini": r"generativelanguage\.googleapis\.com",
    "azure.ai.inference": r"\.(ai|inference\.ml)\.azure\.\w+/(?!openai/)",
    "azure.ai.openai": r"//[^/]*\.azure[.-]|/openai/deployments/",
    "deepseek": r"//api\.deepseek\.com",
    "groq": r"//api\.groq\.com",
    "mistral_ai": r"//api\.mistral\.ai",
    "perplexity": r"//api\.perplexity\.ai",
    "x_ai": r"//api\.x\.ai",
}
_VENDORS = {"gemini": "gcp.gemini", "azure": "azure.ai.openai"}
_OPERATIONS = {"completions": "text_completion", "ollama generate": "text_completion", "gemini": "generate_content"}
_MODEL_CALLS = ("chat", "embeddings", *_OPERATIONS.values())
_ENDINGS = {"finished": "stop", "cut": "length", "refused": "content_filter", "unfinished": "error"}
_BILLED, _USAGE = ("miss", "bypass"), "gen_ai.usage"
_ANTHROPIC_SDK = re.compile(r"Anthropic\w*/Python (\d{1,9})\.(\d{1,9})")
_NUMBERS = ("temperature", "top_p", "top_k", "max_tokens", "seed", "frequency_penalty", "presence_penalty")


def traced(steps: Steps[Reply], incoming: Incoming, settings: Settings, in_process: bool) -> Steps[Reply]:
    """The span ends with the reply's last byte. Outside the caller's process, its parent comes in the headers."""
    from opentelemetry import propagate
    from opentelemetry.trace import SpanKind, get_current_span

    api, address = APIS[incoming.route], urlsplit(incoming.upstream)
    operation = "embeddings" if incoming.route in EMBEDDING_APIS else _OPERATIONS.get(api.name, "chat")
    attributes: dict[str, Any] = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _provider(incoming),
        "server.address": address.hostname or "",
        "server.port": address.port or (443 if address.scheme == "https" else 80),
        "askonce.namespace": tracing.exportable(incoming.headers.get(NAMESPACE_HEADER, settings.namespace)),
    }
    parent = propagate.extract(incoming.headers) if not in_process and "traceparent" in incoming.headers else None
    span = tracing.tracer().start_span(operation, parent, SpanKind.CLIENT, attributes)
    if not span.is_recording():
        return (yield from steps)
    # An SDK that traces itself, or is instrumented, has a span of its own around this one, and counts the tokens there.
    outer: Any = get_current_span() if in_process else None
    is_nested = (getattr(outer, "attributes", None) or {}).get("gen_ai.operation.name") in _MODEL_CALLS
    counted = is_nested or (parent is not None and _traces_itself(incoming.headers.get("user-agent", "")))
    traced_call = _TracedCall(span, operation, incoming, settings.trace_content, counted)
    try:
        with closing(steps):
            reply = yield from steps
    except BaseException as error:
        traced_call.end(None, b"", "cancelled" if isinstance(error, GeneratorExit) else type(error).__qualname__)
        raise
    if is_nested and _outcome(reply) not in _BILLED:
        _keep_unbilled(outer)
    if isinstance(reply.body, bytes):
        traced_call.end(reply, reply.body, None)
    else:
        traced_call.end_after(reply, reply.body.broadcast)
    return reply


def _provider(incoming: Incoming) -> str:
    named = (name for name, pattern in _PROVIDERS.items() if re.search(pattern, incoming.upstream + incoming.route))
    return next(named, _VENDORS.get(incoming.vendor.name, incoming.vendor.name))


def _traces_itself(user_agent: str) -> bool:
    found = _ANTHROPIC_SDK.search(user_agent)
    return found is not None and (int(found[1]), int(found[2])) >= (1, 14)


def _outcome(reply: Reply) -> str:
    return outcome_of(reply.status, dict(reply.headers).get("cache-status", "").encode("latin-1"))


def _keep_unbilled(outer: Any) -> None:
    """The SDK is about to read a hit's usage as if it had been paid for, and a span cannot drop an attribute."""
    set_all = outer.set_attributes
    outer.set_attributes = lambda given: set_all({k: v for k, v in given.items() if not k.startswith(_USAGE)})
    outer.set_attribute = lambda key, value: outer.set_attributes({key: value})


class _TracedCall:
    """An open span, and the request that it describes."""

    def __init__(self, span: "Span", operation: str, incoming: Incoming, with_content: bool, counted: bool) -> None:
        """`counted`: the caller's own span has the tokens."""
        self._span, self._operation, self._incoming, self._with_content = span, operation, incoming, with_content
        self._counted = counted

    def end_after(self, reply: Reply, broadcast: Broadcast) -> None:
        if change := broadcast.unless(lambda: False):
            change.add_done_callback(lambda _: self.end_after(reply, broadcast))
        else:
            failure = "cancelled" if broadcast.abandoned else type(broadcast.error).__qualname__
            self.end(reply, b"".join(broadcast.chunks), failure if broadcast.error else None)

    def end(self, reply: Reply | None, body: bytes, failure: str | None) -> None:
        try:
            if failure := failure or (str(reply.status) if reply and reply.status >= 400 else None):
                tracing.note_error(self._span, failure)
            outcome = self._note_outcome(reply) if reply else "error"
            self._span.set_attribute("askonce.outcome", outcome)
            with suppress(MalformedError):
                request = self._note_request()
                if reply and not failure:
                    self._note_reply(request, reply, body, billed=outcome in _BILLED)
        except Exception as fault:
            log.warning("askonce: a span is incomplete: %s", type(fault).__name__)
        self._span.end()

    def _note_outcome(self, reply: Reply) -> str:
        headers = dict(reply.headers)
        if entry := headers.get("x-askonce-entry"):
            self._span.set_attribute("askonce.entry.id", entry)
        if similarity := headers.get("x-askonce-similarity"):
            self._span.set_attribute("askonce.similarity", float(similarity))
        return _outcome(reply)

    def _note_request(self) -> Json:
        request = self._incoming.completed(parse_object(self._incoming.body))
        if model := tracing.exportable(text_at(request, "model")):
            self._span.update_name(f"{self._operation} {model}")
            self._span.set_attribute("gen_ai.request.model", model)
        for name in _NUMBERS:
            if type(value := request.get(name)) in (int, float) and abs(value) < 2**63:  # type: ignore[arg-type]
                self._span.set_attribute(f"gen_ai.request.{name}", request[name])
        return request

    def _note_reply(self, request: Json, reply: Reply, body: bytes, billed: bool) -> None:
        api = ANSWER_APIS.get(self._incoming.route)
        stream = streams.format_of(dict(reply.headers).get("content-type", ""))
        whole = RawReply("stream", stream.to_sse(body)).parsed(api) if api and stream else parse_object(body)
        for name, members in (("id", ("id", "responseId")), ("model", ("model", "modelVersion"))):
            if value := next(filter(None, (text_at(whole, each) for each in members)), None):
                self._span.set_attribute(f"gen_ai.response.{name}", tracing.exportable(value))
        if (usage := APIS[self._incoming.route].usage(whole)) and not (billed and self._counted):
            self._note_usage(usage, billed)
        if api:
            parsed = api.parse_request(request)
            answers = [
                (each.text, "tool_call" if each.tool_calls and each.ending == "finished" else _ENDINGS[each.ending])
                for each in api.parse_reply(whole, parsed).choices
            ]
            self._span.set_attribute("gen_ai.response.finish_reasons", [ending for _, ending in answers])
            if self._with_content:
                tracing.note_content(self._span, parsed.question, answers)

    def _note_usage(self, usage: Usage, billed: bool) -> None:
        """Backends turn `gen_ai.usage` into dollars, so a hit's tokens go under another name."""
        counts = {"input_tokens": usage.prompt, "output_tokens": usage.output}
        if billed:
            counts["cache_read.input_tokens"] = usage.read
            counts["cache_creation.input_tokens"] = usage.written + usage.written_long
        prefix = _USAGE if billed else "askonce.saved"
        self._span.set_attributes({f"{prefix}.{name}": count for name, count in counts.items()})
