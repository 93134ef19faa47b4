"""What a lookup costs beside its embedding, on questions in random order. Each miss is stored."""

import tempfile
import time
from collections import defaultdict

from askonce import Cache
from askonce.engine import groups
from bench import closed, report

_REQUESTS = 1500
_LIMITS = {"verified hit": 3, "miss with no candidate": 2}


def run() -> None:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Cache(folder) as cache:
        embedder, _ = cache.internal.engine.indexer.embedder(None)
        for text, _, answer in closed.requests("banking77")[:_REQUESTS]:
            started = time.perf_counter()
            found = cache.lookup("m", text)
            looked_up = time.perf_counter()
            embedder.passage_afresh(text)
            verified = found.hit and "verifier" in found.reason
            if verified or "is similar enough" in found.reason:
                taken = looked_up - started, time.perf_counter() - looked_up
                times["verified hit" if verified else "miss with no candidate"].append(taken)
            if not found.hit:
                cache.set("m", text, answer)
                groups.catch_up(cache.internal.engine)  # A model's call leaves time for this.
    rows = []
    for name, most in _LIMITS.items():
        ours, bare = zip(*times[name], strict=True)
        rows.append(report.ratio_row(name, ours, "bare embedding", bare, most))
    report.table("Lookup time", ["Outcome", "Median", "Beside", "Target", ""], rows)
