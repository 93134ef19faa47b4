"""Runs in LangChain's own environment: its SQLiteCache."""

import json
import sys
import time
from pathlib import Path

from langchain_community.cache import SQLiteCache
from langchain_core.outputs import Generation
from sqlalchemy import event

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
cache = SQLiteCache(str(folder / "langchain.db"))
cache.engine.dispose()
event.listen(
    cache.engine, "connect", lambda raw, _: raw.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF")
)
for prompt, answer in zip(job["stored"], job["answers"], strict=True):
    cache.update(prompt, "model", [Generation(text=answer)])

times = []
for prompt in job["repeated"]:
    started = time.perf_counter()
    found = cache.lookup(prompt, "model")
    times.append(time.perf_counter() - started)
    assert found
print(json.dumps({"repeat": times}))
