"""An answer about the very words of a question serves no other form of it."""

import pytest

from tests.matching.support import Library

TUTOR = "You are an ESL teacher. Give feedback."
DESK = "You are the help desk of an online shop."
OPEN = "Open Account, choose Addresses and edit the billing address."
BILLING = "How do I change my billing address?"

ABOUT_THE_WORDS = [
    (None, "Is accomodate spelled right?", "No, that is a misspelling.", "Is accommodate spelled right?"),
    (None, "Is seperate a word?", "No, you mean separate.", "Is separate a word?"),
    (None, "How many r's are in strawbery?", "There are two in that word.", "How many r's are in strawberry?"),
    (None, "Base64 of Hello", "SGVsbG8=", "Base64 of hello"),
    (None, "Reverse the string Stressed", "dessertS", "Reverse the string stressed"),
    (None, "What is the ASCII code of A?", "It is 65 in decimal.", "What is the ASCII code of a?"),
    (None, "Was bedeutet Weg?", "Ein Weg ist ein Pfad.", "Was bedeutet weg?"),
    (
        None,
        "How do I reset my pasword?",
        "I take it that pasword is a slip. Open Settings.",
        "How do I reset my password?",
    ),
    (None, f"Good morning! {BILLING}", f"Good morning! {OPEN}", f"Good evening! {BILLING}"),
    (None, "Is this grammatical? He have a car.", "No, the verb does not agree.", "Is this grammatical? He has a car."),
    (TUTOR, "I recieved your letter.", "Nearly! Watch your spelling in the verb.", "I received your letter."),
    ("Be kind.", "She doesn't like apples.", "Great job, that sentence is correct.", "She don't like apples."),
    ("Du bist ein Korrektor.", "Ich gehe nach hause.", "Das letzte Wort schreibt man groß.", "Ich gehe nach Hause."),
    ("Français.", "Hi, where is the station?", "Salut, où est la gare dans cette ville ?", "Where is the station?"),
]
ORDINARY = [
    (DESK, f"Good morning! {BILLING}", OPEN, f"Good evening! {BILLING}"),
    (DESK, f"Hi! {BILLING}", f"Hi! {OPEN}", BILLING.lower()),
    (DESK, "How do I change my billing adress?", OPEN, BILLING),
    (DESK, "My parcel arrived damaged.", "Send us a photo, and we will replace it.", "my parcel arrived damaged"),
    (None, "What is the capital of France?", "Paris", "what is the capital of france"),
    (None, "Was ist die Hauptstadt von Peru?", "Die Hauptstadt ist Lima.", "was ist die hauptstadt von peru"),
    (None, "Is Paris north of Lyon?", "Yes, it is.", "is paris north of lyon"),
    (None, "What is the NATO alphabet?", "- A: Alfa\n" * 28 + "Done!", "what is the NATO alphabet"),
]


@pytest.mark.parametrize(("system", "stored", "answer", "asked"), ABOUT_THE_WORDS + ORDINARY)
def test_a_change_of_form_hits_unless_the_answer_is_about_the_words(cache, system, stored, answer, asked):
    served = Library(cache).reuse(stored, answer, asked, **({"system": system} if system else {}))
    assert served.hit == ((system, stored, answer, asked) in ORDINARY), served.reason
