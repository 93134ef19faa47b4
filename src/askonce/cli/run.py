"""`askonce run`."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from askonce.cli import output
from askonce.cli.options import Settings, settings_options

if TYPE_CHECKING:
    from askonce.gateway.recordings.folder import Run

_MASKS = ("@date", "@uuid")  # a time alone may as well be a ratio or a verse
_FROM_TERMINAL = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_TERMINAL, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@click.option("--recordings", metavar="DIR", help="The folder of the recordings. [default: in the cache folder]")
@click.option("--replay-only", is_flag=True, help="Call no provider, and fail if a call is not recorded.")
@click.option("--live-from", type=click.IntRange(1), metavar="N", help="Ask the provider again from this step on.")
@click.option("--mask", multiple=True, metavar="PATTERN", help="What to mask besides dates and UUIDs. Repeatable.")
@settings_options
def run(
    settings: Settings,
    command: tuple[str, ...],
    recordings: str | None,
    replay_only: bool,
    live_from: int | None,
    mask: tuple[str, ...],
) -> None:
    """Run COMMAND, replay the model calls that it has made before, and say where it differs from its previous run."""
    from askonce.config.load import load_settings
    from askonce.config.project import cache_folder, default_store
    from askonce.core.text import digest
    from askonce.gateway.recordings.folder import Run, folder_of
    from askonce.proxy import redirect

    if replay_only and live_from:
        raise click.UsageError("give --replay-only or --live-from, not both")
    if "store" in settings:
        raise click.UsageError("run uses no store; name a folder with --recordings")
    settings["mode"] = "replay" if replay_only else "record"
    configured = load_settings(settings)
    usual = configured.recordings or cache_folder() / "recordings" / default_store(configured.project).name
    with redirect.open_recording(settings | {"recordings": recordings or usual}, (*_MASKS, *mask)) as cache:
        folder = folder_of(cache.internal.engine)
        assert folder
        known = [each.path for each in folder.files()]  # now, so that a damaged file stops the run
        # Kept apart from the recordings, so that a replay leaves a repository as it was.
        last = cache_folder() / "runs" / digest(str(folder.path))[:16]
        names = os.fsdecode(last.read_bytes()).splitlines() if last.is_file() else []
        folder.run = this = Run("", live_from, skips_errors=True, last=set(map(Path, names)) & {*known} or {*known})
        this.remedy = "Run it once without --replay-only"
        with redirect.serving(cache) as (_, variables):
            status = _run(command, variables)
    if this.course and not this.misses:
        with suppress(OSError):
            last.parent.mkdir(parents=True, exist_ok=True)
            last.write_bytes(b"\n".join(map(os.fsencode, this.course)))
    for line in _summary(this, len(names)):
        output.note(f"askonce: {line}")
    if this.steps and not (recordings or configured.recordings):
        output.note(f"askonce: to start afresh, delete the recording, which is in {folder.path}")
    click.get_current_context().exit(status or (output.EXIT_MISS if this.misses else 0))


def _run(command: tuple[str, ...], variables: dict[str, str]) -> int:
    """The exit status, as a shell gives it."""

    def pass_on(number: int, frame: object) -> None:
        if child is None:
            early.append(number)
        elif not (signal.Signals(number).name in _FROM_TERMINAL and _has_terminal()):  # which sends them to both
            child.send_signal(number)

    child, early = None, list[int]()
    # One that is ignored, as under nohup, stays so for the command.
    caught = [each for each in signal.Signals if each.name in _PASSED_ON and signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, pass_on) for each in caught}
    try:
        child = subprocess.Popen(command, env=os.environ | variables, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    except OSError as error:
        output.note(f"Error: {command[0]} cannot be run: {error.strerror}")
        click.get_current_context().exit(127 if isinstance(error, FileNotFoundError) else 126)
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return status if status >= 0 else 128 - status


def _has_terminal() -> bool:
    with suppress(OSError), Path(os.ctermid() if os.name == "posix" else "CON").open("rb") as terminal:
        return os.name != "posix" or os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def _summary(run: "Run", steps_before: int) -> list[str]:
    if not (run.steps or run.misses):
        return ["no model call came through; a client must take its base URL from a variable such as OPENAI_BASE_URL"]
    saved = run.saved
    said = f"replayed {saved['calls']} of {output.counted(run.steps, 'call', 'calls')}"
    amounts = {"tokens": "{:,} tokens".format, "dollars": output.dollars, "seconds": "{:.1f} s".format}
    if savings := [form(saved[name]) for name, form in amounts.items() if saved[name]]:
        said += f", saving {', '.join(savings)}"
    if run.misses:
        return [said, *(f"not recorded: {each}" for each in run.misses[:5])]
    if run.left:
        return [said, f"this run first differs from the previous one at step {run.left[0]}", run.left[1]]
    return [said, *[f"the previous run went on after step {run.steps}"] * (run.steps < steps_before)]
