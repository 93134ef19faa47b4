"""Answers that a client would ask for again, so that its retry must reach the provider."""

import base64
import json
import math
import struct

import pytest

from askonce.providers import sse
from tests.gateway.support import PATHS, QUESTION, body_of, user
from tests.providers.samples import (
    TOOL_USE,
    block,
    chunk,
    chunks,
    completion,
    generated,
    message,
    named,
    ollama_line,
    response,
)

GEMINI = "/u/g/v1beta/models/m:generateContent"
CONTENTS = {"contents": [{"parts": [{"text": QUESTION}]}]}


@pytest.fixture
def http(serve, provider):
    provider.digests["stand-in:latest"] = "first"
    upstreams = {"g": f"gemini:{provider.url}", "o": f"ollama:{provider.url}"}
    return serve(upstreams=upstreams, openai_upstream=f"{provider.url}/v1", anthropic_upstream=provider.url).http


@pytest.fixture
def is_kept(http, provider):
    def ask_twice(path, body, reply):
        sent, before = (
            sse.encode(reply) if isinstance(reply, list) else json.dumps(reply).encode(),
            len(provider.requests),
        )
        for _ in range(2):
            provider.scripts.clear()
            provider.script(chunks=[sent])
            http.post(path, json=body, headers={"x-askonce-namespace": f"n{before}"}).raise_for_status()
        return len(provider.requests) == before + 1

    return ask_twice


def test_a_cut_answer_is_kept_only_if_the_requests_own_limit_cut_it(is_kept):
    """Each reply counts 4 tokens."""
    cases = [
        (PATHS["chat"], lambda n: body_of(max_completion_tokens=n), completion("length")),
        (PATHS["chat"], lambda n: body_of(max_tokens=n, stream=True), chunks(chunk({"content": "Os"}, "length"))),
        (PATHS["messages"], lambda n: body_of("messages", max_tokens=n), message("model_context_window_exceeded")),
        (
            PATHS["responses"],
            lambda n: body_of("responses", max_output_tokens=n),
            response("incomplete", why="max_output_tokens"),
        ),
        (GEMINI, lambda n: CONTENTS | {"generation_config": {"max_output_tokens": n}}, generated(finish="MAX_TOKENS")),
        (
            "/u/o/api/chat",
            lambda n: body_of(stream=False, options={"num_predict": n or -1}),
            ollama_line("length", content="Os"),
        ),
    ]
    for path, body, reply in cases:
        assert [is_kept(path, body(limit), reply) for limit in (4, 1000, None)] == [True, False, False], path


BROKEN = [
    '{"city": "Oslo", "country": "Nor',
    '{"city": "Oslo",}',
    "{'city': 'Oslo'}",
    "{city: Oslo}",
    '{"city": "Oslo"}}',
    '{"city": "Oslo"}, {"city": "Bergen"}',
    '["Oslo", "Bergen"',
    "[1, 2,",
    '{"share": NaN}',
    '```json\n{"city": "Oslo" "country": "Norway"}\n```',
    'Here it is:\n\n```\n[{"city": "Oslo"}\n```\nAnything else?',
    'Sure: {"city": Oslo}',
    '<think>A city.</think>\n{"city": ',
    'Sure! {"city": }',
    'Here you go {"city": "Oslo",}',
    '"city": "Oslo", "rank": 1}',
    '{{"city": "Oslo"}}',
    '```javascript\n{"city": "Oslo"\n```',
    "The capital of Norway is Oslo.",
]
SOUND = [
    '{"city": "Oslo"}',
    '```json\n[{"city": "Oslo"}]\n```',
    'Here it is:\n{"note": "a: {b"}\nAnything else?',
    '{"city": "Oslo"}\n{"city": "Bergen"}',
    '<think>Perhaps: {city}</think>{"city": "Oslo"}',
    "[1] The [standard](https://example.com) writes an object as `{name: value}`.",
    "Call it so:\n```python\nrow = {\n    'city': city}\n{1, 2}\n```",
]


def test_broken_json_is_not_kept_where_the_prompt_asks_for_json(is_kept):
    def kept(answer, *turns):
        return is_kept(PATHS["chat"], body_of(question=list(turns)), completion(content=answer))

    asking = user("Give the capital of Norway as JSON.")
    assert [each for each in BROKEN if kept(each, asking)] == []
    assert [each for each in SOUND if not kept(each, asking)] == []
    assert not kept(BROKEN[2], {"role": "system", "content": "Antworte nur mit json."}, user(QUESTION))
    assert not kept(BROKEN[0], user('Answer like {"city": "Rome"}. What is the capital of Norway?'))
    assert kept(BROKEN[2], user("Give the capital of Norway as a Python dict."))
    quoting = "This has a comma too many, which the standard does not allow:\n```json\n[1, 2,]\n```"
    assert kept(quoting, user("Why is [1, 2,] not valid JSON?"))
    explaining = "JSON needs double quotes, so the loader refuses this:\n```\n{'name': 'Ann'}\n```\nIt takes only text."
    assert kept(explaining, user("How do I load JSON in Python?"))
    assert kept("Oslo.", {"role": "system", "content": "Reply in JSON if asked for data."}, user(QUESTION))


def test_nor_is_a_tools_input_that_was_streamed_unchecked(is_kept):
    def kept(written):
        events = named(
            {"type": "message_start", "message": message(None, [])},
            *block(0, TOOL_USE | {"input": {}}, {"type": "input_json_delta", "partial_json": written}),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 4}},
            {"type": "message_stop"},
        )
        tool = {"name": "find", "input_schema": {"type": "object"}, "eager_input_streaming": True}
        return is_kept(PATHS["messages"], body_of("messages", tools=[tool], stream=True), events)

    assert [kept('{"city": "Oslo"}'), kept('{"city": Oslo}')] == [True, False]


def packed(*numbers):
    return base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()


def embeddings(*vectors):
    return {"data": [{"index": index, "embedding": each} for index, each in enumerate(vectors)]}


def test_an_embedding_of_zeros_or_nan_is_not_kept(is_kept):
    bad = [[0, 0.0], [0.5, math.nan], [math.inf, 0.5], [0.5, None], packed(0, -0.0), packed(0.5, math.nan)]
    for vector in [*bad, [0, 0.5], packed(0, 0.5)]:
        assert is_kept("/v1/embeddings", {"model": "e", "input": "a"}, embeddings(vector)) == (vector not in bad)
    as_bytes = {"model": "e", "input": "a", "output_dtype": "int8"}
    assert is_kept("/v1/embeddings", as_bytes, embeddings(packed(math.nan)))
    assert not is_kept("/u/o/api/embed", {"model": "stand-in", "input": "a"}, {"embeddings": [[0, 0]]})
    content = {"content": {"parts": [{"text": "a"}]}}
    assert not is_kept(GEMINI.replace("generate", "embed"), content, {"embedding": {"values": [0, 0]}})


def test_the_rest_of_its_batch_is_kept(http, provider):
    for vectors in ([[0.5], [0]], [[None]], [[0.25]]):
        provider.script(chunks=[json.dumps(embeddings(*vectors)).encode()])
    replies = [http.post("/v1/embeddings", json={"model": "e", "input": ["a", "b"]}) for _ in range(4)]
    assert [each.json()["data"][1]["embedding"] for each in replies] == [[0], [None], [0.25], [0.25]]
    assert [request.json["input"] for request in provider.requests] == [["a", "b"], ["b"], ["b"]]
    assert "hold NaN" in replies[1].headers["x-askonce-reason"]
