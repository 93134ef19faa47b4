"""`askonce completion`."""

import click

from askonce.cli import output


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    In ~/.bashrc:    eval "$(askonce completion bash)"
    In ~/.zshrc:     eval "$(askonce completion zsh)"
    In config.fish:  askonce completion fish | source
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    completer = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    output.say(completer(context.find_root().command, {}, "askonce", "_ASKONCE_COMPLETE").source())
