"""Answers that could have been served and were computed afresh instead, and what comes of comparing the two."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from askonce.core.keys import Key
from askonce.core.results import Trial
from askonce.engine import rejections, reviews, semantic
from askonce.engine.engine import Engine
from askonce.ledger import accounts
from askonce.ledger.accounts import Bill

_RETIRE_FLOOR, _RETIRE_CANDIDATES = 0.3, 400


def conclude(engine: Engine, key: Key, trial: Trial, fresh: str, tags: Sequence[str], began: float) -> None:
    entry = trial.served.entry
    assert entry is not None
    # Neighbours that agree with the served answer can vouch for it in other words.
    agreed = engine.judge.agrees_with_any(
        fresh, engine.judge.circle(entry.response, trial.served.witnesses), lenient=True
    )
    if agreed is None:
        engine.store.count(key.owner, "unjudged")
        return
    if not agreed:
        reviews.record(engine, key, trial.served, tags, trial.purpose, fresh, began)
    if trial.purpose == "shadow":
        credit = accounts.for_hit(Bill.unpack(entry.bill), "shadow", 0) if entry.bill else {}
        counted = {f"shadow_{trial.served.kind}_hits": 1, f"shadow_{trial.served.kind}_wrong": int(not agreed)}
        engine.store.count_all(key.owner, counted | {"saved_shadow": credit.get("saved_shadow", 0)})
        return

    # Only audits are a fair sample of the hits; the others were picked for being in doubt.
    sample = "audits" if trial.purpose == "audit" else "checks"
    engine.store.count_all(key.owner, {sample: 1, f"{sample}_wrong": int(not agreed)})
    if not agreed:
        rejections.reject(engine, entry, key.prompt)
    if trial.purpose != "probation":
        engine.lessons.weigh(key.owner.namespace, trial.profile, agreed)
    if engine.lessons.settle_doubt(entry, trial.doubt, agreed):
        _retire(engine, key, trial, entry.response)


def _retire(engine: Engine, key: Key, trial: Trial, answer: str) -> None:
    """The model no longer gives this answer. Its entries still answer their own prompts, and no others."""
    profile = replace(engine.settings.profiles[trial.profile], threshold=_RETIRE_FLOOR, affirm=False)
    near = islice(semantic.Search(engine, key, profile).near(), _RETIRE_CANDIDATES)
    engine.store.restrict([entry.id for entry, _ in near if engine.judge.agree(answer, entry.response)])
