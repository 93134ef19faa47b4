"""The course of one request for embeddings: each input is an entry, and only the missing ones are sent."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from askonce.core.entry import Entry
from askonce.core.keys import hash_key
from askonce.core.results import Lookup
from askonce.engine import fetch, writes
from askonce.engine.engine import MISSED
from askonce.engine.fetch import Plan
from askonce.engine.singleflight import Flight
from askonce.gateway import forwarding, keys
from askonce.gateway.call import OVERTAKEN, Arrival, Hooks, HttpCall
from askonce.gateway.context import Context
from askonce.gateway.headers import Controls, hit_headers, read_reply_headers, stale_headers
from askonce.gateway.replay import RawReply
from askonce.gateway.steps import Steps, work
from askonce.gateway.types import Headers, Incoming, RefusedError, Reply
from askonce.ledger import accounts, billing
from askonce.providers import failures, json_edit, vectors
from askonce.providers.base import Embedding, EmbeddingApi, Json, ParsedRequest
from askonce.providers.parsing import parse_object, text_at
from askonce.rules.admit import PROVIDER_DOWN, admit
from askonce.rules.keep import refusal_by_traits, refusal_of_vector
from askonce.rules.request import RequestDirectives
from askonce.store.records import Answer

_NOT_STORED = "no fresh embedding was stored for this input"


class EmbeddingsExchange:
    """One request for embeddings."""

    def __init__(self, context: Context, api: EmbeddingApi, incoming: Incoming, controls: Controls, body: Json) -> None:
        self._context, self._engine, self._api, self._incoming = context, context.engine, api, incoming
        self._batch = batch = api.parse_request(body)
        parsed = ParsedRequest(
            batch.model, "", batch.fields, "", batch.end_users, "json", {"embedding": ""}, body.get("metadata")
        )
        request = keys.request_of(self._engine, incoming, controls, parsed)
        keys.check(request.key)
        self._owner = request.key.owner
        self._keys = [hash_key(self._owner, batch.model, text, request.key.params) for text in batch.texts]
        # Never stored: it only lets identical requests find each other.
        whole = hash_key(self._owner, batch.model, "".join(key.id for key in self._keys), '{"@batch":true}')
        self._decision = admit(request._replace(key=whole), self._engine.settings)
        self._found: dict[str, Entry] = {}
        self._kept: dict[str, Embedding] = {}
        self._missing: list[int] = []
        self._body = incoming.body  # what is sent: the request, less the inputs that were found
        self._sent_at, self._age, self._denied = 0.0, 0.0, controls.denied

    def respond(self) -> Steps[Reply]:
        while True:
            served, lead, follow = yield from forwarding.planned(self._engine, self._plan)
            if follow is None:
                break
            yield follow.outcome
        if served:
            return (yield from self._serve(lambda oldest: hit_headers(oldest, served.reason, self._denied)))
        if lead is None:
            forwarding.require_permission(self._engine.mode, self._decision.directives, "not every input is stored")
        self._call = call = HttpCall(self._incoming.encode(self._body), "json", queue=self._engine.workers.writes)
        call.hooks = Hooks(partial(self._arrive, lead), self._on_unread)
        if lead:
            call.hooks = call.hooks._replace(on_end=partial(self._engine.flights.finish, lead))
        self._context.load_prices()
        self._sent_at = self._engine.clock()
        reader = yield from forwarding.opened(call)
        head, allowed = call.broadcast.head, self._decision.after_error
        is_down = head is None or head.status in PROVIDER_DOWN
        if allowed and is_down and (yield from work(partial(self._fall_back, allowed))):
            reader.close()
            return (yield from self._serve(lambda oldest: stale_headers(oldest, head and head.status, self._denied)))
        why = "bypass" if self._decision.bypass else "partial" if self._found else "miss"
        reason = f"{len(self._missing)} of {len(self._keys)} inputs were sent"
        reason = f"the embeddings were not stored, since {call.refusal}; {reason}" if call.refusal else reason
        return forwarding.relayed(reader, why, reason, self._denied, call.mark)

    def _serve(self, headers: Callable[[Entry], Headers]) -> Steps[Reply]:
        body = yield from work(partial(self._joined, {}, None))
        oldest = min(self._found.values(), key=lambda entry: entry.created_at)  # each age is of another instant
        return Reply(200, [("content-type", "application/json"), *headers(oldest)], body)

    def _fall_back(self, allowed: RequestDirectives) -> bool:
        """Whether every input has an entry that may be served while the provider is down."""
        try:
            found = self._look(allowed)
        except Exception as fault:
            self._context.report_fault(fault)
            return False
        if complete := all(key.id in found for key in self._keys):
            self._take(found)
        return complete

    def _plan(self) -> Plan:
        asked = self._decision.directives
        self._take(self._look(asked._replace(no_cache=asked.no_cache or bool(self._decision.bypass))))
        if not self._missing:
            self._account()
            return Plan(Lookup(True, "exact match for every input"))
        self._body = self._incoming.body
        if self._found:
            inputs = [self._batch.inputs[place] for place in self._missing]
            self._body = json_edit.with_field(self._body, self._api.input_field, inputs)
        if not self._decision.stores:
            return Plan()
        flight, leading = fetch.join(self._engine, self._decision, "")
        if not (leading and self._engine.flights.claim(flight)):
            return Plan(follow=flight)
        self._account()
        return Plan(lead=flight)

    def _look(self, asked: RequestDirectives) -> dict[str, Entry]:
        looked = (self._engine.exact(key, asked).entry for key in {key.id: key for key in self._keys}.values())
        return {entry.id: entry for entry in looked if entry and entry.wire}

    def _take(self, found: dict[str, Entry]) -> None:
        self._found, self._kept = found, {id: Embedding(*json.loads(entry.wire or b"")) for id, entry in found.items()}
        first_places = {key.id: place for place, key in reversed(list(enumerate(self._keys)))}
        unfound = sorted(place for id, place in first_places.items() if id not in found)
        # With nothing found the request goes as it came, repeated inputs and all.
        self._missing = unfound if found else list(range(len(self._keys)))

    def _account(self) -> None:
        for entry in self._found.values():
            self._engine.account(self._decision.request, Lookup(True, "", "exact", entry))
        cause = "the request asks for a new answer" if self._decision.directives.no_cache else _NOT_STORED
        self._engine.store.count_all(self._owner, dict.fromkeys(("misses", MISSED + cause), len(self._missing)))

    def _arrive(self, flight: Flight | None, raw: RawReply) -> Arrival:
        seconds = max(0.0, self._engine.clock() - self._sent_at)
        try:
            reply = parse_object(raw.body)
            items = self._api.parse_reply(reply, [self._batch.texts[place] for place in self._missing])
            fresh = {self._keys[place].id: item for place, item in zip(self._missing, items, strict=True)}
            body = self._joined(fresh, reply) if self._found else raw.body
        except Exception:
            if self._found:  # the caller would take a part for the whole
                raise RefusedError(502, "the provider's embeddings do not answer the inputs it was sent") from None
            return Arrival(raw.body)
        traits, self._age = read_reply_headers(self._call.head.headers, self._call.head_at, self._engine.settings)
        refusal = refusal_by_traits(traits, self._engine.settings)
        if flight and not refusal:
            faults = {id: refusal_of_vector(vectors.numbers_in(item, self._batch.fields)) for id, item in fresh.items()}
            fresh = {id: item for id, item in fresh.items() if not faults[id]}
            refusal = None if fresh else faults.popitem()[1]
        flight = None if refusal else flight
        return Arrival(body, partial(self._record, flight, fresh, reply, seconds), flight is not None, refusal)

    def _joined(self, fresh: dict[str, Embedding], reply: Json | None) -> bytes:
        items = self._kept | fresh
        return json.dumps(self._api.join([items[key.id] for key in self._keys], reply)).encode()

    def _record(self, flight: Flight | None, fresh: dict[str, Embedding], reply: Json, seconds: float) -> str | None:
        bills: dict[str, str] = {}
        try:
            whole, usage = self._count(reply, "answered", seconds), self._api.usage(reply)
            for id, item in fresh.items():
                bills[id] = whole.part(item.tokens / usage.prompt if usage else 1 / len(self._missing)).packed()
        except Exception as fault:  # the embeddings are worth storing all the same
            self._context.report_fault(fault)
        return OVERTAKEN if flight and not self._store(flight, fresh, bills) else None

    def _on_unread(self, unread: failures.UnreadReply) -> None:
        self._count(*failures.salvage(unread))

    def _count(self, reply: Json, outcome: failures.Outcome, seconds: float = 0) -> accounts.Bill:
        vendor, model = self._incoming.vendor, self._batch.model
        local = self._engine.settings.local_upstream or vendor.local
        pricing = billing.Pricing(vendor.name, model, self._incoming.upstream, local)
        bill = billing.bill(pricing._replace(answered_by=text_at(reply, "model")), self._api.usage(reply), seconds)
        self._engine.store.count_all(self._owner, accounts.for_call(bill, outcome))
        return bill

    def _store(self, flight: Flight, fresh: dict[str, Embedding], bills: dict[str, str]) -> bool:
        """Whether any was stored."""
        assert flight.options is not None
        stored, exact_only = False, bool(self._decision.exact_only)
        blank = Answer("(an embedding)", 0, exact_only=exact_only, embed="never", age=self._age)
        for key in {key.id: key for key in self._keys if key.id in fresh}.values():
            answer = replace(blank, wire=json.dumps(fresh[key.id]).encode(), bill=bills.get(key.id))
            write = partial(writes.write, self._engine, key, answer, flight.options, flight.version)
            stored |= bool(writes.patiently(self._engine, write))
        return stored
