"""Something remembered in memory, for all threads."""

import threading
from collections.abc import MutableMapping
from typing import Generic, TypeVar

from askonce.core import forking

K = TypeVar("K")
V = TypeVar("V")


class SharedCache(Generic[K, V]):
    """One of cachetools' caches behind a lock, since even reading it changes it."""

    def __init__(self, cache: MutableMapping[K, V]) -> None:
        self._cache = cache
        self._reset()
        forking.in_forked_child(self, SharedCache._reset)

    def get(self, key: K) -> V | None:
        with self._lock:
            return self._cache.get(key)

    def put(self, key: K, value: V) -> V:
        with self._lock:
            self._cache[key] = value
        return value

    def forget(self, key: K) -> None:
        with self._lock:
            self._cache.pop(key, None)

    def _reset(self) -> None:
        self._lock = threading.Lock()
