"""Changes to a project's files: planned in memory, shown as a diff, and then written."""

import codecs
import difflib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from askonce.core.errors import InvalidInputError

MAX_FILE_BYTES = 8 * 2**20

# From a file's text to what it should be. Empty text stands for no file.
Edit = Callable[[str], str]


@dataclass
class _File:
    """A text file before and after, with LF line endings and no byte order mark."""

    before: str
    after: str
    encoding: str
    newline: str


class Plan:
    """The edits to one project. Nothing is written until all of them have worked."""

    def __init__(self, project: Path) -> None:
        self._project = project.resolve()
        self._files: dict[Path, _File] = {}

    def edit(self, name: str, change: Edit) -> None:
        # A link is followed, as from CLAUDE.md to AGENTS.md, but a stranger's repository may link to anything.
        path = (self._project / name).resolve()
        try:
            if not path.is_relative_to(self._project):
                raise ValueError("it is a link to a place outside the project")
            file = self._files[path] = self._files.get(path) or _read(path)
            file.after = change(file.after)
        except (ValueError, OSError) as error:
            reason = "it is not UTF-8 text" if isinstance(error, UnicodeError) else str(error)
            raise InvalidInputError(f"nothing was changed, since {name} cannot be edited: {reason}") from None

    def text(self, name: str, before: bool = False) -> str:
        """A file as planned so far, or as it was."""
        self.edit(name, str)
        file = self._files[(self._project / name).resolve()]
        return file.before if before else file.after

    def diff(self) -> str:
        lines: list[str] = []
        for path, file in self._files.items():
            name = path.relative_to(self._project).as_posix()
            old, new = (name if text else os.devnull for text in (file.before, file.after))
            lines += difflib.unified_diff(file.before.splitlines(), file.after.splitlines(), old, new, n=1, lineterm="")
        return "\n".join(lines)

    def write(self) -> None:
        for path, file in self._files.items():
            if file.after == file.before:
                continue
            if file.after:
                _replace(path, file.after.replace("\n", file.newline).encode(file.encoding))
                continue
            path.unlink()
            with suppress(OSError):  # a folder that holds anything else stays
                for folder in path.relative_to(self._project).parents[:-1]:
                    (self._project / folder).rmdir()


def _read(path: Path) -> _File:
    if path.exists() and path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("it is over the limit of 8 MiB")
    data = path.read_bytes() if path.exists() else b""
    encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
    newline = "\r\n" if 0 < data.count(b"\n") == data.count(b"\r\n") else "\n"
    text = data.decode(encoding).replace(newline, "\n")
    return _File(text, text, encoding, newline)


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.touch(exist_ok=False)
        if path.exists():  # before it has content: the file may hold other servers' keys
            shutil.copymode(path, draft)
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
