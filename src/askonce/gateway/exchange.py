"""The course of a request for a model's answer that was not a fresh exact hit."""

from functools import partial

from askonce.core.budget import Budget
from askonce.core.results import Lookup
from askonce.core.signals import first_of
from askonce.engine import fetch, lookup
from askonce.engine.singleflight import Flight
from askonce.gateway import forwarding
from askonce.gateway.broadcast import Subscriber
from askonce.gateway.call import HOLD_SECONDS, HttpCall
from askonce.gateway.context import Context
from askonce.gateway.headers import hit_headers, stale_headers
from askonce.gateway.steps import Start, Steps, within, work
from askonce.gateway.types import Reply
from askonce.gateway.upstream import Asked, UpstreamCall
from askonce.providers import streams, tool_calls
from askonce.rules.admit import PROVIDER_DOWN

# How long a request that needs another's answer as an entry waits for the write, before it makes its own call.
_WRITE_WAIT_SECONDS = 3.0
_QUICK_LENGTH = 2000  # reading a longer prompt would hold up the event loop for milliseconds


class Exchange:
    """One request for an answer: served, forwarded, or joined to an identical one."""

    def __init__(self, context: Context, asked: Asked) -> None:
        self._context, self._engine, self._asked = context, context.engine, asked
        self._decision, self._key = asked.decision, asked.decision.request.key
        self._replayer, self._denied, self._quick = asked.replayer, asked.denied, context.is_quick(asked.incoming)
        self.flight: Flight | None = None  # the call whose answer this request gets, unless an entry was served

    def respond(self) -> Steps[Reply]:
        while True:
            upstream = UpstreamCall(self._context, self._asked)
            found = None if self._decision.bypass else (yield from self._find())
            plan = partial(fetch.plan_or_fail, self._engine, self._decision, upstream.call, found)
            if self._quick or self._decision.bypass:  # a bypass does no I/O
                served, lead, follow = plan()
            else:
                served, lead, follow = yield from forwarding.planned(self._engine, plan)
            upstream.flight, self.flight = lead, None if served else lead or follow
            if served:
                if lead:
                    yield from upstream.prepare(may_wait=False)
                    yield Start(upstream.call)
                return self._serve(served)
            if lead:
                return (yield from self._forward(upstream, lead))
            if follow and (reply := (yield from self._follow(follow))):
                return reply

    def _find(self) -> Steps[Lookup]:
        """Matching by meaning runs on the engine's own threads, and the call does not wait past its budget."""
        engine, decision = self._engine, self._decision
        quick = self._quick and len(self._key.prompt) <= _QUICK_LENGTH
        found, settled = yield from work(partial(lookup.exactly, engine, decision, decision.stores), quick)
        if settled:
            return found
        budget, look_up = Budget(engine.settings.match_timeout), partial(lookup.by_meaning, engine, decision, found)
        outcome = engine.workers.lookups.submit(partial(look_up, decision.stores), len(self._key.prompt), budget)
        try:
            similar = outcome.result() if (yield from within(budget, outcome)) else None
        finally:
            budget.cancel()
        return lookup.given_up(engine, decision, found) if similar is None else similar

    def _forward(self, upstream: UpstreamCall, flight: Flight) -> Steps[Reply]:
        call, asked, bypass = upstream.call, self._decision.directives, self._decision.passes_by
        forwarding.require_permission(self._engine.mode, asked, flight.reason)
        yield from upstream.prepare()
        reader = yield from forwarding.opened(call)
        failed = call.broadcast.head is None or call.broadcast.head.status != 200
        if failed and (held_back := fetch.fall_back(self._engine, flight)):
            reader.close()
            return self._serve(held_back)
        if stale := (yield from self._stale_if_error(reader)):
            return stale
        wants_newer = asked.no_cache or asked.min_fresh or asked.max_age is not None
        why = "bypass" if bypass else "request" if wants_newer else "miss"
        reason = f"the answer was not stored, since {call.refusal}; {flight.reason}" if call.refusal else flight.reason
        reply = forwarding.relayed(reader, why, reason, self._denied, call.mark)
        if not bypass and (call.mark or (call.framing != "json" and reply.status == 200)):
            reply.headers.append(("x-askonce-entry", flight.stored_as or self._key.id))
        return reply

    def _follow(self, flight: Flight) -> Steps[Reply | None]:
        """None if the flight gave this request nothing, so that it must look again."""
        call: HttpCall = flight.call
        yield first_of(call.started, flight.outcome)  # its leader may leave before making the call
        # A reply that has already arrived is about to be an entry, and is served as one.
        if not call.started.done() or (call.arrived and (yield from within(Budget(HOLD_SECONDS), flight.outcome))):
            return None
        if (reader := call.broadcast.subscribe()) is None:  # given up, though a thread may be stuck reading it
            self._engine.flights.finish(flight)
            return None
        same_bytes = (call.framing, call.echo) == (self._replayer.framing, self._replayer.echo)
        # Each caller's tool calls need ids of their own, which are changed on the way in all that has lines.
        renew = partial(tool_calls.renewed, {}) if "tools" in self._decision.request.traits else None
        if renew and call.framing != "json":
            same_bytes &= call.framing != "array" and self._replayer.api.stream_type != streams.AWS_EVENTS
        yield from forwarding.until_head(reader, whole=not same_bytes)
        if stale := (yield from self._stale_if_error(reader)):
            return stale
        head = call.broadcast.head
        if head is None or head.status != 200:
            timed_out = head is None and call.given_up  # with a longer timeout, the provider may well answer
            shares = self._decision.shares_errors and not (timed_out or flight.can_fall_back)
        elif shares := same_bytes and not call.is_random:
            flight.outcome.add_done_callback(lambda done: fetch.shared(self._engine, self._decision, done.result()))
        if shares:
            reply = forwarding.relayed(reader, "miss", "shared a call that was under way", self._denied, "collapsed")
            accounts = () if self._decision.shares_errors else self._replayer.api.vendor.account_headers
            personal = ("set-cookie", *accounts)
            if renew and call.broadcast.ended and not call.broadcast.error:
                reader.close()
                reply = reply._replace(body=renew(b"".join(call.broadcast.chunks)))
                personal += ("content-length",)
            reader.edit = renew
            return reply._replace(headers=[header for header in reply.headers if header[0] not in personal])
        reader.close()
        yield first_of(call.concluded, flight.outcome)
        if not (yield from within(Budget(_WRITE_WAIT_SECONDS), flight.outcome)):
            self._engine.flights.finish(flight)
        return None

    def _stale_if_error(self, reader: Subscriber) -> Steps[Reply | None]:
        head, allowed = reader.broadcast.head, self._decision.after_error
        if allowed is None or (head and head.status not in PROVIDER_DOWN):
            return None
        read = partial(self._engine.exact, self._key, allowed, self._decision.request.earlier)
        try:
            entry = (yield from work(read)).entry
        except Exception as fault:
            self._context.report_fault(fault)
            return None
        if entry is None:
            return None
        reader.close()
        return self._replayer.reply(entry, stale_headers(entry, head and head.status, self._denied))

    def _serve(self, found: Lookup) -> Reply:
        assert found.entry is not None
        similarity = found.similarity if found.kind == "semantic" else None
        return self._replayer.reply(found.entry, hit_headers(found.entry, found.reason, self._denied, similarity))
