"""A store written in the first format stays readable."""

import shutil

import pytest

from tests.store.helpers import assert_clean, by_meaning, hashed_words, question
from tests.store.write_fixture import FIXTURE, ODD_TEXT, PARAMS, SOURCE_NAME, SOURCE_TEXT


@pytest.fixture
def old(open_cache, store, project):
    shutil.copytree(FIXTURE, store)
    (project / SOURCE_NAME).write_bytes(SOURCE_TEXT)
    cache = open_cache(embedder=hashed_words)
    yield cache
    assert_clean(cache)


def test_entries_and_counters(old, clock):
    stats = old.stats()
    assert (stats.entries, stats.sets, stats.hits, stats.misses, stats.tokens_served) == (3, 4, 1, 1, 7)
    top = old.get("m", question("top"))
    assert (top.response, top.tags, top.ttl, top.hit_count, top.created_at) == ("top", ["t"], None, 2, clock.now)
    assert old.get("m", question("top"), namespace="other").response == "elsewhere"
    clock.advance(12)
    odd = old.get("other", question("top"), PARAMS)
    assert (odd.response, odd.params, odd.freshness) == (ODD_TEXT, PARAMS, "stale")


def test_search(old):
    assert by_meaning(old, "bottom") == "bottom"
    assert [match.entry.response for match in old.query("ERR_TLS_CERT_ALTNAME") if match.literal] == [ODD_TEXT]


def test_graph(old):
    top, bottom = (old.get("m", question(name)).id for name in ("top", "bottom"))
    assert [each.entry.response for each in old.related(top, "similar")] == [ODD_TEXT]
    assert old.invalidate(tag="t", cascade=True) == [top, bottom]


def test_inherited_sources(old, project):
    assert old.get("m", question("bottom"))
    (project / SOURCE_NAME).write_text("changed")
    assert SOURCE_NAME in old.lookup("m", question("bottom")).reason
    assert old.get("m", question("bottom")) is None
