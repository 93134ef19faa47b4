"""Entries whose sources have changed: what changed, and confirming that the answer still holds."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress

from askonce.core.entry import Entry
from askonce.core.errors import InvalidInputError
from askonce.core.keys import OwnerFilter, key_id
from askonce.core.reports import Stored
from askonce.engine import writes
from askonce.engine.engine import Engine
from askonce.rules.freshness import objection
from askonce.rules.request import NO_DIRECTIVES
from askonce.store.records import Answer, EntryOptions, Fingerprint
from askonce.store.sources import parts, snapshots
from askonce.store.sources.fingerprints import Change

MAX_DIFF_CHARS = 12_000
_MAX_MEASURED = 4


def closest(
    engine: Engine, owners: OwnerFilter, id: str, read_at: float | None = None
) -> tuple[Entry, list[Change]] | None:
    """The version that has changed least, if none of the key's fits the files. Of equals, the newest."""
    found = []
    for version in engine.store.versions(key_id(id)):
        entry = engine.store.read(version, engine.clock())
        if entry is None or not owners.covers(entry.owner):
            continue
        changes = engine.sources.changes(engine.store.fingerprints(version))
        if not (distinct := list({str(change): change for change in changes}.values())):
            return None
        if not objection(entry, NO_DIRECTIVES):
            found.append((entry, distinct))
    # One that another agent stored meanwhile is not the one that the caller read.
    seen = [each for each in found if read_at is None or each[0].created_at <= read_at]
    fewest = min((len(changes) for _, changes in seen or found), default=0)
    tied = [each for each in seen or found if len(each[1]) == fewest]
    if len(tied) < 2:
        return tied[0] if tied else None
    # Every branch's version of a changed symbol is outdated. This branch's own is the nearest to it.
    return min(tied, key=lambda each: sum(_changed_length(engine, change) for change in each[1][:_MAX_MEASURED]))


def _changed_length(engine: Engine, change: Change) -> int:
    lines = (_diff_of(engine, change) or "").split("\n")[2:]
    return sum(len(line) for line in lines if line.startswith(("+", "-"))) or sys.maxsize


def _diff_of(engine: Engine, change: Change) -> str | None:
    state = change.fingerprint.files.get(change.path)
    return snapshots.diff(engine.sources.project, change, engine.store.snapshot(state.digest) if state else None)


def diff(engine: Engine, changes: Sequence[Change]) -> str:
    """A unified diff of each change. One that cannot be shown, or has no room, is named instead."""
    shown, room = [], MAX_DIFF_CHARS
    for at, change in enumerate(changes):
        if room <= 0:
            shown.append(f"({len(changes) - at} more changes)")
            break
        text = _diff_of(engine, change)
        shown.append(text if text and len(text) <= room else f"({change}; no diff is shown, so read it)")
        room -= len(shown[-1])
    return "\n".join(shown)


def source_names(engine: Engine, entry: Entry) -> list[str]:
    """Its own sources and those it inherits. Lines that have moved are named where they are now."""
    fingerprints = engine.store.fingerprints(entry.version_id) if entry.watched else ()
    return list(dict.fromkeys(_moved(engine, each) or each.source for each in fingerprints))


def confirm(engine: Engine, owners: OwnerFilter, id: str, sources: object, read_at: float | None) -> Stored:
    """Store the answer again for the files as they are. The version for their former state is kept."""
    found = closest(engine, owners, id, read_at)
    entry = found[0] if found else engine.servable(owners, id)
    if entry is None:
        raise InvalidInputError(f"no entry {id!r} can be confirmed: it is unknown or expired")
    if not found and sources is None:
        return Stored(entry.id, 0, 0)
    parents, own = [], engine.store.fingerprints(entry.version_id, inherited=False)
    for parent, living in _ancestors(engine, entry.version_id):
        if living:
            parents.append(_current_version(engine, parent))
        else:  # an edge cannot be made to an entry that is gone, so its sources become this one's
            own += engine.store.fingerprints(parent, inherited=False)
    named = [_present_name(engine, each) for each in own] if sources is None else sources
    fingerprints = engine.sources.record(named, read_at)
    if change := engine.sources.first_change(fingerprints):
        raise InvalidInputError(f"nothing was confirmed: {change}")
    tags = tuple(entry.tags)
    options = EntryOptions(entry.ttl, entry.stale_while_revalidate, tags, tuple(dict.fromkeys(parents)), fingerprints)
    answer = Answer(entry.response, None if entry.tokens_estimated else entry.tokens, exact_only=entry.exact_only)
    stored = writes.write(engine, entry.key, answer, options)
    assert stored is not None
    return stored


def _ancestors(engine: Engine, id: str) -> Iterator[tuple[str, bool]]:
    """The nearest living ancestors and the tombstones below them, each with whether it lives."""
    waiting, seen = [id], {id}
    while waiting:
        for edge in engine.store.edges(waiting.pop()):
            if edge.direction == "parent" and edge.id not in seen:
                seen.add(edge.id)
                living = engine.store.read(edge.id, engine.clock()) is not None
                waiting += [] if living else [edge.id]
                yield edge.id, living


def _current_version(engine: Engine, parent: str) -> str:
    entry = engine.read(key_id(parent))
    if entry is None or engine.source_change(entry):
        raise InvalidInputError(f"it is derived from {key_id(parent)}, which is outdated too; confirm that first")
    return entry.version_id


def _present_name(engine: Engine, fingerprint: Fingerprint) -> str:
    if not fingerprint.part or fingerprint.is_symbol:
        return fingerprint.source
    if moved := _moved(engine, fingerprint):
        return moved
    former = engine.store.snapshot(fingerprint.files[fingerprint.path].digest)
    if former and (edited := parts.follow_edited(engine.sources.project / fingerprint.path, former)):
        return fingerprint.path + edited.part
    raise InvalidInputError(f"the lines of {fingerprint.source} cannot be found again; give the sources anew")


def _moved(engine: Engine, fingerprint: Fingerprint) -> str | None:
    if fingerprint.part and not fingerprint.is_symbol:
        path = fingerprint.path
        with suppress(OSError, ValueError):
            excerpt = parts.follow(engine.sources.project / path, fingerprint.part, fingerprint.files[path].digest)
            return path + excerpt.part if excerpt else None
    return None
