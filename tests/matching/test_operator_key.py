import pytest

from tests.support import ANSWER, fake_verifier


def keys_agree(cache, one, other):
    return next(check.passed for check in cache.explain(one, other).checks if check.name == "operator key")


@pytest.mark.parametrize("settings", [{}, {"verifier": None}], ids=["verifier", "no verifier"])
@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("cancel my subscription", "pause my subscription"),
        ("cancel my order", "cancel my account"),
        ("How do I cancel my order?", "How do I track my order?"),
        ("Is upgrading my plan free?", "Is downgrading my plan free?"),
        ("Was my payment refunded?", "Was my payment transferred?"),
    ],
)
def test_other_keys_never_meet(open_cache, settings, stored, asked):
    cache = open_cache(**settings)
    cache.set("model", stored, ANSWER)
    assert not keys_agree(cache, stored, asked)
    for profile in ("default", "paraphrase"):
        for threshold in (0, 0.5, None):
            assert not cache.lookup("model", asked, profile=profile, threshold=threshold)


def test_a_rewording_under_one_key_hits(cache):
    cache.set("model", "How do I cancel my subscription?", ANSWER)
    assert cache.lookup("model", "How can I cancel my subscription?").kind == "semantic"


def test_near_synonyms_are_left_to_the_verifier(cache, open_cache):
    pair = ("How do I delete my saved card?", "How do I remove my saved card?")
    assert cache.explain(*pair).hit
    assert not keys_agree(open_cache(verifier=None), *pair)
    assert not keys_agree(open_cache(operator_verbs=["remove"]), *pair)


def test_inflections_share_a_key(cache):
    assert keys_agree(cache, "How do I cancel my order?", "Help with cancelling my order")


def test_strict_keys_every_verb(open_cache):
    assert keys_agree(open_cache(), "boil an egg", "poach an egg")
    strict = open_cache(strict=True)
    assert not keys_agree(strict, "boil an egg", "poach an egg")
    assert not keys_agree(strict, "boil an egg", "boil a potato")
    assert strict.explain("How do I boil an egg?", "How can I boil an egg?").hit


def test_users_extend_the_verbs(open_cache):
    pair = ("How do I merge my branch?", "How do I squash my branch?")
    assert fake_verifier(open_cache()).explain(*pair, profile="paraphrase").hit
    extended = fake_verifier(open_cache(operator_verbs=["Merge"]))
    assert extended.explain(*pair, profile="paraphrase").reason.startswith("operator key")
    assert not keys_agree(extended, "Help with merging my branch", "Help with squashing my branch")
