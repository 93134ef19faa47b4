"""LangChain's generations: what they say, and their form beside an entry, which is plain JSON."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation

from askonce.providers.base import Json
from askonce.providers.parsing import compact, holds_signature, omit, only, only_parts, parsed_reply
from askonce.providers.tools import shows_search
from askonce.rules.request import Choice, Ending, ParsedReply, Trait

_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys("stop end_turn stop_sequence completed complete eos eos_token".split(), "finished"),
    **dict.fromkeys("tool_calls tool_call tool_use function_call".split(), "finished"),
    **dict.fromkeys("length max_tokens max_output_tokens model_context_window_exceeded".split(), "cut"),
    **dict.fromkeys("content_filter refusal".split(), "refused"),
}
_OF_THE_ANSWER = f"""{" ".join(_REASONS)} id object created_at done model model_name model_provider output_version
    system_fingerprint service_tier token_usage usage content_filter_results safety_ratings"""
_PARTS = {"text": "text citations annotations", "image": "url base64 mime_type", "image_url": "image_url"}
_ALWAYS_GIVE_A_REASON = ("openai", "anthropic")  # so a reply of theirs without one is a stream that broke off


def parse(generations: Sequence[Generation]) -> ParsedReply:
    messages = [each.message for each in generations if isinstance(each, ChatGeneration)]
    usage = getattr(messages[0], "usage_metadata", None) if messages else None
    parts = [[each.content, each.additional_kwargs, each.response_metadata] for each in messages]
    signed, searched = holds_signature(parts), any(shows_search(part) for each in parts for part in each)
    signs: dict[Trait, object] = {"signed reasoning": signed, "server tool": searched, "no usage": False}
    return parsed_reply(list(map(_choice_of, generations)), (usage or {}).get("output_tokens") or 0, signs)


def from_json(stored: Sequence[Json]) -> list[Generation]:
    return [
        ChatGeneration(message=AIMessage(**each["message"]), generation_info=each["generation_info"])
        if "message" in each
        else Generation(text=each["text"], generation_info=each["generation_info"])
        for each in stored
    ]


def saying(text: str, model: str, is_chat: bool) -> list[Generation]:
    message = AIMessage(text, response_metadata={"model_name": model, "finish_reason": "stop"})
    return [ChatGeneration(message=message) if is_chat else Generation(text=text)]


def answer_only(stored: Json) -> Json:
    """Keeps what can serve another prompt. The rest may retell or judge the first, as reasoning does."""
    kept = {"text": stored["text"], "generation_info": only(stored["generation_info"] or {}, _OF_THE_ANSWER) or None}
    if message := stored.get("message"):
        if isinstance(content := message["content"], list):
            content = only_parts(({"type": "text", "text": p} if isinstance(p, str) else p for p in content), _PARTS)
        kept["message"] = only(message, "usage_metadata", content=content)
        kept["message"]["response_metadata"] = only(message["response_metadata"], _OF_THE_ANSWER)
        kept["message"]["additional_kwargs"] = only(message["additional_kwargs"], "images")
    return kept


def to_json(generation: Generation) -> Json:
    fields = generation.model_dump(mode="json", include={"text", "generation_info"})
    if isinstance(generation, ChatGeneration):
        # Without its id: a graph's state takes a second message with one id for an edit of the first.
        fields["message"] = omit(generation.message.model_dump(mode="json", by_alias=True), "id", "type")
    return fields


def _choice_of(generation: Generation) -> Choice:
    info = generation.generation_info or {}
    if not isinstance(generation, ChatGeneration):
        return Choice(generation.text, _ending(info))
    message = generation.message
    if not isinstance(message, AIMessage) or message.invalid_tool_calls:
        return Choice(generation.text, "unfinished")
    parts = [part for part in message.content if isinstance(part, dict)]
    # LangChain's standard content has no block for a refusal, so it wraps the provider's own.
    parts += [part["value"] for part in parts if isinstance(part.get("value"), dict)]
    refused = message.additional_kwargs.get("refusal") or any(part.get("type") == "refusal" for part in parts)
    calls = [f"{call['name']}({compact(call['args'])})" for call in message.tool_calls]
    if legacy := message.additional_kwargs.get("function_call"):
        calls.append(f"{legacy.get('name')}({legacy.get('arguments')})")
    ending = "refused" if refused else _ending(info | message.response_metadata)
    return Choice(str(message.text), ending, calls)


def _ending(metadata: Json) -> Ending:
    reasons = [(metadata.get("incomplete_details") or {}).get("reason"), *map(metadata.get, _REASONS)]
    if reason := next(filter(None, reasons), None):
        return _ENDINGS.get(str(reason).lower(), "unfinished")
    return "unfinished" if metadata.get("model_provider") in _ALWAYS_GIVE_A_REASON else "finished"
