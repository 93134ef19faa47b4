"""Serving a question because its nearest stored neighbours all got the same answer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from askonce.config.profiles import Profile
from askonce.core.entry import Entry
from askonce.core.keys import Key
from askonce.core.results import Check, Lookup
from askonce.engine import semantic
from askonce.engine.demands import Demands
from askonce.engine.engine import Engine
from askonce.matching.agreement import is_informative

# So many agreeing neighbours are tried for one whose prompt passes the guards.
_POOL = 12
_MAX_CANDIDATES = 64
_ANOTHER_FORM = 0.999  # all forms of a prompt have one vector


def by_consensus(engine: Engine, key: Key, profile: Profile, sources: Sequence[str], demands: Demands) -> Lookup:
    search = semantic.Search(engine, key, profile, sources, demands)
    if (
        search.excluded
        or search.asked.form_only
        or search.asked.has_code
        or (profile.max_edit and search.asked.is_document)
    ):
        return semantic.Search(engine, key, profile.pairwise(), sources, demands).by_meaning()
    agreeing: list[tuple[Entry, float]] = []
    refusal: Lookup | None = None
    dissent = False
    for entry, cosine in islice(search.near(), _MAX_CANDIDATES):
        if entry.freshness != "fresh" or not is_informative(entry.response):
            continue
        answers = [each.response for each, _ in agreeing[: profile.neighbours]]
        if dissent := bool(answers) and not engine.judge.agrees_with_any(entry.response, answers):
            break
        agreeing.append((entry, search.asked.similarity(cosine)))
        if len(agreeing) < profile.neighbours:
            continue
        # Once there are enough, each is tried in turn; after that, each newcomer.
        for candidate, similarity in agreeing if len(agreeing) == profile.neighbours else agreeing[-1:]:
            objection = search.unfit(candidate) or _guarded(search, candidate)
            if objection is None:
                reason = f"its {len(agreeing)} nearest neighbours agree on this answer (similarity {similarity:.3f})"
                witnesses = tuple(each.response for each, _ in agreeing if each is not candidate)
                return Lookup(True, reason, "semantic", candidate, similarity, candidate.response, witnesses=witnesses)
            if objection.name == "rejected":  # its fellows would only say the same in other words
                return semantic.refused(candidate, similarity, objection)
            if refusal is None:
                refusal = semantic.refused(candidate, similarity, objection)
        if len(agreeing) >= max(_POOL, profile.neighbours):
            break

    # Without a consensus, a close rewording is still served; amid disagreement, only a change of form.
    disputed = dissent and len(agreeing) < profile.neighbours
    if disputed and agreeing[0][1] < _ANOTHER_FORM:
        return semantic.refused(
            *agreeing[0], Check("agreement", False, "its nearest neighbours have different answers")
        )
    alone = replace(profile, threshold=max(_ANOTHER_FORM, profile.threshold or 0)) if disputed else profile.pairwise()
    found = semantic.Search(engine, key, alone, sources, demands).by_meaning()
    if found.hit or found.refused:
        return found
    return (
        refusal
        if refusal is not None
        else Lookup(False, f"fewer than {profile.neighbours} similar prompts agree on an answer")
    )


def _guarded(search: semantic.Search, entry: Entry) -> Check | None:
    checks = search.engine.matcher.particulars(search.read(entry.prompt), search.asked, search.profile)
    return next((check for check in checks if not check.passed), None)
