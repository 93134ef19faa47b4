"""Distinct real questions at a steady rate, up to the proxy's capacity and past it, with a provider that takes 1 s."""

import asyncio
import json
import os
import random
import statistics
import sys
import zlib
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from starlette.types import Receive, Scope, Send

from askonce.proxy import descriptors
from bench import data, load, report
from bench.load.callers import Result, body_of, burst
from bench.servers import server

PROVIDER_SECONDS, RATE, SECONDS = 1, 80, 4
# Capacity is the highest rate, in steps of this factor, at which this share of the lookups is still completed.
STEP, KEPT_UP = 1.25, 0.95
_LEAST_RATE, _DESCRIPTORS = 10, 4096
_DATA_VARIABLE = "BENCH_DATA"
_EXACT_ONLY = b"only an exact match will do"


class Run(NamedTuple):
    rate: float
    seconds: float
    calls: list[Result]

    @property
    def p95(self) -> float:
        return statistics.quantiles((each.total for each in self.calls if not each.hit), n=20)[-1]

    @property
    def completed(self) -> float:
        """Lookups by meaning, a second."""
        return sum(not (each.was_shed or _EXACT_ONLY in each.reply) for each in self.calls) / self.seconds

    @property
    def kept_up(self) -> bool:
        return statistics.fmean(not each.was_shed for each in self.calls) >= KEPT_UP

    def __str__(self) -> str:
        return f"{self.completed:.0f}/s of {self.rate:.0f}/s (p95 {report.duration(self.p95)})"


def run() -> None:
    questions = _questions()
    descriptors.raise_limit()  # past capacity, over a thousand calls may be open
    command = [sys.executable, "-m", "uvicorn", "--port", "PORT", "--log-level", "warning", "--lifespan", "off"]
    command += ["--app-dir", str(data.ROOT), f"{__name__}:provider"]
    with (
        server(command, "/", {_DATA_VARIABLE: str(data.folder)}) as upstream,
        load.started(upstream, _DESCRIPTORS) as (url, _),
    ):
        first = [_offer(url, questions, 1, 1) for _ in range(3)]
        skipped = _offer(url, questions, RATE, SECONDS, load.SKIP)
        usual = at_capacity = _offer(url, questions, RATE, 2 * SECONDS)
        while not at_capacity.kept_up and at_capacity.rate > _LEAST_RATE:
            at_capacity = _offer(url, questions, at_capacity.rate / STEP, SECONDS)
        while usual.kept_up and (faster := _offer(url, questions, at_capacity.rate * STEP, SECONDS)).kept_up:
            at_capacity = faster
        past = _offer(url, questions, 2 * at_capacity.rate, 2 * SECONDS)
    slowest = max(each.calls[0].total for each in first)
    bare = statistics.median(each.total for each in skipped.calls)
    ratio = past.completed / at_capacity.completed
    rows = [
        _slower("the slowest of the first misses after /readyz", slowest, bare),
        _slower(f"p95 of misses at {RATE} questions a second", usual.p95, skipped.p95),
        [
            "lookups completed at twice capacity",
            past,
            f"at capacity: {at_capacity}",
            f"{ratio:.2f}x, at least 0.9x",
            report.verdict(ratio >= 0.9),
        ],
    ]
    report.table("Overload", ["", "askonce", "Beside", "Target", ""], rows)


async def provider(scope: Scope, receive: Receive, send: Send) -> None:
    """It repeats the question, and goes on with an answer that a real model gave to another."""
    body, answers = (await receive()).get("body"), _answers()
    if body:
        await asyncio.sleep(PROVIDER_SECONDS)
        text = f"## {json.loads(body)['messages'][0]['content']}\n\n{answers[zlib.crc32(body) % len(answers)]}"
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": len(text) // 4}
        reply = {"id": "chatcmpl-1", "object": "chat.completion", "model": "gpt-4o-mini", "choices": [choice]}
        body = json.dumps(reply | {"usage": usage}).encode()
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": body or b""})


@cache
def _answers() -> list[str]:
    data.folder = Path(os.environ[_DATA_VARIABLE])
    return [row[side] for row in data.rows("answers/alpaca_eval") for side in ("one", "other")]


def _questions() -> Iterator[str]:
    data.rows("answers/alpaca_eval")  # so that its lack is reported here, and not by the provider
    asked = [row["text"] for row in data.rows("streams/webquestions")] + [row["a"] for row in data.rows("pairs/quora")]
    distinct = list(dict.fromkeys(asked))
    return iter(random.Random(0).sample(distinct, len(distinct)))


def _offer(url: str, questions: Iterator[str], rate: float, seconds: float, headers: Mapping[str, str] = {}) -> Run:
    """Calls come at random moments, whether or not earlier ones were answered."""
    bodies = [body_of(each, stream=False) for each in islice(questions, round(rate * seconds))]
    calls = burst(url, bodies, headers, seconds)
    if failed := [each for each in calls if not each.reply.startswith(b"HTTP/1.1 200")]:
        raise RuntimeError(f"{len(failed)} calls failed, as with {failed[0].reply[:400]!r}")
    return Run(rate, seconds, calls)


def _slower(what: str, ours: float, skipped: float) -> list[object]:
    beside, ratio = f"cache skipped: {report.duration(skipped)}", ours / skipped
    return [what, report.duration(ours), beside, f"{ratio:.2f}x, at most 1.3x", report.verdict(ratio <= 1.3)]
