"""Which stored question each served one was matched to, so that two conversations go on alike."""

from itertools import pairwise

from cachetools import LRUCache

from askonce.core.context import Turn
from askonce.core.shared_cache import SharedCache
from askonce.core.text import digest
from askonce.reading.request import Surroundings, turn_of
from askonce.rules.surroundings import MAX_USER_TEXT

_REMEMBERED = 20_000


class ServedPaths:
    """The latest hits by meaning of this process."""

    def __init__(self) -> None:
        self._served = SharedCache(LRUCache[str, Turn](_REMEMBERED))

    def note(self, around: Surroundings, asked: str, stored: str, answer: str) -> None:
        if asked != stored and len(stored) <= MAX_USER_TEXT:
            name = _scope(around) + turn_of("user", asked).digest + turn_of("assistant", answer).digest
            self._served.put(name, turn_of("user", stored))

    def as_served(self, around: Surroundings) -> list[Turn]:
        """The turns, with the stored question in place of each that was answered by meaning."""
        scope = _scope(around) if around.turns else ""
        found = [self._served.get(scope + a.digest + b.digest) or a for a, b in pairwise(around.turns)]
        return [*found, *around.turns[-1:]]


def _scope(around: Surroundings) -> str:
    return digest(around.opening.scope + around.frame)
