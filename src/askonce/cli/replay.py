"""`askonce replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from askonce.cli import advice_view, output
from askonce.cli.evaluation_common import format_share, plot_option, progress_bar, require_models, share_json
from askonce.cli.options import Settings, json_option, scratch_cache, settings_options
from askonce.cli.output import counted
from askonce.cli.reading import dates_option, note_unread, unread_json

if TYPE_CHECKING:
    from askonce.evaluation.replay import ReplayResult

_USUAL_PROFILES = ("exact", "default", "paraphrase", "faq")
_EXAMPLES_SHOWN = 3
_PREVIEW_CHARS = 200


@click.command()
@click.argument("files", metavar="LOG...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--profile",
    "names",
    metavar="NAME",
    multiple=True,
    help="A profile to try; repeatable. [default: exact, default, paraphrase, faq and your own]",
)
@click.option("--model", metavar="NAME", help="The model of requests that name none, for its prices.")
@click.option(
    "--prompt-column", "prompt_columns", metavar="NAME", multiple=True, help="A column of the prompt; repeatable."
)
@click.option("--response-column", metavar="NAME", help="The column of the response.")
@click.option("--advice/--no-advice", "advises", default=True, help="Try what would add hits. [default: on]")
@dates_option
@plot_option
@settings_options
@json_option
def replay(
    settings: Settings,
    files: tuple[str, ...],
    names: tuple[str, ...],
    model: str | None,
    prompt_columns: tuple[str, ...],
    response_column: str | None,
    advises: bool,
    day_first: bool | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Show what each profile would have served, saved and got wrong on a log.

    A LOG is a table of prompts and responses (CSV, xlsx or JSON), a data set of conversations, a batch's
    files, an export from LiteLLM or Langfuse, a HAR file or a VCR cassette. No provider is called, and
    your store is not touched.
    """
    from askonce.config.load import load_settings
    from askonce.evaluation import replay as playback
    from askonce.evaluation.baseline import provider_prices
    from askonce.evaluation.traffic import read_traffic
    from askonce.logs.reader import LogReader

    configured = load_settings(settings)
    own = (name for name, each in configured.profiles.items() if each.configured or name == configured.default_profile)
    profiles = [configured.profile(name) for name in dict.fromkeys(names or (*_USUAL_PROFILES, *own))]
    log = LogReader(True, prompt_columns, response_column, day_first)
    traffic = read_traffic(files, log, configured, model)
    if log.tables.joined:
        output.note(f"Each prompt is made of the columns: {', '.join(log.tables.joined)}.")
    note_unread(log.unread, "If one is part of the prompt, give --prompt-column for each of the prompt's columns.")
    requests = traffic.places
    prices = list(provider_prices((each.time or 0, each.charge) for each in requests if each.charge))
    if configured.local_upstream:
        prices = [None] * len(requests)
    priced = list(zip(requests, prices, strict=True))

    results, clock = [], playback.LogClock()
    by_meaning = any(each.threshold is not None for each in profiles)
    for profile in profiles:
        with scratch_cache(settings | {"clock": clock, "mode": "live", "seed": configured.seed or 0}) as cache:
            if by_meaning or (configured.embedder is not None and configured.judge is None):
                require_models(cache)
            with progress_bar(prices, f"Replaying {output.one_line(profile.name)}") as progress:
                calls = zip(traffic, progress, strict=True)
                results.append(playback.replay(cache.internal.engine, clock, profile.name, calls))

    advice = (
        advice_view.measure(traffic, settings | ({"default_profile": names[0]} if names else {})) if advises else None
    )
    unpriced = prices.count(None)
    baseline = None if unpriced == len(prices) else sum(price or 0 for price in prices)
    estimated = sum(each.charge.estimated for each, price in priced if each.charge and price is not None)
    timed = requests[0].time is not None
    if as_json:
        output.print_json(
            {
                "requests": len(requests),
                "timed": timed,
                "unpriced": unpriced,
                "tokensEstimated": estimated,
                "providerCacheOnly": None if baseline is None else round(baseline, 9),
                "profiles": [_as_json(each, baseline is not None) for each in results],
                "advice": advice,
                **unread_json(log.unread),
            }
        )
    else:
        mark = "~" if estimated else ""
        cost = "unknown" if baseline is None else mark + output.dollars(baseline)
        output.say(f"{counted(len(requests), 'request', 'requests')}. Cost with provider caching alone: {cost}.\n")
        _print_results(results, baseline, mark)
        output.say("\nA hit is wrong when the judge finds that it disagrees with the logged response.")
        if estimated:
            output.say(f"~ Tokens are estimated from length for {counted(estimated, 'request', 'requests')}.")
        if unpriced:
            output.say(f"No price for {counted(unpriced, 'request', 'requests')}; use --model if the log names none.")
        if not timed:
            output.say("The log has no times, so no entry expired.")
        for result in results:
            _print_examples(result)
        if advice:
            advice_view.show(advice)
    if plot:
        from askonce.evaluation.plot import save_replay_plot

        save_replay_plot(plot, results, baseline, bool(estimated))


def _print_results(results: list["ReplayResult"], baseline: float | None, mark: str) -> None:
    output.print_table(
        ["Profile", "Exact", "Semantic", "Calls", "Wrong per hit (95% CI)", "Saved"],
        (
            [
                each.profile,
                *(f"{count:,}" for count in (each.exact, each.semantic, each.calls)),
                format_share(each.wrong),
                "unknown"
                if baseline is None
                else f"{mark}{output.dollars(each.saved)} ({each.saved / (baseline or 1):.0%})",
            ]
            for each in results
        ),
    )


def _print_examples(result: "ReplayResult") -> None:
    if result.unjudged:
        output.say(f"\n{result.profile}: {counted(result.unjudged, 'hit', 'hits')} could not be judged.")
    for pair in result.examples[:_EXAMPLES_SHOWN]:
        output.say(f"\nWrong in {result.profile}, line {pair.line} ({pair.kind} hit)")
        texts = {"Asked": pair.asked, "Matched": pair.stored, "Served": pair.served, "Logged": pair.logged}
        output.print_fields(
            [(label, text[:_PREVIEW_CHARS] + "..." * (len(text) > _PREVIEW_CHARS)) for label, text in texts.items()]
        )


def _as_json(result: "ReplayResult", priced: bool) -> dict[str, Any]:
    return {
        "profile": result.profile,
        "hits": result.hits.count,
        "exactHits": result.exact,
        "semanticHits": result.semantic,
        "calls": result.calls,
        "unjudged": result.unjudged,
        "wrongPerHit": share_json(result.wrong),
        "saved": round(result.saved, 9) if priced else None,
        "wrongPairs": [pair._asdict() for pair in result.examples],
    }
