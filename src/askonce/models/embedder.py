"""Turning text into unit vectors."""

import hashlib
import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from askonce.config.settings import EmbedFunction
from askonce.core import budget
from askonce.core.errors import ModelUnavailableError
from askonce.core.text import digest
from askonce.models import model_files
from askonce.models.passages import passages
from askonce.store.records import Vector

WINDOW_TOKENS = 384


class Embedder:
    """Turns texts of any length into unit vectors."""

    def __init__(self, identity: str, embed_passage: Callable[[str], Any], represents: Callable[[str], bool]) -> None:
        self.identity = identity  # equal only for embedders whose vectors may be compared
        self.represents = represents  # whether it has tokens for all of a text
        self._embed_passage = embed_passage
        # A write needs the vector of its miss, and one answer is compared with many.
        self.passage = lru_cache(maxsize=4096)(self.passage_afresh)

    def embed(self, text: str) -> Vector:
        pieces = passages(text)
        return self.passage(text) if len(pieces) == 1 else _unit(sum(map(self.passage, pieces)))

    def cosine(self, one: str, other: str) -> float:
        return 1.0 if one == other else min(1.0, round(float(np.dot(self.embed(one), self.embed(other))), 4))

    def passage_afresh(self, text: str) -> Vector:
        budget.check()
        try:
            return _unit(self._embed_passage(text))
        except Exception as error:
            raise ModelUnavailableError(f"the embedder failed: {error}") from error


def load_embedder(source: str | EmbedFunction, may_download: bool) -> Embedder | None:
    if callable(source):
        return _from_function(source)
    files = model_files.obtain(source, may_download)
    return _from_files(files, files.weights.stat().st_mtime_ns) if files else None


@lru_cache(maxsize=4)  # caches in one process share a loaded model
def _from_files(files: model_files.ModelFiles, modified: int) -> Embedder:
    from askonce.models.runtime import Encoder

    graph = files.graph()
    encoder = Encoder(graph, files.tokenizer, WINDOW_TOKENS)
    with graph.open("rb") as file:
        identity = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    first_token = files.pooling and json.loads(files.pooling.read_bytes()).get("pooling_mode_cls_token")
    unknown = {encoder.tokenizer.token_to_id(token) for token in ("[UNK]", "<unk>")}
    return Embedder(
        identity,
        lambda text: encoder.run(text)[0] if first_token else encoder.run(text).mean(axis=0),
        lambda text: unknown.isdisjoint(encoder.tokenizer.encode(text).ids),
    )


def _from_function(function: EmbedFunction) -> Embedder:
    # A function is known by what it does: its name may stay while the model behind it changes.
    probe = _unit(function(["How do I tell one embedder from another?"])[0])
    name = getattr(function, "__qualname__", type(function).__qualname__)
    identity = digest(f"{name} {len(probe)} {np.rint(probe[:16] * 50).astype(int).tolist()}")[:16]
    return Embedder(identity, lambda text: function([text])[0], lambda text: True)


def _unit(values: Any) -> Vector:
    vector = np.asarray(values, np.float32)
    length = float(np.linalg.norm(vector))
    if vector.ndim != 1 or not vector.size or not np.isfinite(length):
        raise ValueError("it must return one vector of finite numbers for each text in the list it is given")
    return vector / np.float32(length or 1)
