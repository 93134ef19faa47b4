"""A large purge: what it costs, and the answers that are under way meanwhile."""

import json
from unittest.mock import Mock

import pytest

from askonce.core.keys import ALL_OWNERS
from askonce.store.records import REQUEST_KIND, JournalRecord
from askonce.store.sql import invalidation, quotes
from tests.gateway.conftest import gateway_cache, provider, serve
from tests.gateway.support import until
from tests.store.helpers import fill, question

__all__ = ["gateway_cache", "provider", "serve"]
pytestmark = pytest.mark.both_stores


def test_a_purge_takes_as_many_statements_for_many_entries_as_for_few(words_cache, monkeypatch):
    with words_cache.internal.engine.store._database.connection() as connection:
        kind = type(connection)

    def statements(count):
        fill(words_cache, count)
        ran, execute = [], kind.execute
        with monkeypatch.context() as patch:
            patch.setattr(kind, "execute", lambda *given: ran.append(given[1]) or execute(*given))
            assert len(words_cache.invalidate(model="m", cascade=True)) == count
        return len(ran)

    assert statements(60) <= statements(3) + 3


def test_deleting_one_entry_parses_only_the_history_that_may_quote_it(exact_cache, clock, monkeypatch):
    entry, store = exact_cache.entry(fill(exact_cache, 1)[0]), exact_cache.internal.engine.store
    for number in range(20):
        body = json.dumps({"input": question(number)}).encode()
        store.append_journal(JournalRecord(REQUEST_KIND, entry.owner, clock(), (), body))
    monkeypatch.setattr(quotes, "_TEXT", parser := Mock(wraps=quotes._TEXT))
    exact_cache.invalidate(entry.id)
    assert (parser.findall.call_count, len(list(store.read_journal(ALL_OWNERS, REQUEST_KIND, clock())))) == (1, 19)


def test_a_purge_costs_only_the_answers_that_it_covers(exact_cache, clock, monkeypatch):
    monkeypatch.setattr(invalidation, "LOG_LENGTH", 5)

    def compute():
        exact_cache.invalidate(tag="old")
        return "new"

    for prompt, kept in (("unrelated", True), (question(7), False)):
        for number in range(10):
            exact_cache.set("m", question(number), "old", tags=["old"], ttl=1)
        clock.advance(2)
        exact_cache.get_or_compute("m", prompt, compute)
        assert (exact_cache.get("m", prompt) is not None) == kept


def test_answers_that_wait_for_another_node_are_kept(serve, open_cache, clock, caplog, monkeypatch):
    monkeypatch.setattr("askonce.store.sql.store._BRIEF_WAIT_SECONDS", 0.05)
    proxy, other = serve(embedder=None), open_cache(embedder=None)
    body = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Why is the sky blue?"}]}
    with other.internal.engine.store._database.writing():
        assert "storing" in proxy.http.post("/v1/chat/completions", json=body).headers["cache-status"]
        assert proxy.cache.get_or_compute("m", "Why?", lambda: "Because.") == "Because."
        until(lambda: "waiting to be stored" in caplog.text)
        clock.advance(40)
    until(lambda: other.get("m", "Why?") and other.internal.engine.store.totals().entries == 2)
    assert proxy.http.post("/v1/chat/completions", json=body).headers["age"] == "40"
