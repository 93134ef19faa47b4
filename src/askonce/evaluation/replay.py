"""A log played through a cache: what it would have served, saved and got wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from askonce.cache import Cache
from askonce.core.errors import StoreError
from askonce.core.results import Lookup
from askonce.evaluation.sweep import Share
from askonce.evaluation.traffic import Request

MAX_EXAMPLES = 20


class LogClock:
    """Stands at the time of the request being replayed."""

    now = 0.0

    def __call__(self) -> float:
        return self.now


class WrongPair(NamedTuple):
    line: int
    kind: str
    asked: str
    stored: str
    served: str
    logged: str


@dataclass(slots=True)
class Replayed:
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


def replay(cache: Cache, clock: LogClock, profile: str, priced: Iterable[tuple[Request, float | None]]) -> Replayed:
    """`cache` must be empty, and run on `clock`."""
    result = Replayed(profile)
    for request, price in priced:
        clock.now = request.time or 0
        found, called = _fetch(cache, request, profile)
        result.requests += 1
        result.calls += called
        result.saved += 0 if called else price or 0
        if found.hit:
            _judge(cache, request, found, result)
    return result


def _fetch(cache: Cache, request: Request, name: str) -> tuple[Lookup, bool]:
    """The outcome, and whether the model was called."""
    profile, called = cache._engine.settings.profile(name), False

    def compute() -> str:
        nonlocal called
        called = True
        return request.response

    found = cache.fetch(
        request.model,
        request.prompt,
        compute,
        request.params,
        profile="exact" if request.exact_request else name,
        ttl=profile.ttl,
        stale_while_revalidate=profile.stale_while_revalidate,
        skip_cache=request.bypass,
    )
    for refresh in cache._refreshes.copy().values():  # or the next request would race it
        refresh.join()
    if found.reason.startswith("the cache failed"):  # which would pass for a miss
        raise StoreError(f"the replay stopped at line {request.line}: {found.reason}")
    if called and found.entry and (request.exact_request or request.exact_reply):
        cache._engine.store.restrict([found.entry.id])
    return found, called


def _judge(cache: Cache, request: Request, found: Lookup, result: Replayed) -> None:
    result.exact += found.kind == "exact"
    result.semantic += found.kind == "semantic"
    served = found.response or ""
    agrees = cache._engine.judge.agree(served, request.response)
    result.unjudged += agrees is None
    if agrees is False:
        result.disagreed += 1
        if len(result.examples) < MAX_EXAMPLES:
            stored = found.entry.prompt if found.entry else request.prompt
            result.examples.append(
                WrongPair(request.line, found.kind or "exact", request.prompt, stored, served, request.response)
            )
