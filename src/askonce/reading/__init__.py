"""A request or an answer, taken apart. This is the only code that looks at words."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
