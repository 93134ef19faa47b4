"""Which stored question each served one was matched to, so that two conversations go on alike."""

import threading
from itertools import pairwise

from cachetools import LRUCache

from askonce.core import forking
from askonce.core.context import Turn
from askonce.core.text import digest
from askonce.reading.request import Surroundings, turn_of
from askonce.rules.surroundings import MAX_USER_TEXT

_REMEMBERED = 20_000


class ServedPaths:
    """The latest hits by meaning of this process."""

    def __init__(self) -> None:
        self._served = LRUCache[str, Turn](_REMEMBERED)
        self._reset()
        forking.in_forked_child(self, ServedPaths._reset)

    def note(self, around: Surroundings, asked: str, stored: str, answer: str) -> None:
        if asked != stored and len(stored) <= MAX_USER_TEXT:
            name = _scope(around) + turn_of("user", asked).digest + turn_of("assistant", answer).digest
            with self._lock:
                self._served[name] = turn_of("user", stored)

    def as_served(self, around: Surroundings) -> list[Turn]:
        """The turns, with the stored question in place of each that was answered by meaning."""
        scope = _scope(around) if around.turns else ""
        with self._lock:
            found = [self._served.get(scope + a.digest + b.digest, a) for a, b in pairwise(around.turns)]
        return [*found, *around.turns[-1:]]

    def _reset(self) -> None:
        self._lock = threading.Lock()


def _scope(around: Surroundings) -> str:
    return digest(around.opening.scope + around.frame)
