"""Speed and recall of one store with 100,000 entries of 1 KB."""

import hashlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

import diskcache
import numpy as np

from askonce import Cache
from askonce.core.keys import OwnerFilter
from askonce.search.candidates import MIN_SHORTLIST
from bench import corpus, report
from bench.corpus import MODEL, PARAMS

ENTRIES = 100_000
UNSEEN = 1500


def run() -> None:
    texts = corpus.prompts(ENTRIES + UNSEEN)
    stored, unseen = texts[:ENTRIES], texts[ENTRIES:]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "store")
        with Cache(folder) as cache:
            embedded = corpus.vectors(cache, texts)
            corpus.load(cache, stored, embedded[:ENTRIES])
            cache.query("build both index files")
        with Cache(folder) as cache:
            rows = [
                exact_hit(cache, stored, Path(scratch, "diskcache")),
                semantic_lookup(cache, unseen[:700]),
                *recall(cache, embedded[:ENTRIES], stored, unseen[700:1200]),
                write(cache, stored, unseen[1200:]),
            ]
        rows += [opening(folder, stored[-1]), help_text()]
    report.table(f"Store, {ENTRIES:,} entries of 1 KB", ["Operation", "Median", "Beside", "Target", ""], rows)


def exact_hit(cache: Cache, stored: list[str], folder: Path) -> list[str]:
    def key(prompt: str) -> str:
        return hashlib.sha256(json.dumps([MODEL, prompt, PARAMS], sort_keys=True).encode()).hexdigest()

    with diskcache.Cache(str(folder), statistics=True) as peer:
        with peer.transact():
            for number, prompt in enumerate(stored):
                peer.set(key(prompt), corpus.answer(stored, number), expire=86_400)
        asked = random.Random(1).choices(stored, k=20_000)
        # In long turns, as a program would use either: each keeps its own pages warm.
        ours, theirs = [], []
        for start in range(0, len(asked), 1000):
            turn = asked[start : start + 1000]
            ours += report.side_by_side(turn, lambda prompt: cache.get(MODEL, prompt, PARAMS))[0]
            theirs += report.side_by_side(turn, lambda prompt: peer.get(key(prompt)))[0]
        assert peer.stats()[0] == cache.stats().exact_hits == len(asked)
    return report.ratio_row("exact hit", ours, "diskcache", theirs, 1)


def semantic_lookup(cache: Cache, unseen: list[str]) -> list[str]:
    embedder, _ = cache._engine.indexer.embedder(None)
    ours, bare = report.side_by_side(unseen, lambda text: cache.lookup(MODEL, text, PARAMS), embedder.passage_afresh)
    what = f"semantic lookup ({cache.stats().semantic_hits} of {len(unseen)} hit)"
    return report.ratio_row(what, ours, "bare embedding", bare, 2)


def recall(cache: Cache, embedded: np.ndarray, stored: list[str], unseen: list[str]) -> list[list[str]]:
    """The index is asked as `query` asks it; `query` itself also searches by keyword, and reranks."""
    engine, owners = cache._engine, OwnerFilter("default", "")
    embedder, spaces = engine.indexer.embedder(None)
    position = {text: number for number, text in enumerate(stored)}
    times, found = [report.seconds(cache.query, text) for text in unseen[:100]], 0
    for vector in map(embedder.embed, unseen):
        near = engine.store.nearest(spaces.prompts.name, vector, owners, None, -1, MIN_SHORTLIST, engine.clock())
        exact = np.einsum("ij,j->i", embedded, vector)
        # Equal texts in other case or spacing tie, and any of them is right.
        fifth = np.partition(exact, -5)[-5]
        found += sum(exact[position[cache.entry(id).prompt]] >= fifth - 1e-6 for id, _ in islice(near, 5))
    share, beside = found / (5 * len(unseen)), f"exact search, {len(unseen)} queries"
    return [
        ["index recall@5", f"{share:.4f}", beside, "at least 0.99", report.verdict(share >= 0.99)],
        ["`query`", report.spread(times), "", "", ""],
    ]


def write(cache: Cache, stored: list[str], unseen: list[str]) -> list[str]:
    embedder, _ = cache._engine.indexer.embedder(None)
    pairs = [(prompt, corpus.answer(stored, ENTRIES + number)) for number, prompt in enumerate(unseen)]
    ours, bare = report.side_by_side(
        pairs,
        lambda pair: cache.set(MODEL, pair[0], pair[1], PARAMS),
        lambda pair: [embedder.passage_afresh(text) for text in pair],
    )
    return report.ratio_row("`set` into a full store", ours, "its two embeddings", bare, 2)


def opening(folder: Path, prompt: str) -> list[str]:
    def open_and_read() -> None:
        with Cache(folder) as cache:
            assert cache.get(MODEL, prompt, PARAMS)

    median = statistics.median(report.seconds(open_and_read) for _ in range(20))
    return ["open, read one, close", report.duration(median), "", "under 100 ms", report.verdict(median < 0.1)]


def help_text() -> list[str]:
    command = [Path(sys.executable).with_name("askonce"), "--help"]
    median = statistics.median(report.seconds(subprocess.check_output, command) for _ in range(9))
    return ["`askonce --help`", report.duration(median), "", "under 0.3 s", report.verdict(median < 0.3)]
