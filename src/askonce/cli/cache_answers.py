"""`askonce cache get|lookup|set|confirm|reject|correct`: one answer, by its key."""

from typing import TYPE_CHECKING, Any

import click

from askonce.cli import output
from askonce.cli.entry_views import full_id
from askonce.cli.inputs import params_option, text_arguments, ttl_option
from askonce.cli.options import cache_options, profile_option, threshold_option

if TYPE_CHECKING:
    from askonce.cache import Cache
    from askonce.core.results import Lookup


@click.command()
@text_arguments("model", "prompt")
@params_option
@cache_options
def get(cache: "Cache", as_json: bool, **key: Any) -> None:
    """Print the response stored under exactly this key.

    A PROMPT of - reads standard input. A miss exits 1, with its reason on stderr.
    """
    found = cache.lookup(**key, profile="exact")
    if found.entry and found.entry.freshness == "stale" and not as_json:
        output.note(f"hit: {found.reason}")
    _report(found, as_json)


@click.command()
@text_arguments("model", "prompt")
@params_option
@profile_option
@threshold_option
@cache_options
def lookup(cache: "Cache", as_json: bool, **request: Any) -> None:
    """Print the response to this prompt, or to a rewording of it.

    The reason for the hit or miss goes to stderr. A miss exits 1.
    """
    found = cache.lookup(**request)
    if found.entry and not as_json:
        output.note(f"hit: {found.reason}; entry {found.entry.id}")
    _report(found, as_json)


@click.command("set")
@text_arguments("model", "prompt", "response")
@params_option
@ttl_option(help="How long it is fresh. [default: the profile's; never with --source]")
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
@cache_options
def set_(cache: "Cache", as_json: bool, **arguments: Any) -> None:
    """Store a response and print its entry's id.

    A PROMPT or RESPONSE of - reads standard input. Put -- before text that starts with a dash.
    """
    # An option that is left out must stay out: the library's default depends on the others.
    stored = cache.set(**{name: value for name, value in arguments.items() if value is not None})
    output.report(as_json, stored, stored.id)
    if stored.evicted and not as_json:
        output.note(f"Evicted {output.counted(stored.evicted)} to make room.")


@click.command()
@click.argument("id")
@click.option("--source", "sources", multiple=True, help="A source, in place of the entry's own. Repeatable.")
@cache_options
def confirm(cache: "Cache", id: str, sources: tuple[str, ...], as_json: bool) -> None:
    """Declare that an entry still holds, though its sources changed."""
    cache.confirm(id := full_id(cache, id), sources=sources or None)
    output.report(as_json, {"confirmed": id}, f"Entry {id} is current.")


@click.command()
@click.argument("id")
@text_arguments("prompt")
@cache_options
def reject(cache: "Cache", id: str, prompt: str, as_json: bool) -> None:
    """Mark a hit as wrong, for good.

    The entry ID is never served for PROMPT again. If PROMPT is the entry's own, it is deleted.
    """
    cache.reject(id := full_id(cache, id), prompt)
    output.report(as_json, {"rejected": id}, f"Entry {id} will not be served for this prompt again.")


@click.command()
@click.argument("id")
@text_arguments("response")
@cache_options
def correct(cache: "Cache", id: str, response: str, as_json: bool) -> None:
    """Change an entry's answer in place.

    The proxy replays the new answer too. What was derived from the old one is deleted.
    Keep each variable, such as {{name}}.
    """
    deleted = cache.correct(id := full_id(cache, id), response)
    derived = f" Deleted {output.counted(len(deleted))} derived from it." if deleted else ""
    output.report(as_json, {"corrected": id, "deleted": deleted}, f"Corrected {id}.{derived}")


def _report(found: "Lookup", as_json: bool) -> None:
    from askonce.core.shapes import lookup_json

    if as_json:
        output.print_json(lookup_json(found))
    elif found.entry:
        output.print_response(found.entry.response)
    if not found.hit:
        output.miss(None if as_json else f"miss: {found.reason}")


COMMANDS = [get, lookup, set_, confirm, reject, correct]
