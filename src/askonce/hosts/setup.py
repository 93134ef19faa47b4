"""What `askonce init` writes for each host."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.items import InlineTable

from askonce.config.project import is_project
from askonce.hosts import agent_file
from askonce.hosts.edits import Plan
from askonce.hosts.hooks import EVENTS
from askonce.hosts.jsonc import Document
from askonce.hosts.launch import NAME, Launch

_CLAUDE_SETTINGS = ".claude/settings.local.json"  # it holds this machine's paths
_HOOK_TIMEOUT_SECONDS = 5
_OWN_HOOK = re.compile(rf"\b{NAME}(\.exe)?'? hook\b.* (\|\| true|; exit 0)$", re.IGNORECASE)
_LIMIT, _DEFAULT_LIMIT = "project_doc_max_bytes", 32 * 1024  # Codex reads no further in its instructions
_RAISED, _FORMER = "  # with room for askonce's lines\n", "# before askonce: "


class Host(NamedTuple):
    """Where a host keeps a project's MCP servers and its agent's instructions."""

    signs: tuple[str, ...]  # files that show that the project uses it
    servers_file: str
    servers_key: str
    agent_file: str  # the one to create, which must hide none of the user's
    their_files: tuple[str, ...] = ()  # the first of these that the user has is taken instead
    workspace: str | None = None  # its variable for the project, if it starts servers elsewhere
    header: str = ""  # of a new agent file


HOSTS = {
    # A new CLAUDE.md would stop Claude Code from reading any AGENTS.md, and a rule does not.
    "claude": Host(
        (".claude", "CLAUDE.md", ".mcp.json"), ".mcp.json", "mcpServers", ".claude/rules/askonce.md", ("CLAUDE.md",)
    ),
    "cursor": Host(
        (".cursor",),
        ".cursor/mcp.json",
        "mcpServers",
        ".cursor/rules/askonce.mdc",
        workspace="${workspaceFolder}",
        header="---\nalwaysApply: true\n---\n",
    ),
    "vscode": Host(
        (".vscode",), ".vscode/mcp.json", "servers", ".github/copilot-instructions.md", workspace="${workspaceFolder}"
    ),
    "codex": Host((".codex",), ".codex/config.toml", "mcp_servers", "AGENTS.md", ("AGENTS.override.md", "AGENTS.md")),
}


def detect(project: Path) -> list[str]:
    return [name for name, host in HOSTS.items() if any((project / sign).exists() for sign in host.signs)]


def plan(project: Path, names: Sequence[str], settings: Mapping[str, str], hooks: bool, undo: bool) -> Plan:
    """`settings` are flags for the server and the hooks, such as `store`."""
    edits, lines = Plan(project), agent_file.with_lines("")
    for name in names:
        host, is_codex = HOSTS[name], name == "codex"
        if is_codex:
            edits.edit(host.servers_file, _without_room)
        codex = _codex_settings(edits.text(host.servers_file)) if is_codex else {}
        theirs = [*host.their_files, *map(str, codex.get("project_doc_fallback_filenames", ()))]
        files = list(dict.fromkeys([*theirs, host.agent_file]))
        # A server that finds its project from where it was started also works in another worktree.
        named = host.workspace or (None if is_project(project) else str(project))
        flags = {f"--{key}": value for key, value in {"project": named, **settings}.items() if value}
        launch = Launch(flags, any(agent_file.has_lines(edits.text(each, before=True)) for each in files), is_codex)
        change = launch.removed if undo else launch.added
        edits.edit(host.servers_file, partial(_set_toml if is_codex else _set_json, host.servers_key, change))

        used = [each for each in theirs if (project / each).is_symlink() or agent_file.has_more(edits.text(each))]
        chosen = next(iter(used), host.agent_file)
        for each in files:
            if undo or each not in (chosen, *used):  # a file with only our lines may hide one of theirs
                edits.edit(each, partial(agent_file.without_lines, header=host.header))
        if not undo:
            edits.edit(chosen, partial(agent_file.with_lines, header=host.header))
            limit, text = codex.get(_LIMIT, _DEFAULT_LIMIT), edits.text(chosen)
            if is_codex and 0 < limit < _size(text):
                # The lines go first, and the limit grows by as much, so Codex reads no less of the user's.
                edits.edit(chosen, lambda text: lines + agent_file.without_lines(text))
                edits.edit(host.servers_file, partial(_with_room, limit + _size(lines)))
        if name == "claude":
            edits.edit(_CLAUDE_SETTINGS, partial(_set_hooks, launch if hooks and not undo else None))
    return edits


def _size(text: str) -> int:
    return len(text.replace("\n", "\r\n").encode())


def _codex_settings(of_project: str) -> dict[str, Any]:
    """Those about instruction files. The project's win over the user's."""
    found: dict[str, Any] = {}
    with suppress(OSError, ValueError):
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        found |= tomllib.loads((home / "config.toml").read_text("utf-8-sig"))
    with suppress(ValueError):  # editing the file reports it
        found |= tomllib.loads(of_project)
    kinds = {_LIMIT: int, "project_doc_fallback_filenames": list}
    return {key: found[key] for key, kind in kinds.items() if isinstance(found.get(key), kind)}


def _with_room(limit: int, text: str) -> str:
    if _LIMIT in tomllib.loads(text):
        text = re.sub(rf"(?m)^(?=[ \t\"']*{_LIMIT})", _FORMER, text, count=1)
    return f"{_LIMIT} = {limit}{_RAISED}{text}"


def _without_room(text: str) -> str:
    return re.sub(rf"(?m)^({_LIMIT} = \d+{_RAISED}|{_FORMER})", "", text)


def _set_json(key: str, change: Callable[[Any], Any], text: str) -> str:
    document, path = Document(text), (key, NAME)
    present = document.get(path)
    if (entry := change(present)) is None:
        document.remove(path)
    elif present is None:
        document.set(path, {"type": "stdio", **entry})
    elif entry != present:
        for field, value in entry.items():
            document.set((*path, field), value)
    return document.text


def _set_toml(key: str, change: Callable[[Any], Any], text: str) -> str:
    document = tomlkit.parse(text)
    servers = document.get(key, {})
    if not isinstance(servers, dict):
        raise ValueError(f"{key} is not a table")
    present = document.unwrap().get(key, {}).get(NAME)
    if (entry := change(present)) == present:
        return text
    if entry is None:
        del servers[NAME]
        if not servers:
            del document[key]
        written = tomlkit.dumps(document)
        if not text.endswith("\n"):
            return written.rstrip("\n")
        return written.removesuffix("\n") if written.endswith("\n\n") else written  # the blank line before it
    if present is not None:
        for field in (each for each in present | entry if present.get(each) != entry.get(each)):
            if field not in entry:
                del servers[NAME][field]
            elif isinstance(items := servers[NAME].get(field), list):  # in place, which keeps its layout
                while items != entry[field][: len(items)]:
                    items.pop()
                items.extend(entry[field][len(items) :])
            else:
                servers[NAME][field] = entry[field]
    elif isinstance(servers, InlineTable):
        servers[NAME] = entry
    else:
        # At the end: among dotted keys, a new table would take in the keys that follow it.
        gap = "" if not text else "\n" if text.endswith("\n") else "\n\n"
        table = tomlkit.dumps({key: {NAME: entry}})
        return text + gap + (table.removesuffix("\n") if gap == "\n\n" else table)
    return tomlkit.dumps(document)


def _set_hooks(launch: Launch | None, text: str) -> str:
    document = Document(text)
    for event, matcher in EVENTS.items():
        command = {"type": "command", "command": launch and launch.hook, "timeout": _HOOK_TIMEOUT_SECONDS}
        wanted = ({"matcher": matcher} if matcher else {}) | {"hooks": [command]}
        present = document.get(("hooks", event))
        if not (launch and isinstance(present, list) and wanted in present):
            document.remove_items(("hooks", event), _is_own_hook)
            if launch:
                document.add(("hooks", event), wanted)
    return document.text


def _is_own_hook(group: Any) -> bool:
    match group:
        case {"hooks": [{"command": str(command), "timeout": timeout}]} if timeout == _HOOK_TIMEOUT_SECONDS:
            return _OWN_HOOK.search(command) is not None
    return False
