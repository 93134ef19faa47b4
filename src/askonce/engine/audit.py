"""Audits: choosing hits by meaning to be computed afresh, and what comes of comparing the two answers."""

from dataclasses import replace
from itertools import islice

from askonce.config.profiles import Profile
from askonce.core.keys import Key
from askonce.core.results import Audit, Lookup
from askonce.engine import rejections, reviews, semantic
from askonce.engine.engine import Engine
from askonce.ledger import accounts
from askonce.ledger.accounts import Bill
from askonce.reading.variables import Variables
from askonce.rules.admit import admit
from askonce.rules.request import Request

HELD_BACK = "a hit by meaning was held back, to be compared with a new answer"
_RESTRICT_FLOOR, _RESTRICT_CANDIDATES = 0.3, 400


def select(engine: Engine, key: Key, hit: Lookup, profile: Profile, withheld: float, may_audit: bool) -> Lookup:
    """The hit, or a miss that carries it for comparison. `withheld` is the share that max_error holds back."""
    if doubt := _doubted_entry(engine, key, hit):
        audit, why = Audit("probation", profile.name, hit, doubt), "this answer failed its last audit"
    elif withheld and engine.random.random() < withheld:
        audit, why = Audit("check", profile.name, hit), "audits show more errors than max_error allows"
    elif may_audit and profile.audit_rate and engine.random.random() < profile.audit_rate:
        audit, why = Audit("audit", profile.name, hit), "it was drawn for an audit"
    else:
        return hit
    reason = f"a hit by meaning was held back, since {why}"
    return Lookup(False, reason, similarity=hit.similarity, audit=audit, cause=HELD_BACK)


def conclude(engine: Engine, request: Request, audit: Audit, fresh: str, began: float) -> None:
    key, entry = request.key, audit.served.entry
    assert entry is not None
    if request.hinted and request.hinted.variables:
        fresh = Variables(request.hinted.variables).mask(fresh)
    # Neighbours' answers that agree with the served one are other wordings of it.
    agreed = engine.judge.agrees_with_any(
        fresh, engine.judge.agreeing_group(entry.response, audit.served.neighbour_answers), lenient=True
    )
    if agreed is None:
        engine.store.count(key.owner, "unjudged")
        return
    if not agreed and engine.settings.history:
        reviews.record(engine, request, audit.served, began, audit.purpose, fresh)
    if audit.purpose == "shadow":
        credit = accounts.for_hit(Bill.unpack(entry.bill), "shadow", 0) if entry.bill else {}
        counted = {f"shadow_{audit.served.kind}_hits": 1, f"shadow_{audit.served.kind}_wrong": int(not agreed)}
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
        engine.error_rates.record(key.owner.namespace, audit.profile, agreed)
    if engine.error_rates.update_doubt(entry, audit.doubt, agreed):
        _restrict_to_exact(engine, key, audit, entry.response)


def _restrict_to_exact(engine: Engine, key: Key, audit: Audit, answer: str) -> None:
    """The model no longer gives this answer. Its entries still answer their own prompts, and no others."""
    profile = replace(engine.settings.profiles[audit.profile], threshold=_RESTRICT_FLOOR)
    search = semantic.Search(engine, admit(Request(key, profile), engine.settings), key, profile)
    near = islice(search.near(), _RESTRICT_CANDIDATES)
    engine.store.mark_exact_only([each.version_id for each, _ in near if engine.judge.agree(answer, each.response)])


def _doubted_entry(engine: Engine, key: Key, hit: Lookup) -> str | None:
    for id in engine.error_rates.doubted(key.owner.namespace, key.scope):
        entry = engine.read(id)
        if entry and engine.judge.agree(entry.response, hit.response or ""):
            return id
    return None
