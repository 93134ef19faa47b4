"""Anthropic's Messages."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from askonce.providers import parsing
from askonce.providers.base import AnswerApi, Event, Folded, Json, MalformedError, ParsedRequest, Vendor
from askonce.providers.parsing import compact, count_at, expect, omit, pick
from askonce.providers.sse import event_of, kind_of, payload_of
from askonce.providers.usage import usage_in
from askonce.rules.request import Choice, Ending, ParsedReply

_ERROR_TYPES = parsing.ERROR_TYPES | {413: "request_too_large", 504: "timeout_error", 529: "overloaded_error"}
_STATEFUL = ("container", "thread", "resumption")
_CLIENT_TOOL = re.compile(r"custom|(bash|text_editor|computer|computer_toolset|browser_toolset|memory|wait)_\d{8}")
_ENDINGS: dict[str, Ending] = {
    "end_turn": "finished",
    "stop_sequence": "finished",
    "tool_use": "finished",
    "max_tokens": "cut",
    "model_context_window_exceeded": "cut",
    "refusal": "refused",
}
_BEDROCK_GUARDRAIL = ("x-amzn-bedrock-guardrailidentifier", "x-amzn-bedrock-guardrailversion", "x-amzn-bedrock-trace")
_EAGER, _EAGER_BETA = "eager_input_streaming", "fine-grained-tool-streaming-"
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_STOP = ("stop_reason", "stop_sequence", "stop_details")
# Each delta that adds text, and the member that holds the text.
_TEXT_DELTAS = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def _error_body(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}, "request_id": None}


ANTHROPIC = Vendor(
    name="anthropic",
    default_url="https://api.anthropic.com",
    sdk_prefix="/v1",
    key_headers=("x-api-key", "authorization"),
    account_headers=("anthropic-workspace-id", "anthropic-user-profile-id"),
    version_headers=("anthropic-version", "anthropic-beta", *_BEDROCK_GUARDRAIL),
    error_body=_error_body,
    package="anthropic",
    base_url_variable="ANTHROPIC_BASE_URL",
)


class Messages(AnswerApi):
    """The Messages API."""

    name = "messages"
    vendor = ANTHROPIC
    path = "/messages"
    usage = staticmethod(usage_in)

    def parse_request(self, request: Json) -> ParsedRequest:
        turns = [parsing.plain_message(message) for message in expect(request.get("messages"), list, "messages")]
        traits = parsing.traits_of(request, turns, _STATEFUL, runs_on_client)
        return parsing.split_request(request, "messages", turns, _is_tool_result, traits, system_field="system")

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        if reply.get("error") or reply.get("type") == "error":
            return ParsedReply(())
        blocks = expect(reply["content"], list, "content")
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        inputs = [(block["name"], block["input"]) for block in blocks if block["type"] in _CALLS]
        calls = [f"{name}({given if isinstance(given, str) else compact(given)})" for name, given in inputs]
        ending = _ENDINGS.get(reply.get("stop_reason") or "", "unfinished")
        signs = parsing.signs_in(reply, ran_tool=any(block["type"] in _CALLS[1:] for block in blocks))
        return parsing.parsed_reply([Choice(text, ending, calls)], count_at(reply, "usage", "output_tokens"), signs)

    def blank(self, model: str, id: str, at: int) -> Json:
        usage = {"input_tokens": 0, "output_tokens": 0}
        return {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": model, "usage": usage}

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        return {**reply, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "stop_sequence": None}

    def answer_only(self, reply: Json, new_id: Callable[[], str]) -> Json:
        blocks = parsing.only_parts(reply["content"], {"text": "text citations", "tool_use": "id name input"})
        return parsing.only(reply, "id type role model stop_reason stop_sequence usage", content=blocks)

    def is_terminal(self, event: Event) -> bool:
        return kind_of(event) in ("message_stop", "error")

    def fold(self, events: Sequence[Event]) -> Folded:
        content = [event for event in events if kind_of(event) != "ping"]
        if not content or kind_of(content[-1]) != "message_stop" or any(map(self.is_terminal, content[:-1])):
            raise MalformedError("the stream failed or was cut short")
        assembly = _Assembly()
        for event in content[:-1]:
            assembly.add(event)
        if assembly.open or not assembly.message.get("stop_reason"):
            raise MalformedError("the stream ended before its answer did")
        return Folded(assembly.message, assembly.faithful and payload_of(content[-1]).keys() <= {"type"})

    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        stop = pick(reply, *_STOP)
        payloads: list[Json] = [{"type": "message_start", "message": {**reply, "content": [], **dict.fromkeys(stop)}}]
        for index, block in enumerate(expect(reply["content"], list, "content")):
            opening, *deltas = _pieces_of(block)
            payloads.append({"type": "content_block_start", "index": index, "content_block": opening})
            payloads += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            payloads.append({"type": "content_block_stop", "index": index})
        closing = {"delta": stop | pick(reply, "container"), "usage": reply["usage"]}
        payloads.append({"type": "message_delta", **closing, **pick(reply, "context_management")})
        return [*map(event_of, payloads), event_of({"type": "message_stop"})]


def runs_on_client(tool: Json) -> bool:
    return bool(_CLIENT_TOOL.fullmatch(tool.get("type") or "custom"))


def without_eager_streaming(headers: Mapping[str, str], fields: Json) -> tuple[Mapping[str, str], Json]:
    """Clients ask for it only when they stream, and it only frames a tool's input. What is unchanged is not copied."""
    if _EAGER_BETA in (betas := headers.get("anthropic-beta", "")):
        others = ",".join(each for each in betas.split(",") if _EAGER_BETA not in each).strip()
        headers = omit(dict(headers), "anthropic-beta") | ({"anthropic-beta": others} if others else {})
    if any(_EAGER in tool for tool in fields.get("tools") or ()):
        fields = fields | {"tools": [omit(tool, _EAGER) for tool in fields["tools"]]}
    return headers, fields


def _is_tool_result(turn: Json) -> bool:
    return any(part.get("type") == "tool_result" for part in turn.get("content", ()))


def _pieces_of(block: Json) -> Iterator[Json]:
    """The block as it starts, then its deltas. A block of any other type starts whole."""
    if block["type"] == "text":
        citations = block.get("citations") or ()
        yield {**block, "text": "", **({"citations": []} if citations else {})}
        yield from ({"type": "citations_delta", "citation": citation} for citation in citations)
        yield {"type": "text_delta", "text": block["text"]}
    elif block["type"] == "thinking":
        yield {**block, **dict.fromkeys(pick(block, "thinking", "signature"), "")}
        yield {"type": "thinking_delta", "thinking": block["thinking"]}
        if "signature" in block:
            yield {"type": "signature_delta", "signature": block["signature"]}
    elif block["type"] in _CALLS:
        yield {**block, "input": {}}
        yield {"type": "input_json_delta", "partial_json": compact(block["input"])}
    else:
        yield block


class _Assembly:
    """A message being put together from its events."""

    def __init__(self) -> None:
        self.faithful = True
        self.message: Json = {}
        self.open: dict[int, defaultdict[str, list[str]]] = {}  # the texts arriving for each unfinished block

    def add(self, event: Event) -> None:
        match kind_of(event):
            case "message_start":
                if self.message:
                    raise MalformedError("the stream starts twice")
                self.message = expect(payload_of(event)["message"], dict, "the message")
            case "content_block_start":
                payload, blocks = payload_of(event), self.message["content"]
                if payload["index"] != len(blocks):
                    raise MalformedError("the stream's blocks are out of order")
                self.open[len(blocks)] = defaultdict(list)
                blocks.append(payload["content_block"])
            case "content_block_delta":
                payload = payload_of(event)
                self._add_delta(payload["index"], payload["delta"])
            case "content_block_stop":
                self._close(payload_of(event)["index"])
            case "message_delta":
                payload = payload_of(event)
                _update(self.message, payload["delta"] | omit(payload, "type", "delta", "usage"))
                _update(self.message.setdefault("usage", {}), payload.get("usage") or {})  # counts are cumulative
            case _:
                self.faithful = False

    def _add_delta(self, index: int, delta: Json) -> None:
        texts, block, kind = self.open[index], self.message["content"][index], delta["type"]
        if member := _TEXT_DELTAS.get(kind):
            texts[member].append(delta[member])
        elif kind == "signature_delta":
            member = "signature"
            block[member] = delta[member]
        elif kind == "citations_delta":
            member = "citation"
            block["citations"] = block.get("citations") or []
            block["citations"].append(delta[member])
        if member is None or any(delta[name] is not None for name in delta.keys() - {"type", member}):
            self.faithful = False

    def _close(self, index: int) -> None:
        block = self.message["content"][index]
        for member, pieces in self.open.pop(index).items():
            text = "".join(pieces)
            if member != "partial_json":
                block[member] = block.get(member, "") + text
            elif text:
                try:
                    block["input"] = json.loads(text)
                except ValueError:  # it was cut by the token limit, or streamed eagerly and so never checked
                    block["input"], self.faithful = text, False


def _update(members: Json, news: Json) -> None:
    """Null does not overwrite an earlier value."""
    members.update({name: value for name, value in news.items() if value is not None or name not in members})
