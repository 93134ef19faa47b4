"""Opening the store that the settings name."""

from pathlib import Path

from askonce.config.settings import Settings
from askonce.core.errors import ConfigError
from askonce.store.protocol import Store
from askonce.store.records import Bounds
from askonce.store.sqlite.store import SqliteStore

UNBOUNDED = Bounds(2**62, 2**62)


def open_store(settings: Settings) -> Store:
    scheme, is_url, _ = settings.store.partition("://")
    if is_url:  # only the scheme is repeated: the rest may hold a password
        raise ConfigError(f"store must be a folder; {scheme}:// stores are not supported")
    folder = Path(settings.store).expanduser().resolve()
    bounds = UNBOUNDED if settings.is_recording else Bounds(settings.max_entries, settings.max_bytes)
    return SqliteStore(folder, bounds, read_only=settings.mode == "replay")
