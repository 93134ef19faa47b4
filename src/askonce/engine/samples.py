"""Numbering the repeats of a request within a run."""

import secrets
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from cachetools import LRUCache

from askonce.core.text import digest
from askonce.engine.engine import Engine
from askonce.rules.request import Request
from askonce.store.records import Document

SILENCE_SECONDS = 60
_LONGEST_CALL_SECONDS = 600  # a worker that died never reports the end of its calls
# So many requests are remembered. In the store they are spread over 4,096 documents, which keeps each write small.
_IN_MEMORY, _IN_A_DOCUMENT, _TOPIC_DIGITS = 100_000, 32, 3

State = list[Any]


class Sample(NamedTuple):
    """One repeat of a request."""

    number: int  # from 1
    series: str  # the request and its run
    caller: str


class Runs:
    """The samples that each caller has had. A wrapped client or a LangChain cache is one run for all its life."""

    def __init__(self, engine: Engine, in_server: bool = False) -> None:
        """In a server a caller's run ends with a silence, and is counted in the store if others may serve it too."""
        self._engine, self._in_server = engine, in_server
        self.in_store = in_server and (engine.settings.workers > 1 or not engine.store.is_local)
        self._states: LRUCache[str, State] = LRUCache(_IN_MEMORY)
        self._lock = threading.Lock()

    def take(self, request: Request) -> Sample:
        """The lowest number that this run has not used. Call `end` when the request is over."""
        caller = digest(repr(request.key.owner))
        series = digest(f"{self._note_call(caller, 1, self._engine.clock())} {request.own_key.id}")
        _, _, number = self._update(series, _after_taking)
        return Sample(number, series, caller)

    def end(self, sample: Sample, answered: bool, when: float) -> None:
        """A retry takes the number of the call that failed, so the next run finds no gap to pay for."""
        if not answered:
            self._update(sample.series, lambda state: [state[0], [*state[1], sample.number], 0] if state else [])
        self._note_call(sample.caller, -1, when)

    def _note_call(self, caller: str, begun: int, now: float) -> str:
        """Returns the name of the caller's run."""

        def change(state: State) -> State:
            run, last, under_way = state or ("", 0, 0)
            if not run or (begun > 0 and now - last >= (_LONGEST_CALL_SECONDS if under_way else SILENCE_SECONDS)):
                run, under_way = secrets.token_hex(8), 0
            return [run, max(last, now), max(0, under_way + begun)]

        return str(self._update(caller, change)[0]) if self._in_server else ""

    def _update(self, name: str, change: Callable[[State], State]) -> State:
        def in_document(document: Document) -> Document:
            state = change(document.pop(name, []))
            return dict([*document.items(), (name, state)][-_IN_A_DOCUMENT:])

        if self.in_store:
            return list(self._engine.store.update_document("", f"samples {name[:_TOPIC_DIGITS]}", in_document)[name])
        with self._lock:
            state = self._states[name] = change(self._states.get(name, []))
        return state


def _after_taking(state: State) -> State:
    """A series is the highest number so far, the numbers that were given back, and the one just taken."""
    highest, free, _ = state or (0, [], 0)
    number, *free = sorted(free) or [highest + 1]
    return [max(highest, number), free, number]
