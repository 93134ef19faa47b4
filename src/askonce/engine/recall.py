"""Serving a verified rewording again, once the store has shown that a lookup would decide the same."""

from contextlib import suppress
from dataclasses import replace

from askonce.config.profiles import Profile
from askonce.core import budget
from askonce.core.keys import Key
from askonce.core.results import Lookup
from askonce.core.text import digest
from askonce.engine import audit, groups
from askonce.engine.engine import NO_ENTRY, Engine
from askonce.engine.rewordings import Grounds, Rewording, state_of
from askonce.rules.admit import Decision
from askonce.rules.request import Request
from askonce.store.records import JournalRecord


def keep(
    engine: Engine,
    decision: Decision,
    found: Lookup,
    matched: Key,
    profile: Profile,
    grounds: Grounds,
    review: JournalRecord | None,
) -> None:
    """Whatever was known of the request before is forgotten."""
    id = decision.request.own_key.id
    engine.rewordings.forget(id)
    if found.entry and grounds.lasting:
        hit, variant = replace(found, entry=None), _variant(decision, profile)
        engine.has_rewordings = True
        with suppress(ValueError):  # it is larger than the whole memory
            engine.rewordings.put(id, Rewording(found.entry.version_id, hit, matched, variant, grounds, review))


def at_once(engine: Engine, decision: Decision, may_audit: bool) -> Lookup | None:
    """Only if no entry has come or gone, so that not even the exact lookup is needed. It suits an event loop."""
    request = decision.request
    known = engine.rewordings.get(request.own_key.id)
    if not known or known.grounds.mark is None or known.grounds.sheet is not None or decision.directives.no_cache:
        return None
    if engine.error_rates.level(request.key.owner.namespace, request.profile):
        return None
    return _again(engine, decision, known, request.profile, 0.0, may_audit, may_search=False)


def after_search(
    engine: Engine, decision: Decision, profile: Profile, withheld: float, may_audit: bool
) -> Lookup | None:
    known = engine.rewordings.get(decision.request.own_key.id)
    return _again(engine, decision, known, profile, withheld, may_audit, may_search=True) if known else None


def _again(
    engine: Engine,
    decision: Decision,
    known: Rewording,
    profile: Profile,
    withheld: float,
    may_audit: bool,
    may_search: bool,
) -> Lookup | None:
    """A hit that was verified before, if all that it rests on still stands. It is audited and reviewed as any other."""
    now = engine.clock()
    if known.variant != _variant(decision, profile) or not _is_uncontested(
        engine, decision.request, known, now, may_search
    ):
        return None
    # The entries that were only read count too: they vouched for the served one, or would have stood in its way.
    for id in sorted(known.grounds.entries, key=lambda id: id == known.version_id):  # the served one comes last
        entry = engine.store.read(id, now)
        if not entry or state_of(entry) != known.grounds.entries[id] or engine.withheld(entry, decision.directives):
            return None
    budget.lift()
    hit = replace(known.hit, entry=entry)
    if decision.serves and entry and not entry.is_vouched:
        hit = audit.select(engine, known.matched, hit, profile, withheld, may_audit)
    if hit.hit and known.review:
        engine.store.append_journal(known.review._replace(at=now))
    return hit


def _is_uncontested(engine: Engine, request: Request, known: Rewording, now: float, may_search: bool) -> bool:
    """Whether no verdict, rejection or strike is on record, and the neighbours and their groups are the same."""
    store, grounds = engine.store, known.grounds
    mark, is_contested = store.standing(list(grounds.names), known.version_id, now)
    if is_contested:
        return False
    if mark is None or mark != grounds.mark:  # entries may have come or gone
        if not may_search or engine.sheet_written_at(request.key.owner.namespace) != grounds.sheet:
            return False
        if grounds.groups and store.has_backlog(groups.BACKLOG):
            return False
        if not all(probe.finds_the_same(store, now) for probe in grounds.probes):
            return False
        # An entry of its own may have come between the exact lookup and the mark.
        if mark and engine.exact(request.key, earlier=request.earlier).reason == NO_ENTRY:
            grounds.mark = mark
    return not grounds.groups or grounds.has_same_groups(store, now)


def _variant(decision: Decision, profile: Profile) -> object:
    """All that the rules see of a request beside its own key. `profile` is the request's, as it was tightened."""
    request = decision.request
    prompt = request.hinted.whole if request.hinted else request.prompt
    keys = request.key.id, request.key.context, request.earlier and request.earlier.key.id
    said = prompt and digest(repr((prompt._replace(key_of=None), request.traits, request.formats, request.system)))  # type: ignore[arg-type]
    sources = tuple(map(str, request.options.get("sources", ()))), bool(request.options.get("derived_from"))
    flags = request.automatic, request.can_compute, decision.keeps_history, tuple(request.traits)
    return profile, said, keys, sources, flags, request.end_users
