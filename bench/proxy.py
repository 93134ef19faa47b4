"""The proxy's throughput and latency, beside bare Starlette and LiteLLM's proxy."""

import json
import statistics
import sys
import tempfile
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path

import httpx2

from askonce import Cache
from bench import corpus, peers, report
from bench.servers import HEADERS, Load, load, server
from demo.provider import Provider

ROUTE = "/v1/chat/completions"
REPEATED = 100  # LiteLLM's in-memory cache holds 200
_LITELLM_LOCAL = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")


def run() -> None:
    texts = corpus.prompts(6000)
    with tempfile.TemporaryDirectory() as folder, Provider() as provider, httpx2.Client(headers=HEADERS) as client:
        scratch, upstream = Path(folder), f"{provider.url}/v1"
        askonce = [Path(sys.executable).with_name("askonce"), "serve", "--port", "PORT", "--store", scratch / "store"]
        bare = [sys.executable, "-m", "uvicorn", "bench.bare_app:app", "--port", "PORT", "--log-level", "warning"]
        with server([*askonce, "--openai-upstream", upstream], "/readyz") as ours, server(bare, ROUTE) as yardstick:
            asked = [(body, client.post(ours + ROUTE, json=body)) for body in map(request_for, texts[:1000])]
            bodies = [body for body, reply in asked if "stored" in reply.headers["cache-status"]][:REPEATED]
            time.sleep(3)  # the answers are embedded in the background
            calls = len(provider.requests)
            turns = [[load(url + ROUTE, bodies, 32, 3, scratch) for url in (ours, yardstick)] for _ in range(3)]
            hits, plain = (statistics.median(each.per_second for each in side) for side in zip(*turns, strict=True))
            assert len(provider.requests) == calls, "not every request was a hit"
            added = added_to_a_miss(client, ours, provider.url, texts[1000:1400], scratch)
            time.sleep(3)
            busy, lookups = beside_lookups(ours, bodies, texts[1400:], scratch)
        with litellm(upstream, scratch) as peer:
            for body in bodies:
                client.post(peer + ROUTE, json=body).raise_for_status()
            calls = len(provider.requests)
            theirs = max(load(peer + ROUTE, bodies, 32, 5, scratch).per_second for _ in range(2))
            assert len(provider.requests) == calls, "LiteLLM missed its cache"

    def faster(against: str, rate: float, least: float) -> list[str]:
        target = f"{hits / rate:.2f}x, at least {least:g}x"
        return [
            "exact hits, 32 connections",
            f"{hits:,.0f}/s",
            f"{against}: {rate:,.0f}/s",
            target,
            report.verdict(hits / rate >= least),
        ]

    tail = busy.p99 / busy.median
    rows = [
        faster("bare Starlette", plain, 0.4),
        faster("LiteLLM", theirs, 25),
        [
            f"the same beside {lookups} semantic lookups",
            f"p99 {report.duration(busy.p99)}",
            f"median {report.duration(busy.median)}",
            f"{tail:.1f}x, under 10x",
            report.verdict(tail < 10),
        ],
    ]
    report.table("Proxy", ["", "askonce", "Beside", "Target", ""], [*rows, added])


def request_for(question: str) -> dict[str, object]:
    messages = [{"role": "system", "content": "You are a helpful assistant."}, {"role": "user", "content": question}]
    return {"model": "gpt-4o-mini", "messages": messages, "temperature": 0}


def added_to_a_miss(client: httpx2.Client, proxy: str, provider: str, texts: list[str], scratch: Path) -> list[str]:
    def first_byte(url: str, text: str) -> tuple[float, str]:
        time.sleep(0.02)  # as between real calls, the last one's housekeeping is over
        started = time.perf_counter()
        with client.stream("POST", url + ROUTE, json=request_for(text) | {"stream": True}) as reply:
            chunks = reply.iter_raw()
            next(chunks)
            took = time.perf_counter() - started
            list(chunks)
        return took, reply.headers.get("x-askonce-reason", "")

    added, bare = [], []
    with Cache(scratch / "embedder") as cache:
        embedder, _ = cache._engine.indexer.embedder(None)
        for text in texts:
            (through, reason), (direct, _) = first_byte(proxy, text), first_byte(provider, text)
            if "no earlier prompt" in reason:
                added.append(through - direct)
                time.sleep(0.02)
                bare.append(report.seconds(embedder.passage_afresh, text))
    return report.ratio_row("added to a miss's first byte", added, "bare embedding", bare, 2)


def beside_lookups(proxy: str, bodies: list[dict[str, object]], texts: list[str], scratch: Path) -> tuple[Load, int]:
    """Exact hits, while two callers keep the embedder, the guards and the verifier busy."""
    stop, done = threading.Event(), []
    reworded = [f"Could you tell me: {body['messages'][-1]['content']}" for body in bodies]
    questions = iter([text for pair in zip(reworded * 20, texts, strict=False) for text in pair])

    def look_up() -> None:
        with httpx2.Client(headers=HEADERS | {"cache-control": "only-if-cached"}) as client:
            while not stop.is_set() and (question := next(questions, None)):
                done.append(client.post(proxy + ROUTE, json=request_for(question)).status_code)

    callers = [threading.Thread(target=look_up) for _ in range(2)]
    for caller in callers:
        caller.start()
    try:
        return load(proxy + ROUTE, bodies, 32, 6, scratch), len(done)
    finally:
        stop.set()
        for caller in callers:
            caller.join()


def litellm(upstream: str, scratch: Path) -> AbstractContextManager[str]:
    model = {"model": "openai/gpt-4o-mini", "api_base": upstream, "api_key": "unused"}
    config = {
        "model_list": [{"model_name": "gpt-4o-mini", "litellm_params": model}],
        "litellm_settings": {"cache": True, "cache_params": {"type": "local", "ttl": 3600}, "telemetry": False},
        "general_settings": {"master_key": HEADERS["authorization"].removeprefix("Bearer ")},
    }
    (scratch / "litellm.yaml").write_text(json.dumps(config))
    program = peers.environment("litellm", "litellm[proxy]>=1.108,<1.109") / "litellm"
    command = [
        program,
        "--config",
        scratch / "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        "PORT",
        "--telemetry",
        "False",
    ]
    local = {f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_LOCAL}
    return server(command, "/health/liveliness", local | {"LITELLM_LOG": "ERROR"})
