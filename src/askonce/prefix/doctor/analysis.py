"""Going through requests in order, and naming each cause of a lost prefix once."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from askonce.core.errors import InvalidInputError
from askonce.ledger import prices
from askonce.logs.call import LoggedCall, read_record
from askonce.prefix.doctor import attribution, checks
from askonce.prefix.doctor.changes import continues
from askonce.prefix.doctor.course import Case, Programs, without_fixes
from askonce.prefix.doctor.findings import FIXES, Finding
from askonce.prefix.doctor.pairing import Pairing, SeenRequest
from askonce.prefix.doctor.provider import ProviderCache
from askonce.prefix.layout import lay_out
from askonce.prefix.rules import Rules, built_in
from askonce.providers.base import MalformedError, Usage
from askonce.providers.registry import usage_of


class Analysis:
    """Reads logged requests in order and finds why they missed the provider's prompt cache."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._pairing, self._provider, self._programs = Pairing(), ProviderCache(), Programs()
        self._cases: list[Case] = []
        self._unpaired: dict[int, SeenRequest] = {}
        self._continued: set[int] = set()
        self._lines = attribution.AttributionLines()
        self._instructions: set[int] = set()  # hashes of those that are read last
        self.requests = 0

    def add(self, logged: LoggedCall) -> None:
        """Raises MalformedError, and counts nothing, if it is not a valid request."""
        layout = lay_out(logged.request, self._rules, logged.api)
        self.requests += 1
        if steadied := self._lines.with_first_line(self.requests, logged.request, layout):
            layout = lay_out(steadied, self._rules, layout.api)
        usage = usage_of(logged.response) if logged.response else None
        request = SeenRequest(self.requests, layout, logged.time, logged.began, usage, logged.scope)
        if logged.seen:
            request.namespace, request.caller = logged.seen["namespace"], f"key {logged.seen['caller'][:8]}"
        earlier = self._pairing.best_match(request)
        self._programs.add(request, earlier)
        problems = list(checks.check_markers(request))
        instructions = hash((request.scope, *(block.text for block in layout.uncached)))
        if instructions in self._instructions:
            problems += checks.check_instructions(request)
        self._instructions.add(instructions)
        if earlier is None:
            self._unpaired[request.number] = request
        else:
            self._unpaired.pop(earlier.number, None)
            if continues(request, earlier):
                self._continued.add(earlier.number)
            problems += checks.check_pair(request, earlier, self._provider.longest_prefix(request))
            if line := self._lines.check_pair(request, earlier):
                # It explains a read that the provider did not report.
                problems = [line, *(problem for problem in problems if problem.path != "usage")]
        self._provider.record(request)
        self._cases += [Case(request, earlier, problem) for problem in problems]

    def findings(self) -> list[Finding]:
        """Those that are not resolved first, and then the most expensive."""
        by_cause: dict[tuple[str, str], list[Case]] = {}
        for case in sorted(self._reportable(), key=lambda each: each.request.number):
            # A cause that follows the end of a growing conversation is still one cause.
            place = "messages" if case.problem.code in checks.MOVING_CODES else case.problem.path
            by_cause.setdefault((case.problem.code, place), []).append(case)
        apart = [each for cases in by_cause.values() for each in self._programs.by_application(cases)]
        found = map(self._finding, without_fixes(apart))
        return sorted(found, key=lambda each: (each.resolved, -(each.dollars_lost or 0), -each.tokens_lost))

    def _finding(self, cases: list[Case]) -> Finding:
        (request, earlier, problem), last = cases[0], cases[-1].request
        if cases[-1].problem.after is not None:  # what is quoted as the prompt now
            problem = cases[-1].problem
        losses = [_loss(case.request, case.problem.tokens) for case in cases]
        priced = [dollars for _, dollars in losses if dollars is not None]
        return Finding(
            problem.code, problem.path, problem.message, problem.fix or FIXES[problem.code], request.number,
            earlier.number if earlier else None, problem.offset, problem.before, problem.after,
            len(cases), sum(tokens for tokens, _ in losses), sum(priced) if priced else None,
            last.number, last.time, self._programs.is_resolved(cases, self._cases),
            sorted({case.request.layout.model for case in cases}), last.namespace, last.caller, last.opening[:200],
        )  # fmt: skip

    def _reportable(self) -> Iterator[Case]:
        for case in self._cases:
            # A breakpoint on the newest turn is well placed if a next turn came to read it.
            read_later = case.earlier and {case.request.number, case.earlier.number} & self._continued
            harmless = case.problem.code == attribution.CODE and self._lines.is_stripped(case.request)
            if not (harmless or (case.problem.unless_continued and read_later)):
                yield case
        for request in self._unpaired.values():
            yield from (Case(request, None, problem) for problem in checks.check_unpaired(request, self.requests == 1))
            if self.requests == 1 and (line := self._lines.check_alone(request)):
                yield Case(request, None, line)


def diagnose(requests: Iterable[Mapping[str, Any]], *, rules: Rules | None = None) -> list[Finding]:
    """Findings for requests in the order sent. Each is a body, or `{"request", "response", "time"}`."""
    analysis = Analysis(rules or built_in())
    for number, record in enumerate([requests] if isinstance(requests, Mapping) else requests, 1):
        try:
            analysis.add(read_record(record))
        except MalformedError as error:
            raise InvalidInputError(f"request {number} cannot be read: {error}") from None
    return analysis.findings()


def _loss(request: SeenRequest, estimated: int) -> tuple[int, float | None]:
    """The tokens that should have been read from the cache, and what they cost above that."""
    usage = request.usage or Usage(estimated, 0)
    tokens = max(0, min(request.counted(estimated), usage.prompt - usage.read))
    long = min(tokens, usage.written_long)  # what is not read is written again, at a premium, before any is plain
    written = min(tokens - long, usage.written)
    savings = _savings_per_token(request.layout.vendor, request.layout.model)
    parts = (tokens - written - long, written, long)
    return tokens, None if savings is None else sum(map(operator.mul, savings, parts))


@lru_cache(maxsize=256)
def _savings_per_token(vendor: str, model: str) -> tuple[float, ...] | None:
    """Of a read, against a plain token, a write and a long-lived write."""
    ways = (Usage(1000, 0), Usage(1000, 0, written=1000), Usage(1000, 0, written_long=1000))
    read, costs = prices.cost(vendor, model, Usage(1000, 0, 1000)), [prices.cost(vendor, model, way) for way in ways]
    return None if read is None else tuple(((cost or read) - read) / 1000 for cost in costs)
