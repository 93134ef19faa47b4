"""Keeping objects that hold locks, threads or connections usable after `os.fork`."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_before: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()
_in_child: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def before_fork(target: T, action: Callable[[T], None]) -> None:
    _before[target] = action


def in_forked_child(target: T, action: Callable[[T], None]) -> None:
    _in_child[target] = action


def _run(actions: weakref.WeakKeyDictionary[Any, Callable[[Any], None]]) -> None:
    for target, action in list(actions.items()):
        action(target)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _run(_before), after_in_child=lambda: _run(_in_child))
