"""Faults that other LLM caches have shipped, each with the example from its public report."""

import json

import pytest

from demo.provider import vector_of
from tests.gateway.support import APIS, PATHS, QUESTION, REWORDED, STATUS_ERRORS, body_of, user

TOOL_TURNS = [
    {
        "role": "assistant",
        "tool_calls": [{"id": "call_1", "type": "function", "function": {"name": "find", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "call_1", "content": "found"},
]


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.mark.parametrize(
    ("api", "field"), [("chat", "reasoning_effort"), ("responses", "novel"), ("messages", "system")]
)
def test_the_key_omits_a_field(caller, api, field):
    low, high, again = (caller.ask(api=api, **{field: value}) for value in ("low", "high", "low"))
    assert (high.hit, again.hit, again.text) == (False, True, low.text)


def test_the_key_omits_indentation(caller):
    caller.ask("if a:\n    b()\n    c()")
    assert not caller.ask("if a:\n    b()\nc()").hit


def test_the_key_holds_the_order_of_json_keys_or_the_process(serve):
    first = serve()
    stored = first.http.post(PATHS["chat"], json=body_of(temperature=0))
    first.close()
    body = {"temperature": 0, "messages": [{"content": QUESTION, "role": "user"}], "model": "stand-in"}
    assert serve().http.post(PATHS["chat"], json=body).content == stored.content


def test_the_key_holds_tracing_ids(caller):
    caller.ask([user(QUESTION) | {"id": "run-1"}], headers={"traceparent": "00-1", "idempotency-key": "1"})
    assert caller.ask([user(QUESTION) | {"id": "run-2"}], headers={"traceparent": "00-2", "idempotency-key": "2"}).hit


@pytest.mark.parametrize("api", APIS)
def test_the_key_holds_noise_from_replayed_answers(caller, provider, api):
    for _ in range(2):
        _, reply = caller.open(api=api)
        if api == "chat":
            said = [reply.choices[0].message]
        else:
            said = reply.output if api == "responses" else [assistant(reply.content)]
        second = caller.ask([user(QUESTION), *said, user("And my username?")], api)
    assert (second.hit, len(provider.requests)) == (True, 2)


def test_the_key_keeps_a_callers_paraphrase_from_hitting(connect):
    caller = connect(models=True)
    first, second = caller.ask(), caller.ask(REWORDED)
    assert (second.text, "detail=semantic" in second.status) == (first.text, True)


@pytest.mark.parametrize("way", ["proxy"])
def test_false_hit_on_opposites_long_prefixes_other_chats_and_numbers(connect):
    caller, shared = connect(models=True), "The depot ships parcels on weekdays. " * 110
    pairs = [
        ("enable 2FA", "disable 2FA"),
        ("keep the logs", "do not keep the logs"),
        (shared + "Who signs for a parcel?", shared + "What does a parcel cost?"),
        [[user(f"About my {what}"), assistant("Cancel it?"), user("yes, cancel it")] for what in ("order", "account")],
        ("What is 17*23?", "What is 17*24?"),
    ]
    for stored, asked in pairs:
        assert "stored" in caller.ask(stored).status
        assert not caller.ask(asked).hit


def test_false_hit_where_sync_and_async_decide_differently(connect):
    caller, asked = connect(models=True), "I forgot my password, how do I reset it?"
    caller.ask()
    assert caller.ask(asked).hit == caller.cache.explain(QUESTION, asked).hit


def test_false_hit_served_again_after_being_reported(connect):
    caller = connect(models=True)
    caller.ask()
    caller.cache.reject(caller.ask(REWORDED).headers["x-askonce-entry"], REWORDED)
    assert not caller.ask(REWORDED).hit


def test_agent_loop_gets_the_answer_from_before_its_tool_result(connect):
    caller = connect(models=True)
    caller.ask()
    assert not caller.ask([user(QUESTION), *TOOL_TURNS]).hit
    assert not caller.ask([user(REWORDED), *TOOL_TURNS]).hit
    assert caller.ask([user(QUESTION), *TOOL_TURNS]).hit


def test_tenants_with_two_keys_or_users(connect):
    caller = connect(models=True)
    tenants = [{}, {"key": "sk-other"}, {"user": "ann"}, {"user": "bob"}]
    assert len({caller.ask(**tenant).text for tenant in tenants}) == 4


def test_tenants_in_two_namespaces(caller):
    texts = [caller.ask(headers={"X-Askonce-Namespace": name}).text for name in "abab"]
    assert texts[:2] == texts[2:]
    assert texts[0] != texts[1]


def test_a_failure_is_stored_400(caller, provider):
    provider.script(400)
    with pytest.raises(STATUS_ERRORS, match="scripted 400"):
        caller.ask()
    assert not caller.ask().hit


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_is_stored_content_filter(caller, provider, stream):
    provider.script(edit=lambda chunk: chunk.replace(b'"stop"', b'"content_filter"'))
    assert caller.ask(stream=stream).text == "This is answer 1."
    assert not caller.ask(stream=stream).hit


@pytest.mark.parametrize("api", APIS)
def test_a_failure_is_stored_cut_stream(caller, provider, api):
    provider.script(stop_after=-1)
    assert caller.ask(api=api, stream=True).text == "This is answer 1."
    assert not caller.ask(api=api, stream=True).hit


def test_replay_differs_in_reasoning_text_or_usage_details(caller, provider):
    def enrich(chunk):
        chunk = chunk.replace(b'"role": "assistant"', b'"role": "assistant", "reasoning_content": "Hm."')
        return chunk.replace(b'"total_tokens"', b'"completion_tokens_details": {"reasoning_tokens": 3}, "total_tokens"')

    provider.script(edit=enrich)
    caller.ask(stream=True, stream_options={"include_usage": True})
    _, reply = caller.open()
    assert reply.choices[0].message.reasoning_content == "Hm."
    assert reply.usage.completion_tokens_details.reasoning_tokens == 3


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("streamed_first", [False, True])
def test_replay_differs_in_form(caller, api, streamed_first):
    first, second = caller.ask(api=api, stream=streamed_first), caller.ask(api=api, stream=not streamed_first)
    assert (second.hit, second.text) == (True, first.text)
    assert ("event-stream" in second.headers["content-type"]) != streamed_first


def test_replay_differs_in_embedding_indexes(caller, provider):
    caller.embed(["a"])
    reply = caller.embed(["b", "a", "c"])
    assert provider.requests[-1].json["input"] == ["b", "c"]
    assert [(item.index, item.embedding) for item in reply.data] == list(enumerate(map(vector_of, "bac")))


def test_lifetime_is_renewed_by_hits(connect, clock):
    caller = connect(ttl=10)
    caller.ask()
    clock.advance(6)
    assert caller.ask().hit
    clock.advance(6)
    assert not caller.ask().hit


def test_size_outgrows_its_cap(serve):
    proxy = serve(max_entries=100)
    for number in range(200):
        proxy.http.post(PATHS["chat"], json=body_of(question=f"Define item {number}"))
    assert proxy.cache.stats().entries == 100


def test_provider_cache_broken_by_reserialising(serve, provider):
    tools = [{"type": "function", "function": {"name": name}} for name in "ba"]
    body = json.dumps(body_of(question="Café?", tools=tools), indent=3).encode()[:-1] + b', "top_p" :1.00e0}\n'
    assert "stored" in serve().http.post(PATHS["chat"], content=body).headers["cache-status"]
    assert provider.requests[0].body == body
