"""LangChain's generations: whether they may be stored, and their form beside an entry, which is plain JSON."""

import json
from collections.abc import Sequence

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation

from askonce.wire.api import Json, Verdict
from askonce.wire.shapes import compact, omit
from askonce.wire.verdicts import Ending, verdict_of

_REASONS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_ENDINGS: dict[str, Ending] = {
    **dict.fromkeys("stop end_turn stop_sequence completed complete eos eos_token".split(), "finished"),
    **dict.fromkeys("tool_calls tool_call tool_use function_call".split(), "finished"),
    **dict.fromkeys("length max_tokens max_output_tokens model_context_window_exceeded".split(), "cut"),
    **dict.fromkeys("content_filter refusal".split(), "refused"),
}
_ALWAYS_GIVE_A_REASON = ("openai", "anthropic")  # so a reply of theirs without one is a stream that broke off


def judge(generations: Sequence[Generation]) -> Verdict:
    verdicts = [_judge_one(generation) for generation in generations] or [verdict_of("finished", "", (), None)]
    if unfit := [verdict for verdict in verdicts if verdict.use in ("none", "refusal")]:
        return unfit[0]
    if len(verdicts) > 1:
        return verdicts[0]._replace(use="exact", reason="the answer has several generations")
    return verdicts[0]


def packed(generations: Sequence[Generation]) -> bytes:
    return compact([_spelled(generation) for generation in generations]).encode()


def unpack(wire: bytes) -> list[Generation]:
    return [
        ChatGeneration(message=AIMessage(**each["message"]), generation_info=each["generation_info"])
        if "message" in each
        else Generation(text=each["text"], generation_info=each["generation_info"])
        for each in json.loads(wire)
    ]


def _spelled(generation: Generation) -> Json:
    spelled = generation.model_dump(mode="json", include={"text", "generation_info"})
    if isinstance(generation, ChatGeneration):
        # Without its id: a graph's state takes a second message with one id for an edit of the first.
        spelled["message"] = omit(generation.message.model_dump(mode="json", by_alias=True), "id", "type")
    return spelled


def _judge_one(generation: Generation) -> Verdict:
    info = generation.generation_info or {}
    if not isinstance(generation, ChatGeneration):
        return verdict_of(_ending(info), generation.text, (), None)
    message = generation.message
    if not isinstance(message, AIMessage) or message.invalid_tool_calls:
        return verdict_of("unfinished", generation.text, (), None)
    kinds = [part.get("type") for part in message.content if isinstance(part, dict)]
    refused = message.additional_kwargs.get("refusal") or "refusal" in kinds or _wraps_refusal(message)
    calls = [f"{call['name']}({compact(call['args'])})" for call in message.tool_calls]
    if legacy := message.additional_kwargs.get("function_call"):
        calls.append(f"{legacy.get('name')}({legacy.get('arguments')})")
    tokens = message.usage_metadata["output_tokens"] if message.usage_metadata else None
    ending = "refused" if refused else _ending(info | message.response_metadata)
    return verdict_of(ending, str(message.text), calls, tokens or None)


def _wraps_refusal(message: AIMessage) -> bool:
    """LangChain's standard content has no block for one."""
    wrapped = [part.get("value") for part in message.content if isinstance(part, dict)]
    return any(isinstance(value, dict) and value.get("type") == "refusal" for value in wrapped)


def _ending(metadata: Json) -> Ending:
    reasons = [(metadata.get("incomplete_details") or {}).get("reason"), *map(metadata.get, _REASONS)]
    if reason := next(filter(None, reasons), None):
        return _ENDINGS.get(str(reason).lower(), "unfinished")
    return "unfinished" if metadata.get("model_provider") in _ALWAYS_GIVE_A_REASON else "finished"
