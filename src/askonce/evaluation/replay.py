"""A log played through a cache: what it would have served, saved and got wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from askonce.core.results import Lookup
from askonce.engine import fetch
from askonce.engine.engine import Engine
from askonce.engine.samples import Runs
from askonce.evaluation.sweep import Share
from askonce.evaluation.traffic import NO_ANSWER, Call
from askonce.rules.admit import admit
from askonce.rules.samples import asks_for_variety
from askonce.store.records import Answer

MAX_EXAMPLES = 20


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

    @property
    def hits(self) -> Share:
        return Share(self.exact + self.semantic, self.requests)

    @property
    def wrong(self) -> Share:
        return Share(self.disagreed, self.hits.count - self.unjudged)


def replay(engine: Engine, clock: LogClock, profile: str, priced: Iterable[tuple[Call, float | None]]) -> ReplayResult:
    """The engine's store must be empty, and it must run on `clock`."""
    result, settings = ReplayResult(profile), engine.settings
    runs, rules = Runs(engine, in_server=True), settings.profile(profile)
    for call, price in priced:
        clock.now = call.time or 0
        decision, answer = admit(call.request._replace(profile=rules), settings), call.answer
        if asks_for_variety(decision, call.fields):
            runs.end(sample := runs.take(decision.request), True, clock.now)
            request, answer = call.as_sample(sample.number)
            decision = admit(request._replace(profile=rules), settings)
        served, lead, _ = fetch.plan_or_fail(engine, decision)
        if lead:
            fetch.complete(engine, lead, Answer(answer.text, exact_only=bool(answer.exact_only)))
        result.requests += 1
        result.calls += lead is not None
        result.saved += 0 if lead else price or 0
        if served:
            _judge(engine, call, served, result)
    return result


def _judge(engine: Engine, call: Call, found: Lookup, result: ReplayResult) -> None:
    result.exact += found.kind == "exact"
    result.semantic += found.kind == "semantic"
    asked, served, logged = call.request.key.prompt, found.response or "", call.answer.text
    agrees = None if NO_ANSWER.text in (served, logged) else engine.judge.agree(served, logged)
    result.unjudged += agrees is None
    if agrees is False:
        result.disagreed += 1
        if len(result.examples) < MAX_EXAMPLES:
            stored = found.entry.prompt if found.entry else asked
            result.examples.append(WrongPair(call.line, found.kind or "exact", asked, stored, served, logged))
