import pytest

from tests.gateway.support import APIS, REWORDED, STATUS_ERRORS


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_recording_matches_exactly_and_keeps_everything(connect, provider, clock):
    caller = connect(mode="record", models=True, ttl=10, max_entries=2)
    provider.script(edit=lambda chunk: chunk.replace(b"end_turn", b"refusal"))
    requests = [{"api": "messages"}, {}, {"question": REWORDED}, {"question": "What time is it now?"}]
    assert not any(caller.ask(**request, headers={"X-Askonce-TTL": "1"}).hit for request in requests)
    clock.advance(10**8)
    caller = connect(mode="record")
    assert all(caller.ask(**request, key="sk-other").hit for request in requests)


def test_a_refusal_is_not_kept_outside_a_recording(caller, provider):
    provider.script(edit=lambda chunk: chunk.replace(b"end_turn", b"refusal"))
    assert [caller.ask(api="messages").hit for _ in range(2)] == [False, False]


def test_replay_needs_no_key_network_model_or_write(connect, provider, store):
    recorder = connect(mode="record")
    recorded = [recorder.ask(api=api, user="ann").text for api in APIS]
    vector = recorder.embed(["a"]).data[0].embedding
    recorder.close()
    before = files(store)
    for path in (*store.iterdir(), store):
        path.chmod(0o500)
    try:
        player = connect(mode="replay", models=True)
        for stream in (False, True):
            assert [player.ask(api=api, stream=stream, key="none", user="ann").text for api in APIS] == recorded
        assert player.embed("a").data[0].embedding == vector
        player.close()
        assert player.cache._engine.models.missing() == ["embedder", "verifier"]
        assert (files(store), len(provider.requests)) == (before, 4)
    finally:
        store.chmod(0o700)


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_replay_miss_names_the_differing_field_and_is_not_retried(connect, provider, api):
    recorder = connect(mode="record")
    recorder.ask(api=api, seed=1)
    recorder.close()
    player = connect(mode="replay")
    for request, field in (({"seed": 2}, "seed"), ({"seed": 1, "question": REWORDED}, "messages.0..content")):
        with pytest.raises(STATUS_ERRORS, match=f"differs in: {field} ") as raised:
            player.ask(api=api, retries=2, **request)
        assert raised.value.response.request.headers["x-stainless-retry-count"] == "0"
    with pytest.raises(STATUS_ERRORS, match="not in the recording"):
        player.embed(["a"])
    with pytest.raises(STATUS_ERRORS, match="nothing is forwarded"):
        player.wait(player.client(api).models.list())
    assert len(provider.requests) == 1


def test_closing_waits_until_a_large_batch_is_recorded(connect):
    recorder, inputs = connect(mode="record"), [f"item {number}" for number in range(2000)]
    recorder.embed(inputs)
    recorder.close()
    assert len(connect(mode="replay").embed(inputs).data) == 2000
