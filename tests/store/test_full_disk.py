"""A SQLite store on a small file system that is really full."""

import shutil
import sys
from contextlib import suppress

import pytest

from askonce import Cache, StoreError
from askonce.store.records import REQUEST_KIND, JournalRecord
from bench.load.callers import question
from bench.soak import faults
from tests.gateway.conftest import gateway_cache, provider, serve
from tests.gateway.support import until
from tests.operations.support import samples
from tests.store.helpers import assert_clean, hashed_words

__all__ = ["gateway_cache", "provider", "serve"]
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it mounts a tmpfs")
KEY = "1f" * 32


@pytest.fixture
def disk():
    with faults.small_disk(5) as made:
        if made.kind != "a tmpfs":
            pytest.skip("no right to mount a file system")
        yield made


@pytest.fixture
def store(disk):
    return disk.folder / "store"


def fill(cache, count, length=6000):
    """Until the disk is full, at most. Each entry is derived from the one before, in chains of four."""
    ids = []
    with suppress(StoreError):
        for number in range(count):
            options = {"derived_from": ids[-1:]} if number % 4 else {"tags": ["old"]}
            ids.append(cache.set("m", question(number), f"secret{number} {question(-number, length)}", **options).id)
            entry = cache.entry(ids[-1])
            body = f'{{"input": "{entry.prompt}", "output": "{entry.response[:3000]}"}}'.encode()
            cache.internal.engine.store.append_journal(JournalRecord(REQUEST_KIND, entry.owner, 2e9, (), body))
    return ids


WAYS_OUT = {
    "clear": lambda cache: cache.clear(),
    "tag": lambda cache: len(cache.invalidate(tag="old", cascade=True)),
    "words": lambda cache: len(cache.invalidate(containing="order")),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_a_store_that_has_filled_the_disk_can_be_emptied(open_cache, store, way):
    cache = open_cache(embedder=hashed_words)
    kept = cache.set("m", "Why?", "Because.", namespace="other").id
    ids = fill(cache, 10_000)
    assert 80 < len(ids) < 10_000
    assert WAYS_OUT[way](cache) == len(ids)
    assert (cache.entries(), cache.entry(kept, namespace="other").response) == ([], "Because.")
    assert b"secret1" not in (store / "askonce.db").read_bytes() or way == "tag"  # which leaves words in the index
    assert len(fill(cache, 50)) == 50
    assert_clean(cache)


def test_a_closed_store_opens_and_deletes_on_a_disk_that_another_program_filled(disk, store):
    with Cache(store, embedder=None) as cache:
        ids = fill(cache, 100)
    with disk.full([]):
        for id in ids[:3]:
            with Cache(store, embedder=None) as cache:
                assert cache.invalidate(id) == [id]
        with Cache(store, embedder=None) as cache:
            assert cache.clear() == 97
            assert len(fill(cache, 5)) == 5


def test_the_metrics_say_while_the_disk_is_full(disk, serve):
    proxy = serve(embedder=None)
    fill(proxy.cache, 100)
    assert samples(proxy.http.get("/metrics"))["store_up"] == 1
    with disk.full([]):
        assert len(fill(proxy.cache, 200)) < 200
        seen = samples(proxy.http.get("/metrics"))
        assert (seen["store_up"], seen["entries"] > 0) == (0, True)
        proxy.cache.clear()
        until(lambda: samples(proxy.http.get("/metrics"))["store_up"] == 1)


def test_encrypting_does_not_begin_without_room(disk, store):
    with Cache(store, embedder=None) as cache:
        fill(cache, 60)
    before = (store / "askonce.db").read_bytes()
    (ballast := disk.folder / "ballast").write_bytes(bytes(shutil.disk_usage(store).free - len(before)))
    with pytest.raises(StoreError, match=r"needs [\d.]+ MB of free disk"):
        Cache(store, embedder=None, encryption_key=KEY)
    assert (store / "askonce.db").read_bytes() == before
    ballast.unlink()
    with Cache(store, embedder=None, encryption_key=KEY) as cache:
        assert cache.stats().entries == 60
