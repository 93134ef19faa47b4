"""OpenAI's Chat Completions, and the servers that copy it."""

from collections.abc import Sequence

from askonce.wire import asking, chat_stream
from askonce.wire.api import Ask, Event, Folded, Json, Vendor, Verdict
from askonce.wire.shapes import expect, kind_of, omit, reads
from askonce.wire.verdicts import FAILED, Ending, tokens_of, verdict_of

_ENDINGS: dict[str, Ending] = {
    "stop": "finished",
    "tool_calls": "finished",
    "function_call": "finished",
    "length": "cut",
    "content_filter": "refused",
}
_WORST_FIRST = ("none", "refusal", "exact", "any")


class Chat:
    name = "chat"
    vendor: Vendor = "openai"
    path = "/chat/completions"

    @reads("the request")
    def split(self, request: Json) -> Ask:
        turns = [_plain_turn(message) for message in expect(request.get("messages"), list, "messages")]
        bypass = asking.common_bypass(request, (), lambda tool: tool.get("type") in ("function", "custom"))
        if "audio" in (request.get("modalities") or ()) or request.get("audio"):
            bypass = "it asks for audio, which the provider keeps only for a while"
        return asking.ask_of(request, "messages", turns, _is_tool_result, bypass, usage_is_optional=True)

    @reads("the reply")
    def judge(self, reply: Json) -> Verdict:
        if reply.get("error"):
            return FAILED
        tokens = tokens_of(reply, "completion_tokens")
        verdicts = [_judge_choice(choice, tokens) for choice in expect(reply["choices"], list, "choices")]
        if not verdicts:
            return verdict_of("finished", "", (), tokens)
        worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.use))
        if worst.use == "any" and len(verdicts) > 1:
            return worst._replace(use="exact", reason="the answer has several choices")
        return worst

    def is_terminal(self, event: Event) -> bool:
        if event == chat_stream.DONE or event.name == "error":
            return True
        return '"error"' in event.data and kind_of(event) == "error"

    @reads("the stream")
    def fold(self, events: Sequence[Event]) -> Folded:
        return chat_stream.fold(events)

    @reads("the reply")
    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        return chat_stream.unfold(reply, framing == "stream with usage")

    @reads("the stream")
    def reframe(self, events: Sequence[Event], framing: str) -> list[Event]:
        return chat_stream.reframe(events, framing == "stream with usage")


def _plain_turn(message: Json) -> Json:
    turn = asking.plain_message(message)
    if turn.get("tool_calls"):
        turn["tool_calls"] = [_plain_call(call) for call in turn["tool_calls"]]
    return turn


def _plain_call(call: Json) -> Json:
    plain = asking.without_noise(omit(call, "index", *asking.MARKERS))  # the index is left over from a stream
    if "function" in plain:
        plain["function"] = asking.without_noise(plain["function"])
    return plain


def _is_tool_result(turn: Json) -> bool:
    return turn.get("role") in ("tool", "function")


def _judge_choice(choice: Json, tokens: int | None) -> Verdict:
    if choice.get("error"):
        return FAILED
    message = choice["message"]
    ending = _ENDINGS.get(choice.get("finish_reason") or "", "unfinished")
    if message.get("refusal") and ending != "unfinished":
        return verdict_of("refused", expect(message["refusal"], str, "a refusal"), (), tokens)
    called = [call.get("function") or call["custom"] for call in message.get("tool_calls") or ()]
    if message.get("function_call"):
        called.append(message["function_call"])
    calls = [f"{call['name']}({call.get('arguments', call.get('input', ''))})" for call in called]
    text = "".join(part["text"] for part in asking.plain_parts(message.get("content")) if part.get("type") == "text")
    return verdict_of(ending, text, calls, tokens)
