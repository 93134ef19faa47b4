"""`askonce cache list|show|query|related|review|mark`: looking through the entries."""

import click

from askonce.cli import output
from askonce.cli.audit_view import print_review
from askonce.cli.entry_views import CONTENT_HEADER, IDENTITY_HEADER, content, identity, print_entry
from askonce.cli.inputs import text_arguments
from askonce.cli.options import Settings, all_namespaces_option, json_option, open_cache, settings_options
from askonce.cli.output import Line


@click.command("list")
@click.option("--model", help="Only this model's entries.")
@click.option("--tag", help="Only entries with this tag.")
@click.option("--containing", metavar="WORDS", help="Only entries with all these words, or an id that starts so.")
@click.option("--limit", default=50, show_default=True, help="The most entries to list.")
@click.option("--offset", default=0, help="How many to skip first.")
@settings_options
@all_namespaces_option
@json_option
def list_(
    settings: Settings,
    namespace: str | None,
    model: str | None,
    tag: str | None,
    containing: str | None,
    limit: int,
    offset: int,
    as_json: bool,
) -> None:
    """List entries, newest first, and why any is withheld."""
    from askonce.core.shapes import entry_json

    with open_cache(settings) as cache:
        listed = cache.entries(
            model=model, tag=tag, containing=containing, limit=limit, offset=offset, namespace=namespace
        )
    if as_json:
        output.print_json({"entries": [{**entry_json(each.entry), "withheld": each.withheld} for each in listed]})
    elif not listed:
        output.note("No entries.")
    else:
        output.print_table(
            [IDENTITY_HEADER, "Age", "Hits", CONTENT_HEADER],
            (
                [
                    identity(each.entry, namespace is not None),
                    output.duration(each.entry.age),
                    str(each.entry.hit_count),
                    content(each.entry, each.withheld),
                ]
                for each in listed
            ),
        )
        if len(listed) == limit:
            output.note(f"There may be more: continue with --offset {offset + limit}.")


@click.command()
@click.argument("id")
@settings_options
@all_namespaces_option
@json_option
def show(settings: Settings, namespace: str | None, id: str, as_json: bool) -> None:
    """Print one whole entry, without counting a hit."""
    from askonce.core.shapes import entry_json

    with open_cache(settings) as cache:
        entry = cache.entry(id, namespace=namespace)
    if entry is None:
        if as_json:
            output.print_json(None)
        output.miss(f"miss: entry {id} is not here, or is withheld (`askonce cache list` says why)")
    if as_json:
        output.print_json(entry_json(entry))
    else:
        print_entry(entry)


@click.command()
@text_arguments("text")
@click.option("--top-k", default=5, show_default=True, help="The most matches to show.")
@click.option("--min-similarity", default=0.3, show_default=True, help="The least similarity to show.")
@click.option("--file", type=click.Path(readable=False), help="Only entries made from this file, folder or symbol.")
@settings_options
@all_namespaces_option
@json_option
def query(
    settings: Settings,
    namespace: str | None,
    text: str,
    top_k: int,
    min_similarity: float,
    file: str | None,
    as_json: bool,
) -> None:
    """Search prompts and responses by meaning and keyword.

    A match marked reusable asks the same as TEXT, and one marked answers answers it; the others are only about it.
    A TEXT of - reads standard input. No match exits 1.
    """
    from askonce.core.shapes import match_json

    with open_cache(settings) as cache:
        matches = cache.query(text, top_k, min_similarity, file=file, namespace=namespace)
    if as_json:
        output.print_json({"matches": [match_json(match) for match in matches]})
    elif matches:
        output.print_table(
            [IDENTITY_HEADER, "Match", "Age", CONTENT_HEADER],
            (
                [
                    identity(match.entry, namespace is not None),
                    [
                        Line(f"{match.similarity:.2f}"),
                        *([Line("reusable", "green")] if match.reusable else []),
                        *([Line("answers", "green")] if match.answers and not match.reusable else []),
                        *([Line("literal", "dim")] if match.literal else []),
                    ],
                    output.duration(match.age),
                    content(match.entry),
                ]
                for match in matches
            ),
        )
    if not matches:
        output.miss(None if as_json else "No matches.")


@click.command()
@click.argument("id")
@click.option(
    "--relation", type=click.Choice(["similar", "agrees", "derived-from"]), help="Follow only this kind of link."
)
@click.option("--depth", default=1, show_default=True, help="How many links to follow, at most 5.")
@click.option("--limit", default=20, show_default=True, help="The most entries to show.")
@settings_options
@all_namespaces_option
@json_option
def related(
    settings: Settings, namespace: str | None, id: str, relation: str | None, depth: int, limit: int, as_json: bool
) -> None:
    """List an entry's parents, children, group and similar entries."""
    from askonce.core.shapes import related_json

    names = {"similar": "similar {0.weight:.2f}", "agrees": "agrees", "derived-from": "{0.direction}"}
    with open_cache(settings) as cache:
        found = cache.related(id, relation, depth, limit, namespace=namespace)
    if as_json:
        output.print_json({"related": [related_json(each) for each in found]})
    elif not found:
        output.note("No related entries.")
    else:
        output.print_table(
            [IDENTITY_HEADER, "Link", CONTENT_HEADER],
            (
                [
                    identity(each.entry, namespace is not None),
                    [Line(names[each.relation].format(each)), Line(f"depth {each.depth}", "dim")],
                    content(each.entry),
                ]
                for each in found
            ),
        )


@click.command()
@click.option(
    "--outcome", type=click.Choice(["disagreed", "hit", "refused", "judged"]), help="Only those with this outcome."
)
@click.option("--limit", default=50, show_default=True, help="The most to list.")
@settings_options
@all_namespaces_option
@json_option
def review(settings: Settings, namespace: str | None, outcome: str | None, limit: int, as_json: bool) -> None:
    """List recent hits by meaning, refusals and disagreements.

    Newest first. The pairs that an audit or shadow mode found wrong have the outcome `disagreed`. Those with a
    verdict, however old, are under `judged`.
    """
    from askonce.core.shapes import review_json

    with open_cache(settings) as cache:
        reviews = cache.reviews(outcome, limit, namespace=namespace)
    if as_json:
        output.print_json({"reviews": [review_json(each) for each in reviews]})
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
@settings_options
@all_namespaces_option
@json_option
def mark(settings: Settings, namespace: str | None, id: str, verdict: str, all_callers: bool, as_json: bool) -> None:
    """Give a verdict on a review, or undo it.

    `right` serves the answer for that prompt, and `wrong` never does.
    """
    given = None if verdict == "undo" else verdict
    with open_cache(settings) as cache:
        cache.mark(id, given, all_callers=all_callers, namespace=namespace)
    if as_json:
        output.print_json({"id": id, "verdict": given})
    else:
        output.say(f"Marked {given}." if given else "The verdict is undone.")


COMMANDS = [list_, show, query, related, review, mark]
