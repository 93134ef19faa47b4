"""The Overview and Prompt cache pages."""

from typing import Any

from askonce.core.keys import EVERYONE
from askonce.core.shapes import camel_cased, stats_json
from askonce.engine import reports
from askonce.engine.engine import Engine
from askonce.prefix import history
from askonce.prefix.doctor.examination import Examination
from askonce.prefix.rules import Rules
from askonce.wire.api import MalformedError


def overview(engine: Engine, given: dict[str, Any]) -> object:
    return {
        "stats": stats_json(reports.stats(engine, EVERYONE)),
        "timeline": engine.store.timeline(EVERYONE),
        "hour": int(engine.clock() // 3600),
    }


def findings(engine: Engine, given: dict[str, Any]) -> object:
    examination, skipped = Examination(Rules(engine.settings.provider_rules)), 0
    for logged in history.recent(engine.store, EVERYONE, engine.clock()):
        try:
            examination.add(logged)
        except MalformedError:
            skipped += 1
    return {
        "findings": [camel_cased(finding) for finding in examination.findings()],
        "requests": examination.requests,
        "skipped": skipped,
        "history": engine.settings.history,
    }
