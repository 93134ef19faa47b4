"""Opening the store that the settings name."""

from collections.abc import Callable
from pathlib import Path

from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.store.protocol import Store
from askonce.store.records import Bounds
from askonce.store.sqlite.store import SqliteStore

_UNBOUNDED = 2**62


def open_store(settings: Settings, clock: Callable[[], float]) -> Store:
    scheme, is_url, _ = settings.store.partition("://")
    if is_url:  # only the scheme is repeated: the rest may hold a password
        raise ConfigError(f"store must be a folder; {scheme}:// stores are not supported")
    folder = Path(settings.store).expanduser().resolve()
    most = (_UNBOUNDED, _UNBOUNDED) if settings.is_recording else (settings.max_entries, settings.max_bytes)
    bounds = Bounds(*most, settings.history_bytes, settings.history_seconds)
    return SqliteStore(folder, bounds, clock, read_only=settings.mode == "replay")
