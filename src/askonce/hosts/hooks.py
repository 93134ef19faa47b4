"""Claude Code's hooks. They download nothing, grant no permission, and never stop a prompt or a tool."""

import atexit
import json
import logging
import os
import re
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from askonce.config.project import checkout_of, find_project
from askonce.core.text import well_formed
from askonce.store.sources import sessions

log = logging.getLogger("askonce")

_OWN_TOOLS = "mcp__askonce__"
# Each event, with the tools that it is wanted for.
EVENTS = {
    "UserPromptSubmit": None,
    "PostToolUse": "Read|Edit|MultiEdit|Write",
    "PreToolUse": f"^(Edit|MultiEdit|{_OWN_TOOLS}.*)$",
}
DEADLINE_SECONDS = 3.0
# A file given with @ is read without a tool call.
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|([^\s#]*[^\s#.,;:!?)]))')
_TITLE_CHARS = 200

Json = dict[str, Any]


def answer(payload: bytes, settings: Mapping[str, Any], before_store: Callable[[], None] = lambda: None) -> str | None:
    """What to print for an event. After a fault, as in `before_store`, or past the deadline, it is nothing."""
    printed: list[str] = []

    def run() -> None:
        try:
            event = json.loads(payload)
            if output := _handle(event, settings, before_store):
                specific = {"hookEventName": event["hook_event_name"], **output}
                printed.append(json.dumps({"hookSpecificOutput": specific}))
        except Exception as fault:
            log.warning("askonce: the hook did nothing: %s", fault)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    worker.join(DEADLINE_SECONDS)
    if worker.is_alive():
        # Python would abort the process if it shut down around a thread that is in a model's native code.
        atexit.register(lambda: worker.is_alive() and os._exit(0))
    return next(iter(printed), None)


def _handle(event: Json, settings: Mapping[str, Any], before_store: Callable[[], None]) -> Json | None:
    named = settings.get("project") or os.environ.get("ASKONCE_PROJECT")
    cwd = Path(event["cwd"])
    # The event's `cwd` follows the agent into a worktree, while the server stays where the session began.
    project = Path(named or find_project(Path(os.environ.get("CLAUDE_PROJECT_DIR") or cwd))).resolve()
    session = f"{event['session_id']} {event.get('agent_id', '')}"  # subagents share their session's id
    match event:
        case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
            sessions.remove_old()
            for quoted, bare in _MENTION.findall(prompt):
                with suppress(OSError, ValueError):  # it need not be a path
                    sessions.record(session, cwd / (quoted or bare), "read")
            sessions.current_agent.set(sessions.Agent(checkout_of(project, cwd) or project))
            before_store()
            return _suggest(prompt, {**settings, "project": project})
        case {"hook_event_name": "PreToolUse", "tool_name": str(tool)} if tool.startswith(_OWN_TOOLS):
            call = tool.removeprefix(_OWN_TOOLS), event["tool_input"], event.get("tool_use_id", "")
            sessions.announce(project, *call, session, cwd)
        case {"hook_event_name": "PreToolUse", "tool_input": {"file_path": str(file)}}:
            sessions.record(session, cwd / file, "editing")
        case {"hook_event_name": "PostToolUse", "tool_input": {"file_path": str(file)}}:
            sessions.record(session, cwd / file, "edited" if "Edit" in event.get("tool_name", "") else "read")
    return None


def _suggest(prompt: str, settings: Json) -> Json | None:
    from askonce.cache import Cache
    from askonce.search.ranking import worth_naming

    with Cache(**settings, embedder=None) as cache:
        found = worth_naming(cache.internal.engine, cache.internal.owners(None), prompt)
    lines = [
        f"- {each.entry.id}{' (outdated; read it with diff: true)' if each.changes else ''}: "
        + json.dumps(well_formed(each.entry.prompt[:_TITLE_CHARS]), ensure_ascii=False)
        for each in found
    ]
    heading = "askonce has earlier analyses that may bear on this. Read one with cache_read before redoing the work:"
    return {"additionalContext": "\n".join([heading, *lines])} if lines else None
