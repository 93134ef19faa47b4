"""What is particular to Gemini's and Ollama's APIs, through the proxy."""

import json

import pytest

from demo.provider import Provider
from tests.gateway.support import QUESTION, body_of, stored_bytes, user
from tests.providers.samples import GEMINI, GEMINI_CALL, OLLAMA_CHAT, OLLAMA_GENERATE, generated, ollama_line

WHOLE, STREAM = (f"/u/g/v1beta/models/gemini-2.5-flash:{end}" for end in ("generateContent", "streamGenerateContent"))
ASKED = {"contents": [{"role": "user", "parts": [{"text": QUESTION}]}]}


@pytest.fixture
def proxy(serve, provider):
    provider.digests["stand-in:latest"] = "first"
    proxy = serve(upstreams={"g": f"gemini:{provider.url}", "o": f"ollama:{provider.url}"})
    del proxy.http.headers["authorization"]
    return proxy


def outcome(proxy, path, body, **more):
    status = proxy.http.post(path, json=body, **more).headers["cache-status"]
    return status.split("; ")[1].removeprefix("fwd=")


def events(*payloads):
    return [f"data: {json.dumps(each)}\r\n\r\n".encode() for each in payloads]


def test_a_gemini_key_is_one_owner_however_it_is_sent_and_is_not_stored(proxy, provider, store):
    assert outcome(proxy, f"{WHOLE}?key=hush-1", ASKED) == "miss"
    assert outcome(proxy, f"{STREAM}?alt=sse", ASKED, headers={"x-goog-api-key": "hush-1"}) == "hit"
    assert outcome(proxy, f"{STREAM}?key=hush-2&alt=sse", ASKED) == "miss"
    assert outcome(proxy, f"{WHOLE.replace('flash', 'pro')}?key=hush-1", ASKED) == "miss"
    assert provider.requests[1].path.endswith(":streamGenerateContent?key=hush-2&alt=sse")
    assert isinstance(proxy.http.post(f"{STREAM}?key=hush-1", json=ASKED).json(), list)
    assert proxy.cache.stats(namespace="*").entries == 3
    proxy.close()
    assert b"hush" not in stored_bytes(store)


def test_gemini_answers_that_are_grounded_cut_or_failed_are_not_stored(proxy, provider):
    start, grounding = generated(finish=None), {"groundingMetadata": {"webSearchQueries": ["reset"]}}
    for stream in (
        events(start, generated(), {"candidates": [grounding]}),  # after the finishReason
        events(start, generated({"executableCode": {"code": "1"}}, finish=None), generated()),
        events(start),
        events(start, {"error": {"code": 503}}),
    ):
        provider.script(chunks=stream)
        reply = proxy.http.post(f"{STREAM}?alt=sse", json=ASKED)
        assert (reply.content, "fwd=miss" in reply.headers["cache-status"]) == (b"".join(stream), True)
    assert [outcome(proxy, WHOLE, ASKED) for _ in range(2)] == ["miss", "hit"]
    for fields in ({"tools": [{"google_search": {}}]}, {"tools": {"urlContext": {}}}, {"cachedContent": "c/1"}):
        assert outcome(proxy, WHOLE, ASKED | fields) == "bypass"


def test_a_gemini_function_call_keeps_its_signature_in_both_forms(proxy, provider):
    schema = {"type": "OBJECT", "properties": {"search_text": {"type": "STRING"}}}
    asked = ASKED | {"tools": [{"functionDeclarations": [{"name": "find", "parameters": schema}]}]}
    provider.script(chunks=events(generated(GEMINI_CALL, finish=None), generated({"text": ""})))
    proxy.http.post(f"{STREAM}?alt=sse", json=asked)
    assert proxy.http.post(WHOLE, json=asked).json()["candidates"][0]["content"]["parts"] == [GEMINI_CALL]
    assert len(provider.requests) == 1


def test_gemini_requests_are_keyed_whatever_their_spelling():
    config = {"generationConfig": {"maxOutputTokens": 9}, "systemInstruction": {"parts": [{"text": "Be brief."}]}}
    curl = {"generation_config": {"max_output_tokens": 9}, "system_instruction": {"parts": {"text": "Be brief."}}}
    parsed = GEMINI.parse_request(ASKED | config)
    assert GEMINI.parse_request({"contents": {"parts": {"text": QUESTION}}, **curl}) == parsed
    assert (parsed.question, parsed.system, QUESTION in json.dumps(parsed.fields)) == (QUESTION, "Be brief.", False)
    for change in ({"generationConfig": {"maxOutputTokens": 8}}, {"safetySettings": [{}]}, {"novelty": 1}):
        assert GEMINI.parse_request(ASKED | config | change).fields != parsed.fields
    result = {"role": "user", "parts": [{"function_response": {"name": "find", "response": {}}}]}
    turns = [*ASKED["contents"], {"role": "model", "parts": [GEMINI_CALL]}, result]
    assert "tool result" in GEMINI.parse_request({"contents": turns}).traits


def test_a_gemini_history_is_keyed_the_same_whether_it_was_streamed_or_not():
    def fields(*parts):
        answer = [{"role": "model", "parts": [part]} for part in parts]
        return GEMINI.parse_request({"contents": [*ASKED["contents"], *answer, *ASKED["contents"]]}).fields

    signed = {"thoughtSignature": "c2ln"}
    assert fields({"text": "Os"}, {"text": "lo"}, {"text": "", **signed}) == fields({"text": "Oslo", **signed})
    assert fields({"text": "Oslo"}) != fields({"text": "Oslo", "thought": True})


def test_text_that_is_not_the_json_asked_for_is_not_stored(proxy):
    as_json = ASKED | {"generationConfig": {"responseMimeType": "application/json"}}
    for path, body in [(WHOLE, as_json), ("/u/o/api/chat", body_of(format="json"))]:
        assert [outcome(proxy, path, body) for _ in range(2)] == ["miss", "miss"]


def test_gemini_is_priced_and_ollama_is_not(proxy):
    for path, body in [(WHOLE, ASKED), ("/u/o/api/chat", body_of())] * 2:
        proxy.http.post(path, json=body)
    spend = proxy.cache.stats(namespace="*").spend
    assert (spend.calls, spend.local_calls, spend.unpriced) == (2, 1, 0)
    # 12 tokens in at $0.30 a million; 4 of answer and 5 of thought at $2.50.
    assert spend.with_askonce == spend.saved_exact == pytest.approx((12 * 0.30 + 9 * 2.50) / 1e6)


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("api/chat", body_of()),
        ("api/generate", {"model": "Stand-In:latest", "prompt": QUESTION}),
        ("api/embed", {"model": "library/stand-in", "input": "a"}),
        ("v1/chat/completions", body_of()),
    ],
)
def test_new_weights_miss(proxy, provider, route, body):
    seen = []
    for digest in ("first", "first", "first", "second", "second", "first"):
        provider.digests["stand-in:latest"] = digest
        seen.append(outcome(proxy, f"/u/o/{route}", body))
    assert seen == ["miss", "hit", "hit", "miss", "hit", "hit"]


def test_a_model_whose_digest_is_not_told_is_not_cached(proxy, provider):
    for route, body in [("chat", body_of(model="unlisted")), ("embed", {"model": "unlisted", "input": "a"})] * 2:
        assert outcome(proxy, f"/u/o/api/{route}", body) == "bypass"
    assert "digest" in proxy.http.post("/u/o/api/chat", json=body_of(model="unlisted")).headers["x-askonce-reason"]


def test_stored_answers_are_served_while_ollama_is_down(serve):
    with Provider() as server:
        server.digests["stand-in:latest"] = "first"
        proxy = serve(upstreams={"o": f"ollama:{server.url}"})
        server.script(headers={"connection": "close"})  # or the stand-in would go on answering on that connection
        assert outcome(proxy, "/u/o/api/chat", body_of()) == "miss"
    assert outcome(proxy, "/u/o/api/chat", body_of()) == "hit"
    failed = proxy.http.post("/u/o/api/chat", json=body_of(question="Why?"))
    assert (failed.status_code, "could not be reached" in failed.json()["error"]) == (502, True)


def test_an_ollama_stream_arrives_as_it_is_made_and_is_replayed_as_it_came(proxy, provider, gate):
    provider.script(gates={1: gate})
    with proxy.http.stream("POST", "/u/o/api/chat", json=body_of()) as reply:
        lines = reply.iter_lines()
        first = next(lines)
        gate.set()
        whole = [first, *lines]
    again = proxy.http.post("/u/o/api/chat", json=body_of(keep_alive="1h", stream=True, tools=[]))
    assert (again.text.splitlines(), again.headers["content-type"]) == (whole, "application/x-ndjson")
    assert len(provider.requests) == 1


def test_ollama_streams_that_fail_and_requests_that_only_load_are_not_stored(proxy, provider):
    for lines in ([ollama_line(content="Os")], [ollama_line(content="Os"), {"error": "out of memory"}]):
        provider.script(
            chunks=[f"{json.dumps(each)}\n".encode() for each in lines], content_type="application/x-ndjson"
        )
        assert outcome(proxy, "/u/o/api/chat", body_of()) == "miss"
    assert outcome(proxy, "/u/o/api/chat", body_of()) == "miss"
    assert outcome(proxy, "/u/o/api/generate", {"model": "stand-in", "keep_alive": 0}) == "bypass"


def test_what_changes_an_ollama_answer_is_in_its_key():
    plain = OLLAMA_GENERATE.parse_request({"prompt": QUESTION})
    for change in ({"images": ["aW1n"]}, {"system": "S"}, {"context": [1]}, {"think": False}, {"options": {"seed": 0}}):
        assert OLLAMA_GENERATE.parse_request({"prompt": QUESTION, **change}).fields != plain.fields
    assert "continuation" in OLLAMA_GENERATE.parse_request({"prompt": QUESTION, "suffix": "}"}).traits
    keys = [
        OLLAMA_CHAT.parse_request({"messages": [user(QUESTION) | {"images": each}]}).fields for each in (["a"], ["b"])
    ]
    assert keys[0] != keys[1]


def conversation(path, *texts, **fields):
    roles = ["user", "model" if path == WHOLE else "assistant"] * len(texts)
    if path == WHOLE:
        return {
            "contents": [{"role": role, "parts": [{"text": text}]} for role, text in zip(roles, texts, strict=False)],
            **fields,
        }
    return body_of(
        question=[{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)], **fields
    )


@pytest.mark.parametrize("path", [WHOLE, "/u/o/api/chat"])
def test_conversations_and_variables_are_matched_as_in_the_other_apis(serve, provider, path):
    provider.digests["stand-in:latest"] = "first"
    provider.answer = lambda question: f"Use the link, {question.partition('.')[0].removeprefix('I am ')}."
    proxy = serve(
        upstreams={"g": f"gemini:{provider.url}", "o": f"ollama:{provider.url}"}, models=True, default_profile="chat"
    )
    assert outcome(proxy, path, conversation(path, "Hi", "Hello! How can I help?", QUESTION)) == "miss"
    assert outcome(proxy, path, conversation(path, "Good morning", "Hi there!", QUESTION)) == "hit"
    for name in ("Dana Ruiz", "Omar Haddad"):
        asked = conversation(path, f"I am {name}. Where is my invoice kept?", askonce={"variables": {"name": name}})
        assert name in proxy.http.post(path, json=asked | ({} if path == WHOLE else {"stream": False})).text
    assert len(provider.requests) == 2


@pytest.mark.parametrize("hint", ["variables", "scope"])
def test_a_function_call_is_never_served_without_its_signature(proxy, provider, hint):
    for name in ("Dana Ruiz", "Omar Haddad", "Dana Ruiz"):
        hints = {"variables": {"name": name}} if hint == "variables" else {"scope": "kb-1"}
        provider.script(chunks=[json.dumps(generated(GEMINI_CALL)).encode()])
        asked = ASKED | {"systemInstruction": {"parts": [{"text": f"The customer is {name}."}]}, "askonce": hints}
        assert proxy.http.post(WHOLE, json=asked).json()["candidates"][0]["content"]["parts"] == [GEMINI_CALL]
    assert len(provider.requests) == 2


def test_ollamas_cloud_models_are_cached_though_they_are_not_listed(proxy):
    for model, second in [("glm-5:cloud", "hit"), ("gpt-oss:120b-cloud", "hit"), ("word-cloud", "bypass")]:
        assert [outcome(proxy, "/u/o/api/chat", body_of(model=model)) for _ in range(2)][1] == second


def test_googles_generated_clients_get_numbers_for_enums_and_an_array_for_a_stream(proxy, provider):
    def ask(path, reply=None, **more):
        provider.scripts.clear()
        provider.script(chunks=[reply if isinstance(reply, bytes) else json.dumps(reply).encode()])
        got = proxy.http.post(f"{path}?%24alt=json%3Benum-encoding%3Dint", json=ASKED | more)
        return got.json() if "hit" in got.headers["cache-status"] else None

    array = [generated({"text": "Os"}, finish=None), generated({"text": "lo"}, finish=1)]
    bad = [generated(finish=3), generated(finish=5), {"promptFeedback": {"blockReason": 1}}]
    assert [ask(WHOLE, each) for each in bad] == [None] * 3
    assert [ask(STREAM, each) for each in (array[:1], json.dumps(array).encode()[:-1], array)] == [None] * 3
    assert (ask(STREAM), ask(WHOLE)) == (array, generated(finish=1))
    assert [ask(WHOLE, generated(finish=1), novelty=1), ask(STREAM, novelty=1)] == [None, [generated(finish=1)]]
    assert outcome(proxy, WHOLE, ASKED) == "miss"  # other clients expect names


def test_a_file_that_was_uploaded_to_gemini_cannot_change_and_one_given_by_url_can(proxy):
    uploaded = "https://generativelanguage.googleapis.com/v1beta/files/k3v9x2m7q1ab"
    for uri, second in [(uploaded, "hit"), ("gs://bucket/latest.png", "bypass")]:
        asked = {"contents": [{"parts": [{"file_data": {"file_uri": uri}}, {"text": "What is this?"}]}]}
        assert [outcome(proxy, WHOLE, asked) for _ in range(2)][1] == second


def test_an_upload_goes_on_at_its_upstream_though_the_sdk_drops_the_name(serve, provider):
    rest = "/upload/v1beta/files?upload_id=u1&upload_protocol=resumable"
    assert serve(upstreams={"g": f"gemini:{provider.url}"}).http.post(rest, content=b"one").status_code == 200
    with Provider() as other:
        http = serve(upstreams={"a": f"gemini:{other.url}", "b": f"gemini:{provider.url}"}).http
        assert http.post(rest, content=b"lost").status_code == 404
        provider.script(headers={"x-goog-upload-url": provider.url + rest})
        http.post("/u/b/upload/v1beta/files", json={})
        http.post(rest, content=b"two")
    assert [each.body for each in provider.requests if each.path == rest] == [b"one", b"two"]
    assert other.requests == []
