"""Runs in GPTCache's own environment: SQLite and FAISS, with askonce's embedder on one thread."""

import json
import sys
import time
from pathlib import Path

import faiss
import numpy as np
import onnxruntime
from gptcache import Cache, Config
from gptcache.adapter.api import get
from gptcache.manager import CacheBase, VectorBase, get_data_manager
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation
from tokenizers import Tokenizer

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
faiss.omp_set_num_threads(1)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(job["graph"], options)
editable = Tokenizer.from_file(job["tokenizer"])
editable.padding = editable.truncation = None
tokenizer = editable.compile()


def embed(text, **_):
    ids = np.array([tokenizer.encode(text).ids])
    vector = session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})[0][0].mean(
        0
    )
    return vector / np.linalg.norm(vector)


scalars = CacheBase("sqlite", sql_url=f"sqlite:///{folder / 'gptcache.db'}")
vectors = VectorBase("faiss", dimension=384, top_k=1, index_path=str(folder / "faiss.index"))
manager = get_data_manager(scalars, vectors, max_size=10**6)
count = len(job["stored"])
manager.import_data(job["stored"], job["answers"], list(np.load(folder / "vectors.npy")), [None] * count)
cache = Cache()
# Its score is (4 - squared distance) / 4, so 0.96 is a cosine of 0.92. Its usage report, a write a hit, is off.
config = Config(similarity_threshold=0.96, disable_report=True, enable_token_counter=False)
cache.init(
    pre_embedding_func=get_prompt,
    embedding_func=embed,
    data_manager=manager,
    similarity_evaluation=SearchDistanceEvaluation(),
    config=config,
)

times = {"repeat": [], "miss": []}
for kind, prompts in (("repeat", job["repeated"]), ("miss", job["unseen"])):
    for prompt in prompts:
        started = time.perf_counter()
        answer = get(prompt, cache_obj=cache)
        if (answer is not None) == (kind == "repeat"):
            times[kind].append(time.perf_counter() - started)
assert len(times["repeat"]) == len(job["repeated"]), "a stored prompt was not found"
print(json.dumps(times))
