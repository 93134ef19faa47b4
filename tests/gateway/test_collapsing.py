import asyncio
import threading

import httpx2
import openai
import pytest

import askonce
from tests.gateway.support import APIS, BROKEN, KEY, STATUS_ERRORS, body_of, until

FIRST = "This is answer 1."


def following(cache):
    return sum(flight.followers for flight in list(cache._engine.flights.active.values()))


@pytest.mark.parametrize("api", APIS)
def test_a_miss_is_streamed_unbuffered_and_stored_only_at_its_end(caller, provider, gate, api):
    provider.script(gates={5: gate})
    pieces = caller.pieces(caller.open(api=api, stream=True)[1])
    assert (next(pieces), caller.cache.entries()) == ("This", [])
    gate.set()
    assert "".join(pieces) == " is answer 1."
    assert len(caller.cache.entries()) == 1


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("leader_streams", [False, True])
def test_identical_requests_make_one_call_in_any_framing(caller, provider, gate, pool, api, leader_streams):
    provider.script(hold=gate)
    asked = [pool.submit(caller.ask, api=api, stream=leader_streams)]
    until(lambda: provider.requests)
    asked += [pool.submit(caller.ask, api=api, stream=stream) for stream in (False, True) * 2]
    until(lambda: following(caller.cache) == 4)
    gate.set()
    assert ({each.result().text for each in asked}, len(provider.requests)) == ({FIRST}, 1)
    assert (caller.cache.stats().hits, caller.cache.stats().misses) == (4, 1)


def test_a_purge_by_a_followers_tag_keeps_the_answer_from_being_stored(caller, provider, gate, pool):
    provider.script(hold=gate)
    asked = [pool.submit(caller.ask)]
    until(lambda: provider.requests)
    asked.append(pool.submit(caller.ask, headers={"X-Askonce-Tags": "article-7"}))
    until(lambda: following(caller.cache))
    caller.cache.invalidate(tag="article-7")
    gate.set()
    assert [each.result().text for each in asked] == [FIRST, FIRST]
    assert not caller.ask().hit


def test_identical_embedding_requests_make_one_call(caller, provider, gate, pool):
    provider.script(hold=gate)
    asked = [pool.submit(caller.embed, ["a", "b"]) for _ in range(3)]
    until(lambda: following(caller.cache) == 2)
    gate.set()
    assert ([len(each.result().data) for each in asked], len(provider.requests)) == ([2, 2, 2], 1)


def test_calls_are_not_shared_between_owners(caller, provider, gate):
    provider.script(gates={2: gate})
    _, stream = caller.open(stream=True)
    assert caller.ask(stream=True, key="sk-other").text == "This is answer 2."
    gate.set()
    assert "".join(caller.pieces(stream)) == FIRST


def test_the_first_caller_hanging_up_does_not_fail_the_others(caller, provider, gate):
    provider.script(gates={2: gate})
    _, first = caller.open(stream=True)
    headers, second = caller.open(stream=True)
    caller.wait(first.close())
    gate.set()
    assert ("".join(caller.pieces(second)), "collapsed" in headers["cache-status"]) == (FIRST, True)
    assert caller.ask().hit


def test_a_call_that_nobody_reads_is_given_up_and_holds_no_one_back(caller, provider, gate):
    provider.script(gates={2: gate})
    caller.wait(caller.open(stream=True)[1].close())
    until(lambda: all(flight.call.broadcast.abandoned for flight in list(caller.cache._engine.flights.active.values())))
    assert caller.ask().text == "This is answer 2."
    gate.set()
    assert caller.ask().text == "This is answer 2."


def impatiently(caller):
    client = caller.client("chat").with_options(timeout=0.4)
    with pytest.raises(openai.APITimeoutError):
        caller.wait(client.chat.completions.create(**body_of()))


def test_the_first_callers_timeout_is_not_the_others(caller, provider, gate, pool):
    provider.script(hold=gate)
    first = pool.submit(impatiently, caller)
    until(lambda: provider.requests)
    second = pool.submit(caller.ask)
    first.result()
    gate.set()
    assert second.result().text.startswith("This is answer")


def test_a_later_caller_keeps_its_own_timeout(caller, provider, gate, pool):
    provider.script(hold=gate)
    first = pool.submit(caller.ask)
    until(lambda: provider.requests)
    impatiently(caller)
    gate.set()
    assert first.result().text == FIRST


async def test_a_leader_cancelled_before_its_call_releases_its_followers(gateway_cache, provider, gate, monkeypatch):
    cache, boarded = gateway_cache(), threading.Event()
    count = cache._engine.store.count
    body = body_of(question="A long request is looked up off the event loop. " * 1500)

    def count_slowly(*arguments):  # a miss is counted just after its flight opens
        boarded.set()
        gate.wait(10)
        count(*arguments)

    monkeypatch.setattr(cache._engine.store, "count", count_slowly)
    async with askonce.wrap(openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key=KEY), cache) as client:
        leader = asyncio.create_task(client.chat.completions.create(**body))
        await asyncio.to_thread(boarded.wait, 10)
        follower = asyncio.create_task(client.chat.completions.create(**body))
        await asyncio.to_thread(until, lambda: following(cache))
        leader.cancel()
        await asyncio.wait([leader])
        gate.set()
        assert (await asyncio.wait_for(follower, 5)).choices[0].message.content == FIRST
    cache.close()


def test_one_keys_rejection_is_not_passed_to_another(connect, provider, gate, pool):
    caller = connect(share_credentials=True)
    provider.script(401, hold=gate)
    first = pool.submit(caller.ask, key="sk-wrong")
    until(lambda: provider.requests)
    second = pool.submit(caller.ask)
    until(lambda: following(caller.cache))
    gate.set()
    assert (first.exception().status_code, second.result().text) == (401, "This is answer 2.")


def test_a_stream_that_breaks_breaks_for_all_who_share_it(caller, provider, gate):
    provider.script(gates={2: gate}, stop_after=3, drop=True)
    streams = [caller.open(stream=True)[1] for _ in range(2)]
    gate.set()
    for stream in streams:
        with pytest.raises(BROKEN):
            list(caller.pieces(stream))
    assert not caller.ask().hit


def test_a_crowd_with_failures_and_hang_ups_leaves_nobody_waiting(caller, provider, pool):
    provider.answer, provider.latency = str.upper, 0.01
    for number in range(30):
        provider.script(**[{"status": 500}, {"stop_after": 0, "drop": True}, {}][number % 3])

    def visit(number):
        question = f"Define item {number // 8}"
        try:
            if number % 4 == 0:
                caller.wait(caller.open(question, stream=True)[1].close())
            else:
                assert caller.ask(question, stream=number % 3 == 0).text == question.upper()
        except STATUS_ERRORS + BROKEN as error:
            assert not isinstance(error, openai.APITimeoutError | httpx2.TimeoutException)

    list(pool.map(visit, range(80)))
    until(lambda: not caller.cache._engine.flights.active)
