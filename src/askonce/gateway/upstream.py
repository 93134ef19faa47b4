"""What is changed in a request on its way to the provider, and what is kept of the reply."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from askonce.engine import fetch, reviews
from askonce.engine.engine import NO_ENTRY
from askonce.engine.singleflight import Flight
from askonce.gateway import diagnostics, identity
from askonce.gateway.call import OVERTAKEN, WRITE_FAILED, Arrival, Hooks, HttpCall
from askonce.gateway.context import Context
from askonce.gateway.headers import read_reply_headers
from askonce.gateway.replay import RawReply, Replayer
from askonce.gateway.seen import seen_of
from askonce.gateway.steps import Pause, Steps, work
from askonce.gateway.types import Incoming
from askonce.ledger import accounts, billing
from askonce.logs.call import LoggedCall
from askonce.prefix import compression, history
from askonce.prefix.layout import Layout, lay_out
from askonce.providers import failures, json_edit
from askonce.providers.base import Json, MalformedError, ParsedRequest
from askonce.providers.parsing import terms_of, text_at
from askonce.reading.variables import Variables
from askonce.rules.admit import Decision
from askonce.rules.keep import Storage, keep
from askonce.store.records import Answer, JournalRecord

FAN_OUT_WAIT_SECONDS = 10


class Asked(NamedTuple):
    """A request for an answer, as it was read, and what is to be done with it."""

    incoming: Incoming
    body: Json
    parsed: ParsedRequest
    replayer: Replayer
    decision: Decision
    denied: str


class UpstreamCall:
    """A request for an answer that goes to the provider: rewritten for its prefix cache, billed and stored."""

    def __init__(self, context: Context, asked: Asked) -> None:
        incoming, self._request, parsed, replayer, self._decision, _ = asked
        self._context, self._engine, self._settings = context, context.engine, context.engine.settings
        self._api, self._incoming, self._parsed = replayer.api, incoming, parsed
        self._owner = self._decision.request.key.owner
        is_terminal = self._api.is_terminal if self._api.has_terminal_event else None
        self.call = HttpCall(incoming.encode(incoming.body), parsed.framing, is_terminal, self._engine.workers.writes)
        self.call.echo, self._on_stored = replayer.echo, replayer.on_served
        self.flight: Flight | None = None
        self._layout: Layout | None = None
        self._removed, self._kept = 0, Storage("")
        self._sent_at = self._began_at = self._ended_at = 0.0

    def prepare(self, may_wait: bool = True) -> Steps[None]:
        """Start the call straight after this: the gate may be counting on it."""
        settings = self._settings
        gated = settings.fan_out and may_wait
        self._context.load_prices()
        if self.flight and self.flight.audit:
            self.call.queue = self._engine.workers.audits
        self.call.concluded.add_done_callback(lambda _: setattr(self, "_ended_at", self._engine.clock()))
        try:
            if settings.compress or settings.breakpoints or settings.fan_out:
                yield from work(partial(self._rewrite, gated))
            if gated and self._layout:
                wait_for, warms = self._context.gate.enter(self._layout, self._engine.clock(), self._scope)
                if wait_for:
                    yield Pause(wait_for, FAN_OUT_WAIT_SECONDS)
                elif warms:
                    self.call.begun.add_done_callback(
                        lambda begun: self._context.gate.report(warms, self._engine.clock(), begun.result())
                    )
        except BaseException:
            self._on_end()
            raise
        if settings.breakpoints and (sent := self._layout):
            self.call.begun.add_done_callback(lambda _: self._context.placer.report(sent, self._scope))
        self.call.hooks, self._sent_at = Hooks(self._arrive, self._on_unread, self._on_end), self._engine.clock()
        self.call.begun.add_done_callback(lambda _: setattr(self, "_began_at", self._engine.clock()))
        if self.flight and NO_ENTRY in self.flight.reason and not self.flight.audit:
            diagnostics.count_splits(self._engine, self._decision.request, self._sent_at)

    def _rewrite(self, gated: bool) -> None:
        """A request that cannot be laid out goes as it came."""
        request, removed, body = self._request, 0, self._incoming.body
        with suppress(MalformedError):
            if self._settings.compress:
                request, removed = compression.compress(request, self._lay_out(request))
            if self._settings.breakpoints:
                now = self._engine.clock()
                request = self._context.placer.place(request, self._lay_out(request), now, self._scope, gated)
            self._layout = self._lay_out(request)
            for name, value in request.items():
                if value is not self._request[name]:
                    body = json_edit.with_field(body, name, value)
            self._request, self._removed, self.call.body = request, removed, self._incoming.encode(body)

    def _arrive(self, raw: RawReply) -> Arrival:
        body, seconds = raw.body, max(0.0, (self._ended_at or self._engine.clock()) - self._sent_at)
        try:
            reply = raw.parsed(self._api)
            parsed = self._api.parse_reply(reply, self._parsed)
        except MalformedError:
            return Arrival(raw.body)
        answer, flight, refusal = None, self.flight, None
        if flight and flight.options:
            traits, age = read_reply_headers(self.call.head.headers, self.call.head_at, self._settings)
            source = (self._incoming.upstream, self._api.name, self._parsed.model, self._parsed.framing)
            if self._context.counts_tokens(source, bool(parsed.output_tokens)) and "no usage" in parsed.traits:
                traits = {**traits, "usage missing": ""}
            parsed = parsed._replace(traits={**parsed.traits, **traits})
            self._kept = kept = keep(self._decision, parsed, self._settings, self._engine.clock())
            text, refusal, exact_only, self.call.is_random = kept
            if not refusal:
                answer = Answer(text, parsed.output_tokens, 0, bool(exact_only), raw.packed(), "soon", age=age)
                answer = replace(answer, why_exact=exact_only)
        stores = answer is not None and flight is not None and flight.replaces_entry
        if stores and self._on_stored:
            self._on_stored(reply, self._decision.request.key.id)
        return Arrival(body, partial(self._record, raw, reply, answer, seconds), stores, refusal)

    def _record(self, raw: RawReply, reply: Json, answer: Answer | None, seconds: float) -> str | None:
        bill, why_not, flight = None, None, self.flight
        try:
            bill = self._count(reply, failures.outcome_of(reply), seconds).packed()
        except Exception as fault:  # the answer is worth storing all the same
            self._context.report_fault(fault)
        if answer and flight:
            why_not = self._store(flight, raw, replace(answer, bill=bill))
        try:
            # An answer that a purge has overtaken stays out of the history too.
            self._remember(reply, self._kept if not why_not else self._kept._replace(text=""))
        except Exception as fault:
            self._context.report_fault(fault)
        return why_not

    def _store(self, flight: Flight, raw: RawReply, answer: Answer) -> str | None:
        hinted, masked = self._decision.request.hinted, None
        if hinted and hinted.variables:
            masked = raw.masked(self._api, Variables(hinted.variables), hinted.whole.all_text(), self.call.echo)
        arrived = self._ended_at or self._engine.clock()
        result = fetch.complete(self._engine, flight, answer, masked_wire=masked, arrived=arrived)
        if flight.write_failed:
            return WRITE_FAILED
        return OVERTAKEN if flight.replaces_entry and not result.entry else None

    def _on_unread(self, unread: failures.UnreadReply) -> None:
        self._count(*failures.salvage(unread, self._api))

    def _count(self, reply: Json, outcome: failures.Outcome, seconds: float = 0) -> accounts.Bill:
        with suppress(MalformedError):
            self._layout = self._layout or self._lay_out(self._request)
        layout = self._layout
        removed_share = self._removed / (4 * layout.tokens) if self._removed and layout else 0
        audit = self.flight.audit if self.flight else None
        bill = billing.bill(self._pricing(reply), self._api.usage(reply), seconds, removed_share)
        is_audit = audit is not None and audit.purpose != "shadow"
        self._engine.store.count_all(self._owner, accounts.for_call(bill, outcome, audit=is_audit))
        return bill

    def _remember(self, reply: Json, kept: Storage) -> None:
        """`should_store` may object to the prompt, so where it is set, only what it has passed is kept."""
        request, audit = self._decision.request, self.flight and self.flight.audit
        is_allowed = self._settings.should_store is None or (kept.text and not kept.refusal)
        if self._layout and self._decision.keeps_history and is_allowed:
            logged = LoggedCall(self._request, reply, self._sent_at, self._began_at, self._api.name, self._scope)
            logged = logged._replace(seen=seen_of(self._engine, self._incoming, request, kept))
            compared = [audit.served.entry.id] if audit and audit.served.entry else []  # its answer may say the same
            tags = reviews.history_tags(self._engine, request, *compared)
            self._engine.store.append_journal(
                JournalRecord(history.KIND, self._owner, self._sent_at, tags, history.packed(logged))
            )

    def _pricing(self, reply: Json) -> billing.Pricing:
        # Behind OpenAI's API, llama.cpp and Ollama are recognised by their replies, whatever the model is called.
        local = self._settings.local_upstream or "timings" in reply or reply.get("system_fingerprint") == "fp_ollama"
        vendor = self._incoming.vendor
        pricing = billing.Pricing(vendor.name, self._parsed.model, self._incoming.upstream, local or vendor.local)
        pricing = pricing._replace(asked=terms_of(self._request), answered_by=text_at(reply, "model"))
        if self._layout is None or not (rules := self._layout.rules).lifetimes:
            return pricing
        return pricing._replace(
            prefix_ttl=self._layout.ttl,
            automatic_from=rules.minimum if rules.breakpoints == "automatic" else None,
            step=rules.step,
            long_write_premium=rules.long_write_premium,
        )

    def _lay_out(self, request: Json) -> Layout:
        return lay_out(request, self._context.rules, self._api.name)

    @cached_property
    def _scope(self) -> str:
        """The provider's cache is shared by all who use one key, whoever their end users are."""
        credentials = identity.credentials(self._incoming.headers, self._settings)
        return self._engine.keyed_hash(f"{self._incoming.upstream} {credentials}")

    def _on_end(self) -> None:
        if self.flight:
            self._engine.flights.finish(self.flight)
