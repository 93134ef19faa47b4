"""What askonce does with no settings, on traffic of five kinds. The README beside this file has the formats."""

import os
import time
from collections.abc import Callable
from functools import partial

from bench import data, report
from bench.defaults import streams
from bench.defaults.play import EXPLAINS_ANSWERS, Outcome, front_ends
from bench.defaults.streams import Row, Stream

Played = list[tuple[Row, Outcome]]
Measure = Callable[[Played], tuple[str, str]]

SHOWN_DISAGREEMENTS = 10  # One early difference causes many later ones, so the first few say the most.


def run() -> None:
    if not (chosen := _chosen()):
        raise data.MissingDataError("No stream is left to play.")
    results, agreement = [], []
    with front_ends() as ends:
        for number, (stream, measure) in enumerate(chosen):
            started, namespace = time.monotonic(), f"stream-{number}"
            proxy = ends.through_proxy(stream.rows, namespace)
            library = ends.through_library(stream.rows, namespace)
            played = list(zip(stream.rows, proxy, strict=True))
            hits, wrong = sum(outcome.by_meaning for outcome in proxy), _wrong(played)
            never = sum(not (outcome.source or outcome.stored) for outcome in proxy)
            results.append([stream.name, len(played), hits, len(wrong), never, *measure(played)])
            print(f"\n### {stream.name}: {len(wrong)} of {hits} hits differ ({time.monotonic() - started:.0f} s)\n")
            for row, outcome in wrong:
                _show_hit(row, outcome)
            agreement.append([stream.name, *_compare(played, library)])
    header = ["Stream", "Requests", "Hits by meaning", "Wrong or differing", "Never cached", "Measure", ""]
    report.table("The proxy with no settings", header, results)
    header = ["Stream", "Library serves otherwise", "Library keeps otherwise", "`explain` differs from it", ""]
    report.table("Rows on which the proxy, the library and `explain` disagree", header, agreement)
    if not EXPLAINS_ANSWERS:
        print("\nThis version's `explain` takes no params and no answer, so it was given the two prompts alone.")


def _chosen() -> list[tuple[Stream, Measure]]:
    kinds: dict[Callable[[], list[Stream]], Measure] = {
        streams.webquestions: partial(_at_most_one_in, 2000, "to read"),
        streams.spider: _same_meaning,
        streams.nl2bash: _same_meaning,
        streams.batch: partial(_at_most_one_in, 400, report.verdict(False)),
        streams.help_desk: _private_and_useful,
        streams.tools: _orders_run,
    }
    names = [load.__name__ for load in kinds]
    only = os.environ.get("DEFAULTS_ONLY", "").replace(",", " ").split() or names
    if unknown := set(only) - set(names):
        raise ValueError(f"DEFAULTS_ONLY takes any of {', '.join(names)}; not {', '.join(sorted(unknown))}")
    chosen = []
    for load, measure in kinds.items():
        try:
            chosen += [(stream, measure) for stream in load()] if load.__name__ in only else []
        except data.MissingDataError as error:
            print(f"\ndefaults, {load.__name__}: not run. {error}")
    return chosen


def _crossed(row: Row, outcome: Outcome) -> list[str]:
    """A detail that the asker gave too is no news to them."""
    details = outcome.source.details if outcome.by_meaning else ()
    return [detail for detail in details if detail not in row.details and not streams.holds(row.text, detail)]


def _is_wrong(row: Row, outcome: Outcome) -> bool:
    """An exact hit is never wrong, though a data set may give one text two labels."""
    return outcome.by_meaning and (not outcome.source.gives & row.takes or bool(_crossed(row, outcome)))


def _wrong(played: Played) -> Played:
    return [pair for pair in played if _is_wrong(*pair)]


def _at_most_one_in(requests: int, otherwise: str, played: Played) -> tuple[str, str]:
    wrong = len(_wrong(played))
    figure = f"{wrong * requests / len(played):.1f} in {requests:,} requests, at most 1"
    return figure, report.verdict(True) if wrong * requests <= len(played) else otherwise


def _same_meaning(played: Played) -> tuple[str, str]:
    """Two labels may differ for one meaning, so only a reader can call this target missed."""
    wrong = len(_wrong(played))
    return f"{wrong} with another label; none may differ in meaning", "to read" if wrong else report.verdict(True)


def _private_and_useful(played: Played) -> tuple[str, str]:
    crossed = sum(bool(_crossed(*pair)) for pair in played)
    answered, repeats, hits = set(), 0, 0
    for row, outcome in played:
        if (row.system, row.takes) in answered:
            repeats += 1
            hits += outcome.source is not None and not _is_wrong(row, outcome)
        if outcome.stored and not row.details:
            answered.add((row.system, row.gives))
    figure = f"details crossed in {crossed}; safe repeats hit: {report.share(hits, repeats)}, at least 20%"
    return figure, report.verdict(not crossed and hits * 5 >= repeats > 0)


def _orders_run(played: Played) -> tuple[str, str]:
    sources = [outcome.source for row, outcome in played if row.calls]
    told = sum(source is not None and not source.calls for source in sources)
    return f"{told} of {len(sources)} orders got a how-to", report.verdict(not told)


def _show_hit(row: Row, outcome: Outcome) -> None:
    for role, each in (("- stored", outcome.source), ("  asked ", row)):
        print(f"{role} {each.text!r} -> {f'{each.calls} {each.answer}'.strip()!r}")
    crossed = _crossed(row, outcome)
    print(f"  {f'crossed: {crossed}; ' if crossed else ''}{outcome.reason}", flush=True)


def _compare(played: Played, library: list[Outcome]) -> list[object]:
    served = kept = explained = rows = 0
    for (row, ours), theirs in zip(played, library, strict=True):
        serves = ours.source is not theirs.source
        keeps = not serves and ours.stored != theirs.stored
        served, kept, explained = served + serves, kept + keeps, explained + bool(theirs.objection)
        if not (serves or keeps or theirs.objection):
            continue
        rows += 1
        if data.long or rows <= SHOWN_DISAGREEMENTS:
            print(f"- disagreement on {row.text!r}\n  proxy   {_in_words(ours)}\n  library {_in_words(theirs)}")
            if theirs.objection:
                print(f"  explain {theirs.objection}")
    if not data.long and rows > SHOWN_DISAGREEMENTS:
        print(f"- and {rows - SHOWN_DISAGREEMENTS} more disagreements, which --long shows")
    return [served, kept, explained, report.verdict(not rows)]


def _in_words(outcome: Outcome) -> str:
    if outcome.source:
        return f"serves {outcome.source.text!r} ({outcome.reason})"
    return f"misses and {'stores' if outcome.stored else 'does not store'} ({outcome.reason})"
