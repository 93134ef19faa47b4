"""Looking back at traffic: whether two answers agree, and what keeps requests apart."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
