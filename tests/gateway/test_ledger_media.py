"""Tokens that are not text, and Vertex's tiers.

Dollars per million tokens: Gemini 2.5 Flash is 0.3 in and 2.5 out, and its image model 30 for an image's. Gemini 2.0
Flash is 0.1 in, 0.7 for audio, a quarter of each when cached, and 0.4 out. GPT Audio is 2.5 and 10, or 32 and 64.
"""

import json

import pytest

from tests.gateway.support import QUESTION, body_of, until
from tests.gateway.test_ledger import reporting
from tests.providers.samples import generated


def spend_of(proxy):
    until(lambda: proxy.cache.stats(namespace="*").spend.calls)
    return proxy.cache.stats(namespace="*").spend


def details(**counts):
    return [{"modality": name, "tokenCount": count} for name, count in counts.items()]


AUDIO = {"promptTokensDetails": details(TEXT=200, AUDIO=800), "cachedContentTokenCount": 200}


@pytest.mark.parametrize(
    ("model", "usage", "paid", "uncached"),
    [
        ("2.5-flash-image", {"candidatesTokensDetails": details(IMAGE=90)}, 300 + 25 + 2700, None),
        ("2.0-flash", AUDIO | {"cacheTokensDetails": details(TEXT=200)}, 5 + 560 + 40, 20 + 560 + 40),
        ("2.0-flash", AUDIO, 580 * 0.85 + 40, 580 + 40),
        ("2.5-flash", {"trafficType": "ON_DEMAND"}, 550, None),
        ("2.5-flash", {"trafficType": "ON_DEMAND_FLEX"}, 275, None),
        ("2.5-flash", {"trafficType": "ON_DEMAND_PRIORITY"}, 990, None),
        ("2.5-flash", {"trafficType": "PROVISIONED_THROUGHPUT"}, None, None),
    ],
)
def test_gemini(serve, provider, model, usage, paid, uncached):
    proxy = serve(upstreams={"g": f"gemini:{provider.url}"})
    reply = generated() | {"usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, **usage}}
    provider.script(chunks=[json.dumps(reply).encode()])
    asked = {"contents": [{"role": "user", "parts": [{"text": QUESTION}]}]}
    proxy.http.post(f"/u/g/v1beta/models/gemini-{model}:generateContent", json=asked)
    spend = spend_of(proxy)
    expected = [each and pytest.approx(each / 1e6) for each in (paid, uncached or paid)]
    assert [spend.with_askonce, spend.no_cache] == expected


def test_openais_audio(serve, provider):
    proxy, usage = serve(), {"prompt_tokens": 1000, "completion_tokens": 100}
    usage |= {"prompt_tokens_details": {"audio_tokens": 900}, "completion_tokens_details": {"audio_tokens": 50}}
    provider.script(edit=reporting(usage))
    proxy.http.post("/v1/chat/completions", json=body_of(model="gpt-audio"))
    assert spend_of(proxy).with_askonce == pytest.approx((250 + 900 * 32 + 500 + 50 * 64) / 1e6)
