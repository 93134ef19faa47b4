"""What calls cost, and what the cache saved."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
