"""Keys, entries, freshness and errors. Nothing here does I/O."""

from askonce.core.lazy import submodules

__getattr__ = submodules(__name__)
