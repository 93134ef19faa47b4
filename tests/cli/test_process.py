"""The command as a real process: pipes, terminals and signals."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version
from subprocess import PIPE

import pytest

from askonce import Cache

ASKONCE = [sys.executable, "-m", "askonce"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and signals")
pytestmark = pytest.mark.usefixtures("cli")


def run(*arguments, **options):
    return subprocess.run([*ASKONCE, *arguments], **{"stdout": PIPE, "stderr": PIPE, "timeout": 60} | options)


@pytest.fixture
def terminal():
    keyboard, device = os.openpty()
    yield keyboard, device
    os.close(keyboard)
    os.close(device)


def test_the_library_and_the_command_share_the_projects_store(monkeypatch):
    monkeypatch.delenv("ASKONCE_STORE")
    with Cache() as cache:
        cache.set("m", "from the library", "one\r\n")
        assert run("cache", "get", "m", "from the library").stdout == b"one\r\n"
        run("cache", "set", "m", "from the shell", "-", input=b"two\r\n", check=True)
        assert cache.get("m", "from the shell").response == "two\r\n"


def test_help_loads_neither_rich_nor_the_library():
    result = run("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"rich", "numpy", "sqlite3", "mcp", "pydantic", "askonce.cache"}


def test_version():
    assert run("--version", text=True).stdout == f"askonce {version('askonce')}\n"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_script(shell):
    assert f"_ASKONCE_COMPLETE={shell}_complete" in run("completion", shell, text=True).stdout


def test_completion_offers_subcommands():
    asking = {"_ASKONCE_COMPLETE": "bash_complete", "COMP_WORDS": "askonce cache inv", "COMP_CWORD": "2"}
    assert run(env=os.environ | asking, text=True).stdout.split() == ["plain,invalidate"]


@posix_only
def test_a_reader_that_leaves_early_causes_no_noise(put):
    put("m", "p", "word " * 100_000)
    with subprocess.Popen([*ASKONCE, "cache", "get", "m", "p"], stdout=PIPE, stderr=PIPE) as process:
        assert process.stdout.read(4) == b"word"
        process.stdout.close()
        assert (process.stderr.read(), process.wait(60)) == (b"", 141)


@posix_only
def test_ctrl_c(project):
    os.mkfifo(project / "slow")
    with subprocess.Popen(
        [*ASKONCE, "cache", "get", "m", "--prompt-file", "slow"],
        stderr=PIPE,
        # A test run in the background hands down an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with (project / "slow").open("wb"):  # opens once the command is reading
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait(60)) == (b"Interrupted.\n", 130)


@posix_only
@pytest.mark.parametrize(("options", "typed", "left"), [([], b"n\n", 1), ([], b"y\n", 0), (["--yes"], b"n\n", 0)])
def test_clear_asks_on_a_terminal(cli_json, put, terminal, options, typed, left):
    keyboard, device = terminal
    put("m", "p", "r")
    os.write(keyboard, typed)
    run("cache", "clear", *options, stdin=device)
    assert cli_json("stats")["entries"] == left


@posix_only
def test_a_response_cannot_drive_the_terminal(put, terminal):
    screen, device = terminal
    put("m", "p", "\x1b[2Jhello")
    run("cache", "get", "m", "p", stdout=device, check=True)
    assert os.read(screen, 100).startswith(rb"\x1b[2Jhello")


def test_mcp_hands_its_settings_to_the_server(tmp_path):
    assert run("mcp", "--store", tmp_path / "named", input=b"").returncode == 0
    assert (tmp_path / "named").is_dir()
    refused = run("mcp", "--project", "missing", input=b"")
    assert (refused.returncode, refused.stdout) == (2, b"")
    assert b"is not a folder" in refused.stderr
