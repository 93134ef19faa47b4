import asyncio
import operator

import pytest

from askonce import AsyncCache
from tests.gateway.support import QUESTION, REWORDED, until
from tests.learning.support import OTHER, RESET, failing
from tests.support import fake_verifier


@pytest.fixture
def open_cache(open_cache):
    def open_one(real_judge=False, **settings):
        cache = open_cache(**settings)
        return cache if real_judge else fake_verifier(cache, unlike=[(RESET, OTHER)])

    return open_one


def audit(cache, fresh, stored=RESET):
    cache.set("m", QUESTION, stored)
    assert cache.get_or_compute("m", REWORDED, lambda: fresh) == fresh
    return cache.stats().audits


@pytest.mark.parametrize(
    ("stored", "fresh", "wrong"),
    [
        (RESET, "Go to Settings, pick Security, then use the link to reset it.", 0),
        (RESET, OTHER, 1),
        ("You can reset it in the app.", "You cannot reset it in the app.", 1),
        ("The link is valid for 10 minutes.", "The link is valid for 30 minutes.", 1),
    ],
)
def test_agreement(open_cache, stored, fresh, wrong):
    audits = audit(open_cache(real_judge=True, audit_rate=1), fresh, stored)
    assert (audits.compared, audits.wrong) == (1, wrong)
    assert audits.low <= audits.rate <= audits.high


@pytest.mark.parametrize(
    ("fresh", "wrong"), [('```json\n{"steps":2,"page":"security"}\n```', 0), ('{"page": "security", "steps": 3}', 1)]
)
def test_agreement_of_data(open_cache, fresh, wrong):
    """It is served for its own prompt only, so only shadow mode compares it."""
    cache = open_cache(mode="shadow")
    cache.set("m", QUESTION, '{"page": "security", "steps": 2}')
    cache.get_or_compute("m", QUESTION, lambda: fresh)
    compared = cache.stats().shadow.exact
    assert (compared.compared, compared.wrong) == (1, wrong)


def test_a_users_judge_decides(open_cache):
    assert audit(open_cache(audit_rate=1, judge=lambda one, other: True), OTHER).rate == 0


def test_a_judge_that_raises_costs_only_the_audit(open_cache):
    assert audit(open_cache(audit_rate=1, judge=lambda one, other: failing()), OTHER).compared == 0


@pytest.mark.both_stores
def test_a_disagreement_rejects_the_pairing(open_cache):
    cache = open_cache(audit_rate=1)
    audit(cache, OTHER)
    cache.invalidate(cache.lookup("m", REWORDED).entry.id)
    assert cache.lookup("m", REWORDED).refused_by == "rejected"


def test_a_failed_audit_serves_the_hit(open_cache):
    cache = open_cache(audit_rate=1)
    cache.set("m", QUESTION, RESET)
    assert cache.get_or_compute("m", REWORDED, failing) == RESET
    stats = cache.stats()
    assert (stats.semantic_hits, stats.misses, stats.audits.compared) == (1, 0, 0)


def test_a_failed_audit_does_not_fail_those_who_joined_it(open_cache, pool):
    cache, joined = open_cache(audit_rate=1), []
    cache.set("m", QUESTION, RESET)

    def fail_once_joined():
        joined.append(pool.submit(cache.get_or_compute, "m", REWORDED, failing))
        until(lambda: any(flight.followers for flight in cache._engine.flights.active.values()))
        failing()

    assert cache.get_or_compute("m", REWORDED, fail_once_joined) == RESET
    assert joined[0].result() == RESET


def test_async_audits(store):
    async def down():
        failing()

    async def changed():
        return OTHER

    async def run():
        async with AsyncCache(store, audit_rate=1) as cache:
            await cache.set("m", QUESTION, RESET)
            answers = [await cache.get_or_compute("m", REWORDED, compute) for compute in (down, changed)]
            return answers, (await cache.stats()).audits.wrong

    assert asyncio.run(run()) == ([RESET, OTHER], 1)


THINGS = "oven kettle carpet sofa bicycle keyboard fridge mattress toaster jacket helmet shower mirror tent".split()


def audit_each(cache, things, agree):
    for thing in things:
        cache.set("m", f"How do I clean my {thing}?", f"Wipe the {thing}.")
        fresh = f"Wipe the {thing}." if agree else f"Soak the {thing}."
        assert not cache.fetch("m", f"How can I clean my {thing}?", fresh.__str__).hit


@pytest.mark.both_stores
def test_it_tightens_and_recovers_across_restarts(open_cache, with_models, cli):
    settings = {"audit_rate": 1, "max_error": 0.2, "judge": operator.eq, "seed": 1}
    with open_cache(**settings) as cache:
        audit_each(cache, THINGS[:3], agree=False)
    assert "default  level 1 of 4" in cli("stats").stdout
    with open_cache(**settings) as cache:
        assert cache.stats().tightened == {"default": 1}
        assert "threshold 0.924" in cache.lookup("m", "Who wrote Emma?").reason
        assert "threshold 0.9994" in cache.lookup("m", "Who wrote Emma?", threshold=0.9994).reason
        audit_each(cache, THINGS[3:], agree=True)
    cache = open_cache(**settings)
    assert cache.stats().tightened == {}
    assert "threshold 0.92)" in cache.lookup("m", "Who wrote Emma?").reason


@pytest.mark.both_stores
def test_an_answer_that_changed_is_retired_across_restarts(open_cache):
    with open_cache(audit_rate=1) as cache:
        audit(cache, OTHER)
    for prompt in ("How should I reset my password?", "How may I reset my password?"):
        with open_cache() as cache:
            cache.invalidate(next(each.entry.id for each in cache.entries() if each.entry.response == OTHER))
            assert "a newer answer disagreed" in cache.fetch("m", prompt, lambda: OTHER).reason
    assert open_cache().lookup("m", QUESTION).entry.exact_only


@pytest.mark.both_stores
def test_stats_and_review_commands(open_cache, with_models, cli, cli_json):
    assert "Nothing to review" in cli("review").stderr
    with open_cache(audit_rate=1) as cache:
        audit(cache, OTHER + "\x1b[2J")
        assert cache.stats().audits.low < 0.2  # a judge that never erred would give 20.7%
    assert "1 of 1: 100.0% (95% interval " in cli("stats").stdout
    assert OTHER + "\\x1b[2J" in cli("review", "--outcome", "disagreed").stdout
    (review,) = cli_json("review")["reviews"]
    assert (review["asked"], review["stored"], review["answer"]) == (REWORDED, QUESTION, RESET)
    assert cli_json("review", "--outcome", "hit") == {"reviews": []}


@pytest.mark.both_stores
def test_shadow_mode_always_computes(open_cache, with_models, cli):
    with open_cache(mode="shadow") as cache:
        for prompt, fresh in ((QUESTION, RESET), (QUESTION, RESET), (REWORDED, OTHER)):
            assert cache.get_or_compute("m", prompt, fresh.__str__) == fresh
        assert cache.get_or_compute("m", "how do I reset my password", lambda: "x", skip_cache=True) == "x"
        assert [review.asked for review in cache.reviews()] == [REWORDED]
    shown = " ".join(cli("stats").stdout.split())
    for line in ("over 3 requests", "saved 2 (66.7%)", "exact hits 0 of 1", "semantic hits 1 of 1"):
        assert line in shown
