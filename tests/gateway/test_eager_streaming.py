"""Some of Anthropic's clients ask for a tool's input to be streamed eagerly, and only when they stream."""

import pytest

TOOL = {"name": "find", "input_schema": {"type": "object", "properties": {"city": {}, "age": {}}}}
EAGER = {"api": "messages", "stream": True, "tools": [TOOL | {"eager_input_streaming": True}]}

pytestmark = pytest.mark.parametrize("way", ["wrapped"])


def test_streamed_and_whole_calls_share_an_entry(caller, provider):
    assert not caller.ask(**EAGER, headers={"anthropic-beta": "fine-grained-tool-streaming-2025-05-14, other"}).hit
    assert provider.requests[0].json["tools"] == EAGER["tools"]
    assert caller.ask(api="messages", tools=[TOOL], headers={"anthropic-beta": "other"}).hit
    assert not caller.ask(api="messages", tools=[TOOL]).hit


def test_an_entry_whose_key_holds_the_option_is_still_served(caller, monkeypatch):
    with monkeypatch.context() as as_format_2:
        as_format_2.setattr("askonce.gateway.keys.without_eager_streaming", lambda *both: both)
        caller.ask(**EAGER)
    assert caller.ask(**EAGER).hit
