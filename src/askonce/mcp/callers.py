"""Which checkout a tool call is about. A server stays where it was started, while its agents enter worktrees."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from askonce.config.project import checkout_of
from askonce.core.errors import InvalidInputError
from askonce.store.sources import parts, sessions
from askonce.store.sources.sessions import Agent

WORKTREE = "worktree"


def identify(project: Path, tool: str, arguments: dict[str, Any], call_id: str) -> tuple[Agent, dict[str, Any]]:
    """The caller, and the arguments for its checkout. What a call names comes before what a hook announced."""
    announced = sessions.caller(project, tool, arguments, call_id)
    agent, sources, file = announced or Agent(project), arguments.get("sources"), arguments.get("file")
    if isinstance(sources, str):  # some hosts send a list as JSON text, which the SDK takes
        with suppress(ValueError, RecursionError):
            sources = json.loads(sources)
    if named := arguments.get(WORKTREE):
        if not (checkout := isinstance(named, str) and checkout_of(project, project / named)):
            raise InvalidInputError(f"{WORKTREE} must be a Git worktree of {project}, not {named!r}")
        agent = agent._replace(checkout=checkout)
    given = [each for each in (*(sources if isinstance(sources, list) else ()), file) if isinstance(each, str)]
    places = {each: place for each in given if (place := checkout_of(project, agent.checkout / _path(each)))}
    plain = [each for each, place in places.items() if place == agent.checkout and not _path(each).is_absolute()]
    # A relative path may lead into another worktree too.
    absolute = {each: str(agent.checkout / each) for each in places if each not in plain}
    pointed = {places[each] for each in absolute}
    if isinstance(sources, list):
        arguments = arguments | {"sources": [absolute.get(str(each), each) for each in sources]}
    if str(file) in absolute:
        arguments = arguments | {"file": absolute[str(file)]}
    if len(pointed) == 1 and not (plain and (named or agent.hooked)):
        agent = agent._replace(checkout=pointed.pop())
    elif not named:
        if announced is None:
            raise InvalidInputError(f"agents in several checkouts made this call; give your folder as {WORKTREE}")
        if pointed - {agent.checkout}:
            raise InvalidInputError(f"the sources lie in several checkouts; give the answer's own as {WORKTREE}")
        _refuse_other_copies(project, agent, list(map(_path, plain)) if sources else [])
    if tool == "cache_confirm":  # its caller has read a diff, which no hook sees
        agent = agent._replace(seen={path: seen for path, seen in agent.seen.items() if agent.saw(path, None)})
    return agent, arguments


def files_seen(agent: Agent, project: Path) -> list[str]:
    return [str(file) for file in agent.seen if file.is_file() and checkout_of(project, file) == agent.checkout]


def _path(source: str) -> Path:
    return Path(parts.split(source)[0])


def _refuse_other_copies(project: Path, agent: Agent, sources: list[Path]) -> None:
    """An agent may work on one checkout's files from another's folder."""
    latest = {}
    for file in agent.seen if sources else ():
        if (place := checkout_of(project, file)) and file.is_relative_to(place):
            latest[file.relative_to(place)] = file
    for name, file in latest.items():
        own = agent.checkout / name
        cited = own != file and any(name.is_relative_to(each) or name.match(str(each)) for each in sources)
        if cited and agent.seen[file].digest != sessions.digest_of(own):
            raise InvalidInputError(f"you last read {file}, which differs from {own}; give sources as absolute paths")
