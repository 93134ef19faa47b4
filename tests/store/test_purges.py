"""A large purge: what it costs, and the answers that are under way meanwhile."""

import json
from unittest.mock import Mock

import pytest

from askonce.core.keys import ALL_OWNERS
from askonce.store.records import REQUEST_KIND, JournalRecord
from askonce.store.sql import invalidation, quotes, verdicts
from tests.gateway.conftest import gateway_cache, provider, serve
from tests.gateway.support import until
from tests.store.helpers import by_meaning, fill, hashed_words, question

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


@pytest.mark.parametrize(("narrowed", "kept"), [({}, False), ({"model": "m"}, False), ({"model": "other"}, True)])
def test_a_purge_by_words_voids_an_answer_that_it_cannot_read_yet(exact_cache, narrowed, kept):
    def compute():
        exact_cache.invalidate(containing="Zennor", dry_run=True)
        exact_cache.invalidate(containing="Zennor", **narrowed)
        return "The keeper lives in Zennor."

    exact_cache.get_or_compute("m", "Where does the keeper live?", compute)
    assert (exact_cache.get("m", "Where does the keeper live?") is not None) == kept


@pytest.mark.parametrize("way", ["words", "clear"])
def test_a_hit_that_is_served_during_a_long_purge_leaves_no_text(open_cache, clock, monkeypatch, way):
    monkeypatch.setattr("askonce.store.counters.FLUSH_SECONDS", 600)
    server, operator = open_cache(embedder=hashed_words), open_cache(embedder=None)
    server.set("m", question(1), "The keeper lives in Zennor.")
    assert by_meaning(server, 1)
    assert len(server.reviews()) == 1
    module, name = (quotes, "delete_holding") if way == "words" else (verdicts, "erase")
    last_part = getattr(module, name)

    def slowly(*arguments):
        clock.advance(1)
        assert server.lookup("m", question(1) + "!").hit
        clock.advance(1)
        last_part(*arguments)

    monkeypatch.setattr(module, name, slowly)
    operator.invalidate(containing="Zennor") if way == "words" else operator.clear()
    assert server.reviews() == []


def test_what_a_hit_adds_is_written_after_a_long_purge_without_another_call(open_cache, caplog, monkeypatch):
    monkeypatch.setattr("askonce.store.counters.FLUSH_SECONDS", 0.01)
    caplog.set_level("DEBUG", "askonce")
    server, operator = open_cache(embedder=None), open_cache(embedder=None)
    id = server.set("m", "Why?", "Because.").id
    with operator.internal.engine.store._database.writing():
        assert server.get_or_compute("m", "Why?", str, tags=["late"]) == "Because."
        until(lambda: "counters not written" in caplog.text)
    until(lambda: operator.invalidate(tag="late", dry_run=True) == [id], 3)
