"""Which threshold a sample supports, if any."""

import json
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal

from askonce.config.profiles import Profile
from askonce.config.settings import Settings
from askonce.core.intervals import wilson
from askonce.evaluation.sweep import Outcome

_MOST_HITS_ASKED = 10**12


@dataclass(frozen=True, slots=True)
class Advice:
    """The recommended threshold for a target error rate, or why there is none."""

    verdict: Literal["met", "not-met", "too-small"]
    message: str
    chosen: Outcome | None = None
    hits_needed: int | None = None


def advise(outcomes: Sequence[Outcome], max_error: float) -> Advice:
    """The threshold that serves most, among those whose upper bound on wrong answers per hit is low enough."""
    goal, fewest = f"{max_error * 100:g}% wrong answers per hit", hits_needed(0, max_error)
    valid, traps = outcomes[0].valid.of, outcomes[0].traps.of
    too_small = f"The sample is too small to show at most {goal}"
    at_best = f"It would take {fewest:,} hits with none wrong."
    if not (valid and traps):
        lacking = "different" if valid else "the same"
        return Advice("too-small", f"{too_small}: no pair is labelled {lacking}. {at_best}", None, fewest)
    serving = [each for each in outcomes if each.hits]
    if meeting := [each for each in serving if each.wrong.interval[1] <= max_error]:
        best = max(meeting, key=lambda each: (each.valid.count, each.threshold))
        return Advice("met", f"This sample supports at most {goal}: {_evidence(best)}.", best)
    if not serving:
        if valid < fewest:
            return Advice("too-small", f"{too_small}: no pair is a hit. {at_best}", None, fewest)
        return Advice("not-met", "No threshold serves any of these pairs; `askonce explain A B` says why.")

    closest = min(serving, key=lambda each: (each.wrong.interval[1], -each.threshold))
    rate = closest.traps.count / closest.hits
    if rate < max_error:
        needed = max(hits_needed(rate, max_error), closest.hits + 1)
        message = f"{too_small}: {_evidence(closest)}. At that rate it would take about {needed:,} hits."
        return Advice("too-small", message, None, needed)
    if closest.hits < fewest and closest.wrong.interval[0] <= max_error:
        return Advice("too-small", f"{too_small}: {_evidence(closest)}. {at_best}", None, fewest)
    return Advice("not-met", f"No threshold keeps to {goal}. The closest: {_evidence(closest)}.")


def hits_needed(rate: float, max_error: float) -> int:
    """About how many hits, wrong at this rate, bring the upper bound down to `max_error`."""
    return bisect_left(range(_MOST_HITS_ASKED), True, key=lambda hits: wilson(round(rate * hits), hits)[1] <= max_error)


def profile_toml(threshold: float, base: Profile, settings: Settings) -> str:
    """A table for the config file, under a name that is still free."""
    names = ("calibrated" if number == 1 else f"calibrated-{number}" for number in count(1))
    name = next(each for each in names if each not in settings.profiles)
    lines = [f"[profiles.{name}]", f"extends = {json.dumps(base.name, ensure_ascii=False)}", f"threshold = {threshold}"]
    return "\n".join(lines) + "\n"


def _evidence(outcome: Outcome) -> str:
    return (
        f"at a threshold of {outcome.threshold:g}, {outcome.traps.count:,} of {outcome.hits:,} hits were wrong "
        f"(upper bound {outcome.wrong.interval[1]:.2%})"
    )
