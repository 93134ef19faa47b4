"""The trained verifier, through `set` and `lookup`."""

import shutil

import pytest

from askonce.config import catalog
from askonce.models import model_files
from tests.support import ANSWER, fake_verifier

CODE = "\n```python\ndef total(prices):\n    return sum(prices) + 1\n```"
DOG, DOGS = "Can I bring a dog?", "Are dogs allowed on board?"


@pytest.fixture
def open_cache(open_cache):
    """Far matches are asked for, so that the verifier decides."""
    return lambda **settings: open_cache(**{"default_profile": "paraphrase"} | settings)


def served(cache, stored, asked, **options):
    cache.set(stored, stored, ANSWER)
    return cache.lookup(stored, asked, **options)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("How do I reset my phone?", "How do I factory reset my phone?"),
        ("How do I delete a file?", "How do I permanently delete a file?"),
        ("How do I push a branch?", "How do I force push a branch?"),
        (f"Add comments{CODE}", f"Take the comments out{CODE}"),
        (f"Add comments{CODE}", f"Comment this out{CODE}"),
        (f"Add a docstring{CODE}", f"Take out the docstring{CODE}"),
        (f"Find the bug{CODE}", f"Make this an error{CODE}"),
    ],
)
def test_a_change_that_no_rule_lists_misses_both_ways(cache, one, other):
    for profile in ("default", "paraphrase"):
        assert not served(cache, one, other, profile=profile)
        assert not served(cache, other, one, profile=profile)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Can I bring a dog on the ferry?", "Are dogs allowed on the ferry?"),
        ("How long does delivery take?", "When can I expect my order to arrive?"),
        ("Why is the sky blue?", "What makes the sky look blue?"),
        ("What is the difference between TCP and UDP?", "What is the difference between UDP and TCP?"),
    ],
)
def test_a_free_rewording_hits_but_never_below_the_threshold(cache, one, other):
    found = served(cache, one, other)
    assert found.kind == "semantic", found.reason
    assert cache.lookup(one, other, profile="default").hit == (found.similarity >= 0.92)
    assert not cache.lookup(one, other, threshold=min(1, found.similarity + 0.001))


def test_confidence_is_the_least_score(open_cache):
    profiles = {"certain": {"confidence": 1}, "careless": {"confidence": 0}}
    cache = open_cache(profiles={name: {"extends": "paraphrase"} | table for name, table in profiles.items()})
    assert served(cache, "Why is the sky blue?", "What makes the sky look blue?", profile="certain").refused_by
    assert served(cache, "How do I bake bread?", "How do I store bread?", profile="careless")
    assert served(cache, "Take 2 tablets?", "Take 3 tablets?", profile="careless").refused_by == "numbers"


def test_the_strict_profile_never_lowers_a_threshold(open_cache):
    settings = open_cache(embedder=None, profiles={"default": {"threshold": 0.97}})._engine.settings
    assert settings.profile("strict").threshold == 0.97


def test_a_reason_quotes_the_users_words(cache):
    reason = served(cache, "Cancelling my deliveries", "Pausing my deliveries").reason
    assert "cancelling(deliveries) / pausing(deliveries)" in reason


def test_a_copy_of_the_base_model_in_a_folder_gets_the_adapter(cache, open_cache, tmp_path):
    (folder := tmp_path / "model").mkdir()
    files = model_files.find(catalog.VERIFIER_BASE)
    (folder / "model.safetensors").symlink_to(files.weights)
    for file in (files.config, files.tokenizer):
        shutil.copy(file, folder)
    assert open_cache(verifier=folder).explain(DOG, DOGS).checks == cache.explain(DOG, DOGS).checks


def test_prompts_that_a_guard_rules_out_do_not_make_a_rewording_miss(cache):
    fake_verifier(cache, score=0.97)
    for number in range(7, 20):
        cache.set("m", f"How do I return parcel {number}?", f"Use label {number}.")
    assert cache.lookup("m", "What is the way to send back parcel 7?").response == "Use label 7."
