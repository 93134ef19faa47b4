"""What version 1 stored under keys that have since changed is still served, unless it may be another request's.

Commit ace6c2c wrote the two version_1 files, by `python -m tests.gateway.test_earlier_keys`.
"""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest

from askonce import Cache
from askonce.rules.freshness import follows_orders
from tests.released.support import CHAT, MESSAGES, QUESTION, RESPONSES, REWORDED, Wrapped, outcome, run, user

EXPORT = Path(__file__).with_name("version_1.jsonl")
RECORDING = Path(__file__).with_name("version_1_recording.jsonl")
ANSWER = '{"why": "It is lost.", "answer": "Use the link."}'
REPLIES = {
    CHAT: {"choices": [{"index": 0, "message": {"role": "assistant", "content": ANSWER}, "finish_reason": "stop"}]},
    MESSAGES: {"content": [{"type": "text", "text": ANSWER}], "stop_reason": "end_turn"},
    RESPONSES: {
        "status": "completed",
        "output": [{"type": "message", "content": [{"type": "output_text", "text": ANSWER}]}],
        "metadata": {"customer_id": "ann"},
    },
}


def chat(model, question=QUESTION, headers=None, **fields):
    return CHAT, {"model": model, "messages": [user(question)], **fields}, headers


def in_order(*names):
    schema = {"properties": {name: {"type": "string"} for name in names}}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}


def customer(name):
    return RESPONSES, {"model": "echoed", "input": QUESTION, "metadata": {"customer_id": name}}, None


BILLED = {"system": "x-anthropic-billing-header: cc_version=2; cch=a1;\nBe brief.", "max_tokens": 9}
STILL_SERVED = [
    chat("cookie", headers={"cookie": "__cf_bm=1"}),
    chat("schema", **in_order("why", "answer")),
    customer("ann"),
    (MESSAGES, {"model": "billing", "messages": [user(QUESTION)], **BILLED}, None),
]
NOT_ECHOED = chat("metadata", metadata={"customer_id": "ann"})
OUT_OF_ORDER = chat("schema", **in_order("answer", "why"))


def wrapped(cache):
    def answer(request):
        return httpx2.Response(200, json={"id": "1", **REPLIES[request.url.path]})

    return Wrapped(cache, "http://127.0.0.1:9", httpx2.MockTransport(answer))


@pytest.fixture
def old(store):
    run("cache", "import", EXPORT, "--store", store, "--no-embed")
    with Cache(store) as cache:
        yield cache


@pytest.mark.both_stores
def test_the_gateway(old):
    client = wrapped(old)
    assert [outcome(client.post(*request)) for request in STILL_SERVED] == ["exact"] * 4
    assert outcome(client.post(*chat("schema", REWORDED, **in_order("why", "answer")))) == "miss"  # it is data
    others = [chat("schema", **in_order("answer", "why")), customer("ben"), NOT_ECHOED]
    assert [outcome(client.post(*request)) for request in others] == ["miss"] * 3
    assert outcome(client.post(*STILL_SERVED[1])) == "exact"


def test_a_recording_is_replayed_in_whatever_order_the_model_wrote(store):
    run("cache", "import", RECORDING, "--store", store, "--no-embed")
    with Cache(store, mode="replay") as cache:
        assert outcome(wrapped(cache).post(*OUT_OF_ORDER)) == "exact"


@pytest.mark.parametrize(
    ("answer", "served"),
    [
        ('{"name": "a", "items": [{"id": 1, "name": "b"}]}', True),
        ('{"name": "say \\"items\\": {", "items": []}', True),
        ('find({"id": 1, "name": "b"})\nlist({"name": "a", "items": []})', True),
        ('{"items": [], "name": "a"}', False),
        ('{"name": "a", "items": [{"name": "b", "id": 1}]}', False),
    ],
)
def test_each_object_is_held_to_its_own_schemas_order(answer, served):
    orders = [["name", "items"], ["id", "name"]]
    assert follows_orders(orders, SimpleNamespace(response=answer)) == served


def test_the_library(old):
    params = in_order("why", "answer")
    assert old.get("m", QUESTION, in_order("answer", "why")) is None
    assert old.lookup("m", QUESTION, params).response == old.get("m", QUESTION, params).response == ANSWER
    assert not old.lookup("m", REWORDED, params).hit  # it is data
    old.invalidate(old.set("m", QUESTION, json.dumps({"why": "", "answer": ""}), params).id)
    assert old.get("m", QUESTION, params) is None  # the new answer had replaced the old one


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with Cache(folder, ttl="never", embedder=None) as writer:
            for each in (*STILL_SERVED, NOT_ECHOED):
                wrapped(writer).post(*each)
            writer.set("m", QUESTION, ANSWER, in_order("why", "answer"))
        run("cache", "export", EXPORT, "--store", folder)
    with tempfile.TemporaryDirectory() as folder:
        with Cache(folder, mode="record") as writer:
            wrapped(writer).post(*OUT_OF_ORDER)
        run("cache", "export", RECORDING, "--store", folder)
