"""The `verify` setting, and the ready function that asks a model."""

import json
import threading

import pytest

from askonce import ConfigError, InvalidInputError, ModelVerifier, Verdict
from demo.provider import Provider
from tests.gateway.support import QUESTION, REWORDED, until
from tests.learning.support import CANCEL, RESET, asks, by_verb, failing, fill, same_gist
from tests.support import fake_verifier

BAKE, STORE = "How do I bake bread?", "How do I store bread?"


@pytest.fixture
def open_cache(open_cache):
    """Far pairs reach the local verifier, which takes baking and storing for two things and all else for one."""
    return lambda **settings: fake_verifier(
        open_cache(**{"default_profile": "paraphrase"} | settings), unlike=[(BAKE, STORE)]
    )


class Recording:
    def __init__(self, verdict):
        self.verdict, self.calls = verdict, []

    def __call__(self, stored, asked, answer):
        self.calls.append((stored, asked, answer))
        return self.verdict


@pytest.mark.both_stores
def test_it_is_asked_once_about_a_pair_and_its_answer(open_cache):
    verify = Recording(True)
    open_cache().set("m", BAKE, "Slowly.")
    for _ in range(2):
        assert open_cache(verify=verify).lookup("m", STORE).response == "Slowly."
    assert verify.calls == [(BAKE, STORE, "Slowly.")]
    assert not open_cache().lookup("m", STORE)

    cache = open_cache(verify=verify)
    cache.set("m", BAKE, "In an oven.")
    assert cache.lookup("m", STORE)
    assert verify.calls[1:] == [(BAKE, STORE, "In an oven.")]


@pytest.mark.parametrize(("verdict", "refused_by"), [(False, "verify"), (None, None), ("yes", "verify")])
def test_it_may_refuse_a_hit_or_leave_it_to_the_local_checks(open_cache, verdict, refused_by):
    cache = open_cache(verify=Recording(verdict))
    cache.set("m", QUESTION, RESET)
    assert cache.lookup("m", REWORDED).refused_by == refused_by


def test_it_may_refuse_what_neighbours_agree_on(open_cache):
    verify = Recording(False)
    cache = fake_verifier(open_cache(embedder=by_verb, judge=same_gist, audit_rate=0, verify=verify))
    fill(cache, map(asks, range(3)), CANCEL)
    assert cache.lookup("m", asks(3)).refused_by == "verify"
    assert len(verify.calls) == 1


def test_it_has_no_say_on_rules_thresholds_rejections_or_form(open_cache):
    verify = Recording(True)
    cache = open_cache(verify=verify)
    cache.set("m", "Can I take 2 tablets?", "Yes.")
    cache.reject(cache.set("m", BAKE, "Slowly.").id, STORE)
    assert cache.lookup("m", "Can I take 3 tablets?").refused_by == "numbers"
    assert not cache.lookup("m", "How do I slice bread?", profile="strict")
    assert cache.lookup("m", STORE).refused_by == "rejected"
    assert cache.lookup("m", BAKE.lower())
    assert verify.calls == []


def test_a_failure_is_a_miss_and_is_not_remembered(open_cache):
    outcomes = [failing, lambda: True]
    cache = open_cache(verify=lambda stored, asked, answer: outcomes.pop(0)())
    cache.set("m", QUESTION, RESET)
    assert "ConnectionError" in cache.lookup("m", REWORDED).reason
    assert cache.lookup("m", REWORDED)


def test_later_a_doubtful_pair_costs_one_miss_and_no_wait(open_cache):
    allowed = threading.Event()
    cache = open_cache(verify=lambda stored, asked, answer: allowed.wait(30), verify_later=True)
    cache.set("m", BAKE, "Slowly.")
    assert not cache.lookup("m", STORE)
    assert not cache.lookup("m", STORE)
    allowed.set()
    until(lambda: cache.lookup("m", STORE).hit)
    assert cache.stats().spend.verification_calls == 1


def test_its_calls_count_as_spend(open_cache):
    cache = open_cache(verify=Recording(Verdict(True, dollars=0.25)))
    cache.set("m", BAKE, "Slowly.")
    assert cache.lookup("m", STORE)
    spend = cache.stats().spend
    assert (spend.calls, spend.verification_calls, spend.verification, spend.with_askonce) == (1, 1, 0.25, 0.25)


def test_it_must_be_a_plain_function(open_cache):
    async def verify(stored, asked, answer):
        return True

    with pytest.raises((ConfigError, InvalidInputError), match="plain function"):
        open_cache(verify=verify)


@pytest.mark.parametrize(("said", "hit"), [("Yes.", True), ("No.", False), ("It depends; yes and no.", False)])
@pytest.mark.parametrize(
    ("api", "model", "path"), [("openai", "gpt-4o-mini", "/v1"), ("anthropic", "claude-haiku-4-5", "")]
)
def test_a_model_is_asked_and_priced(open_cache, api, model, path, said, hit):
    with Provider(lambda question: said) as provider:
        cache = open_cache(verify=ModelVerifier(model, api=api, base_url=provider.url + path, api_key="key"))
        cache.set("m", BAKE, "Slowly.")
        assert cache.lookup("m", STORE).hit == hit
    (request,) = provider.requests
    assert set(json.loads(request.json["messages"][-1]["content"]).values()) == {BAKE, STORE, "Slowly."}
    assert cache.stats().spend.verification > 0


def test_a_model_that_is_down_costs_only_the_hit(open_cache):
    with Provider() as provider:
        provider.script(503)
        cache = open_cache(verify=ModelVerifier("gpt-4o-mini", base_url=f"{provider.url}/v1", api_key="key"))
        cache.set("m", QUESTION, RESET)
        assert cache.get_or_compute("m", REWORDED, lambda: "fresh") == "fresh"
