"""A change of form skips the verifier, so it must be all that the shortcut lets through."""

import random

import pytest

RESET = "How do I reset my password?"
FORMS = [
    (RESET, "HOW DO I RESET MY PASSWORD"),
    (RESET, "how   do i reset my password ??"),
    (RESET, "Hello team, how do I reset my pasword? Thank you so much."),
    (RESET, "Hi there! How do I reset my password? Any help appreciated. Have a nice day!"),
    (RESET, "How do I reset my password? Thanks 🙏"),
    (RESET, "Um, how do I reset my password? TIA"),
    (RESET, "Hwo do I reste my passwrod?"),
    ("refund policy", "hey refund policy?"),
    ("cancel my subscription", "cancle my subscription, please"),
    ("Where is my receipt?", "Wheres my reciept"),
    ("Can I bring two bags?", "Can I bring 2 bags?"),
    ("Can I send 2 million dollars?", "Can I send $2,000,000?"),
    ("Who was the twelfth president?", "Who was the 12th president?"),
    ("Is 16 GB enough?", "Is 16GB enough?"),
    ("Why can't I log in?", "why cant i login"),
    ("Is the US visa free?", "is the us visa free"),
    ("My card is lost. What do I do?", "My card is lost.What do I do?"),
]
MORE_THAN_FORM = [
    ("what is a cron job", "what is a corn job"),
    ("how does sharding work", "how does sharing work"),
    ("what is a slerp", "what is a sleep"),
    ("What is a symmetric key?", "What is asymmetric key?"),
    ("Is the payment in valid format?", "Is the payment invalid format?"),
    ("how do I re-sign the contract", "how do I resign the contract"),
    ("What is the molar mass of CO?", "What is the molar mass of Co?"),
    ("What does cd .. do?", "What does cd . do?"),
    ("git add .", "git add"),
    ("What is x - y?", "What is x y?"),
    ("How tall is 5' in cm", 'How tall is 5" in cm'),
    ("What does !x mean?", "What does x mean?"),
    ("What does save! do in Rails?", "What does save do in Rails?"),
    ("Well test cost", "Test cost"),
    ("ER: what should I bring?", "What should I bring?"),
    ("Good morning in French", "Good evening in French"),
    ("HMM training in Python", "training in Python"),
    ("What are the risks after a stroke or a minor TIA?", "What are the risks after a stroke or a minor?"),
    ("Should I reply thanks?", "Should I reply cheers?"),
]


@pytest.mark.parametrize(("stored", "asked"), FORMS)
def test_a_change_of_form_hits(cache, stored, asked):
    cache.set("model", stored, "answer")
    found = cache.lookup("model", asked)
    assert found.response == "answer", found.reason


@pytest.mark.parametrize(("one", "other"), MORE_THAN_FORM)
def test_what_only_looks_like_form_misses(cache, one, other):
    explained = cache.explain(one, other)
    assert not explained.hit, explained.reason


def test_any_text_gets_the_same_decision_both_ways(open_cache):
    cache, chance = open_cache(verifier=None), random.Random(1)
    pairs = FORMS + MORE_THAN_FORM
    pieces = [word for pair in pairs for word in pair[0].split()] + [*"'\"`()[]-.,!?²½İß٣\u0301👍", "'s", "n't"] * 3

    def disturbed(text):
        parts = text.split()
        for _ in range(chance.randint(0, 2)):
            parts[chance.randrange(len(parts))] += chance.choice(["", " "]) + chance.choice(pieces)
        return " ".join(parts)

    decisions = set()
    for _ in range(300):
        one, other = map(disturbed, chance.choice(pairs))
        hit = cache.explain(one, other, threshold=0).hit
        assert cache.explain(other, one, threshold=0).hit == hit, (one, other)
        decisions.add(hit)
    assert decisions == {True, False}
