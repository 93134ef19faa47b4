"""What `askonce replay` says keeps the requests apart."""

from itertools import islice
from typing import TYPE_CHECKING, Any

from askonce.cli import output
from askonce.cli.evaluation_common import progress_bar, require_models
from askonce.cli.options import Settings, scratch_cache

if TYPE_CHECKING:
    from collections.abc import Sequence

    from askonce.evaluation.replay import ReplayResult
    from askonce.evaluation.traffic import Traffic
    from askonce.review.obstacles import Change


def measure(traffic: "Traffic", settings: Settings) -> dict[str, Any] | None:
    """Each change is tried by replaying the start of the log with it. None if nothing would help."""
    from askonce.config.load import load_settings
    from askonce.evaluation import replay as playback
    from askonce.review import obstacles

    configured = load_settings(settings)
    samples = [obstacles.Sample("", parsed) for parsed in islice(traffic.parsed(), obstacles.SAMPLE)]
    results: dict[tuple[str, ...], ReplayResult] = {}

    def count_hits(changes: "Sequence[Change]") -> int:
        changed, clock = obstacles.as_settings(changes), playback.LogClock()
        with scratch_cache(
            settings | changed | {"clock": clock, "mode": "live", "seed": configured.seed or 0}
        ) as cache:
            engine = cache.internal.engine
            if configured.embedder is not None and configured.profile().threshold is not None:
                require_models(cache)
            with progress_bar([None] * len(samples), "Trying a change") as prices:
                calls = traffic.calls(engine.settings, any(each.sends_scope for each in changes))
                result = playback.replay(
                    engine, clock, engine.settings.default_profile, zip(calls, prices, strict=False)
                )
        results[tuple(sorted(each.part for each in changes))] = result
        return result.hits.count

    advice = obstacles.advise(samples, configured, count_hits)
    if not advice.gains:
        return None
    by_settings = [change for change, _ in advice.gains if not change.sends_scope]
    after = results[tuple(sorted(each.part for each in by_settings))]
    return obstacles.as_json(advice, len(samples)) | {"wrongAfter": after.disagreed}


def show(advice: dict[str, Any]) -> None:
    output.say(f"\nWhat keeps these requests apart ({advice['hitsNow']:,} hits in {advice['requests']:,} now)\n")
    rows = ([each["part"], f"+{each['hits']:,}", each["safeIf"]] for each in advice["changes"])
    output.print_table(["Part", "Hits", "Safe to change if"], rows)
    output.say("\nEach figure is measured with the other settings in place.")
    if advice["settings"]:
        output.say(
            f"These settings give {advice['hitsAfter']:,} hits, {advice['wrongAfter']:,} of them judged wrong. "
            "Put them in a file that you name with --config:\n"
        )
        output.say(advice["settings"])
