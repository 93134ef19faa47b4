import pytest

from askonce.core.keys import OwnerFilter
from askonce.prefix import history
from tests.gateway.support import KEY, stored_bytes, until

SYSTEM = "zebrafinch instructions"  # an entry keeps only a hash of this, so only the history can hold it


@pytest.fixture
def way():
    return "wrapped"


def ask(caller, question, api="messages", **fields):
    calls = caller.cache.stats().spend.calls
    caller.ask(question, api, **fields)
    until(lambda: caller.cache.stats().spend.calls > calls)


def kept(caller, clock):
    logged = history.recent(caller.cache._engine.store, OwnerFilter(None, None), clock())
    return [each.request["messages"][0]["content"] for each in logged]


@pytest.mark.both_stores
def test_the_oldest_go_when_it_is_full(connect, clock):
    caller = connect(history_bytes=6000)
    for question in "abc":
        ask(caller, question, system="x" * 2000)
    ask(caller, "too large", system="x" * 7000)
    assert kept(caller, clock) == ["b", "c"]


def test_old_requests_are_hidden_and_then_deleted(connect, clock, store):
    caller = connect(history_seconds=60)
    ask(caller, "old", system=SYSTEM)
    until(lambda: kept(caller, clock) == ["old"])
    clock.advance(61)
    assert kept(caller, clock) == []
    ask(caller, "new")
    caller.close()
    assert SYSTEM.encode() not in stored_bytes(store)


@pytest.mark.parametrize(
    ("remove", "left"), [(lambda cache: cache.clear(), []), (lambda cache: cache.invalidate(user="u1"), ["theirs"])]
)
def test_clear_and_erasure_remove_it(caller, clock, store, remove, left):
    ask(caller, "mine", system=SYSTEM, metadata={"user_id": "u1"})
    ask(caller, "theirs", metadata={"user_id": "u2"})
    until(lambda: kept(caller, clock) == ["mine", "theirs"])
    remove(caller.cache)
    assert kept(caller, clock) == left
    caller.close()
    assert SYSTEM.encode() not in stored_bytes(store)


@pytest.mark.parametrize(("settings", "held"), [({}, True), ({"history": False}, False)])
def test_it_can_be_off(connect, store, settings, held):
    caller = connect(**settings)
    ask(caller, "Why?", system=SYSTEM)
    caller.close()
    assert (SYSTEM.encode() in stored_bytes(store)) == held


def test_it_holds_no_credential(caller, store):
    tool = {"type": "mcp", "server_label": SYSTEM, "server_url": "http://127.0.0.1/hush", "authorization": "hush"}
    ask(caller, "Why?", "responses", tools=[tool | {"headers": {"x-key": "hush"}}], api_key="hush")
    ask(caller, "Why?", mcp_servers=[{"authorization_token": "hush"}], headers={"x-secret": "hush"})
    caller.close()
    stored = stored_bytes(store)
    assert (SYSTEM.encode() in stored, b"hush" in stored, KEY.encode() in stored) == (True, False, False)


@pytest.mark.parametrize("way", ["proxy", "wrapped"])
@pytest.mark.parametrize("how", [{"skipCache": True}, {"headers": {"cache-control": "no-store"}}])
def test_a_private_request_is_counted_and_leaves_no_text(connect, provider, store, how):
    caller = connect(compress=True, breakpoints=True, fan_out=True)
    provider.answer = lambda _: "A zebrafinch is a bird."
    ask(caller, "What is a zebrafinch?", system=SYSTEM, **how)
    ask(caller, "What is a zebrafinch?", "chat", stream=True, **how)
    caller.close()
    assert b"zebrafinch" not in stored_bytes(store)


def test_it_holds_only_what_should_store_has_passed(connect, provider, clock, store):
    caller = connect(should_store=lambda prompt, answer: "zebrafinch" not in prompt + answer)
    ask(caller, "What is a zebrafinch?")
    ask(caller, "What is my zebrafinch doing right now?")  # it is never stored, so `should_store` is not asked
    ask(caller, "Why?")
    until(lambda: kept(caller, clock) == ["Why?"])
    caller.close()
    assert b"zebrafinch" not in stored_bytes(store)


def test_no_reply_and_no_write_waits_for_the_count_of_differing_fields(caller, gate, monkeypatch):
    store, searching = caller.cache._engine.store, []
    monkeypatch.setattr(store, "search_words", lambda *_: (searching.append(True), gate.wait(), [])[2])
    assert all("stored" in caller.ask(f"Why {number}?").status for number in range(2))
    until(lambda: searching)
