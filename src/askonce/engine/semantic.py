"""Finding an entry whose prompt asks the same in other words. It fetches what the rules ask for."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from askonce.config.profiles import Profile
from askonce.core import budget, context
from askonce.core.entry import Entry
from askonce.core.errors import ModelUnavailableError
from askonce.core.keys import Key, OwnerFilter, key_id
from askonce.core.results import Check, Lookup
from askonce.engine import rejections
from askonce.engine.engine import Engine
from askonce.engine.rewordings import Grounds, Probe, state_of
from askonce.engine.spaces import foreign_space, group_of, question_point, whole_point
from askonce.reading.question import Question, read
from askonce.reading.request import Surroundings
from askonce.rules import surroundings
from askonce.rules.admit import Decision, admit
from askonce.rules.case import Asking, Case, Cosine, Embeds, Need, Reason
from askonce.rules.freshness import objection
from askonce.rules.request import Request
from askonce.rules.serve import Outcome, serve
from askonce.store.records import Point

_SHORTLIST = 32
_MAX_CANDIDATES = 256
# A lookup's work is bounded whatever lies near: so many prompts read, and so many put to the verifier.
_MAX_READ, _MAX_READ_LENGTH, _MAX_VERIFIED = 12, 1_000_000, 3
# Few entries are about one piece of code or text, and similarity orders their instructions poorly.
_MAX_VERIFIED_INSTRUCTIONS = 8
# Those that are this much less similar than one are not worth verifying once it is refused.
_MARGIN = 0.1
_APPROVED = Outcome([Reason.REVIEW.check(True, "a reviewer approved that answer for this prompt")])


class Search:
    """A search among the stored prompts that are near one request's question, and filed under one key."""

    def __init__(
        self,
        engine: Engine,
        decision: Decision,
        key: Key,
        profile: Profile,
        grounds: Grounds | None = None,
        around: Surroundings | None = None,
    ) -> None:
        """`around` is given where the key leaves some of the request's surroundings to be compared."""
        self.engine, self.decision, self.key, self._around = engine, decision, key, around
        self.profile, self.grounds = profile.pairwise(), grounds or Grounds()
        self._sources = engine.sources.names(decision.request.options.get("sources", ()))
        self.threshold = self.profile.threshold or 0.0
        self._complete = True
        self.standing = rejections.Standing(engine, [key, decision.request.key])
        self.asked = self.read(key.prompt)
        self._is_whole = bool(self.profile.max_edit) and self.asked.is_document
        self._embedder = engine.models.embedder_for(self.asked.language).get(engine.settings.model_wait)

    def by_meaning(self) -> Lookup:
        if (approved := self._approved()) is not None:
            return approved
        miss, read, length = None, 0, 0
        most_verified = _MAX_VERIFIED_INSTRUCTIONS if self.asked.is_instruction else _MAX_VERIFIED
        doubtful: list[tuple[Outcome, Entry, float]] = []  # refused by nothing that is final
        for entry, cosine in islice(self.near(), _MAX_CANDIDATES):
            similarity = self.asked.similarity(cosine)
            if doubtful and similarity < doubtful[0][2] - _MARGIN:
                break
            last = self.unfit(entry)
            if last is None:
                outcome = self.judge(entry, None if self.asked.is_document else cosine)
                remembered = self.remembered_verdict(entry, outcome)
                last = remembered or outcome.decisive
                if last.passed:
                    return self._lookup(entry, similarity, remembered or self.last_word(entry, outcome))
                read, length = read + 1, length + len(self._stored_text(entry))
                if outcome.score is not None and remembered is None:
                    doubtful.append((outcome, entry, similarity))
            if miss is None:
                miss = refused(entry, similarity, last)
            verified = sum(bool(each.score) for each, _, _ in doubtful)
            if read >= _MAX_READ or length > _MAX_READ_LENGTH or verified >= most_verified:
                break
        if doubtful and self.engine.user_verifier:
            outcome, entry, similarity = max(doubtful, key=lambda each: each[0].score or 0)
            return self._lookup(entry, similarity, self.last_word(entry, outcome))
        return miss if miss is not None else Lookup(False, self._nothing_near())

    def near(self, floor: float | None = None) -> Iterator[tuple[Entry, float]]:
        return ((entry, cosine) for id, cosine in self.nearest(floor) if (entry := self.read_entry(id)))

    def read_entry(self, id: str) -> Entry | None:
        entry = self.engine.store.read(id, self.engine.clock())
        if entry:
            self.grounds.entries[entry.version_id] = state_of(entry)
        return entry if entry and not entry.exact_only else None

    def nearest(self, floor: float | None = None) -> Iterator[tuple[str, float]]:
        """Other prompts' entries from the threshold on, or the floor if given, nearest first, with their cosines."""
        (space, (group, vector)), owners = self._place, OwnerFilter(*self.key.owner)
        floor = self.threshold if floor is None else floor
        least = floor if self._is_whole else self.asked.least_cosine(floor)
        self.grounds.probes.append(found := Probe(space, (vector, owners, group, least, _SHORTLIST), []))
        return (each for each in found.run(self.engine.store, self.engine.clock()) if key_id(each[0]) != self.key.id)

    def may_be_grouped(self, cosine: float) -> bool:
        space, (group, vector) = self._place
        return self.engine.store.may_be_grouped(space, vector, group, cosine)

    @cached_property
    def _place(self) -> tuple[str, Point]:
        """Where it searches, once all that could be found there has its vector."""
        engine, asked, embedder = self.engine, self.asked, self._embedder
        if asked.language:
            space = foreign_space(embedder, asked.template)
        else:
            space = engine.indexer.embedder(engine.settings.model_wait)[1].for_lookup(asked)
        # An edited document is in no group with its original, so it is sought by its whole text.
        point = whole_point(embedder, self.key) if self._is_whole else question_point(embedder, self.key, asked)

        def is_in_group(stored: Key) -> bool:
            keys = self.in_scope(stored)
            return any(self._is_whole or group_of(each, self.read(each.prompt)) == point[0] for each in keys)

        self._complete = engine.indexer.catch_up_for_lookup(space, self.key.owner, is_in_group)
        self.grounds.lasting &= self._complete
        return space.name, point

    def in_scope(self, stored: Key) -> list[Key]:
        return [each for each in (*stored.aliases, stored) if each.scope == self.key.scope]

    def unfit(self, entry: Entry) -> Check | None:
        """What rules an entry out whatever its question says."""
        found = self._unfit(entry)
        # An approval leaves no trace once it is undone.
        self.grounds.lasting &= found is None and not self.standing.has_approvals
        self.grounds.names.update(self.standing.names)
        return found

    def _unfit(self, entry: Entry) -> Check | None:
        if entry.freshness != "fresh":
            return Reason.FRESHNESS.check(False, "it is stale")
        if reason := surroundings.missing_detail(entry, self.decision.reading.whole):
            return Reason.DETAILS.check(False, reason)
        if reason := objection(entry, self.decision.directives):
            return Reason.REQUEST.check(False, reason)
        watched = self.engine.store.fingerprints(entry.version_id) if self._sources else ()
        if unwatched := set(self._sources) - {each.source for each in watched}:
            return Reason.SOURCES.check(False, f"it was not made from {min(unwatched)}")
        if change := self.engine.source_change(entry):
            return Reason.SOURCES.check(False, change)
        if self._around and (
            reason := surroundings.reordered_passages(
                context.unpack(entry.context), self._around.passages, self.key.prompt
            )
        ):
            return Reason.PASSAGES.check(False, reason)
        return self.standing.refusal(entry)

    def judge(self, entry: Entry, cosine: float | None = None, thorough: bool = False, group: str = "") -> Outcome:
        case = self.case(entry, cosine)
        found = _APPROVED if self.standing.approves(entry) else self._run(serve(replace(case, group=group), thorough))
        may_pass = found.decisive.passed or (self.engine.user_verifier and found.score is not None)
        if may_pass and not self._is_one_conversation(entry, case):
            return Outcome([Reason.HISTORY.check(False, "the user said something else earlier"), *found.checks])
        return found

    def case(self, entry: Entry, cosine: float | None = None) -> Case:
        stored, decision = self.read(self._stored_text(entry)), self.decision
        cosine = self._embedder.cosine(stored.embedded, self.asked.embedded) if cosine is None else cosine
        facts = entry.response, entry.created_at, decision.reading, decision.offers_tools
        return Case(stored, self.asked, cosine, *facts, self.profile, self.engine.settings)

    def remembered_verdict(self, entry: Entry, outcome: Outcome) -> Check | None:
        """What the user's `verify` said of this pair before. It has no say where the rules settled the matter."""
        if not (user := self.engine.user_verifier) or outcome.score is None:
            return None
        verdict = user.recall(entry, self.key.prompt)
        self.grounds.lasting &= verdict is not None and verdict.passed
        self.grounds.names.add(user.mark(entry, self.key.prompt, False))
        return verdict

    def last_word(self, entry: Entry, outcome: Outcome) -> Check:
        """A lookup calls this once at most, since the user's `verify` may be slow and dear."""
        user = self.engine.user_verifier
        verdict = user.ask(entry, self.key.prompt) if user and outcome.score is not None else None
        return verdict or outcome.decisive

    def read(self, prompt: str) -> Question:
        budget.check()  # reading holds the interpreter's lock, which the server's event loop needs
        return read(prompt, self.profile.template, self.profile.multilingual and self.engine.models.multilingual)

    def _approved(self) -> Lookup | None:
        """A reviewer's word comes before any nearer entry."""
        for entry, cosine in islice(self.near(self.profile.floor), _SHORTLIST) if self.standing.has_approvals else ():
            if self.standing.approves(entry) and not self.unfit(entry):
                return self._lookup(entry, self.asked.similarity(cosine), self.judge(entry, cosine).decisive)
        return None

    def _run(self, rules: Asking[Outcome]) -> Outcome:
        try:
            need = next(rules)
            while True:
                try:
                    figure = self._measure(need)
                except ModelUnavailableError as error:
                    self.grounds.lasting = False
                    return Outcome([Reason.VERIFIER.check(False, f"only a change of form can match while {error}")])
                need = rules.send(figure)
        except StopIteration as done:
            outcome: Outcome = done.value
            return outcome

    def _measure(self, need: Need) -> float:
        if isinstance(need, Cosine):
            return self._embedder.cosine(*need)
        if isinstance(need, Embeds):
            return self._embedder.represents(need.text)
        model = self.engine.models.verifier_for(self.asked.language)
        return model.get(None if self.engine.settings.model_wait is None else 0).score(*need) if model.name else 0.0

    def _is_one_conversation(self, entry: Entry, case: Case) -> bool:
        """The replies so far were equal, or the entry would not have been found. The user's words may differ."""
        if self._around is None:
            return True
        turns = self.engine.paths.as_served(self._around)
        self.grounds.lasting &= tuple(turns) == self._around.turns
        pairs = surroundings.reworded_turns(context.unpack(entry.context).turns, turns)
        for stored, asked in (map(self.read, each) for each in pairs or ()):
            cosine = self._embedder.cosine(stored.embedded, asked.embedded)
            earlier = replace(case, stored=stored, asked=asked, cosine=cosine)
            if not self._run(serve(earlier)).decisive.passed:
                return False
        return pairs is not None

    def _stored_text(self, entry: Entry) -> str:
        return next((each.prompt for each in entry.key.aliases if each.params == self.key.params), entry.prompt)

    def _lookup(self, entry: Entry, similarity: float, last: Check) -> Lookup:
        if not last.passed:
            return refused(entry, similarity, last)
        reason = f"similar prompt ({similarity:.3f}, threshold {self.threshold:g}); {last}"
        return Lookup(True, reason, "semantic", entry, similarity, entry.response)

    def _nothing_near(self) -> str:
        if self.asked.form_only:
            return f"no earlier prompt differs in form alone, and nothing else can match, since {self.asked.form_only}"
        about = " about the same code or text" if self.asked.material else ""
        unfinished = "" if self._complete else " (some entries are still being embedded)"
        return f"no earlier prompt{about} is similar enough (threshold {self.threshold:g}){unfinished}"


def searches(engine: Engine, decision: Decision, profile: Profile, grounds: Grounds | None = None) -> Iterator[Search]:
    """Everywhere that a request's answer may be filed, the closest surroundings first."""
    reading, key = decision.reading, decision.request.key
    if (reading.filed_as.params, reading.filed_as.prompt) != (key.params, key.prompt):
        yield Search(engine, decision, reading.filed_as, profile, grounds, reading.around)
    yield Search(engine, decision, key, profile, grounds)


def refused(entry: Entry, similarity: float, check: Check) -> Lookup:
    reason = f"a similar prompt ({similarity:.3f}) was refused; {check}"
    return Lookup(False, reason, similarity=similarity, refused_by=check.name, refused=entry)


def reusable(engine: Engine, entry: Entry, prompt: str, profile: Profile) -> bool:
    """Whether a lookup of this prompt, under the entry's model and params, could be served the entry."""
    if prompt == entry.prompt:
        return entry.freshness == "fresh"
    if profile.threshold is None or (search := for_entry(engine, entry, prompt, profile)) is None:
        return False
    outcome = search.judge(entry)
    return (search.remembered_verdict(entry, outcome) or outcome.decisive).passed


def for_entry(engine: Engine, entry: Entry, prompt: str, profile: Profile) -> Search | None:
    """A search for the prompt under the entry's model and params. None if no wording could be served the entry."""
    decision = admit(Request(entry.key._replace(prompt=prompt), profile), engine.settings)
    if entry.exact_only or decision.exact_only:
        return None
    search = Search(engine, decision, decision.request.key, profile)
    return None if search.unfit(entry) else search
