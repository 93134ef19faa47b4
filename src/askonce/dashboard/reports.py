"""The Overview and Prompt cache pages."""

from typing import Any

from askonce.core import validation
from askonce.core.keys import ALL_OWNERS
from askonce.core.shapes import camel_cased, stats_json
from askonce.dashboard.arguments import owners_in, whole_number
from askonce.engine.engine import Engine
from askonce.engine.error_rate import WITHHELD
from askonce.engine.stats import stats, tightened
from askonce.prefix import history
from askonce.prefix.doctor.analysis import Analysis
from askonce.prefix.rules import Rules
from askonce.providers.base import MalformedError

# Each period's number of bars, and the hours in a bar. The store keeps 90 days by the hour.
_PERIODS = {"day": (12, 2), "week": (7, 24), "month": (10, 72), "all": (9, 240)}
_CHARTED = ("exact_hits", "semantic_hits", "misses", "bypasses", "shadow_exact_hits", "shadow_semantic_hits")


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
