"""One store under several threads and processes."""

import itertools
import multiprocessing
import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.store.helpers import PROCESSES, assert_clean, by_meaning, fill, finish, open_words, question, start

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def write_until_killed(store, name, pipe):
    cache, parents = open_words(store), []
    for number in itertools.count():
        parents = [cache.set("m", question(f"{name}x{number}"), f"{number} " * 200, derived_from=parents).id]
        pipe.send(number)


def test_kill_9_loses_no_acknowledged_set(store):
    acknowledged = []
    for round_, writes in enumerate([1, 30, 60]):
        writers = []
        for name in (f"{round_}a", f"{round_}b", f"{round_}c"):
            ours, theirs = PROCESSES.Pipe(duplex=False)
            writers.append((name, ours, start(write_until_killed, store, name, theirs)))
            theirs.close()
        for name, pipe, process in writers:
            try:
                acknowledged += [(name, pipe.recv()) for _ in range(writes)]
            finally:
                process.kill()
                process.join()
            with pipe, pytest.raises(EOFError):
                while True:
                    acknowledged.append((name, pipe.recv()))
    with open_words(store) as cache:
        for name, number in acknowledged:
            assert cache.get("m", question(f"{name}x{number}")).response == f"{number} " * 200
        for name, number in acknowledged[:: len(acknowledged) // 100]:
            assert by_meaning(cache, f"{name}x{number}") == f"{number} " * 200
        assert_clean(cache)


def create_and_meet(stores, name, names, barrier):
    for store in stores:
        barrier.wait(30)
        with open_words(store) as cache:
            cache.set("m", question(name), name)
            barrier.wait(30)
            assert [by_meaning(cache, other) for other in names] == list(names)


def test_many_processes_create_one_store_at_once_and_see_each_other(tmp_path):
    stores, names = [tmp_path / f"store{number}" for number in range(8)], "uvwxyz"
    barrier = PROCESSES.Barrier(len(names))
    finish(*[start(create_and_meet, stores, name, names, barrier) for name in names])
    for store in stores:
        with open_words(store) as cache:
            assert (cache.stats().entries, cache.stats().semantic_hits) == (6, 36)
            assert_clean(cache)


def replace_everything(store):
    with open_words(store) as cache:
        cache.clear()
        cache.set("m", question("new"), "new")


@pytest.mark.both_stores
def test_an_open_cache_follows_a_clear_by_another_process(words_cache, store, clock):
    clock.now = 0  # the other process keeps real time
    fill(words_cache, 80)
    finish(start(replace_everything, store))
    assert (by_meaning(words_cache, 1), by_meaning(words_cache, "new")) == (None, "new")


@pytest.mark.both_stores
def test_threads_see_each_other_and_every_hit_is_counted(words_cache):
    barrier = threading.Barrier(4)

    def work(thread):
        for number in range(25):
            words_cache.set("m", question(f"{thread}x{number}"), f"{thread} {number}")
            barrier.wait(30)
            other = (thread + 1) % 4
            assert by_meaning(words_cache, f"{other}x{number}") == f"{other} {number}"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (words_cache.stats().sets, words_cache.stats().semantic_hits) == (100, 100)


def test_stats_never_lag_while_another_thread_writes(words_cache):
    fill(words_cache, 1)
    with keep_writing(words_cache):
        for hits in range(1, 100):
            words_cache.get("m", question(0))
            assert words_cache.stats().hits == hits


@contextmanager
def keep_writing(cache):
    stop = threading.Event()

    def write():
        while not stop.wait(0.0001):
            cache.set("m", "busy", "word " * 20_000)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            stop.set()
        writer.result()


def use_inherited(cache, name):
    assert by_meaning(cache, 0) == "answer 0"
    cache.set("m", question(name), "from the child")
    cache.close()


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.both_stores
def test_a_child_forked_while_another_thread_writes_can_use_the_cache(words_cache):
    fill(words_cache, 1)
    with keep_writing(words_cache):
        for child in range(8):
            words_cache.get("m", question(0))  # pending at the fork, and to be counted once
            process = start(use_inherited, words_cache, f"c{child}", context=multiprocessing.get_context("fork"))
            finish(process, patience=10)
    assert (words_cache.stats().exact_hits, words_cache.stats().semantic_hits) == (8, 8)
    assert {by_meaning(words_cache, f"c{child}") for child in range(8)} == {"from the child"}


def hold_write_lock(store, pipe):
    with closing(sqlite3.connect(store / "askonce.db", isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        pipe.send("held")
        pipe.recv()


def test_reads_go_on_while_another_process_holds_the_write_lock(words_cache, open_cache, store):
    first, _ = fill(words_cache, 2)
    ours, theirs = PROCESSES.Pipe()
    holder = start(hold_write_lock, store, theirs)
    assert ours.poll(30)
    assert words_cache.get("m", question(0)).id == first
    assert by_meaning(words_cache, 1) == "answer 1"
    assert words_cache.query(question(0))[0].entry.id == first
    assert (len(words_cache.entries()), words_cache.stats().hits) == (2, 2)
    assert open_cache(embedder=None).entry(first).response == "answer 0"
    ours.send("release")
    finish(holder)
    words_cache.close()
    assert open_cache(embedder=None).stats().hits == 2
