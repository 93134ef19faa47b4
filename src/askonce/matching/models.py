"""The local models that the settings ask for."""

from functools import partial
from typing import TYPE_CHECKING

from askonce.config.settings import EmbedFunction, Settings
from askonce.matching.lazy_model import LazyModel

if TYPE_CHECKING:
    from askonce.matching.embedder import Embedder
    from askonce.matching.verifier import Verifier


class Models:
    def __init__(self, settings: Settings) -> None:
        source = settings.embedder
        name = "function" if callable(source) else source
        self.embedder = LazyModel("embedder", name, partial(_load_embedder, source or ""))
        self.verifier = LazyModel("verifier", settings.verifier, partial(_load_verifier, settings.verifier or ""))


def _load_embedder(source: str | EmbedFunction, may_download: bool) -> "Embedder | None":
    from askonce.matching.embedder import load_embedder

    return load_embedder(source, may_download)


def _load_verifier(name: str, may_download: bool) -> "Verifier | None":
    from askonce.matching.verifier import load_verifier

    return load_verifier(name, may_download)
