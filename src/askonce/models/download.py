"""Fetching a model from Hugging Face, with one notice and its progress on standard error."""

import inspect
import io
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub.constants import HF_HUB_CACHE
from huggingface_hub.utils import tqdm  # type: ignore[attr-defined]

T = TypeVar("T")

HUB_TIMEOUT_SECONDS = 5.0
# Set by `models download`. Elsewhere a call may be waiting for the model, so a busy hub is tried again later.
patient = threading.Event()
_BUSY = (408, 429, 500, 502, 503, 504)
_PAUSES = (1, 2, 4, 8, 16, 32)
_LONGEST_PAUSE = 600
_SMALL_BYTES = 10**7
_LINE_EVERY_SECONDS = 3.0
_announced = threading.Lock()  # taken with the notice, and never released


@contextmanager
def fetching(name: str, revision: str | None) -> Iterator[Callable[[str], Path | None]]:
    """Gives a function from a file's name to its copy here. One process at a time downloads a model."""
    # Downloads retry for many seconds. These two requests do not, so a refusal is known at once.
    tokenizer = hub.hf_hub_url(name, "tokenizer.json", revision=revision)
    _ask(hub.get_hf_file_metadata, tokenizer, timeout=HUB_TIMEOUT_SECONDS)
    listed = _ask(hub.model_info, name, revision=revision, timeout=HUB_TIMEOUT_SECONDS).siblings or ()
    offered = {file.rfilename for file in listed}
    # Older versions take no class, and draw their own bar.
    takes_class = "tqdm_class" in inspect.signature(hub.hf_hub_download).parameters
    progress: dict[str, Any] = {"tqdm_class": _progress_of(name)} if takes_class else {}

    def fetch(file: str) -> Path | None:
        if file not in offered:
            return None
        is_here = isinstance(hub.try_to_load_from_cache(name, file, revision=revision), str)
        if not is_here and _announced.acquire(blocking=False):
            _say(f"downloading models from Hugging Face into {HF_HUB_CACHE}; this happens only once")
        return Path(_ask(hub.hf_hub_download, name, file, revision=revision, **progress))

    lock = FileLock(hub.cached_assets_path("askonce", "downloads") / f"{name.replace('/', '--')}.lock")
    with suppress(OSError, NotImplementedError):  # without file locks, a download may be made twice
        lock.acquire()
    try:
        yield fetch
    finally:
        lock.release()


def _ask(request: Callable[..., T], *arguments: Any, **options: Any) -> T:
    for usual in _PAUSES if patient.is_set() else ():
        try:
            return request(*arguments, **options)
        except Exception as error:  # its class depends on the hub client's version, which may also wrap it
            reply = getattr(error, "response", getattr(error.__cause__, "response", None))
            if reply is None or reply.status_code not in _BUSY:
                raise
            if (pause := _pause_asked(reply.headers, usual)) > _LONGEST_PAUSE:
                raise
            _say(f"Hugging Face answered {reply.status_code}; trying again in {pause:.0f} s")
            time.sleep(pause)
    return request(*arguments, **options)


def _pause_asked(headers: Mapping[str, str], usual: float) -> float:
    # The hub sends RateLimit with every reply. It counts only when no requests remain.
    if used_up := re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("ratelimit", "")):
        return int(used_up[1]) + 1
    after = headers.get("retry-after", "")
    with suppress(ValueError):
        return int(after) if after.isdigit() else max(0, parsedate_to_datetime(after).timestamp() - time.time())
    return usual


def _progress_of(name: str) -> type:
    class Progress(tqdm):
        """A bar on a terminal. Elsewhere, such as in a server's log, a line every few seconds."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            self._is_bar, self._said = sys.stderr.isatty(), ""
            options |= {"desc": name, "disable": 0 < (options.get("total") or 0) < _SMALL_BYTES}
            options |= {} if self._is_bar else {"mininterval": _LINE_EVERY_SECONDS, "file": io.StringIO()}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

        def display(self, *arguments: Any, **options: Any) -> None:
            line = f"{name}: {self.n / self.total:.0%} of {self.total / 1e6:.0f} MB" if self.total else self._said
            if self._is_bar:
                super().display(*arguments, **options)
            elif line != self._said:
                self._said = line
                _say(line)

    return Progress


def _say(text: str) -> None:
    print(f"askonce: {text}", file=sys.stderr, flush=True)
