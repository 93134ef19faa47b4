"""The requests whose answers are in fixtures/key_shapes. Changing one here makes it another request."""

import json
from typing import NamedTuple

from tests.released.support import CHAT, EMBEDDINGS, MESSAGES, QUESTION, RESPONSES, user

SYSTEM = "You are the help desk of a parcel service."
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
PIXEL_URL = f"data:image/png;base64,{PIXEL}"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"

# The properties are not in alphabetical order, so a key that came to depend on their order would differ.
SCHEMA = {
    "type": "object",
    "properties": {
        "tracking": {"type": "string", "description": "The parcel's number."},
        "address": {"type": "object", "properties": {"zip": {"type": "string"}, "city": {"type": "string"}}},
        "express": {"type": "boolean"},
    },
    "required": ["tracking", "address"],
    "additionalProperties": False,
}
_FUNCTION = {"name": "find_parcel", "description": "Find a parcel."}
CHAT_TOOL = {"type": "function", "function": {**_FUNCTION, "parameters": SCHEMA}}
RESPONSES_TOOL = {"type": "function", **_FUNCTION, "parameters": SCHEMA}
MESSAGES_TOOL = {**_FUNCTION, "input_schema": SCHEMA}
_FORMAT = {"name": "parcel", "strict": True, "schema": SCHEMA}
_HISTORY = [user("Hello"), {"role": "assistant", "content": "Hello. How can I help?"}]
_CALL = {"name": "find_parcel", "arguments": '{"tracking": "A1"}'}


class Request(NamedTuple):
    route: str
    body: dict
    headers: dict


def chat(*turns, headers=None, **fields):
    return Request(CHAT, {"model": "stand-in", "messages": list(turns), **fields}, headers or {})


def responses(given, **fields):
    return Request(RESPONSES, {"model": "stand-in", "input": given, **fields}, {})


def messages(*turns, headers=None, **fields):
    return Request(MESSAGES, {"model": "stand-in", "max_tokens": 100, "messages": list(turns), **fields}, headers or {})


def embeddings(given, **fields):
    return Request(EMBEDDINGS, {"model": "embedder", "input": given, **fields}, {})


def _text(text, kind="text", **fields):
    return {"type": kind, "text": text, **fields}


def traced(trace):
    """Requests that differ only in what no model reads."""
    return {
        "chat, traced": chat(
            user("Do you deliver on islands?", trace_id=trace),
            metadata={"trace_id": trace},
            headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"},
        ),
        "responses, traced": responses("Do you deliver on islands?", metadata={"trace_id": trace}),
    }


GATEWAY = {
    "chat": chat(user(QUESTION)),
    "chat, system and history": chat(
        {"role": "system", "content": SYSTEM}, *_HISTORY, user(QUESTION), temperature=0.0, stop=["END"], seed=7
    ),
    "chat, tools": chat(user("Where is my parcel?"), tools=[CHAT_TOOL], tool_choice="auto"),
    "chat, tool result": chat(
        user("Where is my parcel?"),
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": _CALL}]},
        {"role": "tool", "tool_call_id": "c1", "content": "In Leeds."},
        tools=[CHAT_TOOL],
    ),
    "chat, schema": chat(user("Describe my parcel."), response_format={"type": "json_schema", "json_schema": _FORMAT}),
    "chat, image": chat(user([{"type": "image_url", "image_url": {"url": PIXEL_URL}}, _text("What is on the label?")])),
    "chat, end user": chat(user("What is my address?"), user="customer-17"),
    "chat, stream": chat(user("How do I send a letter?"), stream=True, stream_options={"include_usage": True}),
    "chat, unknown field": chat(user("Größe des Pakets? 小包"), top_k=40, house_option={"b": 1, "a": [2.0]}),
    "chat, namespace and sample": chat(
        user(QUESTION), headers={"x-askonce-namespace": "support", "x-askonce-sample": "2"}
    ),
    "responses": responses(QUESTION),
    "responses, instructions and tools": responses(
        [*_HISTORY, user("Where is my parcel?")], instructions=SYSTEM, tools=[RESPONSES_TOOL]
    ),
    "responses, schema": responses("Describe my parcel.", text={"format": {"type": "json_schema", **_FORMAT}}),
    "responses, image": responses(
        [user([{"type": "input_image", "image_url": PIXEL_URL}, _text("What is on the label?", "input_text")])]
    ),
    "responses, end user": responses("What is my address?", safety_identifier="customer-17"),
    "responses, stream": responses("How do I send a letter?", stream=True),
    "messages": messages(user(QUESTION)),
    "messages, system and tools": messages(
        *_HISTORY,
        user("Where is my parcel?"),
        system=[_text(SYSTEM, cache_control={"type": "ephemeral"})],
        tools=[MESSAGES_TOOL],
        headers={"anthropic-beta": "a-feature-2026-01-01"},
    ),
    "messages, tool result": messages(
        user("Where is my parcel?"),
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "t1", "name": "find_parcel", "input": {"tracking": "A1", "a": 1}}],
        },
        user([{"type": "tool_result", "tool_use_id": "t1", "content": "In Leeds."}]),
        tools=[MESSAGES_TOOL],
    ),
    "messages, image": messages(
        user(
            [
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
                _text("What is on the label?"),
            ]
        )
    ),
    "messages, end user": messages(user("What is my address?"), metadata={"user_id": "customer-17"}),
    "messages, stream": messages(user("How do I send a letter?"), system=SYSTEM, stream=True),
    "embeddings": embeddings(["a parcel", "a letter"]),
    "embeddings, tokens": embeddings([[1, 2, 3]], dimensions=2, encoding_format="base64", user="customer-17"),
    **traced(TRACE),
}

# Model, prompt, params and namespace.
LIBRARY = {
    "plain": ("m", QUESTION, None, None),
    "params": ("m", QUESTION, {"temperature": 1.0, "system": SYSTEM, "stop": ["\n"]}, None),
    "tools": ("m", "Where is my parcel?", {"tools": [CHAT_TOOL], "metadata": {"trace_id": TRACE}}, None),
    "schema": ("m", "Describe my parcel.", {"response_format": {"type": "json_schema", "json_schema": _FORMAT}}, None),
    "namespace": ("m", "Größe des Pakets? 小包\n", None, "support"),
}
REJECTED = "how do i reset my password"  # the answer to "plain" was reported as wrong for this


def memoized(cache, compute):
    """The function's module and name are in its key."""

    @cache.memoize("m", {"version": 2}, ignore=["client"])
    def ask(client, prompt, temperature=0):
        return compute()

    return ask(object(), "How do I close my account?")


def said(reply):
    """The text or the vectors in a reply of any route, streamed or not."""
    if reply.headers["content-type"].startswith("text/event-stream"):
        events = [json.loads(line[5:]) for line in reply.text.splitlines() if line.startswith("data: {")]
        return "".join(map(_piece, events))
    body = reply.json()
    if "data" in body:
        return [item["embedding"] for item in body["data"]]
    if "choices" in body:
        return body["choices"][0]["message"]["content"]
    return (body["output"][0] if "output" in body else body)["content"][0]["text"]


def _piece(event):
    if event.get("choices"):
        return event["choices"][0]["delta"].get("content") or ""
    if event.get("type") == "content_block_delta":
        return event["delta"]["text"]
    return event["delta"] if event.get("type") == "response.output_text.delta" else ""
