"""PostgreSQL's writers: unrelated ones run side by side, and cascades still hold."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from askonce import InvalidInputError
from askonce.store.sql import running_totals
from tests.gateway.support import until
from tests.store.helpers import assert_clean, by_meaning, fill, hashed_words, question, run_postgres


@pytest.fixture
def store(postgres_url):
    return postgres_url


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


@pytest.fixture
def uncommitted(pool, monkeypatch):
    """Runs a write up to its last step, and holds it there until the block ends."""
    settle, reached, released = running_totals.settle, threading.Event(), threading.Event()

    def pause_once(*arguments):
        if threading.current_thread().name != "askonce-index":  # which writes in the background meanwhile
            monkeypatch.setattr(running_totals, "settle", settle)
            reached.set()
            released.wait(30)
        return settle(*arguments)

    @contextmanager
    def hold(write):
        monkeypatch.setattr(running_totals, "settle", pause_once)
        running = pool.submit(write)
        try:
            assert reached.wait(30)
            yield running
        finally:
            released.set()
        running.result()

    return hold


def until_a_writer_waits(store):
    until(lambda: run_postgres(store, "SELECT 1 FROM pg_locks WHERE NOT granted"))


def test_a_write_overtakes_an_unrelated_one_which_is_still_indexed(words_cache, open_cache, uncommitted):
    fill(words_cache, 1)
    with uncommitted(partial(open_cache(embedder=None).set, "m", question("slow"), "slow")) as slow:
        words_cache.set("m", question("quick"), "quick")
        assert (by_meaning(words_cache, "quick"), by_meaning(words_cache, "slow")) == ("quick", None)
        assert not slow.done()
    assert by_meaning(words_cache, "slow") == "slow"


@pytest.mark.parametrize("change", ["invalidate", "replace"])
def test_a_cascade_waits_for_a_descendant_that_is_being_written(words_cache, store, pool, uncommitted, change):
    [root] = fill(words_cache, 1)
    child = words_cache.set("m", "child", "answer", derived_from=[root]).id
    with uncommitted(partial(words_cache.set, "m", "grandchild", "answer", derived_from=[child])):
        if change == "invalidate":
            cascade = pool.submit(words_cache.invalidate, root, cascade=True)
        else:
            cascade = pool.submit(words_cache.set, "m", question(0), "another answer")
        until_a_writer_waits(store)
    cascade.result()
    assert (words_cache.get("m", "child"), words_cache.get("m", "grandchild")) == (None, None)


def test_writers_that_count_on_the_same_room_stay_within_the_bound(open_cache, uncommitted):
    cache = open_cache(embedder=None, max_entries=3)
    fill(cache, 2)
    with uncommitted(partial(cache.set, "m", "slow", "answer")) as slow:
        assert cache.set("m", "quick", "answer").evicted == 0
    assert (slow.result().evicted, cache.stats().entries) == (1, 3)
    assert_clean(cache)


@pytest.mark.parametrize("max_entries", [1000, 12])
def test_no_answer_outlives_the_one_it_was_derived_from(open_cache, store, pool, max_entries):
    nodes = [open_cache(embedder=hashed_words, max_entries=max_entries) for _ in range(4)]
    long_prompt = "a shared task " * 200

    def work(seed):
        cache, chance, sets = nodes[seed], random.Random(seed), 0
        for turn in range(40):
            number, act = chance.randrange(16), chance.random()
            parent = cache.get("m", question(chance.randrange(number))) if number and act < 0.5 else None
            if act > 0.9 and (entry := cache.get("m", question(number))):
                cache.invalidate(entry.id, cascade=True)
                continue
            with suppress(InvalidInputError):  # the parent has just gone
                if 0.7 < act <= 0.9:
                    cache.set("m", long_prompt, "step", {"turn": number})
                else:
                    cache.set("m", question(number), f"{seed} {turn}", derived_from=[parent.id] if parent else [])
                sets += 1
            outdated = "SELECT child FROM lineage JOIN entries ON id = parent WHERE parent_digest != digest"
            assert cache._engine.store._database.rows(outdated) == []
        return sets

    assert sum(pool.map(work, range(4))) == nodes[0].stats().sets > 100
    assert run_postgres(store, "SELECT child FROM lineage WHERE parent LIKE 'gone-%'") == []
    assert nodes[0].stats().entries <= max_entries
    assert_clean(nodes[0])
