"""Serving a question because its nearest stored neighbours all got the same answer."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from askonce.config.profiles import Profile
from askonce.core.entry import Entry
from askonce.core.results import Lookup
from askonce.engine.semantic import Search, refused
from askonce.review.agreement import is_informative
from askonce.rules.case import Reason

# So many neighbours are tried for one whose prompt passes the guards, as long as they agree.
_POOL, _MAX_VERIFIED = 12, 3
_MAX_CANDIDATES = 64
_CONFIDENCE_IF_VOUCHED = 0.05  # neighbours vouch for the topic, so the verifier need only not be sure of a difference
_FINAL = (Reason.REJECTED, Reason.VERIFY)  # refusals of the answer itself
_ANOTHER_FORM = 0.999  # all forms of a prompt have one vector


def by_consensus(search: Search) -> Lookup:
    engine, profile = search.engine, search.profile
    near: list[tuple[Entry, float]] = []

    def pairwise(narrowed: Profile) -> Lookup:
        found = search.under(narrowed).by_meaning()
        found.neighbour_answers = tuple(
            entry.response for entry, _ in near if found.entry and entry.id != found.entry.id
        )
        return found

    asked, needed = search.asked, profile.neighbours
    if asked.form_only or asked.parts.code or (profile.max_edit and asked.is_document):
        return pairwise(profile.pairwise())
    voting = (
        (entry, asked.similarity(cosine))
        for entry, cosine in islice(search.near(), _MAX_CANDIDATES)
        if entry.freshness == "fresh" and is_informative(entry.response)
    )
    near = list(islice(voting, max(_POOL, needed)))
    if approved := search.approved(near):
        return approved
    answers = [entry.response for entry, _ in near[:needed]]

    # Without a consensus, a close rewording is still served; amid disagreement, only a change of form.
    if answers and len(engine.judge.agreeing_group(answers[0], answers[1:])) < len(answers):
        if near[0][1] >= _ANOTHER_FORM:
            return pairwise(replace(profile, threshold=max(_ANOTHER_FORM, profile.threshold or 0)))
        return refused(*near[0], Reason.AGREEMENT.check(False, "its nearest neighbours have different answers"))
    agreed = _among_agreeing(search, near, answers) if len(answers) == needed else None
    if agreed is not None and (agreed.hit or agreed.refused_by in _FINAL):
        return agreed
    found = pairwise(profile.pairwise())
    if found.hit or found.refused:
        return found
    return Lookup(False, f"fewer than {needed} similar prompts agree on an answer") if agreed is None else agreed


def _among_agreeing(search: Search, near: Sequence[tuple[Entry, float]], answers: Sequence[str]) -> Lookup | None:
    """The nearest that may answer this prompt, or else the first refusal."""
    refusal, verified = None, 0
    vouched = search.under(replace(search.profile, confidence=_CONFIDENCE_IF_VOUCHED))
    for entry, similarity in near:
        if verified == _MAX_VERIFIED or not search.engine.judge.agrees_with_any(entry.response, answers):
            break
        if (objection := search.unfit(entry)) is None:
            compared = vouched.judge(entry)
            verified += compared.score is not None
            last = search.remembered_verdict(entry, compared)
            last = last or (search.last_word(entry, compared) if compared.decisive.passed else compared.decisive)
            objection = None if last.passed else last
        if objection is None:
            reason = f"its {len(answers)} nearest neighbours agree on this answer (similarity {similarity:.3f})"
            others = tuple(each.response for each, _ in near if each is not entry)
            return Lookup(True, reason, "semantic", entry, similarity, entry.response, neighbour_answers=others)
        if objection.name in _FINAL:  # the agreeing neighbours hold the same answer
            return refused(entry, similarity, objection)
        if refusal is None:
            refusal = refused(entry, similarity, objection)
    return refusal
