"""Naming the fields in which a request that missed differs from an earlier one."""

import threading

from cachetools import LRUCache

from askonce.core.keys import Key
from askonce.core.text import digest
from askonce.engine.engine import SPLITS, Engine
from askonce.gateway.keys import differing_fields

_REMEMBERED = 2048
_MAX_FIELDS, _MAX_NAME = 2, 60


class MissCauses:
    """Counts the misses whose question had missed before, under the field that was different."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._last: LRUCache[str, Key] = LRUCache(_REMEMBERED)
        self._lock = threading.Lock()

    def note_miss(self, key: Key) -> None:
        words = "".join(filter(str.isalnum, key.prompt[-2000:].lower()))
        question = digest(f"{key.owner.namespace} {words}")
        with self._lock:
            earlier = self._last.pop(question, None)
            self._last[question] = key._replace(prompt="")
        fields = differing_fields(earlier, key) if earlier and words else []
        # With many differences it is simply another request. The metadata count as one, as do the headers.
        if len({field.partition(".")[0] for field in fields}) <= _MAX_FIELDS:
            for field in fields:
                self._engine.count_named(key.owner, SPLITS, field[:_MAX_NAME])
