"""A cross-encoder that scores how well a passage answers a question."""

from functools import lru_cache

from askonce.core import words
from askonce.models import model_files

WINDOW_TOKENS = 384


class Reranker:
    """Scores one passage for one question."""

    def __init__(self, files: model_files.ModelFiles) -> None:
        from askonce.models.runtime import Encoder

        self._encoder = Encoder(files.graph(), files.tokenizer, WINDOW_TOKENS)

    def score(self, question: str, passage: str) -> float:
        """In log-odds: about -11 for another topic, and 9 for a plain answer."""
        return float(self._encoder.run(words.spelled_out(question), words.spelled_out(passage))[0])


def load_reranker(name: str, may_download: bool) -> Reranker | None:
    files = model_files.obtain(name, may_download)
    return _shared(files, files.weights.stat().st_mtime_ns) if files else None


@lru_cache(maxsize=2)  # caches in one process share a loaded model
def _shared(files: model_files.ModelFiles, modified: int) -> Reranker:
    return Reranker(files)
