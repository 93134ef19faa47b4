"""askonce beside GPTCache and LangChain's SQLiteCache, at 10,000 entries of 1 KB."""

import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from askonce import Cache
from askonce.models import model_files
from bench import corpus, peers, report
from bench.corpus import MODEL, PARAMS

ENTRIES, ASKED = 10_000, 500
PEERS = {
    "gptcache": ("gptcache==0.1.44", "faiss-cpu", "sqlalchemy", "onnxruntime", "tokenizers>=1,<2"),
    "langchain": ("langchain-community",),
}


def run() -> None:
    texts = corpus.prompts(corpus.REAL)
    stored, unseen = texts[:ENTRIES], texts[-400:]
    repeated = random.Random(0).sample(stored, ASKED) * 4
    with tempfile.TemporaryDirectory() as scratch, Cache(Path(scratch, "store")) as cache:
        folder, vectors = Path(scratch), corpus.vectors(cache, texts)[:ENTRIES]
        corpus.load(cache, stored, vectors)
        files = model_files.obtain(cache._engine.settings.embedder, may_download=True)
        job = {"stored": stored, "answers": [corpus.answer(stored, at) for at in range(ENTRIES)], "repeated": repeated}
        job |= {"unseen": unseen, "graph": str(files.graph()), "tokenizer": str(files.tokenizer)}
        (folder / "job.json").write_text(json.dumps(job))
        np.save(folder / "vectors.npy", vectors)
        theirs = {name: times_of(name, folder) for name in PEERS}
        ours: dict[str, list[float]] = {"repeat": [], "miss": []}
        for kind, prompts in (("repeat", repeated), ("miss", unseen)):
            for prompt in prompts:
                started = time.perf_counter()
                if cache.lookup(MODEL, prompt, PARAMS).hit == (kind == "repeat"):
                    ours[kind].append(time.perf_counter() - started)

    for times in (ours, *theirs.values()):  # the first round finds no page in any cache
        times["first repeat"], times["repeat"] = times["repeat"][:ASKED], times["repeat"][ASKED:]
    targets = [(kind, *peer) for kind in ("first repeat", "repeat") for peer in (("gptcache", 100), ("langchain", 10))]
    rows = []
    for kind, peer, least in [*targets, ("miss", "gptcache", 2)]:
        ratio = statistics.median(theirs[peer][kind]) / statistics.median(ours[kind])
        beside = f"{peer}: {report.spread(theirs[peer][kind])}"
        rows.append(
            [
                kind,
                report.spread(ours[kind]),
                beside,
                f"{ratio:.1f}x, at least {least}x",
                report.verdict(ratio >= least),
            ]
        )
    report.table(f"Other caches, {ENTRIES:,} entries", ["Lookup", "askonce", "Beside", "Faster by", ""], rows)


def times_of(name: str, folder: Path) -> dict[str, list[float]]:
    python, script = (
        peers.environment(name, *PEERS[name]) / "python",
        Path(__file__).parent / "in_peer" / f"{name}_times.py",
    )
    # GPTCache installs packages as it runs, and the other two would report to their makers.
    quiet = {"PIP_NO_INDEX": "1", "ORT_DISABLE_TELEMETRY": "1", "LANGSMITH_TRACING": "false", "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([python, "-I", "-W", "ignore", script, folder], env=os.environ | quiet, text=True)
    return json.loads(printed.splitlines()[-1])
