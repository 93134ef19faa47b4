"""Audits: choosing hits by meaning to be computed afresh, and what comes of comparing the two answers."""

from typing import Literal

from askonce.config.profiles import Profile
from askonce.core.entry import Entry
from askonce.core.keys import Key
from askonce.core.results import Audit, Lookup
from askonce.engine import rejections, reviews
from askonce.engine.engine import UNEARNED, Engine
from askonce.ledger import accounts
from askonce.ledger.accounts import Bill
from askonce.reading.request import Reading
from askonce.reading.variables import Variables
from askonce.rules import evidence
from askonce.rules.request import Request

HELD_BACK = "a hit by meaning was held back, to be compared with a new answer"
# Of earned hits, at least this share is audited. For a young group it is 1 in the square of its size.
_EARNED_RATE = 0.02
# An answer that this many fresh ones in a row disagree with has changed.
_STRIKES = 3


def has_strikes(engine: Engine, entry: Entry) -> bool:
    return any(group.strikes for group in engine.store.groups_of([entry.version_id], engine.clock()).values())


def select(
    engine: Engine, key: Key, hit: Lookup, profile: Profile, withheld: float, may_audit: bool, struck: bool = False
) -> Lookup:
    """The hit, or a miss that carries it for comparison. `withheld` is the share that max_error holds back."""
    assert hit.entry
    rate = profile.audit_rate or 0.0
    purpose: Literal["audit", "check", "probation"] = "check"
    if hit.group_size and profile.audit_rate != 0:
        rate = max(rate, _EARNED_RATE, hit.group_size**-2)
    if struck:
        purpose, why = "probation", "a newer answer disagreed with this one"
    elif hit.group_size and key.scope in engine.error_rates.stopped(key.owner.namespace):
        why = evidence.UNRELIABLE
    elif withheld and engine.random.random() < withheld:
        why = "audits show more errors than max_error allows"
    elif may_audit and rate and engine.random.random() < rate:
        purpose, why = "audit", "it was drawn for an audit"
    else:
        return hit
    if rejections.Standing(engine, [key]).approves(hit.entry):  # a fresh answer would take the place of a person's word
        return hit
    if why == evidence.UNRELIABLE:
        engine.store.count(key.owner, UNEARNED + why)
    reason, audit = f"a hit by meaning was held back, since {why}", Audit(purpose, profile.name, hit, key.scope)
    return Lookup(False, reason, similarity=hit.similarity, audit=audit, cause=HELD_BACK)


def conclude(engine: Engine, request: Request, audit: Audit, fresh: str, began: float) -> None:
    key, served, entry = request.key, audit.served, audit.served.entry
    assert entry is not None
    if request.hinted and request.hinted.variables:
        fresh = Variables(request.hinted.variables).mask(fresh)
    agreed = engine.judge.compare(fresh, [entry.response, *served.neighbour_answers], served.language).agrees
    if agreed is None:
        engine.store.count(key.owner, "unjudged")
        return
    if not agreed and engine.settings.history:
        turns = Reading(key, request.prompt).around.turns
        reviews.record(engine, request, turns, served, began, audit.purpose, fresh)
    if audit.purpose == "shadow":
        credit = accounts.for_hit(Bill.unpack(entry.bill), "shadow", 0) if entry.bill else {}
        counted = {f"shadow_{served.kind}_hits": 1, f"shadow_{served.kind}_wrong": int(not agreed)}
        saved = {
            "saved_shadow": credit.get("saved_shadow", 0),
            "shadow_microseconds": credit.get("microseconds_saved", 0),
        }
        engine.store.count_all(key.owner, counted | saved)
        return

    # Only audits are a fair sample of the hits; the others were picked for being in doubt.
    sample = "audits" if audit.purpose == "audit" else "checks"
    engine.store.count_all(key.owner, {sample: 1, f"{sample}_wrong": int(not agreed)})
    if not agreed:
        rejections.reject(engine, entry, key.prompt)
    if audit.purpose != "probation":
        engine.error_rates.record(key.owner.namespace, audit.profile, audit.scope * bool(served.group_size), agreed)
    group = engine.store.groups_of([entry.version_id], engine.clock()).get(entry.version_id)
    # A strike that came after the hit was held back is for this very answer, which is compared in the background too.
    before = group.strikes if group and audit.purpose == "probation" else 0
    if group and not agreed and before + 1 >= _STRIKES:
        # The model no longer gives this answer. Its entries still answer their own prompts, and no others.
        engine.store.mark_exact_only(engine.store.members(group.number))
    elif before or not agreed:
        engine.store.set_strikes(entry.version_id, 0 if agreed else before + 1)
