"""Claude Code's hook events and the MCP server together, in a repository with worktrees."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from mcp import Client

from askonce import Cache
from askonce.cli import main
from askonce.hosts.hooks import EVENTS
from askonce.mcp.server import build_server
from tests.mcp_server.support import call, refusal, stdio

QUESTION = "How long is the request timeout in seconds?"
ENTRY = {"prompt": QUESTION, "response": "The request timeout is 60 seconds."}
SOURCES = ["net.py::timeout"]


def code(seconds):
    return f"def timeout():\n    return {seconds}\n"


@dataclass
class Agent:
    """Sends the events that the host would, and applies no hook's output."""

    client: Client
    cwd: Path
    id: str = "parent"

    def hook(self, name, **fields):
        if EVENTS[name] and not re.search(EVENTS[name], fields["tool_name"]):
            return ""
        event = {"hook_event_name": name, "session_id": "s", "agent_id": self.id, "cwd": str(self.cwd), **fields}
        return CliRunner().invoke(main, ["hook"], input=json.dumps(event)).stdout

    def use(self, tool, name="net.py", text=None):
        fields = {"tool_name": tool, "tool_input": {"file_path": str(self.cwd / name)}}
        self.hook("PreToolUse", **fields)
        if text:
            (self.cwd / name).write_text(text)
        self.hook("PostToolUse", **fields)

    def announce(self, tool, arguments, **fields):
        assert self.hook("PreToolUse", tool_name=f"mcp__askonce__{tool}", tool_input=arguments, **fields) == ""

    async def call(self, tool, send=call, **arguments):
        self.announce(tool, arguments)
        return await send(self.client, tool, **arguments)

    async def served(self):
        return (await self.call("cache_get", prompt=QUESTION)).get("entry", {}).get("response")


@pytest.fixture
def worktree(request, git, write, project, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    write("net.py", code(30))
    git("add", ".")
    git("commit", "-m", "first")
    folder = Path(os.path.normpath(project / getattr(request, "param", ".claude/worktrees/slow")))
    git("worktree", "add", folder)
    (folder / "net.py").write_text(code(60))
    return folder


@asynccontextmanager
async def agent_in(folder):
    with Cache(embedder=None) as cache:
        async with Client(build_server(cache)) as client:
            yield Agent(client, folder)


@pytest.mark.parametrize("worktree", [".claude/worktrees/slow", "../elsewhere"], indirect=True)
async def test_each_checkout_is_served_only_its_own_answer(project, worktree):
    async with Client(stdio(cwd=project, ASKONCE_EMBEDDER="off", ASKONCE_RERANKER="off")) as client:
        on_main, away = Agent(client, project), Agent(client, worktree, "subagent")
        for writer, other, response in ((away, on_main, "timeout: 60 seconds"), (on_main, away, "timeout: 30 seconds")):
            writer.use("Read")
            id = (await writer.call("cache_set", prompt=QUESTION, response=response, sources=SOURCES))["id"]
            assert (await writer.served(), await other.served()) == (response, None)
            assert (await writer.call("cache_query", file="net.py"))["matches"][0]["sources"] == SOURCES
            assert (await other.call("cache_query", text=QUESTION))["matches"] == []
            assert not (await other.call("cache_lookup", prompt=QUESTION))["hit"]
            assert "sources changed" in await other.call("cache_read", refusal, id=id)
            assert f"{id}:" in writer.hook("UserPromptSubmit", prompt=QUESTION)
            assert f"{id}:" not in other.hook("UserPromptSubmit", prompt=QUESTION)
            await other.call("cache_confirm", id=id)
            assert await other.served() == response
            await writer.call("cache_invalidate", id=id)


async def test_one_call_from_two_checkouts_at_once_is_never_mixed_up(project, worktree):
    async with agent_in(worktree) as away:
        on_main, client, asked = replace(away, cwd=project), away.client, {"prompt": QUESTION}
        await away.call("cache_set", **ENTRY, sources=SOURCES)
        away.announce("cache_get", asked, tool_use_id="away")
        on_main.announce("cache_get", asked, tool_use_id="main")
        for id in ("away", "main"):
            result = await client.call_tool("cache_get", asked, meta={"claudecode/toolUseId": id})
            assert result.structured_content["hit"] == (id == "away")
        away.announce("cache_get", asked)
        on_main.announce("cache_get", asked)
        for _ in range(2):
            assert "give your folder as worktree" in await refusal(client, "cache_get", **asked)
        assert await away.served()


async def test_without_hooks_a_path_names_the_worktree_but_no_other_folder(project, worktree, git, tmp_path):
    git("clone", project, tmp_path / "clone")
    async with agent_in(project) as agent:
        absolute, relative = ([f"{each}/net.py::timeout"] for each in (worktree, worktree.relative_to(project)))
        for sources in (absolute, relative, json.dumps(absolute)):
            id = (await call(agent.client, "cache_set", **ENTRY, sources=sources))["id"]
            assert not (await call(agent.client, "cache_get", prompt=QUESTION))["hit"]
            assert (await call(agent.client, "cache_read", id=id, worktree=str(worktree)))["sources"] == SOURCES
        for folder in (str(tmp_path / "clone"), str(tmp_path), 1):
            assert "must be a Git worktree" in await refusal(agent.client, "cache_read", id=id, worktree=folder)
        (tmp_path / "clone/net.py").write_text(code(60))
        assert await replace(agent, cwd=tmp_path / "clone").served() is None


async def test_a_file_read_in_another_checkout_is_not_taken_for_this_ones(project, worktree):
    async with agent_in(project) as agent:
        agent.use("Read", worktree / "net.py")
        assert "absolute paths" in await agent.call("cache_set", refusal, **ENTRY, sources=SOURCES)
        (project / "notes.md").touch()
        mixed = [str(worktree / "net.py"), "notes.md"]
        assert "several checkouts" in await agent.call("cache_set", refusal, **ENTRY, sources=mixed)


async def test_related_entries_are_those_of_the_callers_checkout(project, worktree):
    async with agent_in(worktree) as away:
        parent = (await away.call("cache_set", prompt="What is a timeout?", response="A limit on waiting."))["id"]
        child = (await away.call("cache_set", **ENTRY, sources=SOURCES, derived_from=[parent]))["id"]
        for agent, expected in ((away, [child]), (replace(away, cwd=project), [])):
            assert [each["id"] for each in (await agent.call("cache_related", id=parent))["related"]] == expected


async def test_a_hook_without_the_key_still_reports_the_worktree(project, worktree):
    async with agent_in(project) as agent:
        arguments = ENTRY | {"sources": SOURCES}
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": str(worktree)}
        event |= {"tool_name": "mcp__askonce__cache_set", "tool_input": arguments}
        CliRunner().invoke(main, ["hook", "--needs", "ASKONCE_ENCRYPTION_KEY"], input=json.dumps(event))
        await call(agent.client, "cache_set", **arguments)
        assert await agent.served() is None


async def test_an_answer_that_a_guessed_source_outdates_at_once_can_be_confirmed(project, write):
    write("net.py", code(30))
    async with agent_in(project) as agent:
        agent.use("Read")
        write("net.py", code(60))
        stored = await agent.call("cache_set", **ENTRY)
        assert "cache_confirm" in stored["next"]
        await agent.call("cache_confirm", id=stored["id"], read_at=stored["readAt"])
        assert await agent.served()


@pytest.mark.parametrize("how", ["Read", "@"])
async def test_guessed_sources_withhold_an_entry_but_do_not_vouch_for_it(project, worktree, how):
    async with agent_in(worktree) as away:
        away.use("Read") if how == "Read" else away.hook("UserPromptSubmit", prompt="Explain @net.py, please")
        stored = await away.call("cache_set", **ENTRY)
        assert "store it again with sources" in stored["next"]
        [match] = (await away.call("cache_query", text="timeout"))["matches"]
        for entry in (match, await away.call("cache_read", id=stored["id"])):
            assert (entry["sources"], entry["ttlSeconds"]) == ([], 86400)
        assert await replace(away, cwd=project).served() is None
        assert "next" not in await away.call("cache_set", **ENTRY, sources=SOURCES)
        entry = await away.call("cache_read", id=stored["id"])
        assert (entry["sources"], entry["ttlSeconds"]) == (SOURCES, None)


@pytest.mark.parametrize("sources", [SOURCES, ["*.py"]])
@pytest.mark.parametrize(
    ("steps", "current"),
    [
        ("Read Edit Edit", True),
        ("Write", True),
        ("Edit", True),
        ("Read other Read Edit", True),
        ("Read other", False),
        ("Read subagent", False),
        ("Read Edit other", False),
        ("Read other Edit Edit", False),
        ("other Edit", False),
    ],
)
async def test_only_a_change_that_the_agent_has_not_seen_outdates_its_answer(project, write, steps, current, sources):
    write("net.py", code(30))
    async with agent_in(project) as agent:
        read_at = (await agent.call("cache_lookup", prompt=QUESTION))["readAt"]
        for number, step in enumerate(steps.split()):
            if step == "other":
                write("net.py", code(number))
            elif step == "subagent":
                replace(agent, id=step).use("Edit", text=code(number))
            else:
                agent.use(step, text=None if step == "Read" else code(number))
        stored = await agent.call("cache_set", **ENTRY, sources=sources, read_at=read_at)
        assert ("changes" not in stored, bool(await agent.served())) == (current, current)
        if steps.startswith("Read"):
            assert ("changes" not in await agent.call("cache_set", **ENTRY, sources=sources)) == current
        await agent.call("cache_confirm", id=stored["id"])
        assert await agent.served()


async def test_without_hooks_an_agent_is_told_how_to_confirm_its_own_edit(project, write):
    write("net.py", code(30))
    async with agent_in(project) as agent:
        read_at = time.time() - 1
        stored = await call(agent.client, "cache_set", **ENTRY, sources=["net.py:1-2"], read_at=read_at)
        assert ("cache_confirm" in stored["next"], await agent.served()) == (True, None)
        await call(agent.client, "cache_confirm", id=stored["id"], sources=["net.py:1-2"], read_at=stored["readAt"])
        assert await agent.served()


def test_with_a_broken_reranker_the_prompt_hook_goes_by_keywords(project, monkeypatch):
    with Cache(embedder=None) as cache:
        id = cache.set("agent", **ENTRY).id
    monkeypatch.setenv("ASKONCE_RERANKER", str(project))
    assert id in Agent(None, project).hook("UserPromptSubmit", prompt=QUESTION)


def test_past_its_deadline_the_hook_exits_without_shutting_down_around_its_work():
    script = """
import atexit, threading
from askonce.hosts import hooks
atexit.register(print, "shutting down")
hooks.DEADLINE_SECONDS, hooks._handle = 0, lambda *_: threading.Event().wait()
assert hooks.answer(b"{}", {}) is None
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == ""
