"""`askonce mcp`."""

import os

import click

from askonce.cli.options import Settings, settings_options
from askonce.core.errors import ConfigError

needs_option = click.option("--needs", default="", metavar="VARIABLES", help="Refuse to run without these ASKONCE_*.")


def require(needs: str, settings: Settings) -> None:
    """Some hosts keep the user's variables from their servers, and no default can stand in for a key or a store."""
    from askonce.config.load import load_settings

    for variable in filter(None, needs.split(",")):
        key = variable.removeprefix("ASKONCE_").lower()
        has_key = key == "encryption_key" and load_settings(settings).encryption_key  # perhaps from a config file
        if not (os.environ.get(variable) or key in settings or has_key):
            raise ConfigError(
                f"askonce was set up with {variable}, but the host did not pass it on. Start the host where it is "
                "exported. To do without it, run `askonce init --undo` and then `askonce init`."
            )


@click.command()
@click.option("--compact", is_flag=True, help="Give short tool definitions and replies, to save the agent's tokens.")
@click.option("--by-init", is_flag=False, flag_value="", hidden=True, expose_value=False)  # see hosts/launch.py
@needs_option
@settings_options
def mcp(settings: Settings, compact: bool, needs: str) -> None:
    """Serve the cache to an agent over MCP, on stdin and stdout.

    Some hosts start servers outside the project: name it with --project.
    """
    from askonce.mcp.sdk import require_sdk

    require(needs, settings)
    require_sdk()
    from askonce.mcp.server import serve_stdio

    serve_stdio(compact, **settings)
