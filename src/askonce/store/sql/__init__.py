"""The store's logic, in the SQL that SQLite and PostgreSQL both speak."""

from askonce.core import lazy

__getattr__ = lazy.submodules(__name__)
