"""Giving back the memory of large calls, which neither the collector nor the allocator does of itself."""

import ctypes
import gc
import sys
import threading
import time
from typing import NoReturn

# At the default of 700, each call under way would be examined several times over.
_YOUNG_OBJECTS = 10_000
_PAGES = 4096  # 16 MiB, at 4 KiB each
_LOOK_SECONDS, _MOST_SHARE_OF_TIME = 1.0, 0.01
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None) if sys.platform == "linux" else None
_GLIBC = _LIBC if hasattr(_LIBC, "malloc_trim") else None


def set_up() -> None:
    """Call it before threads start. glibc would give each a heap of its own, whose end is not trimmed."""
    gc.set_threshold(_YOUNG_OBJECTS)
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)
    if sys.platform != "win32":  # at once, since calls are served while a model is still missing
        threading.Thread(target=_release_after_growth, name="askonce-memory", daemon=True).start()


def freeze() -> None:
    """Call it once all is loaded. A collection stops every request, and need not walk the modules and word lists."""
    _release()
    gc.freeze()


def _release() -> float:
    """Returns how long the collection took. It frees failed calls, which their tracebacks tie into cycles."""
    began = time.thread_time()
    gc.collect()
    took = time.thread_time() - began
    if _GLIBC:
        _GLIBC.malloc_trim(0)
    return took


def _release_after_growth() -> NoReturn:
    """The collector counts objects, not bytes. Page faults tell how much new memory was taken, whoever took it."""
    from resource import RUSAGE_SELF, getrusage

    released_at, is_owed, took = getrusage(RUSAGE_SELF).ru_minflt, False, 0.0
    while True:
        time.sleep(max(_LOOK_SECONDS, took / _MOST_SHARE_OF_TIME))
        faults = getrusage(RUSAGE_SELF).ru_minflt
        if (has_grown := faults - released_at > _PAGES) or is_owed:
            released_at, is_owed, took = faults, has_grown, _release()  # owed once more, for what is still in use
