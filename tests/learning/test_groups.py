"""Which stored answers form a group, and what becomes of it."""

from itertools import count

import pytest

from askonce.core.keys import ALL_OWNERS
from tests.gateway.support import PATHS, body_of, until
from tests.learning.support import ANOTHER_KEY, CANCEL, CHANGED, PAUSE, asks, gist

pytestmark = pytest.mark.both_stores
LATER = asks(3)


def test_answers_are_compared_in_the_background_and_their_group_outlasts_a_restart(desk):
    for number in range(3):
        desk.proxy.http.post(PATHS["chat"], json=body_of(question=asks(number)))
        until(lambda number=number: desk.cache.stats().entries > number)
    until(lambda: desk.sizes() == [3])
    edges = desk.engine.store.edges(desk.id_of(asks(0)))
    assert {id for id, kind, *_ in edges if kind == "agrees"} == {desk.id_of(asks(1)), desk.id_of(asks(2))}
    desk.restart(judge=lambda one, other: None)
    assert desk.sizes() == [3]
    assert gist((said := desk.ask(LATER)).text) == CANCEL and said.hit


def test_a_group_stays_within_its_owner_and_scope(desk):
    desk.warm()
    for elsewhere in (
        {"key": ANOTHER_KEY},
        {"user": "customer-2"},
        {"headers": {"x-askonce-namespace": "other"}},
        {"model": "another"},
        {"system": "You speak for a gym."},
    ):
        assert not desk.ask(LATER, **elsewhere).hit, elsewhere
        assert desk.sizes() == [3] and not desk.would_hit(asks(4), **elsewhere), elsewhere
    assert desk.would_hit(asks(4))


def test_an_invalidated_answer_is_no_longer_evidence(desk):
    desk.warm()
    assert desk.would_hit(LATER)
    desk.cache.invalidate(desk.id_of(asks(0)))
    assert desk.sizes() == [2] and not desk.would_hit(LATER)
    desk.ask(asks(4))
    assert desk.sizes() == [3] and desk.would_hit(LATER)
    desk.cache.clear()
    assert desk.engine.store.groups(ALL_OWNERS, 0) == []


def test_a_corrected_answer_leaves_its_group_and_corrected_ones_form_another(desk):
    desk.warm()
    desk.cache.correct(desk.id_of(asks(0)), CHANGED)
    assert desk.sizes() == [2] and not desk.would_hit(LATER)
    for number in (1, 2):
        desk.cache.correct(desk.id_of(asks(number)), CHANGED)
    assert desk.ask(asks(0)).text == CHANGED
    said = desk.ask(LATER)
    assert (desk.sizes(), said.hit, said.text) == ([3], True, CHANGED)


def test_an_expired_answer_is_no_longer_evidence(desk, clock):
    desk.ask(asks(0))
    clock.advance(50_000)
    for number in (1, 2):
        desk.ask(asks(number))
    assert desk.would_hit(LATER)
    clock.advance(50_000)
    assert desk.sizes() == [2] and not desk.would_hit(LATER)


def test_an_evicted_answer_is_no_longer_evidence(open_desk):
    desk = open_desk(max_entries=3)
    desk.warm()
    assert desk.would_hit(LATER)
    desk.says = PAUSE
    desk.ask(asks(0, "pause"))
    assert desk.sizes() == [2] and not desk.would_hit(LATER)


def test_a_later_disagreement_splits_a_group(open_desk):
    """The first answer is vague enough to pass for the second and the third, and the fourth contradicts it."""
    vague, plain, exact = CANCEL, "End it under Billing to cancel.", CANCEL.replace("End", "Stop")
    desk = open_desk(judge=lambda *two: set(map(gist, two)) != {vague, exact}, embedder=None)
    desk.says = lambda question: vague
    desk.ask(asks(0))
    desk.says = plain
    for number in (1, 2):
        desk.ask(asks(number))
    assert desk.sizes() == [3]
    desk.says = lambda question: exact
    desk.ask(LATER, headers={"cache-control": "no-cache"})
    (group,) = desk.engine.store.groups(ALL_OWNERS, 0)
    assert set(desk.engine.store.members(group.number)) == {desk.id_of(asks(number)) for number in (1, 2, 3)}


def test_a_later_answer_that_no_member_agrees_with_puts_the_group_in_doubt(desk):
    desk.warm()
    desk.says = CHANGED
    desk.ask(LATER, headers={"cache-control": "no-cache"})
    desk.cache.invalidate(desk.id_of(LATER))
    assert "a newer answer disagreed" in desk.ask(asks(4)).reason


@pytest.mark.sqlite_only
@pytest.mark.parametrize(
    ("prefix", "answer"),
    [
        ("", "Yes, cancel."),
        ("", "I'm sorry, but I can't help with that request."),
        ("", "Sorry, please contact customer support."),
        ("For account A-4821{}: ", "Open Billing and choose End to cancel account A-4821{}."),
        ("I'm Priya. ", "Hi Priya, open Billing and choose End to cancel the plan."),
    ],
)
def test_short_generic_and_personal_answers_are_no_evidence(open_desk, prefix, answer):
    desk, numbers = open_desk(judge=lambda one, other: True), count()
    desk.says = lambda question: answer.format(next(numbers))
    for number in range(3):
        assert not desk.ask(prefix.format(number) + asks(number)).hit
    assert desk.sizes() == []
    assert not desk.would_hit(LATER)


@pytest.mark.sqlite_only
def test_a_judge_that_cannot_tell_makes_no_group(open_desk):
    desk = open_desk(judge=lambda one, other: None)
    desk.warm()
    assert desk.sizes() == [] and not desk.would_hit(LATER)
