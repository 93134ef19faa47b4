"""What every registered API must do. A new one joins these tests through its samples."""

import contextlib
import copy
import json
import random

import pytest

from askonce.providers import sse
from askonce.providers.base import Event, MalformedError
from askonce.providers.registry import EMBEDDING_APIS, VENDORS
from askonce.rules.keep import keep
from askonce.rules.request import Formats
from tests.providers.samples import (
    ANSWERED,
    APIS,
    BEDROCK,
    CALL,
    CHAT,
    COMPLETIONS,
    EMBEDDING_SAMPLES,
    FUNCTION_CALL,
    GEMINI,
    GEMINI_CALL,
    MESSAGES,
    OLLAMA_CALL,
    OLLAMA_CHAT,
    OLLAMA_GENERATE,
    RESPONSES,
    SAMPLES,
    SETTINGS,
    TOOL_USE,
    USAGE,
    bare_request,
    completion,
    decision_for,
    generated,
    message,
    ollama_line,
    response,
    said,
    text_completion,
)

VERDICTS = {
    "any": [
        (CHAT, completion()),
        (MESSAGES, message()),
        (MESSAGES, message("stop_sequence")),
        (RESPONSES, response()),
        (COMPLETIONS, text_completion(usage=USAGE)),
        (GEMINI, generated({"text": "Not Bergen", "thought": True}, {"text": "Oslo", "thoughtSignature": "c2ln"})),
        (GEMINI, generated(citationMetadata={"citationSources": [{"uri": "https://example.com"}]})),
        (OLLAMA_CHAT, ollama_line("stop", content="Oslo")),
        (OLLAMA_GENERATE, ollama_line("stop", "Oslo")),
    ],
    "exact": [
        (COMPLETIONS, text_completion(finish="length", usage=USAGE)),
        (GEMINI, generated(finish="MAX_TOKENS")),
        (GEMINI, generated(GEMINI_CALL)),
        (GEMINI, generated({"text": "A map:"}, {"inlineData": {"data": "aW1n"}, "thoughtSignature": "c2ln"})),
        (OLLAMA_CHAT, ollama_line("length", content="Os")),
        (OLLAMA_CHAT, ollama_line("stop", tool_calls=[OLLAMA_CALL])),
        (CHAT, completion("length")),
        (CHAT, completion("stop", content=None, tool_calls=[CALL])),
        (CHAT, SAMPLES["own_chat_choices"].reply),
        (MESSAGES, message("max_tokens")),
        (MESSAGES, message("tool_use", [TOOL_USE])),
        (RESPONSES, response("incomplete", why="max_output_tokens")),
        (RESPONSES, response(output=[FUNCTION_CALL])),
    ],
    "refusal": [
        (BEDROCK, message() | {"amazon-bedrock-guardrailAction": "INTERVENED"}),
        (GEMINI, generated(finish="SAFETY")),
        (GEMINI, {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}),
        (CHAT, completion("content_filter")),
        (CHAT, completion(content=None, refusal="No.")),
        (MESSAGES, message("refusal", [])),
        (RESPONSES, response("incomplete", why="content_filter")),
        (RESPONSES, response(output=[said({"type": "refusal", "refusal": "No."})])),
    ],
    "none": [
        (GEMINI, generated(finish="MALFORMED_FUNCTION_CALL")),
        (GEMINI, generated({"text": "Hm", "thought": True}, finish="MAX_TOKENS")),
        (OLLAMA_CHAT, ollama_line(content="Os")),
        (OLLAMA_GENERATE, ollama_line("load", "")),
        (CHAT, completion(None)),
        (CHAT, completion("novelty")),
        (CHAT, completion(content=" \n")),
        (CHAT, completion("length", content="", reasoning="Hm")),
        (CHAT, {**completion(), "choices": []}),
        (CHAT, VENDORS["openai"].error_body(500, "down")),
        (MESSAGES, message("pause_turn")),
        (MESSAGES, message(content=[])),
        (MESSAGES, VENDORS["anthropic"].error_body(529, "down")),
        (RESPONSES, response("queued")),
        (RESPONSES, response("incomplete", why="steered")),
        (RESPONSES, response(output=[])),
    ],
}


@pytest.mark.parametrize(("use", "api", "reply"), [(use, *case) for use, cases in VERDICTS.items() for case in cases])
def test_what_may_be_stored(use, api, reply):
    decision, parsed = decision_for(bare_request(api)), api.parse_reply(reply, bare_request(api))
    decision.request = decision.request._replace(formats=Formats(limit=4))
    storage = keep(decision, parsed, SETTINGS, 0)
    assert bool(storage.refusal) == (use in ("refusal", "none"))
    assert storage.refusal or bool(storage.exact_only) == (use == "exact")
    if use == "any":
        assert (storage.text, parsed.output_tokens) == ("Oslo", 4)


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_every_api_keeps_the_contract(api):
    samples = [SAMPLES[name] for name in ANSWERED if SAMPLES[name].api is api]
    assert {sample.streamed for sample in samples} == {True, False}, "it needs a whole and a streamed sample"
    for sample in samples:
        request, reply = api.parse_request(sample.request), sample.reply
        assert request.question
        assert request.framing.startswith("stream") == sample.streamed
        said = api.parse_reply(reply, request)
        assert said.choices
        if events := api.unfold(reply, "stream with usage"):
            assert [api.is_terminal(event) for event in events] == [False] * (len(events) - 1) + [
                api.has_terminal_event
            ]
            again = api.fold(sse.parse(sse.encode(events)))
            assert again.faithful
            assert api.parse_reply(again.reply, request) == said
            assert api.usage(again.reply) == api.usage(reply)
    assert any(api.usage(sample.reply) for sample in samples)
    failure = api.vendor.error_body(503, "down")
    assert "down" in json.dumps(failure)
    assert not api.parse_reply(failure, request).choices
    assert api.vendor.key_headers


def test_errors_have_each_vendors_shape():
    assert VENDORS["anthropic"].error_body(413, "big")["error"] == {"type": "request_too_large", "message": "big"}
    assert VENDORS["openai"].error_body(502, "down") == {
        "error": {"message": "down", "type": "server_error", "param": None, "code": None}
    }


def damaged(value, chance):
    """A copy in which one member, at any depth, is missing or of another type."""
    value = copy.deepcopy(value)
    places, pending = [], [value]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    holder, key = chance.choice(places)
    if chance.random() < 0.2:
        del holder[key]
    else:
        holder[key] = chance.choice([None, True, -1, 1e400, 10**30, "", "x", [], [None], [[]], {}, {"type": []}])
    return value


@pytest.mark.parametrize("name", [name for name in ANSWERED if len(SAMPLES[name].body) < 20_000])
def test_damage_raises_only_malformed_error(name):
    sample, chance = SAMPLES[name], random.Random(name)
    api, reply = sample.api, sample.reply
    events = sse.parse(sample.body) if sample.streamed else api.unfold(reply, "stream")
    for _ in range(80):
        with contextlib.suppress(MalformedError):
            ask = api.parse_request(damaged(sample.request, chance))
            assert all(isinstance(text, str) for text in (ask.model, ask.question, ask.system, *ask.end_users))
        with contextlib.suppress(MalformedError):
            said = api.parse_reply(damaged(reply, chance), bare_request(api))
            assert all(isinstance(choice.text, str) for choice in said.choices)
        api.usage(damaged(reply, chance))
        with contextlib.suppress(MalformedError):
            sse.encode(api.unfold(damaged(reply, chance), "stream with usage") or [])
        place = chance.randrange(len(events) - api.has_terminal_event)
        kind, data = events[place]
        data = chance.choice([json.dumps(damaged(json.loads(data), chance))] * 5 + [data[:-3], "[" * 5000, "7"])
        broken = [*events[:place], Event(chance.choice([kind, None]), data), *events[place + 1 :]]
        assert isinstance(api.is_terminal(broken[place]), bool)
        with contextlib.suppress(MalformedError):
            api.parse_reply(api.fold(broken).reply, bare_request(api))
        with contextlib.suppress(MalformedError):
            api.reframe(broken, "stream")


@pytest.mark.parametrize("path", EMBEDDING_APIS)
def test_every_embedding_api_keeps_the_contract(path):
    api, (request, reply), chance = EMBEDDING_APIS[path], EMBEDDING_SAMPLES[path], random.Random(0)
    items = api.parse_reply(reply, api.parse_request(request).texts)
    assert [item.embedding for item in items] == [[0.5]]
    assert api.join(items, reply) == reply == api.join(items, None)
    for _ in range(300):
        with contextlib.suppress(MalformedError):
            batch = api.parse_request(damaged(request, chance))
            assert len(batch.texts) == len(batch.inputs) > 0
        with contextlib.suppress(MalformedError):
            assert len(api.parse_reply(damaged(reply, chance), ["a"])) == 1
        api.usage(damaged(reply, chance))
