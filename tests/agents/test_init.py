"""`askonce init`, and the hooks that it sets up."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from askonce import Cache
from askonce.cli import main
from askonce.hosts import hooks
from tests.mcp_server.support import call

ALL_HOSTS = [word for host in ("claude", "cursor", "vscode", "codex") for word in ("--host", host)]
THEIRS = {
    ".mcp.json": '{"mcpServers": {"other": {"command": "é"}}}',
    ".cursor/mcp.json": '{\n    "mcpServers": {\n        "other": {}\n    }\n}\n',
    ".vscode/mcp.json": '// ours\n{\n\t"inputs": [], // none\n\t"servers": {\n\t\t// why\n\t\t"other": {},\n\t},\n}\n',
    ".codex/config.toml": '# ours\nmodel = "m"\n\n[mcp_servers.other]\ncommand = "x"  # why\n',
    ".claude/settings.local.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": "x"}]}]}}, indent=2),
    "CLAUDE.md": "# Ours\nBe brief.",
    "AGENTS.md": "# Ours\n",
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    monkeypatch.delenv("CODEX_HOME", raising=False)


def run(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, list(arguments), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def contents(project):
    return {path.relative_to(project).as_posix(): path.is_file() and path.read_bytes() for path in project.rglob("*")}


@pytest.mark.parametrize("saved", [None, str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_init_can_run_twice_and_be_undone_to_the_byte(project, write, saved):
    for name, text in THEIRS.items() if saved else ():
        write(name, saved(text))
    before = contents(project)
    assert "+++ .mcp.json" in run("init", *ALL_HOSTS, status=1, input="n\n")
    assert contents(project) == before

    run("init", *ALL_HOSTS, input="y\n")
    after = contents(project)
    for name in (".mcp.json", ".cursor/mcp.json"):
        servers = json.loads(after[name])["mcpServers"]
        assert ("--compact" in servers["askonce"]["args"], "other" in servers) == (True, bool(saved))
    assert "mcp" in tomllib.loads(after[".codex/config.toml"].decode("utf-8-sig"))["mcp_servers"]["askonce"]["args"]
    assert b"${workspaceFolder}" in after[".vscode/mcp.json"]
    assert json.loads(after[".claude/settings.local.json"])["hooks"].keys() == hooks.EVENTS.keys()
    claude = "CLAUDE.md" if saved else ".claude/rules/askonce.md"
    for name in (claude, "AGENTS.md", ".cursor/rules/askonce.mdc", ".github/copilot-instructions.md"):
        assert b"cache_query" in after[name]
    assert "Nothing to change" in run("init")

    run("init", "--undo", "--yes")
    assert contents(project) == before


def server(project, name):
    text = (project / name).read_text()
    return (tomllib.loads(text)["mcp_servers"] if name.endswith("toml") else json.loads(text)["mcpServers"])["askonce"]


def prompt_hook(project):
    [group] = json.loads((project / ".claude/settings.local.json").read_bytes())["hooks"]["UserPromptSubmit"]
    return group["hooks"][0]["command"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".mcp.json", '{"mcpServers": {"askonce": {"command": "uvx", "args": ["askonce", "mcp"]}}}'),
        (".mcp.json", '{"mcpServers": {"askonce": {"command": "/old/askonce", "args": ["mcp", "--store", "s"]}}}'),
        (".cursor/mcp.json", '{"mcpServers": {"askonce": {"command": "a", "args": [\n"mcp"\n], "env": {"A": "1"}}}}'),
        (".codex/config.toml", '[mcp_servers.askonce]\ncommand = "/old/askonce"\nargs = ["mcp", "--compact"]\n\n[b]\n'),
        (".codex/config.toml", '[mcp_servers.askonce]\ncommand = "a"\nargs = [\n  "mcp",\n]\nenv_vars = ["A"] # why\n'),
        (".codex/config.toml", 'mcp_servers.askonce.command = "a"\nmcp_servers.askonce.args = ["mcp"]\nb = 1\n'),
        (".codex/config.toml", '[mcp_servers]\naskonce = { command = "a", args = ["mcp"] }\n'),
    ],
)
def test_an_entry_and_a_hook_that_the_user_wrote_are_restored(project, write, name, text):
    write(name, text)
    write(".claude/settings.local.json", '{"hooks": {"PreToolUse": [{"hooks": [{"command": "askonce hook"}]}]}}')
    before, theirs = contents(project), server(project, name)
    assert "Nothing to change" in run("init", "--undo")
    run("init", "--yes", "--namespace", "first")
    run("init", "--yes", "--namespace", "shop")
    assert "Nothing to change" in run("init")
    entry = server(project, name)
    assert entry["args"][: len(theirs["args"])] == theirs["args"]
    assert entry["args"][-2:] == ["--namespace", "shop"]
    assert entry["command"] != "/old/askonce"
    assert "--help" in run(*entry["args"][entry["args"].index("mcp") :], "--help")
    run("init", "--undo", "--yes")
    assert contents(project) == before


@pytest.mark.parametrize("again", [False, True])
def test_what_the_release_wrote_is_mended_and_undone(project, write, again):
    write("AGENTS.md", "# Ours\n")
    before = contents(project)
    entry = {"type": "stdio", "command": "/old/askonce", "args": ["mcp", "--compact", "--namespace", "shop"]}
    hook = {"type": "command", "command": "'/o d/askonce' hook --namespace shop || true", "timeout": 5}
    write(".mcp.json", json.dumps({"mcpServers": {"askonce": entry}}))
    write(".claude/settings.local.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    write("CLAUDE.md", "<!-- askonce:start -->\nLines\n<!-- askonce:end -->\n")
    if again:
        run("init", "--yes")
        assert not (project / "CLAUDE.md").exists()  # it hid AGENTS.md
        assert "--namespace shop" in prompt_hook(project)
    run("init", "--undo", "--yes")
    assert contents(project) == before


@pytest.mark.parametrize("size", [10, 32_700, 50_000])
@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("AGENTS.md", 'model = "m"\n'),
        ("AGENTS.override.md", "project_doc_max_bytes = 8000 # ours\n"),
        ("TEAM.md", 'project_doc_fallback_filenames = ["TEAM.md"]\n'),
    ],
)
def test_codex_reads_the_lines_and_no_less_of_the_users(project, write, name, config, size):
    def read_by_codex():
        limit = tomllib.loads((project / ".codex/config.toml").read_text()).get("project_doc_max_bytes", 32 * 1024)
        files = (project / each for each in ("AGENTS.override.md", "AGENTS.md", "TEAM.md"))
        return next(each for each in files if each.exists()).read_bytes()[:limit]

    write(".codex/config.toml", config)
    write(name, "x" * size + "\n")
    before, theirs = contents(project), read_by_codex()
    run("init", "--yes")
    assert theirs in read_by_codex()
    assert b"<!-- askonce:end -->" in read_by_codex()
    assert "Nothing to change" in run("init")
    run("init", "--undo", "--yes")
    assert contents(project) == before


@pytest.mark.parametrize(("variable", "value"), [("ASKONCE_ENCRYPTION_KEY", "ab" * 32), ("ASKONCE_NAMESPACE", "shop")])
def test_a_server_or_hook_that_lost_a_variable_opens_no_store(project, monkeypatch, variable, value):
    with monkeypatch.context() as shell:
        shell.setenv(variable, value)
        run("init", *ALL_HOSTS, "--yes", "--store", "store")
    assert not any(value.encode() in data for data in contents(project).values() if data)
    assert "Nothing to change" in run("init")
    assert {variable, "ASKONCE_TTL"} <= {*server(project, ".codex/config.toml")["env_vars"]}
    for name in (".mcp.json", ".codex/config.toml"):
        arguments = server(project, name)["args"]
        assert variable in run(*arguments[arguments.index("mcp") :], status=2)
    submitted = event(project, "UserPromptSubmit", prompt="Are session cookies signed?")
    done = subprocess.run(prompt_hook(project), shell=True, input=submitted, text=True, capture_output=True, check=True)
    assert (done.stdout, variable in done.stderr) == ("", True)
    assert not (project / "store").exists()


def test_a_server_without_the_key_of_an_encrypted_store_refuses():
    Cache(store="store", encryption_key="ab" * 32, embedder=None).close()
    done = subprocess.run([sys.executable, "-m", "askonce", "mcp", "--store", "store"], input=b"", capture_output=True)
    assert (done.returncode, b"ASKONCE_ENCRYPTION_KEY" in done.stderr) == (2, True)


@pytest.mark.parametrize("shell", [each for each in ("sh", "bash", "pwsh") if shutil.which(each)])
def test_the_hook_runs_from_an_odd_folder_and_never_blocks(project, tmp_path, monkeypatch, shell):
    program = tmp_path / "O'Neil & $on (é)" / "askonce"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\nprintf "%s|" "$@"; cat; exit 2')
    program.chmod(0o755)
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(program.parent))
    run("init", "--host", "claude", "--yes", "--namespace", "a b,c")
    command = [shell, "-c", prompt_hook(project)]
    assert "||" not in command[-1]  # PowerShell 5 cannot parse it
    assert "--namespace|a b,c|event" in subprocess.check_output(command, input="event", text=True)
    program.unlink()
    subprocess.run(command, check=True, capture_output=True)
    assert run("hook", ";", "exit", "0", input="{}").count("Usage") == 0  # as cmd passes it


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (".vscode/mcp.json", b'{"servers": {', "not a valid JSON object"),
        (".vscode/mcp.json", b"{servers: {}}", "line 1 is not valid JSON"),
        (".mcp.json", b'{"mcpServers": []}', "mcpServers is not an object"),
        (".mcp.json", b'{"mcpServers": {"askonce": {"url": "u"}}}', "another server named askonce"),
        (".codex/config.toml", b"[open", "config.toml cannot be edited"),
        ("AGENTS.md", "Notes".encode("utf-16"), "not UTF-8"),
        ("AGENTS.md", b"<!-- askonce:start -->\nOurs", "must have one"),
        ("AGENTS.md", None, "outside the project"),
    ],
)
def test_a_file_that_cannot_be_edited_stops_everything(project, write, tmp_path, name, data, message):
    write(name)
    if data is None:
        (project / name).rename(tmp_path / "elsewhere")
        (project / name).symlink_to(tmp_path / "elsewhere")
    else:
        (project / name).write_bytes(data)
    before = contents(project)
    assert message in run("init", *ALL_HOSTS, "--yes", status=2)
    assert contents(project) == before


def test_a_password_is_not_written_into_the_project():
    assert "password" in run("init", "--host", "codex", "--store", "postgresql://a:b@127.0.0.1/db", status=2)


async def test_the_server_and_the_hook_start_as_written(project):
    run("init", "--host", "claude", "--yes")
    server = json.loads((project / ".mcp.json").read_bytes())["mcpServers"]["askonce"]
    env = os.environ | {"ASKONCE_EMBEDDER": "off"}
    async with Client(StdioServerParameters(command=server["command"], args=server["args"], env=env)) as client:
        stored = await call(client, "cache_set", prompt="How are sessions stored?", response="In a signed cookie.")
    [group] = json.loads((project / ".claude/settings.local.json").read_bytes())["hooks"]["UserPromptSubmit"]
    submitted = event(project, "UserPromptSubmit", prompt="Are session cookies signed?")
    printed = subprocess.check_output(group["hooks"][0]["command"], shell=True, input=submitted, text=True)
    output = json.loads(printed)["hookSpecificOutput"]
    assert (output["hookEventName"], stored["id"] in output["additionalContext"]) == ("UserPromptSubmit", True)
    assert run("hook", input=event(project, "UserPromptSubmit", prompt="Add a dark theme to the page")) == ""


def event(project, name, session="one", **fields):
    return json.dumps({"hook_event_name": name, "session_id": session, "cwd": str(project), **fields})


@pytest.mark.parametrize("payload", ["", "[]", '{"hook_event_name": "Stop"}', None])
def test_a_hook_that_fails_prints_nothing_and_exits_0(project, write, payload):
    write("not-a-store")
    payload = event(project, "UserPromptSubmit", prompt="Why?") if payload is None else payload
    result = CliRunner().invoke(main, ["hook", "--store", "not-a-store"], input=payload)
    assert (result.exit_code, result.stdout) == (0, "")


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers.other.command = "x"\nmodel = "m"\n',
        'mcp_servers = {other = {command = "x"}}\nmodel = "m"\n',
        '[mcp_servers.other]\ncommand = "x"\n\n[profiles.fast]\nmodel = "m"',
        '[mcp_servers]\nother.command = "x"\nlast.command = "y"\n',
    ],
)
def test_every_form_of_toml_keeps_its_other_settings(project, write, text):
    path = project / ".codex/config.toml"
    write(".codex/config.toml", text)
    run("init", "--host", "codex", "--yes")
    assert "Nothing to change" in run("init", "--host", "codex", "--yes")
    written = tomllib.loads(path.read_text())
    assert written["mcp_servers"].pop("askonce").keys() == {"command", "args", "env_vars"}
    assert written == tomllib.loads(text)
    run("init", "--undo", "--yes")
    assert path.read_text() == text
