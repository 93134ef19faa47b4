"""`askonce serve`."""

from typing import Any

import click

from askonce.cli import output
from askonce.cli.options import Settings, settings_options


@click.command()
@click.option("--host", help="The address to listen on. Any but loopback needs ASKONCE_TOKEN. [default: 127.0.0.1]")
@click.option("--port", type=int, help="The port; 0 takes a free one. [default: 7350]")
@click.option("--workers", type=int, metavar="N", help="How many processes answer requests. [default: 1]")
@click.option("--log-level", metavar="debug|info|warning|error", help="info logs each request. [default: warning]")
@click.option("--openai-upstream", metavar="URL", help="An OpenAI-compatible server's base URL, ending in /v1.")
@click.option("--anthropic-upstream", metavar="URL", help="An Anthropic-compatible server's base URL.")
@click.option(
    "--mode",
    metavar="live|shadow|record|replay",
    help="Cache, make a recording, or serve only a recording. [default: live]",
)
@click.option("--profile", "default_profile", metavar="NAME", help="The profile of requests that name none.")
@click.option("--breakpoints/--no-breakpoints", default=None, help="Mark reused prefixes for the provider's cache.")
@click.option("--fan-out/--no-fan-out", default=None, help="Let one request warm a shared prefix before the rest go.")
@click.option("--compress/--no-compress", default=None, help="Shorten each miss. This changes what the model reads.")
@settings_options
def serve(settings: Settings, **flags: Any) -> None:
    """Run a caching proxy for OpenAI and Anthropic clients.

    Without an upstream, requests go to the two vendors. Naming one switches off the other's default.
    """
    from askonce.proxy import server

    server.serve(settings | {name: value for name, value in flags.items() if value is not None}, output.say)
