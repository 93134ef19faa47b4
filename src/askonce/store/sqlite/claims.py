"""Which process is computing a key: a file lock, which the system releases if the process dies."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def claim(folder: Path, id: str) -> Callable[[], None] | None:
    """Where locks cannot be had, every claim is granted: a call made twice beats one that fails."""
    if sys.platform == "win32":
        return lambda: None
    import fcntl

    path = folder / f"flight-{id}.lock"
    try:
        handle = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    except OSError:
        return lambda: None

    def release() -> None:
        with suppress(OSError):
            path.unlink()
            fcntl.flock(handle, fcntl.LOCK_UN)  # a forked child may share the handle
        os.close(handle)

    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file between the opening and the locking.
        taken = not os.path.samestat(os.fstat(handle), path.stat())
    except (BlockingIOError, FileNotFoundError):
        taken = True
    except OSError:
        taken = False
    if taken:
        os.close(handle)
    return None if taken else release
