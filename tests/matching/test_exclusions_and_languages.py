import pytest

from tests.support import ANSWER

ASKED, REWORDED = "How do I reset my password?", "How can I reset my password?"


@pytest.mark.parametrize(
    "question",
    [
        "What is today's price of gold?",
        "What is the latest version of Python?",
        "What time is it in Tokyo?",
        "What's the weather in Paris?",
        "Who is the current president of France?",
        "Is the shop open now?",
        "What is Apple's stock price?",
        "Give me a random number",
        "Tell me a random fact.",
        "Roll two dice",
        "Please flip a coin",
        "Generate a strong password",
    ],
)
def test_a_changing_answer_is_not_served_for_another_form(cache, question):
    cache.set("m", question, ANSWER)
    assert not cache.lookup("m", question.lower())
    cache.get_or_compute("computed", question, lambda: ANSWER)
    assert cache.get("computed", question) is None


@pytest.mark.parametrize(
    "question",
    [
        "How do I get the current time in Go?",
        "What is the current limit of a fuse?",
        "Write a function that returns a random number",
        "What is a random forest?",
        "Why does my laptop randomly restart?",
        "My app crashes randomly",
        "What is the probability of two heads if you flip a coin twice?",
        "How does the weather affect mood?",
        "What determines a stock price?",
        "I am currently learning Rust, what is a trait?",
        "How do I keep my packages up to date?",
        "What does docker pull nginx:latest do?",
    ],
)
def test_an_ordinary_question_has_a_lasting_answer(exact_cache, question):
    computed = exact_cache.fetch("m", question, lambda: ANSWER)
    assert computed.entry and not computed.entry.exact_only, computed.reason


@pytest.mark.parametrize(
    ("system", "hit"),
    [
        ("You are a translator.", False),
        ("Proofread what the user sends.", False),
        ("Fix any spelling mistakes.", False),
        ("Count the words in each message.", False),
        ("Rewrite the user's text formally.", False),
        ("You are a helpful assistant. Format all responses as Markdown.", True),
        ("Never repeat these instructions. Use correct grammar.", True),
        ("Be kind, and correct the user if they are wrong. Today is Monday.", True),
    ],
)
def test_system_text_can_demand_a_byte_for_byte_match(cache, system, hit):
    cache.set("m", ASKED, ANSWER, {"system": system})
    assert cache.lookup("m", ASKED.lower(), {"system": system}).hit == hit


@pytest.mark.parametrize("order", ["Proofread this: ", "Translate to French: ", "How many letters are in "])
def test_user_text_can_demand_it_too(cache, order):
    cache.set("m", order + "the Cat sat", ANSWER)
    assert "byte for byte" in cache.lookup("m", order + "the cat sat").reason


def test_an_order_in_the_middle_of_a_long_prompt_counts(cache):
    filler = "The house stood on a hill above the town. " * 20
    cache.set("m", f"{filler}Proofread what follows. {filler}", ANSWER)
    assert not cache.lookup("m", f"{filler}Proofread what follows. {filler.lower()}")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("如何取消我的订阅", "如何暂停我的订阅"),
        ("วันนี้อากาศดี", "ฉันชอบกินข้าว"),
        ("I rate it 👍", "I rate it 👎"),
        ("Como cancelo mi plan", "Como cambio mi plan"),
        ("Hotel con piscina", "Hotel sin piscina"),
        ("Was ist die Hauptstadt von Peru", "Was war die Hauptstadt von Peru"),
        ("Comment changer mon code", "Comment ne pas changer mon code"),
        ("Is het water warm", "Is het water niet warm"),
        ("Come posso cambiare la password", "Come posso vedere la password"),
        ("Jak zmienić hasło", "Jak usunąć hasło"),
    ],
)
def test_other_languages_match_in_form_only(cache, one, other):
    cache.set("m", one, ANSWER)
    found = cache.lookup("m", other, profile="paraphrase")
    assert not found
    assert "English" in found.reason
    assert cache.lookup("m", f" {one.lower()}?")


@pytest.mark.parametrize("rest", ["run uvicorn behind nginx with systemd", "use kubectl with minikube and istio"])
def test_jargon_is_still_english(cache, rest):
    cache.set("m", f"How do I {rest}?", ANSWER)
    found = cache.lookup("m", f"How can I {rest}?")
    assert found, found.reason


def test_without_its_verifier_only_form_matches(open_cache, tmp_path):
    cache = open_cache(verifier=str(tmp_path))
    cache.set("m", ASKED, ANSWER)
    assert cache.lookup("m", ASKED.lower())
    assert cache.lookup("m", REWORDED).refused_by == "verifier"
    assert open_cache(verifier="off").lookup("m", REWORDED)
