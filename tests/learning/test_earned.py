"""Which questions get a group's answer, and how those hits are audited."""

import pytest

from askonce.rules import evidence
from tests.learning.support import CANCEL, CHANGED, FRAMES, PAUSE, asks, gist
from tests.support import fake_verifier

LATER = asks(3)
FRESH = {"cache-control": "no-cache"}
MANY = [asks(number) for number in range(3, len(FRAMES))]


@pytest.mark.both_stores
def test_a_far_rewording_hits_once_enough_answers_agree(desk):
    answers = desk.warm(2)
    assert not desk.would_hit(LATER)
    answers.append(desk.ask(asks(2)).text)
    said = desk.ask(LATER)
    assert said.hit and said.text in answers and len(set(answers)) == 3
    assert "3 questions whose answers agree" in said.reason


def test_a_question_between_two_groups_gets_neither_answer(desk):
    desk.warm()
    desk.says = PAUSE
    desk.warm(verb="pause")
    assert [gist(desk.ask(asks(3, verb)).text) for verb in ("cancel", "pause")] == [CANCEL, PAUSE]
    desk.cache.invalidate(containing="pause")
    both = "Thinking over whether one would rather cancel, renew or upgrade it"
    assert not desk.would_hit(both)  # nearest to the group, but not well inside it
    desk.warm(verb="pause")
    assert not desk.would_hit(asks(4, "cancel and pause"))


def test_a_neighbour_with_another_answer_stands_in_the_way(desk):
    desk.says = "Yes, cancel."
    desk.ask(asks(7))
    desk.says = CANCEL
    desk.warm()
    assert desk.sizes() == [3] and not desk.would_hit(LATER)
    desk.cache.invalidate(desk.id_of(asks(7)))
    assert desk.would_hit(LATER)


def test_pause_does_not_get_the_cancel_groups_answer_before_any_pause_is_stored(open_desk):
    """With the real embedder, and a verifier that sees no difference."""
    desk = open_desk(embedder=None)
    desk.warm()
    assert desk.would_hit(LATER)
    assert [number for number in range(len(FRAMES)) if desk.would_hit(asks(number, "pause"))] == []


def test_the_verifier_may_object(desk):
    desk.warm()
    fake_verifier(desk.cache, score=0.01)
    assert not desk.would_hit(LATER)


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("cancel 2 seats of", "cancel 3 seats of"),
        ("cancel the move from savings to checking in", "cancel the move from checking to savings in"),
        ("cancel the Monday slot of", "cancel the Friday slot of"),
    ],
)
def test_a_guard_may_object_even_where_groups_are_trusted_most(open_desk, stored, asked):
    desk = open_desk(default_profile="faq")
    for number in range(3):
        desk.ask(asks(number, stored), headers=FRESH)
    assert desk.would_hit(asks(3, stored))
    assert not desk.would_hit(asks(3, asked))


def test_the_most_portable_answer_is_served(open_desk):
    desk = open_desk(judge=lambda one, other: True)
    for question, answer in {
        "Cancel plan, moving abroad": "Since you are moving abroad, open Billing and choose End to cancel the plan.",
        "Cancel plan, too pricey": "If it is too pricey, open Billing and choose End to cancel the plan.",
        asks(2): CANCEL,
    }.items():
        desk.says = answer
        assert not desk.ask(question).hit
    assert [(said.hit, gist(said.text)) for said in map(desk.ask, MANY[:4])] == [(True, CANCEL)] * 4


@pytest.mark.parametrize(("threshold", "hits"), [(0.9, False), (0.7, True)])
def test_a_threshold_that_was_given_is_a_floor(open_desk, threshold, hits):
    desk = open_desk(min_threshold=0.5)
    desk.warm()
    fake_verifier(desk.cache, score=0.7)  # too unsure for a pair, so that only the group can serve
    assert desk.would_hit(LATER, headers={"x-askonce-threshold": str(threshold)}) == hits
    for name in ("default", "faq"):
        desk.restart(default_profile=name, profiles={name: {"threshold": threshold}})
        fake_verifier(desk.cache, score=0.7)
        assert desk.would_hit(LATER) == hits


def test_strict_earns_nothing_and_faq_earns_sooner(desk):
    desk.warm(2)
    desk.restart(default_profile="faq")
    assert desk.would_hit(LATER)
    desk.restart(default_profile="default")
    assert not desk.would_hit(LATER, headers={"x-askonce-profile": "faq"})
    desk.ask(asks(2))
    assert desk.would_hit(LATER) and not desk.would_hit(LATER, headers={"x-askonce-profile": "strict"})
    desk.restart(default_profile="strict", profiles={"strict": {"neighbours": 2}})
    assert not desk.would_hit(LATER) and not desk.would_hit(LATER, headers={"x-askonce-profile": "default"})


def test_a_young_group_is_audited_more_and_that_counts_as_spend(open_desk):
    desk, priced = open_desk(audit_rate=None), {"model": "gpt-4o"}
    desk.warm(**priced)
    desk.engine.random.random = lambda: 0.05  # a draw that only a young group's share reaches
    said = [desk.ask(question, **priced) for question in MANY[:4]]
    assert [each.hit for each in said] == [False, False, True, True]
    stats = desk.cache.stats()
    assert (desk.sizes(), stats.audits.compared, stats.audits.wrong) == ([5], 2, 0)
    assert 0 < stats.spend.audits < stats.spend.with_askonce
    desk.engine.random.random = lambda: 0.001
    assert "drawn for an audit" in desk.ask(MANY[4], **priced).reason


@pytest.mark.both_stores
def test_an_answer_that_changed_is_retired(open_desk):
    desk = open_desk(audit_rate=1)
    desk.warm()
    desk.says = CHANGED
    for question in MANY[:3]:
        assert desk.sizes() == [3]
        assert "held back" in desk.ask(question).reason
        desk.cache.invalidate(desk.id_of(question))  # or the new answer would stand in the way of the next hit
        desk.restart(audit_rate=0)
    assert desk.sizes() == []
    assert "held back" not in (said := desk.ask(MANY[3])).reason and gist(said.text) == CHANGED


@pytest.mark.both_stores
def test_an_unreliable_scope_stops_and_starts_again(open_desk):
    desk, elsewhere = open_desk(audit_rate=1), {"model": "another"}
    desk.warm()
    desk.warm(**elsewhere)
    for verb in ("pause", "renew"):
        desk.says = f"Open Billing and choose Hold to {verb} the plan."
        desk.warm(verb=verb)
        desk.says = f"Write to the accounts team to {verb} the plan."
        assert "drawn for an audit" in desk.ask(asks(3, verb)).reason
    desk.says = CANCEL
    desk.restart(audit_rate=0)
    assert desk.ask(LATER, **elsewhere).hit
    checks = 0
    while not (said := desk.ask(LATER)).hit:
        assert evidence.UNRELIABLE in said.reason and (checks := checks + 1) < 50
        desk.cache.invalidate(desk.id_of(LATER))
    assert checks > 5
