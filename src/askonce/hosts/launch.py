"""How a host is to start askonce: the server's entry and the hooks' command.

In an entry that the user wrote, each list keeps their items, and those of `init` follow a mark. So undoing needs no
record elsewhere, and works in a colleague's checkout too.
"""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any

from askonce.config.settings import RULES

NAME = "askonce"
_MARKS = {"args": "--by-init", "env_vars": "ASKONCE_BY_INIT"}
# What the libraries read to find the cache folder, the models and the database.
_OTHERS_VARIABLES = ("XDG_CACHE_HOME", "HF_", "PG")

Entry = dict[str, Any]


class Launch:
    """`flags` are for the server and the hooks. `was_set_up` says that `init` has run for this host before."""

    def __init__(self, flags: Mapping[str, str], was_set_up: bool, lists_variables: bool) -> None:
        self._flags, self._was_set_up, self._lists_variables = dict(flags), was_set_up, lists_variables
        # By its absolute path, since a host does not see the virtual environment.
        script = shutil.which(NAME, path=sysconfig.get_path("scripts"))
        self._program = [Path(script).as_posix()] if script else [Path(sys.executable).as_posix(), "-m", NAME]

    def added(self, present: Any) -> Entry:
        """The entry after `init`. Flags from an earlier run stay, unless they are given anew."""
        if present is not None and not _is_server(present):
            raise ValueError(f"it has another server named {NAME}; rename or remove that one")
        theirs: Entry | None = self.removed(present)
        earlier = present["args"][len(theirs["args"]) if theirs else 0 :] if present else []
        flags = dict(re.findall(r"\0(--(?!compact|by-init)\w+)\0([^\0]*)", "\0".join(["", *earlier])))
        needs = sorted({name for each in (flags, self._flags) for name in each.get("--needs", "").split(",") if name})
        self._flags = flags | self._flags | ({"--needs": ",".join(needs)} if needs else {})
        ours = {"args": ["--compact", *chain(*self._flags.items())]}
        ours |= {"env_vars": _variables()} if self._lists_variables else {}
        if theirs is None:
            return {"command": self._program[0], **ours, "args": [*self._program[1:], "mcp", *ours["args"]]}
        marks, command = dict(_MARKS), str(theirs.get("command"))
        is_missing = _is_absolute(command) and not Path(command).exists()
        if is_missing and theirs["args"][0] == "mcp" and len(self._program) == 1:
            theirs["command"], marks["args"] = self._program[0], f"{marks['args']}={command}"  # another machine's
        return theirs | {key: [*theirs.get(key, ()), marks[key], *items] for key, items in ours.items()}

    def removed(self, present: Any) -> Any:
        """What the user wrote of an entry, or None."""
        if not _is_server(present):
            return present
        entry = dict(present)
        for key, mark in _MARKS.items():
            for at, item in enumerate(entry.get(key, ())):
                name, _, command = str(item).partition("=")
                if name == mark:
                    entry |= {key: entry[key][:at]} | ({"command": command} if command else {})
        if entry != present:
            return {key: value for key, value in entry.items() if value != [] or key not in _MARKS}
        is_ours = (
            self._was_set_up
            and entry.keys() <= {"type", "command", *_MARKS}
            and _is_absolute(str(entry.get("command")))
            and " ".join(entry["args"]).removeprefix(f"-m {NAME} ").startswith("mcp --compact")
            and all(each.startswith(("ASKONCE_", *_OTHERS_VARIABLES)) for each in map(str, entry.get("env_vars", ())))
        )
        return None if is_ours else entry

    @property
    def hook(self) -> str:
        """A line that means the same to sh and to PowerShell. To cmd its end is arguments, which the hook ignores."""
        # Exit status 2, as from a version without this command, would block the prompt.
        return " ".join(map(_quoted, [*self._program, "hook", *chain(*self._flags.items())])) + " ; exit 0"


def _is_server(entry: Any) -> bool:
    match entry:
        case {"args": list(arguments)} if isinstance(entry.get("env_vars", []), list):
            return "mcp" in arguments and all(isinstance(each, str) for each in arguments)
    return False


def _is_absolute(command: str) -> bool:
    return bool(PureWindowsPath(command).root)


def _variables() -> list[str]:
    """Every setting's, since one may be exported after `init` has run."""
    settings = [f"ASKONCE_{key.upper()}" for key in ("config", "project", *RULES)]
    return settings + sorted({"XDG_CACHE_HOME", *(name for name in os.environ if name.startswith(_OTHERS_VARIABLES))})


def _quoted(word: str) -> str:
    """Only the odd characters are quoted, since PowerShell does not run a program whose name begins with a quote."""
    return re.sub(r"""([$`"\\!]+)|[^\w./:$`"\\!-]+""", lambda odd: f"'{odd[0]}'" if odd[1] else f'"{odd[0]}"', word)
