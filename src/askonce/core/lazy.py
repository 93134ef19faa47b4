"""Putting off imports and objects until they are used, so that a short script pays only for what it does."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_put_off: set[str] = set()


class _StandIn:
    """A module that is imported when it is first touched. From then on the two have the same attributes."""

    def __init__(self, name: str) -> None:
        vars(self)["__name__"] = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self._module(), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(self._module(), attribute, value)

    def _module(self) -> object:
        # Unlike the standard library's LazyLoader before Python 3.12.3, this is safe among threads.
        module = import_module(self.__name__)
        object.__setattr__(self, "__dict__", vars(module))
        return module


def submodules(package: str) -> Callable[[str], Any]:
    """A package's `__getattr__`. With it, `from package import module` waits for the first use of the module."""

    def stand_in(name: str) -> Any:
        # Without such a file, as in a zipped or frozen program, the import statement goes on as usual.
        if not os.access(f"{sys.modules[package].__path__[0]}/{name}.py", os.F_OK):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        _put_off.add(whole := f"{package}.{name}")
        return _StandIn(whole)

    return stand_in


def import_all() -> None:
    """For a server, whose calls must not wait for an import, or fail for want of a file descriptor."""
    while names := _put_off.copy():
        for name in names:
            import_module(name)
        _put_off.difference_update(names)


class part(Generic[T]):
    """A cached property that gives all threads the same object, and has no lock for a fork to inherit."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make = make

    def __get__(self, owner: object, kind: object = None) -> T:
        if owner is None:
            return self  # type: ignore[return-value]
        made: T = vars(owner).setdefault(self._make.__name__, self._make(owner))
        return made
