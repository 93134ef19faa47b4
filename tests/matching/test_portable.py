"""With no settings, an answer is served for other words only if it holds for them. `reuse` checks `explain` too."""

import pytest

from tests.matching.support import TOOLS, Library
from tests.support import fake_verifier

DESK = "You are the help desk of an online shop."
ADDRESS, ADDRESS_REWORDED = "How do I change my delivery address?", "How can I change my delivery address?"
HOW = "Open Account, choose Addresses and edit the delivery address."
BLOCK, BLOCK_HOW = "How do I block my card?", "Open Cards in the app, pick the card and choose Block."
CAPITAL, CAPITAL_CITY = "What is the capital of France?", "What's the capital city of France?"

OTHER_QUESTIONS = {
    "another country": (
        "what currency does singapore use?",
        "Singapore uses the Singapore dollar (SGD).",
        "what is malaysian currency?",
    ),
    "another book": (
        "what is the setting of the book hoot",
        "Hoot is set in the fictional town of Coconut Cove, Florida.",
        "where does the story the great gatsby take place",
    ),
    "another table": ("How many airlines do we have?", "SELECT count(*) FROM airlines", "How many flights do we have?"),
    "another command": (
        "Delete all empty directories in the current directory tree",
        "find . -type d -empty -delete",
        "Delete all empty files in the current directory tree",
    ),
    "another review": (
        "Classify the sentiment of this review: Not bad at all.",
        "Positive",
        "Classify the sentiment of this review: It's okay.",
    ),
    "another patient": (
        "How much ibuprofen can I give my child?",
        "The usual dose is 10 mg for each kilogram of body weight, every six to eight hours.",
        "How much ibuprofen can I give my baby?",
    ),
    "a thing that nothing names": (
        "Who coaches the football team of Brazil?",
        "Brazil has many clubs, and each has its own coach.",
        "Who coaches the national football team of Brazil?",
    ),
}
DETAILS = {
    "a move": ("I'm moving house, how do I change my delivery address?", f"Good luck with the move! {HOW}"),
    "a name": (f"Ines here. {ADDRESS}", f"Hi Ines! {HOW}"),
    "a name in lower case": ("how do i change my delivery address? thanks, ines", f"Of course, Ines. {HOW}"),
    "a name in a greeting": (f"Hi, I'm Ines. {ADDRESS}", f"Hello Ines. {HOW}"),
    "an illness": (f"{ADDRESS} I am starting chemotherapy.", f"{HOW} All the best for your chemotherapy."),
    "an illness, unquoted": (f"I have cancer. {ADDRESS}", f"I am so sorry to hear that. {HOW}"),
    "a place within the question": ("How do I change my Leeds delivery address?", f"{HOW} We deliver all over Leeds."),
}
DATA = {
    "json": '{"topic": "address", "urgent": false}',
    "fenced json": '```json\n{"topic": "address"}\n```',
    "a query": "UPDATE customers SET address = ? WHERE id = ?",
    "a command": "shopctl address set --kind delivery",
    "fenced code": "```python\ncustomer.update(address=new)\n```",
    "a label": "change_address",
    "a field": "Category: account",
    "a score": "4/5",
}


@pytest.fixture
def credulous(open_cache):
    """Its verifier takes any two questions for one, so that only the rules can refuse."""
    return lambda **settings: Library(fake_verifier(open_cache(**settings), score=1))


@pytest.mark.parametrize("case", OTHER_QUESTIONS)
def test_another_question_gets_its_own_answer(front, case):
    assert not front.reuse(*OTHER_QUESTIONS[case]).hit


@pytest.mark.parametrize("case", OTHER_QUESTIONS)
def test_that_does_not_rest_on_the_verifier(credulous, case):
    assert not credulous().reuse(*OTHER_QUESTIONS[case]).hit


@pytest.mark.parametrize("case", DETAILS)
def test_what_one_asker_told_does_not_reach_another(front, case):
    assert not front.reuse(*DETAILS[case], ADDRESS, system=DESK).hit


@pytest.mark.parametrize("case", DETAILS)
def test_nor_does_it_where_far_matches_were_asked_for(credulous, case):
    assert not credulous(default_profile="paraphrase").reuse(*DETAILS[case], ADDRESS, system=DESK).hit


def test_a_refusal_does_not_quote_what_the_first_asker_told(credulous):
    for case, secret in [("a name", "ines"), ("an illness", "chemo"), ("a place within the question", "leeds")]:
        refused = credulous(default_profile="paraphrase").reuse(*DETAILS[case], ADDRESS)
        assert "was refused" in refused.reason
        assert secret not in refused.reason.lower()


@pytest.mark.parametrize(
    ("stored", "answer", "asked"),
    [
        (CAPITAL, "Paris", CAPITAL_CITY),
        (CAPITAL, "The capital of France is Paris.", CAPITAL_CITY),
        (ADDRESS, HOW, ADDRESS_REWORDED),
        (BLOCK, BLOCK_HOW, "How can I block my card?"),
        (
            "How do I reverse a list in Python?",
            "Call its method, which works in place:\n```python\nitems.reverse()\n```",
            "How can I reverse a list in Python?",
        ),
    ],
)
def test_a_portable_answer_serves_a_close_rewording(front, stored, answer, asked):
    served = front.reuse(stored, answer, asked)
    assert served.hit, served.reason


def test_a_new_name_is_served_only_if_the_answer_covers_it(credulous):
    stored, asked = (
        f"How do I wash a {wool} sweater by hand without making it shrink?" for wool in ("wool", "merino wool")
    )
    assert credulous().reuse(stored, "Use cool water, be it merino or lambswool, and dry it flat.", asked).hit
    assert "merino" in credulous().reuse(stored, "Use cool water and dry it flat.", asked).reason


@pytest.mark.parametrize("case", DATA)
def test_data_is_served_for_its_own_input_only(front, case):
    assert not front.reuse(ADDRESS, DATA[case], ADDRESS_REWORDED).hit
    assert front.ask(ADDRESS, HOW).text == DATA[case]


def test_so_is_a_label_that_the_instructions_offer(front):
    system = "Our departments are billing, shipping and returns."
    assert not front.reuse(ADDRESS, "shipping", ADDRESS_REWORDED, system=system).hit


def test_so_is_anything_under_a_response_format(front):
    shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {"type": "string"}}}
    assert not front.reuse(ADDRESS, f'"{HOW}"', ADDRESS_REWORDED, response_format=shape).hit
    assert front.ask(ADDRESS, HOW, response_format=shape).hit


@pytest.mark.parametrize(
    ("asked", "hit"), [("Block my card.", False), ("How can I block my card?", False), ("how do i block my card", True)]
)
def test_where_tools_are_offered_a_hit_needs_the_same_form(front, asked, hit):
    assert front.reuse(BLOCK, BLOCK_HOW, asked, tools=TOOLS).hit == hit


def test_a_reworded_instruction_about_the_same_code_hits(front):
    code = "```python\ndef total(prices):\n    return sum(prices) * 1.2\n```"
    answer = "This code adds up the prices, and then adds a tax of 20 percent."
    served = front.reuse(f"Explain this code.\n{code}", answer, f"What does this function do?\n{code}")
    assert served.hit, served.reason


def test_far_matches_must_be_asked_for(credulous):
    settings = credulous().cache.internal.engine.settings
    close = ("default", "code", "strict", "multilingual", "conversation", "retrieval", "document")
    assert ({settings.profile(name).threshold for name in close}, settings.profile("chat").threshold) == ({0.92}, 0.95)
    far = "How long does delivery take?", "Two working days, as a rule.", "When can I expect my order to arrive?"
    assert not credulous().reuse(*far).hit
    assert credulous(default_profile="paraphrase").reuse(*far).hit
    assert credulous(profiles={"default": {"threshold": 0.5}}).reuse(*far).hit


@pytest.mark.parametrize("profile", ["default", "paraphrase"])
def test_with_the_verifier_off_only_the_same_content_words_match(open_cache, profile):
    cache = open_cache(verifier="off", default_profile=profile)
    assert Library(cache).reuse(ADDRESS, HOW, ADDRESS_REWORDED).hit
    assert "wording" in Library(cache).reuse(CAPITAL, "Paris", CAPITAL_CITY).reason


def test_strict_keys_the_action_and_the_object_of_every_prompt(credulous):
    stored, altered = ADDRESS, "How do I alter my delivery address?"
    assert credulous().reuse(stored, HOW, altered).hit
    strict = credulous(default_profile="strict")
    assert "operator key" in strict.reuse(stored, HOW, altered).reason
    assert strict.ask(ADDRESS_REWORDED, "").text == HOW


def test_explain_reads_the_stored_answer_unless_it_is_given_one(cache):
    cache.set("m", ADDRESS, DATA["json"])
    assert cache.explain(ADDRESS, ADDRESS_REWORDED).reason.startswith("data")
    assert cache.lookup("m", ADDRESS_REWORDED).refused_by == "data"
    assert cache.explain(ADDRESS, ADDRESS_REWORDED, answer=HOW).hit
