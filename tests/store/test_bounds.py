"""Eviction, disk space, permissions and counters."""

import os

import pytest

from askonce import InvalidInputError
from tests.store.helpers import assert_clean, by_meaning, fill, hashed_words, question

pytestmark = pytest.mark.both_stores


def test_max_entries_holds_even_when_lowered(open_cache):
    cache = open_cache(embedder=hashed_words, max_entries=10)
    fill(cache, 100)
    assert (cache.stats().entries, cache.stats().evictions) == (10, 90)
    assert open_cache(embedder=None, max_entries=3).set("m", "one more", "answer").evicted == 8
    assert_clean(cache)


def test_max_bytes_holds_and_an_entry_too_big_evicts_nothing(open_cache):
    cache = open_cache(embedder=None, max_bytes=10_000)
    for number in range(40):
        assert cache.entry(cache.set("m", question(number % 25), "é" * 70 * number).id)
        assert cache.stats().bytes_stored <= 10_000
    before = cache.entries()
    with pytest.raises(InvalidInputError, match="max_bytes"):
        cache.set("m", question(14), "x" * 10_000)
    assert cache.entries() == before


@pytest.mark.parametrize("reason", ["used", "costly", "small", "unexpired"])
def test_the_older_entry_is_kept_when_it_is_worth_more(open_cache, clock, reason):
    cache = open_cache(embedder=None, max_entries=2)
    kept = cache.set("m", "a", "x", tokens=5000 if reason == "costly" else 100).id
    loser = {"tokens": 9000, "ttl": 1} if reason == "unexpired" else {"tokens": 100}
    cache.set("m", "b", "x" * (9000 if reason == "small" else 1), **loser)
    if reason == "used":
        cache.get("m", "a")
    clock.advance(2)
    assert cache.set("m", "c", "x").evicted == 1
    assert cache.entry(kept)


def test_an_entry_popular_long_ago_goes_in_the_end(open_cache):
    cache = open_cache(embedder=None, max_entries=3)
    popular = cache.set("m", question("old"), "answer").id
    for _ in range(10):
        cache.get("m", question("old"))
    fill(cache, 6)
    assert cache.entry(popular)
    fill(cache, 60)
    assert cache.entry(popular) is None


@pytest.mark.parametrize("neighbour", [False, True])
@pytest.mark.sqlite_only
def test_clear_gives_disk_space_back(words_cache, store, neighbour):
    if neighbour:
        words_cache.set("m", question("kept"), "kept", namespace="other")
    for number in range(40):
        words_cache.set("m", question(number), " ".join(f"{number}{word:040}" for word in range(2000)))
    full = sum(path.stat().st_size for path in store.iterdir())
    assert words_cache.clear() == 40
    assert sum(path.stat().st_size for path in store.iterdir()) - 2**19 < 300_000 < full / 10  # beside the reserve
    assert by_meaning(words_cache, "kept", namespace="other") == ("kept" if neighbour else None)
    fill(words_cache, 1)
    assert (by_meaning(words_cache, 0), by_meaning(words_cache, 1)) == ("answer 0", None)


@pytest.mark.skipif(os.name != "posix", reason="permission bits are POSIX's")
@pytest.mark.sqlite_only
def test_only_the_owner_can_read_the_store(open_cache, store):
    umask = os.umask(0)
    try:
        fill(open_cache(embedder=hashed_words), 2)
    finally:
        os.umask(umask)
    paths = [store, *store.iterdir()]
    assert {".db", ".db-wal", ".index"} <= {path.suffix for path in paths}
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_stats_survive_a_restart(open_cache):
    cache = open_cache(embedder=hashed_words)
    id = cache.set("m", question(0), "answer", tokens=7).id
    cache.get("m", question(0))
    cache.get("m", "absent")
    by_meaning(cache, 0)
    cache.query(question(0))
    cache.close()
    reopened = open_cache(embedder=None)
    stats = reopened.stats()
    assert (stats.sets, stats.exact_hits, stats.semantic_hits, stats.misses, stats.query_hits) == (1, 1, 1, 1, 1)
    assert (stats.tokens_served, stats.tokens_estimated, stats.hit_rate) == (14, 0, 2 / 3)
    assert [(entry.id, entry.hit_count) for entry in stats.top_entries] == [(id, 2)]
    assert reopened.stats(namespace="other").hits == 0
