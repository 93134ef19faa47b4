"""Hits and wrong answers over a range of thresholds."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from askonce.cache import Cache
from askonce.config.profiles import FAR_THRESHOLD
from askonce.core.intervals import wilson
from askonce.core.reports import Explanation
from askonce.evaluation.pairs import LabelledPair

THRESHOLDS = tuple(hundredths / 100 for hundredths in range(round(FAR_THRESHOLD * 100), 101))


@dataclass(frozen=True, slots=True)
class Share:
    """A count out of a total."""

    count: int
    of: int

    @property
    def rate(self) -> float | None:
        return self.count / self.of if self.of else None

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.count, self.of)


@dataclass(frozen=True, slots=True)
class Outcome:
    """How many labelled pairs are served at one threshold."""

    threshold: float
    valid: Share  # pairs labelled the same that are served
    traps: Share  # pairs labelled different that are served

    @property
    def hits(self) -> int:
        return self.valid.count + self.traps.count

    @property
    def wrong(self) -> Share:
        return Share(self.traps.count, self.hits)


def sweep(
    cache: Cache, pairs: Iterable[LabelledPair], profile: str | None = None, thresholds: Sequence[float] = THRESHOLDS
) -> list[Outcome]:
    """One outcome for each of the thresholds, which must ascend."""
    reached: dict[bool, list[int]] = {True: [], False: []}
    for pair in pairs:
        reached[pair.same].append(_thresholds_passed(cache, pair, profile, thresholds))

    def served(same: bool, position: int) -> Share:
        return Share(sum(passed > position for passed in reached[same]), len(reached[same]))

    return [Outcome(threshold, served(True, at), served(False, at)) for at, threshold in enumerate(thresholds)]


def _thresholds_passed(cache: Cache, pair: LabelledPair, profile: str | None, thresholds: Sequence[float]) -> int:
    """At how many thresholds, from the lowest up, the pair is a hit. A higher one never lets more through."""

    def explain(threshold: float) -> Explanation:
        return cache.explain(pair.a, pair.b, answer="", profile=profile, threshold=threshold)

    if not (lowest := explain(thresholds[0])).hit:
        return 0
    within_similarity = bisect_right(thresholds, lowest.similarity)
    return bisect_left(thresholds, True, 1, within_similarity, key=lambda threshold: not explain(threshold).hit)
