"""A model that loads on first use, and whose absence is an answer rather than a hang."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from askonce.core import budget, forking
from askonce.core.errors import ModelUnavailableError

log = logging.getLogger("askonce")

T = TypeVar("T")

RETRY_SECONDS = 60.0


class LazyModel(Generic[T]):
    """A model that is loaded on first use, and downloaded in the background if need be."""

    _download: threading.Thread | None

    def __init__(self, setting: str, name: str | None, load: Callable[[bool], T | None]) -> None:
        """`load(may_download)` returns None if it would have to download and may not."""
        self._setting, self.name, self._load = setting, name, load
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
            raise ModelUnavailableError(f"the {self._setting} is switched off; set `{self._setting}` to use one")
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
                self._failure or f"the {self._setting} {self.name} is still downloading; try again shortly"
            )
        return self.loaded

    def _attempt(self, may_download: bool) -> bool:
        """Whether the matter is settled, for better or worse."""
        try:
            self.loaded = self._load(may_download)
        except Exception as error:  # the hub client, the runtime and users' callables each have their own
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
            variable = f"ASKONCE_{self._setting.upper()}"
            advice = (
                "It downloads by itself once huggingface.co can be reached; "
                f"or copy its files to a folder and name that in {variable}"
                if may_download
                else f"Repair it, or name another in `{self._setting}` or {variable}"
            )
            failure = f"the {self._setting} {self.name} is not available ({cause}). {advice}"
            if self._failure is None:
                log.warning("askonce: %s. Exact caching still works.", failure)
            self._failure, self._retry_at = failure, time.monotonic() + RETRY_SECONDS
            return True
        return self.loaded is not None

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._download = None
