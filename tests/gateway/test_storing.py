"""Which replies are stored, for how long, and which valid traffic must not go uncached."""

import gzip
import json
import time
import zlib
from email.utils import formatdate, parsedate_to_datetime

import pytest

from askonce.providers import sse
from tests.gateway.support import PATHS, QUESTION, REWORDED, body_of, user
from tests.providers.samples import CALL, chunk, chunks, completion, message, response, said
from tests.released.support import with_mcp

CITY = {
    "type": "object",
    "properties": {"city": {"$ref": "#/$defs/name"}},
    "required": ["city"],
    "$defs": {"name": {"type": "string", "pattern": "^[A-Z]"}},
}
FORMATS = {
    "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": CITY}}},
    "responses": {"text": {"format": {"type": "json_schema", "name": "a", "schema": CITY}}},
    "messages": {"output_config": {"format": {"type": "json_schema", "schema": CITY}}},
}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
LINK = {"type": "url_citation", "url_citation": {"url": "https://example.com"}}


@pytest.fixture
def proxy(serve):
    return serve()


@pytest.fixture
def is_stored(proxy, provider):
    """Whether a request hits the second time. Each is made under a model name of its own."""

    def ask_twice(reply=None, api="chat", question=QUESTION, headers=None, **fields):
        body = body_of(api, question, seed=len(provider.requests)) | fields
        parts = [json.dumps(reply).encode()] if isinstance(reply, dict) else reply and [sse.encode(reply)]
        for _ in range(2):
            provider.scripts.clear()
            provider.script(chunks=parts, headers=headers or {})
            last = proxy.http.post(PATHS[api], json=body).raise_for_status()
        return last.headers["cache-status"].startswith("askonce; hit")

    return ask_twice


def test_a_verdict_on_one_text_is_not_served_for_another(serve):
    proxy = serve(models=True)
    for fields in ({"moderation": {"model": "omni-moderation-latest"}}, {"prompt_logprobs": 0}):
        statuses = [
            proxy.http.post(PATHS["chat"], json=body_of(question=each, **fields)).headers["cache-status"]
            for each in (QUESTION, REWORDED, QUESTION)
        ]
        assert ["hit" in each for each in statuses] == [False, False, True]
    assert proxy.cache.stats().exact_only["the reply reports on this very text (moderation)"] == 2


def test_stats_count_the_task_that_switched_matching_by_meaning_off(proxy):
    proxy.http.post(PATHS["messages"], json=body_of("messages", system="Translate the text into German."))
    ((reason, count),) = proxy.cache.stats().exact_only.items()
    assert ("a task on the very text" in reason, count) == (True, 1)


@pytest.mark.parametrize(("url_ttl", "hits"), [("never", [True, True]), (60, [True, False]), (None, [False, False])])
def test_content_given_by_url_has_a_lifetime_of_its_own(serve, clock, url_ttl, hits):
    http = serve(**({"url_ttl": url_ttl} if url_ttl else {})).http
    parts = {
        "chat": {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        "responses": {"type": "input_file", "file_url": "https://example.com/a.pdf"},
        "messages": {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
    }
    inline = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    cited = {"type": "search_result", "source": "https://example.com", "content": [{"type": "text", "text": "A page."}]}

    def ask(api, part):
        body = body_of(api, [user([part, {"type": "text", "text": "What is at https://example.com?"}])])
        return "hit" in http.post(PATHS[api], json=body).headers["cache-status"]

    for wait, hit in [(0, False), *zip([59, 2], hits, strict=True)]:
        clock.advance(wait)
        assert [ask(*each) for each in parts.items()] == [hit] * 3
        assert [ask("chat", inline), ask("messages", cited)] == [bool(wait)] * 2


def test_a_request_for_the_providers_search_is_not_cached(is_stored):
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": WEB_SEARCH}}
    update = {"type": "configuration_update", "tools": {"add": [{"definition": {"type": "web_search"}}]}}
    searching = [
        {"model": "groq/compound-mini"},
        {"model": "sonar-pro"},
        {"enable_search": True},
        {"search_parameters": {"mode": "auto"}},
        {"data_sources": [{"type": "azure_search"}]},
        {"venice_parameters": {"enable_web_search": "on"}},
        {"api": "messages", "question": [user(QUESTION), {"role": "system", "content": [added]}]},
        {"api": "responses", "question": [update, user(QUESTION)]},
    ]
    plain = [
        {"enable_search": False},
        {"search_parameters": {"mode": "off"}},
        {"model": "sonar", "disable_search": True},
        {"model": "nousresearch/hermes", "use_beam_search": True},
        {"metadata": {"search": "yes"}, "tools": [{"type": "function", "function": {"name": "search"}}]},
    ]
    assert [each for each in searching if is_stored(**each)] == []
    assert [each for each in plain if not is_stored(**each)] == []


def test_nor_is_a_reply_that_shows_one(is_stored):
    def with_usage(reply, **more):
        return reply | {"usage": reply["usage"] | more}

    searched = [
        ("chat", completion() | {"citations": ["https://example.com"]}),
        ("chat", completion(annotations=[LINK])),
        ("chat", completion() | {"references": [{"title": "A page", "url": "https://example.com"}]}),
        ("chat", completion(executed_tools=[{"type": "visit"}])),
        ("chat", completion(context={"citations": [{"content": "A page."}]})),
        ("chat", with_usage(completion(), num_sources_used=3)),
        ("messages", with_usage(message(), server_tool_use={"web_search_requests": 1})),
        ("responses", response(output=[{"type": "web_search_call"}, said({"type": "output_text", "text": "Oslo"})])),
    ]
    plain = [
        ("chat", with_usage(completion(annotations=[]), num_sources_used=0) | {"citations": []}),
        ("messages", with_usage(message(), server_tool_use={"web_search_requests": 0})),
        ("messages", message(content=[{"type": "text", "text": "Oslo", "citations": [{"type": "char_location"}]}])),
        ("messages", message("tool_use", [{"type": "tool_use", "id": "t", "name": "f", "input": {"search": "a"}}])),
        ("responses", response() | {"tool_usage": {"web_search": {"num_requests": 0}}}),
    ]
    assert [reply for api, reply in searched if is_stored(reply, api)] == []
    assert [reply for api, reply in plain if not is_stored(reply, api)] == []
    streamed = chunks(chunk({"executed_tools": [{"type": "search"}]}), chunk({"content": "Oslo"}, "stop"))
    assert not is_stored(streamed, stream=True)


@pytest.mark.parametrize("api", FORMATS)
def test_an_answer_must_be_the_json_that_was_asked_for(is_stored, provider, api):
    answers = ['{"city": "Oslo"}', "Oslo", '{"city": "Os', '```json\n{"city": "Oslo"}\n```', "{}", '{"city": "oslo"}']
    for stream in (False, True):
        stored = []
        for answer in answers:
            provider.answer = lambda question, answer=answer: answer
            stored.append(is_stored(api=api, stream=stream, **FORMATS[api]))
        assert stored == [True] + [False] * 5


def test_so_must_a_tools_input(is_stored):
    def stored(arguments, strict):
        reply = completion(
            "tool_calls", content=None, tool_calls=[CALL | {"function": {"name": "find", "arguments": arguments}}]
        )
        return is_stored(
            reply, tools=[{"type": "function", "function": {"name": "find", "parameters": CITY, "strict": strict}}]
        )

    assert [stored(each, True) for each in ('{"city": "Oslo"}', '{"city": 1}', "{")] == [True, False, False]
    assert [stored(each, False) for each in ('{"city": 1}', "{")] == [True, False]
    assert [stored(each, True) for each in ({"city": "Oslo"}, {"city": 1})] == [True, False]
    assert not is_stored(completion(content="NaN"), response_format={"type": "json_object"})


def test_a_schema_cannot_make_the_cache_fetch_or_hang(is_stored, provider):
    def stored(schema, answer):
        return is_stored(
            completion(content=answer), response_format={"type": "json_schema", "json_schema": {"schema": schema}}
        )

    assert stored({"$ref": f"{provider.url}/schema"}, "1")
    assert len(provider.requests) == 1
    keyed = {"patternProperties": {"^(a+)+$": {"type": "integer"}}, "additionalProperties": False}
    answers = [{"aa": 1}, {"aa": "1"}, {"a" * 60 + "b": 1}]
    assert [stored(keyed, json.dumps(each)) for each in answers] == [True, False, False]
    rows = [{"id": number} for number in range(20_000)]  # compared pair by pair, these would take many minutes
    assert [stored({"uniqueItems": True}, json.dumps(each)) for each in (rows, rows + rows[:1])] == [True, False]
    assert not stored({"pattern": "^(a+)+$"}, json.dumps("a" * 60 + "b"))
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}
    assert not stored({"$defs": doubling, "$ref": "#/$defs/d0"}, "1")


def test_an_error_text_without_usage_is_not_an_answer(is_stored):
    def without_usage(text):
        return completion(content=text) | {"usage": None}

    assert not is_stored(without_usage("The upstream model is overloaded. Please try again later."))
    assert not is_stored(chunks(chunk({"content": "[Proxy error 502]: no route"}, "stop")), stream=True)
    assert is_stored(without_usage("Oslo is the capital."))
    assert is_stored(completion(content="Error: a message that the model wrote."))
    assert is_stored(chunks(chunk({"content": "Error handling lets you try again."}, "stop")), stream=True)


def test_nor_is_any_text_without_usage_from_a_model_that_reports_it(is_stored, unlabelled):
    unlabelled("Bitte später noch einmal.")
    unreadable = completion(content="Bitte später noch einmal.") | {"usage": None}
    assert is_stored()
    assert not is_stored(unreadable)
    assert is_stored(unreadable, model="never-counts")


def test_the_providers_no_store_is_obeyed_unless_the_operator_says_otherwise(serve, provider):
    for ignored in (False, True):
        http = serve(ignore_no_store=ignored).http
        for route, body in [(PATHS["chat"], body_of()), ("/v1/embeddings", {"model": "e", "input": "a"})]:
            provider.script(headers={"cache-control": "private, No-Store"})
            first = http.post(route, json=body)
            second = http.post(route, json=body, headers={"cache-control": "only-if-cached"})
            assert ("stored" in first.headers["cache-status"], second.status_code == 200) == (ignored, ignored)


def test_should_store_has_the_last_word(serve, provider, caplog):
    proxy = serve(should_store=lambda prompt, answer: "sorry" not in answer and 1 / len(prompt))
    provider.answer = lambda question: "I am sorry."
    assert "should_store said no" in proxy.http.post(PATHS["chat"], json=body_of()).headers["x-askonce-reason"]
    for prompt, answer in [(QUESTION, "So sorry."), ("", "It raises."), (QUESTION, "Use the link.")]:
        assert proxy.cache.get_or_compute("m", prompt, lambda answer=answer: answer) == answer
    assert [each.entry.response for each in proxy.cache.entries()] == ["Use the link."]
    assert "ZeroDivisionError" in caplog.text


def test_a_blank_answer_is_not_stored(proxy):
    answers = iter([" \n", "", "Use the link.", "Another."])

    @proxy.cache.memoize("m")
    def ask(prompt):
        return next(answers)

    assert [ask(QUESTION) for _ in range(4)] == [" \n", "", "Use the link.", "Use the link."]
    blank = {"model": "m", "prompt": REWORDED, "response": " "}
    assert (
        "the answer is empty"
        in with_mcp(proxy.url, lambda client: client.call_tool("cache_set", blank)).content[0].text
    )


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body_is_cached_and_sent_on_as_it_came(serve, provider, encoding, compress):
    http = serve(max_body_bytes=5000).http

    def post(body):
        provider.scripts.clear()
        provider.script(chunks=[json.dumps(completion()).encode()])
        return http.post(PATHS["chat"], content=body, headers={"content-encoding": encoding})

    packed = compress(json.dumps(body_of()).encode())
    assert ["hit" in post(packed).headers["cache-status"] for _ in range(2)] == [False, True]
    assert "hit" in http.post(PATHS["chat"], json=body_of()).headers["cache-status"]
    assert provider.requests[0].body == packed
    post(compress(json.dumps(body_of(skipCache=True)).encode()))
    assert json.loads(zlib.decompress(provider.requests[1].body, 47)) == body_of()
    assert "bypass" in post(packed[:-9]).headers["cache-status"]
    assert post(compress(json.dumps(body_of(question="a" * 5000)).encode())).status_code == 413


def test_other_vendors_spellings_are_cached(is_stored, proxy, provider):
    find = {"name": "find", "parameters": CITY}
    update = {"type": "configuration_update", "tools": {"replace": [{"definition": {"type": "function", **find}}]}}
    assert is_stored(tools=[{"function": find}])
    assert is_stored(api="responses", question=[update, user(QUESTION)])
    for ids in (["a", "b"], ["", ""]):
        calls = [{"id": id, "function": {"name": "find", "arguments": f'{{"n": {n}}}'}} for n, id in enumerate(ids)]
        gemini = chunks(*(chunk({"tool_calls": [call]}) for call in calls), chunk({}, "stop"))
        assert is_stored(gemini, stream=True)
        whole = proxy.http.post(PATHS["chat"], json=provider.requests[-1].json | {"stream": False}).json()
        assert [each["function"] for each in whole["choices"][0]["message"]["tool_calls"]] == [
            each["function"] for each in calls
        ]


def test_stale_if_error_covers_embeddings_and_minds_max_age(serve, provider, clock):
    http = serve(ttl=10, stale_if_error=100).http
    requests = [(PATHS["chat"], body_of()), ("/v1/embeddings", {"model": "e", "input": ["a", "b"]})]
    fresh = [http.post(route, json=body).json() for route, body in requests]
    clock.advance(50)
    for (route, body), reply in zip(requests, fresh, strict=True):
        for _ in range(2):
            provider.script(503)
        stale = http.post(route, json=body)
        assert (stale.json(), "stale-if-error" in stale.headers["cache-status"]) == (reply, True)
        assert http.post(route, json=body, headers={"cache-control": "max-age=20"}).status_code == 503
    provider.script(503)
    assert http.post("/v1/embeddings", json={"model": "e", "input": ["a", "new"]}).status_code == 503


def test_min_fresh(serve, clock):
    http = serve(ttl=100).http
    http.post(PATHS["chat"], json=body_of())
    clock.advance(60)
    replies = [http.post(PATHS["chat"], json=body_of(), headers={"cache-control": f"min-fresh={n}"}) for n in (30, 50)]
    assert ["hit" in each.headers["cache-status"] for each in replies] == [True, False]


@pytest.mark.parametrize("header", ["age", "date"])
def test_an_entry_is_as_old_as_the_reply_already_was(serve, provider, clock, header):
    http = serve(ttl=1000).http
    provider.script(headers={header: "900" if header == "age" else formatdate(time.time() - 900, usegmt=True)})
    http.post(PATHS["chat"], json=body_of())
    hit = http.post(PATHS["chat"], json=body_of()).headers
    assert 900 <= int(hit["age"]) < 930
    assert abs(clock() - parsedate_to_datetime(hit["date"]).timestamp() - int(hit["age"])) <= 1
    clock.advance(100)
    assert "fwd=miss" in http.post(PATHS["chat"], json=body_of()).headers["cache-status"]


def test_a_401_says_how_to_authenticate(serve):
    http = serve(token="hush").http
    challenges = [http.post(path).headers["www-authenticate"] for path in ("/mcp", PATHS["chat"])]
    assert challenges == ['Bearer realm="askonce"', 'X-Askonce-Token realm="askonce"']


def test_a_batch_of_embeddings_names_its_oldest_entry_however_slow_the_reads(serve, clock, monkeypatch):
    http = serve().http
    for text in "ab":
        http.post("/v1/embeddings", json={"model": "e", "input": text})
        clock.advance(1)
    monkeypatch.setattr(type(clock), "__call__", lambda self: self.advance(5) or self.now)
    alone, batch = (http.post("/v1/embeddings", json={"model": "e", "input": each}) for each in ("a", ["a", "b"]))
    assert batch.headers["x-askonce-entry"] == alone.headers["x-askonce-entry"]
