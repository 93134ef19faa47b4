"""Putting one stored answer into the group of those that agree with it."""

from collections.abc import Mapping, Sequence
from itertools import combinations, islice, product
from statistics import fmean

from askonce.config.profiles import FAR_THRESHOLD, Profile
from askonce.core.entry import Entry
from askonce.engine.engine import UNEARNED, Engine
from askonce.engine.semantic import Search
from askonce.reading.question import read
from askonce.review.agreement import SURELY, Agreement
from askonce.rules import evidence
from askonce.rules.admit import admit
from askonce.rules.request import Request
from askonce.store.records import Group

# These bound the work on an answer, however many entries are near it and however large their groups are.
_NEIGHBOURS, _GROUPS_TRIED, _CORE = 16, 3, 5
_SAME_WORDING, _SLACK_TO_JOIN, _SLACK_TO_MERGE = 0.88, 0.11, 0.12
# Two groups with one answer stand in each other's way, so merging them asks for less than full agreement.
_TO_MERGE, _WORTH_TRYING, _SUSPICIOUSLY_NEAR = 0.35, 0.3, 0.7


def place(engine: Engine, revision: int, entry: Entry) -> None:
    """It writes only once all is compared, so it may be cut short and run again."""
    if entry.exact_only or not _stands(entry) or entry.is_vouched:
        return
    if why := evidence.weakness(entry):
        engine.store.count(entry.owner, UNEARNED + why)
        return
    key = next(iter(entry.key.aliases), entry.key)
    profile = _profile_for(engine, key.prompt)
    search = Search(engine, admit(Request(key, profile), engine.settings), key, profile)
    near = [] if search.asked.material and not search.asked.template else list(islice(search.near(), _NEIGHBOURS))
    if not near:
        return
    groups = engine.store.groups_of([each.version_id for each, _ in near], engine.clock())
    found = _Comparison(search, entry)
    for group, nearest in found.worth_trying([each for each, _ in near], groups):
        found.try_group(group, nearest)
    if found.agreeing:
        sides = ([each.version_id for each in side] for side in (found.agreeing, found.leaving))
        engine.store.join_group(revision, *sides)
    # A question in the midst of a group got an answer that no group has. The group's may have changed.
    (nearest, cosine), group = near[0], groups.get(near[0][0].version_id)
    is_older = nearest.created_at <= entry.created_at and nearest not in found.agreeing
    if group and not (found.joined or group.strikes) and cosine >= _SUSPICIOUSLY_NEAR and is_older:
        engine.store.set_strikes(nearest.version_id, 1)


class _Comparison:
    """Which of its neighbours an answer agrees with, and which of them must leave their groups for it."""

    def __init__(self, search: Search, entry: Entry) -> None:
        self._search, self._engine, self._entry = search, search.engine, entry
        self._embedder = search.engine.models.embedder_for(search.asked.language).get(0)
        self.agreeing: list[Entry] = []
        self.leaving: list[Entry] = []
        self.joined = False  # a group of several

    def worth_trying(self, near: Sequence[Entry], groups: Mapping[str, Group]) -> list[tuple[Group | None, Entry]]:
        """The groups and lone entries whose answers are most like this one, each with its closest member."""
        by_group: dict[Group | str, Entry] = {}
        for other in self._closest_first(near):
            its = groups.get(other.version_id, other.version_id)
            if its not in by_group and _stands(other) and not evidence.weakness(other):
                by_group[its] = other
            if len(by_group) == _GROUPS_TRIED:
                break
        closest = list(by_group.values())
        least = self._cosine(self._entry, closest[0]) - _WORTH_TRYING if closest else 0
        return [(groups.get(each.version_id), each) for each in closest if self._cosine(self._entry, each) > least]

    def try_group(self, group: Group | None, nearest: Entry) -> None:
        """A group is judged by its core. Judged by its nearest members, it would grow from any that it wrongly has."""
        entry, core = self._entry, (group and self._core_of(group)) or [nearest]
        verdict = self._compare(entry, self._closest_first(core))
        fits = len(core) > 1 and verdict.agrees and self._are_alike([entry], core, _SLACK_TO_JOIN)
        if fits or verdict.score >= SURELY:
            if not self.agreeing or self._may_merge(core):
                self.agreeing += [each for each in core if each.response not in verdict.conflicting]
                self.leaving += [each for each in core if each.response in verdict.conflicting]
                self.joined |= len(core) > 1
        elif (
            nearest not in core
            and self._compare(entry, [nearest]).score >= SURELY
            and not self._compare(nearest, core).agrees
        ):
            self.agreeing.append(nearest)
            self.leaving.append(nearest)

    def _may_merge(self, core: Sequence[Entry]) -> bool:
        """An answer that covers two matters agrees with both, which does not make them one."""
        return (
            self._are_alike(self.agreeing, core, _SLACK_TO_MERGE)
            and fmean(self._compare(each, self.agreeing).score for each in core[:2]) >= _TO_MERGE
        )

    def _are_alike(self, ours: Sequence[Entry], theirs: Sequence[Entry], slack: float) -> bool:
        """Whether their answers are about as similar across as within. That catches errors that the judge repeats."""
        across = fmean(self._cosine(*pair) for pair in product(ours, theirs))
        pairs = (pair for side in (ours, theirs) for pair in combinations(side, 2))
        within = [cosine for pair in pairs if (cosine := self._cosine(*pair)) < _SAME_WORDING]
        return bool(self._engine.settings.judge) or not within or across >= fmean(within) - slack

    def _core_of(self, group: Group) -> list[Entry]:
        """The members that are served most, or else the first."""
        members = map(self._search.read_entry, self._engine.store.members(group.number))
        return list(islice((each for each in members if each and _stands(each)), _CORE))

    def _compare(self, one: Entry, others: Sequence[Entry]) -> Agreement:
        return self._engine.judge.compare(one.response, [x.response for x in others], self._search.asked.language)

    def _closest_first(self, others: Sequence[Entry]) -> list[Entry]:
        return sorted(others, key=lambda each: -self._cosine(self._entry, each))

    def _cosine(self, one: Entry, other: Entry) -> float:
        return self._embedder.cosine(one.response, other.response)


def _stands(entry: Entry) -> bool:
    return entry.freshness == "fresh" and not entry.marked_wrong


def _profile_for(engine: Engine, prompt: str) -> Profile:
    """One that reads the prompt as its lookups do."""
    templates = (each.template for each in engine.settings.profiles.values() if each.template)
    template = next((each for each in templates if read(prompt, each).template), None)
    multilingual = engine.models.multilingual_embedder.loaded is not None
    return Profile("", threshold=FAR_THRESHOLD, template=template, multilingual=multilingual)
