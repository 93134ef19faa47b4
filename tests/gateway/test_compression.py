import json
import random

import pytest

from tests.gateway.support import APIS, until, user

PRETTY = '{\n  "b": "two  spaces \\" and\\n more ",\n  "a": [1.10, 1e3]\n}'
MINIFIED = '{"b":"two  spaces \\" and\\n more ","a":[1.10,1e3]}'
LARGE = "The terms of the agreement are as follows, and apply to every customer. " * 20 + "End."
THINKING = {"type": "thinking", "thinking": "Hm.  \n\n\n\n" + LARGE, "signature": "c2ln"}
VERBATIM = [
    "def f():  \n    return 1  \n\n\n\nf()",
    "```\n  code  \n\n\n\nmore  \n```",
    'He said "one  \n\n\n\ntwo"',
    'He said "one \\" and  \n\n\n\ntwo"',
    "INSERT INTO t VALUES ('one  \n\n\n\ntwo')",
    "log(`one  \n\n\n\ntwo`)",
]


@pytest.fixture
def way():
    return "wrapped"


@pytest.fixture
def sent(connect, provider):
    caller = connect(compress=True)

    def send(turns, api="chat", **fields):
        caller.ask(turns, api, headers={"cache-control": "no-store"}, **fields)
        return provider.requests[-1].json["input" if api == "responses" else "messages"]

    return send


def result(api, text, id="call_1"):
    if api == "messages":
        return user([{"type": "tool_result", "tool_use_id": id, "content": text}])
    if api == "chat":
        return {"role": "tool", "tool_call_id": id, "content": text}
    return {"type": "function_call_output", "call_id": id, "output": text}


def test_it_is_off_by_default(caller, provider):
    caller.ask("One.  \n\n\n\nTwo.")
    assert provider.requests[0].json["messages"] == [user("One.  \n\n\n\nTwo.")]


@pytest.mark.parametrize("api", APIS)
def test_json_results_are_minified_and_prose_is_tidied(sent, api):
    other = result(api, "a log  \n\n\n\n  line")
    turns = sent([user("It's `one`.  \n\n\n\nTwo. "), result(api, PRETTY), other], api)
    assert turns == [user("It's `one`.\n\nTwo."), result(api, MINIFIED), other]


@pytest.mark.parametrize("text", VERBATIM)
def test_code_and_strings_stay(sent, text):
    assert sent([user(text)]) == [user(text)]


@pytest.mark.parametrize("api", APIS)
def test_a_large_repeat_refers_to_the_first(sent, api):
    turns = sent([user("Go."), result(api, LARGE), result(api, LARGE, "call_2"), user("Go.")], api)
    assert [turns[1], turns[3]] == [result(api, LARGE), user("Go.")]
    assert "Identical to the earlier result of tool call call_1" in json.dumps(turns[2])
    assert LARGE not in json.dumps(turns[2])


def test_a_reference_is_never_ambiguous_or_left_dangling(sent):
    versions = [user(LARGE), user(LARGE + " Amended."), user(LARGE)]
    assert sent(versions) == versions
    assert sent([user(LARGE)] * 2, "responses", truncation="auto") == [user(LARGE)] * 2


@pytest.mark.parametrize("seed", range(8))
def test_a_growing_conversation_keeps_its_prefix_and_its_meaning(sent, seed):
    chance, turns, before = random.Random(seed), [user("Begin.  ")], []
    for number in range(12):
        value = {"".join(chance.choices(' \n\t"\\{é', k=8)): [chance.random(), " a  b "] for _ in range(3)}
        prose = "".join(chance.choices(["word", "word  ", "\n", "\n\n\n", "\r\n"], k=12)) + "end"
        indented = "\n".join(" " * chance.randrange(1, 9) + "line  " for _ in range(4))
        fixed = [
            {"role": "assistant", "content": [THINKING, {"type": "text", "text": prose}]},
            user(chance.choice([indented, *VERBATIM])),
        ]
        loose = user(chance.choice([prose, LARGE, f"{LARGE} {chance.randrange(2)}"]))
        turns += [*fixed, result("messages", json.dumps(value, indent=chance.randrange(1, 5)), f"c{number}"), loose]
        after = sent(turns, "messages")
        assert after[: len(before)] == before
        assert after[-4:-2] == fixed
        assert after[-2]["content"][0]["content"] == json.dumps(value, separators=(",", ":"))
        if loose["content"] == prose:
            assert after[-1]["content"].split() == prose.split()
        before = after


def test_the_key_is_the_original_request_and_the_fact_of_compression(connect):
    compressing = connect(compress=True)
    compressing.ask([user("One.  "), user("Two.")])
    until(lambda: compressing.cache.stats().entries)
    assert compressing.ask([user("One.  "), user("Two.")]).hit
    assert not compressing.ask([user("One."), user("Two.")]).hit
    assert not connect().ask([user("One.  "), user("Two.")]).hit
