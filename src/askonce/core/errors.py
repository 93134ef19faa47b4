"""Every error askonce raises on purpose."""


class AskonceError(Exception):
    """Base class. The message names the cause and, where there is one, the fix."""


class InvalidInputError(AskonceError, ValueError):
    """An argument was refused. Nothing was written."""


class ConfigError(AskonceError, ValueError):
    """A setting is unknown or has a bad value."""


class StoreError(AskonceError):
    """The store is closed, locked, full, damaged or from a newer version."""


class StoreBusyError(StoreError):
    """Another writer had the store for longer than this one would wait."""


class StoreFullError(StoreError):
    """The store's disk has no room for the write."""


class ModelUnavailableError(AskonceError):
    """A local model is switched off, still downloading or could not be loaded."""
