"""Each exchange through the official SDKs: a hit assembles to the message that the miss did."""

import contextlib

import anthropic
import httpx2
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

import askonce
from tests.providers import samples
from tests.providers.samples import CHAT, MESSAGES, RESPONSES, SAMPLES
from tests.recorded import require_recordings

ANSWERED = [
    name for name in samples.ANSWERED if SAMPLES[name].api in (CHAT, RESPONSES, MESSAGES)
]  # see also tests/sdks
BYPASSED = {
    "anthropic_image_url": "by URL",
    "chat_image_url": "by URL",
    "own_stateful": "state that the provider keeps",
    "anthropic_citations": "a tool that the provider runs",
    "anthropic_stream_citations": "a tool that the provider runs",
    "responses_stream_citations": "a tool that the provider runs",
    "responses_previous_response_id": "state that the provider keeps",
}


class Caller:
    """An SDK client whose provider always gives the sample's reply."""

    def __init__(self, sample, cache):
        self.sample, self.calls, self.reason = sample, 0, None
        http = httpx2.Client(transport=httpx2.MockTransport(self._answer))
        options = {"api_key": "key", "http_client": http, "max_retries": 0, "timeout": 10}
        if sample.api is MESSAGES:
            client = anthropic.Anthropic(base_url="http://127.0.0.1:9", **options)
        else:
            client = openai.OpenAI(base_url="http://127.0.0.1:9/v1", **options)
        self.client = askonce.wrap(client, cache)

    def _answer(self, request):
        self.calls += request.method == "POST"
        kind = "text/event-stream" if self.sample.streamed and self.sample.status == 200 else "application/json"
        return httpx2.Response(self.sample.status, headers={"content-type": kind}, content=self.sample.body)

    def ask(self, streamed):
        api, client = self.sample.api, self.client
        resource = (
            client.messages if api is MESSAGES else client.responses if api is RESPONSES else client.chat.completions
        )
        if self.sample.path.partition("?")[0].endswith("count_tokens"):
            return resource.count_tokens(**self._arguments())
        if not streamed:
            raw = resource.with_raw_response.create(**self._arguments())
            self.reason = raw.headers["x-askonce-reason"]
            return comparable(raw.parse())
        if api is CHAT:  # the `stream` helper takes strict tools only, so its accumulator is used directly
            stream = resource.create(**self._arguments(), stream=True, stream_options={"include_usage": True})
            self.reason, state = stream.response.headers["x-askonce-reason"], ChatCompletionStreamState()
            for chunk in stream:
                state.handle_chunk(chunk)
            return comparable(state.current_completion_snapshot)
        with resource.stream(**self._arguments()) as stream:
            self.reason = (stream.response if api is MESSAGES else stream._response).headers["x-askonce-reason"]
            return comparable(stream.get_final_message() if api is MESSAGES else stream.get_final_response())

    def _arguments(self):
        request = {name: value for name, value in self.sample.request.items() if not name.startswith("stream")}
        required = {name: request.pop(name) for name in ("model", "messages", "input", "max_tokens") if name in request}
        return {**required, "extra_body": request}


def comparable(assembled):
    """Null and absent are the same to a caller, and a tool call's index belongs to the stream."""
    dumped = assembled.model_dump(exclude_none=True, warnings=False)
    if dumped.get("object") == "response":
        del dumped["id"]  # a hit has its own
    for choice in dumped.get("choices", ()):
        for call in choice["message"].get("tool_calls", ()):
            call.pop("index", None)
            del call["id"]  # and so has each of its tool calls
    for part in (*dumped.get("output", ()), *dumped.get("content", ())):
        part.pop("id" if part["type"] == "tool_use" else "call_id", None)
    return dumped


def test_the_recorded_exchanges_are_among_the_samples():
    require_recordings()
    assert len([name for name in SAMPLES if not name.startswith("own_")]) == 38
    assert BYPASSED.keys() <= SAMPLES.keys()


def assert_replayed_in_both_forms(caller):
    streamed = caller.sample.streamed
    missed = caller.ask(streamed)
    assert caller.ask(streamed) == missed
    assert caller.ask(not streamed) == missed
    assert caller.calls == 1, caller.reason


@pytest.mark.parametrize("name", [name for name in ANSWERED if name not in BYPASSED])
def test_a_hit_is_the_same_message_in_both_forms(name, open_cache, unlabelled):
    unlabelled("Invent a good dog")
    cache = open_cache(embedder=None, profiles={"default": {"samples": "shared"}})  # some set a temperature
    assert_replayed_in_both_forms(Caller(SAMPLES[name], cache))


@pytest.mark.parametrize("name", ANSWERED)
def test_a_recording_keeps_even_what_is_otherwise_bypassed(name, open_cache):
    sample = SAMPLES[name]
    recorded = Caller(sample, open_cache(embedder=None, mode="record", recordings="kept")).ask(sample.streamed)
    player = Caller(sample, open_cache(embedder=None, mode="replay", recordings="kept"))
    assert [player.ask(sample.streamed), player.ask(not sample.streamed)] == [recorded] * 2


@pytest.mark.parametrize("name", [name for name in SAMPLES if name in BYPASSED])
def test_stateful_requests_and_server_tools_bypass(name, exact_cache):
    caller = Caller(SAMPLES[name], exact_cache)
    assert caller.ask(caller.sample.streamed) == caller.ask(caller.sample.streamed)
    assert caller.calls == 2
    assert BYPASSED[name] in caller.reason


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.status != 200])
def test_errors_pass_through_each_time(name, exact_cache):
    caller = Caller(SAMPLES[name], exact_cache)
    for _ in range(2):
        with pytest.raises((openai.APIStatusError, anthropic.APIStatusError)) as raised:
            caller.ask(False)
        assert (raised.value.status_code, raised.value.response.content) == (caller.sample.status, caller.sample.body)
    assert caller.calls == 2


@pytest.mark.parametrize("name", ["own_chat_stream", "own_messages_stream", "own_responses_stream"])
def test_a_stream_cut_at_any_event_is_never_stored(name, exact_cache):
    whole = SAMPLES[name]
    events = whole.body.split(b"\n\n")[:-1]
    for kept in range(1, len(events)):
        caller = Caller(whole._replace(body=b"\n\n".join([*events[:kept], b""])), exact_cache)
        with contextlib.suppress(RuntimeError):  # the Responses helper notices
            caller.ask(True)
        assert caller.calls == 1
    caller = Caller(whole, exact_cache)
    assert_replayed_in_both_forms(caller)
