"""A file that holds room on the disk for deleting, which has to write to the log before it frees anything."""

import errno
import math
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from askonce.core.errors import StoreBusyError, StoreFullError
from askonce.store.sql.dialect import LOCK_WAIT_SECONDS, Connection
from askonce.store.sqlite import claims

FILE_NAME, PAGE_BYTES = "reserve", 4096
_STEP, _LEAST, _MOST, _SHARE = 2**18, 2**19, 16 * 2**20, 1 / 8
_LOG_BYTES = 4 * 2**20  # a log that grows past this is emptied at once
_OPENING_BYTES, _NEARLY_FULL_BYTES = 2**16, 2**20
_CLAIM, _POLL_SECONDS = "0", 0.01


def free_bytes(folder: Path) -> float:
    """Infinite where the system does not say."""
    try:
        usage = shutil.disk_usage(folder)
    except OSError:
        return math.inf
    return usage.free if usage.total else math.inf


class Reserve:
    """Nothing is added to the store unless this file has its size. Purges alone may use it up."""

    def __init__(self, database: Path) -> None:
        self._database, self._folder, self._path = database, database.parent, database.with_name(FILE_NAME)

    def disk_is_full(self) -> bool:
        lacking = max(0, self._wanted(_size(self._database), 0) - _size(self._path))
        return free_bytes(self._folder) < _NEARLY_FULL_BYTES + lacking

    def keep(self, connection: Connection) -> None:
        """Before a commit. The file also covers the growth that waits in the log, which cannot be emptied without."""
        size, free = connection.execute("PRAGMA page_count").fetchone()[0] * PAGE_BYTES, free_bytes(self._folder)
        log_bytes = _LOG_BYTES if free > 2 * _LOG_BYTES else _STEP  # or it would take the last of the room
        connection.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // PAGE_BYTES}")
        growth = max(0, size - _size(self._database))
        if growth > _LOG_BYTES and free < growth + min(growth, _MOST):
            raise self._full()
        if (wanted := self._wanted(size, growth)) != _size(self._path):
            with self._claimed(wait=0):
                if not self._resize(wanted):
                    raise self._full()

    def trim(self) -> None:
        if _size(self._path) > (wanted := self._wanted(_size(self._database), 0)):
            self._resize(wanted)

    def make_room_to_open(self) -> None:
        """The first connection makes the log's index."""
        if free_bytes(self._folder) < _OPENING_BYTES and (size := _size(self._path)):
            self._resize(max(0, size - _OPENING_BYTES))

    @contextmanager
    def spent(self) -> Iterator[None]:
        """Other writers wait meanwhile, or they would take the room."""
        with self._claimed(LOCK_WAIT_SECONDS):
            self._resize(0)
            try:
                yield
            finally:
                self._resize(int(min(self._wanted(_size(self._database), 0), free_bytes(self._folder))))

    @contextmanager
    def _claimed(self, wait: float) -> Iterator[None]:
        deadline = time.monotonic() + wait
        while (release := claims.claim(self._folder, _CLAIM)) is None:
            if time.monotonic() >= deadline:
                raise StoreBusyError(f"{self._database} is locked by a purge that is making room on a full disk")
            time.sleep(_POLL_SECONDS)
        try:
            yield
        finally:
            release()

    def _wanted(self, size: int, growth: int) -> int:
        return math.ceil((min(max(size * _SHARE, _LEAST), _MOST) + min(growth, _LOG_BYTES)) / _STEP) * _STEP

    def _resize(self, size: int) -> bool:
        """False if there is no room. No other fault of this file is a reason to refuse a write."""
        try:
            with open(self._path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                if size <= file.tell():
                    file.truncate(size)
                    return True
                if free_bytes(self._folder) < size - file.tell():
                    return False
                noise = os.urandom(_STEP)  # zeros take no room on a disk that compresses
                while (lacking := size - file.tell()) > 0:
                    file.write(noise[:lacking])
        except OSError as error:
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)
        return True

    def _full(self) -> StoreFullError:
        return StoreFullError(f"{self._database}: the disk is full. Make room, purge, or run `askonce cache clear`")


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
