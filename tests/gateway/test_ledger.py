"""Dollars per million tokens, in and out: Sonnet 4.5 is 3 and 15, GPT-4o 2.5 and 10, GPT-5.6 5 and 30."""

import json
import subprocess
import sys

import genai_prices
import pytest
from click.testing import CliRunner
from pytest import approx

from askonce.cli import main
from askonce.ledger import billing
from askonce.providers.base import Usage
from tests.gateway.support import QUESTION, REWORDED, until

SONNET = {"api": "messages", "model": "claude-sonnet-4-5"}
LONG = {"system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]}


@pytest.fixture
def way():
    return "wrapped"


def reporting(usage, **fields):
    return lambda body: json.dumps(json.loads(body) | {"usage": usage} | fields).encode()


def anthropic_usage(read=0, short=0, long=0):
    return {
        "input_tokens": 100,
        "output_tokens": 200,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": short + long,
        "cache_creation": {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long},
    }


def openai_usage(api, **details):
    prompt, output = ("prompt", "completion") if api == "chat" else ("input", "output")
    return {f"{prompt}_tokens": 10_000, f"{output}_tokens": 100, f"{prompt}_tokens_details": details}


def spent(caller, calls=1):
    until(lambda: caller.cache.stats().spend.calls == calls)
    return caller.cache.stats().spend


def shown(store):
    return " ".join(CliRunner().invoke(main, ["cache", "stats", "--store", str(store)]).output.split())


@pytest.mark.parametrize(
    ("asked", "usage", "no_cache", "paid"),
    [
        # 100 plain and 200 out are 0.0033; 10,000 more are 0.03 at 1x.
        (SONNET, anthropic_usage(read=10_000), 0.0333, 0.0063),
        (SONNET, anthropic_usage(short=10_000), 0.0333, 0.0408),
        (SONNET, anthropic_usage(long=10_000), 0.0333, 0.0633),
        (SONNET, anthropic_usage(5000, 3000, 2000), 0.0333, 0.0033 + 0.0015 + 0.01125 + 0.012),
        ({"model": "gpt-4o"}, openai_usage("chat", cached_tokens=8000), 0.026, 0.005 + 0.01 + 0.001),
        ({"model": "gpt-5.6"}, openai_usage("chat", cache_write_tokens=8000), 0.053, 0.01 + 0.05 + 0.003),
        (
            {"model": "gpt-5.6", "api": "responses"},
            openai_usage("responses", cache_write_tokens=8000, cache_write_tokens_details={"ttl_12h_tokens": 8000}),
            0.053,
            0.01 + 0.1 + 0.003,
        ),
    ],
)
def test_a_call_is_priced_as_its_vendor_counts(caller, provider, asked, usage, no_cache, paid):
    provider.script(edit=reporting(usage))
    caller.ask(**asked)
    spend = spent(caller)
    assert (spend.no_cache, spend.provider_cache_only, spend.with_askonce) == approx((no_cache, paid, paid))
    assert spend.saved_prefix == approx(no_cache - paid)


@pytest.mark.parametrize("way", ["proxy", "wrapped", "wrapped async"])
@pytest.mark.parametrize(
    ("long", "idle", "credit"), [(False, 299, 0.0063), (False, 301, 0.0333), (True, 3599, 0.0063), (True, 3601, 0.0333)]
)
def test_a_hit_is_credited_at_the_warm_price_while_the_prefix_lives(caller, provider, clock, long, idle, credit):
    asked = SONNET | (LONG if long else {})
    provider.script(edit=reporting(anthropic_usage(**{"long" if long else "short": 10_000})))
    caller.ask(**asked)
    until(lambda: caller.cache.stats().entries)
    clock.advance(idle)
    assert caller.ask(**asked).hit
    spend, paid = spent(caller), 0.0633 if long else 0.0408
    assert (spend.no_cache, spend.provider_cache_only, spend.with_askonce) == approx((0.0666, paid + credit, paid))
    assert (spend.saved_exact, spend.saved_prefix) == approx((credit, 0.0666 - paid - credit))


@pytest.mark.both_stores
def test_only_the_first_hit_of_a_burst_finds_the_prefix_cold(caller, provider, clock):
    provider.script(edit=reporting(anthropic_usage(short=10_000)))
    caller.ask(**SONNET)
    until(lambda: caller.cache.stats().entries)
    clock.advance(301)
    assert all(caller.ask(**SONNET).hit for _ in range(3))
    assert spent(caller).saved_exact == approx(0.0333 + 2 * 0.0063)


@pytest.mark.both_stores
def test_a_semantic_hit_is_counted_apart_and_at_the_automatic_cache_price(connect, provider):
    caller = connect(models=True)
    provider.script(edit=reporting(openai_usage("chat")))
    caller.ask(QUESTION, model="gpt-4o")
    until(lambda: caller.cache.stats().entries)
    assert caller.ask(REWORDED, model="gpt-4o").hit
    # 78 steps of 128 are 9,984 tokens at half price, which leaves 16.
    assert (spent(caller).saved_exact, spent(caller).saved_semantic) == approx((0, 0.01248 + 0.00004 + 0.001))


@pytest.mark.both_stores
def test_collapsed_followers_are_hits_and_not_calls(caller, provider, gate):
    provider.script(gates={3: gate}, edit=lambda chunk: chunk.replace(b'"input_tokens": 12', b'"input_tokens": 1000'))
    opened = [caller.open(stream=True, **SONNET) for _ in range(3)]
    gate.set()
    assert ["collapsed" in headers["cache-status"] for headers, _ in opened] == [False, True, True]
    assert len({"".join(caller.pieces(stream)) for _, stream in opened}) == 1
    until(lambda: caller.cache.stats().exact_hits == 2)
    assert (spent(caller).with_askonce, spent(caller).saved_exact) == approx((0.00306, 0.00612))


@pytest.mark.parametrize(
    ("asked", "paid"),
    [  # 12 tokens in and 4 out
        (SONNET, 0.000096),
        ({"model": "gpt-4o", "api": "responses"}, 0.00007),
        ({"model": "gpt-4o", "stream_options": {"include_usage": True}}, 0.00007),
    ],
)
def test_a_stream_is_priced_from_its_usage(caller, asked, paid):
    caller.ask(stream=True, **asked)
    assert spent(caller).with_askonce == approx(paid)


@pytest.mark.parametrize("asked", [{"model": "gpt-4o", "stream": True}, {"model": "house-model"}])
def test_no_usage_or_no_price_is_unknown(caller, store, asked):
    caller.ask(**asked)
    until(lambda: caller.cache.stats().entries)
    assert caller.ask(**asked).hit
    assert (spent(caller).no_cache, spent(caller).with_askonce, spent(caller).unpriced) == (None, None, 2)
    assert "With askonce unknown" in shown(store)
    assert "$" not in shown(store)


@pytest.mark.both_stores
def test_a_local_model_saves_seconds_and_tokens_whatever_its_name(caller, provider, clock, store):
    provider.answer = lambda _: clock.advance(7) or "Slowly."
    provider.script(edit=reporting({}, timings={"cache_n": 900, "prompt_n": 100}))
    caller.ask(model="gpt-4o")
    until(lambda: caller.cache.stats().entries)
    assert caller.ask(model="gpt-4o").hit
    assert (spent(caller).no_cache, spent(caller).unpriced) == (None, 0)
    assert "1 to a local model with no bill: Seconds saved 7.0 Prefix tokens reused 900" in shown(store)
    assert "Spend" not in shown(store)


@pytest.mark.both_stores
def test_stats_shows_the_regimes_and_a_negative_saving(caller, provider, store):
    provider.script(edit=reporting(anthropic_usage(short=10_000)))
    caller.ask(**SONNET)
    spent(caller)
    assert "With no cache $0.0333 With prompt caching alone $0.0408 With askonce $0.0408" in shown(store)
    assert "Semantic hits $0.00 The provider's prompt cache -$0.0075 Compression, estimated $0.00" in shown(store)


def test_compression_is_credited_by_the_share_removed(connect, provider):
    caller = connect(compress=True)
    provider.script(edit=reporting(openai_usage("chat")))
    caller.ask("word" * 100 + " " * 100, model="gpt-4o")
    spend = spent(caller)
    assert (spend.with_askonce, spend.saved_compression, spend.saved_prefix) == approx((0.026, 0.025 / 4, 0))


def test_embeddings_are_priced_by_input(caller, provider):
    embed = caller.client("embeddings").embeddings.create
    provider.script(edit=reporting({"prompt_tokens": 400_000}))  # 0.02 a million
    embed(model="text-embedding-3-small", input=["a", "bbb"])
    until(lambda: caller.cache.stats().entries == 2)
    provider.script(edit=reporting({"prompt_tokens": 50_000}))
    embed(model="text-embedding-3-small", input=["bbb", "c"])
    spend = spent(caller, 2)
    assert (spend.no_cache, spend.with_askonce, spend.saved_exact) == approx((0.015, 0.009, 0.006))


def test_the_proxy_loads_the_prices_before_any_call(store, provider, request):
    script = """
import sys
from askonce import Cache
from tests.gateway.support import Proxy, until
assert "genai_prices.data" not in sys.modules
proxy = Proxy(Cache(sys.argv[1], embedder=None, operator=True, openai_upstream=sys.argv[2]))
until(lambda: "genai_prices.data" in sys.modules)
proxy.close()
"""
    arguments = [sys.executable, "-c", script, str(store), f"{provider.url}/v1"]
    subprocess.run(arguments, cwd=request.config.rootpath, check=True, timeout=60)


def test_a_plain_call_is_looked_up_in_the_price_list_once(monkeypatch):
    asked, calculate = [], genai_prices.calc_price
    monkeypatch.setattr(
        genai_prices, "calc_price", lambda *given, **named: asked.append(1) or calculate(*given, **named)
    )
    bill = billing.bill(billing.Pricing("openai", "gpt-4o-mini"), Usage(31_415, 926), 1)
    assert bill.paid == bill.uncached == bill.warm == bill.cold > 0
    assert len(asked) <= 2  # the minute may turn meanwhile
