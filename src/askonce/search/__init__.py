"""Finding entries for a person or an agent: `query`, browsing and `related`."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
