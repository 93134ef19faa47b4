"""Asking the user's `verify` function about a pair, counting what that costs, and remembering its verdict."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial

from askonce.config.settings import Settings
from askonce.core import budget, forking
from askonce.core.entry import Entry
from askonce.core.errors import StoreError
from askonce.core.results import Check, Verdict
from askonce.core.text import digest
from askonce.ledger import accounts
from askonce.rules.case import Reason
from askonce.store.sql.store import Store

log = logging.getLogger("askonce")

_MAX_IN_BACKGROUND = 4
_CLOSING_SECONDS = 5.0


class UserVerifier:
    """The `verify` function, which has the last word on pairs that no rule refuses."""

    _running: dict[str, threading.Thread]

    def __init__(self, function: Callable[[str, str, str], object], store: Store, settings: Settings) -> None:
        self._function, self._store, self._later = function, store, settings.verify_later
        self._identity = _identity(function)
        self._reset()
        forking.in_forked_child(self, UserVerifier._reset)

    def recall(self, entry: Entry, asked: str) -> Check | None:
        for same in (False, True):
            if self._store.is_rejected([self.mark(entry, asked, same)], entry):
                return _check(same)
        return None

    def ask(self, entry: Entry, asked: str) -> Check | None:
        """None leaves the decision to the local checks: the function has no opinion, or is asked in the background."""
        if not self._later:
            budget.check()
            budget.lift()
            return self._ask(entry, asked)
        name = self.mark(entry, asked, True)
        with self._lock:
            self._running = {each: thread for each, thread in self._running.items() if thread.is_alive()}
            if name not in self._running and len(self._running) < _MAX_IN_BACKGROUND:
                self._running[name] = threading.Thread(target=self._ask, args=(entry, asked), daemon=True)
                self._running[name].start()
        return None

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in list(self._running.values()):
            thread.join(max(0.0, deadline - time.monotonic()))

    def _ask(self, entry: Entry, asked: str) -> Check | None:
        try:
            given = self._function(entry.question, asked, entry.response)
            verdict = given if isinstance(given, Verdict) else Verdict(given)  # type: ignore[arg-type]
            if getattr(verdict.same, "dtype", None) == "bool":  # from comparing a NumPy score
                verdict = verdict._replace(same=bool(verdict.same))
            if not isinstance(verdict.same, bool | None):
                raise TypeError
            counted = accounts.for_verification(verdict.dollars)
        except Exception as error:  # it may well be a model call
            log.warning(
                "askonce: verify must return True, False, None or a Verdict, but failed: %s", type(error).__name__
            )
            self._store.count_all(entry.owner, accounts.for_verification(None))
            return Reason.VERIFY.check(False, f"your function failed ({type(error).__name__})")
        try:
            self._store.count_all(entry.owner, counted)
            if verdict.same is not None:
                self._store.reject([self.mark(entry, asked, verdict.same)], entry)
        except StoreError as error:
            log.warning("askonce: a verdict of verify was not kept: %s", error)
        return None if verdict.same is None else _check(verdict.same)

    def mark(self, entry: Entry, asked: str, same: bool) -> str:
        """Verdicts are filed with the rejections, under names of their own, and are cleared and erased with them."""
        return digest(f"verify {same} {self._identity} {entry.id} {digest(entry.response)} {asked}")

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._running = {}


def _identity(function: object) -> str:
    """Another function, an edited one, or another model behind it is asked afresh. A name alone fits every lambda."""
    if isinstance(function, partial):
        return _identity(function.func) + _literals([*function.args, *function.keywords.values()])
    named = function if hasattr(function, "__qualname__") else type(function)
    code = getattr(function, "__code__", None)
    body = f"{code.co_code.hex()} {code.co_names} {_literals(code.co_consts)}" if code else ""
    return f"{named.__module__} {getattr(named, '__qualname__', '')} {getattr(function, 'model', '')} {body}"


def _literals(values: Iterable[object]) -> str:
    """Only those whose text is the same in every process."""
    return repr([each for each in values if isinstance(each, str | int | float | None)])


def _check(same: bool) -> Check:
    return Reason.VERIFY.check(
        same, f"your function says that the answer {'serves' if same else 'does not serve'} both"
    )
