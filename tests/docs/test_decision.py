"""The examples in the manual's tables of matching are decided as printed."""

import re

import pytest

from askonce import Cache
from tests.docs.manual import ROOT, rows, section

PAGE = ROOT / "docs/matching.md"
ANSWER = "Our help pages explain that step by step."


@pytest.fixture
def cache():
    with Cache() as opened:
        yield opened


def refusals(cache, stored, asked, answer):
    return [check.name for check in cache.explain(stored, asked, answer=answer).checks if not check.passed]


@pytest.mark.parametrize(("asked", "by_default", "by_paraphrase"), rows(section(PAGE, "Which rewordings hit")))
def test_rewordings_hit_under_the_profiles_shown(cache, asked, by_default, by_paraphrase):
    cache.set("model", "How do I reset my password?", ANSWER)
    found = [cache.lookup("model", asked, profile=name) for name in ("default", "paraphrase")]
    assert ["hit" if each.hit else "miss" for each in found] == [by_default, by_paraphrase]


@pytest.mark.parametrize(("stored", "answer", "asked", "check"), rows(section(PAGE, "The answer must hold")))
def test_an_answer_is_refused_by_the_check_shown(cache, stored, answer, asked, check):
    refused = refusals(cache, stored, asked, answer)
    assert refused == [] if check == "nothing" else check in refused


@pytest.mark.parametrize(("guard", "stored", "asked"), rows(section(ROOT / "docs/reference/checks.md", "Differences")))
def test_a_guard_refuses_its_pair(cache, guard, stored, asked):
    assert guard in refusals(cache, stored, asked, ANSWER)


@pytest.mark.parametrize(
    ("prompt", "fate"),
    [(prompt, fate) for reply, fate in rows(section(PAGE, "What is kept")) for prompt in re.findall('"(.*?)"', reply)],
)
def test_an_answer_is_kept_as_shown(cache, prompt, fate):
    cache.get_or_compute("model", prompt, lambda: ANSWER)
    assert ("kept" if cache.get("model", prompt) else "not kept") == fate
