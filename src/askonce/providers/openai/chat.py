"""OpenAI's Chat Completions, and the servers that copy it."""

from collections.abc import Callable

from askonce.providers import parsing
from askonce.providers.base import AnswerApi, Event, Json, ParsedRequest
from askonce.providers.openai import chat_stream
from askonce.providers.openai.vendor import OPENAI
from askonce.providers.parsing import count_at, expect, omit, only
from askonce.providers.sse import kind_of
from askonce.providers.usage import usage_in
from askonce.rules.request import Choice, Ending, ParsedReply

_OF_THE_ANSWER = "id object created model provider system_fingerprint service_tier usage timings"
_ENDINGS: dict[str, Ending] = {
    "stop": "finished",
    "tool_calls": "finished",
    "function_call": "finished",
    "length": "cut",
    "model_length": "cut",
    "content_filter": "refused",
}


class Chat(AnswerApi):
    """The Chat Completions API."""

    name = "chat"
    vendor = OPENAI
    path = "/chat/completions"
    usage = staticmethod(usage_in)
    fold = staticmethod(chat_stream.fold)
    unfold = staticmethod(chat_stream.unfold)
    reframe = staticmethod(chat_stream.reframe)

    def parse_request(self, request: Json) -> ParsedRequest:
        turns = [_plain_turn(message) for message in expect(request.get("messages"), list, "messages")]
        traits = parsing.traits_of(request, turns, (), _runs_on_client)
        if "audio" in (request.get("modalities") or ()) or request.get("audio"):
            traits["audio"] = ""
        parsed = parsing.split_request(request, "messages", turns, _is_tool_result, traits, usage_is_optional=True)
        return parsed._replace(echo={"metadata": request.get("metadata")}) if request.get("store") else parsed

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        choices = () if reply.get("error") else expect(reply["choices"], list, "choices")
        tokens = count_at(reply, "usage", "completion_tokens")
        signs = parsing.signs_in(reply)
        signs["no usage"] = not tokens and request.framing != "stream"  # such a stream is sent no counts
        return parsing.parsed_reply(list(map(_choice_of, choices)), tokens, signs)

    def blank(self, model: str, id: str, at: int) -> Json:
        usage = dict.fromkeys(("prompt_tokens", "completion_tokens", "total_tokens"), 0)
        return {"id": f"chatcmpl-{id}", "object": "chat.completion", "created": at, "model": model, "usage": usage}

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return parsing.with_each(reply, "choices", choice)

    def answer_only(self, reply: Json, new_id: Callable[[], str]) -> Json:
        return only(reply, _OF_THE_ANSWER, choices=list(map(_answer_in, reply["choices"])))

    def is_terminal(self, event: Event) -> bool:
        if event == chat_stream.DONE or event.name == "error":
            return True
        return '"error"' in event.data and kind_of(event) == "error"


def _runs_on_client(tool: Json) -> bool:
    return (tool.get("type") or ("function" if "function" in tool else None)) in ("function", "custom")


def _answer_in(choice: Json) -> Json:
    """The choice may be one of Completions too."""
    kept = only(choice, "index text finish_reason native_finish_reason content_filter_results")
    if message := choice.get("message"):
        kept["message"] = only(message, "role content refusal annotations images tool_calls function_call")
        if isinstance(parts := message.get("content"), list):
            kept["message"]["content"] = parsing.only_parts(parts, {"text": "text", "image_url": "image_url"})
    return kept


def _plain_turn(message: Json) -> Json:
    turn = parsing.plain_message(message)
    if turn.get("tool_calls"):
        turn["tool_calls"] = [_plain_call(call) for call in turn["tool_calls"]]
    return turn


def _plain_call(call: Json) -> Json:
    plain = parsing.without_noise(omit(call, "index", *parsing.MARKERS))  # the index is left over from a stream
    if "function" in plain:
        plain["function"] = parsing.without_noise(plain["function"])
    return plain


def _is_tool_result(turn: Json) -> bool:
    return turn.get("role") in ("tool", "function")


def _choice_of(choice: Json) -> Choice:
    if choice.get("error"):
        return Choice("", "unfinished")
    message = choice["message"]
    ending = _ENDINGS.get(choice.get("finish_reason") or "", "unfinished")
    if message.get("refusal") and ending != "unfinished":
        return Choice(expect(message["refusal"], str, "a refusal"), "refused")
    called = [call.get("function") or call["custom"] for call in message.get("tool_calls") or ()]
    if message.get("function_call"):
        called.append(message["function_call"])
    inputs = [call.get("arguments", call.get("input", "")) for call in called]
    written = [parsing.compact(each) if isinstance(each, dict) else each for each in inputs]  # Mistral may send objects
    calls = [f"{call['name']}({each})" for call, each in zip(called, written, strict=True)]
    text = "".join(part["text"] for part in parsing.plain_parts(message.get("content")) if part.get("type") == "text")
    return Choice(text, ending, calls)
