"""Under load the cache sheds its own work, never the call. Gates stand in for slowness, so nothing here is timed."""

import asyncio
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from askonce import Cache
from askonce.core.budget import Budget
from askonce.core.results import Lookup
from askonce.engine import indexing, workers
from askonce.proxy.turns import Turns
from askonce.reading.layout import MAX_LENGTH
from bench import load
from bench.load.callers import body_of as stream_of
from bench.load.callers import burst, question
from tests.gateway.support import PATHS, QUESTION, REWORDED, body_of, until


class Embedder:
    """Texts about passwords get one vector, and all others another. It stands still while `running` is clear."""

    __qualname__ = "Embedder"

    def __init__(self):
        self.running, self.threads = threading.Event(), set()
        self.running.set()

    def __call__(self, texts):
        self.threads.add(threading.current_thread())
        assert self.running.wait(30)
        return [[1.0, 0.0] if "password" in text else [0.0, 1.0] for text in texts]


@pytest.fixture
def embedder():
    embedder = Embedder()
    yield embedder
    embedder.running.set()


def post(proxy, text, **headers):
    return proxy.http.post(PATHS["chat"], json=body_of(question=text), headers=headers, timeout=20)


def is_cached(proxy, text):
    return post(proxy, text, **{"cache-control": "only-if-cached", "x-askonce-profile": "exact"}).is_success


def test_a_lookup_that_runs_out_of_time_is_a_counted_miss(connect, embedder):
    caller = connect(embedder=embedder, verifier=None, match_timeout=0.05)
    caller.ask("What comes first?")
    embedder.running.clear()
    said = caller.ask()
    assert (said.text, "matching took too long" in said.reason) == ("This is answer 2.", True)
    assert caller.ask().hit
    embedder.running.set()
    stats = caller.cache.stats()
    assert (stats.misses, stats.exact_hits) == (2, 1)
    assert stats.exact_only["matching took too long"] >= 1


def test_the_library_has_no_time_limit(open_cache, embedder):
    cache = open_cache(embedder=embedder, verifier=None, match_timeout=1e-9)
    cache.get_or_compute("m", QUESTION, lambda: "first")
    assert cache.get_or_compute("m", REWORDED, lambda: "second") == "first"
    assert cache.lookup("m", REWORDED).kind == "semantic"


def test_a_caller_finds_its_own_write_before_the_background_has_embedded_it(connect, embedder, monkeypatch):
    caller = connect(embedder=embedder, verifier=None)
    monkeypatch.setattr(caller.cache._engine.indexer, "wake", lambda also=(): None)
    caller.ask(stream=True)
    assert caller.ask(REWORDED).status.endswith("detail=semantic")


def test_the_backlog_outlives_the_process(serve, embedder):
    first = serve()
    post(first, QUESTION)
    first.close()
    assert post(serve(embedder=embedder, verifier=None), REWORDED).headers["cache-status"].endswith("detail=semantic")


def test_a_burst_is_answered_and_stored_while_the_model_stands_still(serve, embedder):
    proxy = serve(embedder=embedder, verifier=None, match_timeout=1)
    post(proxy, QUESTION)
    embedder.running.clear()
    texts = [question(number, 10_000) for number in range(40)]
    with ThreadPoolExecutor(len(texts)) as callers:
        replies = callers.map(lambda text: post(proxy, text), texts)
        assert post(proxy, QUESTION).headers["cache-status"].startswith("askonce; hit")
        assert proxy.http.get("/healthz").is_success
        assert [reply.status_code for reply in replies] == [200] * len(texts)
    until(lambda: proxy.cache._engine.store.totals().entries == 1 + len(texts), 30)
    assert len(embedder.threads) < len(texts) / 2
    embedder.running.set()


def test_a_call_goes_on_at_once_if_lookups_are_queueing_and_those_are_still_completed(serve, embedder, monkeypatch):
    monkeypatch.setattr(workers, "MAX_LOOKUPS", 8)
    monkeypatch.setattr(workers, "_NETWORK_THREADS", 2)
    proxy = serve(embedder=embedder, verifier=None, match_timeout=None)
    post(proxy, QUESTION)
    embedder.running.clear()
    with ThreadPoolExecutor(8) as callers:
        waiting = []
        for number in range(8):
            waiting.append(callers.submit(post, proxy, question(number)))
            until(lambda: len(proxy.cache._engine.workers.lookups) == len(waiting))
        for number in range(8, 11):
            assert "too many requests came at once" in post(proxy, question(number)).headers["x-askonce-reason"]
        embedder.running.set()
    assert not any("nothing was matched" in each.result().headers["x-askonce-reason"] for each in waiting)


def test_a_queue_of_lookups_is_as_long_as_their_pace_allows_and_shorter_once_it_has_overflowed(monkeypatch):
    monkeypatch.setattr(workers, "now", count(step=0.03).__next__)  # so each lookup takes that long
    monkeypatch.setattr(workers, "OVERLOAD_SECONDS", 600)
    monkeypatch.setattr(Budget, "left", 2)
    queue, found = workers.LookupQueue(1), Lookup(False, "")

    def admitted_of_a_burst():
        gate = threading.Event()
        outcomes = [queue.submit(lambda: gate.wait(30) and found, 0, Budget(2)) for _ in range(40)]
        gate.set()
        return sum(each.result() is found for each in outcomes)

    for _ in range(100):
        queue.submit(lambda: found, 0, Budget(2)).result()
    assert [admitted_of_a_burst() for _ in range(3)] == [7, 2, 2]
    queue.close()


def test_no_lookup_is_admitted_to_wait_behind_those_that_a_crowd_gave_up(monkeypatch):
    monkeypatch.setattr(workers, "_CROWD_SECONDS", 0)
    monkeypatch.setattr(Budget, "left", 0.1)
    queue, began, gate = workers.LookupQueue(1), threading.Event(), threading.Event()
    stuck = queue.submit(lambda: began.set() or gate.wait(30), 0, Budget(1))
    assert began.wait(30)
    queue.note_crowd()
    was_turned_away = queue.submit(lambda: Lookup(False, ""), 0, Budget(1)).done()
    gate.set()
    assert (stuck.result(), was_turned_away) == (None, True)
    until(lambda: not len(queue))


def test_a_lookup_that_exits_its_thread_ends_and_frees_its_place():
    queue = workers.LookupQueue(1)
    assert "SystemExit" in str(queue.submit(sys.exit, 0, Budget(None)).exception(5))
    assert len(queue) == 0


def test_answers_are_not_compared_while_lookups_need_the_cores(open_cache, embedder, monkeypatch):
    monkeypatch.setattr(indexing, "_MAX_PAUSE_SECONDS", 600)
    cache, asked, compared = open_cache(embedder=embedder, verifier=None), [], threading.Event()
    monkeypatch.setattr(workers.LookupQueue, "busy", property(lambda self: asked.append(1) or True))
    cache.internal.engine.indexer.wake(then=compared.set)
    until(lambda: len(asked) > 1)
    assert not compared.is_set()
    monkeypatch.setattr(workers.LookupQueue, "busy", False)
    assert compared.wait(30)


def test_a_full_queue_of_writes_drops_the_answer_and_says_so(serve, store, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WRITE_BYTES", 1)
    proxy = serve()
    until(lambda: "stored" in post(proxy, QUESTION, **{"cache-control": "no-cache"}).headers["cache-status"])
    until(lambda: not len(proxy.cache._engine.workers.writes))
    with closing(sqlite3.connect(store / "askonce.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        waiting, dropped = post(proxy, "What is first?"), post(proxy, "What is second?")
    assert waiting.headers["cache-status"].endswith("detail=storing")
    assert dropped.headers["cache-status"] == "askonce; fwd=miss; fwd-status=200"
    assert "too many answers were waiting" in dropped.headers["x-askonce-reason"]
    until(lambda: is_cached(proxy, "What is first?"))


def test_a_very_long_prompt_is_matched_exactly_only(serve, embedder):
    proxy, text = serve(embedder=embedder, verifier=None), "word " * (MAX_LENGTH // 4)
    assert "only an exact match will do, since it holds over" in post(proxy, text).headers["x-askonce-reason"]
    until(lambda: is_cached(proxy, text))


def test_a_repeated_hit_sees_time_pass_and_other_writers(serve, store, clock):
    proxy = serve()

    def age_of_hit():
        return [post(proxy, QUESTION, **{"x-askonce-ttl": "10"}).headers.get("age") for _ in range(4)]

    assert age_of_hit() == [None, "0", "0", "0"]
    clock.advance(3)
    assert age_of_hit() == ["3"] * 4
    assert proxy.cache.stats().exact_hits == 7
    with Cache(store, operator=True, embedder=None) as other:
        other.clear()
    assert age_of_hit() == [None, "0", "0", "0"]
    clock.advance(11)
    assert age_of_hit() == [None, "0", "0", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark's server is watched through /proc")
def test_calls_wait_for_a_descriptor_and_hold_none_for_the_cache(monkeypatch):
    """Sixty streams need 120 descriptors, beside the server's own."""
    monkeypatch.setenv("ASKONCE_EMBEDDER", "off")
    monkeypatch.setenv("ASKONCE_VERIFIER", "off")
    monkeypatch.setenv("ASKONCE_RERANKER", "off")
    bodies = [stream_of(question(number)) for number in range(60)]
    with load.stand_in() as upstream, load.started(upstream, descriptors=120) as (url, _):
        assert [each.reply[:300] for each in burst(url, bodies) if not each.ok] == []
        until(lambda: all(each.hit for each in burst(url, bodies, {"cache-control": "only-if-cached"})))


@pytest.mark.parametrize(("wait", "crowded"), [(0, True), (600, False)])
async def test_a_call_that_waits_long_for_its_turn_reports_a_crowd(wait, crowded):
    reports = []
    turns = Turns(4, lambda: reports.append(1), wait)
    await asyncio.gather(turns.take(), turns.take())
    assert bool(reports) == crowded
