"""`askonce cache invalidate|clear|stats|check`: looking after the store."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from askonce.cli import output
from askonce.cli.entry_views import full_id
from askonce.cli.options import (
    Settings,
    all_namespaces_option,
    cache_options,
    json_option,
    open_cache,
    settings_options,
    wide_cache_options,
)
from askonce.cli.output import counted
from askonce.cli.stats_view import print_stats
from askonce.core.errors import StoreError

if TYPE_CHECKING:
    from askonce.cache import Cache

_QUESTION_CHARS = 100


@click.command()
@click.argument("id", required=False)
@click.option("--tag", help="Delete the entries with this tag.")
@click.option("--model", help="Delete this model's entries.")
@click.option("--user", metavar="ID", help="Erase all that is kept about this end user, in every namespace.")
@click.option(
    "--containing",
    metavar="WORDS",
    help='Delete those with all these words or "phrases", within any --tag and --model.',
)
@click.option("--cascade", is_flag=True, help="Also delete all that was derived from them.")
@click.option("--dry-run", is_flag=True, help="Show what would go, with each question, and delete nothing.")
@settings_options
@all_namespaces_option
@json_option
def invalidate(settings: Settings, id: str | None, dry_run: bool, as_json: bool, **selection: Any) -> None:
    """Delete entries by id, tag, model, end user or words, and print their ids.

    An ID that matches nothing exits 1.
    """
    selectors = (id, selection["tag"], selection["model"], selection["user"])
    if selection["containing"] is None and sum(each is not None for each in selectors) != 1:
        raise click.UsageError("give exactly one of ID, --tag, --model and --user")
    if selection["user"] is not None and "namespace" in settings:
        raise click.UsageError("--user erases in every namespace, so it takes no --namespace")
    with open_cache(settings) as cache:
        deleted = cache.invalidate(id and full_id(cache, id, selection["namespace"]), dry_run=dry_run, **selection)
        for each in deleted if dry_run and not as_json else ():
            output.note(f"{each}  {_question(cache, each)}")
    if as_json:
        output.print_json({"deleted": deleted, "dryRun": True} if dry_run else {"deleted": deleted})
    elif deleted and not (dry_run and sys.stdout.isatty()):  # a pipe still gets bare ids
        output.say("\n".join(deleted))
    if id is not None and not deleted:
        output.miss(None if as_json else f"miss: no entry has the id {id!r}")
    if not as_json:
        output.note(f"{'Would delete' if dry_run else 'Deleted'} {counted(len(deleted))}.")


def _question(cache: "Cache", id: str) -> str:
    with suppress(StoreError):  # a damaged entry can still be deleted
        if entry := cache.internal.engine.read(id):
            return entry.question[:_QUESTION_CHARS] + "..." * (len(entry.question) > _QUESTION_CHARS)
    return ""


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
    output.report(as_json, {"cleared": cleared}, f"Deleted {counted(cleared)}.")


@click.command()
@click.option("--hours", type=int, help="Count only the traffic of the last so many hours, up to 90 days.")
@wide_cache_options
def stats(cache: "Cache", namespace: str | None, hours: int | None, as_json: bool) -> None:
    """Show where the store is, what it holds, its hits, their errors and savings."""
    from askonce.core.shapes import stats_json

    figures = cache.stats(hours=hours, namespace=namespace)
    if as_json:
        output.print_json(stats_json(figures))
    else:
        print_stats(figures, namespace)


@click.command()
@cache_options
def check(cache: "Cache", as_json: bool) -> None:
    """Verify the whole store, and repair its index.

    Exits 1 when problems remain.
    """
    from askonce.core.shapes import camel_cased

    report = cache.check()
    if as_json:
        output.print_json({"ok": report.ok, **camel_cased(report)})
    else:
        for repair in report.repairs:
            output.say(f"repaired: {repair}")
        for problem in report.problems:
            output.say(f"problem: {problem}")
        if report.awaiting_vectors:
            models = cache.internal.engine.models
            until = "the embedder is available" if models.match_by_meaning or not models.embedder.name else "a search"
            output.say(f"Not embedded until {until}: {counted(report.awaiting_vectors)}.")
        remaining = "no problems" if report.ok else counted(len(report.problems), "problem", "problems")
        output.say(f"Checked {counted(report.entries)}: {remaining}.")
    if not report.ok:
        output.miss()


COMMANDS = [invalidate, clear, stats, check]
