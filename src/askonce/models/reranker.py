"""A cross-encoder that scores how well a passage answers a question."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from askonce.core import words
from askonce.models import model_files

if TYPE_CHECKING:
    from askonce.models.tokenizer import Tokenizer

WINDOW_TOKENS = 256


class Reranker:
    """Scores one passage for one question."""

    def __init__(self, files: model_files.ModelFiles) -> None:
        from askonce.models.runtime import Encoder

        self._encoder = Encoder(files.graph(), files.tokenizer, WINDOW_TOKENS)
        # With askonce's adapter, it tells a passage that answers from one that is only on the subject.
        self.adapted = files.is_adapted_reranker

    def score(self, question: str, passage: str) -> float:
        """In log-odds."""
        if self.adapted:
            return float(self._encoder.run_inputs(encode_pair(self._encoder.tokenizer, question, passage))[0])
        return float(self._encoder.run(words.spelled_out(question), words.spelled_out(passage))[0])


def encode_pair(tokenizer: "Tokenizer", question: str, passage: str) -> dict[str, list[int]]:
    """A token's type says which text it is in, plus 2 if both have it. Training shares this."""
    encoded = tokenizer.encode(words.spelled_out(question), words.spelled_out(passage), window=WINDOW_TOKENS)
    typed = list(zip(encoded.ids, encoded.type_ids, strict=True))
    present = set(typed)
    return {"input_ids": encoded.ids, "token_type_ids": [kind + 2 * ((id, 1 - kind) in present) for id, kind in typed]}


def load_reranker(name: str, may_download: bool) -> Reranker | None:
    files = model_files.obtain(name, may_download)
    return _shared(files, files.weights.stat().st_mtime_ns) if files else None


def adapted_on_disk(name: str) -> Reranker | None:
    """None if it is missing or broken. Another model is not even loaded."""
    with suppress(Exception):  # the runtime and the weights' reader each have their own
        if (files := model_files.find(name)) and files.is_adapted_reranker:
            return _shared(files, files.weights.stat().st_mtime_ns)
    return None


@lru_cache(maxsize=2)  # caches in one process share a loaded model
def _shared(files: model_files.ModelFiles, modified: int) -> Reranker:
    return Reranker(files)
