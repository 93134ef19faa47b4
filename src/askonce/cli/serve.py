"""`askonce serve`."""

from functools import partial
from typing import Any

import click

from askonce.cli import output
from askonce.cli.options import Settings, settings_options


def _named(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str] | None:
    upstreams: dict[str, str] = {}
    for name, has_name, rest in (each.partition("=") for each in given):
        if not has_name or "/" in name:
            raise click.BadParameter("write it as NAME=API:URL, such as local=ollama:http://127.0.0.1:11434")
        if upstreams.setdefault(name, rest) != rest:
            raise click.BadParameter(f"the name {name!r} is given twice")
    return upstreams or None


def _only_one(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(set(given)) > 1:
        raise click.BadParameter("it takes one URL; give each further one as --upstream NAME=API:URL")
    return given[0] if given else None


_vendor_option = partial(click.option, metavar="URL", multiple=True, callback=_only_one)


@click.command()
@click.option("--host", help="The address to listen on. Any but loopback needs ASKONCE_TOKEN. [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port; 0 takes a free one. [default: 7350]")
@click.option("--tls-cert", metavar="FILE", help="Speak HTTPS, with this certificate in PEM.")
@click.option("--tls-key", metavar="FILE", help="The certificate's key, unless it is in the same file.")
@click.option("--workers", type=int, metavar="N", help="How many processes answer requests. [default: 1]")
@click.option("--log-level", metavar="debug|info|warning|error", help="info logs each request. [default: warning]")
@click.option(
    "--upstream",
    "upstreams",
    metavar="NAME=API:URL",
    multiple=True,
    callback=_named,
    help="A provider to serve at /u/NAME. API is openai, anthropic, gemini, ollama or azure. Repeatable.",
)
@_vendor_option("--openai-upstream", help="An OpenAI-compatible server's base URL, ending in /v1.")
@_vendor_option("--anthropic-upstream", help="An Anthropic-compatible server's base URL.")
@click.option(
    "--mode",
    metavar="live|shadow|record|replay",
    help="Cache, make a recording, or serve only a recording. [default: live]",
)
@click.option("--recordings", metavar="DIR", help="With --mode: the folder of the recording. [default: the store's]")
@click.option(
    "--mask",
    metavar="PATTERN",
    multiple=True,
    callback=lambda _context, _option, given: given or None,
    help="What to overlook in a recorded request: a regular expression, @date, @time or @uuid. Repeatable.",
)
@click.option("--profile", "default_profile", metavar="NAME", help="The profile of requests that name none.")
@click.option("--breakpoints/--no-breakpoints", default=None, help="Mark reused prefixes for the provider's cache.")
@click.option("--fan-out/--no-fan-out", default=None, help="Let one request warm a shared prefix before the rest go.")
@click.option("--compress/--no-compress", default=None, help="Shorten each miss. This changes what the model reads.")
@settings_options
def serve(settings: Settings, **flags: Any) -> None:
    """Run a caching proxy for OpenAI, Anthropic, Gemini, Ollama and Azure clients.

    Without an upstream, requests go to OpenAI and Anthropic. Giving any switches those defaults off.
    """
    from askonce.proxy import server

    server.serve(settings | {name: value for name, value in flags.items() if value is not None}, output.say)
