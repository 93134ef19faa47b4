"""A log played through a cache: what it would have served, saved and got wrong."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from askonce.core.keys import Key
from askonce.core.results import Lookup
from askonce.engine import fetch, lookup
from askonce.engine.engine import Engine
from askonce.engine.samples import Runs
from askonce.evaluation.sweep import Share
from askonce.evaluation.traffic import NO_ANSWER, Call
from askonce.gateway.diagnostics import fields_between, words_of
from askonce.rules.admit import Decision, admit
from askonce.rules.keep import Storage
from askonce.rules.samples import asks_for_variety
from askonce.store.records import Answer

MAX_EXAMPLES = 20
_MAX_EARLIER = 16  # askings of one question
_PERSONAL = (
    "the answer holds a form of a name or another value that varies, such as a first name, or rests on its prompt"
)


class LogClock:
    """A clock that returns the time of the request being replayed."""

    now = 0.0

    def __call__(self) -> float:
        return self.now


class WrongPair(NamedTuple):
    """A hit whose answer disagrees with the logged one."""

    line: int
    kind: str
    asked: str
    stored: str
    served: str
    logged: str


@dataclass(slots=True)
class ReplayResult:
    """What one profile did with a log."""

    profile: str
    requests: int = 0
    calls: int = 0  # misses, audits and refreshes
    exact: int = 0
    semantic: int = 0
    unjudged: int = 0
    disagreed: int = 0
    saved: float = 0  # dollars over provider caching alone, on the requests that have a price
    examples: list[WrongPair] = field(default_factory=list)
    in_the_way: Counter[str] = field(default_factory=Counter)  # of requests that were more than a new question

    @property
    def hits(self) -> Share:
        return Share(self.exact + self.semantic, self.requests)

    @property
    def wrong(self) -> Share:
        return Share(self.disagreed, self.hits.count - self.unjudged)


class _Asked(NamedTuple):
    """What became of an earlier asking of a question."""

    key: Key
    why_unshared: str | None


def replay(
    engine: Engine,
    clock: LogClock,
    profile: str | None,
    priced: Iterable[tuple[Call, float | None]],
    judges: bool = True,
) -> ReplayResult:
    """The engine's store must be empty, and it must run on `clock`. Without a `profile`, each request has its own."""
    result, settings, runs = ReplayResult(profile or ""), engine.settings, Runs(engine, in_server=True)
    asked: dict[tuple[str, int], deque[_Asked]] = defaultdict(lambda: deque(maxlen=_MAX_EARLIER))
    for call, price in priced:
        clock.now, rules = call.time or 0, settings.profile(profile) if profile else call.request.profile
        decision, answer = admit(call.request._replace(profile=rules), settings), call.answer
        if asks_for_variety(decision, call.fields):
            runs.end(sample := runs.take(decision.request), True, clock.now)
            request, answer = call.as_sample(sample.number)
            decision = admit(request._replace(profile=rules), settings)
        found = None if decision.bypass else lookup.find(engine, decision, may_audit=decision.stores)
        served, lead, _ = fetch.plan_or_fail(engine, decision, found=found)
        if lead:
            entry = fetch.complete(engine, lead, Answer(answer.text, exact_only=bool(answer.exact_only))).entry
        if lead and not served and not profile:
            key, hinted = decision.request.key, decision.request.hinted
            earlier = asked[key.owner.namespace, hash(words_of(decision.reading.asked))]
            result.in_the_way.update(_obstacles(decision, found, answer, earlier))
            is_personal = hinted and entry and entry.id != key.id
            earlier.append(_Asked(key, answer.refusal or (answer.exact_only or _PERSONAL if is_personal else None)))
        result.requests += 1
        result.calls += lead is not None
        result.saved += 0 if lead else price or 0
        if served:
            result.exact += served.kind == "exact"
            result.semantic += served.kind == "semantic"
            if judges:
                _judge(engine, call, served, result)
    return result


def _obstacles(decision: Decision, found: Lookup | None, answer: Storage, earlier: Sequence[_Asked]) -> list[str]:
    """Why a request went to the model. Nothing was in the way of a new question."""
    request = decision.request
    if found is None or decision.passes_by:
        why = answer.refusal if request.directives.skip else decision.passes_by
        return [f"Not for caching: {(why or '').partition(' (')[0]}"]  # what is in brackets may quote the prompt
    if not earlier:
        return [f"A similar question was refused, by the check of {found.refused_by}"] if found.refused_by else []
    if "later sample" in request.traits:
        return ['Its temperature asks for a new answer each time (see samples = "shared")']
    if not (fields := fields_between(request, (each.key for each in earlier))):
        same = (each.why_unshared for each in earlier if each.key.scope == request.key.scope)
        if why := next(filter(None, same), None):
            return [f"Asked before, but not shared: {why.partition(' (')[0]}"]
        if all(each.key.scope != request.key.scope for each in earlier):
            return ["Asked before, in a request that differed in many fields"]
        return [f"Asked before, but {found.cause}"]
    return [f"Asked before, but this field differed: {each}" for each in fields]


def _judge(engine: Engine, call: Call, found: Lookup, result: ReplayResult) -> None:
    asked, served, logged = call.request.key.prompt, found.response or "", call.answer.text
    agrees = None if NO_ANSWER.text in (served, logged) else engine.judge.agree(served, logged)
    result.unjudged += agrees is None
    if agrees is False:
        result.disagreed += 1
        if len(result.examples) < MAX_EXAMPLES:
            stored = found.entry.prompt if found.entry else asked
            result.examples.append(WrongPair(call.line, found.kind or "exact", asked, stored, served, logged))
