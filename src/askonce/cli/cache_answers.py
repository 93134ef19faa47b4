"""`askonce cache get|lookup|set|confirm|reject|correct`: one answer, by its key."""

from typing import TYPE_CHECKING, Any

import click

from askonce.cli import output
from askonce.cli.inputs import params_option, parse_ttl, text_arguments
from askonce.cli.options import Settings, json_option, open_cache, profile_option, settings_options, threshold_option

if TYPE_CHECKING:
    from askonce.core.results import Lookup
    from askonce.rules.request import WriteOptions


@click.command()
@text_arguments("model", "prompt")
@params_option
@settings_options
@json_option
def get(settings: Settings, model: str, prompt: str, params: dict[str, Any], as_json: bool) -> None:
    """Print the response stored under exactly this key.

    A PROMPT of - reads standard input. A miss exits 1, with its reason on stderr.
    """
    with open_cache(settings) as cache:
        found = cache.lookup(model, prompt, params, profile="exact")
    if found.entry and found.entry.freshness == "stale" and not as_json:
        output.note(f"hit: {found.reason}")
    _report(found, as_json)


@click.command()
@text_arguments("model", "prompt")
@params_option
@profile_option
@threshold_option
@settings_options
@json_option
def lookup(
    settings: Settings,
    model: str,
    prompt: str,
    params: dict[str, Any],
    profile: str | None,
    threshold: float | None,
    as_json: bool,
) -> None:
    """Print the response to this prompt, or to a rewording of it.

    The reason for the hit or miss goes to stderr. A miss exits 1.
    """
    with open_cache(settings) as cache:
        found = cache.lookup(model, prompt, params, profile=profile, threshold=threshold)
    if found.entry and not as_json:
        output.note(f"hit: {found.reason}; entry {found.entry.id}")
    _report(found, as_json)


@click.command("set")
@text_arguments("model", "prompt", "response")
@params_option
@click.option(
    "--ttl", metavar="SECONDS|never", help="How long it is fresh. [default: the profile's; never with --source]"
)
@click.option("--stale-while-revalidate", type=float, metavar="SECONDS", help="How long after that it is served stale.")
@click.option("--tag", "tags", multiple=True, help="A label to list or invalidate by. Repeatable.")
@click.option("--derived-from", multiple=True, metavar="ID", help="An entry this one was made from. Repeatable.")
@click.option(
    "--source",
    "sources",
    multiple=True,
    type=click.Path(readable=False),
    help="A file, folder, glob, FILE::SYMBOL or FILE:10-40. The entry is withheld while it differs. Repeatable.",
)
@profile_option
@settings_options
@json_option
def set_(
    settings: Settings,
    model: str,
    prompt: str,
    response: str,
    params: dict[str, Any],
    ttl: str | None,
    stale_while_revalidate: float | None,
    tags: tuple[str, ...],
    derived_from: tuple[str, ...],
    sources: tuple[str, ...],
    profile: str | None,
    as_json: bool,
) -> None:
    """Store a response and print its entry's id.

    A PROMPT or RESPONSE of - reads standard input. Put -- before text that starts with a dash.
    """
    from askonce.core.shapes import stored_json

    # An option that is left out must stay out: the library's default depends on the others.
    options: WriteOptions = {"tags": tags, "derived_from": derived_from, "sources": sources}
    if ttl is not None:
        options["ttl"] = parse_ttl(ttl)
    if stale_while_revalidate is not None:
        options["stale_while_revalidate"] = stale_while_revalidate
    with open_cache(settings) as cache:
        stored = cache.set(model, prompt, response, params, profile=profile, **options)
    if as_json:
        output.print_json(stored_json(stored))
        return
    output.say(stored.id)
    if stored.evicted:
        output.note(f"Evicted {output.counted(stored.evicted)} to make room.")


@click.command()
@click.argument("id")
@click.option("--source", "sources", multiple=True, help="A source, in place of the entry's own. Repeatable.")
@settings_options
@json_option
def confirm(settings: Settings, id: str, sources: tuple[str, ...], as_json: bool) -> None:
    """Declare that an entry still holds, though its sources changed."""
    with open_cache(settings) as cache:
        cache.confirm(id, sources=sources or None)
    if as_json:
        output.print_json({"confirmed": id})
    else:
        output.say(f"Entry {id} is current.")


@click.command()
@click.argument("id")
@text_arguments("prompt")
@settings_options
@json_option
def reject(settings: Settings, id: str, prompt: str, as_json: bool) -> None:
    """Mark a hit as wrong, for good.

    The entry ID is never served for PROMPT again. If PROMPT is the entry's own, it is deleted.
    """
    with open_cache(settings) as cache:
        cache.reject(id, prompt)
    if as_json:
        output.print_json({"rejected": id})
    else:
        output.say(f"Entry {id} will not be served for this prompt again.")


@click.command()
@click.argument("id")
@text_arguments("response")
@settings_options
@json_option
def correct(settings: Settings, id: str, response: str, as_json: bool) -> None:
    """Change an entry's answer in place.

    The proxy replays the new answer too. What was derived from the old one is deleted.
    """
    with open_cache(settings) as cache:
        deleted = cache.correct(id, response)
    if as_json:
        output.print_json({"corrected": id, "deleted": deleted})
    else:
        output.say(f"Corrected {id}." + (f" Deleted {output.counted(len(deleted))} derived from it." * bool(deleted)))


def _report(found: "Lookup", as_json: bool) -> None:
    from askonce.core.shapes import lookup_json

    if as_json:
        output.print_json(lookup_json(found))
    elif found.entry:
        output.print_response(found.entry.response)
    if not found.hit:
        output.miss(None if as_json else f"miss: {found.reason}")


COMMANDS = [get, lookup, set_, confirm, reject, correct]
