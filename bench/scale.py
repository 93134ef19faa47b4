"""Times, recall, memory and disk as a store grows: to 10,000 entries, or with --long to a million."""

import multiprocessing
import random
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np

from askonce import Cache
from askonce.core.keys import Owner, OwnerFilter, make_key
from askonce.engine import groups
from askonce.search.candidates import MIN_SHORTLIST
from askonce.store.records import Answer, EntryOptions, Point
from askonce.store.sql import entries, spaces
from bench import corpus, data, postgres, report
from bench.corpus import MODEL, PARAMS

BATCH = 1000
REAL, QUERIES = 100_000, 100
SETTINGS = {"max_entries": 2_000_000, "max_bytes": 2**40}
HEADER = [
    "Store",
    "Entries",
    "Exact hit",
    "Semantic lookup",
    "Its ratio to embedding",
    "set",
    "Cascade of 10",
    "Recall@5",
    "Memory",
    "Disk",
]


def run() -> None:
    sizes = [10_000, 100_000, 1_000_000] if data.long else [10_000]
    texts = corpus.prompts(corpus.REAL)
    fresh = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with Cache(folder / "embedder") as cache:
            real = corpus.vectors(cache, texts)
        stores = {("SQLite", size): str(folder / str(size)) for size in sizes}
        try:
            server = stack.enter_context(
                postgres.Server("shared_buffers=1GB", "maintenance_work_mem=1GB", "max_wal_size=4GB")
            )
            stores |= {("PostgreSQL", size): stack.enter_context(postgres.database(server.url)) for size in sizes[:2]}
        except data.MissingDataError as error:
            print(f"PostgreSQL is left out. {error}")
        with ProcessPoolExecutor(2, fresh) as pool:
            largest_first = sorted(stores, key=lambda each: -each[1])
            loads = {each: pool.submit(fill, stores[each], each[1], texts, real) for each in largest_first}
            fifths = {each: load.result() for each, load in loads.items()}
        rows = []
        for (name, size), store in stores.items():
            warm(store)
            with ProcessPoolExecutor(1, fresh) as alone:  # a process of its own, so that its memory is the store's
                asked = random.Random(0).sample(range(size), 3000)
                job = alone.submit(
                    measure,
                    store,
                    [prompt_of(texts, at) for at in asked],
                    texts[REAL:],
                    real[-QUERIES:],
                    fifths[name, size],
                )
                rows.append([name, f"{size:,}", *job.result(), f"{disk(store) / 2**20:,.0f} MiB"])
    report.table("Growth, with answers of 200 bytes", HEADER, rows)


def prompt_of(texts: list[str], at: int) -> str:
    return texts[at] if at < REAL else f"{texts[at % REAL]} (case {at})"


def fill(store: str, size: int, texts: list[str], real: np.ndarray) -> np.ndarray:
    """Returns each query's fifth-best similarity by exact search. Past the real vectors come blends of two."""
    chance, best = np.random.default_rng(0), np.full((QUERIES, 5), -1.0)
    with Cache(store, **SETTINGS) as cache:
        engine, database = cache._engine, cache._engine.store._database
        _, named = engine.indexer.embedder(None)
        with database.writing() as connection:
            spaces.advance(connection, named.prompts.name, 0, ())
            [(space,)] = connection.execute("SELECT id FROM spaces").fetchall()
        for start in range(0, size, BATCH):
            vectors = real[start % REAL :][:BATCH] + (start >= REAL) * 0.6 * real[chance.integers(0, REAL, BATCH)]
            vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
            best = np.sort(np.hstack([best, real[-QUERIES:] @ vectors.T]))[:, -5:]
            keys = [
                make_key(Owner("default"), MODEL, prompt_of(texts, at), PARAMS) for at in range(start, start + BATCH)
            ]
            with database.writing() as connection:
                options, now = EntryOptions(None, 0), engine.clock()
                new = [
                    entries.NewEntry(key, Answer(_answer(texts, start + at)), options, now, now, 0)
                    for at, key in enumerate(keys)
                ]
                revisions = entries.insert_new(connection, new, engine.store._limits)
                _add_vectors(connection, space, revisions, keys[0].scope, vectors)
        with database.writing() as connection:
            # The answers get no vectors, and count as compared: none agrees with another.
            for name in (named.prompts.name, named.responses.name, groups.BACKLOG):
                spaces.advance(connection, name, 0, ())
            connection.execute("UPDATE spaces SET through = ?", (revisions[-1],))
            if "://" in store:
                connection.index_space(space, real.shape[1])
                connection.execute("ANALYZE")
        cache.lookup(MODEL, "Is the index built?", PARAMS)
    return best[:, 0]


def _answer(texts: list[str], at: int) -> str:
    return " ".join(texts[(at + step) % REAL] for step in range(1, 7))[:200]


def _add_vectors(connection, space: int, revisions: list[int], scope: str, vectors: np.ndarray) -> None:
    if not hasattr(connection, "session"):
        for revision, vector in zip(revisions, vectors, strict=True):
            connection.add_vectors(space, revision, [Point(scope, vector)])
        return
    from askonce.store.postgres.connection import literal

    # Copied in without the HNSW index, which is far quicker built at the end.
    with connection.session.cursor().copy("COPY vectors FROM STDIN") as copy:
        for revision, vector in zip(revisions, vectors, strict=True):
            copy.write_row((space, revision, scope, "default", "", literal(vector)))


def measure(store: str, stored: list[str], unseen: list[str], queries: np.ndarray, fifths: np.ndarray) -> list[str]:
    with tempfile.TemporaryDirectory() as folder, Cache(folder, **SETTINGS) as empty:
        empty.lookup(MODEL, "Are the models loaded?")
        with_models = resident()
    with Cache(store, **SETTINGS) as cache:
        engine = cache._engine
        embedder, named = engine.indexer.embedder(None)
        [exact] = report.side_by_side(stored, lambda prompt: cache.get(MODEL, prompt, PARAMS))
        assert cache.stats().exact_hits == len(stored)
        looked, bare = report.side_by_side(
            unseen[:300], lambda text: cache.lookup(MODEL, text, PARAMS), embedder.passage_afresh
        )
        found = 0
        for vector, fifth in zip(queries, fifths, strict=True):
            near = engine.store.nearest(
                named.prompts.name, vector, OwnerFilter("default", ""), None, -1, MIN_SHORTLIST, 0
            )
            found += sum(similarity >= fifth - 3e-4 for _, similarity in islice(near, 5))  # stored as halves
        sets, cascades = [], []
        for start in range(300, 400, 10):
            ids: list[str] = []
            for text in unseen[start : start + 10]:
                answer = _answer(unseen * 100, start + len(ids))
                sets.append(
                    report.seconds(
                        lambda t=text, a=answer, i=ids: i.append(cache.set(MODEL, t, a, PARAMS, derived_from=i[-1:]).id)
                    )
                )
            cascades.append(report.seconds(cache.invalidate, ids[0], True))
        ratio = statistics.median(looked) / statistics.median(bare)
        exact_hit, lookup, write, cascade = (
            report.duration(statistics.median(each)) for each in (exact, looked, sets, cascades)
        )
        return [
            exact_hit,
            lookup,
            f"{ratio:.1f}x",
            write,
            cascade,
            f"{found / (5 * QUERIES):.3f}",
            f"{resident() - with_models} MiB",
        ]


def warm(store: str) -> None:
    """The stores were filled minutes apart, and the system may have dropped one from its page cache since."""
    for path in () if "://" in store else Path(store).iterdir():
        with path.open("rb") as file:
            while file.read(2**24):
                pass


def resident() -> int:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmRSS"))
    return int(line.split()[1]) // 1024


def disk(store: str) -> int:
    if "://" not in store:
        return sum(path.stat().st_size for path in Path(store).iterdir())
    import psycopg

    with psycopg.connect(store) as connection:
        return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]
