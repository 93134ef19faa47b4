"""Continuing from a response that was served from the cache, which the provider has never heard of.

A hit gets an id of its own, and its conversation is kept in the journal. A request that names the id is sent upstream
with that conversation written out.
"""

import json
import re
import secrets
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qsl

from cachetools import TTLCache

from askonce.core.entry import Entry
from askonce.core.keys import Owner, OwnerFilter
from askonce.core.signals import new_signal
from askonce.core.text import digest
from askonce.engine import reviews
from askonce.engine.engine import Engine
from askonce.gateway import identity
from askonce.gateway.headers import NAMESPACE_HEADER
from askonce.gateway.replay import RawReply
from askonce.gateway.steps import Pause, Steps, work
from askonce.gateway.types import Incoming, RefusedError, Reply
from askonce.providers import json_edit, sse
from askonce.providers.base import Json, MalformedError
from askonce.providers.openai import responses_state as state
from askonce.providers.openai.responses import Responses
from askonce.providers.parsing import compact, parse_object, pick
from askonce.rules.admit import Decision
from askonce.store.counters import FLUSH_SECONDS
from askonce.store.records import REPLY_KIND, JournalRecord, Selector

_PREFIX = f"resp{state.OWN_MARK}"
_ROUTE = re.compile(r"/responses/([^/]+)(/input_items)?$")
_NAMES = re.compile(rf'{state.OWN_MARK}|"item_reference"|"{state.PREVIOUS}"'.encode())
_CHECK_DIGITS, _POLLS = 6, 6
_SERVED = ("cache-status", "askonce; hit; detail=conversation")


class _Record(NamedTuple):
    """A response that was served or stored. It is kept as a JSON array."""

    reply: Json  # empty once it is deleted
    input: Sequence[Json] = ()
    entry: str = ""  # the entry that holds the provider's own response


class Conversations:
    """The responses of one gateway that later requests may name."""

    def __init__(self, engine: Engine) -> None:
        self._engine, settings = engine, engine.settings
        # For callers whose text may not be written to the store.
        self._in_memory: TTLCache[tuple[Owner, str], bytes] = TTLCache(
            settings.history_bytes, settings.history_seconds, engine.clock, len
        )
        self._lock = threading.Lock()

    def may_be_named_in(self, incoming: Incoming) -> bool:
        """A quick test of whether `resolved` may have anything to do."""
        return bool(_NAMES.search(incoming.body))

    def new_id(self, entry: Entry, original: str | None) -> str:
        """The id of an exact hit names its entry, whose `original` response can stand in if the record is lost."""
        head = f"{entry.id}{digest(original)[:_CHECK_DIGITS]}" if original else secrets.token_hex(19)
        return f"{_PREFIX}{head}{secrets.token_hex(6)}"

    def keep(
        self, incoming: Incoming, decision: Decision, request: Json, began: float, reply: Json, entry: str
    ) -> None:
        """For a hit, or a reply that is being stored. It does no I/O.

        The record is dated from when its request `began`, so that an erasure since then covers it.
        """
        if not state.is_kept(request):
            return
        if state.is_own(id := reply.get("id")):
            record = _Record(reply, state.items_of(request))
        else:  # the provider has the rest
            record = _Record(pick(reply, "id", "output"), state.items_of(request), entry)
        ids = [each for each in (id, *(item.get("id") for item in reply["output"])) if isinstance(each, str)]
        tags = list(reviews.history_tags(self._engine, decision.request, entry))
        self._write(self._owner(incoming), record, ids, tags, began, decision.keeps_history)

    def resolved(self, incoming: Incoming) -> Steps[Incoming]:
        """The request as the provider can take it, with the items that it refers to, where they are known."""
        try:
            request, owner = parse_object(incoming.body), self._owner(incoming)
            known = yield from self._referred_items(owner, state.referred_ids(request))
            own = {id: item for id, item in known.items() if state.is_own(id)}
            body = incoming.body
            items, previous = state.items_of(state.with_items(request, own)), request.get(state.PREVIOUS)
            record = (yield from self._find(owner, previous)) if isinstance(previous, str) else None
            earlier = [*record.input, *state.as_input(record.reply["output"])] if record and record.reply else []
            continues = previous if state.is_own(previous) else None
            if continues and earlier:
                items, earlier = [*earlier, *items], []
                body = json_edit.without_field(body, state.PREVIOUS)
            elif continues:
                original = None if record else (yield from work(partial(self._original_of, owner, continues)))
                if original is None:
                    raise RefusedError(400, f"the previous response, {continues[:100]!r}, was not found")
                body = json_edit.with_field(body, state.PREVIOUS, original)
            items = list(map(state.without_own_id, items))
            if continues or items != state.items_of(request):
                body = json_edit.with_field(body, "input", items)
        except MalformedError:
            return incoming
        if earlier and record and record.input:  # the provider has it all, so only the key needs it
            return incoming._replace(body=body, known_items=known, continues=previous, earlier_items=earlier)
        return incoming._replace(body=body, known_items=known, continues=continues)

    def on_other_route(self, method: str, incoming: Incoming) -> Steps[Reply | Incoming]:
        """The reply to a request about a served response; or else the request to pass on."""
        if method == "POST" and self.may_be_named_in(incoming):  # compaction and token counts take a conversation too
            return (yield from self.resolved(incoming))
        found, owner = _ROUTE.search(incoming.route), self._owner(incoming)
        if not found or not (state.is_own(id := found[1]) or method == "DELETE"):
            return incoming
        record = yield from self._find(owner, id)
        if method == "DELETE" and record:
            yield from work(partial(self._delete, owner, id, record))
        if not state.is_own(id):
            return incoming
        if not (record and record.reply):
            raise RefusedError(404, f"no response has the id {id[:100]!r}")
        if method == "DELETE":
            return _json_reply({"id": id, "object": "response", "deleted": True})
        query = dict(parse_qsl(incoming.query))
        if found[2]:
            items = list(map(state.as_listed, record.input if query.get("order") == "asc" else record.input[::-1]))
            return _json_reply({"object": "list", "data": items, "has_more": False})
        if query.get("stream") == "true" and (events := Responses().unfold(record.reply, "stream")):
            return Reply(200, [("content-type", "text/event-stream"), _SERVED], sse.encode(events))
        return _json_reply(record.reply)

    def _referred_items(self, owner: Owner, ids: list[str]) -> Steps[dict[str, Json]]:
        """One unknown item makes the request bypass the cache, so the provider's ids are then no longer looked for."""
        known: dict[str, Json] = {}
        all_known = True
        for id in ids:
            if id not in known and (all_known or state.is_own(id)) and (record := (yield from self._find(owner, id))):
                known |= {item.get("id"): item for item in record.reply.get("output", ())}
            if id not in known and state.is_own(id):
                raise RefusedError(404, f"no item has the id {id[:100]!r}")
            all_known &= id in known
        return known

    def _owner(self, incoming: Incoming) -> Owner:
        """As at the provider, an id belongs to the credentials, whoever the end user is."""
        settings = self._engine.settings
        caller = self._engine.keyed_hash(identity.credentials(incoming.headers, settings))
        return Owner(incoming.headers.get(NAMESPACE_HEADER, settings.namespace), f"{caller}:")

    def _write(self, owner: Owner, record: _Record, ids: list[str], tags: list[str], at: float, durable: bool) -> None:
        body = compact(record).encode()
        if durable:
            self._engine.store.append_journal(JournalRecord(REPLY_KIND, owner, at, (*ids, *tags), body))
            return
        with self._lock, suppress(ValueError):  # too large to keep
            self._in_memory.update({(owner, id): body for id in ids})

    def _find(self, owner: Owner, id: str) -> Steps[_Record | None]:
        """Another process writes its records with its counters, so an id of askonce's own is worth a short wait."""
        for polls_left in reversed(range(_POLLS if state.is_own(id) else 1)):
            with self._lock:
                body = self._in_memory.get((owner, id))
            find = partial(self._engine.store.find_in_journal, owner, REPLY_KIND, id, self._engine.clock())
            if body := body or (yield from work(find)):
                return _Record(*json.loads(body))
            if polls_left:
                yield Pause(new_signal(), 1.5 * FLUSH_SECONDS / _POLLS)
        return None

    def _original_of(self, owner: Owner, id: str) -> str | None:
        named = id.removeprefix(_PREFIX)
        entry = self._engine.store.read(named[:32], self._engine.clock())
        if not (
            entry and entry.wire and entry.namespace == owner.namespace and entry.principal.startswith(owner.principal)
        ):
            return None
        original = str(RawReply.unpack(entry.wire).parsed(Responses()).get("id"))
        if state.is_own(original):  # a corrected answer, which the provider never gave
            return None
        return original if named[32:].startswith(digest(original)[:_CHECK_DIGITS]) else None

    def _delete(self, owner: Owner, id: str, record: _Record) -> None:
        store = self._engine.store
        store.delete_from_journal(owner, REPLY_KIND, id)
        if record.entry:  # what the caller deletes at the provider is not served again either
            entry = Selector("id", record.entry)  # its hits are responses of their own, which can still be continued
            store.invalidate(OwnerFilter(owner.namespace, None), entry, False, False, spare="conversations")
        with self._lock:
            for each in (record.reply, *record.reply.get("output", ())):
                self._in_memory.pop((owner, str(each.get("id"))), None)
        self._write(owner, _Record({}), [id], [], self._engine.clock(), durable=True)


def _json_reply(body: Json) -> Reply:
    return Reply(200, [("content-type", "application/json"), _SERVED], compact(body).encode())
