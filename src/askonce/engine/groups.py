"""Learning which stored answers agree. Each new one is compared with its neighbours', in the background."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import combinations, islice, product
from statistics import fmean

from askonce.config.profiles import FAR_THRESHOLD, Profile
from askonce.core import budget
from askonce.core.entry import Entry
from askonce.core.errors import AskonceError, ModelUnavailableError
from askonce.engine.engine import UNEARNED, Engine
from askonce.engine.semantic import Search
from askonce.reading.question import read
from askonce.review.agreement import SURELY, Agreement
from askonce.rules import evidence
from askonce.rules.admit import admit
from askonce.rules.request import Request
from askonce.store.records import Group, IndexData

log = logging.getLogger("askonce")

# The store keeps a backlog under this name. Raise its number, and every answer is compared again.
BACKLOG = "groups/1"
_BATCH, _MOST_WAIT_SECONDS, _POLL_SECONDS = 4, 0.1, 0.005
_NEIGHBOURS, _GROUPS_TRIED, _CORE = 16, 3, 5
_SAME_WORDING, _SLACK_TO_JOIN, _SLACK_TO_MERGE = 0.88, 0.11, 0.12
# Two groups with one answer stand in each other's way, so merging them asks for less than full agreement.
_TO_MERGE, _WORTH_TRYING, _SUSPICIOUSLY_NEAR = 0.35, 0.3, 0.7


def wake(engine: Engine) -> None:
    if _can_compare(engine):
        engine.indexer.wake(then=partial(_next_batch, engine))


def catch_up(engine: Engine) -> None:
    """Where there is no time limit, a short backlog is worked off at once, so that load decides no outcome."""
    if not (_can_compare(engine) and engine.store.has_backlog(BACKLOG)):
        return
    try:
        # A user's judge may be slow, or call this very cache.
        if budget.is_applied() or engine.settings.judge or not _next_batch(engine, only_if_last=True):
            wake(engine)
            _wait_briefly(engine)
    except ModelUnavailableError:
        pass
    except AskonceError as error:
        log.warning("askonce: some answers have not been compared yet: %s", error)


def _wait_briefly(engine: Engine) -> None:
    """An answer that is not compared yet stands in its group's way. A lone lookup waits for the last few."""
    if engine.settings.judge or not budget.is_applied():
        return
    if (backlog := engine.store.backlog(BACKLOG, _BATCH, engine.clock())) is None or len(backlog.entries) == _BATCH:
        return
    deadline = time.monotonic() + _MOST_WAIT_SECONDS
    while len(engine.workers.lookups) <= 1 and time.monotonic() < deadline and engine.store.has_backlog(BACKLOG):
        time.sleep(_POLL_SECONDS)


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
    closeness = {its: embedder.cosine(entry.response, members[0].response) for its, members in by_group.items()}

    def compare(one: Entry, others: Sequence[Entry]) -> Agreement:
        return engine.judge.compare(one.response, [each.response for each in others], language)

    def are_alike(ours: Sequence[Entry], theirs: Sequence[Entry], slack: float) -> bool:
        """Whether their answers are about as similar across as within. That catches errors that the judge repeats."""
        across = fmean(embedder.cosine(a.response, b.response) for a, b in product(ours, theirs))
        pairs = (pair for side in (ours, theirs) for pair in combinations(side, 2))
        within = [cosine for a, b in pairs if (cosine := embedder.cosine(a.response, b.response)) < _SAME_WORDING]
        return bool(engine.settings.judge) or not within or across >= fmean(within) - slack

    agreeing: list[Entry] = []
    leaving: list[Entry] = []
    joined = False
    for its in islice((x for x in by_group if closeness[x] > max(closeness.values()) - _WORTH_TRYING), _GROUPS_TRIED):
        # A group is judged by its core. Judged by its nearest members, it would grow from any one that it wrongly has.
        nearest = by_group[its][0]
        core = (isinstance(its, Group) and _core_of(search, its)) or [nearest]
        verdict = compare(entry, sorted(core, key=lambda each: -embedder.cosine(entry.response, each.response)))
        fits = len(core) > 1 and verdict.agrees and are_alike([entry], core, _SLACK_TO_JOIN)
        if not (fits or verdict.score >= SURELY):
            if nearest not in core and compare(entry, [nearest]).score >= SURELY and not compare(nearest, core).agrees:
                agreeing, leaving = [*agreeing, nearest], [*leaving, nearest]
        # An answer that covers two matters agrees with both, which does not make them one.
        elif not agreeing or (
            are_alike(agreeing, core, _SLACK_TO_MERGE)
            and fmean(compare(x, agreeing).score for x in core[:2]) >= _TO_MERGE
        ):
            agreeing += [each for each in core if each.response not in verdict.conflicting]
            leaving += [each for each in core if each.response in verdict.conflicting]
            joined |= len(core) > 1
    if agreeing:
        engine.store.join_group(revision, *([each.version_id for each in side] for side in (agreeing, leaving)))
    if near and not joined:
        # A question in the midst of a group got an answer that no group has. The group's may have changed.
        (nearest, cosine), group = near[0], groups.get(near[0][0].version_id)
        is_older = nearest.created_at <= entry.created_at and nearest not in agreeing
        if group and not group.strikes and cosine >= _SUSPICIOUSLY_NEAR and is_older:
            engine.store.set_strikes(nearest.version_id, 1)


def _core_of(search: Search, group: Group) -> list[Entry]:
    """The members that are served most, or else the first."""
    members = map(search.read_entry, search.engine.store.members(group.number))
    return list(islice((x for x in members if x and x.freshness == "fresh" and not x.marked_wrong), _CORE))


def _profile_for(engine: Engine, prompt: str) -> Profile:
    """One that reads the prompt as its lookups do."""
    templates = (each.template for each in engine.settings.profiles.values() if each.template)
    template = next((each for each in templates if read(prompt, each).template), None)
    multilingual = engine.models.multilingual_embedder.loaded is not None
    return Profile("", threshold=FAR_THRESHOLD, template=template, multilingual=multilingual)
