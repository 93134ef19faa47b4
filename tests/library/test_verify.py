"""What a `verify` function may be, and what it and a model may answer."""

from functools import partial

import numpy as np
import pytest

from askonce import ModelVerifier
from demo.provider import Provider
from tests.support import fake_verifier

BAKE, STORE = "How do I bake bread?", "How do I store bread?"


@pytest.fixture
def open_cache(open_cache):
    """Far pairs reach the local verifier, which takes baking and storing for two things and all else for one."""
    return lambda **settings: fake_verifier(
        open_cache(**{"default_profile": "paraphrase"} | settings), unlike=[(BAKE, STORE)]
    )


def is_long(least, stored, asked, answer):
    return len(answer) >= least


@pytest.mark.parametrize(
    ("accepts", "refuses"), [(lambda *_: True, lambda *_: False), (partial(is_long, 1), partial(is_long, 100))]
)
def test_another_function_of_the_same_name_is_asked_afresh(open_cache, accepts, refuses):
    open_cache().set("m", BAKE, "Slowly.")
    assert open_cache(verify=accepts).lookup("m", STORE)
    assert not open_cache(verify=refuses).lookup("m", STORE)


def test_a_comparison_of_a_numpy_score_is_a_verdict(open_cache):
    cache = open_cache(verify=lambda *_: np.float32(0.9) > 0.5)
    cache.set("m", BAKE, "Slowly.")
    assert cache.lookup("m", STORE)


@pytest.mark.parametrize(("said", "hit"), [("<think>No wait.</think>\nYes", True), ("Yes, but only in part.", False)])
def test_only_a_plain_yes_after_any_reasoning_counts(open_cache, said, hit):
    with Provider(lambda question: said) as provider:
        cache = open_cache(verify=ModelVerifier("local", base_url=f"{provider.url}/v1", api_key="key"))
        cache.set("m", BAKE, "Slowly.")
        assert cache.lookup("m", STORE).hit == hit
