"""Copies of sources as they were, from which a diff is made once they have changed."""

from collections.abc import Iterable
from contextlib import suppress
from difflib import unified_diff
from itertools import chain
from pathlib import Path, PurePosixPath

from askonce.store.records import Fingerprint
from askonce.store.sources import content, parts
from askonce.store.sources.fingerprints import Change, pieces

MAX_FILE_BYTES, MAX_ENTRY_BYTES, MAX_FILES = 256 * 1024, 1024 * 1024, 200
_KEY_SUFFIXES = frozenset({".env", ".key", ".pem", ".p8", ".tfvars"})
_CONTEXT_LINES = 2


def take(project: Path, fingerprints: Iterable[Fingerprint]) -> dict[str, bytes]:
    """The texts by their digests. Narrow sources come first, since a folder may use up the room."""
    taken, room = {}, MAX_ENTRY_BYTES
    for each in sorted(chain(*map(pieces, fingerprints)), key=lambda each: (len(each.files), not each.part)):
        for path, state in list(each.files.items())[:MAX_FILES]:
            text, digest = _present(project, path, each.part, state.digest) or (b"", "")
            if digest == state.digest and len(text) <= room:
                taken[digest], room = text, room - len(text)
    return taken


def diff(project: Path, change: Change, former: bytes | None) -> str | None:
    """A unified diff. None if the former text was not kept, or the present one is not to be shown."""
    each, path = change.fingerprint, change.path
    if change.what == "is new":
        former = b""
    if former is None or not _may_copy(project, path):
        return None
    if change.what == "is gone":
        present = b""
    elif found := _present(project, path, each.part, each.files[path].digest if each.part else ""):
        present = found[0]
    elif each.part and not each.is_symbol and (edited := parts.follow_edited(project / path, former)):
        present = edited.text
    else:
        return None
    before, after = (text.decode(errors="replace").splitlines() for text in (former, present))
    name = path + each.part
    return "\n".join(unified_diff(before, after, name, name, n=_CONTEXT_LINES, lineterm=""))


def _present(project: Path, path: str, part: str, digest: str) -> tuple[bytes, str] | None:
    file = project / path
    with suppress(OSError, ValueError):
        if not _may_copy(project, path):
            return None
        if part:
            excerpt = parts.follow(file, part, digest)
            return (excerpt.text, excerpt.digest) if excerpt and len(excerpt.text) <= MAX_FILE_BYTES else None
        if file.stat().st_size <= MAX_FILE_BYTES and content.is_text(text := content.read(file)):
            return text, content.digest(text)
    return None


def _may_copy(project: Path, path: str) -> bool:
    """Credentials are kept in hidden files, in ignored ones and outside the project."""
    from askonce.store.sources.walk import is_ignored

    file = (project / path).resolve()
    if not file.is_relative_to(project.resolve()):
        return False
    names = (*PurePosixPath(path).parts, *file.relative_to(project.resolve()).parts)
    hidden = any(name.startswith(".") for name in names)
    return not (hidden or file.suffix in _KEY_SUFFIXES or is_ignored(project, project / path))
