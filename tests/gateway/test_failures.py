import sqlite3
from contextlib import closing

import anthropic
import httpx2
import openai
import pytest

import askonce
from tests.gateway.support import APIS, BROKEN, KEY, PATHS, QUESTION, REWORDED, STATUS_ERRORS, body_of, until


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_provider_errors_arrive_as_they_came(caller, provider, api):
    for status in (429, 500, 529):
        provider.script(status, headers={"retry-after": "17", "x-should-retry": "true"}, chunks=[b"<h1>busy", b"</h1>"])
        with pytest.raises(STATUS_ERRORS) as raised:
            caller.ask(api=api, stream=status == 500)
        reply = raised.value.response
        assert (reply.status_code, reply.headers["retry-after"], reply.text) == (status, "17", "<h1>busy</h1>")
    provider.script(429, headers={"retry-after-ms": "1"})
    assert caller.ask(api=api, retries=1).text == "This is answer 5."


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_an_error_in_mid_stream_is_passed_on_and_not_stored(caller, provider, api):
    error = b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error", "message": "busy"}}\n\n'
    provider.script(edit=lambda chunk: error if b" answer" in chunk else chunk)
    with pytest.raises((openai.APIError, anthropic.APIError), match="busy"):
        caller.ask(api=api, stream=True)
    assert not caller.ask(api=api).hit


@pytest.mark.parametrize("api", APIS)
def test_dropped_connections_fail_the_call_and_store_nothing(caller, provider, api):
    for stream, sent in ((False, 0), (False, 1), (True, 0), (True, 4)):
        provider.script(stop_after=sent, drop=True)
        with pytest.raises(STATUS_ERRORS + BROKEN) as raised:
            caller.ask(api=api, stream=stream)
        assert getattr(raised.value, "status_code", 502) == 502
    assert caller.cache.entries() == []


@pytest.mark.parametrize("api", APIS)
def test_unreadable_replies_are_passed_on_byte_for_byte(serve, provider, api):
    proxy = serve()
    bodies = [
        b"",
        b"{",
        b"[]",
        b"{}",
        b"data: \xff{\n\ndata: 7\n\n",
        b"data: " + b"[" * 100_000 + b"\n\ndata: [DONE]\n\n",
    ]
    for body in bodies:
        provider.script(chunks=[body])
        assert proxy.http.post(PATHS[api], json=body_of(api, stream=body.startswith(b"data"))).content == body
    assert proxy.cache.entries() == []


def test_an_empty_answer_is_not_stored(caller, provider):
    provider.answer = lambda _: ""
    assert [caller.ask(api=api).text for api in APIS] == ["", "", ""]
    assert caller.cache.entries() == []


def test_a_store_locked_for_writing_still_serves_and_forwards(caller, store, caplog, monkeypatch):
    monkeypatch.setattr("askonce.store.sql.store._BRIEF_WAIT_SECONDS", 0.05)
    caller.ask()
    with closing(sqlite3.connect(store / "askonce.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert caller.ask().hit
        assert caller.ask("Another question", stream=True).text == "This is answer 2."
        until(lambda: "waiting to be stored" in caplog.text and "locked" in caplog.text)
    until(lambda: len(caller.cache.entries()) == 2)


def test_a_full_disk_forwards_and_logs_why(caller, provider, monkeypatch, caplog):
    pool = caller.cache._engine.store._database._pool
    borrow = pool.borrow

    def without_room():
        connection = borrow()
        connection.execute("PRAGMA max_page_count = 1")  # SQLite's own way to run out of disk
        return connection

    monkeypatch.setattr(pool, "borrow", without_room)
    provider.answer = lambda _: "x" * 200_000
    assert [len(caller.ask(stream=stream).text) for stream in (False, True)] == [200_000, 200_000]
    assert "disk is full" in caplog.text
    said = caller.ask()
    assert (said.status, "the write failed" in said.reason) == ("askonce; fwd=miss; fwd-status=200", True)
    assert "x-askonce-entry" not in said.headers


@pytest.mark.parametrize("table", ["entries", "invalidations", "state"])
def test_a_broken_store_forwards_without_telling_callers_its_path(caller, store, caplog, table):
    with closing(sqlite3.connect(store / "askonce.db")) as other:
        other.execute(f"DROP TABLE {table}")
    said = caller.ask(user="ann")
    assert (said.text, str(store) in said.reason) == ("This is answer 1.", False)
    assert len(caller.embed(["a", "b"]).data) == 2
    assert table in caplog.text


@pytest.mark.parametrize(
    "settings", [{}, {"mode": "record"}, {"share_credentials": True, "share_end_users": True}], ids=str
)
def test_a_closed_cache_forwards(connect, settings):
    caller = connect(**settings)
    caller.cache.close()
    assert caller.ask(user="ann").text == "This is answer 1."


def test_a_garbled_entry_is_not_served(caller, store):
    caller.ask()
    caller.embed(["a"])
    with closing(sqlite3.connect(store / "askonce.db")) as other, other:
        [table] = [
            name
            for name, sql in other.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")
            if "wire" in sql
        ]
        other.execute(f"UPDATE {table} SET wire = x'ff'")
    assert caller.ask().text == "This is answer 3."
    assert [len(caller.embed(inputs).data) for inputs in (["a"], ["a", "b"])] == [1, 2]


def test_a_missing_model_leaves_exact_caching(connect, tmp_path, caplog):
    (tmp_path / "empty").mkdir()
    caller = connect(embedder=str(tmp_path / "empty"))
    assert [caller.ask(question).hit for question in (QUESTION, QUESTION, REWORDED)] == [False, True, False]
    assert "is not available" in caplog.text


def test_an_embedder_that_fails_does_not_fail_the_call(connect):
    def embed(texts):
        return [[] if "password" in text else [1.0, 0.0] for text in texts]

    assert connect(embedder=embed, verifier=None).ask().text == "This is answer 1."


def test_wrapping_with_a_store_that_cannot_open_leaves_the_client_working(provider, store, caplog):
    store.write_text("not a folder")
    with askonce.wrap(openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY), store=store) as client:
        assert client.responses.create(**body_of("responses")).output_text == "This is answer 1."
    assert "will not be cached" in caplog.text


def test_a_wrapped_client_keeps_its_hooks_on_every_route(provider, store):
    seen = []
    http = httpx2.Client(event_hooks={"response": [lambda response: seen.append(response.read())]})
    plain = openai.OpenAI(base_url=f"{provider.url}/v1", api_key=KEY, http_client=http, max_retries=0)
    with askonce.wrap(plain, store=store, embedder=None) as client:
        assert client.responses.create(**body_of("responses")).output_text == "This is answer 1."
        assert client.models.list().data == []
    assert len(seen) == 3  # with askonce's own request for a local server's models
