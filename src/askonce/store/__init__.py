"""Durable state: entries, their graph, vectors and counters."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
