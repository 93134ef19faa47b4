"""Serving the rows of a sheet that a person has vouched for to every caller of its namespace.

The rows have an owner that no caller can be, so none of them can write, tag or delete one.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from askonce.config.profiles import FAR_THRESHOLD, Profile
from askonce.core.entry import VOUCHER, Entry
from askonce.core.keys import Key, Owner, hash_key
from askonce.core.results import Lookup
from askonce.engine import earned, rejections, rewordings, semantic
from askonce.engine.engine import Engine
from askonce.reading import layout
from askonce.rules.admit import Decision

ANY_MODEL = "*"
_REASON = "a person vouched for this answer"


def has_say(engine: Engine, key: Key, own: Entry | None) -> bool:
    """Whether a row may answer before the caller's `own` entry. A newer one yields only to its very question."""
    if (written := engine.sheet_written_at(key.owner.namespace)) is None:
        return False
    return own is None or own.created_at <= written or _row(engine, _keys(key, key.prompt)) is not None


def very_question(engine: Engine, decision: Decision) -> Lookup | None:
    keys = _keys(decision.request.key, decision.reading.asked)
    row = _row(engine, keys)
    if not row or engine.withheld(row, decision.directives) or _standing(engine, decision, keys).refusal(row):
        return None
    return Lookup(True, f"exact match; {_REASON}", "exact", row, 1.0, row.response)


def by_meaning(engine: Engine, decision: Decision, profile: Profile, grounds: rewordings.Grounds) -> Lookup | None:
    """A hit, or a refusal by a check. None if no row is near enough."""
    keys = _keys(decision.request.key, decision.reading.asked)
    standing, rows, miss = _standing(engine, decision, keys), dict[str, tuple[Entry, float]](), None
    for key in keys:  # for one question, the row of the request's own model stands
        search = semantic.Search(engine, decision, key, profile, grounds)
        search.standing = standing
        if not (near := list(islice(search.near(min(FAR_THRESHOLD, search.threshold)), earned.NEIGHBOURS))):
            continue
        rows = {row.prompt: (row, cosine) for row, cosine in near} | rows
        if (found := search.by_meaning()).hit:
            return replace(found, reason=f"{_REASON}; {found.reason}")
        miss = found if miss is None and found.refused else miss
    if not (rows and earned.may_earn(search)):
        return miss
    near = sorted(rows.values(), key=lambda each: -each[1])
    inside = [each for each in near if each[0].response == near[0][0].response]
    outside = next((each[1] for each in near if each not in inside), FAR_THRESHOLD)
    # The group is settled, so its nearest row speaks for it, and any of its rows may be served.
    if (lead := earned.clear_lead(profile, [near[0][1]], outside)) is None:
        return miss
    far = earned.among(search, inside, _REASON, lead, lambda rows, _: list(rows))
    return miss if far is None else far


def reject_for_library(engine: Engine, row: Entry, prompt: str) -> None:
    row, shared = (
        replace(row, principal=""),
        rejections.shared_names(row.namespace, [prompt, layout.split_user(prompt).question]),
    )
    engine.store.reject(rejections.owners_names(row.owner, shared), row)


def _keys(key: Key, question: str) -> list[Key]:
    owner = Owner(key.owner.namespace, VOUCHER)
    return [hash_key(owner, model, question.strip(), "{}") for model in dict.fromkeys((key.model, ANY_MODEL))]


def _row(engine: Engine, keys: list[Key]) -> Entry | None:
    rows = (engine.store.read(key.id, engine.clock()) for key in keys)
    return next((row for row in rows if row and row.freshness == "fresh"), None)


def _standing(engine: Engine, decision: Decision, keys: list[Key]) -> rejections.Standing:
    """The caller's own rejections and verdicts count for it alone, and the operator's for all."""
    return rejections.Standing(engine, [decision.request.key, *keys])
