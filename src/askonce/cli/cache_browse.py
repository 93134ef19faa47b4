"""`askonce cache list|show|query|related|review|mark`: looking through the entries."""

from typing import TYPE_CHECKING, Any

import click

from askonce.cli import output
from askonce.cli.entry_views import EntryRow, full_id, print_entries, print_entry, print_review
from askonce.cli.inputs import text_arguments
from askonce.cli.options import wide_cache_options
from askonce.cli.output import Line

if TYPE_CHECKING:
    from askonce.cache import Cache
    from askonce.core.reports import Match, Related


@click.command("list")
@click.option("--model", help="Only this model's entries.")
@click.option("--tag", help="Only entries with this tag.")
@click.option("--containing", metavar="WORDS", help="Only entries with all these words, or an id that starts so.")
@click.option("--limit", default=50, show_default=True, help="The most entries to list.")
@click.option("--offset", default=0, help="How many to skip first.")
@wide_cache_options
def list_(cache: "Cache", namespace: str | None, limit: int, offset: int, as_json: bool, **filters: Any) -> None:
    """List entries, newest first, and why any is withheld."""
    listed = cache.entries(**filters, limit=limit, offset=offset, namespace=namespace)
    if as_json:
        output.print_json({"entries": listed})
    elif not listed:
        output.note("No entries.")
    else:
        rows = (
            EntryRow(each.entry, [output.duration(each.entry.age), str(each.entry.hit_count)], each.withheld)
            for each in listed
        )
        print_entries(["Age", "Hits"], rows, namespace)
        if len(listed) == limit:
            output.note(f"There may be more: continue with --offset {offset + limit}.")


@click.command()
@click.argument("id")
@wide_cache_options
def show(cache: "Cache", namespace: str | None, id: str, as_json: bool) -> None:
    """Print one whole entry, without counting a hit."""
    entry = cache.entry(full_id(cache, id, namespace), namespace=namespace)
    if as_json:
        output.print_json(entry)
    elif entry:
        print_entry(entry)
    if entry is None:
        output.miss(f"miss: entry {id} is not here, or is withheld (`askonce cache list` says why)")


@click.command()
@text_arguments("text")
@click.option("--top-k", default=5, show_default=True, help="The most matches to show.")
@click.option("--min-similarity", default=0.3, show_default=True, help="The least similarity to show.")
@click.option("--file", type=click.Path(readable=False), help="Only entries made from this file, folder or symbol.")
@wide_cache_options
def query(cache: "Cache", namespace: str | None, min_similarity: float, as_json: bool, **search: Any) -> None:
    """Search prompts and responses by meaning and keyword.

    A match marked reusable asks the same as TEXT, and one marked answers answers it; the others are only about it.
    A TEXT of - reads standard input. Outdated entries come last. No current match exits 1.
    """
    matches, outdated = cache.internal.query(**search, floor=min_similarity, namespace=namespace, with_outdated=True)
    if as_json:
        named = [{"id": each.entry.id, "prompt": each.entry.prompt, "changes": each.changes} for each in outdated]
        output.print_json({"matches": matches, "outdated": named} if named else {"matches": matches})
    elif matches or outdated:
        rows = [EntryRow(each.entry, [_marks(each), output.duration(each.age)]) for each in matches]
        rows += (EntryRow(x.entry, ["outdated", output.duration(x.entry.age)], "; ".join(x.changes)) for x in outdated)
        print_entries(["Match", "Age"], rows, namespace)
    if not matches:
        output.miss(None if as_json else "No current matches." if outdated else "No matches.")


def _marks(match: "Match") -> list[Line]:
    lines = [Line(f"{match.similarity:.2f}")]
    if match.reusable or match.answers:
        lines.append(Line("reusable" if match.reusable else "answers", "green"))
    return [*lines, Line("literal", "dim")] if match.literal else lines


@click.command()
@click.argument("id")
@click.option(
    "--relation", type=click.Choice(["similar", "agrees", "derived-from"]), help="Follow only this kind of link."
)
@click.option("--depth", default=1, show_default=True, help="How many links to follow, at most 5.")
@click.option("--limit", default=20, show_default=True, help="The most entries to show.")
@wide_cache_options
def related(cache: "Cache", namespace: str | None, id: str, as_json: bool, **search: Any) -> None:
    """List an entry's parents, children, group and similar entries."""
    found = cache.related(full_id(cache, id, namespace), **search, namespace=namespace)
    if as_json:
        output.print_json({"related": found})
    elif not found:
        output.note("No related entries.")
    else:
        print_entries(["Link"], (EntryRow(each.entry, [_link(each)]) for each in found), namespace)


def _link(link: "Related") -> list[Line]:
    names = {"similar": f"similar {link.weight:.2f}", "agrees": "agrees", "derived-from": link.direction}
    return [Line(names[link.relation]), Line(f"depth {link.depth}", "dim")]


@click.command()
@click.option(
    "--outcome", type=click.Choice(["disagreed", "hit", "refused", "judged"]), help="Only those with this outcome."
)
@click.option("--limit", default=50, show_default=True, help="The most to list.")
@wide_cache_options
def review(cache: "Cache", namespace: str | None, outcome: str | None, limit: int, as_json: bool) -> None:
    """List recent hits by meaning, refusals and disagreements.

    Newest first. The pairs that an audit or shadow mode found wrong have the outcome `disagreed`. Those with a
    verdict, however old, are under `judged`.
    """
    reviews = cache.reviews(outcome, limit, namespace=namespace)
    if as_json:
        output.print_json({"reviews": reviews})
    elif not reviews:
        output.note("Nothing to review.")
    else:
        for each in reviews:
            print_review(each, namespace is not None)
        if len(reviews) == limit:
            output.note("There may be more: raise --limit.")


@click.command()
@click.argument("id", metavar="REVIEW")
@click.argument("verdict", type=click.Choice(["right", "wrong", "undo"]))
@click.option("--all-callers", is_flag=True, help="Wrong for every caller and model of the namespace.")
@wide_cache_options
def mark(cache: "Cache", namespace: str | None, id: str, verdict: str, all_callers: bool, as_json: bool) -> None:
    """Give a verdict on a review, or undo it.

    `right` serves the answer for that prompt, and `wrong` never does.
    """
    given = None if verdict == "undo" else verdict
    cache.mark(id, given, all_callers=all_callers, namespace=namespace)
    output.report(as_json, {"id": id, "verdict": given}, f"Marked {given}." if given else "The verdict is undone.")


COMMANDS = [list_, show, query, related, review, mark]
