"""The local models: finding, converting and loading them, and running them."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
