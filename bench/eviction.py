"""The cache's eviction beside LRU, on synthetic traces: Zipf popularity, log-normal answer lengths."""

import random
import tempfile
from collections import OrderedDict
from collections.abc import Callable

from askonce import Cache
from bench import data, report

REQUESTS = 20_000


def run() -> None:
    chance = random.Random(0)
    prompts = list(dict.fromkeys(row["text"] for row in data.rows("streams/banking77")))
    chance.shuffle(prompts)
    lengths = {prompt: min(20_000, int(chance.lognormvariate(6.5, 1))) + 1 for prompt in prompts}
    ranks = chance.choices(range(len(prompts)), [(rank + 1) ** -0.9 for rank in range(len(prompts))], k=REQUESTS)
    traces = {
        "steady popularity": [prompts[rank] for rank in ranks],
        "popularity shifts four times": [prompts[rank - 1000 * (5 * at // REQUESTS)] for at, rank in enumerate(ranks)],
    }
    rows = []
    for name, trace in traces.items():
        for capacity in (200, 1000):
            with tempfile.TemporaryDirectory() as folder, Cache(folder, embedder=None, max_entries=capacity) as cache:
                ours = replay(
                    trace, lengths, lambda p: cache.fetch("m", p, lambda: "x" * lengths[p], profile="exact").hit
                )
            rows.append([name, capacity, ours, replay(trace, lengths, lru(capacity))])
    report.table("Eviction: requests hit / output tokens saved", ["Trace", "Entries", "askonce", "LRU"], rows)


def replay(trace: list[str], lengths: dict[str, int], ask: Callable[[str], bool]) -> str:
    hits = [prompt for prompt in trace if ask(prompt)]
    return f"{len(hits) / len(trace):.1%} / {sum(lengths[p] for p in hits) / sum(lengths[p] for p in trace):.1%}"


def lru(capacity: int) -> Callable[[str], bool]:
    kept: OrderedDict[str, None] = OrderedDict()

    def ask(prompt: str) -> bool:
        hit = prompt in kept
        kept[prompt] = None
        kept.move_to_end(prompt)
        if len(kept) > capacity:
            kept.popitem(last=False)
        return hit

    return ask
