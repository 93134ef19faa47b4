"""The More hits page. Its replay takes seconds, so it runs in a process of its own, which holds up no call."""

import os
import pickle
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from subprocess import PIPE, SubprocessError, run
from tempfile import TemporaryDirectory
from typing import Any
from weakref import WeakKeyDictionary

from askonce.config.settings import Settings
from askonce.core.errors import AskonceError
from askonce.core.keys import ALL_OWNERS
from askonce.engine.engine import Engine
from askonce.prefix import history

_REPLAYED, _MAX_BYTES, _MAX_SECONDS = 300, 32 * 2**20, 600
_MODELS = ("embedder", "verifier", "multilingual_embedder", "multilingual_verifier")
# One reader at a time, and not again for a reload.
_replaying = threading.Lock()
_advised: WeakKeyDictionary[Engine, tuple[int, dict[str, Any]]] = WeakKeyDictionary()


def advice(engine: Engine, arguments: dict[str, Any]) -> object:
    """The history holds the requests that went to the provider, so each hit among them is one to be gained."""
    # Opening a page must cost nothing: no function of the user's, which may call a model, and no download.
    off = [name for name in _MODELS if callable(vars(engine.settings)[name]) or not vars(engine.models)[name].loaded]
    unset: dict[str, Any] = dict.fromkeys([*off, "verify", "judge", "should_store", "previous_encryption_key"])
    with _replaying:
        bodies, size = list[bytes](), 0
        for record in engine.store.read_journal(ALL_OWNERS, history.KIND, engine.clock(), _REPLAYED):
            bodies.append(record.body)
            size += len(record.body)
            while size > _MAX_BYTES:
                size -= len(bodies.pop(0))
        state = hash((*bodies, *off))
        if engine not in _advised or _advised[engine][0] != state:
            _advised[engine] = state, _apart(replace(engine.settings, **unset), bodies) if bodies else {"requests": 0}
        return _advised[engine][1] | {"history": engine.settings.history}


def _apart(settings: Settings, bodies: list[bytes]) -> dict[str, Any]:
    """The text goes through a pipe, and the scratch stores have the store's key. They go however the process ends."""
    command, given = [sys.executable, "-P", "-m", __name__], pickle.dumps((settings, bodies))
    with TemporaryDirectory(prefix="askonce-") as folder:
        try:
            variables = {**os.environ, "TMPDIR": folder}
            done = run(command, input=given, stdout=PIPE, env=variables, timeout=_MAX_SECONDS, check=True)
        except (OSError, SubprocessError):
            raise AskonceError("the replay did not finish; run askonce replay on a log of requests") from None
    return dict(pickle.loads(done.stdout))


def _measure(settings: Settings, bodies: list[bytes]) -> dict[str, Any]:
    from askonce.evaluation import obstacles
    from askonce.evaluation.traffic import Traffic
    from askonce.models.loading import Models

    traffic = Traffic(settings, in_memory=True)
    for number, logged in enumerate(map(history.unpacked, bodies), 1):
        if logged.seen:  # an earlier version kept too little
            traffic.add(number, logged)
    return obstacles.measure(traffic, _REPLAYED, settings, Models(settings))


if __name__ == "__main__":
    with suppress(AttributeError):  # not on Windows
        os.nice(5)
    pickle.dump(_measure(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
