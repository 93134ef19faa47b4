"""Serving a stored reply, and recognising a request that has been served before."""

import hashlib
from typing import NamedTuple

from askonce.core.entry import Entry
from askonce.core.keys import Key
from askonce.engine import lookup
from askonce.engine.demands import NONE, Demands
from askonce.engine.engine import Engine
from askonce.gateway import status
from askonce.gateway.messages import Headers, Incoming, Reply
from askonce.gateway.stored import Recorded, content_type
from askonce.wire.api import Api

_REMEMBERED = 10_000
_MAX_PROMPT_LENGTH = 2000


class Wanted(NamedTuple):
    """An entry, in a framing."""

    key: Key
    api: Api
    framing: str

    def body_of(self, entry: Entry) -> bytes | None:
        return Recorded.unpack(entry.wire).framed(self.api, self.framing) if entry.wire else None

    def reply(self, body: bytes, headers: Headers) -> Reply:
        return Reply(200, [("content-type", content_type(self.framing)), *headers], body)

    def fresh_hit(self, engine: Engine, demands: Demands = NONE, remark: str = "") -> Reply | None:
        """The common case, quick enough for an event loop."""
        found = lookup.exact(engine, self.key, demands)
        entry = found.entry
        if entry is None or entry.freshness != "fresh" or (body := self.body_of(entry)) is None:
            return None
        lookup.account(engine, self.key.owner, found)
        return self.reply(body, status.hit(entry, f"{remark}; {found.reason}" if remark else found.reason))


class Repeats:
    """The keys of recent requests, by a hash of their bytes: a repeat need not be parsed again.

    Only the key is kept. Whether its entry may be served is asked of the store every time.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, Wanted] = {}

    @staticmethod
    def fingerprint(incoming: Incoming) -> bytes:
        head = "\n".join((incoming.upstream, incoming.query, *incoming.headers, *incoming.headers.values(), ""))
        hashed = hashlib.sha256(f"{len(head)} {head}".encode("utf-8", "replace"))
        hashed.update(incoming.body)
        return hashed.digest()

    def get(self, fingerprint: bytes) -> Wanted | None:
        return self._known.get(fingerprint)

    def add(self, fingerprint: bytes, wanted: Wanted) -> None:
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        if len(wanted.key.prompt) <= _MAX_PROMPT_LENGTH:
            self._known[fingerprint] = wanted
