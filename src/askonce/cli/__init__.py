"""The `askonce` command.

Every module here is loaded for `--help` and for each press of Tab, so each imports rich and the
library only inside the functions that use them.
"""

import os
import sys
from pathlib import Path
from typing import Any

import click

from askonce.cli import (
    cache_admin,
    cache_answers,
    cache_browse,
    cache_transfer,
    calibrate,
    completion,
    doctor,
    explain,
    init,
    mcp,
    models,
    output,
    replay,
    run,
    serve,
)
from askonce.core.errors import AskonceError

__all__ = ["main"]


class _Program(click.Group):
    """The root command group. It turns errors and interrupts into exit statuses, without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes stdout on its way out, and would complain of the pipe again.
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), sys.stdout.fileno())
            ctx.exit(output.EXIT_BROKEN_PIPE)
        except (AskonceError, OSError) as error:
            output.note(f"Error: {error}")
            ctx.exit(output.EXIT_USAGE)
        except KeyboardInterrupt:
            output.note("Interrupted.")
            ctx.exit(output.EXIT_INTERRUPTED)


@click.group(
    commands=[*cache_answers.COMMANDS, *cache_browse.COMMANDS, *cache_admin.COMMANDS, *cache_transfer.COMMANDS]
)
def cache() -> None:
    """Read, write, search and maintain the cache."""


_COMMANDS = [
    *(cache, explain.explain, calibrate.calibrate, replay.replay, doctor.doctor, run.run, serve.serve),
    *(mcp.mcp, init.init, init.hook, models.models, completion.completion),
]


@click.group("askonce", cls=_Program, commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="askonce", message="askonce %(version)s")
def main() -> None:
    """A local-first cache for LLM calls.

    Options follow the subcommand. Exit status: 0 fine, 1 a miss or findings, 2 a wrong call or input.
    """
