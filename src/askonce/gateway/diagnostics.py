"""Naming the fields in which a request that missed differs from an earlier one."""

import threading

from cachetools import LRUCache

from askonce.core.keys import Key, OwnerFilter
from askonce.core.text import digest
from askonce.engine.engine import SPLITS, Engine
from askonce.gateway.keys import differing_fields
from askonce.gateway.types import RefusedError

_REMEMBERED = 2048
_MAX_FIELDS, _MAX_NAME = 2, 60
_MAX_RECORDED = 100_000
_PAGE = 1000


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


class Recording:
    """Explains why a request is not in the recording."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._keys: dict[str, list[Key]] = {}

    def miss(self, key: Key) -> RefusedError:
        """The error for a request that was not recorded, saying how the nearest recorded one differs."""
        differences = [
            differing_fields(recorded, key) + ["the last user text"] * (recorded.prompt != key.prompt)
            for recorded in self._recorded(key.owner.namespace)
        ]
        if not differences:
            detail = f"nothing is recorded in the namespace {key.owner.namespace!r}"
        elif nearest := min(differences, key=lambda fields: (len(fields), "the last user text" in fields)):
            detail = f"the nearest recorded request differs in: {', '.join(nearest)}"
        else:
            detail = "it was recorded in the other form, streamed or not, and cannot be converted"
        message = f"this request is not in the recording; {detail}. Record it with --mode record"
        return RefusedError(404, message, "askonce; fwd=miss; detail=replay")

    def _recorded(self, namespace: str) -> list[Key]:
        if namespace not in self._keys:
            keys, store = [], self._engine.store
            for offset in range(0, _MAX_RECORDED, _PAGE):
                page = store.scan(OwnerFilter(namespace, None), (), "newest", _PAGE, offset, self._engine.clock())
                keys += [entry.key for entry in page if entry.principal.startswith("recorded:")]
                if len(page) < _PAGE:
                    break
            if not keys:
                return keys
            self._keys[namespace] = keys
        return self._keys[namespace]
