"""The `multilingual` profile, with its real models."""

from itertools import permutations

import pytest

from askonce import Cache
from tests.released.support import isolated

# A question, a rewording of it, and a look-alike.
QUESTIONS = {
    "de": ("Wie kann ich mein Passwort ändern?", "Wie ändere ich mein Passwort?", "Wie kann ich meinen Namen ändern?"),
    "es": ("¿Cómo puedo cambiar mi contraseña?", "¿Cómo se cambia mi contraseña?", "¿Cómo puedo cambiar mi nombre?"),
    "fr": ("Comment changer mon mot de passe ?", "Comment modifier mon mot de passe ?", "Comment changer mon nom ?"),
    "pt": (
        "Como posso alterar a minha senha?",
        "Como faço para alterar a minha senha?",
        "Como posso alterar o meu nome?",
    ),
    "zh": ("如何修改我的密码？", "我的密码怎么修改？", "如何修改我的名字？"),
    "ja": (
        "パスワードを変更するにはどうすればいいですか？",
        "パスワードの変更方法を教えてください",
        "名前を変更するにはどうすればいいですか？",
    ),
    "en": ("How can I change my password?", "How do I change my password?", "How can I change my name?"),
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with isolated(tmp_path_factory.mktemp("languages")) as folder:
        cache = Cache(folder / "store", default_profile="multilingual")
    with cache:
        for language, (question, _, _) in QUESTIONS.items():
            cache.set("all", question, language, profile="default")
            cache.set(language, question, language)
        yield cache


@pytest.mark.parametrize("language", QUESTIONS)
def test_a_rewording_gets_the_answer_in_its_own_language(shared, language):
    _, reworded, lookalike = QUESTIONS[language]
    found = shared.lookup("all", reworded)
    assert found.response == language, found.reason
    assert not shared.lookup("all", lookalike)
    assert shared.lookup("all", reworded, profile="default").hit == (language == "en")


def test_a_translation_is_never_served(shared):
    for stored, asked in permutations(QUESTIONS, 2):
        assert not shared.lookup(stored, QUESTIONS[asked][0], threshold=0), (stored, asked)
    explained = shared.explain(QUESTIONS["es"][0], QUESTIONS["pt"][0], threshold=0)
    assert explained.reason.startswith("language")


@pytest.mark.parametrize(
    ("stored", "same", "other"),
    [
        ("Darf ich zwei Koffer mitnehmen?", "Darf ich 2 Koffer mitnehmen?", "Darf ich drei Koffer mitnehmen?"),
        ("我可以带两个行李箱吗？", "我可以带2个行李箱吗？", "我可以带三个行李箱吗？"),
    ],
)
def test_numbers_count_by_their_value(shared, stored, same, other):
    def numbers_agree(asked):
        return next(check.passed for check in shared.explain(stored, asked).checks if check.name == "numbers")

    assert numbers_agree(same)
    assert not numbers_agree(other)


def test_a_language_that_it_was_not_trained_on_matches_in_form_only(shared):
    shared.set("it", "Come posso cambiare la mia password?", "it")
    assert shared.lookup("it", "come posso cambiare la mia password")
    assert "nor plainly another language" in shared.lookup("it", "Come faccio a cambiare la mia password?").reason


def test_without_its_models_english_and_exact_matches_still_work(open_cache, tmp_path):
    cache = open_cache(default_profile="multilingual", multilingual_embedder=tmp_path)
    for language in ("de", "en"):
        cache.set("m", QUESTIONS[language][0], language)
    assert cache.lookup("m", QUESTIONS["de"][0]).kind == "exact"
    assert "ASKONCE_MULTILINGUAL_EMBEDDER" in cache.lookup("m", QUESTIONS["de"][1]).reason
    assert cache.lookup("m", QUESTIONS["en"][1]).response == "en"
