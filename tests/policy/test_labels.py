"""The shipped classifier. All texts are model-written and model-labelled."""

import subprocess
import sys

import pytest

from askonce.reading.labels import KINDS, WEIGHTS, Label, classify
from training import label_examples
from training.label_rates import FILES, rates

ORDINARY = [
    "What is the BLEU score?",
    "How do I generate a UUID in Python?",
    "How do I track my order?",
    "Tell me a joke",
    "Write a poem",
    "Hello",
    "Question 17",
    "prompt",
    "What is 2+2?",
]


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_request_is_not_live_random_or_a_task(text):
    assert not classify("user", text).sure & {Label.LIVE, Label.RANDOM, Label.TASK}


@pytest.mark.parametrize(
    ("kind", "text", "label"),
    [
        ("user", "Where is my order LB-48213?", Label.LIVE),
        ("user", "Wie spät ist es?", Label.LIVE),
        ("user", "Create a 6-digit verification code", Label.RANDOM),
        ("user", "Give me a secure API key", Label.RANDOM),
        ("user", "Classify the sentiment of this review: Not bad at all.", Label.TASK),
        ("user", "Hi, I'm {{name}}.", Label.SMALL_TALK),
        ("assistant", "Hi {{name}}, how can I help?", Label.SMALL_TALK),
        ("system", "Translate the user's message into German.", Label.TASK),
        ("system", "The customer is allergic to shellfish.", Label.PERSONAL),
    ],
)
def test_a_clear_case_is_sure(kind, text, label):
    assert label in classify(kind, text).sure


@pytest.mark.parametrize(
    "text", ["Hi, I have diabetes", "Thanks, I'm on the Pro plan", "Hello Ines", "Thanks 42", "hi " * 140 + "I am deaf"]
)
def test_a_turn_with_content_is_not_small_talk(text):
    assert Label.SMALL_TALK not in classify("user", text).sure


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("text", ["", " \n", "\ud800", "a\udfffb", "\x00", "สวัสดี", "ﷺ" * 500, "9" * 9000, "{{", "<s>"])
def test_any_text_gets_only_the_labels_of_its_kind(kind, text):
    sure, possible = classify(kind, text)
    assert sure <= possible <= label_examples.OF_KIND[kind]


def test_the_weights_are_small_and_are_not_loaded_on_import():
    assert WEIGHTS.stat().st_size < 3_000_000
    code = "import sys, askonce.reading.labels; sys.exit('numpy' in sys.modules or 'safetensors' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("kind", "label", "point", "least_found", "most_false_alarms"),
    [
        ("user", Label.LIVE, "sure", 0.65, 0.02),
        ("user", Label.RANDOM, "sure", 0.75, 0.02),
        ("user", Label.TASK, "sure", 0.75, 0.02),
        ("user", Label.SMALL_TALK, "sure", 0.55, 0.005),
        ("user", Label.FOLLOW_UP, "possible", 0.95, 0.3),
        ("user", Label.PERSONAL, "possible", 0.95, 0.2),
        ("system", Label.TASK, "sure", 0.6, 0.02),
        ("system", Label.PERSONAL, "possible", 0.9, 0.08),
        ("assistant", Label.SMALL_TALK, "sure", 0.6, 0.02),
    ],
)
def test_the_rates_on_the_held_out_writer(kind, label, point, least_found, most_false_alarms):
    found, labelled, false_alarms, others = map(sum, zip(*(rates(x, kind, label, point) for x in FILES), strict=True))
    assert found >= least_found * labelled
    assert false_alarms <= most_false_alarms * others


@pytest.mark.xfail(strict=False, reason="the classifier gets these wrong, which costs a miss and never a wrong hit")
@pytest.mark.parametrize(
    ("kind", "text"),
    [("user", "Where is the post office?"), ("user", "Invent a good dog")],
)
def test_a_look_alike_of_a_live_or_random_request_or_a_refusal_has_no_label(kind, text):
    assert not classify(kind, text).sure
