"""Speed and recall of one store with 100,000 entries of 1 KB."""

import tempfile
from itertools import islice
from pathlib import Path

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
                *recall(cache, embedded[:ENTRIES], stored, unseen[700:1200]),
                write(cache, stored, unseen[1200:]),
            ]
    report.table(f"Store, {ENTRIES:,} entries of 1 KB", ["Operation", "Median", "Beside", "Target", ""], rows)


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
