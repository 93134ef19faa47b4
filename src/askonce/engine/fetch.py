"""A lookup whose miss is computed. Callers, sync or async, only run the computation and report how it ended."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError, StoreBusyError
from askonce.core.results import Audit, Lookup
from askonce.engine import audit, lookup, rejections, singleflight, writes
from askonce.engine.engine import MISSED, Engine
from askonce.reading import layout
from askonce.rules.admit import Decision
from askonce.store import records

log = logging.getLogger("askonce")

_Written = tuple[Entry | None, str | None]  # or why not
_LEAST_QUEUED_BYTES = 16 * 1024

_WOULD_HIT = "shadow mode served nothing, though it would have been a hit"


class Plan(NamedTuple):
    """What a caller is to do. `served` with `lead` is a stale answer and its refresh; else one field is set."""

    served: Lookup | None = None
    lead: singleflight.Flight | None = None
    follow: singleflight.Flight | None = None


def plan(engine: Engine, decision: Decision) -> Plan:
    """Only bad input raises. After any fault of the cache's own, the plan is to compute."""
    try:
        return plan_or_fail(engine, decision)
    except InvalidInputError:
        raise
    except Exception as fault:
        log.warning("askonce: the cache failed and was bypassed: %s", fault)
        return Plan(lead=singleflight.Flight(decision, f"the cache failed: {fault}"))


def plan_or_fail(engine: Engine, decision: Decision, call: object = None, found: Lookup | None = None) -> Plan:
    """The same, for a caller that has its own way around a fault. It may have `found` the outcome of the lookup too."""
    if found is None and not decision.bypass:
        found = lookup.find(engine, decision, may_audit=decision.stores)
    if found is None or (not found.hit and decision.passes_by):
        return Plan(lead=singleflight.Flight(decision, lookup.passed_by(engine, decision).reason))
    if not decision.stores:
        found = engine.account(decision.request, found)
        return Plan(found) if found.hit else Plan(lead=singleflight.Flight(decision, found.reason))
    if not decision.serves:
        return Plan(lead=_shadow(engine, decision, found))
    if not found.hit:
        return _plan_miss(engine, decision, found, call)
    stale = found.entry is not None and found.entry.freshness == "stale"
    refresh = _plan_refresh(engine, decision, call) if stale else None
    return Plan(engine.account(decision.request, found), refresh)


def join(engine: Engine, decision: Decision, reason: str, call: object = None) -> tuple[singleflight.Flight, bool]:
    """The flight for this key, and whether the caller leads it."""
    own = _new_flight(engine, decision, reason, call)
    flight = engine.flights.join(own, partial(_is_current, engine, own))
    return flight, flight is own


def complete(
    engine: Engine,
    flight: singleflight.Flight,
    answer: records.Answer,
    refusal: str | None = None,
    masked_wire: bytes | None = None,
    is_private: bool = False,
    arrived: float | None = None,
) -> Lookup:
    """Store the leader's answer and, unless it `is_private`, pass it to the followers.

    It is paid for, so no fault here keeps it back. `arrived` is when its caller got it, if that is not waiting.
    """
    result = Lookup(False, flight.reason, response=answer.text)
    if refusal and flight.options:
        result.reason += f"; the result was not stored: {refusal}"
    elif flight.options and flight.replaces_entry:
        write = partial(_write, engine, flight, answer, masked_wire, engine.clock() if arrived is None else arrived)
        try:
            result.entry, why_not = (
                _write_soon(engine, write, answer) if arrived is None else writes.patiently(engine, write)
            )
            result.reason += f"; the result was not stored: {why_not}" if why_not else ""
            flight.stored_as = result.entry.id if result.entry else ""
            if result.entry and (why := result.entry.why_exact):
                result.reason = flight.reason = f"{flight.reason}; the answer is for this request only, since {why}"
        except Exception as fault:
            log.warning("askonce: an answer was not stored: %s", fault)
            flight.write_failed = True
            result.reason += f"; the result was not stored: {fault}"
    if flight.audit and flight.options and not refusal:
        try:
            audit.conclude(engine, flight.decision.request, flight.audit, answer.text, flight.started)
        except Exception as fault:
            log.warning("askonce: an audit was not recorded: %s", fault)
    engine.flights.finish(flight, None if is_private else result)
    return result


def _write(
    engine: Engine, flight: singleflight.Flight, answer: records.Answer, masked_wire: bytes | None, arrived: float
) -> _Written:
    assert flight.options
    if change := _source_change(engine, flight):
        return None, f"{change} since the computation began"
    if _was_judged_wrong(engine, flight.decision, answer):
        return None, "a reviewer marked it as wrong for this prompt"
    age = answer.age + max(0.0, engine.clock() - arrived)  # a wait for the store does not lengthen its life
    timed = replace(answer, seconds=max(0.0, arrived - flight.started), age=age)
    if stored := writes.write_for(engine, flight.decision, timed, flight.options, flight.version, masked_wire):
        return engine.read(stored.id), None
    return None, "its key was invalidated or set, or a parent changed, while it was being computed"


def _write_soon(engine: Engine, write: Callable[[], _Written], answer: records.Answer) -> _Written:
    """If the store is busy, the caller goes on and the write waits in the background."""

    def later() -> None:
        try:
            writes.patiently(engine, write)
        except Exception as fault:
            log.warning("askonce: an answer was not stored: %s", fault)

    try:
        return write()
    except StoreBusyError as error:
        if not engine.workers.writes.submit(later, len(answer.text) + _LEAST_QUEUED_BYTES):
            raise
        return None, f"{error}; it will be once the store is free"


def fall_back(engine: Engine, flight: singleflight.Flight) -> Lookup | None:
    """After a failed call: the hit that was held back for an audit, so that auditing costs nobody an answer."""
    if flight.audit is None or not flight.can_fall_back:
        return None
    engine.store.count_all(flight.decision.request.key.owner, {"misses": -1, MISSED + audit.HELD_BACK: -1})
    return engine.account(flight.decision.request, flight.audit.served)


def shared(engine: Engine, decision: Decision, result: Lookup | None) -> Lookup:
    """The leader's result as a follower gets it, counted as a hit."""
    entry, response = (None, None) if result is None else (result.entry and replace(result.entry), result.response)
    found = Lookup(True, "shared a computation that was under way", "exact", entry, 1.0, response)
    return engine.account(decision.request, found)


def _new_flight(engine: Engine, decision: Decision, reason: str, call: object = None) -> singleflight.Flight:
    options = writes.entry_options(engine, decision)
    version = engine.store.version(decision.request.key, options.parents)
    return singleflight.Flight(decision, reason, options, version, engine.clock(), call)


def _plan_miss(engine: Engine, decision: Decision, miss: Lookup, call: object) -> Plan:
    flight, leading = join(engine, decision, miss.reason, call)
    if not leading:
        return Plan(follow=flight)
    try:
        if not decision.directives.no_cache and not engine.flights.claim(flight):
            return Plan(follow=flight)
        # Another flight may have ended between the miss and the joining.
        found = engine.exact(decision.request.key, decision.directives)
    except BaseException:
        engine.flights.finish(flight)
        raise
    if found.hit:
        engine.flights.finish(flight, found)
        return Plan(engine.account(decision.request, found))
    flight.audit = miss.audit
    engine.account(decision.request, miss)
    return Plan(lead=flight)


def _shadow(engine: Engine, decision: Decision, found: Lookup) -> singleflight.Flight:
    """A flight that nobody joins. What would have been a miss is stored, as it would have been."""
    outcome = "it would have been a hit" if found.hit else "it would have been a miss"
    flight = _new_flight(engine, decision, f"shadow mode; {outcome}: {found.reason}")
    flight.audit = Audit("shadow", decision.request.profile.name, found) if found.hit else None
    engine.store.count_all(decision.request.key.owner, {"misses": 1, "shadow_requests": 1})
    engine.count_why(decision.request.key.owner, Lookup(False, "", cause=_WOULD_HIT) if found.hit else found)
    return flight


def _plan_refresh(engine: Engine, decision: Decision, call: object) -> singleflight.Flight | None:
    if decision.request.key.id in engine.flights.active:
        return None
    flight, leading = None, False
    try:
        flight, leading = join(engine, decision, "the entry was stale", call)
        if leading and not engine.flights.claim(flight):
            return None
        entry = engine.read(decision.request.key.id)
        if leading and (entry is None or entry.freshness != "fresh"):
            return flight
    except Exception as fault:
        log.warning("askonce: a stale entry is not being refreshed: %s", fault)
    if flight:
        (engine.flights.finish if leading else engine.flights.leave)(flight)
    return None


def _was_judged_wrong(engine: Engine, decision: Decision, answer: records.Answer) -> bool:
    key = decision.request.key
    if answer.embed == "never" or not engine.store.has_verdicts() or len(key.prompt) > layout.MAX_LENGTH:
        return False
    return rejections.Standing(engine, [key, key._replace(prompt=decision.reading.asked)]).refuses(answer.text)


def _is_current(engine: Engine, own: singleflight.Flight, flight: singleflight.Flight) -> bool:
    """A caller who comes after an invalidation must not get what was begun before it."""
    assert flight.version
    key = flight.decision.request.key
    return not (_source_change(engine, flight) or engine.store.outdated(key, flight.options_with(own), flight.version))


def _source_change(engine: Engine, flight: singleflight.Flight) -> str | None:
    assert flight.options
    own, parents = flight.options.fingerprints, flight.options.parents
    inherited = (each for parent in parents for each in engine.store.fingerprints(parent))
    return engine.sources.first_change(own, untouched=True) or engine.sources.first_change(inherited)
