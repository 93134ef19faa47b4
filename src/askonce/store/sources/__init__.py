"""The files, symbols and lines that answers were made from."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
