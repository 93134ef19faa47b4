"""A request that asks for variety gets another answer each time within a run, and the same ones in the next run."""

import threading
from contextlib import suppress

import pytest

from askonce import ConfigError
from tests.gateway.support import APIS, BROKEN, PATHS, REWORDED, STATUS_ERRORS, body_of, until, user

SILENCE = 60
HOT = {"temperature": 1}


@pytest.fixture
def new_run(connect, way, clock):
    """A new wrapped client, or the same server after a silence."""
    callers = []

    def start():
        if way != "proxy" or not callers:
            callers.append(connect())
        clock.advance(SILENCE)
        return callers[-1]

    return start


@pytest.mark.parametrize("api", APIS)
def test_five_calls_get_five_answers_and_the_next_run_gets_them_free(new_run, provider, api):
    first, *later = (
        [caller.ask(api=api, stream=number == streamed, **HOT) for number in range(5)]
        for streamed in range(3)
        for caller in [new_run()]
    )
    for run in (first, *later):
        assert [said.text for said in run] == [f"This is answer {n}." for n in range(1, 6)]
        assert [said.reason.partition(" of")[0] for said in run] == [f"sample {n}" for n in range(1, 6)]
    assert len(provider.requests) == 5


def test_calls_at_once_are_not_merged(new_run, provider, pool, gate):
    caller = new_run()
    for _ in range(5):
        provider.script(hold=gate)
    calls = [pool.submit(caller.ask, **HOT) for _ in range(5)]
    until(lambda: len(provider.requests) == 5)
    gate.set()
    first, caller = {call.result().text for call in calls}, new_run()
    assert set(pool.map(lambda _: caller.ask(**HOT).text, range(5))) == first
    assert (len(first), len(provider.requests)) == (5, 5)


@pytest.mark.parametrize(
    "failure",
    [{"status": 500}, {"stop_after": 0, "drop": True}, {"stop_after": 3}, {"stop_after": 3, "drop": True}],
    ids=str,
)
def test_a_retry_takes_the_number_of_the_call_that_failed(new_run, provider, failure):
    caller = new_run()
    first = [caller.ask(**HOT).text]
    provider.script(**failure)
    with suppress(*STATUS_ERRORS, *BROKEN):
        caller.ask(stream=True, **HOT)
    first.append(caller.ask(**HOT).text)
    caller = new_run()
    assert [caller.ask(**HOT).text for _ in first] == first == ["This is answer 1.", "This is answer 3."]


@pytest.mark.parametrize(
    ("path", "fields", "answers"),
    [
        ("/u/openai/chat/completions", {}, 1),
        ("/u/openai/chat/completions", {"temperature": 0.4}, 1),
        ("/u/openai/chat/completions", {"temperature": 0.5, "seed": None}, 3),
        ("/u/openai/chat/completions", {"temperature": 1, "seed": 0}, 1),
        ("/u/openai/chat/completions", {"temperature": 1, "random_seed": 7}, 1),
        ("/u/ollama/api/chat", {"options": {"temperature": 1, "seed": -1}, "stream": False}, 3),
        ("/u/ollama/api/chat", {"options": {"temperature": 1, "seed": 7}, "stream": False}, 1),
        ("/u/gemini/v1beta/models/m:generateContent", {"generation_config": HOT}, 3),
        ("/u/gemini/v1beta/models/m:generateContent", {"generationConfig": HOT | {"seed": 7}}, 1),
    ],
    ids=str,
)
def test_which_requests_ask_for_variety(serve, provider, path, fields, answers):
    api = path.split("/")[2]
    proxy = serve(upstreams={api: f"{api}:{provider.url}"})
    provider.digests["stand-in:latest"] = "a" * 64
    body = {"contents": [{"role": "user", "parts": [{"text": "What is a parcel?"}]}]} if api == "gemini" else body_of()
    for _ in range(3):
        proxy.http.post(path, json=body | fields).raise_for_status()
    assert len(provider.requests) == answers


@pytest.mark.parametrize("way", ["proxy"])
def test_shared_samples_are_the_first_of_the_fresh_ones(connect):
    caller = connect(profiles={"one": {"samples": "shared"}, "faq": {"audit_rate": 0}})
    assert [caller.ask(**HOT).text for _ in range(2)] == ["This is answer 1.", "This is answer 2."]
    for profile in ("one", "one", "one", "faq"):
        assert caller.ask(headers={"X-Askonce-Profile": profile}, **HOT).text == "This is answer 1."
    assert len({caller.ask(headers={"X-Askonce-Sample": "9"}, **HOT).text for _ in range(3)}) == 1
    with pytest.raises(ConfigError, match="samples must be one of fresh, shared"):
        connect(profiles={"one": {"samples": "many"}})


@pytest.mark.parametrize("way", ["wrapped"])
def test_only_a_first_sample_is_served_by_meaning(connect):
    caller = connect(models=True)
    said = [caller.ask(question, **HOT).text for question in (*[body_of()["messages"]] * 2, *[[user(REWORDED)]] * 2)]
    assert said == [f"This is answer {n}." for n in (1, 2, 1, 3)]


@pytest.mark.parametrize("way", ["proxy"])
def test_a_run_lasts_while_its_caller_keeps_asking_or_waiting(caller, provider, clock, pool):
    def sample(*question, **more):
        return int(caller.ask(*question, **HOT, **more).reason.split()[1])

    assert sample() == 1
    for _ in range(3):
        clock.advance(SILENCE - 1)
        sample("What is a parcel?")
    provider.script(hold=(gate := threading.Event()))
    slow = pool.submit(sample)
    until(lambda: len(provider.requests) == 5)
    clock.advance(2 * SILENCE)
    assert (sample(), sample(user="ann")) == (3, 1)
    gate.set()
    assert slow.result() == 2
    clock.advance(SILENCE - 1)
    assert sample(user="ann") == 2
    clock.advance(1)
    assert sample() == 1


@pytest.mark.both_stores
def test_workers_share_one_run(serve, provider, clock, store, pool):
    workers = [serve(workers=2 if "://" not in str(store) else 1) for _ in range(2)]

    def ask(number):
        return workers[number % 2].http.post(PATHS["chat"], json=body_of(**HOT))

    provider.script(500)
    assert [ask(0).status_code, ask(0).headers["x-askonce-reason"][:8]] == [500, "sample 1"]
    first = {
        "This is answer 2.",
        *(each.json()["choices"][0]["message"]["content"] for each in pool.map(ask, range(4))),
    }
    clock.advance(3600)
    again = {ask(number).json()["choices"][0]["message"]["content"] for number in range(5)}
    assert (first, len(first), len(provider.requests)) == (again, 5, 6)
