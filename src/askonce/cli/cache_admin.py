"""`askonce cache invalidate|clear|stats|check`: looking after the store."""

import sys
from typing import TYPE_CHECKING

import click

from askonce.cli import output
from askonce.cli.audit_view import print_audits, print_earned
from askonce.cli.entry_views import CONTENT_HEADER, IDENTITY_HEADER, content, identity
from askonce.cli.options import Settings, all_namespaces_option, json_option, open_cache, settings_options
from askonce.cli.output import counted
from askonce.cli.spend_view import print_spend

if TYPE_CHECKING:
    from askonce.core.reports import Stats


@click.command()
@click.argument("id", required=False)
@click.option("--tag", help="Delete the entries with this tag.")
@click.option("--model", help="Delete this model's entries.")
@click.option("--user", metavar="ID", help="Erase all that is kept about this end user, in every namespace.")
@click.option("--containing", metavar="WORDS", help="Delete those with all these words, within any --tag and --model.")
@click.option("--cascade", is_flag=True, help="Also delete all that was derived from them.")
@click.option("--dry-run", is_flag=True, help="Show what would go, and delete nothing.")
@settings_options
@all_namespaces_option
@json_option
def invalidate(
    settings: Settings,
    namespace: str | None,
    id: str | None,
    tag: str | None,
    model: str | None,
    user: str | None,
    containing: str | None,
    cascade: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Delete entries by id, tag, model, end user or words, and print their ids.

    An ID that matches nothing exits 1.
    """
    if containing is None and sum(selector is not None for selector in (id, tag, model, user)) != 1:
        raise click.UsageError("give exactly one of ID, --tag, --model and --user")
    if user is not None and "namespace" in settings:
        raise click.UsageError("--user erases in every namespace, so it takes no --namespace")
    with open_cache(settings) as cache:
        deleted = cache.invalidate(
            id, cascade, tag=tag, model=model, user=user, containing=containing, dry_run=dry_run, namespace=namespace
        )
    if as_json:
        output.print_json({"deleted": deleted, "dryRun": True} if dry_run else {"deleted": deleted})
    elif deleted:
        output.say("\n".join(deleted))
    if id is not None and not deleted:
        output.miss(None if as_json else f"miss: no entry has the id {id!r}")
    if not as_json:
        output.note(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(deleted))}.")


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first. Required without a terminal.")
@settings_options
@all_namespaces_option
@json_option
def clear(settings: Settings, namespace: str | None, yes: bool, as_json: bool) -> None:
    """Delete every entry of the namespace.

    It asks first, so without a terminal it needs --yes. The counters in `stats` stay.
    """
    if not yes and not (sys.stdin and sys.stdin.isatty()):
        raise click.UsageError("there is no terminal to ask on, so nothing was deleted; give --yes to delete")
    with open_cache(settings) as cache:
        if not yes:
            held = cache.stats(namespace=namespace)
            scope = "every namespace" if namespace else "this namespace"
            question = f"Delete all entries of {scope} ({held.entries:,}) from {held.store}?"
            click.confirm(output.one_line(question), abort=True, err=True)
        cleared = cache.clear(namespace=namespace)
    if as_json:
        output.print_json({"cleared": cleared})
    else:
        output.say(f"Deleted {counted(cleared)}.")


@click.command()
@click.option("--hours", type=int, help="Count only the traffic of the last so many hours, up to 90 days.")
@settings_options
@all_namespaces_option
@json_option
def stats(settings: Settings, namespace: str | None, hours: int | None, as_json: bool) -> None:
    """Show where the store is, what it holds, its hits, their errors and savings."""
    from askonce.core.shapes import stats_json

    with open_cache(settings) as cache:
        figures = cache.stats(hours=hours, namespace=namespace)
    if as_json:
        output.print_json(stats_json(figures))
        return
    output.print_fields(
        [
            ("Store", figures.store),
            ("Entries", f"{figures.entries:,} ({figures.expired:,} expired)"),
            ("Size", output.size(figures.bytes_stored)),
            ("Links", f"{figures.edges:,}"),
            ("Exact hits", f"{figures.exact_hits:,}"),
            ("Semantic hits", f"{figures.semantic_hits:,}"),
            ("Misses", f"{figures.misses:,}"),
            ("Bypasses", f"{figures.bypasses:,}"),
            ("Hit rate", f"{figures.hit_rate:.1%}"),
            ("Queries", f"{figures.query_hits:,} with matches, {figures.query_misses:,} without"),
            ("Sets", f"{figures.sets:,}"),
            ("Evictions", f"{figures.evictions:,}"),
            ("Tokens served", _tokens_served(figures)),
        ]
    )
    output.say(
        "\nTokens served counts the tokens handed back. It is not a saving when the entry\n"
        "stands in for something as cheap to redo, such as a file read."
    )
    print_earned(figures.earned)
    _print_ranking("Why no hit was earned, or an answer was no evidence:", figures.earned.unearned)
    print_audits(figures)
    print_spend(figures.spend)
    _print_ranking("Misses, by the reason:", figures.miss_reasons)
    _print_ranking("Bypasses, by the reason:", figures.bypass_reasons)
    _print_ranking("Misses that had a similar prompt, by the check that refused it:", figures.refusals)
    _print_ranking("Misses of a question asked before, by the request field that differed:", figures.splits)
    _print_ranking("Misses that were not compared by meaning, by the reason:", figures.exact_only)
    if figures.top_entries:
        output.say("\nMost used:")
        output.print_table(
            [IDENTITY_HEADER, "Hits", CONTENT_HEADER],
            ([identity(top, namespace is not None), str(top.hit_count), content(top)] for top in figures.top_entries),
        )


def _print_ranking(title: str, counts: dict[str, int]) -> None:
    if counts:
        output.say(f"\n{title}")
        ranked = sorted(counts.items(), key=lambda named: -named[1])
        output.print_fields([(f"  {output.one_line(name)}", f"{count:,}") for name, count in ranked])


def _tokens_served(figures: "Stats") -> str:
    if not figures.tokens_estimated:
        return f"{figures.tokens_served:,}"
    part = "" if figures.tokens_estimated == figures.tokens_served else f"{figures.tokens_estimated:,} of them "
    return f"about {figures.tokens_served:,} ({part}estimated from length)"


@click.command()
@settings_options
@json_option
def check(settings: Settings, as_json: bool) -> None:
    """Verify the whole store, and repair its index.

    Exits 1 when problems remain.
    """
    from askonce.core.shapes import camel_cased

    with open_cache(settings) as cache:
        report = cache.check()
    if as_json:
        output.print_json({"ok": report.ok, **camel_cased(report)})
    else:
        for repair in report.repairs:
            output.say(f"repaired: {repair}")
        for problem in report.problems:
            output.say(f"problem: {problem}")
        if report.awaiting_vectors:
            output.say(
                f"Not searchable by meaning until the embedder is available: {counted(report.awaiting_vectors)}."
            )
        remaining = "no problems" if report.ok else counted(len(report.problems), "problem", "problems")
        output.say(f"Checked {counted(report.entries)}: {remaining}.")
    if not report.ok:
        output.miss()


COMMANDS = [invalidate, clear, stats, check]
