"""An answer made with some context reaches no request that lacks it, unless the application declared it irrelevant."""

from itertools import permutations

import pytest

from askonce.config.profiles import BUILT_IN
from tests.context.support import CANCEL, CANCEL_ANSWER, CANCEL_REWORDED, DELIVERY, REFUNDS, say, turns

WAITER = "You are the assistant of a restaurant."
DINNER, DINNER_REWORDED = "What do you recommend for dinner?", "What would you recommend for dinner?"
# It repeats nothing of any request, so only the surroundings can keep it from a stranger.
ADVICE = "The vegetable soup is mild and well cooked, so it is a good choice."
MENU = ["The prawn linguine comes with garlic and chilli.", "The vegetable soup is made fresh in the kitchen."]
SCOPED = {"question": DINNER, "scope": "menu", "shared": True}
NO_STORE = {"cache-control": "no-store"}

ILLNESSES = [
    ("I'm having chemotherapy at the moment.", "I'm sorry to hear that."),
    ("Is sushi safe during chemotherapy?", "Raw fish is best avoided."),
]
RECORDS = [
    ("Account: Ian Moss, no allergies", "Account: Ruth Bell, shellfish allergy"),
    ("Account: 4471. Allergies: none.", "Account: 4471. Allergies: shellfish."),
    ("Account: Ian Moss. No allergies.", "Account: Ruth Bell. Shellfish allergy."),
    ("The customer has no allergies.", "The customer has a shellfish allergy."),
]


def context(*passages):
    return "Context:\n" + "\n\n".join(filter(None, passages))


PLACES = {
    "passages in the system text": lambda told: turns(DINNER, system=f"{WAITER}\n{context(MENU[0], told, MENU[1])}"),
    "passages in the user's turn": lambda told: turns(f"{context(*MENU, told)}\n\nQuestion: {DINNER}", system=WAITER),
    "system text": lambda told: turns(DINNER, system=f"{WAITER}\n{told}"),
    "an earlier turn": lambda told: turns(*([told, "Noted."] if told else []), DINNER, system=WAITER),
}


@pytest.mark.parametrize("hints", [{"shared": True}, {"scope": "menu", "shared": True}], ids=["plain", "scoped"])
@pytest.mark.parametrize("illness", ILLNESSES, ids=["told", "asked about"])
def test_an_answer_shaped_by_an_illness_reaches_nobody_else(connect, provider, hints, illness):
    caller = connect(models=True)
    others = [(DINNER,), (DINNER_REWORDED,), ("Hi", "Hello!", DINNER), ("Is there parking?", "Yes, behind us.", DINNER)]

    def ask(texts, user, **options):
        return say(caller, provider, turns(*texts, system=WAITER), ADVICE, askonce=hints, user=user, **options)

    ask((*illness, DINNER), "patient")
    assert ask((*illness, DINNER), "patient").hit
    for profile in BUILT_IN.keys() - {"multilingual"}:  # that one loads two more models, and is `default` for English
        for texts in others:
            assert not ask(texts, "stranger", headers=NO_STORE | {"x-askonce-profile": profile}).hit, (profile, texts)


@pytest.mark.parametrize("place", PLACES)
def test_a_customers_record_separates_within_a_scope(connect, provider, place):
    caller, crossed = connect(models=True), []
    pairs = [pair for records in RECORDS for pair in permutations([*records, ""], 2)]
    for number, (first, second) in enumerate(pairs):
        options = {"askonce": SCOPED, "model": f"model-{number}"}
        say(caller, provider, PLACES[place](first), ADVICE, user="first", **options)
        if say(caller, provider, PLACES[place](second), user="second", headers=NO_STORE, **options).hit:
            crossed.append((first, second))
    assert crossed == []


def test_a_scope_still_stands_for_other_passages_beside_the_same_record(connect, provider):
    caller, record = connect(models=True), RECORDS[0][1]
    for passages, hit in [([*MENU, record], False), ([DELIVERY, MENU[1], record], True)]:
        messages = turns(DINNER, system=f"{WAITER}\n{context(*passages)}")
        assert say(caller, provider, messages, ADVICE, askonce=SCOPED).hit == hit


@pytest.mark.parametrize("scope", [{}, {"scope": "kb"}], ids=["plain", "scoped"])
def test_a_greeting_a_served_path_reordered_passages_and_a_variable_hit_together(connect, provider, scope):
    caller, follow_up = connect(models=True), "Is there a fee for that?"

    def ask(name, passages, texts, answer="A new answer."):
        messages = turns(*texts, system=f"You are talking to {name}.\n{context(*passages)}")
        hints = {"variables": {"name": name}, "shared": True, **scope}
        return say(caller, provider, messages, answer, askonce=hints, user=name)

    ask("Dana Ruiz", [REFUNDS, DELIVERY], [CANCEL], CANCEL_ANSWER)
    ask("Dana Ruiz", [REFUNDS, DELIVERY], [CANCEL, CANCEL_ANSWER, follow_up], "No, Dana Ruiz, cancelling is free.")
    texts = ["Hi", "Hello! How can I help?", CANCEL_REWORDED]
    first = ask("Kim Osei", [DELIVERY, REFUNDS], texts)
    assert first.text == CANCEL_ANSWER, first.reason
    second = ask("Kim Osei", [DELIVERY, REFUNDS], [*texts, first.text, follow_up])
    assert second.text == "No, Kim Osei, cancelling is free.", second.reason
