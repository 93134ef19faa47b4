"""Looking a request up: by its exact key, then by meaning."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from askonce.config.profiles import Profile
from askonce.core import budget
from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import Key
from askonce.core.results import Lookup
from askonce.engine import audit, earned, recall, reviews, rewordings, semantic, vouched
from askonce.engine.engine import BYPASSED, BYPASSES, EXACT_ONLY, NO_ENTRY, Engine
from askonce.rules.admit import Decision
from askonce.rules.freshness import for_earlier_key

_MAX_REASON = 120


def serve(engine: Engine, decision: Decision) -> Lookup:
    """A counted hit or miss, with nothing computed."""
    if not decision.bypass and ((found := find(engine, decision)).hit or not decision.passes_by):
        return engine.account(decision.request, found)
    return passed_by(engine, decision)


def passed_by(engine: Engine, decision: Decision) -> Lookup:
    """The counted outcome of a request that is not for caching."""
    reason = decision.passes_by or ""
    if decision.request.automatic:
        engine.store.count(decision.request.key.owner, BYPASSES)
        # What is in brackets may quote the prompt.
        engine.count_named(decision.request.key.owner, BYPASSED, reason.partition(" (")[0][:_MAX_REASON])
    return Lookup(False, reason)


def find(engine: Engine, decision: Decision, may_audit: bool = False) -> Lookup:
    """With `may_audit`, a hit by meaning is now and then held back, to be compared with a new answer.

    It has no time limit, so its outcome does not depend on the machine's load. The gateway sets one on `by_meaning`.
    """
    found, settled = exactly(engine, decision, may_audit)
    return found if settled else by_meaning(engine, decision, found, may_audit)


def exactly(engine: Engine, decision: Decision, may_audit: bool = False) -> tuple[Lookup, bool]:
    """The outcome of all that needs no model and no search, and whether that settles it."""
    request, directives = decision.request, decision.directives
    key = request.key
    if engine.has_rewordings and (again := recall.at_once(engine, decision, may_audit)) is not None:
        return again if again.hit else _explained(Lookup(False, NO_ENTRY), again), True
    found = engine.exact(key, directives, request.earlier)
    if vouched.has_say(engine, key, found.entry) and decision.stands_alone:
        if row := vouched.very_question(engine, decision):
            return row, True
        if request.profile.threshold is not None and not decision.changing and (found.hit or decision.exact_only):
            return found, False  # only a row can still change the outcome
    if found.hit or decision.passes_by:
        return found, True
    if directives.no_cache or found.reason != NO_ENTRY:
        found.cause = found.reason if directives.no_cache else "its entry had expired, or was withheld"
    if request.profile.threshold is None or directives.no_cache:
        found.cause = found.cause or "nothing was stored for it, and its profile matches exactly only"
        return found, True
    if decision.exact_only:
        engine.count_named(key.owner, EXACT_ONLY, decision.exact_only[:_MAX_REASON])
        reason = f"{found.reason}; only an exact match will do, since {decision.exact_only}"
        return Lookup(False, reason, cause=found.cause or "only an exact match would do"), True
    return found, False


def given_up(engine: Engine, decision: Decision, found: Lookup) -> Lookup:
    """The miss of a request that was not matched by meaning in time. `found` is its exact outcome."""
    if found.hit:
        return found
    why = "too many requests came at once" if engine.workers.lookups.overloaded else "matching took too long"
    engine.store.count(decision.request.key.owner, EXACT_ONLY + why)
    return Lookup(False, f"{found.reason}; nothing was matched by meaning, since {why}", cause=why)


def by_meaning(engine: Engine, decision: Decision, found: Lookup, may_audit: bool) -> Lookup:
    """`found` is the exact outcome. Under a budget, this raises OutOfTimeError before it has recorded anything."""
    request, reading, began = decision.request, decision.reading, engine.clock()
    profile, withheld = engine.error_rates.tightened(request.key.owner.namespace, request.profile)
    if not found.hit and (again := recall.after_search(engine, decision, profile, withheld, may_audit)) is not None:
        return _explained(found, again)
    grounds = rewordings.Grounds(engine.sheet_written_at(request.key.owner.namespace))
    try:
        similar, matched = _first_hit(engine, decision, profile, found, grounds)
    except ModelUnavailableError as error:
        cause = "the matching models were off or not ready"
        similar, matched = Lookup(False, f"nothing was compared by meaning: {error}", cause=cause), request.key
    similar.question = reading.asked
    budget.lift()
    if found.hit and not similar.hit:
        return found
    if similar.entry and decision.serves and not similar.entry.is_vouched:
        struck = audit.has_strikes(engine, similar.entry)
        similar = audit.select(engine, matched, similar, profile, withheld, may_audit, struck)
    if similar.hit and similar.entry:
        engine.paths.note(reading.around, reading.asked, similar.entry.question, similar.entry.response)
    review = reviews.record(engine, request, reading.around.turns, similar, began) if decision.keeps_history else None
    if not found.hit:
        recall.keep(engine, decision, similar, matched, profile, grounds, review)
    return _explained(found, similar)


def _explained(found: Lookup, similar: Lookup) -> Lookup:
    if not similar.hit:
        similar.reason = f"{found.reason}; {similar.reason}"
        usual = "a similar prompt was refused" if similar.refused else "nothing similar was stored"
        similar.cause = similar.cause if similar.audit else found.cause or similar.cause or usual
    return similar


def _first_hit(
    engine: Engine, decision: Decision, profile: Profile, exact: Lookup, grounds: rewordings.Grounds
) -> tuple[Lookup, Key]:
    """Without a hit it is the first refusal, which says more than that nothing was near."""
    key, misses, row = decision.request.key, [], None
    if grounds.sheet is not None and decision.stands_alone:
        row = vouched.by_meaning(engine, decision, profile, grounds)
    if row or exact.hit or decision.exact_only:
        return Lookup(False, "no vouched row asks the same") if row is None else row, key
    for search in _searches(engine, decision, profile, grounds):
        found = search.by_meaning()
        if not found.hit and (far := earned.from_group(search)) is not None:
            found = far if far.hit or not found.refused else found
        if found.hit:
            found.language = search.asked.language
            return found, search.key
        misses.append((found, search.key))
    misses += [] if row is None else [(row, key)]
    return next((each for each in misses if each[0].refused), misses[0])


def _searches(
    engine: Engine, decision: Decision, profile: Profile, grounds: rewordings.Grounds
) -> Iterator[semantic.Search]:
    yield from semantic.searches(engine, decision, profile, grounds)
    if (earlier := decision.request.earlier) and earlier.by_meaning:
        grounds.lasting = False  # its entries are held to directives of their own
        as_earlier = replace(decision, directives=for_earlier_key(earlier, decision.directives))
        yield semantic.Search(engine, as_earlier, earlier.key, profile, grounds)
