"""OpenAI's older Completions, which local servers keep for base models and for filling in code."""

from collections.abc import Callable, Sequence

from askonce.providers import parsing
from askonce.providers.base import Event, Folded, Json, ParsedRequest
from askonce.providers.openai import chat_stream
from askonce.providers.openai.chat import Chat
from askonce.providers.parsing import compact, expect, omit
from askonce.providers.sse import payload_of
from askonce.rules.request import ParsedReply

_OBJECT = "text_completion"


class Completions(Chat):
    """The Completions API. Its replies are those of Chat, with `text` in place of a message or a delta."""

    name = "completions"
    path = "/completions"

    def parse_request(self, request: Json) -> ParsedRequest:
        prompt = request["prompt"]
        if isinstance(prompt, list) and len(prompt) == 1 and isinstance(prompt[0], str):
            prompt = prompt[0]
        if not isinstance(prompt, str):  # several prompts, or tokens
            turns = [{"role": "user", "content": [{"type": "prompts", "prompts": expect(prompt, list, "prompt")}]}]
        else:
            turns = [parsing.plain_message({"role": "user", "content": prompt})]
        traits = parsing.traits_of(request, turns, (), lambda tool: False)
        if request.get("suffix") or not (isinstance(prompt, str) and prompt.rstrip().endswith(("?", "？", "؟"))):
            traits["continuation"] = ""
        rest = omit(request, "prompt")
        return parsing.split_request(rest, "prompt", turns, lambda turn: False, traits, usage_is_optional=True)

    def parse_reply(self, reply: Json, request: ParsedRequest) -> ParsedReply:
        return super().parse_reply(_with_text_in("message", reply), request)

    def blank(self, model: str, id: str, at: int) -> Json:
        return super().blank(model, id, at) | {"id": f"cmpl-{id}", "object": _OBJECT}

    def with_text(self, reply: Json, text: str, new_id: Callable[[], str]) -> Json:
        return parsing.with_each(reply, "choices", {"text": text, "logprobs": None, "finish_reason": "stop"})

    def fold(self, events: Sequence[Event]) -> Folded:
        reply, faithful = chat_stream.fold(_as_chat(events))
        choices = [{**omit(each, "message"), "text": each["message"].get("content") or ""} for each in reply["choices"]]
        return Folded({**reply, "object": _OBJECT, "choices": choices}, faithful)

    def unfold(self, reply: Json, framing: str) -> list[Event] | None:
        chunks = [{**omit(reply, "usage"), "choices": [choice]} for choice in expect(reply["choices"], list, "choices")]
        if framing == "stream with usage":
            chunks.append({**reply, "choices": []})
        return chat_stream.events_of(chunks)

    def reframe(self, events: Sequence[Event], framing: str) -> list[Event]:
        return _changed(chat_stream.reframe(_as_chat(events), framing), _from_chat_chunk)


def _with_text_in(member: str, reply: Json) -> Json:
    choices = [{**omit(each, "text"), member: {"content": each["text"]}} for each in reply.get("choices") or ()]
    return {**reply, "choices": choices} if choices else reply


def _as_chat(events: Sequence[Event]) -> list[Event]:
    return _changed(events, lambda chunk: _with_text_in("delta", chunk))


def _from_chat_chunk(chunk: Json) -> Json:
    choices = [{**omit(each, "delta"), "text": each["delta"]["content"]} for each in chunk.get("choices") or ()]
    return {**chunk, "object": _OBJECT, "choices": choices}


def _changed(events: Sequence[Event], change: Callable[[Json], Json]) -> list[Event]:
    return [
        event if event.name or event == chat_stream.DONE else Event(None, compact(change(payload_of(event))))
        for event in events
    ]
