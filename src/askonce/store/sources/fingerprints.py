"""Fingerprints of the files an answer was made from."""

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cachetools import FIFOCache

from askonce.config.settings import location
from askonce.core import validation
from askonce.core.errors import InvalidInputError
from askonce.store.records import FileState, Fingerprint
from askonce.store.sources import content, parts, sessions

MAX_FILES = 100_000
_MAX_QUOTES = 32
# File times are coarse: a file changed this recently may change again and keep its times.
_SETTLED_NS = 20_000_000
_SETTLED_NS_WHOLE_SECONDS = 2_000_000_000
# What a file held when it was read, if it has changed since. No content has this digest.
UNKNOWN = FileState("0" * 32, "")
_NOT_FOUND = "f" * 32  # in place of a part's digest


class Change(NamedTuple):
    """One difference between a fingerprint and the files."""

    fingerprint: Fingerprint
    path: str
    what: str  # such as "has changed"
    cited: str = ""  # the source that rests on this part, if the part was not named itself

    def __str__(self) -> str:
        return f"{self.path}{self.fingerprint.part} {self.what}" + (self.cited and f" (used by {self.cited})")


class Sources:
    """Fingerprints the files that entries depend on, and detects changes to them."""

    def __init__(self, project: Path, store: Path) -> None:
        self.project, self._store = project, store
        self._prefix = project.as_posix().rstrip("/") + "/"
        # By path, part and recorded digest, since a range is sought by that.
        self._known: FIFOCache[tuple[str, str, str], FileState] = FIFOCache(2 * MAX_FILES)
        self._lock = threading.Lock()

    def record(self, sources: object, read_at: float | None = None) -> tuple[Fingerprint, ...]:
        """A file that changed after `read_at` is recorded as unknown, so the fingerprint fits no state of it."""
        recorded = tuple(map(self._record, self.names(sources)))
        if read_at is not None:
            validation.number("read_at", read_at, 0, time.time() + 60, "a past time in seconds since the epoch")
        return tuple(self._as_read(each, read_at) for each in recorded)

    def with_quotes(self, fingerprint: Fingerprint, answer: str) -> Fingerprint:
        """A symbol's comments count only if the answer quotes them."""
        files = dict(fingerprint.files)
        for each in pieces(fingerprint):
            if each.is_symbol and not each.part.endswith((")", "*")):
                with suppress(OSError, ValueError):
                    stamp = _stamp((path := self.project / each.path).stat())
                    for quote in islice(parts.quotes(path, each.part, answer), _MAX_QUOTES):
                        files[each.path + quote.part] = FileState(quote.digest, stamp)
        return fingerprint._replace(files=files)

    def names(self, sources: object) -> list[str]:
        """The normalised sources, as stored in fingerprints."""
        named = (location("each of sources", source) for source in validation.items("sources", sources))
        return list(dict.fromkeys(self._relative(path) + part for path, part in map(self.split, named)))

    def split(self, source: str) -> tuple[str, str]:
        """The path and the part. `notes:2` may be a file's name."""
        path, part = parts.split(source)
        return (source, "") if part and os.path.lexists(self.project / source) else (path, part)

    def fit(self, fingerprints: Iterable[Fingerprint]) -> bool:
        return self.first_change(fingerprints) is None

    def first_change(self, fingerprints: Iterable[Fingerprint], *, untouched: bool = False) -> str | None:
        """A message naming the first source that changed; None if none did."""
        return next((f"source {change}" for change in self.changes(fingerprints, untouched=untouched)), None)

    def changes(self, fingerprints: Iterable[Fingerprint], *, untouched: bool = False) -> Iterator[Change]:
        """With `untouched`, a file that was changed and changed back counts: a computation may have read either."""
        for whole in fingerprints:
            stamps: dict[str, str] = {}  # a symbol and what it uses lie in a few files
            for each in pieces(whole):
                cited = "" if each.source == whole.source else whole.source
                yield from (Change(each, *found, cited) for found in self._differences(each, untouched, stamps))

    def _differences(self, then: Fingerprint, untouched: bool, stamps: dict[str, str]) -> Iterator[tuple[str, str]]:
        try:
            now = self._scan_part(then, stamps) if then.part else self._scan(then)
        except (OSError, ValueError) as error:
            yield then.path, f"cannot be checked: {error}"
            return
        for path, state in then.files.items():
            if state.digest == UNKNOWN.digest:
                yield path, "changed after it was read"
            elif path not in now or (then.is_symbol and now[path].digest == _NOT_FOUND != state.digest):
                yield path, "is gone"
            elif now[path].digest != state.digest:
                yield path, "is new" if state.digest == _NOT_FOUND else "has changed"
            elif untouched and state.stamp and now[path].stamp != state.stamp:
                yield path, "was rewritten"
        yield from ((path, "is new") for path in sorted(now.keys() - then.files.keys()))
        if not then.files and not (self.project / then.path).exists():
            yield then.path, "is gone"

    def _relative(self, source: str) -> str:
        """Paths within the project are kept relative, so that the project can move."""
        path = Path(os.path.normpath(self.project / source))
        for spelling in (path, Path(os.path.realpath(path.parent)) / path.name):
            if spelling.is_relative_to(self.project):
                return spelling.relative_to(self.project).as_posix()
        return path.as_posix()

    def _record(self, source: str) -> Fingerprint:
        from askonce.store.sources.walk import has_wildcards

        name, part = self.split(source)
        path, is_glob = self.project / name, False
        try:
            if part and path.is_file():
                stamp = _stamp(path.stat())
                excerpt = parts.select(path, part)
                files = {name: FileState(excerpt.digest, stamp), **self._references(path, part)}
                return Fingerprint(name + excerpt.part, False, files, excerpt.part)
            if not part:
                is_glob = has_wildcards(source) and not path.exists()  # `[id].tsx` may be a file's name
                if (files := self._scan(Fingerprint(source, is_glob, {}))) or path.is_dir():
                    return Fingerprint(source, is_glob, files)
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"source {source!r} cannot be read: {error}") from error
        problem = "matches no file that .gitignore allows" if is_glob else "is not a file or folder"
        problem = "is not in a file" if part else problem
        raise InvalidInputError(f"source {source!r} {problem} (paths are relative to {self.project})")

    def _references(self, path: Path, part: str) -> dict[str, FileState]:
        if not part.startswith("::"):
            return {}
        from askonce.store.sources.references import references

        return {
            f"{self._relative(str(file))}::{name}": self._state(str(file), UNKNOWN, f"::{name}", True)
            for file, name in references(self.project, path, parts.dotted(part))
        }

    def _as_read(self, fingerprint: Fingerprint, read_at: float | None) -> Fingerprint:
        @cache
        def unchanged(path: str) -> bool:
            try:
                agent = sessions.current_agent.get()
                if agent and (saw := agent.saw(self.project / path, read_at)) is not None:
                    return saw  # its own edits are no news to it
                return read_at is None or _changed_ns((self.project / path).stat()) <= read_at * 1e9
            except OSError:
                return False

        paths = {name: self.split(name)[0] if fingerprint.is_symbol else name for name in fingerprint.files}
        files = {name: state if unchanged(paths[name]) else UNKNOWN for name, state in fingerprint.files.items()}
        return fingerprint._replace(files=files)

    def _scan_part(self, then: Fingerprint, stamps: dict[str, str]) -> dict[str, FileState]:
        [(name, recorded)] = then.files.items()
        path = os.path.join(self.project, name)  # noqa: PTH118 - a Path costs more than the stat
        try:
            state = self._state(path, recorded, then.part, True, stamps.get(name))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        stamps[name] = state.stamp
        return {name: state}

    def _scan(self, then: Fingerprint) -> dict[str, FileState]:
        # Imported here, so that caches without sources never load the pattern library.
        from askonce.store.sources.walk import list_files

        paths = list(islice(list_files(self.project, then.path, then.is_glob, self._store), MAX_FILES + 1))
        if len(paths) > MAX_FILES:
            raise InvalidInputError(f"it holds more than {MAX_FILES} files")
        names = [path.removeprefix(self._prefix) for path in paths]
        return {
            name: self._state(path, then.files.get(name, UNKNOWN), "", name == then.path)
            for name, path in zip(names, paths, strict=True)
        }

    def _state(self, path: str, recorded: FileState, part: str, named: bool, stamp: str | None = None) -> FileState:
        stamp = stamp or _stamp(os.stat(path))  # noqa: PTH116 - a Path for each of thousands of files costs more
        slot = (path, part, recorded.digest)
        # Windows has no time that reveals an edit which restores the others. Folders are too large to read anyway.
        if stamp and not (named and sys.platform == "win32"):
            with self._lock:
                last_seen = self._known.get(slot)
            for known in (recorded, last_seen):
                if known and known.stamp == stamp:
                    return known
        if part:
            excerpt = parts.follow(Path(path), part, recorded.digest)
            digest = excerpt.digest if excerpt else _NOT_FOUND
        else:
            digest, raw = content.file_digests(Path(path))
            digest = raw if raw == recorded.digest else digest
        with self._lock:
            self._known[slot] = state = FileState(digest, stamp)
        return state


def pieces(fingerprint: Fingerprint) -> Iterator[Fingerprint]:
    """A symbol's `files` also hold what it rests on, as `path::Name`. Each becomes a fingerprint of its own."""
    if not fingerprint.is_symbol:
        yield fingerprint
        return
    for name, state in fingerprint.files.items():
        path, part = (name, fingerprint.part) if name == fingerprint.path else parts.split(name)
        yield Fingerprint(path + part, False, {path: state}, part)


def read_time() -> float:
    """A value for `read_at`. It waits out the tick of the file times, so that any later edit is stamped later."""
    now = time.time()
    time.sleep(_SETTLED_NS / 1e9)
    return now


def _changed_ns(status: os.stat_result) -> int:
    """On Windows the ctime is the time of creation. Elsewhere it reveals even an edit that restores the mtime."""
    return max(status.st_mtime_ns, status.st_ctime_ns) if sys.platform == "win32" else status.st_ctime_ns


def _stamp(status: os.stat_result) -> str:
    """Empty for a file so new that its times prove nothing."""
    changed = _changed_ns(status)
    settled = time.time_ns() - changed > (_SETTLED_NS if changed % 10**9 else _SETTLED_NS_WHOLE_SECONDS)
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}" if settled else ""
