"""The Overview, More hits and Prompt cache pages."""

import threading
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from askonce.core import validation
from askonce.core.keys import ALL_OWNERS
from askonce.core.shapes import camel_cased, stats_json
from askonce.dashboard.arguments import owners_in, whole_number
from askonce.engine.engine import Engine
from askonce.engine.error_rate import WITHHELD
from askonce.engine.stats import stats, tightened
from askonce.evaluation import obstacles
from askonce.evaluation.traffic import Traffic
from askonce.prefix import history
from askonce.prefix.doctor.analysis import Analysis
from askonce.prefix.rules import Rules
from askonce.providers.base import MalformedError

# Each period's number of bars, and the hours in a bar. The store keeps 90 days by the hour.
_PERIODS = {"day": (12, 2), "week": (7, 24), "month": (10, 72), "all": (9, 240)}
_CHARTED = ("exact_hits", "semantic_hits", "misses", "bypasses", "shadow_exact_hits", "shadow_semantic_hits")
# The server has calls to answer, so few requests are replayed, by one reader at a time, and not again for a reload.
_REPLAYED, _replaying = 300, threading.Lock()
_advised: WeakKeyDictionary[Engine, tuple[object, dict[str, Any]]] = WeakKeyDictionary()


def overview(engine: Engine, arguments: dict[str, Any]) -> object:
    """`zone` is the reader's offset from UTC in hours, so that a day's bar begins at their midnight."""
    owners, period = owners_in(arguments), validation.choice("period", arguments.get("period", "week"), _PERIODS)
    (count, hours), zone = _PERIODS[period], whole_number(arguments, "zone", 0, -14, 14)
    unit = min(hours, 24)
    since = ((int(engine.clock() // 3600) + zone) // unit + 1) * unit - zone - count * hours
    bars = [{"hour": since + index * hours, **dict.fromkeys(_CHARTED, 0)} for index in range(count)]
    for hour, name, amount in engine.store.timeline(owners, since):
        if name in _CHARTED:  # another node's clock may be ahead
            bars[min(count - 1, (hour - since) // hours)][name] += amount
    ever = engine.store.totals().counters
    return {
        "stats": stats_json(stats(engine, owners, None if period == "all" else since)),
        "bars": bars,
        "hoursABar": hours,
        "tightened": tightened(engine, owners),
        "stoppedAt": len(WITHHELD) - 1,
        "shadowMode": not engine.mode.serves,
        "lookedUp": any(ever[name] for name in ("exact_hits", "semantic_hits", "misses")),
        "namespaces": engine.store.namespaces(),
    }


def findings(engine: Engine, arguments: dict[str, Any]) -> object:
    analysis, skipped = Analysis(Rules(engine.settings.provider_rules)), 0
    for logged in history.recent(engine.store, ALL_OWNERS, engine.clock()):
        try:
            analysis.add(logged)
        except MalformedError:
            skipped += 1
    return {
        "findings": [camel_cased(finding) for finding in analysis.findings()],
        "requests": analysis.requests,
        "skipped": skipped,
        "history": engine.settings.history,
    }


def advice(engine: Engine, arguments: dict[str, Any]) -> object:
    """The history holds the requests that went to the provider, so each hit among them is one to be gained."""
    # The user's functions may call a model, and opening a page must cost nothing.
    settings = replace(engine.settings, verify=None, judge=None, should_store=None, previous_encryption_key=None)
    traffic = Traffic(settings)
    for number, logged in enumerate(history.recent(engine.store, ALL_OWNERS, engine.clock(), _REPLAYED), 1):
        if logged.seen:  # an earlier version kept too little
            traffic.add(number, logged)
    with _replaying:
        state = traffic.places, engine.models.missing()
        if engine not in _advised or _advised[engine][0] != state:
            _advised[engine] = state, obstacles.measure(traffic, _REPLAYED, settings, engine.models)
        return _advised[engine][1] | {"history": settings.history}
