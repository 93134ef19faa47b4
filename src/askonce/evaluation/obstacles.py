"""What keeps requests from sharing answers, measured by replaying them with each change that might help."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import islice, repeat
from tempfile import TemporaryDirectory
from typing import Any

from askonce.config.settings import Settings
from askonce.engine.engine import Engine
from askonce.evaluation.changes import Change, as_settings, candidates
from askonce.evaluation.replay import LogClock, ReplayResult, replay
from askonce.evaluation.traffic import Traffic
from askonce.models.loading import Models

_MAX_OBSTACLES = 8


def measure(traffic: Traffic, most: int, settings: Settings, models: Models) -> dict[str, Any]:
    """Obstacles hide behind each other, so each change is measured with all the others in place.

    Only the first `most` requests are replayed, each time into an empty store.
    """
    changes = candidates(list(islice(traffic.parsed(), most)), settings)

    def run(made: Sequence[Change], judges: bool = False) -> ReplayResult:
        changed, clock = replace(settings, mode="live", seed=settings.seed or 0, **as_settings(made)), LogClock()
        with (
            TemporaryDirectory(prefix="askonce-") as folder,
            closing(Engine(replace(changed, store=folder), clock)) as engine,
        ):
            vars(engine)["models"] = models
            calls = islice(traffic.calls(engine.settings, any(each.sends_scope for each in made)), most)
            return replay(engine, clock, None, zip(calls, repeat(None)), judges)

    tried = [each for each in changes if not each.sends_scope]

    @cache
    def with_parts(parts: tuple[str, ...]) -> ReplayResult:
        made = [each for each in changes if each.part in parts]
        return run(made, judges=bool(made) and made == tried)

    def result(made: Sequence[Change]) -> ReplayResult:
        return with_parts(tuple(each.part for each in made))

    def hits(made: Sequence[Change]) -> int:
        return result(made).hits.count

    kept = tried if hits(tried) > hits([]) else []
    for change in kept:  # one at a time, since either of two changes may do without the other
        rest = [each for each in kept if each is not change]
        kept = rest if hits(rest) >= hits(kept) else kept
    gains = [(each, hits(kept) - hits([other for other in kept if other is not each])) for each in kept]
    gains.sort(key=lambda each: -each[1])
    gains += [(each, hits([*kept, each]) - hits(kept)) for each in changes if each.sends_scope]
    in_the_way = result(tried).in_the_way
    return {
        "requests": result([]).requests,
        "hitsNow": hits([]),
        "hitsAfter": hits(kept),
        "wrongAfter": (result(kept) if kept == tried else run(kept, judges=True)).disagreed if kept else 0,
        "changes": [{"part": each.part, "hits": gain, "safeIf": each.safe_if} for each, gain in gains if gain > 0],
        "settings": "\n".join(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in as_settings(kept).items()),
        "inVain": [each.part for each in tried if each not in kept and in_the_way],
        "inTheWay": dict(in_the_way.most_common(_MAX_OBSTACLES)),
    }
