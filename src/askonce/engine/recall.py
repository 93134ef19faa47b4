"""Serving a verified rewording again, once the store has shown that a lookup would decide the same."""

from dataclasses import replace

from askonce.config.profiles import Profile
from askonce.core import budget
from askonce.core.keys import Key
from askonce.core.results import Lookup
from askonce.engine import audit, groups
from askonce.engine.engine import NO_ENTRY, Engine
from askonce.engine.rewordings import Grounds, Rewording, state_of
from askonce.rules.admit import Decision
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
    known, entry = None, found.entry
    if entry and grounds.lasting and grounds.watched <= {entry.version_id}:
        grounds.names = list(dict.fromkeys([*grounds.names, *grounds.entries]))
        grounds.is_alone, engine.has_rewordings = _is_alone(engine, decision, grounds), True
        texts = (matched.prompt, matched.params, entry.response, *found.neighbour_answers, review and review.body)
        size = sum(len(each or "") for each in texts)
        known = Rewording(entry.version_id, replace(found, entry=None), matched, profile, grounds, review, size)
    engine.rewordings.put(decision, known)


def at_once(engine: Engine, decision: Decision, may_audit: bool) -> Lookup | None:
    """If no entry has come or gone since, so that not even the exact lookup is needed. It suits an event loop."""
    request = decision.request
    known = engine.rewordings.get(decision) if engine.store.is_local and not decision.directives.no_cache else None
    if not (known and known.grounds.is_alone) or engine.error_rates.level(request.key.owner.namespace, request.profile):
        return None
    return _again(engine, decision, known, request.profile, 0.0, may_audit, may_search=False)


def after_search(
    engine: Engine, decision: Decision, profile: Profile, withheld: float, may_audit: bool
) -> Lookup | None:
    known = engine.rewordings.get(decision)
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
    store, grounds, asked, now = engine.store, known.grounds, decision.directives, engine.clock()
    is_old = now >= grounds.expires - asked.min_fresh or (
        asked.max_age is not None and now - grounds.born > asked.max_age
    )
    if is_old or (profile is not known.profile and profile != known.profile):
        return None
    mark, is_contested = store.standing(grounds.names, known.version_id, now)
    if is_contested or (may_search and engine.sheet_written_at(known.matched.owner.namespace) != grounds.sheet):
        return None
    if mark is None or mark != grounds.mark:
        if not (may_search and _finds_the_same(engine, known, now)):
            return None
        grounds.is_alone = _is_alone(engine, decision, grounds)
        grounds.mark = mark
    if grounds.groups:
        found = store.groups_of(list(grounds.groups), now)
        if grounds.groups != {id: found[id][:2] if id in found else None for id in grounds.groups}:
            return None
    entry = store.read(known.version_id, now)
    if not entry or state_of(entry) != grounds.entries[known.version_id] or engine.withheld(entry, asked):
        return None
    budget.lift()
    was = known.hit  # `replace` would take as long as the read
    hit = Lookup(True, was.reason, was.kind, entry, was.similarity, entry.response, None, None, was.neighbour_answers)
    hit.group_size, hit.language, hit.question = was.group_size, was.language, was.question
    if decision.serves and not entry.is_vouched:
        hit = audit.select(engine, known.matched, hit, profile, withheld, may_audit)
    if hit.hit and known.review:
        store.append_journal(known.review._replace(at=now))
    return hit


def _is_alone(engine: Engine, decision: Decision, grounds: Grounds) -> bool:
    """This is asked anew after the mark was taken, since an entry may have come just before."""
    request = decision.request
    return grounds.sheet is None and engine.exact(request.key, earlier=request.earlier).reason == NO_ENTRY


def _finds_the_same(engine: Engine, known: Rewording, now: float) -> bool:
    """Entries have come or gone. Whether none of them was near enough to have a say."""
    store, grounds = engine.store, known.grounds
    return (
        not (grounds.groups and store.has_backlog(groups.BACKLOG))
        and all(probe.finds_the_same(store, now) for probe in grounds.probes)
        and all((entry := store.read(id, now)) and state_of(entry) == was for id, was in grounds.entries.items())
    )
