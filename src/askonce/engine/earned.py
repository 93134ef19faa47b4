"""Serving a question that lies well inside a group of questions whose answers agree."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from askonce.config.profiles import FAR_THRESHOLD, Profile
from askonce.core.entry import Entry
from askonce.core.results import Lookup
from askonce.engine import groups
from askonce.engine.engine import UNEARNED
from askonce.engine.semantic import Search, refused
from askonce.rules import evidence, serve
from askonce.rules.case import Reason

NEIGHBOURS, _MOST_WITNESSES, _READ_LENGTH = 16, 4, 4000
_FINAL = (Reason.REJECTED, Reason.VERIFY)
_UNSURE = 0.5


def from_group(search: Search) -> Lookup | None:
    """A hit, or a refusal by a check. None if the evidence does not reach that far."""
    found, why_not = _from_nearest_group(search)
    if not found:
        search.engine.store.count(search.key.owner, UNEARNED + why_not)
    return found


def _from_nearest_group(search: Search) -> tuple[Lookup | None, str]:
    """The outcome comes with the reason that is counted unless it is a hit."""
    engine, profile = search.engine, search.profile
    if not profile.neighbours:
        return None, f"the profile {profile.name} rules it out"
    if not may_earn(search):
        return None, "it is a task, or offers tools"
    if not (engine.store.has_backlog(groups.BACKLOG) or search.may_be_grouped(evidence.INSIDE)):
        search.grounds.lasting = False
        return None, evidence.NO_GROUP
    if not (near := list(islice(search.nearest(FAR_THRESHOLD), NEIGHBOURS))):
        return None, evidence.NO_GROUP
    # A floor that was given bounds what is served, and not what stands in the way.
    if profile.floor > FAR_THRESHOLD and near[0][1] < profile.floor:
        return None, "a given threshold rules it out"
    if len(ids := [id for id, _ in near]) > 1:
        groups.catch_up(engine, ids)
    found = engine.store.groups_of(ids, engine.clock())
    search.grounds.groups |= {id: found.get(id) for id in ids}
    near = [each for each in near if each[0] not in found or found[each[0]].size]  # a retired group is in nobody's way
    if not (near and (group := found.get(near[0][0]))):
        return None, evidence.NO_GROUP
    inside = [(id, cosine) for id, cosine in near if found.get(id) == group]
    if group.size < profile.neighbours or len(inside) < 2:
        return None, evidence.TOO_FEW
    outside = next((cosine for id, cosine in near if found.get(id) != group), FAR_THRESHOLD)
    if (lead := clear_lead(profile, [cosine for _, cosine in inside], outside)) is None:
        return None, evidence.UNCLEAR
    members = [(entry, cosine) for id, cosine in inside if (entry := search.read_entry(id))]
    outcome = among(search, members, f"it lies among {group.size} questions whose answers agree", lead)
    return replace(outcome, group_size=group.size) if outcome else outcome, evidence.OBJECTED


def may_earn(search: Search) -> bool:
    asked = search.asked
    is_task = asked.form_only or (asked.material and not asked.template) or search.decision.offers_tools
    return bool(search.profile.neighbours) and not is_task


def clear_lead(profile: Profile, inside: Sequence[float], outside: float) -> float | None:
    """None unless the question lies well inside the group, and clear of all else."""
    lead, needed = evidence.lead(inside, outside), evidence.LEAD_IF_CLOSED if profile.is_closed else evidence.LEAD
    return lead if lead is not None and lead >= needed else None


def among(
    search: Search,
    near: list[tuple[Entry, float]],
    grounds: str,
    lead: float,
    choose: Callable[[Sequence[Entry], str], list[Entry]] = evidence.portable,
) -> Lookup | None:
    """A member whose answer is portable must ask the same, and no member may be a look-alike."""
    objections = {entry.id: search.unfit(entry) for entry, _ in near}
    for entry, cosine in near:
        if (objection := objections[entry.id]) and objection.name in _FINAL:
            return refused(entry, cosine, objection)
    near = [each for each in near if not objections[each[0].id]]
    portable, miss = choose([entry for entry, _ in near], search.asked.text), None
    said = "\n".join(f"{entry.question[:_READ_LENGTH]}\n{entry.response[:_READ_LENGTH]}" for entry, _ in near)
    cases = {entry.id: replace(search.case(entry, cosine), group=said) for entry, cosine in near}
    for entry, cosine in near:
        if action := serve.other_action(cases[entry.id]):
            return refused(entry, cosine, Reason.OPERATOR_KEY.unless(action))
    tried = [each for each in near if each[0] in portable or cases[each[0].id].pair.is_small_edit]
    for entry, cosine in tried[:_MOST_WITNESSES]:
        outcome = search.judge(entry, cosine, group=said)
        if outcome.decisive.passed and entry not in portable:
            continue
        last = search.remembered_verdict(entry, outcome)
        last = last or (search.last_word(entry, outcome) if outcome.decisive.passed else outcome.decisive)
        if last.passed and entry in portable:
            reason = f"{grounds} ({near[0][1]:.3f} from the nearest, and {lead:.2f} clear of any other); {last}"
            others = tuple(each.response for each, _ in near if each is not entry)
            return Lookup(True, reason, "semantic", entry, near[0][1], entry.response, neighbour_answers=others)
        miss = refused(entry, cosine, last) if miss is None and not last.passed else miss
        is_look_alike = cases[entry.id].pair.is_small_edit and (outcome.score or 0) < _UNSURE
        if is_look_alike or last.name in _FINAL or (last.name == Reason.OPERATOR_KEY and outcome.score is None):
            break
    return miss
