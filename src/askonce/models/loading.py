"""Loading the local models on first use. The absence of one is an answer, and never a hang."""

import logging
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from askonce.config.settings import EmbedFunction, Settings
from askonce.core import budget, forking
from askonce.core.errors import ModelUnavailableError
from askonce.models.reranker import load_reranker
from askonce.models.verifier import Verifier, load_verifier
from askonce.reading.question import read

if TYPE_CHECKING:
    from askonce.models.embedder import Embedder

log = logging.getLogger("askonce")

T = TypeVar("T")

_RETRY_SECONDS, _POLL_SECONDS = 60.0, 0.2


class LazyModel(Generic[T]):
    """A model that is loaded on first use, and downloaded in the background if need be."""

    _download: threading.Thread | None

    def __init__(self, setting: str, source: str | EmbedFunction | None, load: Callable[[Any, bool], T | None]) -> None:
        """`load(source, may_download)` returns None if it would have to download and may not."""
        self.setting, self._source, self._load = setting, source, load
        self.name = "function" if callable(source) else source
        self.loaded: T | None = None
        self._failure: str | None = None
        self._retry_at = 0.0
        self._start_afresh()
        forking.in_forked_child(self, LazyModel._start_afresh)

    def get(self, wait: float | None) -> T:
        """`wait` bounds the wait for a first download. A retry runs in the background, unawaited."""
        if self.loaded is not None:
            return self.loaded
        if self.name is None:
            raise ModelUnavailableError(f"the {self.setting} is switched off; set `{self.setting}` to use one")
        with budget.loading(), self._lock:
            idle = not (self._download and self._download.is_alive())
            if self.loaded is None and idle and time.monotonic() >= self._retry_at and not self._attempt(False):
                self._download = threading.Thread(target=self._attempt, args=(True,), daemon=True)
                self._download.start()
        if self._download and not self._failure:
            with budget.loading():
                self._download.join(wait)
        if self.loaded is None:
            raise ModelUnavailableError(
                self._failure or f"the {self.setting} {self.name} is still downloading; try again shortly"
            )
        return self.loaded

    def _attempt(self, may_download: bool) -> bool:
        """Whether it has loaded or failed. Otherwise it must be downloaded."""
        try:
            self.loaded = self._load(self._source, may_download)
        except Exception as error:  # the hub client, the runtime and users' callables each have their own
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
            variable = f"ASKONCE_{self.setting.upper()}"
            advice = (
                "It downloads by itself once huggingface.co can be reached; "
                f"or copy its files to a folder and name that in {variable}"
                if may_download
                else f"Repair it, or name another in `{self.setting}` or {variable}"
            )
            failure = f"the {self.setting} {self.name} is not available ({cause}). {advice}"
            if self._failure is None:
                log.warning("askonce: %s. Exact caching still works.", failure)
            self._failure, self._retry_at = failure, time.monotonic() + _RETRY_SECONDS
            return True
        return self.loaded is not None

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._download = None


class Models:
    """The embedders and verifiers, each loaded when it is first needed."""

    def __init__(self, settings: Settings) -> None:
        self.embedder = LazyModel("embedder", settings.embedder, _load_embedder)
        self.verifier = LazyModel("verifier", settings.verifier, load_verifier)
        # Its scores are added to an embedder's similarities, whose scale is unknown for a function.
        reranker = settings.reranker if settings.verifier and isinstance(settings.embedder, str) else None
        self.reranker = LazyModel("reranker", reranker, load_reranker)
        # Switching off the embedder or the verifier switches off its multilingual twin.
        is_off = settings.embedder is None or settings.verifier is None
        twins = (None, None) if is_off else (settings.multilingual_embedder, settings.multilingual_verifier)
        self.multilingual_embedder = LazyModel("multilingual_embedder", twins[0], _load_embedder)
        self.multilingual_verifier = LazyModel("multilingual_verifier", twins[1], load_verifier)
        self.multilingual = bool(self.multilingual_embedder.name and self.multilingual_verifier.name)
        in_use = [x for x in settings.profiles.values() if x.configured or x.name == settings.default_profile]
        self.match_by_meaning = any(each.threshold is not None for each in in_use)
        self._wants_multilingual = any(each.multilingual for each in in_use)

    def wanted(self, multilingual: bool = False) -> dict[str, LazyModel[Any]]:
        """The models that the configured profiles use, by setting. `multilingual` adds those in any case."""
        models: list[LazyModel[Any]] = [self.embedder, self.verifier]
        if multilingual or self._wants_multilingual:
            models += self.multilingual_embedder, self.multilingual_verifier
        return {model.setting: model for model in models if self.embedder.name and model.name}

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


def _load_embedder(source: str | EmbedFunction, may_download: bool) -> "Embedder | None":
    from askonce.models.embedder import load_embedder

    return load_embedder(source, may_download)
