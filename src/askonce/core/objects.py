"""A program's own objects as JSON, for a key that must tell them apart."""

import dataclasses
import secrets
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from types import CellType
from typing import Any
from uuid import UUID

from cachetools import LRUCache

_MAX_DEPTH = 20
_PRINTED_WHOLE = (Enum, float, bytes, PurePath, date, time, timedelta, Decimal, UUID, range)

_tokens: dict[int, str] = {}
# An object that takes no weak reference is kept alive, or another could be given its id.
_pinned: LRUCache[int, tuple[object, str]] = LRUCache(1024)
_lock = threading.Lock()


def token_of(value: object) -> str:
    """A name for this very object, which no other has in any process."""
    with _lock:
        if id(value) not in _tokens:
            try:
                weakref.finalize(value, _tokens.pop, id(value))
            except TypeError:
                return _pinned.setdefault(id(value), (value, secrets.token_hex(16)))[1]
            _tokens[id(value)] = secrets.token_hex(16)
        return _tokens[id(value)]


def as_data(value: object, other: Callable[[object], object], within: tuple[int, ...] = ()) -> object:
    """`other` is asked for the data that stands for each object which is not data itself."""
    if isinstance(value, _PRINTED_WHOLE):
        return {"value": repr(value)}
    if value is None or isinstance(value, str | int):
        return value
    if id(value) in within:
        return {"cycle": within.index(id(value))}
    if len(within) > _MAX_DEPTH:
        return {"object": token_of(value)}
    within = (*within, id(value))
    if isinstance(value, list | tuple | deque):
        return [as_data(each, other, within) for each in [*value]]
    if isinstance(value, Mapping):
        return {"items": as_data([*value.items()], other, within)}
    if isinstance(value, Set):
        return {"set": sorted(str(as_data(each, other, within)) for each in [*value])}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
        return {name_of(type(value)): as_data(fields, other, within)}
    return {"object": as_data(other(value), other, within)}


def cells_of(function: Any) -> dict[str, CellType]:
    """The variables that it closes over, by name."""
    cells = getattr(function, "__closure__", None)
    return dict(zip(function.__code__.co_freevars, cells, strict=True)) if cells else {}


def name_of(definition: object) -> str:
    return f"{getattr(definition, '__module__', '')}.{getattr(definition, '__qualname__', '')}"
