import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from askonce import InvalidInputError

pytestmark = pytest.mark.both_stores


def test_concurrent_callers_share_one_computation(exact_cache):
    calls, together = [], threading.Barrier(8)

    def compute():
        calls.append(1)
        time.sleep(0.1)
        return "a"

    def ask(_):
        together.wait(10)
        return exact_cache.fetch("m", "q", compute)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ask, range(8)))
    assert [each.response for each in results] == ["a"] * 8
    assert (len(calls), sum(each.hit for each in results)) == (1, 7)


def test_an_exception_reaches_every_waiter_and_stores_nothing(exact_cache):
    together, error = threading.Barrier(4), RuntimeError("upstream")
    errors = [error]

    def compute():
        time.sleep(0.5)
        raise errors.pop()

    def ask():
        together.wait(10)
        return exact_cache.get_or_compute("m", "q", compute)

    with ThreadPoolExecutor(4) as pool:
        assert [future.exception() for future in [pool.submit(ask) for _ in range(4)]] == [error] * 4
    assert exact_cache.get_or_compute("m", "q", lambda: "second try") == "second try"


def test_a_stale_entry_is_served_while_one_refresh_runs(open_cache, clock):
    cache, calls, release = open_cache(embedder=None), [], threading.Event()

    def compute():
        calls.append(1)
        release.wait(10)
        return "new"

    cache.set("m", "q", "old", ttl=1, stale_while_revalidate=100)
    clock.advance(2)
    assert [cache.get_or_compute("m", "q", compute) for _ in range(3)] == ["old"] * 3
    release.set()
    cache.close()
    assert (open_cache().get("m", "q").response, len(calls)) == ("new", 1)


def test_a_failed_refresh_keeps_the_stale_entry(open_cache, clock, caplog):
    with open_cache(embedder=None) as cache:
        cache.set("m", "q", "old", ttl=1, stale_while_revalidate=100)
        clock.advance(2)
        assert cache.get_or_compute("m", "q", lambda: 1 / 0) == "old"
    assert "ZeroDivisionError" in caplog.text
    assert open_cache().get("m", "q").response == "old"


def test_skip_cache_neither_reads_nor_writes(exact_cache):
    exact_cache.set("m", "q", "old")
    assert exact_cache.get_or_compute("m", "q", lambda: "new", skip_cache=True) == "new"
    assert (exact_cache.stats().hits, exact_cache.stats().misses) == (0, 0)
    assert exact_cache.get("m", "q").response == "old"


@pytest.mark.parametrize(
    ("meanwhile", "stored"),
    [
        (lambda cache, id: cache.invalidate(id), False),
        (lambda cache, id: cache.invalidate(tag="t"), False),
        (lambda cache, id: cache.invalidate(model="m"), False),
        (lambda cache, id: cache.clear(), False),
        (lambda cache, id: cache.set("parent", "p", "changed"), False),
        (lambda cache, id: cache.invalidate(model="parent", cascade=True), False),
        (lambda cache, id: cache.invalidate(tag="other"), True),
        (lambda cache, id: cache.invalidate(id, namespace="other"), True),
        (lambda cache, id: cache.clear(namespace="other"), True),
    ],
)
def test_a_result_invalidated_while_computing_is_not_stored(exact_cache, open_cache, meanwhile, stored):
    id, parent = exact_cache.set("m", "q", "expired", ttl=0).id, exact_cache.set("parent", "p", "a").id

    def compute():
        meanwhile(open_cache(embedder=None), id)
        return "a"

    assert exact_cache.get_or_compute("m", "q", compute, tags=["t"], derived_from=[parent]) == "a"
    assert (exact_cache.get("m", "q") is not None) is stored


@pytest.mark.parametrize("case", ["changed", "changed back", "inherited"])
def test_a_result_whose_source_changed_while_computing_is_not_stored(exact_cache, project, case):
    file = project / "a.py"
    file.write_text("one")
    time.sleep(0.05)  # file times are too coarse to vouch for a file written just now
    parent = exact_cache.set("m", "p", "a", sources=["a.py"]).id

    def compute():
        file.write_text("two")
        if case == "changed back":
            file.write_text("one")
        return "about two"

    options = {"derived_from": [parent]} if case == "inherited" else {"sources": ["a.py"]}
    result = exact_cache.fetch("m", "q", compute, **options)
    file.write_text("one")
    assert exact_cache.get("m", "q") is None
    assert result.response == "about two"
    assert "a.py" in result.reason


def test_a_computation_may_ask_for_its_own_key(exact_cache):
    def outer():
        return exact_cache.get_or_compute("m", "q", lambda: "inner") + "!"

    assert exact_cache.get_or_compute("m", "q", outer) == "inner!"


@pytest.mark.sqlite_only
def test_a_locked_store_does_not_fail_the_call(exact_cache, store):
    with closing(sqlite3.connect(store / "askonce.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        result = exact_cache.fetch("m", "q", lambda: "a")
    assert result.response == "a"
    assert "not stored" in result.reason


@pytest.mark.sqlite_only
def test_a_broken_or_closed_store_does_not_fail_the_call(open_cache, store):
    cache = open_cache(embedder=None)
    with closing(sqlite3.connect(store / "askonce.db")) as other:
        other.execute("DROP TABLE texts")
    result = cache.fetch("m", "q", lambda: "a")
    assert result.response == "a"
    assert "the cache failed" in result.reason
    cache.close()
    assert cache.get_or_compute("m", "q", lambda: "b") == "b"


def test_memoize_keys_on_the_function_and_its_arguments(exact_cache):
    calls = []

    @exact_cache.memoize("m", ignore=["client"])
    def ask(client, prompt, tone="dry"):
        calls.append(tone)
        return f"{prompt} {tone}"

    @exact_cache.memoize("m", ignore=["client"])
    def other(client, prompt, tone="dry"):
        return "other"

    assert ask(object(), "q") == ask(object(), tone="dry", prompt="q") == "q dry"
    assert (ask(None, "q", "warm"), other(None, "q")) == ("q warm", "other")
    assert calls == ["dry", "warm"]
    with pytest.raises(InvalidInputError, match=r"'tone'.*ignore"):
        ask(None, "q", object())


def test_memoize_refuses_what_it_cannot_key_or_await(exact_cache):
    async def ask(prompt):
        return "a"

    with pytest.raises(InvalidInputError, match="AsyncCache"):
        exact_cache.memoize("m")(ask)
    with pytest.raises(InvalidInputError, match="named function"):
        exact_cache.memoize("m")(lambda prompt: "a")
