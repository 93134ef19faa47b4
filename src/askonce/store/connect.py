"""Opening the store that the settings name."""

import weakref
from collections.abc import Callable
from pathlib import Path

from askonce.config.limits import UNBOUNDED, Size
from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.rules.modes import MODES
from askonce.store.cipher import Cipher
from askonce.store.records import StoreLimits
from askonce.store.sql.store import Store
from askonce.store.sqlite.environment import scratch_folder
from askonce.store.sqlite.store import SqliteStore


def open_store(settings: Settings, clock: Callable[[], float]) -> Store:
    mode = MODES[settings.mode]
    whole = Size(UNBOUNDED, UNBOUNDED) if mode.recording else Size(settings.max_entries, settings.max_bytes)
    by_namespace = {} if mode.recording else settings.namespace_limits
    limits, read_only = StoreLimits(whole, by_namespace, settings.history_bytes, settings.history_seconds), mode.offline
    cipher = Cipher(settings.encryption_key, settings.previous_encryption_key)
    if mode.recording and settings.recordings:  # the exchanges are files, and the user's store is left alone
        scratch, remove = scratch_folder()
        weakref.finalize(store := SqliteStore(scratch, limits, clock, False, cipher), remove)
        return store
    scheme, is_url, _ = settings.store.partition("://")
    if not is_url:
        return SqliteStore(Path(settings.store).expanduser().resolve(), limits, clock, read_only, cipher)
    if scheme not in ("postgresql", "postgres"):  # only the scheme is repeated: the rest may hold a password
        raise ConfigError(f"store must be a folder or a postgresql:// URL; {scheme}:// stores are not supported")
    try:
        from askonce.store.postgres.store import PostgresStore
    except ImportError:
        raise ConfigError(
            'a PostgreSQL store needs the postgres extra: in a clone, pip install ".[postgres]"'
        ) from None
    return PostgresStore(settings.store, limits, clock, read_only, cipher)
