"""Turning text into unit vectors."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from askonce.config.settings import EmbedFunction
from askonce.core.errors import ModelUnavailableError
from askonce.core.text import digest
from askonce.matching import model_files
from askonce.matching.passages import passages
from askonce.store.records import Vector

WINDOW_TOKENS = 384


class Embedder:
    def __init__(self, identity: str, embed_passage: Callable[[str], Any]) -> None:
        self.identity = identity  # equal only for embedders whose vectors may be compared
        self._embed_passage = embed_passage
        # A miss embeds its prompt, and the write that follows needs the same vector.
        self.passage = lru_cache(maxsize=256)(self.passage_afresh)

    def embed(self, text: str) -> Vector:
        pieces = passages(text)
        return self.passage(text) if len(pieces) == 1 else _unit(sum(map(self.passage, pieces)))

    def passage_afresh(self, text: str) -> Vector:
        try:
            return _unit(self._embed_passage(text))
        except Exception as error:
            raise ModelUnavailableError(f"the embedder failed: {error}") from error


def load_embedder(source: str | EmbedFunction, may_download: bool) -> Embedder | None:
    if callable(source):
        return _from_function(source)
    files = model_files.find(source) or (model_files.download(source) if may_download else None)
    return _from_files(files, files.weights.stat().st_mtime_ns) if files else None


@lru_cache(maxsize=4)  # caches in one process share a loaded model
def _from_files(files: model_files.ModelFiles, modified: int) -> Embedder:
    from askonce.matching.runtime import Encoder

    encoder = Encoder(files.weights, files.tokenizer, WINDOW_TOKENS)
    with files.weights.open("rb") as weights:
        identity = hashlib.file_digest(weights, "sha256").hexdigest()[:16]
    return Embedder(identity, lambda text: encoder.run(text).mean(axis=0))


def _from_function(function: EmbedFunction) -> Embedder:
    def embed_one(text: str) -> Any:
        return function([text])[0]

    # A function is known by what it does: its name may stay while the model behind it changes.
    probe = _unit(embed_one("How do I tell one embedder from another?"))
    name = getattr(function, "__qualname__", type(function).__qualname__)
    return Embedder(digest(f"{name} {len(probe)} {np.rint(probe[:16] * 50).astype(int).tolist()}")[:16], embed_one)


def _unit(values: Any) -> Vector:
    vector = np.asarray(values, np.float32)
    length = float(np.linalg.norm(vector))
    if vector.ndim != 1 or not vector.size or not np.isfinite(length):
        raise ValueError("it must return one vector of finite numbers for each text in the list it is given")
    return vector / np.float32(length or 1)
