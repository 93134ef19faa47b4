"""Pairs of conversations, and what a long history adds to a lookup. Both go through the OpenAI SDK and `wrap`."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from openai import OpenAI

import askonce
from bench import data
from bench.report import ratio_row, share, table, verdict
from demo.provider import Provider

_EXCHANGES, _ROUNDS = 25, 60


def run() -> None:
    rows = [_cost(profile) for profile in ("default", "conversation")]
    table("A hit by meaning after 50 turns", ["Profile", "Time", "Against", "Ratio", "Target"], rows)
    pairs = data.rows("pairs/conversations")
    rows = [_scored(pairs, profile) for profile in ("default", "conversation")]
    table("Pairs of conversations", ["Profile", "Valid served", "Traps served", "Served by kind", "Target"], rows)


@contextmanager
def _client(profile: str) -> Iterator[tuple[OpenAI, Provider]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Provider(lambda question: "Open the settings page and follow the steps shown.") as provider,
        askonce.Cache(folder, default_profile=profile) as cache,
        askonce.wrap(OpenAI(base_url=f"{provider.url}/v1", api_key="none"), cache) as client,
    ):
        cache.explain("Are the models loaded?", "Have the models been loaded?")
        yield client, provider


def _is_hit(client: OpenAI, model: str, messages: list[Any]) -> bool:
    reply = client.chat.completions.with_raw_response.create(model=model, messages=messages)
    return reply.headers["cache-status"].startswith("askonce; hit")


def _scored(pairs: list[dict[str, Any]], profile: str) -> list[str]:
    served: dict[object, list[bool]] = defaultdict(list)
    with _client(profile) as (client, _):
        for number, pair in enumerate(pairs):  # a model of its own keeps each pair apart
            _is_hit(client, f"model-{number}", pair["a"])
            hit = _is_hit(client, f"model-{number}", pair["b"])
            served[pair["same"]].append(hit)
            served[pair["subtype"]].append(hit)
    valid, traps = served.pop(True), served.pop(False)
    kinds = ", ".join(f"{kind} {sum(hits)}/{len(hits)}" for kind, hits in sorted(served.items(), key=str))
    met = verdict(sum(valid) >= 0.6 * len(valid) and sum(traps) <= 0.02 * len(traps)) * (profile == "conversation")
    return [profile, share(sum(valid), len(valid)), share(sum(traps), len(traps)), kinds, met]


def _cost(profile: str) -> list[str]:
    """The time is the gateway's own: a plain HTTP call leaves out the SDK's work on a long list of messages."""
    first, later = [], []
    with _client(profile) as (client, _):
        for number in range(_ROUNDS):
            history = [
                {"role": role, "content": text}
                for turn in range(_EXCHANGES)
                for role, text in [
                    ("user", f"What does error {number}-{turn} mean?"),
                    ("assistant", f"Error {number}-{turn} means that the camera has lost its link to the hub. " * 4),
                ]
            ]
            for times, before, item in [(first, [], 2 * number), (later, history, 2 * number + 1)]:
                for wording in ("How do I return parcel {}?", "How can I return parcel {}?"):
                    body = {"model": "m", "messages": [*before, {"role": "user", "content": wording.format(item)}]}
                    started = time.perf_counter()
                    reply = client.post("/chat/completions", body=body, cast_to=httpx2.Response)
                    taken = time.perf_counter() - started
                if "detail=semantic" in reply.headers["cache-status"]:
                    times.append(taken)
    return ratio_row(f"{profile}, {len(later)} hits", later, "a first turn", first, 1.5)
