"""What never changes an answer does not separate requests outside a recording either."""

import json
import re
import threading

import pytest

from tests.gateway.support import until, user
from tests.recordings.shop import Agent

TASK = f"Today is 2026-03-02. Refund the last order of {Agent(1).customer}."
TOOLS = [{"type": "custom", "name": "any"}]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ["chat", "responses", "chain", "messages"])
def test_an_agent_hits_from_its_second_run_with_fresh_call_ids(connect, provider, api, stream):
    caller, ids = connect(), []
    for run in range(4):
        agent = Agent(1)
        agent.random.seed(run)  # for the order of results
        agent.run(caller, api, stream, own_ids=run == 1)
        ids += agent.call_ids
        assert (agent.called, len(provider.requests)) == (agent.expected, 4)
    assert len(set(ids)) == 16


def test_a_chain_that_leaves_the_cache_gives_the_provider_its_own_call_ids(connect, provider):
    caller, first = connect(), Agent(1)
    first.run(caller, "chain")
    Agent(1, policy="Never.").run(caller, "chain")
    assert len(provider.requests) == 6
    assert {each["call_id"] for each in provider.requests[4].json["input"][1:]} == set(first.call_ids[:3])


@pytest.mark.parametrize("way", ["proxy", "wrapped"])
@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_shared_stream_is_not_held_back_and_has_call_ids_of_its_own(connect, provider, api):
    caller, gate = connect(), threading.Event()
    provider.script(gates={2: gate})
    replies = [caller.open(TASK, api, stream=True, tools=TOOLS)[1] for _ in range(2)]
    gate.set()
    first, second = (set(re.findall(r'"(call_\w{9,})"', each.response.read().decode())) for each in replies)
    assert (len(provider.requests), len(first), len(second), first & second) == (1, 1, 1, set())


@pytest.mark.parametrize("way", ["proxy", "wrapped"])
def test_a_whole_reply_that_is_not_stored_is_still_shared(connect, provider, pool):
    caller, gate = connect(), threading.Event()
    provider.script(hold=gate, edit=lambda body: body.replace(b'"completed"', b'"incomplete"'))
    calls = [pool.submit(caller.open, TASK, "responses", tools=TOOLS) for _ in range(2)]
    until(lambda: any(each.followers for each in list(caller.cache._engine.flights.active.values())))
    gate.set()
    assert (len({each.result()[1].output[0].call_id for each in calls}), len(provider.requests)) == (2, 1)


def test_swapped_results_are_another_request(connect):
    def ask(*results):
        calls = [{"id": id, "type": "function", "function": {"name": id, "arguments": "{}"}} for id in "ab"]
        turns = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
        return caller.ask([user("Which?"), {"role": "assistant", "tool_calls": calls}, *turns]).hit

    caller = connect()
    assert [ask("a1", "b2"), ask("b2", "a1"), ask("b1", "a2")] == [False, True, False]


def test_gemini_too(serve, provider):
    def ask(*ids):
        calls = [
            {"functionCall": {"id": id, "name": name, "args": {"id": "kept"}}}
            for id, name in zip(sorted(ids), "fg", strict=True)
        ]
        names = dict(zip(sorted(ids), "fg", strict=True))
        results = [{"functionResponse": {"id": id, "name": names[id], "response": {}}} for id in ids]
        turns = [{"role": "user", "parts": [{"text": "Which?"}]}, {"role": "model", "parts": calls}, {"parts": results}]
        candidate = {"content": {"role": "model", "parts": calls[:1]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1}
        provider.script(chunks=[json.dumps({"candidates": [candidate], "usageMetadata": usage}).encode()])
        reply = http.post("/u/g/v1beta/models/m:generateContent", json={"contents": turns})
        return reply.json()["candidates"][0]["content"]["parts"][0]["functionCall"]

    http = serve(upstreams={"g": f"gemini:{provider.url}"}).http
    first, second = ask("a", "b"), ask("d", "c")
    assert (len(provider.requests), first["id"] == second["id"], second["args"]) == (1, False, {"id": "kept"})
