"""Each guard alone: the verifier is off and the threshold is 0, so that only the guards can refuse."""

import pytest

from askonce.rules.serve import ALWAYS, DOUBTS, IN_OTHER_WORDS

TRAPS = [
    ("very words", "He have a car.", "He has a car."),
    ("numbers", "Can I take 2 tablets?", "Can I take three tablets?"),
    ("numbers", "What is new in Python 3.1?", "What is new in Python 3.10?"),
    ("numbers", "Who was the eleventh president?", "Who was the twelfth president?"),
    ("units", "Is 5 mg safe?", "Is 5 mcg safe?"),
    ("units", "Is 50 Mb enough?", "Is 50 MB enough?"),
    ("units", "What is a 5 mM solution?", "What is a 5 mm solution?"),
    ("dates", "Is the bank open on monday?", "Is the bank open on sunday?"),
    ("identifiers", "What is in /etc/hosts?", "What is in /etc/host?"),
    ("identifiers", "What is at https://example.com/a", "What is at https://example.com/A"),
    ("identifiers", 'Who sang "Help"?', 'Who sang "Hurt"?'),
    ("code", "What does git branch -d do?", "What does git branch -D do?"),
    ("negation", "Why does my card work?", "Why doesn't my card work?"),
    ("capitals", "What does IT do?", "What does it do?"),
    ("lookalikes", "what does nitrite do", "what does nitrate do"),
    ("lookalikes", "How do I change the local?", "How do I change the locale?"),
    ("punctuation", "No refund please", "No, refund please"),
    ("roles", "Flights to Rome from Oslo", "Flights from Rome to Oslo"),
    ("roles", "Is there a flight to Oslo?", "Is there a flight via Oslo?"),
    ("order", "Ann owes Bob 5 dollars", "Bob owes Ann 5 dollars"),
    ("order", "Can my landlord sue me?", "Can I sue my landlord?"),
    ("small words", "Why did Rome fall?", "When did Rome fall?"),
    ("small words", "What is my address?", "What is your address?"),
    ("small words", "Should I refinance?", "Can I refinance?"),
    ("particles", "How do I check a book?", "How do I check out a book?"),
    ("particles", "Can I export my notes?", "Can I export only my notes?"),
]
# No rule knows these. The verifier refuses them, and without it any change of wording does.
UNLISTED = [
    ("Is it safe to swim?", "Is it unsafe to swim?"),
    ("Does every room have a desk?", "Does any room have a desk?"),
    ("List the planets as json", "List the planets as a table"),
    ("explain tort law in french", "explain tort law in german"),
    ("Who founded Nokia?", "Who founded Sony?"),
    ("How do oak and ash differ?", "How do oak, elm and ash differ?"),
    ("Are tents allowed?", "Are tents or caravans allowed?"),
    ("What is a turbine?", "How does a turbine work?"),
    ("What are kidneys?", "What do kidneys do?"),
    ("How do I file taxes?", "How do I file taxes in Spain?"),
    ("What is the fare?", "Why is the fare high?"),
    ("How do I clean a sofa?", "How do I clean a leather sofa?"),
    ("what is a for loop", "what is a while loop"),
    ("How do I sign in?", "How do I sign up?"),
    ("What is 6 times 3?", "What is 6 plus 3?"),
    ("Is gluten free bread healthy?", "Is gluten bread healthy?"),
    ("Flights under 300 dollars", "Flights over 300 dollars"),
    ("Is tea healthier than coffee?", "Is tea stronger than coffee?"),
    ("Should I stretch with a run?", "Should I stretch after a run?"),
    ("capital of niger", "capital of nigeria"),
    ("Who owes me money?", "Who do I owe money?"),
    ("Who is the heir?", "Who will be the heir?"),
    ("Plan meals with rice and beans", "Plan meals with corn, rice and beans"),
]
# These look at more than two questions' words, and other files test them.
NOT_GUARDS = set("language,similarity,material,exact only,data,tools,operator key,shared text,repeats".split(","))


@pytest.fixture
def guards_alone(open_cache):
    return open_cache(verifier=None)


def test_every_guard_has_a_trap():
    assert {guard for guard, _, _ in TRAPS} == {*ALWAYS, *IN_OTHER_WORDS, *DOUBTS} - NOT_GUARDS


@pytest.mark.parametrize(("guard", "one", "other"), TRAPS)
def test_the_guard_refuses_both_ways(guards_alone, guard, one, other):
    for pair in ((one, other), (other, one)):
        explained = guards_alone.explain(*pair, threshold=0)
        assert not explained.hit
        assert guard in [check.name for check in explained.checks if not check.passed]


@pytest.mark.parametrize(("one", "other"), [*UNLISTED, *(trap[1:] for trap in TRAPS)])
def test_a_trap_misses_with_and_without_the_verifier(cache, guards_alone, one, other):
    for each in (cache, guards_alone):
        explained = each.explain(one, other, threshold=0)
        assert not explained.hit, explained.reason


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("What are the side effects of ibuprofen?", "What side effects does ibuprofen have?"),
        ("How do I reverse a string in Python?", "In Python, how do I reverse a string?"),
        ("What is the difference between TCP and UDP?", "What is the difference between UDP and TCP?"),
        ("Do I need a visa for Japan?", "Is a visa needed for Japan?"),
        ("Which is the safest and best route for bikes?", "Which is the best and safest route for bikes?"),
        ("Which is the fastest train to Leeds?", "Which train is fastest to Leeds?"),
        ("How do I log out of the app?", "How do I log out from the app?"),
        ("How do I pay by card?", "How do I pay with a card?"),
    ],
)
def test_no_guard_refuses_an_honest_rewording(guards_alone, one, other):
    explained = guards_alone.explain(one, other, threshold=0)
    assert explained.hit, explained.reason


@pytest.mark.parametrize(
    "other",
    ["How can we descale a kettle?", "How does one descale a kettle?", "What is the best way to descale a kettle?"],
)
def test_the_verifier_takes_the_ways_to_ask_how_for_one(cache, other):
    explained = cache.explain("How do I descale a kettle?", other, profile="paraphrase")
    assert explained.hit, explained.reason


def test_whether_a_tense_counts_is_left_to_the_verifier(cache, guards_alone):
    pair = "How long does shipping take?", "How long will shipping take?"
    assert cache.explain(*pair).hit
    assert guards_alone.explain(*pair).reason.startswith("small words")


def test_what_is_meant_by_a_word_is_what_it_means(cache):
    explained = cache.explain("What is meant by erosion?", "What does erosion mean?")
    assert explained.hit, explained.reason
