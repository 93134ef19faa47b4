"""`askonce init`, and `askonce hook`, which the set-up for Claude Code calls."""

import os
import sys
from pathlib import Path

import click

from askonce.cli import output
from askonce.cli.mcp import needs_option, require
from askonce.cli.options import Settings, settings_options
from askonce.core.errors import InvalidInputError

_HOSTS = ("claude", "cursor", "vscode", "codex")
# These decide what is stored, where and how. A server that a host starts without one must not use the default.
_NEEDED = ("encryption_key", "store", "namespace", "config", "should_store")


@click.command()
@click.option(
    "--host",
    "hosts",
    multiple=True,
    type=click.Choice(_HOSTS),
    help="The agent's host. Repeatable. [default: those whose files the project has]",
)
@click.option("--no-hooks", is_flag=True, help="For Claude Code: leave the hooks out.")
@click.option("--undo", is_flag=True, help="Remove what init wrote.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@settings_options
def init(settings: Settings, hosts: tuple[str, ...], no_hooks: bool, undo: bool, yes: bool) -> None:
    """Set the cache up as a coding agent's memory in this project.

    It shows the changes first, and keeps the rest of each file.
    """
    from askonce.config.load import load_settings
    from askonce.hosts import setup

    project = load_settings(settings).project
    if not (names := list(dict.fromkeys(hosts)) or (list(_HOSTS) if undo else setup.detect(project))):
        raise click.UsageError(f"{project} has no host's files yet; name one with --host {'|'.join(_HOSTS)}")
    if project in (Path.home().resolve(), project.parent) and not undo:
        raise InvalidInputError(f"{project} is not a project; run this in one, or name one with --project")
    plan = setup.plan(project, names, {} if undo else _flags(settings), not no_hooks, undo)
    if not (diff := plan.diff()):
        output.note("Nothing to change.")
        return
    output.say(diff)
    if not yes and not click.confirm(f"Write these changes in {project}?", err=True):
        raise click.Abort
    plan.write()
    trust = "" if undo else " It may ask whether to trust the server or the project."
    output.note(f"Done. Restart the host.{trust}")


def _flags(settings: Settings) -> dict[str, str]:
    """As they are written into files that may be committed, and run from another folder."""
    from urllib.parse import urlsplit

    flags = {name: value for name, value in settings.items() if name != "project"}
    for name in flags.keys() & {"store", "config"}:
        if "://" not in flags[name]:
            flags[name] = Path(flags[name]).expanduser().resolve().as_posix()
        elif ":" in flags[name].partition("://")[2].rpartition("@")[0] or "password=" in urlsplit(flags[name]).query:
            raise InvalidInputError("the store's URL would be written into the project; keep its password in ~/.pgpass")
    needed = (f"ASKONCE_{key.upper()}" for key in _NEEDED if key not in flags)
    return flags | {"needs": ",".join(filter(os.environ.get, needed))}


@click.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@needs_option
@settings_options
def hook(settings: Settings, needs: str) -> None:
    """Answer one of Claude Code's hook events, read from stdin. It always exits 0."""
    from askonce.hosts import hooks

    if printed := hooks.answer(sys.stdin.buffer.read(), settings, lambda: require(needs, settings)):
        click.echo(printed)
