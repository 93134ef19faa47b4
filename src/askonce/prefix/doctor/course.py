"""How a cause went on over time: whose it is, whether it has stopped, and which change was only its fix."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from askonce.prefix.doctor import causes
from askonce.prefix.doctor.findings import Problem
from askonce.prefix.doctor.pairing import SeenRequest

# A cause is resolved after this many times its longest pause so far, counted in requests of the same program.
_QUIET_FACTOR = 2
# Requests that share most of their text and open in more ways than this are one application, with a template.
_MAX_APPLICATIONS = 6
_CLOCK_SECONDS = 3600  # a time of day that stands for longer is no clock


class Case(NamedTuple):
    """A problem found in a request, with the earlier request it was compared to."""

    request: SeenRequest
    earlier: SeenRequest | None
    problem: Problem


class Programs:
    """The requests by the program that sent them, which is known by their being paired with each other."""

    def __init__(self) -> None:
        # By number: all the requests of its program, each with the one that it is paired with.
        self._sent: dict[int, list[tuple[SeenRequest, SeenRequest | None]]] = {}

    def add(self, request: SeenRequest, earlier: SeenRequest | None) -> None:
        self._sent[request.number] = sent = self._sent[earlier.number] if earlier else []
        sent.append((request, earlier))

    def by_application(self, cases: Sequence[Case]) -> list[list[Case]]:
        """The cases of one cause. Applications may share a key, and much of their text too."""
        openings: dict[int, set[str]] = defaultdict(set)
        for case in cases:
            openings[self._program(case)].add(case.request.opening)

        def is_steady(case: Case) -> bool:
            opening, is_template = case.request.opening, len(openings[self._program(case)]) > _MAX_APPLICATIONS
            return bool(opening) and not is_template and opening == (case.earlier or case.request).opening

        steady, found = {case.request.opening for case in cases if is_steady(case)}, defaultdict(list)
        for case in cases:
            request = case.request
            # Conversations with no system text have nothing to tell their applications by.
            is_told = request.opening or (len(request.layout.blocks) == 1 and case.earlier)
            name = request.opening if request.opening in steady else self._program(case) if is_told else ""
            found[request.scope, request.namespace, name].append(case)
        return list(map(_without_new_days, found.values()))

    def is_resolved(self, cases: Sequence[Case], others: Iterable[Case]) -> bool:
        """Going by the application's own requests. `others` are all the cases that were found."""
        last, own = cases[-1], {case.request.opening for case in cases}
        theirs = {case.request.opening for case in others if case.problem.code == last.problem.code} - own
        sent: dict[SeenRequest, int] = {}
        for request, earlier in self._sent[last.request.number]:
            # A fix may change how the prompt opens.
            if request.opening in own or (request.opening not in theirs and (earlier is None or earlier in sent)):
                sent[request] = len(sent)
        places = [sent[case.request] for case in cases if case.request in sent]
        pause = max((later - earlier for earlier, later in pairwise(places)), default=places[-1])
        quiet = len(sent) - 1 - places[-1]
        return quiet >= _QUIET_FACTOR * max(1, pause) and not _clock_stands(last, next(reversed(sent)))

    def _program(self, case: Case) -> int:
        return self._sent[case.request.number][0][0].number


def without_fixes(by_cause: Sequence[list[Case]]) -> list[list[Case]]:
    """Taking out what varied changes the prefix once more. That is no cause of its own."""
    changes = [cases for cases in by_cause if cases[0].problem.offset is not None]

    def is_fix(cases: list[Case]) -> bool:
        ended = (other for other in changes if other[-1].request.number < cases[0].request.number)
        afflicted = {each.number for other in ended for case in other for each in (case.request, case.earlier) if each}
        is_steady = len({_text_at(case.problem, case.request) for case in cases}) == 1
        return is_steady and all(case.earlier and case.earlier.number in afflicted for case in cases)

    return [cases for cases in by_cause if cases[0].problem.offset is None or not is_fix(cases)]


def _without_new_days(cases: list[Case]) -> list[Case]:
    """Once a time is rounded to the day, the next day does not bring its fault back."""

    def has_ticked(problem: Problem) -> bool:
        before, after = (causes.clocks_in(each or "") for each in (problem.before, problem.after))
        return problem.code == "timestamp" and before != after

    last = max((at for at, case in enumerate(cases) if has_ticked(case.problem)), default=len(cases))
    return cases[: last + 1]


def _clock_stands(last: Case, latest: SeenRequest) -> bool:
    """A time to the minute stays the same for many requests, and will change again."""
    problem, stood = last.problem, (latest.time or 0) - (last.request.time or 0)
    then, now = (
        causes.clocks_in(_text_at(problem, each), problem.offset or 0) for each in (last.earlier or latest, latest)
    )
    return problem.code == "timestamp" and stood <= _CLOCK_SECONDS and bool(now - then)


def _text_at(problem: Problem, request: SeenRequest) -> str:
    return next((block.text for block in request.layout.blocks if block.where == problem.path), "")
