"""The local models that the settings ask for."""

from functools import partial
from typing import TYPE_CHECKING

from askonce.config.settings import EmbedFunction, Settings
from askonce.matching.lazy_model import LazyModel

if TYPE_CHECKING:
    from askonce.matching.embedder import Embedder


class Models:
    def __init__(self, settings: Settings) -> None:
        source = settings.embedder
        name = "function" if callable(source) else source
        self.embedder = LazyModel("embedder", name, partial(_load_embedder, source or ""))


def _load_embedder(source: str | EmbedFunction, may_download: bool) -> "Embedder | None":
    from askonce.matching.embedder import load_embedder

    return load_embedder(source, may_download)
