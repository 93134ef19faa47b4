"""Keeping objects that hold locks, threads or connections usable after `os.fork`."""

import os
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_actions: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def in_forked_child(target: T, action: Callable[[T], None]) -> None:
    _actions[target] = action


def _run_actions() -> None:
    for target, action in list(_actions.items()):
        action(target)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run_actions)
