"""A large purge on PostgreSQL beside the import of the same entries, while another node stores answers."""

import tempfile
import time
from collections import Counter
from pathlib import Path

import psycopg

from askonce import Cache
from askonce.engine import transfer
from bench import data, postgres, report
from bench.soak import faults, purges
from demo.provider import Provider

# As embedding leaves them: a vector for each prompt and each answer, and five links from each entry, both ways.
_DERIVED = """
SET search_path = askonce, public;
INSERT INTO spaces (name, through) SELECT name, max(revision) FROM entries, unnest('{prompts,answers}'::text[]) name
    GROUP BY name;
WITH made AS MATERIALIZED (
    SELECT n % 100 AS kind, array_agg(random() - 0.5)::halfvec AS vector FROM generate_series(1, 38400) n GROUP BY 1
) INSERT INTO vectors SELECT spaces.id, revision, md5(model), namespace, principal, vector
    FROM entries JOIN made ON kind = revision % 100 CROSS JOIN spaces ORDER BY revision;
INSERT INTO links SELECT revision, other, 0.8 FROM entries, unnest('{1,7,61,523,4001}'::int[]) step,
    LATERAL (VALUES (revision + step), (revision - step)) near (other) WHERE other IN (SELECT revision FROM entries);
"""


def run() -> None:
    with (
        postgres.Server("fsync=on") as server,
        tempfile.TemporaryDirectory() as name,
        Provider(latency=0.3) as provider,
    ):
        folder, counts = Path(name), Counter[str]()
        with Cache(server.url, embedder="off") as cache, faults.Node(server.url, provider.url, folder) as node:
            node.wait_until_ready()
            imported = purges.fill(cache, folder, purges.ENTRIES)
            _add_vectors_and_links(server.url)
            with purges.asking(node.url, counts):
                time.sleep(1)
                began = time.perf_counter()
                removed = cache.invalidate(tag=purges.TAG, cascade=True)
                purged = time.perf_counter() - began
    assert len(removed) == purges.ENTRIES
    lost, asked = counts[purges.LOST], counts[purges.CALLS]
    rows = [
        [
            f"a purge of {len(removed):,} with vectors, links, tags and history",
            report.duration(purged),
            f"importing them, without embedding: {report.duration(imported)}",
            f"{purged / imported:.2f}x, at most 0.5x",
            report.verdict(purged <= imported / 2),
        ],
        ["answers that another node lost meanwhile", lost, f"asked: {asked}", "none", report.verdict(not lost)],
    ]
    report.table("A purge on PostgreSQL", ["", "askonce", "Beside", "Target", ""], rows)


def _add_vectors_and_links(url: str) -> None:
    """Embedding takes minutes, so without --long the rows are made up. They then lack the HNSW index."""
    if data.long:
        with Cache(url) as cache:
            engine = cache.internal.engine
            transfer.embed(engine, engine.indexer.embedder(None)[1], lambda: None)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(_DERIVED)
