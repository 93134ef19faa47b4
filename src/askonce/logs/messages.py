"""Conversations and answers, as data sets and tracing tools write them, in the shape of a provider's bodies."""

import json
from collections.abc import Iterator
from typing import Any

from askonce.logs.call import json_object
from askonce.providers.base import Json, MalformedError

MAX_MESSAGES = 2000  # each turn repeats those before it

_ROLES = {
    **dict.fromkeys(("human", "prompter"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "ai", "bot", "bing", "bard", "model", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function_response"), "tool"),
}
_SPEAKER, _SAID = ("role", "from", "type"), ("content", "value", "text")
# A data set adds ids, times and scores, which no model saw.
_SENT = ("name", "tool_calls", "tool_call_id", "function_call", "refusal", "cache_control")
_CONTENT = (*_SAID, "parts", "tool_calls", "function_call", "refusal")
_ENDED_EARLY = ("length", "content_filter", "error")


def messages_in(value: object) -> list[Json] | None:
    """Reads a list of messages in OpenAI's, OpenTelemetry's, ShareGPT's or LangChain's spelling, or gives None."""
    items = [value] if isinstance(value, dict) and "role" in value else value
    if not (isinstance(items, list) and items and all(isinstance(each, dict) for each in items)):
        return None
    if not any("role" in each or "from" in each or each.get("type") == "human" for each in items):
        return None
    if all(each.keys().isdisjoint(_CONTENT) and each.get("role") not in ("user", "assistant") for each in items):
        return None  # data, such as a list of staff
    return [message for each in items for message in _messages(each)]


def _messages(item: Json) -> list[Json]:
    speaker = str(next((item[name] for name in _SPEAKER if name in item), "")).lower()
    if "role" not in item and "from" not in item and speaker not in ("human", "ai", "system", "tool"):
        return [item]  # such as a function call among the input of a response
    message = {"role": _ROLES.get(speaker, speaker)} | {name: item[name] for name in _SENT if item.get(name)}
    content = next((item[name] for name in _SAID if name in item), None)
    if not content and isinstance(item.get("parts"), list):
        return _from_parts(message, item["parts"])
    if len(item) > 1 and item.keys().isdisjoint(_CONTENT):
        raise MalformedError(f"a message has no content, only {', '.join(item)[:80]}")
    return [message | {"content": content if isinstance(content, list | None) else as_text(content)}]


def _from_parts(message: Json, parts: list[Any]) -> list[Json]:
    """OpenTelemetry's parts, or Gemini's. Each tool's result is a message of its own, and other parts stay whole."""
    content, calls, results = list[Json](), [], []
    for each in parts:
        part: Json = {"text": each} if isinstance(each, str) else each
        kind = part.get("type") or ("text" if "text" in part else "data")
        if call := part if kind == "tool_call" else part.get("functionCall") or part.get("function_call"):
            function = {"name": call.get("name"), "arguments": as_text(call.get("arguments", call.get("args", {})))}
            calls.append({"id": call.get("id"), "type": "function", "function": function})
        elif result := part if kind == "tool_call_response" else part.get("functionResponse"):
            said = as_text(result.get("response", result.get("result", result)))
            results.append({"role": "tool", "tool_call_id": result.get("id"), "content": said})
        elif kind == "text" and not part.get("thought"):
            content.append({"type": "text", "text": part["text" if "text" in part else "content"]})
        elif kind not in ("text", "reasoning", "thinking"):
            content.append(part | {"type": kind})
    message = message | {"content": content or None} | ({"tool_calls": calls} if calls else {})
    return [*results, message] if content or calls or not results else results


def with_tools_apart(request: Json) -> Json:
    """Langfuse appends the definitions of the tools to the messages, as results that answer no call."""
    messages, tools = list(request["messages"]), list[Json]()
    while messages and messages[-1].keys() == {"role", "content"} and messages[-1]["role"] == "tool":
        if (tool := json_object(messages.pop()["content"])) is None:
            return request
        tools.insert(0, tool if "type" in tool else {"type": "function", "function": tool})
    if not (tools and messages) or messages[-1].get("tool_calls"):
        return request
    return request | {"messages": messages, "tools": tools}


def turns(messages: list[Json]) -> Iterator[tuple[list[Json], Json]]:
    """Each of the assistant's messages that answers something, with all before it."""
    if len(messages) > MAX_MESSAGES:
        raise MalformedError(f"the conversation is over the limit of {MAX_MESSAGES:,} messages")
    for at, message in enumerate(messages[1:], 1):
        if message.get("role") == "assistant" and messages[at - 1].get("role") not in ("assistant", "system"):
            yield messages[:at], message


def reply_of(value: Any) -> Json:
    """A whole reply of any API stays as it is. Anything else becomes one of Chat Completions."""
    if isinstance(value, dict) and api_of_reply(value):
        return value
    if isinstance(value, dict) and ("content" in value or "tool_calls" in value):
        value = {"role": "assistant"} | value
    message = (messages_in(value) or [{"role": "assistant", "content": as_text(value)}])[-1]
    if isinstance(parts := message.get("content"), list):
        texts = (part.get("text") or as_text(part) if isinstance(part, dict) else as_text(part) for part in parts)
        message = message | {"content": "".join(texts)}
    last = value[-1] if isinstance(value, list) and value else value
    finish = last.get("finish_reason") if isinstance(last, dict) else None
    finish = finish if finish in _ENDED_EARLY else "tool_calls" if message.get("tool_calls") else "stop"
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


def api_of_reply(reply: Json) -> str | None:
    """A plain Messages request and a plain chat request look alike, but their replies do not."""
    if isinstance(reply.get("choices"), list):
        return "chat"
    if "stop_reason" in reply or (reply.get("type") == "message" and "usage" in reply):
        return "messages"
    return "responses" if isinstance(reply.get("output"), list) and "status" in reply else None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
