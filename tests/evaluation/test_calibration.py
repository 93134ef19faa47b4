import pytest

from askonce.core.intervals import wilson
from askonce.evaluation.advice import advise
from askonce.evaluation.pairs import LabelledPair
from askonce.evaluation.sweep import THRESHOLDS, Outcome, Share, sweep

PREAMBLE = "I run a small bakery in a quiet town and we take most of our orders through the shop on our website. "
QUESTIONS = [
    ("How do I reset my password?", "how do i reset my password"),
    ("How do I reset my password?", "I forgot my password, how do I reset it?"),
    ("How do I change my email address?", "How can I update my email address?"),
    ("Where can I find my invoices?", "Where can I see my invoices?"),
    ("Cancel my subscription", "Pause my subscription"),
]


def test_wilson_matches_known_values():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson(0, 0) == (0, 1)


def test_the_sweep_agrees_with_lookup_at_every_threshold(cache):
    limited_by_shared_text = 0
    for number, (a, b) in enumerate([*QUESTIONS, *((PREAMBLE + a, PREAMBLE + b) for a, b in QUESTIONS)]):
        cache.set(f"m{number}", a, "answer")
        looked_up = [cache.lookup(f"m{number}", b, threshold=threshold) for threshold in THRESHOLDS]
        assert [each.hits for each in sweep(cache, [LabelledPair(a, b, True)])] == [each.hit for each in looked_up], b
        limited_by_shared_text += looked_up[0].hit and any(each.refused_by == "shared text" for each in looked_up)
    assert limited_by_shared_text


def outcomes(*counts):
    return [Outcome(0.8 + at / 20, Share(right, 2000), Share(wrong, 2000)) for at, (right, wrong) in enumerate(counts)]


def test_the_upper_bound_decides_and_not_the_rate():
    swept = outcomes((1000, 18), (600, 2), (300, 0))
    assert advise(swept, 0.02).chosen == swept[1]


@pytest.mark.parametrize(
    ("counts", "verdict", "needed"),
    [
        ([(189, 0)], "met", None),
        ([(188, 0)], "too-small", 189),
        ([(20, 1)], "too-small", 189),
        ([(900, 100), (1, 0)], "not-met", None),
        ([(5, 5)], "not-met", None),
        ([(0, 0)], "not-met", None),
    ],
)
def test_verdicts(counts, verdict, needed):
    advice = advise(outcomes(*counts), 0.02)
    assert (advice.verdict, advice.hits_needed) == (verdict, needed)


def test_a_sample_without_traps_supports_nothing():
    assert advise([Outcome(0.6, Share(999, 999), Share(0, 0))], 0.02).chosen is None
