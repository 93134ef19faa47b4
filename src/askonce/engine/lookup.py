"""Deciding hit or miss: by the exact key, then by meaning."""

from collections.abc import Sequence

from askonce.config.profiles import Profile
from askonce.core.entry import Entry
from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import Key, Owner, Reach
from askonce.core.results import Lookup
from askonce.engine.engine import Engine

_SHORTLIST = 32
NO_ENTRY = "no entry has this key"


def exact(engine: Engine, key: Key) -> Lookup:
    entry = engine.store.read(key.id, engine.clock())
    if entry is None:
        return Lookup(False, NO_ENTRY)
    if withheld := engine.withheld(entry):
        return Lookup(False, withheld)
    return Lookup(True, f"exact match, {entry.freshness}", "exact", entry, 1.0, entry.response)


def lookup(engine: Engine, key: Key, profile: Profile, sources: Sequence[str] = ()) -> Lookup:
    """`sources` are those the caller's answer depends on: a similar prompt's entry must watch them too."""
    found = exact(engine, key)
    if found.hit or profile.threshold is None:
        return found
    try:
        similar = _by_meaning(engine, key, profile.threshold, sources)
    except ModelUnavailableError as error:
        similar = Lookup(False, f"nothing was compared by meaning: {error}")
    if not similar.hit:
        similar.reason = f"{found.reason}; {similar.reason}"
    return similar


def account(engine: Engine, owner: Owner, found: Lookup) -> Lookup:
    """Count an outcome that is about to reach a caller."""
    if found.hit and found.entry:
        engine.store.record_hit(found.entry, f"{found.kind}_hits", engine.clock())
    else:
        engine.store.count(owner, "misses")
    return found


def _by_meaning(engine: Engine, key: Key, threshold: float, sources: Sequence[str]) -> Lookup:
    embedder, spaces = engine.indexer.embedder(engine.settings.model_wait)
    complete = engine.indexer.catch_up([spaces.prompts])
    now, reach, refusal = engine.clock(), Reach(*key.owner), None
    vector = embedder.embed(key.prompt)
    for id, similarity in engine.store.nearest(
        spaces.prompts.name, vector, reach, key.scope, threshold, _SHORTLIST, now
    ):
        entry = engine.store.read(id, now)
        if entry is None or entry.id == key.id or entry.exact_only:
            continue
        objection = _objection(engine, entry, sources)
        if objection is None:
            reason = f"similar prompt ({similarity:.3f}, threshold {threshold:g})"
            return Lookup(True, reason, "semantic", entry, similarity, entry.response)
        if refusal is None:
            refusal = Lookup(False, f"a similar prompt was not served: {objection}", similarity=similarity)
    if refusal is not None:  # a miss is falsy
        return refusal
    unfinished = "" if complete else " (some entries are still being embedded)"
    return Lookup(False, f"no earlier prompt is similar enough (threshold {threshold:g}){unfinished}")


def _objection(engine: Engine, entry: Entry, sources: Sequence[str]) -> str | None:
    """Why a near entry may not answer for another prompt, if that is so."""
    if entry.freshness != "fresh":
        return "it is stale"
    if sources and (unwatched := set(sources) - {each.source for each in engine.store.fingerprints(entry.id)}):
        return f"it was not made from {min(unwatched)}"
    return engine.source_change(entry)
