"""How far each profile is tightened, and which scopes have stopped earning hits.

Both are kept in the store, so they survive a restart and are shared between processes.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from cachetools import TTLCache

from askonce.config.profiles import Profile
from askonce.config.settings import Settings
from askonce.core.shared_cache import SharedCache
from askonce.review.agreement import FALSE_ALARMS
from askonce.store.records import Document
from askonce.store.sql.store import Store

# At each level, the share of would-be hits that is computed afresh. At the last, nothing is served by meaning.
WITHHELD = (0.0, 0.25, 0.5, 0.75, 1.0)
_THRESHOLD_STEP, _CONFIDENCE_STEP = 0.05, 0.15  # of the way to 1

# Sequential tests, as log-likelihood ratios. For a profile: two thirds of max_error against twice max_error.
_TIGHTEN_AT, _LOOSEN_AT = 3.0, -2.0
# For a scope: these shares of wrong hits. One that has stopped is audited in full, and starts again once that agrees.
_RELIABLE, _UNRELIABLE, _STOP_AT = 0.015, 0.2, 4.0
# A tight policy yields little evidence, so after this many lookups without any it tries the level below.
_RETRY_AFTER = 500

_MAX_SCOPES = 256
_REREAD_SECONDS = 1.0
_LEVELS, _SCOPES = "levels", "scopes"


class ErrorRateController:
    """Holds hits back while audits find too many errors among them, and lets them through again."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self._read = SharedCache(TTLCache[tuple[str, str], Document](1024, _REREAD_SECONDS))
        self._without_evidence = Counter[tuple[str, str]]()

    def levels(self, namespace: str) -> dict[str, int]:
        return {name: level for name, (level, _) in self._document(namespace, _LEVELS).items() if level}

    def level(self, namespace: str, profile: Profile) -> int:
        return self.levels(namespace).get(profile.name, 0) if profile.max_error else 0

    def stopped(self, namespace: str) -> list[str]:
        return [scope for scope, (is_stopped, _) in self._document(namespace, _SCOPES).items() if is_stopped]

    def tightened(self, namespace: str, profile: Profile) -> tuple[Profile, float]:
        """The profile as the evidence allows it now, never looser than it was given; and the share to withhold."""
        level = self.level(namespace, profile)
        if not level or profile.threshold is None:
            return profile, 0.0
        self._without_evidence[namespace, profile.name] += 1
        if self._without_evidence[namespace, profile.name] >= _RETRY_AFTER:
            self._add_evidence(namespace, profile.name, -math.inf)
        raised = round(profile.threshold + (1 - profile.threshold) * _THRESHOLD_STEP * level, 3)
        threshold = max(raised, profile.threshold)  # rounding must not loosen it
        confidence = profile.confidence + (1 - profile.confidence) * _CONFIDENCE_STEP * level
        return replace(profile, threshold=threshold, confidence=confidence), WITHHELD[level]

    def record(self, namespace: str, profile: str, scope: str, agreed: bool) -> None:
        """`scope` is empty unless the hit was earned."""

        def change(scopes: Document) -> Document:
            is_stopped, score = scopes.pop(scope, (False, 0.0))
            score = min(score + self._weight(agreed, _RELIABLE, _UNRELIABLE), 2 * _STOP_AT)
            kept = {scope: (is_stopped or score >= _STOP_AT, score)} if score > 0 else {}
            return dict([*scopes.items(), *kept.items()][-_MAX_SCOPES:])

        if limit := self._settings.profiles[profile].max_error:
            self._add_evidence(namespace, profile, self._weight(agreed, limit * 2 / 3, min(2 * limit, (1 + limit) / 2)))
        if scope and (not agreed or scope in self._document(namespace, _SCOPES)):
            self._update(namespace, _SCOPES, change)

    def _weight(self, agreed: bool, *shares: float) -> float:
        """The built-in judge calls some right hits wrong, which is no reason to hold any back."""
        false_alarms = 0 if self._settings.judge else FALSE_ALARMS / 4  # an audit compares with several wordings
        good, bad = (share + (1 - share) * false_alarms for share in shares)
        return math.log(max(1e-9, 1 - bad) / (1 - good) if agreed else bad / good)

    def _add_evidence(self, namespace: str, profile: str, weight: float) -> None:
        def change(levels: Document) -> Document:
            level, score = levels.get(profile, (0, 0.0))
            score += weight
            if score >= _TIGHTEN_AT:
                level, score = min(level + 1, len(WITHHELD) - 1), 0.0
            elif score <= (_LOOSEN_AT if level else 0):
                level, score = max(level - 1, 0), 0.0
            return levels | {profile: (level, score)}

        self._without_evidence.pop((namespace, profile), None)
        self._update(namespace, _LEVELS, change)

    def _document(self, namespace: str, topic: str) -> Document:
        if (known := self._read.get((namespace, topic))) is not None:
            return known
        return self._read.put((namespace, topic), self._store.read_document(namespace, topic))

    def _update(self, namespace: str, topic: str, change: Callable[[Document], Document]) -> None:
        self._read.put((namespace, topic), self._store.update_document(namespace, topic, change))
