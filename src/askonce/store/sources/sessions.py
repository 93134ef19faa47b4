"""What a host's hooks tell the MCP server, through files: where each agent is, and what it has read."""

import json
import math
import os
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, NamedTuple

from askonce.config.project import cache_folder, checkout_of, repository_of
from askonce.core.text import digest
from askonce.store.sources import content

_KEPT_SECONDS, _RIVAL_SECONDS = 7 * 86_400, 600
_MAX_FILE_BYTES = 32 * 2**20


class Seen(NamedTuple):
    """A file as an agent last read it or left it."""

    digest: str
    unread_change: float  # when a change was made that the agent has not read; infinite if it came after a read


class Agent(NamedTuple):
    """The checkout that a call is about, and the files that its caller has seen, the latest last."""

    checkout: Path
    seen: Mapping[Path, Seen] = {}
    hooked: bool = False

    def saw(self, file: Path, read_at: float | None) -> bool | None:
        """Whether the agent knows the file as it is now. None if the hooks cannot say."""
        if (seen := self.seen.get(file.resolve())) is None:
            return None
        if seen.unread_change == math.inf or seen.digest != digest_of(file):
            return False
        return read_at is None or seen.unread_change <= read_at


# One server answers the agents of several worktrees at once.
current_agent: ContextVar[Agent | None] = ContextVar("askonce_agent", default=None)


def digest_of(file: Path) -> str | None:
    return content.file_digests(file)[0] if file.is_file() and file.stat().st_size <= _MAX_FILE_BYTES else None


def record(session: str, file: Path, step: Literal["read", "editing", "edited"]) -> None:
    """Hooks run side by side, so each appends one line and none rewrites the log."""
    if found := digest_of(file):
        status = file.stat()
        _append(digest(session), [str(file.resolve()), step, found, max(status.st_mtime, status.st_ctime)])


def announce(project: Path, tool: str, arguments: Mapping[str, Any], id: str, session: str, cwd: Path) -> None:
    """Leave word of a call that is about to be made. A host need not apply a hook's changes to the arguments."""
    _append(f"{_call_name(project, tool, arguments)}.{digest(id or uuid.uuid4().hex)}", [session, str(cwd)])


def caller(project: Path, tool: str, arguments: Mapping[str, Any], id: str) -> Agent | None:
    """The agent that announced this call. None if agents in different checkouts did."""
    notes = [*_folder().glob(f"*.{digest(id)}")] or [*_folder().glob(f"{_call_name(project, tool, arguments)}.*")]
    announced = []
    for note in notes:
        with suppress(OSError, ValueError):  # another server took it, or is writing it
            announced.append((note.stat().st_mtime, note, json.loads(note.read_bytes())))
    if not announced:
        return Agent(project)
    announced.sort(reverse=True)
    (newest, taken, _), *others = announced
    # A call that the user denied leaves its note behind.
    rivals = {note: words for at, note, words in announced if newest - at < _RIVAL_SECONDS}
    agents = [words and _agent(project, *words) for words in rivals.values()]
    agreed = all(each and each.checkout == agents[0].checkout for each in agents)
    for _, note, _ in others:
        if note not in rivals:
            note.unlink(missing_ok=True)
        elif not agreed:  # the call that comes for it may be the taken note's
            note.write_text("null")
    taken.unlink(missing_ok=True)
    return agents[0] if agreed else None


def remove_old() -> None:
    with suppress(OSError), os.scandir(_folder()) as files:
        for file in files:
            if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                Path(file).unlink()


def _agent(project: Path, session: str, cwd: str) -> Agent:
    log, seen = _folder() / digest(session), dict[Path, Seen]()
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with suppress(ValueError):  # a line that is being written
            name, step, found, changed_at = json.loads(line)
            last = seen.pop(Path(name), None)
            unread = last.unread_change if last and step != "read" else 0
            if step == "editing" and not (last and last.digest == found):
                unread = math.inf if last else changed_at
            seen[Path(name)] = Seen(found, unread)
    # An agent whose shell has left the repository is still at work where it last read.
    places = (checkout_of(project, path) for path in (Path(cwd), *reversed(seen)))
    return Agent(next(filter(None, places), project), seen, hooked=True)


def _call_name(project: Path, tool: str, arguments: Mapping[str, Any]) -> str:
    return digest(json.dumps([str(repository_of(project)), tool, arguments], sort_keys=True))


def _append(name: str, line: list[object]) -> None:
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with (_folder() / name).open("a", encoding="utf-8") as file:
        file.write(json.dumps(line) + "\n")


def _folder() -> Path:
    return cache_folder() / "sessions"
