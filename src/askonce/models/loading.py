"""The local models that the settings ask for."""

import threading
from functools import partial
from typing import TYPE_CHECKING, Any

from askonce.config.settings import EmbedFunction, Settings
from askonce.core.errors import ModelUnavailableError
from askonce.models.lazy_model import LazyModel
from askonce.models.reranker import load_reranker
from askonce.models.verifier import Verifier, load_verifier
from askonce.reading.question import read

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder

_POLL_SECONDS = 0.2


class Models:
    """The embedders and verifiers, each loaded when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        self.embedder = _embedder("embedder", settings.embedder)
        self.verifier = _verifier("verifier", settings.verifier)
        # Its scores are added to an embedder's similarities, whose scale is unknown for a function.
        reranker = settings.reranker if settings.verifier and isinstance(settings.embedder, str) else None
        self.reranker = LazyModel("reranker", reranker, partial(load_reranker, reranker or ""))
        # Switching off the embedder or the verifier switches off its multilingual twin.
        other_languages = settings.embedder is not None and settings.verifier is not None
        self.multilingual_embedder = _embedder(
            "multilingual_embedder", settings.multilingual_embedder if other_languages else None
        )
        self.multilingual_verifier = _verifier(
            "multilingual_verifier", settings.multilingual_verifier if other_languages else None
        )
        self.multilingual = bool(self.multilingual_embedder.name and self.multilingual_verifier.name)
        in_use = [
            each for each in settings.profiles.values() if each.configured or each.name == settings.default_profile
        ]
        self.match_by_meaning = any(each.threshold is not None for each in in_use)
        self._wants_multilingual = any(each.multilingual for each in in_use)

    def wanted(self, multilingual: bool = False) -> dict[str, LazyModel[Any]]:
        """The models that the configured profiles use, by setting. `multilingual` adds those in any case."""
        models: dict[str, LazyModel[Any]] = {"embedder": self.embedder, "verifier": self.verifier}
        if multilingual or self._wants_multilingual:
            models["multilingual_embedder"] = self.multilingual_embedder
            models["multilingual_verifier"] = self.multilingual_verifier
        return {setting: model for setting, model in models.items() if self.embedder.name and model.name}

    def embedder_for(self, language: str | None) -> "LazyModel[Embedder]":
        return self.multilingual_embedder if language else self.embedder

    def verifier_for(self, language: str | None) -> LazyModel[Verifier]:
        return self.multilingual_verifier if language else self.verifier

    def missing(self) -> list[str]:
        """The models that the configured profiles want and that are not loaded."""
        return [name for name, model in self.wanted().items() if self.match_by_meaning and model.loaded is None]

    def warm_up(self, ending: threading.Event) -> None:
        """Load the models, trying until they are there or `ending` is set. Each waits for the one before."""
        while (missing := self.missing()) and not ending.is_set():
            try:
                self.wanted()[missing[0]].get(0)
            except ModelUnavailableError:
                ending.wait(_POLL_SECONDS)
        if self.embedder.loaded is not None and not ending.is_set():
            load_reading(multilingual=self.multilingual_embedder.loaded is not None)


def load_reading(multilingual: bool = False) -> None:
    """Storing an answer needs the dictionary and the classifier, and under load no descriptor may be free for them."""
    asked = read("Is the dictionary loaded?", multilingual=multilingual)
    _ = asked.tokens, asked.labels


def _embedder(setting: str, source: str | EmbedFunction | None) -> "LazyModel[Embedder]":
    return LazyModel(setting, "function" if callable(source) else source, partial(_load_embedder, source or ""))


def _verifier(setting: str, name: str | None) -> LazyModel[Verifier]:
    return LazyModel(setting, name, partial(load_verifier, name or ""))


def _load_embedder(source: str | EmbedFunction, may_download: bool) -> "Embedder | None":
    from askonce.models.embedder import load_embedder

    return load_embedder(source, may_download)
