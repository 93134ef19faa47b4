"""A verified rewording is remembered, for exactly as long as a new lookup would serve it."""

import numpy as np
import pytest

from askonce.engine import semantic
from askonce.gateway.replay import Replayer
from askonce.store.sqlite import flat_index
from tests.learning.support import CHANGED, NO_STORE, RESET, asks, by_verb, fill
from tests.support import fake_verifier

STORED, ASKED = "How do I cancel my plan?", "What is the way to cancel my plan?"
NEARER = "what is the way to cancel my plan"


def close(texts):
    """Texts with one verb have a cosine of about 0.97."""
    (vector,) = by_verb(texts)
    return [vector * np.pad([3.0] * 5, (0, 379), constant_values=1)]


@pytest.fixture
def judged(monkeypatch):
    """The stored prompts that have been put to the rules and the verifier."""
    calls, judge = [], semantic.Search.judge
    monkeypatch.setattr(
        semantic.Search, "judge", lambda self, entry, *a, **k: calls.append(entry.prompt) or judge(self, entry, *a, **k)
    )
    return calls


@pytest.fixture
def open_one(open_cache):
    return lambda **settings: fake_verifier(open_cache(embedder=close, **settings))


def remembered(cache, judged, **options):
    id = cache.set("m", STORED, RESET, **options).id
    first = cache.lookup("m", ASKED)
    judged.clear()
    for _ in range(2):  # the first repeat searches the index, and the second need not
        again = cache.lookup("m", ASKED)
        assert first.hit and (again.reason, again.response, again.kind) == (first.reason, RESET, "semantic")
    assert judged == []
    return id


@pytest.mark.both_stores
def test_it_outlasts_other_writes_and_is_counted_and_reviewed_each_time(open_one, judged, clock):
    cache, other = open_one(), open_one()
    remembered(cache, judged)
    other.set("m", "How do I renew my plan?", "Yes.")
    other.invalidate(other.set("m", "How do I pause my plan?", "No.").id)
    clock.advance(60)
    found = cache.lookup("m", ASKED)
    assert (found.entry.hit_count, found.entry.age, judged) == (4, 60, [])
    assert [(each.count, each.at) for each in cache.reviews("hit")] == [(4, clock())]
    assert cache.stats().semantic_hits == 4


def marked_wrong(cache, id):
    cache.lookup("m", ASKED)
    cache.mark(cache.reviews("hit")[0].id, "wrong")


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("change", "served"),
    [
        (lambda cache, id: cache.reject(id, ASKED), None),
        (marked_wrong, None),
        (lambda cache, id: cache.invalidate(id), None),
        (lambda cache, id: cache.internal.engine.store.mark_exact_only([id]), None),
        (lambda cache, id: cache.internal.engine.store.set_strikes(id, 1), None),
        (lambda cache, id: cache.correct(id, CHANGED), CHANGED),
        (lambda cache, id: cache.set("m", STORED, CHANGED), CHANGED),
        (lambda cache, id: cache.set("m", NEARER, CHANGED), CHANGED),
        (lambda cache, id: cache.set("m", ASKED, CHANGED), CHANGED),
    ],
    ids="rejected marked purged retired doubted corrected replaced nearer own".split(),
)
def test_what_another_process_does_counts_at_once(open_one, judged, change, served):
    cache = open_one()
    change(open_one(), remembered(cache, judged))
    assert cache.lookup("m", ASKED).response == served


def test_it_ends_with_the_approval_that_it_rested_on(open_cache):
    cache = fake_verifier(open_cache(embedder=close), score=0.01)
    cache.set("m", STORED, RESET)
    assert not cache.lookup("m", ASKED)
    cache.mark(id := cache.reviews("refused")[0].id, "right")
    assert cache.lookup("m", ASKED)
    cache.mark(id, None)
    assert not cache.lookup("m", ASKED)


def test_it_ends_with_the_entrys_lifetime(open_one, judged, clock):
    remembered(cache := open_one(), judged, ttl=10, stale_while_revalidate=100)
    clock.advance(10)
    assert not cache.lookup("m", ASKED)


def test_it_ends_when_a_source_changes(open_one, judged, project):
    (project / "plans.md").write_text("one")
    remembered(cache := open_one(), judged, sources=["plans.md"])
    (project / "plans.md").write_text("another")
    assert not cache.lookup("m", ASKED)


def test_it_holds_only_under_its_own_profile_and_error_rate(open_one, judged):
    cache = open_one(profiles={"default": {"max_error": 0.02}})
    remembered(cache, judged)
    assert not cache.lookup("m", ASKED, threshold=0.999) and not cache.lookup("m", ASKED, profile="exact")
    for _ in range(100):
        cache.internal.engine.error_rates.record("default", "default", "", agreed=False)
    assert not cache.lookup("m", ASKED)


def test_it_is_still_drawn_for_audits(open_one, judged):
    remembered(cache := open_one(audit_rate=1), judged)
    assert cache.get_or_compute("m", ASKED, lambda: CHANGED) == CHANGED


def test_through_the_proxy_it_is_audited_without_being_verified_again(open_desk, judged):
    desk = open_desk(embedder=close, audit_rate=0.3, seed=0)
    desk.ask(STORED)
    hits = 0
    while desk.ask(ASKED).hit and hits < 100:
        hits += 1
    assert 1 < hits < 100 and judged == [STORED] and desk.cache.stats().audits.compared == 1


def test_through_the_proxy_directives_and_callers_still_decide(open_desk, judged, clock):
    desk = open_desk(embedder=close)
    desk.ask(STORED, headers={"x-askonce-ttl": "100"})
    clock.advance(30)
    assert desk.would_hit(ASKED) and desk.would_hit(ASKED) and judged == [STORED]
    for directive in ("no-cache", "max-age=10", "min-fresh=1000000"):
        assert not desk.ask(ASKED, headers={"cache-control": f"no-store, {directive}"}).hit
        assert desk.would_hit(ASKED)
    assert not desk.ask(ASKED, key="sk-test-second-0123456789", headers=NO_STORE).hit


@pytest.mark.both_stores
def test_an_earned_hit_ends_with_its_group(desk, judged):
    desk.warm()
    assert desk.would_hit(asks(3))
    judged.clear()
    assert desk.would_hit(asks(3)) and judged == []
    served = desk.ask(asks(3), headers=NO_STORE).headers["x-askonce-entry"]
    desk.engine.store.mark_exact_only([next(id for n in range(3) if (id := desk.id_of(asks(n))) != served)])
    assert not desk.would_hit(asks(3))


def test_an_earned_hit_ends_where_the_other_members_do_not_suit_the_request(desk, monkeypatch):
    desk.warm()
    assert desk.would_hit(asks(3))
    served = desk.ask(asks(3), headers=NO_STORE).headers["x-askonce-entry"]
    unusable = Replayer.unusable
    monkeypatch.setattr(Replayer, "unusable", lambda self, entry: unusable(self, entry) if entry.id == served else "no")
    assert not desk.would_hit(asks(3))


def test_a_row_that_is_vouched_for_since_takes_its_place(open_one, judged, cli, project):
    remembered(cache := open_one(), judged)
    (project / "sheet.csv").write_text(f'question,answer\n{STORED},"{CHANGED}"\n')
    cli("import", "sheet.csv", "--vouched")
    assert cache.lookup("m", ASKED).response == CHANGED


def test_a_miss_far_from_any_group_searches_once(open_cache, monkeypatch):
    cache = fake_verifier(open_cache(embedder=by_verb, judge=lambda one, other: True))
    fill(cache, [asks(number) for number in range(3)], "Open Billing and choose End to cancel the plan.")
    fill(cache, [asks(0, "pause")], "Yes.")
    searches, nearest = [], flat_index.FlatIndex.nearest
    monkeypatch.setattr(flat_index.FlatIndex, "nearest", lambda *given: searches.append(1) or nearest(*given))
    assert not cache.lookup("m", asks(3, "pause")) and len(searches) == 1
    assert cache.lookup("m", asks(3))
