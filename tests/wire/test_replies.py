import contextlib
import copy
import json
import random

import pytest

from askonce.wire import embeddings, sse
from askonce.wire.api import Event, MalformedError
from askonce.wire.errors import error_body
from tests.wire.samples import (
    ANSWERED,
    CALL,
    CHAT,
    FUNCTION_CALL,
    MESSAGES,
    RESPONSES,
    SAMPLES,
    TOOL_USE,
    completion,
    message,
    response,
    said,
)

VERDICTS = {
    "any": [(CHAT, completion()), (MESSAGES, message()), (MESSAGES, message("stop_sequence")), (RESPONSES, response())],
    "exact": [
        (CHAT, completion("length")),
        (CHAT, completion("stop", content=None, tool_calls=[CALL])),
        (CHAT, SAMPLES["own_chat_choices"].reply),
        (MESSAGES, message("max_tokens")),
        (MESSAGES, message("tool_use", [TOOL_USE])),
        (RESPONSES, response("incomplete", why="max_output_tokens")),
        (RESPONSES, response(output=[FUNCTION_CALL])),
    ],
    "refusal": [
        (CHAT, completion("content_filter")),
        (CHAT, completion(content=None, refusal="No.")),
        (MESSAGES, message("refusal", [])),
        (RESPONSES, response("incomplete", why="content_filter")),
        (RESPONSES, response(output=[said({"type": "refusal", "refusal": "No."})])),
    ],
    "none": [
        (CHAT, completion(None)),
        (CHAT, completion("novelty")),
        (CHAT, completion(content=" \n")),
        (CHAT, completion("length", content="", reasoning="Hm")),
        (CHAT, {**completion(), "choices": []}),
        (CHAT, error_body("openai", 500, "down")),
        (MESSAGES, message("pause_turn")),
        (MESSAGES, message(content=[])),
        (MESSAGES, error_body("anthropic", 529, "down")),
        (RESPONSES, response("queued")),
        (RESPONSES, response("incomplete", why="steered")),
        (RESPONSES, response(output=[])),
    ],
}


@pytest.mark.parametrize(("use", "api", "reply"), [(use, *case) for use, cases in VERDICTS.items() for case in cases])
def test_what_may_be_stored(use, api, reply):
    verdict = api.judge(reply)
    assert verdict.use == use
    if use == "any":
        assert (verdict.text, verdict.output_tokens) == ("Oslo", 4)


def test_errors_have_each_vendors_shape():
    assert error_body("anthropic", 413, "big")["error"] == {"type": "request_too_large", "message": "big"}
    assert error_body("openai", 502, "down") == {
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
            ask = api.split(damaged(sample.request, chance))
            assert all(isinstance(text, str) for text in (ask.model, ask.question, ask.system, *ask.end_users))
        with contextlib.suppress(MalformedError):
            assert isinstance(api.judge(damaged(reply, chance)).text, str)
        with contextlib.suppress(MalformedError):
            sse.encode(api.unfold(damaged(reply, chance), "stream with usage") or [])
        place = chance.randrange(len(events) - 1)
        kind, data = events[place]
        data = chance.choice([json.dumps(damaged(json.loads(data), chance))] * 5 + [data[:-3], "[" * 5000, "7"])
        broken = [*events[:place], Event(chance.choice([kind, None]), data), *events[place + 1 :]]
        assert isinstance(api.is_terminal(broken[place]), bool)
        with contextlib.suppress(MalformedError):
            api.judge(api.fold(broken).reply)
        with contextlib.suppress(MalformedError):
            api.reframe(broken, "stream")


def test_damaged_embeddings_raise_only_malformed_error():
    chance = random.Random(0)
    reply = {"model": "m", "data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 2}}
    for _ in range(300):
        with contextlib.suppress(MalformedError):
            batch = embeddings.split(damaged({"model": "m", "input": [[1], [2]], "user": "ann"}, chance))
            assert len(batch.texts) == len(batch.inputs) > 0
        with contextlib.suppress(MalformedError):
            assert len(embeddings.items_of(damaged(reply, chance), ["a"])) == 1
