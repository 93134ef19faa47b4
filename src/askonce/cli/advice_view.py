"""What `askonce replay` says keeps the requests apart."""

from typing import TYPE_CHECKING, Any

from askonce.cli import output
from askonce.cli.evaluation_common import require_models
from askonce.cli.options import Settings, scratch_cache

if TYPE_CHECKING:
    from askonce.evaluation.traffic import Traffic

_SAMPLE = 2000  # requests


def measure(traffic: "Traffic", settings: Settings) -> dict[str, Any] | None:
    """None if nothing stands in the way."""
    from askonce.evaluation import obstacles

    with scratch_cache(settings | {"mode": "live"}) as cache:
        engine = cache.internal.engine
        if engine.settings.embedder is not None and engine.settings.profile().threshold is not None:
            require_models(cache)
        advice = obstacles.measure(traffic, _SAMPLE, engine.settings, engine.models)
    return advice if advice["changes"] or advice["inTheWay"] else None


def show(advice: dict[str, Any]) -> None:
    output.say(f"\nWhat keeps these requests apart ({advice['hitsNow']:,} hits in {advice['requests']:,} now)\n")
    if advice["changes"]:
        rows = ([each["part"], f"+{each['hits']:,}", each["safeIf"]] for each in advice["changes"])
        output.print_table(["Part", "Hits", "Safe to change if"], rows)
        output.say("\nEach figure is measured with the other settings in place.")
    if advice["settings"]:
        output.say(
            f"These settings give {advice['hitsAfter']:,} hits, {advice['wrongAfter']:,} of them judged wrong. "
            "Put them in a file that you name with --config:\n"
        )
        output.say(advice["settings"] + "\n")
    if advice["inTheWay"]:
        output.print_table(["Still in the way", "Requests"], ([k, f"{v:,}"] for k, v in advice["inTheWay"].items()))
    if advice["inVain"]:
        output.say(f"\nThese differ too, but letting them differ adds no hit: {'; '.join(advice['inVain'])}.")
