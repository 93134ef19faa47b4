"""A large purge, while a node is asked new questions."""

import csv
import json
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from askonce import Cache
from askonce.core.keys import ALL_OWNERS, Owner
from askonce.engine import transfer
from askonce.files.records import Unread
from askonce.store.records import ENTRY_TAG, REQUEST_KIND, JournalRecord, Selector
from bench import report
from bench.load.callers import body_of, burst, question
from bench.soak.bursts import not_stored

ENTRIES, TAG = 20_000, "old-manual"
PURGED, CALLS, LOST = "entries purged at once", "calls during the purge", "answers lost during the purge"
_PAUSE_SECONDS = 0.05


def run(store: str, url: str, folder: Path, share: float) -> Counter[str]:
    """`share` scales it down."""
    counts, entries = Counter[str](), round(ENTRIES * share)
    with Cache(store, embedder="off") as cache, asking(url, counts):
        fill(cache, folder, entries)
        counts[PURGED] = len(cache.invalidate(tag=TAG, cascade=True))
        counts["invalidated entries served"] += len(cache.entries(tag=TAG))
    return counts


def fill(cache: Cache, folder: Path, entries: int) -> float:
    """Import tagged entries, and add requests to the history, half of them theirs. Returns the import's seconds."""
    engine = cache.internal.engine
    owner = Owner(engine.settings.namespace)
    with (sheet := folder / "manual.csv").open("w", newline="") as file:
        rows = ((question(number), question(-number, 1000)) for number in range(entries))
        csv.writer(file).writerows([("question", "answer"), *rows])
    taken = report.seconds(transfer.warm, engine, sheet, "m", {}, {"tags": [TAG, "manual"]}, Unread())
    latest = engine.store.scan(ALL_OWNERS, [Selector("tag", TAG)], "newest", entries // 10, 0, time.time())
    for number, entry in enumerate(latest):
        own, notes = number % 2, question(("notes", number), 6000)
        body = json.dumps({"system": notes, "input": entry.prompt if own else question(("other", number))}).encode()
        tags = (ENTRY_TAG + entry.id,) if own else ()
        engine.store.append_journal(JournalRecord(REQUEST_KIND, owner, time.time(), tags, body))
    cache.stats()  # which writes the history
    return taken


@contextmanager
def asking(url: str, counts: Counter[str]) -> Iterator[None]:
    """Twenty new questions a second until the block ends. Every answer must then turn up in the store."""
    bodies, ended = list[bytes](), Event()

    def ask() -> int:
        calls = []
        while not calls or not ended.wait(_PAUSE_SECONDS):
            bodies.append(body_of(question(("during the purge", len(bodies))), user="purge"))
            calls.append(threads.submit(burst, url, bodies[-1:]))
        return sum(not call.result()[0].ok for call in calls)

    with ThreadPoolExecutor(32) as threads:
        failed = threads.submit(ask)
        try:
            yield
        finally:
            ended.set()
        counts["model calls failed"] += failed.result()
    counts.update({CALLS: len(bodies), LOST: not_stored(url, bodies)})
