import asyncio

import pytest

from askonce import AsyncCache

pytestmark = pytest.mark.both_stores


@pytest.fixture
async def cache(store, clock):
    async with AsyncCache(store, clock, embedder=None) as opened:
        yield opened


class Upstream:
    """A model call that ends when the test says so."""

    def __init__(self, outcome="a"):
        self.outcome, self.calls = outcome, 0
        self.started, self.release, self.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self.calls += 1
        self.started.set()
        try:
            await asyncio.wait_for(self.release.wait(), 10)
        except asyncio.CancelledError:
            self.cancelled.set()
            raise
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome


async def callers(cache, upstream, followers):
    """The leader, then followers that have had time to join it."""
    tasks = [asyncio.create_task(cache.get_or_compute("m", "q", upstream))]
    await upstream.started.wait()
    tasks += [asyncio.create_task(cache.get_or_compute("m", "q", upstream)) for _ in range(followers)]
    await asyncio.sleep(0.3 if followers else 0)
    return tasks


@pytest.mark.parametrize("outcome", ["a", RuntimeError("upstream")])
async def test_one_outcome_reaches_every_caller(cache, outcome):
    upstream = Upstream(outcome)
    tasks = await callers(cache, upstream, 20)
    upstream.release.set()
    assert await asyncio.gather(*tasks, return_exceptions=True) == [outcome] * 21
    assert (upstream.calls, len(await cache.entries())) == (1, outcome == "a")


@pytest.mark.parametrize("cancelled", [0, 1])
async def test_a_cancelled_caller_does_not_disturb_the_rest(cache, cancelled):
    upstream = Upstream()
    tasks = await callers(cache, upstream, 2)
    tasks.pop(cancelled).cancel()
    await asyncio.sleep(0.01)
    upstream.release.set()
    assert (await asyncio.gather(*tasks), upstream.calls) == (["a", "a"], 1)


@pytest.mark.parametrize("followers", [0, 2])
async def test_cancelling_the_leader_last_stops_the_computation(cache, followers):
    upstream = Upstream()
    for task in reversed(await callers(cache, upstream, followers)):
        task.cancel()
        await asyncio.wait([task])
    await asyncio.wait_for(upstream.cancelled.wait(), 5)
    assert await cache.get_or_compute("m", "q", lambda: "afresh") == "afresh"


async def test_a_caller_after_an_invalidation_does_not_join_the_old_computation(cache):
    upstream = Upstream("old")
    [early] = await callers(cache, upstream, 0)
    await cache.invalidate(model="m")
    assert await cache.get_or_compute("m", "q", lambda: "new") == "new"
    upstream.release.set()
    assert (await early, (await cache.get("m", "q")).response) == ("old", "new")


async def test_a_stale_entry_is_served_while_one_refresh_runs(cache, clock, open_cache):
    upstream = Upstream("new")
    await cache.set("m", "q", "old", ttl=1, stale_while_revalidate=100)
    clock.advance(2)
    assert await asyncio.gather(*(cache.get_or_compute("m", "q", upstream) for _ in range(5))) == ["old"] * 5
    upstream.release.set()
    await cache.close()
    assert (open_cache().get("m", "q").response, upstream.calls) == ("new", 1)


async def test_memoize_and_skip_cache(cache):
    answers = iter("abc")

    async def ask(prompt):
        return next(answers)

    cached, skipping = cache.memoize("m")(ask), cache.memoize("m", skip_cache=True)(ask)
    assert [await cached("q"), await skipping("q"), await cached("q")] == ["a", "b", "a"]
