"""Carrying out the rules' decisions against the store and the models, for every front end."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
