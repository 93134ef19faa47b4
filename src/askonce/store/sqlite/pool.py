"""Lending out connections.

No connection crosses a fork. SQLite tracks its file locks in process memory, so a child that inherited one would
believe it held its parent's locks, and wait for ever on any that a parent's thread was using.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable

from askonce.store.sqlite.connection import Connection

_FORK_WAIT_SECONDS = 10.0

# Held to open, lend or close any connection, and across a fork.
gate = threading.RLock()
_pools: weakref.WeakSet["Pool"] = weakref.WeakSet()


class Pool:
    """A fork-safe pool of SQLite connections."""

    def __init__(self, connect: Callable[[], Connection]) -> None:
        self._connect = connect
        self._idle: list[Connection] = []
        self._lent: set[Connection] = set()
        self._retired: set[Connection] = set()
        self.closed = False
        with gate:
            _pools.add(self)

    def borrow(self) -> Connection:
        with gate:
            while (connection := self._idle.pop() if self._idle else self._connect()) in self._retired:
                self._retired.remove(connection)
                connection.close()
            self._lent.add(connection)
        return connection

    def give_back(self, connection: Connection) -> None:
        # Without the gate, which a fork holds while it waits for this.
        self._idle.append(connection)
        self._lent.discard(connection)
        if self.closed:
            self.close()

    def retire_all(self) -> None:
        """Those that are lent are not lent again."""
        with gate:
            self._retired |= self._lent.copy()
            self._close_idle()

    def close(self) -> None:
        with gate:
            self.closed = True
            self._close_idle()

    def _close_idle(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _before_fork() -> None:
    gate.acquire()
    deadline = time.monotonic() + _FORK_WAIT_SECONDS
    for pool in _pools:
        while pool._lent and time.monotonic() < deadline:
            time.sleep(0.001)
        pool._close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=gate.release, after_in_child=gate.release)
