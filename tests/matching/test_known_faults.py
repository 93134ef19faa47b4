"""False hits that other caches have shipped, and pairs that cosine similarity cannot tell apart."""

import asyncio

import pytest

from askonce import AsyncCache
from tests.support import ANSWER

RESET = "How do I reset my password?"
FORGOT = "I forgot my password, how do I reset it?"
SHARED = "The warehouse ships each parcel on the day that it is packed. " * 65


@pytest.mark.parametrize("profile", ["default", "paraphrase"])
@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("enable 2FA", "disable 2FA"),
        ("keep the logs", "do not keep the logs"),
        ("17*23", "17*24"),
        ("sort ascending", "sort descending"),
        ("100 USD to EUR", "100 EUR to USD"),
        ("is ibuprofen safe during pregnancy", "is ibuprofen not safe during pregnancy"),
        pytest.param(SHARED + "Who packs the parcels?", SHARED + "What does shipping cost?", id="shared text"),
        pytest.param(SHARED + "The roof is red.", SHARED + "The roof is leaking.", id="past the token limit"),
        ("แมวชอบกินปลา", "รถไฟออกกี่โมง"),
        ("取消我的订阅", "暂停我的订阅"),
        ("👍", "👎"),
    ],
)
def test_a_lookalike_misses(cache, profile, stored, asked):
    cache.set("model", stored, ANSWER)
    assert not cache.lookup("model", asked, profile=profile)


def test_the_forgotten_password_hits(cache):
    cache.set("model", RESET, ANSWER)
    assert cache.lookup("model", FORGOT, threshold=0.92).kind == "semantic"


def test_the_same_reply_in_another_chat_misses(cache):
    order, plan = ({"history": [f"Shall I cancel your {thing}?"]} for thing in ("order", "plan"))
    cache.set("model", "yes, cancel it", "The order is cancelled.", order)
    assert cache.lookup("model", "Yes, cancel it!", order)
    assert not cache.lookup("model", "yes, cancel it", plan)


def test_sync_and_async_agree_at_the_threshold(cache, store, clock):
    cache.set("model", RESET, ANSWER)
    similarity = cache.lookup("model", FORGOT).similarity
    thresholds = [similarity - 0.001, similarity, similarity + 0.001]

    async def decide():
        async with AsyncCache(store, clock=clock) as other:
            return [(await other.lookup("model", FORGOT, threshold=each)).hit for each in thresholds]

    decisions = [cache.lookup("model", FORGOT, threshold=each).hit for each in thresholds]
    assert asyncio.run(decide()) == decisions == [True, True, False]


def test_a_rejected_hit_is_never_served_again(open_cache):
    first = open_cache()
    first.set("model", RESET, ANSWER)
    first.reject(first.lookup("model", FORGOT).entry.id, FORGOT)
    assert not first.lookup("model", FORGOT)
    first.close()

    restarted = open_cache()
    assert not restarted.lookup("model", FORGOT)
    restarted.set("model", RESET, ANSWER)
    assert not restarted.lookup("model", FORGOT, profile="paraphrase")
    assert restarted.lookup("model", "How can I reset my password?")
