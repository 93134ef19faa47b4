"""The official OpenAI SDK, pointed at `askonce serve` in front of a slow stand-in provider."""

import tempfile
import time
from pathlib import Path

from openai import OpenAI

from demo.provider import Provider
from demo.serving import serving

LATENCY = 0.8
QUESTION, REWORDED = "How do I reset my password?", "I forgot my password, how do I reset it?"
TRANSFER, TRAP = "How do I move money from savings to checking?", "How do I move money from checking to savings?"
ANSWERS = {
    QUESTION: "Open Settings, then Security.",
    TRANSFER: "Open Savings and choose Withdraw.",
    TRAP: "Open Savings and choose Deposit.",
}


def run() -> None:
    print(
        f"A program changes its base URL to askonce serve; the stand-in provider takes {LATENCY} s a call", flush=True
    )
    with (
        tempfile.TemporaryDirectory(prefix="askonce-demo-") as folder,
        Provider(lambda question: ANSWERS.get(question, "This should not have been asked."), LATENCY) as provider,
        serving(Path(folder), provider.url) as address,
        OpenAI(base_url=f"{address}/v1", api_key="none", max_retries=0) as client,
    ):
        _step(client, provider, "miss", QUESTION, ANSWERS[QUESTION])
        _step(client, provider, "exact hit", QUESTION, ANSWERS[QUESTION])
        _step(client, provider, "miss", TRANSFER, ANSWERS[TRANSFER])
        _step(client, provider, "reworded hit", REWORDED, ANSWERS[QUESTION])
        _step(client, provider, "refused trap", TRAP, ANSWERS[TRAP])
        print(f"  The provider was called {len(provider.requests)} times.")


def _step(client: OpenAI, provider: Provider, expected: str, question: str, answer: str) -> None:
    create, calls_before = client.chat.completions.with_raw_response.create, len(provider.requests)
    started = time.perf_counter()
    response = create(model="demo-model", messages=[{"role": "user", "content": question}])
    given = response.parse().choices[0].message.content
    milliseconds = (time.perf_counter() - started) * 1000

    status, reason = response.headers["cache-status"], response.headers["x-askonce-reason"]
    seen = (_outcome(status, reason), given, len(provider.requests) - calls_before)
    if seen != (wanted := (expected, answer, 0 if expected.endswith("hit") else 1)):
        raise RuntimeError(f"{question!r}: outcome, answer and calls should be {wanted}, but are {seen} ({reason})")
    print(f"  {expected:13}{milliseconds:5.0f} ms  {question} -> {given}\n{'':25}{reason}", flush=True)


def _outcome(status: str, reason: str) -> str:
    if status.startswith("askonce; hit"):
        return "reworded hit" if "detail=semantic" in status else "exact hit"
    if "fwd=miss" not in status:
        return status
    return "refused trap" if "was refused" in reason else "miss"
