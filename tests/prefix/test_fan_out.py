"""Each runs through the proxy, a wrapped client and a wrapped async client."""

import json
from concurrent.futures import wait

import pytest

from tests.gateway.conftest import connect, gate, gateway_cache, pool, provider, serve, way  # noqa: F401
from tests.gateway.support import APIS, BROKEN, STATUS_ERRORS, until, user

# ruff: noqa: F811
LONG = "Follow the house rules. " * 400
MODELS = {"messages": "claude-sonnet-4-5", "chat": "gpt-5.6", "responses": "gpt-5.6"}
WAIT = "askonce.gateway.upstream.FAN_OUT_WAIT_SECONDS"


@pytest.fixture(autouse=True)
def wait_for_ever(monkeypatch):
    monkeypatch.setattr(WAIT, 600)


def ask(caller, question, api="chat", prefix=LONG, model="gpt-4o", **options):
    return caller.ask([user(prefix), user(question)], api, model=model, **options)


def lead(provider, pool, caller, **options):
    before = len(provider.requests)
    leader = pool.submit(ask, caller, "leader", **options)
    until(lambda: len(provider.requests) > before)
    return leader


def held(provider, pool, caller, **options):
    before = len(provider.requests)
    followers = [pool.submit(ask, caller, f"follower {n}", **options) for n in range(3)]
    assert not wait(followers, 0.2).done
    assert len(provider.requests) == before
    return followers


@pytest.mark.parametrize("api", APIS)
def test_the_rest_go_at_the_first_token(connect, provider, pool, gate, api):
    caller = connect(fan_out=True, breakpoints=True)
    options, end = {"api": api, "model": MODELS[api], "stream": True}, type(gate)()
    ask(caller, "the first sight of the prefix", **options)
    provider.script(gates={0: gate, 3: end})  # the headers come at once, and are not a token
    leader = lead(provider, pool, caller, **options)
    followers = held(provider, pool, caller, **options)
    gate.set()
    assert all(each.result(5).text for each in followers)
    assert not leader.done()
    end.set()
    assert leader.result(5).text


@pytest.mark.parametrize("failure", [{"status": 529}, {"drop": True, "stop_after": 0}])
def test_a_failure_releases_the_rest(connect, provider, pool, gate, failure):
    caller = connect(fan_out=True)
    provider.script(hold=gate, **failure)
    leader = lead(provider, pool, caller)
    followers = held(provider, pool, caller)
    gate.set()
    assert isinstance(leader.exception(5), STATUS_ERRORS + BROKEN)
    assert all(each.result(5).text for each in followers)


@pytest.mark.parametrize(
    ("settings", "both", "follower"),
    [
        pytest.param({"fan_out": True}, {}, {}, id="the wait is bounded"),
        pytest.param({}, {}, {}, id="off by default"),
        pytest.param({"fan_out": True}, {}, {"prefix": "Other. " + LONG}, id="another prefix"),
        pytest.param({"fan_out": True}, {}, {"key": "another"}, id="another key"),
        pytest.param({"fan_out": True}, {"prefix": "Short."}, {}, id="below the minimum"),
        pytest.param({"fan_out": True}, {"api": "messages", "model": MODELS["messages"]}, {}, id="no breakpoint"),
    ],
)
def test_a_request_overtakes_a_silent_one(connect, provider, pool, gate, monkeypatch, settings, both, follower):
    if settings and not (both or follower):
        monkeypatch.setattr(WAIT, 0.05)
    caller = connect(**settings)
    provider.script(hold=gate)
    leader = lead(provider, pool, caller, **both)
    assert ask(caller, "follower", **both | follower).text
    assert not leader.done()
    gate.set()
    leader.result(5)


@pytest.mark.parametrize("expired", [False, True])
def test_a_warm_prefix_holds_nobody_until_it_expires(connect, provider, pool, gate, clock, expired):
    caller = connect(fan_out=True)
    ask(caller, "warms it")
    clock.advance(601 if expired else 599)
    provider.script(hold=gate)
    leader = lead(provider, pool, caller)
    followers = held(provider, pool, caller) if expired else []
    assert expired or ask(caller, "follower").text
    gate.set()
    assert all(each.result(5).text for each in [leader, *followers])


def marks_last(provider):
    return "cache_control" in json.dumps(provider.requests[-1].json)


@pytest.mark.parametrize("until_when", ["its reply begins", "it fails", "a reply would have begun"])
def test_without_the_gate_one_request_at_a_time_pays_for_a_write(connect, provider, pool, gate, clock, until_when):
    caller, options = connect(breakpoints=True), {"api": "messages", "model": MODELS["messages"]}
    ask(caller, "the first sight of the prefix", **options)
    provider.script(hold=gate, status=529 if until_when == "it fails" else 200)
    leader = lead(provider, pool, caller, **options)
    assert marks_last(provider)
    ask(caller, "too early to read it", **options)
    assert not marks_last(provider)
    if until_when == "a reply would have begun":
        clock.advance(4)
    else:
        gate.set()
        wait([leader], 5)
    ask(caller, "in time", **options)
    assert marks_last(provider)
    gate.set()


def test_those_who_wait_at_the_gate_are_marked(connect, provider, pool, gate):
    caller = connect(fan_out=True, breakpoints=True)
    options = {"api": "messages", "model": MODELS["messages"]}
    ask(caller, "the first sight of the prefix", **options)
    provider.script(hold=gate)
    leader = lead(provider, pool, caller, **options)
    followers = held(provider, pool, caller, **options)
    gate.set()
    wait([leader, *followers], 5)
    assert ["cache_control" in json.dumps(each.json) for each in provider.requests] == [False, True, True, True, True]
