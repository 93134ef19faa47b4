"""Learning which stored answers agree. Each new one is compared with its neighbours', in the background."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import islice, product
from statistics import fmean

from askonce.config.profiles import FAR_THRESHOLD, Profile
from askonce.core import budget
from askonce.core.entry import Entry
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.engine.engine import UNEARNED, Engine
from askonce.engine.semantic import Search
from askonce.reading.question import read
from askonce.review.agreement import AGREES, SURELY, Agreement
from askonce.rules import evidence
from askonce.rules.admit import admit
from askonce.rules.request import Request
from askonce.store.records import Group, IndexData

log = logging.getLogger("askonce")

# The store keeps a backlog under this name. Raise its number, and every answer is compared again.
BACKLOG = "groups/1"
_BATCH = 4
_NEIGHBOURS, _GROUPS_TRIED, _MEMBERS_TRIED = 16, 2, 4
# Two groups are one only if their answers are about as similar across as within.
_ALIKE, _AS_CLOSE = 0.85, 0.1
_WORTH_TRYING, _SUSPICIOUSLY_NEAR = 0.25, 0.7


def wake(engine: Engine) -> None:
    if _can_compare(engine):
        engine.indexer.wake(then=partial(_next_batch, engine))


def catch_up(engine: Engine) -> None:
    """Where there is no time limit, a short backlog is worked off at once, so that load decides no outcome."""
    if not (_can_compare(engine) and engine.store.has_backlog(BACKLOG)):
        return
    try:
        if budget.is_applied() or not _next_batch(engine, only_if_last=True):
            wake(engine)
    except ModelUnavailableError:
        pass
    except AskonceError as error:
        log.warning("askonce: some answers have not been compared yet: %s", error)


def _can_compare(engine: Engine) -> bool:
    return bool(engine.models.embedder.name and engine.models.verifier.name) and not engine.mode.recording


def _next_batch(engine: Engine, only_if_last: bool = False) -> bool:
    """False if there was none."""
    with engine.indexer.turn:
        backlog = engine.store.backlog(BACKLOG, _BATCH, engine.clock()) if engine.store.is_present() else None
        if backlog is None or (only_if_last and len(backlog.entries) == _BATCH):
            return False
        for revision, entry in backlog.entries.items():
            _place(engine, revision, entry)
        engine.store.add_index_data(
            BACKLOG, dict.fromkeys([*backlog.entries, *backlog.damaged], IndexData()), backlog.through
        )
    return True


def _place(engine: Engine, revision: int, entry: Entry) -> None:
    if entry.exact_only or entry.freshness != "fresh" or entry.marked_wrong or entry.is_vouched:
        return
    if why := evidence.weakness(entry):
        engine.store.count(entry.owner, UNEARNED + why)
        return
    key = next(iter(entry.key.aliases), entry.key)
    profile = _profile_for(engine, key.prompt)
    search = Search(engine, admit(Request(key, profile), engine.settings), key, profile)
    near = [] if search.asked.material and not search.asked.template else list(islice(search.near(), _NEIGHBOURS))
    groups = engine.store.groups_of([each.version_id for each, _ in near], engine.clock()) if near else {}
    language = search.asked.language
    embedder = engine.models.embedder_for(language).get(0)
    by_group: defaultdict[Group | str, list[Entry]] = defaultdict(list)
    for other, _ in sorted(near, key=lambda each: -embedder.cosine(entry.response, each[0].response)):
        if other.freshness == "fresh" and not (other.marked_wrong or evidence.weakness(other)):
            by_group[groups.get(other.version_id, other.version_id)].append(other)

    def closeness(ours: Sequence[Entry], theirs: Sequence[Entry]) -> float:
        pairs = product(ours[:_MEMBERS_TRIED], theirs[:_MEMBERS_TRIED])
        return fmean(embedder.cosine(one.response, other.response) for one, other in pairs if one is not other)

    def are_one(ours: Sequence[Entry], theirs: Sequence[Entry]) -> bool:
        """An answer that covers two matters agrees with both, and one wrong merge spoils every hit of both."""
        within = [closeness(each, each) for each in (ours, theirs) if len(each) > 1]
        if within and closeness(ours, theirs) < min(*within, _ALIKE) - _AS_CLOSE:
            return False
        return all(_compare(engine, each, ours, language).score >= SURELY for each in theirs[:2])

    agreeing: list[Entry] = []
    conflicting: list[Entry] = []
    ranked = sorted(by_group.values(), key=lambda each: -closeness([entry], each))[:_GROUPS_TRIED]
    for members in ranked:
        if closeness([entry], members) < closeness([entry], ranked[0]) - _WORTH_TRYING:
            break
        verdict = _compare(engine, entry, members, language)
        needed = SURELY if agreeing or len(members) == 1 else AGREES
        if verdict.score >= needed and (not agreeing or are_one(agreeing, members)):
            agreeing += [each for each in members if each.response not in verdict.conflicting]
            conflicting += [each for each in members if each.response in verdict.conflicting]
    if agreeing:
        engine.store.join_group(revision, *([each.version_id for each in side] for side in (agreeing, conflicting)))
    if near and not any(each.version_id in groups for each in agreeing):
        # A question in the midst of a group got an answer that no group has. The group's may have changed.
        (nearest, cosine), group = near[0], groups.get(near[0][0].version_id)
        if group and not group.strikes and cosine >= _SUSPICIOUSLY_NEAR and nearest.created_at <= entry.created_at:
            engine.store.set_strikes(nearest.version_id, 1)


def _compare(engine: Engine, entry: Entry, members: Sequence[Entry], language: str | None) -> Agreement:
    return engine.judge.compare(entry.response, [each.response for each in members], language)


def _profile_for(engine: Engine, prompt: str) -> Profile:
    """One that reads the prompt as its lookups do."""
    templates = (each.template for each in engine.settings.profiles.values() if each.template)
    template = next((each for each in templates if read(prompt, each).template), None)
    multilingual = engine.models.multilingual_embedder.loaded is not None
    return Profile("", threshold=FAR_THRESHOLD, template=template, multilingual=multilingual)
