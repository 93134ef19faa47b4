"""Serving a request that has been an exact hit before, without parsing it again."""

import hashlib
import math
import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetools import FIFOCache

from askonce.core.results import Lookup
from askonce.engine import vouched
from askonce.engine.engine import Engine
from askonce.gateway.headers import hit_headers
from askonce.gateway.replay import Replayer
from askonce.gateway.types import Incoming, Reply
from askonce.providers import tool_calls
from askonce.providers.base import AnswerApi
from askonce.rules.request import Request

_MAX_REPEATS, _MAX_PROMPT = 10_000, 2000
_MAX_READY_BYTES = 8 * 2**20


class _Repeat(NamedTuple):
    """A request as it was parsed."""

    request: Request
    api: AnswerApi
    framing: str


class _Ready(NamedTuple):
    """A reply that holds for as long as the store is unchanged, and its headers give the right age."""

    mark: object
    since: float
    until: float
    request: Request
    found: Lookup
    reply: Reply


class Repeats:
    """Requests by a hash of their bytes. The store is still asked every time, if only whether it has changed."""

    def __init__(self, engine: Engine, change_mark: Callable[[], object]) -> None:
        self._engine, self._change_mark, self._lock = engine, change_mark, threading.Lock()
        self._known: FIFOCache[bytes, _Repeat] = FIFOCache(_MAX_REPEATS)
        self._ready: dict[bytes, _Ready] = {}
        self._ready_bytes = 0

    def __contains__(self, fingerprint: bytes) -> bool:
        return fingerprint in self._known

    def remember(self, fingerprint: bytes, request: Request, replayer: Replayer) -> None:
        """Only so much of the request as an exact hit needs."""
        if len(request.key.prompt) <= _MAX_PROMPT:
            kept = Request(request.key, request.profile, request.options, request.directives._replace(unusable=None))
            with self._lock:
                self._known[fingerprint] = _Repeat(kept, replayer.api, replayer.framing)

    def serve(self, fingerprint: bytes) -> Reply | None:
        engine, ready = self._engine, self._ready.get(fingerprint)
        if ready and ready.since <= engine.clock() < ready.until and ready.mark == self._change_mark():
            engine.account(ready.request, ready.found)
            return ready.reply
        with self._lock:
            repeat = self._known.get(fingerprint)
        if repeat is None:
            return None
        mark, request = self._change_mark(), repeat.request
        if not (hit := fresh_hit(engine, request, Replayer(repeat.api, repeat.framing, {}, request))):
            return None
        found, reply = hit
        lasts = mark is not None and request.directives.max_age is None
        if lasts and (entry := found.entry) and not (entry.watched or tool_calls.may_be_in(entry.wire or b"")):
            age, ttl = int(entry.age), math.inf if entry.ttl is None else entry.ttl
            since, until = entry.created_at + age, entry.created_at + min(age + 1, ttl)
            self._keep(fingerprint, _Ready(mark, since, until, request, found, reply), 3 * len(entry.wire or b""))
        return reply

    def _keep(self, fingerprint: bytes, ready: _Ready, size: int) -> None:
        """Each lasts a second at most, so there is no point in choosing which to drop."""
        with self._lock:
            if self._ready_bytes > _MAX_READY_BYTES:
                self._ready, self._ready_bytes = {}, 0
            self._ready[fingerprint] = ready
            self._ready_bytes += size + _MAX_PROMPT


def fresh_hit(engine: Engine, request: Request, replayer: Replayer, denied: str = "") -> tuple[Lookup, Reply] | None:
    """A counted exact hit, if there is a fresh one. It is quick enough for an event loop."""
    directives = request.directives._replace(unusable=request.directives.unusable or replayer.unusable)
    found = engine.exact(request.key, directives, request.earlier)
    if found.entry is None or found.entry.freshness != "fresh" or vouched.has_say(engine, request.key, found.entry):
        return None
    engine.account(request, found)
    return found, replayer.reply(found.entry, hit_headers(found.entry, found.reason, denied))


def fingerprint_of(incoming: Incoming) -> bytes:
    address = f"{incoming.upstream_name} {incoming.upstream} {incoming.url_members} {incoming.model_digest}"
    head = "\n".join((address, incoming.query, *incoming.headers, *incoming.headers.values(), ""))
    hashed = hashlib.sha256(f"{len(head)} {head}".encode("utf-8", "replace"))
    hashed.update(incoming.body)
    return hashed.digest()
