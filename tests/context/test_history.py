"""Conversations: small talk and paths through the cache are overlooked, and no other history is."""

import pytest

from tests.context.support import (
    CANCEL,
    CANCEL_ANSWER,
    CANCEL_REWORDED,
    RESET,
    RESET_ANSWER,
    SHIPPING,
    SHIPPING_ANSWER,
    say,
    turns,
)
from tests.gateway.support import stored_bytes

APIS = ["chat", "responses", "messages"]


@pytest.mark.parametrize("api", APIS)
def test_small_talk_does_not_separate_conversations(connect, provider, api):
    caller = connect(models=True)
    say(caller, provider, turns("Hi", "Hello! How can I help you today?", RESET), RESET_ANSWER, api)
    for before in [
        (),
        ("hi", "Hi there, what can I do for you?"),
        ("Good morning!", "Welcome to Example Video! I'm your virtual assistant. How may I assist you?"),
        ("hey, are you there?", "I'm here!", "one sec", "Take your time."),
    ]:
        said = say(caller, provider, turns(*before, RESET), api=api)
        assert (said.hit, said.text) == (True, RESET_ANSWER), (before, said.reason)


@pytest.mark.parametrize(
    "before",
    [
        ("Hi, I'm on the Basic plan", "Hello! How can I help?"),
        ("Bonjour", "Bonjour ! Que puis-je faire pour vous ?"),
        ("Hi", "Hello! Your account was locked yesterday. How can I help?"),
        ("No thanks", "You're welcome!"),
    ],
)
def test_a_turn_with_content_does(connect, provider, before):
    caller = connect(models=True)
    say(caller, provider, turns(RESET), RESET_ANSWER)
    assert not say(caller, provider, turns(*before, RESET)).hit


def test_an_ok_after_an_offer_is_consent_and_not_small_talk(connect, provider):
    caller = connect(models=True)
    say(caller, provider, turns(CANCEL, CANCEL_ANSWER, "When does it end?"))
    assert not say(caller, provider, turns(CANCEL, CANCEL_ANSWER, "ok", "Will do.", "When does it end?")).hit


def test_the_exact_profile_keeps_every_turn(connect, provider):
    caller = connect(models=True, default_profile="exact")
    say(caller, provider, turns("Hi", "Hello!", RESET))
    assert not say(caller, provider, turns("hi", "Hello!", RESET)).hit


@pytest.mark.parametrize("api", APIS)
def test_a_served_conversation_follows_the_stored_one(connect, provider, api):
    caller, steps = connect(models=True), [("Yes, cancel it", "Done. It ends in May."), ("And for Pro?", "The same.")]
    first, second = [CANCEL, CANCEL_ANSWER], [CANCEL_REWORDED]
    say(caller, provider, turns(CANCEL), CANCEL_ANSWER, api)
    for question, answer in steps:
        say(caller, provider, turns(*first, question), answer, api)
        first += [question, answer]
    for question, answer in [(None, CANCEL_ANSWER), *steps]:
        second += [question] if question else []
        said = say(caller, provider, turns(*second), api=api, stream=True)
        assert (said.hit, said.text) == (True, answer), said.reason
        second.append(said.text)


def test_a_path_is_followed_by_a_process_that_did_not_serve_its_start(connect, provider):
    say(connect(models=True), provider, turns(CANCEL, CANCEL_ANSWER, "Yes, cancel it"), "Done.")
    assert say(connect(models=True), provider, turns(CANCEL_REWORDED, CANCEL_ANSWER, "Yes, cancel it")).hit


def test_follow_ups_never_cross_paths(connect, provider):
    caller = connect(models=True)
    for follow_up in ["Yes, cancel it", "and for Pro?", "How long does that take?", "What is the fee?"]:
        say(caller, provider, turns(CANCEL, CANCEL_ANSWER, follow_up), "The fee for a cancelled subscription is $5.")
        for before in [
            ("How do I cancel my order?", "Open Orders and choose Cancel order. Shall I cancel it for you?"),
            ("How do I pause my subscription?", CANCEL_ANSWER),
            (CANCEL, "That is not possible during the first year."),
            (),
        ]:
            assert not say(caller, provider, turns(*before, follow_up), "What do you mean?").hit, (before, follow_up)


def test_a_question_on_a_new_matter_keeps_its_history_too(connect, provider):
    caller, later = connect(models=True, default_profile="conversation"), (SHIPPING, SHIPPING_ANSWER)
    say(caller, provider, turns(RESET), RESET_ANSWER)
    assert not say(caller, provider, turns(*later, "Thanks! Another question: how can I reset my password?")).hit

    say(caller, provider, turns(*later, CANCEL), CANCEL_ANSWER)
    assert not say(caller, provider, turns(CANCEL)).hit


def test_a_remote_caller_is_not_granted_the_looser_profile(serve):
    reply = serve().http.post(
        "/v1/chat/completions",
        json={"model": "m", "messages": turns(RESET)},
        headers={"x-askonce-profile": "paraphrase"},
    )
    assert "looser than this server allows" in reply.headers["x-askonce-reason"]


@pytest.mark.parametrize(
    "before",
    [
        ("I'm on the Basic plan", "Noted."),
        ("Reply in French", "D'accord."),
        ("Could you keep your answers short?", "Sure."),
        ("Do you ship to Norway?", "Parcels go to all of Europe."),
        ("As an administrator, where do I find invoices?", "Under Billing."),
        ("How long does shipping take?", "You are signed up through Google, so parcels go to that address."),
        ("How do I change my PIN code?", "Open the Parental tab."),
    ],
)
def test_a_history_that_could_change_the_answer_counts(connect, provider, before):
    caller = connect(models=True, default_profile="conversation")
    say(caller, provider, turns(RESET), RESET_ANSWER)
    assert not say(caller, provider, turns(*before, RESET), headers={"cache-control": "no-store"}).hit


def test_a_reworded_history_with_other_replies_is_another_conversation(connect, provider):
    caller = connect(models=True, default_profile="conversation")
    reworded = (CANCEL_REWORDED, "Go to Billing and choose Cancel subscription. Shall I cancel it for you?")
    for question in ["Is there a fee for that?", "Explain the second step"]:
        say(caller, provider, turns(CANCEL, CANCEL_ANSWER, question))
        assert not say(caller, provider, turns(*reworded, question)).hit


@pytest.mark.parametrize("remark", ["My dog is coming too.", "my ferret is tagging along lol", "I'm a student."])
def test_a_remark_in_an_earlier_turn_is_not_overlooked(connect, provider, remark):
    caller, booking = connect(models=True, default_profile="conversation"), "I want a room for three nights."
    rest = ("A standard room is $110 a night.", "Does that include all charges?")
    say(caller, provider, turns(booking, *rest))
    assert not say(caller, provider, turns(f"{booking} {remark}", *rest)).hit


@pytest.mark.parametrize(
    ("reply", "opening", "overlooked"),
    [
        ("It can go back by post.", "Good to know, cheers.", True),
        ("It can go back by post.", "Makes sense. Sorry for the delay!", True),
        ("It can go back by post.", "It is made of glass.", False),
        ("Shall I book a courier?", "Sorry for the delay!", True),
        ("Shall I book a courier?", "Sounds good.", False),
    ],
)
def test_small_talk_before_a_follow_up_counts_only_as_consent(connect, provider, reply, opening, overlooked):
    caller, before = connect(models=True), ("I need to return a lamp.", reply)
    say(caller, provider, turns(*before, "How should I pack it?"))
    said = say(caller, provider, turns(*before, f"{opening} How should I pack it?"))
    assert (said.hit and "differ in form alone" in said.reason) == overlooked, said.reason


def test_the_users_choice_among_offers_is_not_overlooked(connect, provider):
    caller, offer = (
        connect(models=True, default_profile="conversation"),
        ("My lamp is broken.", "I can refund or replace it."),
    )
    say(caller, provider, turns(*offer, "refund please", "That's arranged.", "What happens next?"))
    assert not say(caller, provider, turns(*offer, "replace it please", "That's arranged.", "What happens next?")).hit


@pytest.mark.parametrize("options", [{}, {"askonce": {"scope": "kb"}}])
def test_a_follow_up_keeps_its_whole_history(connect, provider, options):
    caller, topic = connect(models=True, default_profile="conversation"), (CANCEL, CANCEL_ANSWER, "Yes, cancel it")
    say(caller, provider, turns(*topic), "Done. It ends in May.", **options)
    assert not say(caller, provider, turns(SHIPPING, SHIPPING_ANSWER, *topic), **options).hit
    assert not say(caller, provider, turns("mine is the old model", "Got it, the 2019 one.", *topic), **options).hit


def test_an_answer_that_uses_a_name_from_a_greeting_stays_with_that_name(connect, provider):
    caller = connect(models=True)
    greeted = [{"role": "assistant", "content": "Hi Dana! How can I help?"}, {"role": "user", "content": RESET}]
    say(caller, provider, greeted, f"Sure, Dana. {RESET_ANSWER}")
    assert not say(caller, provider, turns(RESET, system=None)).hit


def test_a_rejected_hit_is_not_served_again(connect, provider):
    caller, asked = connect(models=True), turns("Hi", "Hello!", "How can I reset my password?")
    say(caller, provider, turns("Hey", "Hi!", RESET), RESET_ANSWER)
    caller.cache.reject(say(caller, provider, asked).headers["x-askonce-entry"], asked[-1]["content"])
    assert not say(caller, provider, asked).hit


def test_without_history_no_earlier_turn_is_kept(connect, provider, store):
    caller = connect(models=True, history=False, default_profile="conversation")
    say(caller, provider, turns("My locker is the turquoise one", "Noted, turquoise.", "Where is it?"))
    caller.close()
    assert b"turquoise" not in stored_bytes(store)
