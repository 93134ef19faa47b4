import itertools
import math

import pytest

from askonce import InvalidInputError

pytestmark = pytest.mark.both_stores


def test_params_are_compared_as_canonical_json(exact_cache):
    exact_cache.set("m", "q", "a", {"b": [1.0, {"y": 2, "x": None}], "a": True})
    assert exact_cache.get("m", "q", {"a": True, "b": (1, {"x": None, "y": 2})}).response == "a"
    assert exact_cache.set("m", "q", "a").id == exact_cache.set("m", "q", "a", {}).id


def test_every_part_of_the_key_counts(exact_cache):
    keys = [("m", "café", None), ("M", "café", None), ("m", "café ", None), ("m", "cafe\u0301", None)]
    keys += [("mc", "afé", None), *(("m", "café", {"t": value}) for value in (1, True, "1", [1], None))]
    for number, (model, prompt, params) in enumerate(keys):
        exact_cache.set(model, prompt, str(number), params)
    assert [exact_cache.get(*key).response for key in keys] == [str(number) for number in range(len(keys))]


def test_fresh_then_stale_then_gone_and_hits_renew_nothing(exact_cache, clock):
    exact_cache.set("m", "q", "a", ttl=10, stale_while_revalidate=5)
    seen = []
    for step in (9, 1, 4, 1):
        clock.advance(step)
        entry = exact_cache.get("m", "q")
        seen.append(entry and entry.freshness)
    assert seen == ["fresh", "stale", "stale", None]
    assert "expired" in exact_cache.lookup("m", "q").reason


def test_the_default_lifetime_is_a_day_and_none_is_for_ever(exact_cache, clock):
    exact_cache.set("m", "day", "a")
    exact_cache.set("m", "ever", "a", ttl=None)
    clock.advance(86_399)
    assert exact_cache.get("m", "day")
    clock.advance(1)
    assert exact_cache.get("m", "day") is None
    assert exact_cache.get("m", "ever").freshness == "fresh"


def test_setting_again_keeps_the_id_and_restarts_the_lifetime(exact_cache, clock):
    first = exact_cache.set("m", "q", "old", ttl=10)
    clock.advance(9)
    assert exact_cache.set("m", "q", "new", ttl=10).id == first.id
    clock.advance(9)
    assert exact_cache.get("m", "q").response == "new"


def test_namespaces_never_see_each_other(cache):
    theirs = cache.set("m", "How do I reset my password?", "See ERR_NO_LOGIN.", tags=["t"], namespace="other").id
    assert cache.get("m", "How do I reset my password?") is None
    assert not cache.lookup("m", "How can I reset my password?")
    assert cache.query("reset password ERR_NO_LOGIN") == cache.entries() == []
    assert cache.entry(theirs) is None
    assert cache.invalidate(theirs, True) == cache.invalidate(tag="t") == cache.invalidate(model="m") == []
    assert cache.clear() == cache.stats().sets == 0
    with pytest.raises(InvalidInputError):
        cache.related(theirs)
    with pytest.raises(InvalidInputError):
        cache.set("m", "q", "a", derived_from=[theirs])
    with pytest.raises(InvalidInputError):
        cache.clear(namespace="*")
    assert cache.set("m", "How do I reset my password?", "Mine.").linked_to == 0
    assert cache.entry(theirs, namespace="other").response == "See ERR_NO_LOGIN."


def nested(depth):
    value = {"leaf": 1}
    for _ in range(depth - 1):
        value = {"in": value}
    return value


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"model": ""}, "model"),
        ({"prompt": b"q"}, "prompt must be text"),
        ({"response": None}, "response must be text"),
        ({"params": []}, "params must be a mapping"),
        ({"params": {"t": [math.nan]}}, "NaN"),
        ({"params": {1: 2}}, "each key"),
        ({"params": {"t": {1}}}, "JSON values"),
        ({"params": nested(101)}, "100 deep"),
        ({"ttl": -1}, "ttl"),
        ({"ttl": math.nan}, "ttl"),
        ({"ttl": True}, "ttl"),
        ({"stale_while_revalidate": "5"}, "stale_while_revalidate"),
        ({"tags": "one"}, "tags must be a list"),
        ({"tags": itertools.repeat("t")}, "limit"),
        ({"tags": ["a\0b"]}, "tag"),
        ({"namespace": "a\0b"}, "namespace"),
        ({"model": "a\0b"}, "model"),
        ({"derived_from": ["nothing"]}, "unknown entry"),
        ({"sources": ["a\0b"]}, "sources"),
        ({"profile": "nope"}, "profile must be one of"),
        ({"tll": 5}, "did you mean 'ttl'"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(exact_cache, wrong, cause):
    with pytest.raises(InvalidInputError, match=cause):
        exact_cache.set(**{"model": "m", "prompt": "q", "response": "a"} | wrong)
    assert exact_cache.entries() == []


@pytest.mark.parametrize("field", ["prompt", "response"])
def test_the_size_limit_counts_bytes(exact_cache, field):
    with pytest.raises(InvalidInputError, match=f"{field} is over the limit of 32 MiB"):
        exact_cache.set(**{"model": "m", "prompt": "q", "response": "a", field: "é" * (2**24 + 1)})


def test_params_at_the_depth_limit_are_kept(exact_cache):
    exact_cache.set("m", "q", "a", nested(100))
    assert exact_cache.get("m", "q", nested(100)).params == nested(100)


@pytest.mark.parametrize("text", ["", " ", "a\0b", "x \ud800 y", '"a" AND (b* OR -c) NEAR/2 ^d:', "`\0\0`", "`\"'`"])
def test_odd_text_comes_back_as_it_went_in(cache, text):
    stored = cache.set("m", text, text, {text: text})
    entry = cache.lookup("m", text, {text: text}).entry
    assert (entry.prompt, entry.response, entry.params) == (text, text, {text: text})
    assert [match.entry.id for match in cache.query(text)] == ([stored.id] if text.strip() else [])
    assert cache.invalidate(stored.id) == [stored.id]


def test_params_that_python_finds_equal_keep_their_own_keys_however_often_they_are_asked(cache):
    params = {"n": 1}
    cache.set("m", "q", "one", params)
    assert cache.get("m", "q", params) and cache.get("m", "q", {"n": 1.0})
    params["n"] = True
    assert cache.get("m", "q", params) is None


def test_get_gives_the_entry_that_a_read_by_id_gives(exact_cache, monkeypatch):
    cache = exact_cache
    monkeypatch.setattr("askonce.store.counters.FLUSH_SECONDS", 600)  # a count is not seen while it is being written
    id = cache.set("m", "q" * 3000, "é", {"n": 1}, tags=["t"], ttl=5, stale_while_revalidate=2, tokens=7).id
    assert [cache.get("m", "q" * 3000, {"n": 1}).hit_count for _ in range(2)] == [1, 2]
    assert cache.get("m", "q" * 3000, {"n": 1}) == cache.entry(id)
