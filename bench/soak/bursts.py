"""Bursts of new streamed questions at one node, while the soak's other traffic goes on."""

import re
import time
from collections import Counter

from bench.load.callers import body_of, burst, question

BURST_CALLS, SHED = "calls in bursts", "lookups shed"
SHAPES = ((100, 10_000), (400, 0))  # callers, and the length of their prompts
_WRITE_SECONDS = 30
_RATES, _OVERLOAD_SECONDS = (200, 400, 800, 1600), 4


def send(url: str, label: str, share: float, store_works: bool) -> Counter[str]:
    """Every call must succeed, and every answer be stored if the store works. `share` scales the bursts down."""
    counts = Counter[str]()
    for callers, length in SHAPES:
        prompts = [question((label, length, number), length) for number in range(round(callers * share))]
        counts += _ask(url, prompts, store_works)
    return counts


def overload(url: str, share: float) -> Counter[str]:
    """New questions at a rate that doubles until the node, which matches by meaning, has to shed lookups."""
    counts = Counter[str]()
    for rate in _RATES:
        prompts = [question(("overload", rate, number)) for number in range(round(rate * _OVERLOAD_SECONDS * share))]
        counts += _ask(url, prompts, True, _OVERLOAD_SECONDS * share)
        if counts[SHED]:
            break
    return counts


def _ask(url: str, prompts: list[str], store_works: bool, seconds: float = 0) -> Counter[str]:
    bodies = [body_of(prompt, user="burst") for prompt in prompts]
    counts = Counter({BURST_CALLS: len(bodies)})
    for prompt, result in zip(prompts, burst(url, bodies, seconds=seconds), strict=True):
        counts["model calls failed"] += not result.ok
        counts[SHED] += result.was_shed
        # The order's number is the one word that tells the questions apart.
        counts["wrong answers"] += result.ok and re.findall(r"\d+", prompt)[0].encode() not in result.reply
    if store_works:
        counts["answers of bursts not stored"] += not_stored(url, bodies)
    return counts


def not_stored(url: str, bodies: list[bytes]) -> int:
    deadline = time.monotonic() + _WRITE_SECONDS
    while bodies and time.monotonic() < deadline:
        time.sleep(0.5)
        results = burst(url, bodies, {"cache-control": "only-if-cached"})
        bodies = [body for body, result in zip(bodies, results, strict=True) if not result.hit]
    return len(bodies)
