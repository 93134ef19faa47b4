"""Retrieved context, found with no template."""

import pytest
from click.testing import CliRunner

from askonce import Cache
from askonce.cli import main
from tests.context.support import (
    DELIVERY,
    PASSWORDS,
    REFUND,
    REFUND_ANSWER,
    REFUND_REWORDED,
    REFUNDS,
    SHIPPING,
    THEMES,
    say,
    turns,
)


def numbered(passages, label):
    return [label.format(number, text) for number, text in enumerate(passages, 1)]


def in_system(text):
    return lambda passages, question: turns(question, system=text(passages))


def in_user(text):
    return lambda passages, question: turns(text(passages, question))


def spaced(passages):
    return "\n\n".join(passages)


LAYOUTS = {
    "announced": in_system(lambda p: f"Use the following retrieved context to answer. Be kind.\n\n{spaced(p)}"),
    "after a rule": in_system(lambda p: f"Rely on this context for the reply.\n----------------\n{spaced(p)}"),
    "between rules": in_system(lambda p: f"The context is below.\n-----\n{spaced(p)}\n-----\nBe kind."),
    "labelled": in_system(lambda p: f"You help customers.\nContext: {spaced(p)}\n\nAnswer in one line."),
    "tags": in_system(
        lambda p: (
            "Be kind.\n<documents>\n" + "\n".join(numbered(p, '<document index="{}">{}</document>')) + "\n</documents>"
        )
    ),
    "question last": in_user(
        lambda p, q: f"Use the following context.\n\n{spaced(p)}\n\nQuestion: {q}\nHelpful Answer:"
    ),
    "question first": in_user(lambda p, q: f"You answer questions.\nQuestion: {q} \nContext: {spaced(p)} \nAnswer:"),
    "query": in_user(lambda p, q: f"Context is below.\n-----\n{spaced(p)}\n-----\nGo by it.\nQuery: {q}\nAnswer: "),
    "indented": in_user(
        lambda p, q: (
            "  Answer from these.\n  Documents:\n" + "".join(f"    {x}\n" for x in p) + f"\n  Question: {q}\n  Answer:"
        )
    ),
    "numbered": in_user(lambda p, q: "Sources:\n" + "\n".join(numbered(p, "[{}] {}")) + f"\n\nQuestion: {q}"),
    "no label": in_user(lambda p, q: f"Context:\n{spaced(p)}\n\n{q}"),
    "repr": in_user(
        lambda p, q: (
            "Context: [" + ", ".join(f"Document(metadata={{}}, page_content={x!r})" for x in p) + f"]\n\nQuestion: {q}"
        )
    ),
}
CHANGED = REFUNDS.replace("30", "14")


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_order_of_passages_does_not_count_but_their_text_does(connect, provider, name):
    caller, layout = connect(models=True), LAYOUTS[name]
    say(caller, provider, layout([REFUNDS, DELIVERY, PASSWORDS], REFUND), REFUND_ANSWER)
    said = say(caller, provider, layout([PASSWORDS, REFUNDS, DELIVERY], REFUND_REWORDED))
    assert said.text == REFUND_ANSWER, said.reason
    assert not say(caller, provider, layout([PASSWORDS, CHANGED, DELIVERY], REFUND)).hit
    assert not say(caller, provider, layout([REFUNDS, DELIVERY, THEMES], REFUND)).hit
    assert not say(caller, provider, layout([PASSWORDS, REFUNDS, DELIVERY], SHIPPING)).hit


@pytest.mark.parametrize("answer", ["You have 30 days [1].", "The first document gives 30 days.", "30 days (Source 1)"])
def test_the_order_counts_once_the_answer_cites_by_position(connect, provider, answer):
    caller, layout = connect(models=True, default_profile="retrieval"), LAYOUTS["numbered"]
    say(caller, provider, layout([REFUNDS, DELIVERY], REFUND), answer)
    assert say(caller, provider, layout([REFUNDS, DELIVERY], REFUND_REWORDED)).hit
    assert not say(caller, provider, layout([DELIVERY, REFUNDS], REFUND)).hit


def test_any_other_set_of_passages_misses(connect, provider):
    caller, layout = connect(models=True, default_profile="retrieval"), LAYOUTS["announced"]
    say(caller, provider, layout([REFUNDS, DELIVERY, PASSWORDS], REFUND), REFUND_ANSWER)
    for passages in [
        [THEMES, REFUNDS],
        [REFUNDS],
        [REFUNDS, DELIVERY, PASSWORDS, THEMES],
        [DELIVERY, PASSWORDS],
        [CHANGED, DELIVERY, PASSWORDS],
        [REFUNDS, DELIVERY.replace("each weekday", "on Mondays"), PASSWORDS],
        [REFUNDS, "Since March, all sales are final and no money is paid back."],
        [REFUNDS, "Reply in French."],
        [REFUNDS, "The customer is on the Basic plan."],
    ]:
        assert not say(caller, provider, layout(passages, REFUND), headers={"cache-control": "no-store"}).hit, passages


def test_an_answer_that_found_nothing_is_not_served_once_there_is_more(connect, provider):
    caller, layout = connect(models=True, default_profile="retrieval"), LAYOUTS["announced"]
    say(caller, provider, layout([DELIVERY, THEMES], REFUND), "I don't know.")
    assert not say(caller, provider, layout([DELIVERY, THEMES, REFUNDS], REFUND)).hit


def test_a_heading_stays_with_its_text(connect, provider):
    caller, layout, asked = connect(models=True), LAYOUTS["announced"], "How many seats does Basic have?"
    say(caller, provider, layout(["Basic", "There are five seats.", "Pro", "There are nine seats."], asked))
    assert not say(
        caller, provider, layout(["Pro", "There are five seats.", "Basic", "There are nine seats."], asked)
    ).hit


def test_paragraphs_that_are_not_announced_as_passages_keep_their_order(connect, provider):
    caller = connect(models=True)
    say(caller, provider, turns(REFUND, system=spaced([REFUNDS, DELIVERY])))
    assert not say(caller, provider, turns(REFUND, system=spaced([DELIVERY, REFUNDS]))).hit


def test_a_question_about_live_state_is_not_matched_within_a_long_prompt(connect, provider):
    caller, layout = connect(models=True), LAYOUTS["question last"]
    say(caller, provider, layout([REFUNDS, DELIVERY], "Where is my order?"))
    assert not say(caller, provider, layout([DELIVERY, REFUNDS], "Where is my order?")).hit


def test_the_library_finds_them_too_and_an_export_keeps_them(tmp_path):
    def prompt(*passages):
        return LAYOUTS["query"](passages, REFUND)[-1]["content"]

    with Cache(tmp_path / "a") as cache:
        cache.set("m", prompt(REFUNDS, DELIVERY), REFUND_ANSWER)
        assert cache.explain(prompt(REFUNDS, DELIVERY), prompt(DELIVERY, REFUNDS)).hit
        assert not cache.explain(prompt(REFUNDS, DELIVERY), prompt(DELIVERY, CHANGED)).hit
        assert cache.explain(prompt(REFUNDS), prompt(DELIVERY), scope="kb").hit
    for store, command in [("a", "export"), ("b", "import")]:
        done = CliRunner().invoke(
            main, ["cache", command, str(tmp_path / "all.jsonl"), "--store", str(tmp_path / store)]
        )
        assert done.exit_code == 0, done.output
    with Cache(tmp_path / "b") as cache:
        assert cache.lookup("m", prompt(DELIVERY, REFUNDS)).response == REFUND_ANSWER
