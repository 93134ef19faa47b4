"""Holding requests back until the first that shares their cold prefix has warmed it."""

import threading
from concurrent.futures import Future
from typing import NamedTuple

from cachetools import LRUCache

from askonce.core.signals import new_signal
from askonce.core.text import digest
from askonce.prefix.layout import Layout

_MAX_PREFIXES = 20_000
# For servers whose rules are not known.
_ASSUMED_MINIMUM, _ASSUMED_SECONDS = 1024, 300


class Admission(NamedTuple):
    """Either wait for `wait_for`, or go now and report on `warms` afterwards."""

    wait_for: Future[None] | None
    warms: dict[str, float]  # prefixes, with their lifetimes


class FanOutGate:
    """Holds back parallel requests with the same prefix until the first has warmed the provider's cache."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._warming: dict[str, Future[None]] = {}
        self._warm_until: LRUCache[str, float] = LRUCache(_MAX_PREFIXES)

    def enter(self, layout: Layout, now: float, scope: str) -> Admission:
        prefixes = {f"{scope} {prefix}": seconds for prefix, seconds in _cacheable(layout).items()}
        with self._lock:
            cold = {prefix: seconds for prefix, seconds in prefixes.items() if self._warm_until.get(prefix, 0) <= now}
            for prefix in prefixes.keys() - cold.keys():
                self._warm_until[prefix] = now + prefixes[prefix]  # a read renews it
            if waiting := next((self._warming[prefix] for prefix in cold if prefix in self._warming), None):
                return Admission(waiting, {})
            self._warming |= dict.fromkeys(cold, new_signal())
        return Admission(None, cold)

    def report(self, warms: dict[str, float], now: float, began: bool) -> None:
        """Release those who wait, whether the reply has begun or the call has failed."""
        with self._lock:
            signals = {self._warming.pop(prefix) for prefix in warms}
            for prefix, seconds in warms.items() if began else ():
                self._warm_until[prefix] = now + seconds
        for signal in signals:
            signal.set_result(None)


def _cacheable(layout: Layout) -> dict[str, float]:
    """The prefixes that this request would leave in the provider's cache, and for how long."""
    rules, minimum = layout.rules, layout.rules.minimum or _ASSUMED_MINIMUM
    if rules.takes_markers:
        marked = ((layout.blocks[at], lifetime) for at, lifetime in layout.lifetimes.items())
        return {block.prefix.hex(): lifetime.seconds for block, lifetime in marked if block.end >= minimum}
    if layout.tokens < minimum:
        return {}
    # Such a cache matches bytes, not blocks.
    opening = (block for at, block in enumerate(layout.blocks) if layout.tokens_before(at) < minimum)
    start = "".join(block.text[: 4 * minimum] for block in opening)[: 4 * minimum]
    return {digest(layout.model + start): min((each.seconds for each in rules.lifetimes), default=_ASSUMED_SECONDS)}
