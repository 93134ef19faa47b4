"""Claude Code's hooks. They load no model, grant no permission, and never stop a prompt or a tool."""

import json
import logging
import os
import threading
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from askonce.config.project import find_project
from askonce.core.text import well_formed
from askonce.hosts.reads import ReadLog
from askonce.store.sources import parts

log = logging.getLogger("askonce")

# Each event, with the tools that it is wanted for.
EVENTS = {"UserPromptSubmit": None, "PostToolUse": "Read|Edit|MultiEdit|Write", "PreToolUse": "mcp__askonce__cache_set"}
DEADLINE_SECONDS = 3.0
# Sources that were taken from the log may lack what the agent saw in a search, or on the web.
GUESSED_SOURCES_TTL = 7 * 86_400
_MAX_SUGGESTIONS, _TITLE_CHARS = 3, 200

Json = dict[str, Any]


def answer(payload: bytes, settings: Mapping[str, Any]) -> str | None:
    """What to print for an event. After a fault, or past the deadline, it is nothing."""
    printed: list[str] = []

    def run() -> None:
        try:
            event = json.loads(payload)
            if output := _handle(event, settings):
                printed.append(
                    json.dumps({"hookSpecificOutput": {"hookEventName": event["hook_event_name"], **output}})
                )
        except Exception as fault:
            log.warning("askonce: the hook did nothing: %s", fault)

    worker = threading.Thread(target=run, daemon=True)
    worker.start()
    worker.join(DEADLINE_SECONDS)
    return next(iter(printed), None)


def _handle(event: Json, settings: Mapping[str, Any]) -> Json | None:
    named = settings.get("project") or os.environ.get("ASKONCE_PROJECT")
    # The event's `cwd` follows the agent's shell, while the server stays where the session began.
    project = Path(named or find_project(Path(os.environ.get("CLAUDE_PROJECT_DIR") or event["cwd"]))).resolve()
    reads = ReadLog(project, event["session_id"])
    match event:
        case {"hook_event_name": "UserPromptSubmit", "prompt": str(prompt)}:
            reads.remove_old_logs()
            return _suggest(prompt, {**settings, "project": project})
        case {"hook_event_name": "PostToolUse", "tool_input": {"file_path": str(file)}}:
            reads.record(Path(event["cwd"], file))
        case {"hook_event_name": "PreToolUse", "tool_name": str(tool)} if tool == EVENTS["PreToolUse"]:
            completed = _complete(event["tool_input"], project, reads)
            return None if completed == event["tool_input"] else {"updatedInput": completed}
    return None


def _suggest(prompt: str, settings: Json) -> Json | None:
    from askonce.cache import Cache
    from askonce.search.candidates import by_keywords

    with Cache(**settings, embedder=None) as cache:
        found = by_keywords(cache.internal.engine, cache.internal.owners(None), prompt, _MAX_SUGGESTIONS)
    lines = [
        f"- {each.entry.id}{' (outdated; read it with diff: true)' if each.changes else ''}: "
        + json.dumps(well_formed(each.entry.prompt[:_TITLE_CHARS]), ensure_ascii=False)
        for each in found
    ]
    heading = "askonce has earlier analyses that may bear on this. Read one with cache_read before redoing the work:"
    return {"additionalContext": "\n".join([heading, *lines])} if lines else None


def _complete(arguments: Json, project: Path, reads: ReadLog) -> Json:
    """The arguments of `cache_set`, with what the agent left out."""
    seen, completed = reads.latest(), dict(arguments)
    if not arguments.get("sources") and (existing := [path for path in seen if (project / path).is_file()]):
        completed["sources"] = existing
        completed.setdefault("ttl_seconds", GUESSED_SOURCES_TTL)
    named = [Path(os.path.normpath(project / parts.split(each)[0])) for each in completed.get("sources") or ()]
    changed = [
        read.at
        for path, read in seen.items()
        if any(_covers(source, project / path) for source in named) and reads.digest_of(path) != read.digest
    ]
    if changed:
        completed["read_at"] = min(changed)
    return completed


def _covers(source: Path, file: Path) -> bool:
    return file.is_relative_to(source) or fnmatch(file.as_posix(), source.as_posix().replace("**/", "*"))
