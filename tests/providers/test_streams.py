import json
import random

import pytest

from askonce.providers import sse, streams
from askonce.providers.base import Event, MalformedError
from tests.providers.samples import (
    ANSWERED,
    CALL,
    CHAT,
    CHAT_EVENTS,
    MESSAGE_EVENTS,
    MESSAGES,
    RESPONSE_EVENTS,
    RESPONSES,
    RICH_RESPONSE,
    SAMPLES,
    STREAMS,
    USAGE,
    bare_request,
    chunk,
    chunks,
    completion,
    named,
    response,
)

OWN_STREAMS = [(CHAT, CHAT_EVENTS), (MESSAGES, MESSAGE_EVENTS), (RESPONSES, RESPONSE_EVENTS)]


def payloads(events):
    return [json.loads(event.data) for event in events if event.data != "[DONE]"]


def test_the_parser_follows_the_standard():
    body = b"\xef\xbb\xbfevent:a\n: hello\ndata:  x\ndata\nid: 3\n\nevent: lost\n\ndata: \xff\n\ndata: cut\n"
    events = sse.parse(body)
    assert events == [Event("a", " x\n"), Event(None, "\ufffd")]
    assert sse.parse(sse.encode(events)) == events


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_may_be_split_at_any_byte(name, ending):
    sample, chance = SAMPLES[name], random.Random(name)
    expected = sse.parse(sample.body)
    body = (b": waiting\n\n" + sample.body).replace(b"\n", ending)
    assert len(expected) == sample.body.count(b"\n\n")
    for longest in (1, 7, 300, 5000):
        parser, events, position = sse.Parser(), [], 0
        while position < len(body):
            piece = body[position : position + chance.randint(0, longest)]
            events += parser.feed(piece)
            position += len(piece)
        assert events == expected


@pytest.mark.parametrize("name", STREAMS)
def test_only_the_whole_stream_folds(name):
    api, events = SAMPLES[name].api, sse.parse(SAMPLES[name].body)
    assert api.fold(events).faithful
    assert [api.is_terminal(event) for event in events] == [False] * (len(events) - 1) + [api.has_terminal_event]
    for kept in range(len(events)):
        with pytest.raises(MalformedError):
            api.fold(events[:kept])


@pytest.mark.parametrize("name", ANSWERED)
def test_a_reply_survives_being_unfolded_and_folded(name):
    def without_nulls(value):
        pairs = lambda members: {name: member for name, member in members if member is not None}  # noqa: E731
        return json.loads(json.dumps(value), object_pairs_hook=pairs)

    api, reply = SAMPLES[name].api, SAMPLES[name].reply
    folded, faithful = api.fold(api.unfold(reply, "stream with usage"))
    assert faithful
    assert without_nulls(folded) == without_nulls(reply)


@pytest.mark.parametrize(("api", "events"), OWN_STREAMS)
@pytest.mark.parametrize("name", ["error", None])
def test_an_error_ends_a_stream_and_spoils_it(api, events, name):
    error = Event(name, '{"error": {"message": "overloaded"}}')
    assert api.is_terminal(error)
    with pytest.raises(MalformedError):
        api.fold([*events[:-1], error, events[-1]])


@pytest.mark.parametrize(("api", "events"), OWN_STREAMS)
def test_an_unknown_event_is_not_folded_faithfully(api, events):
    assert not api.fold([events[0], *named({"type": "novelty"}), *events[1:]]).faithful
    assert api.fold([events[0], *named({"type": "ping"}), *events[1:]]).faithful


def test_an_unknown_delta_is_replayed_only_as_recorded():
    events = chunks(chunk({"content": "Oslo", "videos": [{"url": "x"}]}, "stop"))
    assert not CHAT.fold(events).faithful
    with pytest.raises(MalformedError):
        CHAT.reframe(events, "stream with usage")
    novel = named({"type": "content_block_delta", "index": 0, "delta": {"type": "novel_delta"}})
    assert not MESSAGES.fold([*MESSAGE_EVENTS[:2], *novel, *MESSAGE_EVENTS[2:]]).faithful


def test_a_terminal_event_alone_does_not_make_an_answer():
    with pytest.raises(MalformedError):
        CHAT.fold(chunks(chunk({"content": "Oslo"}, "stop"), chunk({"content": "Os"}, index=1)))
    with pytest.raises(MalformedError):
        MESSAGES.fold([*MESSAGE_EVENTS[:-2], MESSAGE_EVENTS[-1]])


def test_responses_may_end_in_done_and_leave_the_output_unrepeated():
    ending = [*named({"type": "response.completed", "response": response(output=[])}), Event(None, "[DONE]")]
    assert RESPONSES.fold([*RESPONSE_EVENTS[:-1], *ending]) == RESPONSES.fold(RESPONSE_EVENTS)


def test_a_replayed_response_has_its_deltas():
    replayed = payloads(RESPONSES.unfold(RICH_RESPONSE, "stream"))
    assert [each["sequence_number"] for each in replayed] == list(range(len(replayed)))
    assert [(each["type"], each["delta"]) for each in replayed if "delta" in each] == [
        ("response.reasoning_summary_text.delta", "Not Tromsø"),
        ("response.output_text.delta", "Oslo"),
        ("response.function_call_arguments.delta", '{"city":"Oslo"}'),
    ]


def test_usage_is_streamed_only_when_asked_for():
    for events in (CHAT.unfold(completion(), "stream"), CHAT.reframe(CHAT_EVENTS, "stream")):
        assert all(each["choices"] and "usage" not in each for each in payloads(events))
    last = payloads(CHAT.unfold(completion(), "stream with usage"))[-1]
    assert (last["choices"], last["usage"]) == ([], USAGE)


def test_usage_that_was_never_reported_is_zero():
    events, zeros = chunks(chunk({"content": "Oslo"}, "stop")), dict.fromkeys(USAGE, 0)
    assert CHAT.fold(events).reply["usage"] == zeros
    assert payloads(CHAT.reframe(events, "stream with usage"))[-1]["usage"] == zeros
    assert CHAT.parse_reply(CHAT.fold(events).reply, bare_request(CHAT)).output_tokens is None


def test_what_compatible_servers_add_is_kept():
    thought = {"type": "reasoning.text", "index": 0, "format": "f"}
    events = chunks(
        {**chunk({"reasoning": "a", "reasoning_details": [{**thought, "text": "a"}]}), "provider": "p"},
        {**chunk({"reasoning": "b", "reasoning_details": [{**thought, "text": "b"}]}), "provider": "p", "created": 2},
        chunk({"role": "assistant", "content": "Oslo"}, "stop", stop_reason=7),
        {**chunk({}), "choices": [], "usage": USAGE, "timings": {"predicted_n": 4}},
    )
    expected = completion(reasoning="ab", reasoning_details=[{**thought, "text": "ab"}])
    expected["choices"][0]["stop_reason"] = 7
    assert CHAT.fold(events) == ({**expected, "provider": "p", "timings": {"predicted_n": 4}}, True)
    assert payloads(CHAT.reframe(events, "stream"))[-1]["timings"] == {"predicted_n": 4}


def test_two_calls_under_one_index_are_not_passed_off_as_one():
    calls = [chunk({"tool_calls": [{**CALL, "index": 0, "id": id}]}) for id in ("t1", "t2")]
    (choice,) = CHAT.fold(chunks(*calls, chunk({}, "tool_calls"))).reply["choices"]
    assert choice["message"]["tool_calls"] == [{**CALL, "id": id} for id in ("t1", "t2")]


def test_what_no_chunk_can_carry_is_not_unfolded():
    custom = {"id": "t1", "type": "custom", "custom": {"name": "sql", "input": "select 1"}}
    assert CHAT.unfold(completion(tool_calls=[custom]), "stream") is None
    assert CHAT.unfold(completion(audio={"id": "a1"}), "stream") is None


@pytest.mark.parametrize("content_type", streams.FORMATS)
def test_each_format_gives_its_events_back_wherever_the_chunks_are_cut(content_type):
    stream, events = streams.FORMATS[content_type], sse.parse(SAMPLES["own_messages_stream"].body)
    body = stream.encode(events)
    for size in (1, 7, len(body)):
        parser = stream.parser()
        read = [event for at in range(0, len(body), size) for event in parser.feed(body[at : at + size])]
        assert [event.data for event in read] == [event.data for event in events]
    assert stream.from_sse(stream.to_sse(body)) == body


def test_a_damaged_aws_frame_is_an_error():
    stream = streams.FORMATS[streams.AWS_EVENTS]
    frame = stream.encode([Event("ping", '{"type": "ping"}')])
    for at in range(len(frame)):
        damaged = frame[:at] + bytes([frame[at] ^ 1]) + frame[at + 1 :]
        assert [event.name for event in stream.parser().feed(damaged)] == ["error"]
