"""A person's word, through the proxy: each miss stores its own answer, and in words of its own."""

from itertools import product

import pytest

from askonce.core.keys import ALL_OWNERS
from askonce.engine import verdicts
from tests.gateway.support import KEY
from tests.learning.support import ANOTHER_KEY, CANCEL, CHANGED, THIRD_KEY, asks, gist
from tests.support import fake_verifier

pytestmark = pytest.mark.both_stores
STORED, ASKED, SIMILAR = (f"How {verb} I cancel my plan?" for verb in ("do", "can", "should"))
CHANGES = [{"system": "Today is 4 May 2027."}, {"max_tokens": 200}]
BEFORE = {"system": "Today is 3 May 2027.", "max_tokens": 100}


@pytest.fixture
def desk(open_desk):
    return open_desk(embedder=None)


def mark(desk, outcome, verdict, **options):
    id = desk.cache.reviews(outcome, namespace="*")[0].id
    desk.cache.mark(id, verdict, namespace="*", **options)
    return id


def audit(desk, **options):
    """The stored answer, which an audit's fresh one disagrees with."""
    stored = desk.ask(STORED, **options).text
    desk.restart(audit_rate=1)
    desk.says = CHANGED
    assert "drawn for an audit" in desk.ask(ASKED, **options).reason
    return stored


def test_same_question_outranks_the_refused_prompts_own_entry_until_it_is_undone(desk):
    fake_verifier(desk.cache, score=0.01)
    stored, own = desk.ask(STORED).text, desk.ask(ASKED).text
    assert desk.ask(ASKED).text == own != stored
    review = mark(desk, "refused", "right")
    assert [desk.ask(each).text for each in (ASKED, ASKED.lower())] == [stored] * 2
    assert not desk.would_hit(SIMILAR)
    desk.cache.mark(review, None, namespace="*")
    assert desk.ask(ASKED).text == own


def test_right_on_an_audit_takes_the_overruled_answer_out_of_service(desk):
    stored = audit(desk)
    assert gist(desk.ask(ASKED).text) == CHANGED
    review = mark(desk, "disagreed", "right")
    assert [desk.ask(ASKED).text for _ in range(2)] == [stored] * 2  # though every other hit is audited
    desk.restart(audit_rate=0)
    assert [desk.ask(each).text for each in (ASKED.lower(), "How could I cancel my plan?", SIMILAR)] == [stored] * 3
    desk.cache.mark(review, None, namespace="*")
    assert gist(desk.ask(ASKED).text) == CHANGED
    desk.cache.invalidate(desk.id_of(ASKED))
    assert "reported as wrong" in desk.ask(ASKED).reason


def test_an_overruled_answer_is_no_evidence(open_desk):
    desk = open_desk()
    desk.warm()
    desk.restart(audit_rate=1)
    desk.says = CHANGED
    for number in (3, 4):
        desk.ask(asks(number), headers={"cache-control": "no-cache"} if number == 4 else {})
    assert desk.sizes() == [3, 2]
    mark(desk, "disagreed", "right")
    assert desk.sizes() == [3]


def test_rejecting_an_answer_for_all_callers_withholds_that_answer_alone(desk):
    desk.ask(STORED, key=ANOTHER_KEY)
    desk.ask(STORED)
    desk.says = CHANGED
    right = desk.ask(STORED, key=THIRD_KEY).text
    desk.restart(mode="shadow")
    desk.ask(STORED)
    desk.restart(mode="live")
    mark(desk, "disagreed", "wrong", all_callers=True)
    assert [desk.would_hit(STORED, key=key) for key in (KEY, ANOTHER_KEY)] == [False, False]
    assert [desk.ask(each, key=THIRD_KEY).text for each in (STORED, ASKED)] == [right] * 2

    later = {"key": "sk-test-later-0123456789"}
    desk.says = CANCEL
    assert [desk.ask(each, **later).hit for each in (STORED, STORED)] == [False, False]
    desk.says = CHANGED
    assert [desk.ask(each, **later).hit for each in (STORED, STORED)] == [False, True]


def test_rejecting_an_audited_answer_for_all_callers_reaches_its_other_wordings(desk):
    desk.ask(ASKED, key=ANOTHER_KEY)
    audit(desk)
    desk.restart(audit_rate=0)
    mark(desk, "disagreed", "wrong", all_callers=True)
    assert not desk.would_hit(ASKED, key=ANOTHER_KEY)
    assert gist((said := desk.ask(ASKED)).text) == CHANGED and said.hit
    desk.says = CANCEL
    desk.ask(STORED, key=THIRD_KEY)
    assert not desk.would_hit(ASKED, key=THIRD_KEY) and desk.would_hit(SIMILAR, key=THIRD_KEY)


def test_a_rejected_hit_is_not_served_from_another_member_of_its_group(open_desk):
    desk = open_desk()
    desk.warm()
    assert desk.ask(asks(3)).hit
    mark(desk, "hit", "wrong")
    assert not desk.would_hit(asks(3)) and desk.would_hit(asks(4))
    desk.warm(**BEFORE)
    assert not desk.would_hit(asks(3), **BEFORE) and desk.would_hit(asks(4), **BEFORE)


@pytest.mark.parametrize("rejected_by", ["a verdict on a hit", "a verdict on an audit", "the application"])
@pytest.mark.sqlite_only
def test_a_rejection_outlasts_a_change_of_date_or_length(desk, rejected_by, clock):
    if rejected_by == "a verdict on an audit":
        audit(desk, **BEFORE)
        mark(desk, "disagreed", "wrong")
        desk.restart(audit_rate=0)
    else:
        assert [desk.ask(each, **BEFORE).hit for each in (STORED, ASKED)] == [False, True]
        if rejected_by == "the application":
            desk.cache.reject(desk.id_of(STORED), ASKED, namespace="*")
        else:
            mark(desk, "hit", "wrong")
    clock.advance(2 * 86_400)
    desk.says = CANCEL
    for key, change in product((KEY, ANOTHER_KEY), CHANGES):
        assert not desk.ask(STORED, key=key, **BEFORE | change).hit
        assert desk.would_hit(SIMILAR, key=key, **BEFORE | change)
        assert desk.would_hit(ASKED, key=key, **BEFORE | change) == (key != KEY)


def test_a_verdict_on_an_outdated_answer_is_not_exported_as_one_on_the_questions(desk):
    audit(desk)
    mark(desk, "disagreed", "wrong")
    assert verdicts.pairs(desk.engine, ALL_OWNERS) == {}

    desk.restart(audit_rate=0)
    desk.says = CANCEL
    assert [desk.ask(each, key=ANOTHER_KEY).hit for each in (STORED, SIMILAR)] == [False, True]
    mark(desk, "hit", "wrong")
    assert verdicts.pairs(desk.engine, ALL_OWNERS) == {(STORED, SIMILAR): False}
    desk.cache.correct(desk.cache.reviews("hit", namespace="*")[0].entry_id, CHANGED, namespace="*")
    assert verdicts.pairs(desk.engine, ALL_OWNERS) == {}
