"""A request header keeps requests apart unless it is known not to matter."""

import pytest

from tests.gateway.support import REWORDED, STATUS_ERRORS, stored_bytes, until

SEPARATE = """X-Target-Backend x-policy-id azureml-model-deployment X-User-Id X-OpenWebUI-User-Id X-Auth-Request-Email
    Accept-Language X-Session-Id route upstream Referer baggage ot-baggage-user""".split()
SHARE = """User-Agent X-Stainless-Retry-Count Idempotency-Key traceparent X-Request-ID x-ms-client-request-id
    X-B3-SpanId x-datadog-parent-id x-portkey-trace-id amz-sdk-invocation-id X-Server-Timeout Sec-Fetch-Mode""".split()


def test_an_unknown_header_separates_and_a_known_one_does_not(caller):
    caller.ask()
    for name in SEPARATE:
        assert [caller.ask(headers={name: value}).hit for value in "abaa"] == [False, False, True, True], name
    assert caller.ask(headers=dict.fromkeys(SHARE, "7") | {"Accept-Language": "*"}).hit


@pytest.mark.parametrize("way", ["wrapped"])
def test_an_origin_and_the_applications_own_baggage_separate(caller):
    caller.ask()
    sent = ["sentry-release=1, traceId=2", "user.id=ann,sentry-release=1", "sentry-release=2,user.id=ann", "user.id=bo"]
    assert [caller.ask(headers={"baggage": each}).hit for each in sent] == [True, False, True, False]
    assert [caller.ask(headers={"Origin": f"https://{each}.test"}).hit for each in "aba"] == [False, False, True]


@pytest.mark.parametrize("way", ["proxy"])
def test_it_separates_rewordings_and_embeddings_too(connect, provider):
    caller = connect(models=True)
    caller.ask(headers={"X-User-Id": "ann"})
    assert [caller.ask(REWORDED, headers={"X-User-Id": name}).hit for name in ("ann", "ben")] == [True, False]
    for backend in "aba":
        caller.embed("a parcel", extra_headers={"X-Target-Backend": backend})
    assert len(provider.requests) == 4


@pytest.mark.parametrize("way", ["wrapped"])
def test_a_virtual_host_separates(caller):
    assert [caller.ask(headers={"Host": host}).hit for host in ("a.test", "b.test", "a.test")] == [False, False, True]


@pytest.mark.parametrize("way", ["proxy"])
def test_ignore_headers_takes_patterns_but_never_an_api_key(connect):
    caller = connect(ignore_headers=["X-Job-*", "x-csrf-token", "authorization"], key_headers=["user-agent"])
    caller.ask()
    assert caller.ask(headers={"X-Job-Id": "1", "X-CSRF-Token": "2"}).hit
    assert not caller.ask(key="sk-other").hit
    assert not caller.ask(headers={"User-Agent": "other"}).hit


@pytest.mark.parametrize("way", ["proxy"])
def test_stats_name_the_headers_that_always_differ_and_keep_no_value(caller, store):
    names = ("x-job", "x-step", "x-nonce")
    for number in range(3):
        caller.ask(headers=dict.fromkeys(names, f"hush-{number}"))
    until(lambda: caller.cache.stats().splits == {f"header.{name}": 2 for name in names})
    caller.close()
    assert b"hush-" not in stored_bytes(store)


@pytest.mark.parametrize("way", ["proxy"])
def test_a_reply_that_varies_by_what_is_not_in_the_key_is_not_stored(connect, provider):
    caller = connect(ignore_headers=["via"])
    kept = {"*": False, "Origin, User-Agent": False, "Origin, Accept-Encoding, X-Policy, Authorization, Via": True}
    for number, (vary, is_stored) in enumerate(kept.items()):
        provider.script(headers={"vary": vary})
        assert ("Vary" not in caller.ask(seed=number).reason, caller.ask(seed=number).hit) == (is_stored, is_stored)


@pytest.mark.parametrize("way", ["wrapped"])
def test_a_recording_tells_headers_apart_and_one_without_them_still_replays(connect, tmp_path):
    where = {"recordings": tmp_path / "recordings"}

    def ask(caller, backend, *question):
        return caller.ask(*question, headers={"X-Target-Backend": backend}).text

    recording = connect(mode="record", **where)
    recorded = [recording.ask("What is a parcel?").text, ask(recording, "a"), ask(recording, "b")]
    for path in where["recordings"].glob("what-*"):
        path.write_text(path.read_text().replace('"version": 3', '"version": 1'))
    replay = connect(mode="replay", **where)
    assert [ask(replay, "a", "What is a parcel?"), ask(replay, "a"), ask(replay, "b")] == recorded
    assert len(set(recorded)) == 3
    with pytest.raises(STATUS_ERRORS, match="x-target-backend"):
        ask(replay, "c")
