"""Lookups by meaning with the default settings, in stores that are filled once and kept."""

import multiprocessing
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from askonce import Cache
from askonce.core.text import digest
from askonce.reading.question import VERSION
from askonce.store.sqlite.schema import MIGRATIONS
from bench import corpus, data, report, scale
from bench.corpus import MODEL, PARAMS

ASKED, REPEATS = 1500, 5


def run() -> None:
    texts, rows = corpus.prompts(corpus.REAL), []
    for size, most in ((100_000, 1.6), (1_000_000, 2.5)):
        store = filled(size, texts)
        scale.warm(str(store))
        # A process of its own has read and embedded none of the prompts before.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as alone:
            rows += alone.submit(measure, store, size, texts[scale.REAL :][:ASKED], most).result()
    report.table("Lookups by meaning", ["Operation", "Median", "Beside", "Target", ""], rows)


def filled(size: int, texts: list[str]) -> Path:
    store = data.SCRATCH / f"store-{size}"
    stamp = data.SCRATCH / f"store-{size}.{digest(repr((MIGRATIONS, VERSION, texts)))}"
    if not (stamp.exists() and store.exists()):
        print(f"filling a store with {size:,} entries (once)", file=sys.stderr)
        shutil.rmtree(store, ignore_errors=True)
        for earlier in data.SCRATCH.glob(f"store-{size}.*"):
            earlier.unlink()
        with Cache(store) as cache:
            real = corpus.vectors(cache, texts)
        scale.fill(str(store), size, texts, real)
        stamp.touch()
    return store


def measure(store: Path, size: int, unseen: list[str], most: float) -> list[list[str]]:
    with Cache(store, **scale.SETTINGS) as cache:
        embedder, _ = cache._engine.indexer.embedder(None)
        look_up, found = partial(cache.lookup, MODEL, params=PARAMS), []
        cache.explain("How do I load the models?", "How can the models be loaded?")
        look_up("Is the index loaded?")
        ours, bare = report.side_by_side(unseen, lambda text: found.append(look_up(text)), embedder.passage_afresh)

        def row(what: str, chosen: list[int], most: float) -> list[str]:
            times = ([each[at] for at in chosen] for each in (ours, bare))
            return report.ratio_row(f"{what} ({len(chosen)})", next(times), "one embedding", next(times), most)

        rows = [row(f"a miss among {size:,} entries", [at for at, each in enumerate(found) if not each.hit], most)]
        if size > scale.REAL:
            return rows
        verified = [at for at, each in enumerate(found) if each.hit and "verifier:" in each.reason]
        pairs = [(unseen[at], found[at].entry.prompt) for at in verified] * REPEATS
        kinds = [], []
        again, exact = report.side_by_side(
            pairs,
            lambda pair: kinds[0].append(look_up(pair[0]).kind),
            lambda pair: kinds[1].append(look_up(pair[1]).kind),
        )
        assert (set(kinds[0]), set(kinds[1])) == ({"semantic"}, {"exact"})
        return [
            *rows,
            row("a first verified hit", verified, 4),
            report.ratio_row("a rewording asked again", again, "an exact hit of `lookup`", exact, 3),
        ]
