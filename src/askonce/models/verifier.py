"""A cross-encoder with askonce's adapter, trained on whether two questions ask the same, and two answers agree."""

import math
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from askonce.config import catalog
from askonce.core import budget
from askonce.models import model_files

if TYPE_CHECKING:
    from askonce.models.tokenizer import Tokenizer

WINDOW_TOKENS = 256
_NO_ADAPTER = f"it must be {' or '.join(catalog.VERIFIERS)}, or a folder with a copy of one"


class EncodedPair(NamedTuple):
    """The token ids of two texts, and for each a mark: 1 if only one text has that token, plus 2 in answers."""

    ids: list[int]
    marks: list[int]


class Verifier:
    """Scores a pair in one pass of the adapted model."""

    def __init__(self, files: model_files.ModelFiles) -> None:
        from askonce.models.runtime import Encoder

        if files.adapter is None or files.is_adapted_reranker:
            raise ValueError(_NO_ADAPTER)
        self._encoder = Encoder(files.graph(), files.tokenizer, WINDOW_TOKENS)
        self._remembered = lru_cache(maxsize=4096)(self._scores)

    def score(self, one: str, other: str) -> float:
        """From 0 to 1, how surely one answer serves both. What it cannot read to the end scores 0."""
        return self._remembered(*shorter_first(one, other), False)[0]

    def compare(self, one: str, other: str) -> list[float]:
        """For two answers or statements: how surely they say the same, and how surely they conflict."""
        return self._remembered(*shorter_first(one, other), True)

    def _scores(self, first: str, second: str, of_answers: bool) -> list[float]:
        budget.check()
        ids, marks = encode_pair(self._encoder.tokenizer, first, second, of_answers)
        if len(ids) > WINDOW_TOKENS:
            return [0.0, 1.0]
        return [1 / (1 + math.exp(-logit)) for logit in self._encoder.run_inputs({"input_ids": ids, "marks": marks})]


def load_verifier(name: str, may_download: bool) -> Verifier | None:
    if name not in catalog.VERIFIERS and not Path(name).expanduser().is_dir():  # before anything is downloaded
        raise ValueError(_NO_ADAPTER)
    files = model_files.obtain(name, may_download)
    return _shared(files, files.weights.stat().st_mtime_ns) if files else None


@lru_cache(maxsize=2)  # caches in one process share a loaded model
def _shared(files: model_files.ModelFiles, modified: int) -> Verifier:
    return Verifier(files)


def shorter_first(one: str, other: str) -> tuple[str, str]:
    """The verifier reads a pair once, in this order, so its score does not depend on which was stored."""
    return (one, other) if (len(one), one) <= (len(other), other) else (other, one)


def encode_pair(tokenizer: "Tokenizer", first: str, second: str, of_answers: bool = False) -> EncodedPair:
    """Training and lookups share this, so that they cannot drift apart."""

    def spelled(*texts: str) -> tuple[list[int], list[str]]:
        ids = tokenizer.encode(*texts).ids
        return ids, [tokenizer.id_to_token(id).lstrip("▁").lower() for id in ids]

    texts = [" ".join(text.split()) for text in (first, second)]
    shared = set(spelled(texts[0])[1]) & set(spelled(texts[1])[1])
    ids, pieces = spelled(*texts)
    return EncodedPair(ids, [(piece not in shared) + 2 * of_answers for piece in pieces])
