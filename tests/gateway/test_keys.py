import logging
import sqlite3
from contextlib import closing

import pytest

from askonce import StoreError
from demo.provider import Provider, vector_of
from tests.gateway.support import (
    APIS,
    KEY,
    PATHS,
    QUESTION,
    REWORDED,
    STATUS_ERRORS,
    body_of,
    stored_bytes,
    until,
    user,
)
from tests.learning.support import settle

END_USERS = [
    ("chat", lambda name: {"user": name}),
    ("responses", lambda name: {"safety_identifier": name}),
    ("messages", lambda name: {"metadata": {"user_id": name}}),
]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_repeated_call_stops_reaching_the_provider(caller, provider, clock, api, stream):
    miss = caller.ask(api=api, stream=stream)
    clock.advance(7)
    hit = caller.ask(api=api, stream=stream)
    assert miss.status.startswith("askonce; fwd=miss; fwd-status=200")
    assert (hit.status, hit.headers["age"], hit.text) == ("askonce; hit; ttl=86393", "7", "This is answer 1.")
    assert len(provider.requests) == 1
    [listed] = caller.cache.entries()
    assert (listed.entry.prompt, listed.entry.response) == (QUESTION, hit.text)
    assert listed.entry.id == hit.headers["x-askonce-entry"] == miss.headers["x-askonce-entry"]


def test_version_and_account_headers_are_in_the_key(caller):
    caller.ask(api="messages")
    for name in ("anthropic-version", "anthropic-beta", "anthropic-workspace-id", "openai-project", "api-key"):
        assert not caller.ask(api="messages", headers={name: "other"}).hit, name


def test_the_upstream_is_in_the_key(serve):
    serve().http.post(PATHS["chat"], json=body_of())
    with Provider() as other:
        serve(openai_upstream=f"{other.url}/v1").http.post(PATHS["chat"], json=body_of())
        assert len(other.requests) == 1


def test_provider_cache_markers_are_not_in_the_key(caller):
    block = {"type": "text", "text": QUESTION}
    caller.ask([user([block])], "messages")
    assert caller.ask([user([block | {"cache_control": {"type": "ephemeral"}}])], "messages").hit


@pytest.mark.parametrize(("api", "named"), END_USERS)
def test_end_users_are_kept_apart(caller, api, named):
    assert [caller.ask(api=api, **named(name)).hit for name in ("ann", "bob", "ann")] == [False, False, True]
    assert not caller.ask(api=api).hit


@pytest.mark.parametrize("setting", ["share_credentials", "share_end_users"])
def test_each_kind_of_sharing_is_its_own_setting(connect, setting):
    caller = connect(**{setting: True})
    caller.ask(user="ann")
    assert caller.ask(user="ann", key="sk-other").hit == (setting == "share_credentials")
    assert caller.ask(user="bob").hit == (setting == "share_end_users")


@pytest.mark.parametrize("settings", [{}, {"share_end_users": True}], ids=str)
def test_erasing_an_end_user_leaves_nothing_in_the_files(connect, provider, store, settings):
    caller = connect(models=True, **settings)
    provider.answer = str.upper
    caller.ask("Is zanzibarite a mineral?", user="ann@example.com", headers={"X-Askonce-Namespace": "other"})
    caller.ask("Where is zanzibarite mined?", stream=True, user="ann@example.com")
    caller.embed(["zanzibarite"], user="ann@example.com")
    caller.ask("Is quartzite a rock?", user="bob")
    if "mode" not in settings:  # or the comparing of answers may write a new index, of those that remain
        until(lambda: len(caller.cache.entries(namespace="*")) == 4)
        settle(caller.cache)
    assert len(caller.cache.invalidate(user="ann@example.com")) == 3
    assert not list(store.glob("vectors-*.index"))
    assert caller.ask("Is quartzite a rock?", user="bob").hit
    caller.close()
    kept = stored_bytes(store).lower()
    assert (b"quartzite" in kept, b"zanzibar" in kept, b"ann@" in kept) == (True, False, False)


def test_an_erasure_that_a_reader_holds_up_says_so_and_can_be_finished(caller, store, monkeypatch):
    monkeypatch.setattr("askonce.store.sqlite.connection.Connection.read_wait", 0.2)
    caller.ask("Is zanzibarite a mineral?", user="ann")
    until(caller.cache.entries)
    with closing(sqlite3.connect(store / "askonce.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM texts").fetchall()
        with pytest.raises(StoreError, match="erasure is not finished"):
            caller.cache.invalidate(user="ann")
        assert caller.cache.entries() == []
    assert caller.cache.invalidate(user="ann") == []
    assert b"zanzibar" not in stored_bytes(store).lower()


def test_an_answer_under_way_does_not_outlive_its_users_erasure(caller, provider, gate):
    provider.script(gates={2: gate})
    _, stream = caller.open(stream=True, user="ann")
    caller.cache.invalidate(user="ann")
    gate.set()
    assert "".join(caller.pieces(stream)) == "This is answer 1."
    assert caller.cache.entries() == []


def test_stats_name_the_field_that_splits_a_question(caller):
    for second in range(3):
        caller.ask(api="messages", system=f"It is 12:00:0{second}.")
    until(lambda: caller.cache.stats().splits == {"system": 2})


def test_credentials_are_never_stored_or_logged(caller, provider, store, caplog):
    caplog.set_level(logging.DEBUG, "askonce")
    provider.script(headers={"set-cookie": "session=hush-1"})
    caller.ask(headers={"api-key": "hush-2"}, api_key="hush-3")
    provider.script(401, chunks=[b'{"error": {"message": "bad key %s"}}' % KEY.encode()])
    with pytest.raises(STATUS_ERRORS):
        caller.ask("Another question")
    caller.close()
    kept = stored_bytes(store) + caplog.text.encode()
    assert (QUESTION.encode() in kept, KEY.encode() in kept, b"hush-" in kept) == (True, False, False)
    assert provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    "request_",
    [
        {"api": "responses", "conversation": "conv_0"},
        {"api": "responses", "tools": [{"type": "web_search"}]},
        {"question": "What time is it now?"},
        {"question": "Give me a random number"},
    ],
    ids=str,
)
def test_requests_whose_answers_change_bypass_the_cache(caller, request_):
    said = [caller.ask(**request_) for _ in range(2)]
    assert all("fwd=bypass" in each.status for each in said)
    assert (caller.cache.stats().entries, caller.cache.stats().bypasses) == (0, 2)


@pytest.mark.parametrize("way", ["proxy"])
@pytest.mark.parametrize(
    ("old", "new", "fields"),
    [
        (b"", b"", {"n": 2}),
        (b'"stop"', b'"length"', {"max_tokens": 4}),
        (
            b'"role"',
            b'"tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}], "role"',
            {},
        ),
    ],
    ids=["several choices", "cut by the limit", "calls a tool"],
)
def test_some_answers_match_exactly_only(connect, provider, old, new, fields):
    caller = connect(models=True)
    provider.script(edit=lambda chunk: chunk.replace(old, new))
    caller.ask(**fields)
    assert (caller.ask(**fields).hit, caller.ask(REWORDED, **fields).hit) == (True, False)


@pytest.mark.parametrize("way", ["proxy"])
def test_a_field_that_sets_a_verbatim_task_makes_matching_exact(caller):
    assert "only an exact match will do" in caller.ask(translation_options={"target_lang": "French"}).reason


def test_samples_are_kept_apart_and_each_repeats(caller):
    rounds = [[caller.ask(headers={"X-Askonce-Sample": str(n)}).text for n in range(3)] for _ in range(2)]
    assert (rounds[0], len(set(rounds[0]))) == (rounds[1], 3)


def test_embeddings_are_cached_by_input(caller, provider):
    caller.embed(["a", "b"])
    assert [item.embedding for item in caller.embed(["b", "c", "c", "a"]).data] == list(map(vector_of, "bcca"))
    assert caller.embed("c").data[0].embedding == vector_of("c")
    assert caller.embed([[1, 2]]).data[0].embedding == caller.embed([1, 2]).data[0].embedding
    assert len(caller.embed("a", dimensions=2).data[0].embedding) == 2
    assert [request.json["input"] for request in provider.requests] == [["a", "b"], ["c"], [[1, 2]], "a"]


def test_a_part_of_the_embeddings_is_never_passed_off_as_the_whole(caller, provider):
    caller.embed(["a"])
    provider.script(chunks=[b'{"data": []}'])
    with pytest.raises(STATUS_ERRORS, match="do not answer"):
        caller.embed(["a", "b"])
    assert len(caller.embed(["a", "b"]).data) == 2
