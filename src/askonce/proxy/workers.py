"""Keeping several processes at work on one listening socket."""

import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

log = logging.getLogger("askonce")

# So that a worker that cannot start does not take a whole core.
_RESTART_SECONDS = 1.0
_POLL_SECONDS = 0.1

Work = Callable[[socket.socket], None]


def supervise(count: int, work: Work, listener: socket.socket, patience: float) -> None:
    """Run `work` in `count` processes, replacing any that dies, until a signal ends them all.

    `work` reaches a worker through a pipe, so nothing in it shows on a command line.
    """
    signals: list[int] = []
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda number, _: signals.append(number))
    workers: list[BaseProcess] = []
    try:
        while not signals:
            for dead in [worker for worker in workers if not worker.is_alive()]:
                log.error("worker %s ended with status %s, and is being replaced", dead.pid, dead.exitcode)
                workers.remove(dead)
            while len(workers) < count:
                # Not forked: neither a database connection nor the model runtime survives that.
                worker = multiprocessing.get_context("spawn").Process(target=_run, args=(work, listener))
                worker.start()
                workers.append(worker)
            if wait([worker.sentinel for worker in workers], _POLL_SECONDS) and not signals:
                time.sleep(_RESTART_SECONDS)
    finally:
        listener.close()  # or callers would queue for workers that accept no more
        deadline = time.monotonic() + patience
        _stop(workers, lambda: time.monotonic() > deadline or signal.SIGINT in signals[1:])


def _stop(workers: list[BaseProcess], out_of_patience: Callable[[], bool]) -> None:
    for worker in workers:
        worker.terminate()
    while (busy := [worker.sentinel for worker in workers if worker.is_alive()]) and not out_of_patience():
        wait(busy, _POLL_SECONDS)
    for worker in workers:
        worker.kill()
        worker.join()


def _run(work: Work, listener: socket.socket) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        work(listener)
    except KeyboardInterrupt:  # a terminal sends Ctrl-C to every worker too
        return
    except Exception:
        log.exception("a worker failed")
        raise SystemExit(1) from None


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
