"""What the exchanges of one gateway share."""

import logging
import threading
import time

from cachetools import FIFOCache

from askonce.core import budget
from askonce.core.errors import StoreError
from askonce.engine.engine import Engine
from askonce.gateway.types import Incoming
from askonce.ledger import prices
from askonce.prefix.fan_out import FanOutGate
from askonce.prefix.placement import BreakpointPlacer
from askonce.prefix.rules import Rules
from askonce.store.cipher import UndecryptableError

log = logging.getLogger("askonce")

# After the store has failed a read, requests go straight through for this long.
_BACKOFF_SECONDS = 2.0
_MAX_MODELS = 1024
_QUICK_BYTES = 64 * 1024


class Context:
    """The engine, and the state that outlasts one request."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.rules, self.placer, self.gate = Rules(engine.settings.provider_rules), BreakpointPlacer(), FanOutGate()
        self.backoff_until = 0.0
        self._has_prices = False
        self._counting: FIFOCache[tuple[str, ...], bool] = FIFOCache(_MAX_MODELS)
        self._lock = threading.Lock()

    def is_quick(self, incoming: Incoming) -> bool:
        """Whether the request can be read and looked up exactly on an event loop."""
        return self.engine.store.is_local and len(incoming.body) <= _QUICK_BYTES

    def load_prices(self) -> None:
        """While the first call is with the provider, so that its write does not wait for them."""
        if not self._has_prices:
            self._has_prices = True
            self.engine.workers.writes.submit(budget.loading()(prices.load))

    def counts_tokens(self, source: tuple[str, ...], counted: bool) -> bool:
        """Whether this reply or an earlier one from the same source reported its usage."""
        with self._lock:
            if counted:
                self._counting[source] = True
            return source in self._counting

    def report_fault(self, fault: Exception) -> str:
        """Log a fault of the cache's own. Returns what a caller is told, which names no path or host."""
        log.warning("askonce: the cache failed and was bypassed: %s: %s", type(fault).__name__, fault)
        if isinstance(fault, StoreError) and not isinstance(fault, UndecryptableError):  # that is one entry's fault
            self.backoff_until = time.monotonic() + _BACKOFF_SECONDS
        return "the cache failed, and the log says why"
